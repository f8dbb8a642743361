"""Time and memory on slides of 100,000 × 80,000 px, and tile reading beside OpenSlide. Prints Markdown tables.

    python benches/slides.py DATA

The slides are pyramids of JPEG tiles, assembled from real fields in a temporary folder; they need about 1 GB.
"""

import argparse
import ctypes
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import openslide
import tifffile
from harness import THREADS, assemble_field, built, run, seconds
from PIL import Image

WIDTH = 100_000
HEIGHT = 80_000
TILE = 256
FIELD = 8192
APERIO = "Aperio Image Library v12\r\n(256x256) JPEG|MPP = 0.25"
Image.MAX_IMAGE_PIXELS = None


def encoded(pixels: np.ndarray) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), level=80, subsampling="420"))


def tiles(field: Image.Image, factor: int, fields: tuple[int, int]) -> Iterator[bytes]:
    """One level: the field, repeated so many times across and down from the top left, and glass elsewhere."""
    pixels = np.asarray(field.reduce(factor))
    side = FIELD // factor // TILE
    tissue = {(x, y): encoded(pixels[y * TILE :, x * TILE :][:TILE, :TILE]) for x, y in np.ndindex(side, side)}
    glass = encoded((np.random.default_rng(0).normal(242, 2 / factor, (TILE, TILE, 1)).repeat(3, 2)).astype(np.uint8))
    for y, x in np.ndindex(-(-HEIGHT // factor // TILE), -(-WIDTH // factor // TILE)):
        yield tissue[x % side, y % side] if x < fields[0] * side and y < fields[1] * side else glass


def write_slide(path: Path, field: Image.Image, fields: tuple[int, int]) -> None:
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for factor in (1, 4, 16):
            file.write(
                tiles(field, factor, fields),
                shape=(HEIGHT // factor, WIDTH // factor, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=APERIO,
                metadata=None,
            )


def measured(scratch: Path, *command: str | Path) -> tuple[float, float]:
    """Seconds, and peak memory in MB. GNU time starts the command, so Python's own memory is not counted."""
    start = time.perf_counter()
    run("time", "--format=%M", "--output", scratch / "memory", *command)
    return time.perf_counter() - start, int((scratch / "memory").read_text()) / 1000


def detection_row(program: str, image: Path, name: str) -> str:
    results = image.parent / "results"
    spent, memory = measured(image.parent, program, "mitosis", "detect", image, "--mpp", "0.25", "-o", results)
    found = json.loads((results / image.stem / "mitoses.json").read_text())
    area = found["tissue_mm2"]
    report = (results / image.stem / "report.html").stat().st_size / 1e6
    cells = f"{area:.1f} | {spent:.1f} | {spent / area:.3f} | {memory:.0f} | {len(found['figures'])} | {report:.1f}"
    return f"| {name} | {cells} |"


def openslide_seconds(path: Path, side: int) -> float:
    """Times the C library's own call into a bare buffer, so that no conversion in Python is counted."""

    def read_all() -> None:
        handle = openslide.lowlevel.open(str(path))

        def read(corner: tuple[int, int]) -> None:
            buffer = (ctypes.c_uint32 * (1024 * 1024))()
            openslide.lowlevel._read_region(handle, buffer, *corner, 0, 1024, 1024)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(read, [(x, y) for y in range(0, side, 1024) for x in range(0, side, 1024)]))

    return seconds(read_all, repeats=5, warm_up=1)


def reading_row(reader: str, path: Path, side: int, name: str) -> str:
    ours = statistics.median(float(run(reader, path, str(side))) for _ in range(5))
    theirs = openslide_seconds(path, side)
    return f"| {name}, {side} × {side} px | {ours * 1000:.0f} | {theirs * 1000:.0f} | {theirs / ours:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    program = built("--bin", "whyslide")
    reader = built("--bench", "tiles")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        field = assemble_field(data, FIELD)
        write_slide(scratch / "small.svs", field, (2, 2))
        write_slide(scratch / "large.svs", field, (8, 5))
        Image.fromarray(np.tile(np.asarray(field), (2, 2, 1))).save(scratch / "flat.jpg", quality=80)

        print(f"{THREADS} threads, OpenSlide {openslide.__library_version__}\n")
        print("| reading level 0, in ms | whyslide | OpenSlide | ratio |\n|---|--:|--:|--:|")
        print(reading_row(reader, scratch / "small.svs", 16384, "YCbCr JPEG"))
        print(reading_row(reader, data / "formats/slides/CMU-1-Small-Region.svs", 2048, "RGB JPEG (CMU-1)"))
        print(reading_row(reader, data / "formats/slides/TCGA-CR-7395-01A-01-TS1.svs", 3072, "JPEG 2000 (TCGA)"))
        print("\n| detection | tissue, mm² | s | s per mm² | peak MB | candidates | report, MB |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for file, kind in (("flat.jpg", "flat JPEG"), ("small.svs", "slide"), ("large.svs", "slide")):
            print(detection_row(program, scratch / file, kind), flush=True)


if __name__ == "__main__":
    main()
