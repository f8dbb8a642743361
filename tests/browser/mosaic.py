"""Writes a small pyramid of the real fields that have the most mitoses, with a corner of glass: mosaic.py DATA FILE."""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

# A field at 0.25 µm/px.
WIDTH, HEIGHT = 1513, 1351

dataset = Path(sys.argv[1]) / "mitosis/atypia14"
with (dataset / "images.csv").open() as images, (dataset / "points.csv").open() as points:
    usable = {row["image"] for row in csv.DictReader(images) if row["split"] != "test"}
    mitoses = Counter(row["image"] for row in csv.DictReader(points) if row["label"] == "mitosis")
mosaic = Image.new("RGB", (6000, 4000), (244, 243, 245))
for index, name in enumerate([name for name, _ in mitoses.most_common() if name in usable][:11]):
    mosaic.paste(Image.open(dataset / name).resize((WIDTH, HEIGHT)), (index % 4 * WIDTH, index // 4 * HEIGHT))
with tifffile.TiffWriter(sys.argv[2]) as file:
    for factor in (1, 4):
        description = "Aperio Image Library v12\r\n(256x256) JPEG|MPP = 0.25"
        pixels = np.asarray(mosaic.reduce(factor))
        file.write(pixels, tile=(256, 256), compression="jpeg", description=description, metadata=None)
