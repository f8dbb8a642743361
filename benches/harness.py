"""What the benchmarks share: building, timing, and a large field of real tissue."""

import csv
import itertools
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
THREADS = len(os.sched_getaffinity(0))


def seconds(work: Callable[[], object], repeats: int = 7, warm_up: int = 2) -> float:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def run(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def built(*target: str) -> str:
    lines = run("cargo", "build", "--release", "--workspace", "--message-format=json", *target).splitlines()
    artifacts = [json.loads(line) for line in lines]
    return str(next(a["executable"] for a in artifacts if a.get("executable") and a["target"]["name"] == target[1]))


def assemble_field(data: Path, side: int) -> Image.Image:
    """A mosaic of real frames that the model was not trained on, brought to 0.25 µm/px."""
    dataset = data / "mitosis/atypia14"
    with (dataset / "images.csv").open() as table:
        frames = [dataset / row["image"] for row in csv.DictReader(table) if row["split"] == "val"]
    field = Image.new("RGB", (side, side))
    width, height = 1513, 1351
    corners = [(x, y) for y in range(0, side, height) for x in range(0, side, width)]
    for corner, frame in zip(corners, itertools.cycle(frames)):
        field.paste(Image.open(frame).resize((width, height)), corner)
    return field
