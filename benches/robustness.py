"""Measures how much the count changes when the same fields are rotated, compressed, restained, lit otherwise or at 20×.

    python benches/robustness.py DATA

It also counts the calls that differ between int8 and f32.
It counts calls in the test images of both datasets, and never reads their marks.
"""

import argparse
import csv
import io
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import built, run
from PIL import Image

# Optical densities of haematoxylin, eosin and a third stain (Ruifrok and Johnston).
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], np.float32)

# The image, and x and y.
Call = tuple[str, float, float]
Change = Callable[[Image.Image], Image.Image]


def unchanged(image: Image.Image) -> Image.Image:
    return image


def compressed(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return Image.open(file)


def restained(haematoxylin: float, eosin: float) -> Change:
    mixing = np.linalg.inv(STAINS) @ np.diag(np.array([haematoxylin, eosin, 1], np.float32)) @ STAINS

    def restain(image: Image.Image) -> Image.Image:
        density = -np.log((np.asarray(image, np.float32) + 1) / 256) @ mixing
        return Image.fromarray((256 * np.exp(-density) - 1).round().clip(0, 255).astype(np.uint8))

    return restain


def lit(red: float, green: float, blue: float) -> Change:
    table = [round(level * gain) for gain in (red, green, blue) for level in range(256)]
    return lambda image: image.point(table)


# Each change, with the factor by which it enlarges a pixel.
CHANGES: dict[str, tuple[Change, int]] = {
    "turned by 90°": (lambda image: image.transpose(Image.Transpose.ROTATE_90), 1),
    "JPEG, quality 70": (compressed, 1),
    "15% more haematoxylin, 15% less eosin": (restained(1.15, 0.85), 1),
    "15% less haematoxylin, 15% more eosin": (restained(0.85, 1.15), 1),
    "80% brightness": (lit(0.8, 0.8, 0.8), 1),
    "blue cast: 10% less red, 5% less green": (lit(0.9, 0.95, 1), 1),
    "yellow cast: 12% less blue": (lit(1, 1, 0.88), 1),
    "20×: 2 × 2 pixels averaged": (lambda image: image.reduce(2), 2),
}


def calls(program: list[str], dataset: Path, change: Change, coarser: int) -> list[Call]:
    with (dataset / "images.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == "test"]
    (mpp,) = {float(row["mpp"]) for row in rows}
    with tempfile.TemporaryDirectory() as name:
        images = Path(name, "images")
        results = Path(name, "results")
        images.mkdir()
        for index, row in enumerate(rows):
            change(Image.open(dataset / row["image"]).convert("RGB")).save(images / f"{index}.tif")
        run(*program, "mitosis", "detect", images, "--mpp", str(mpp * coarser), "-o", results)
        tables = {table.parent.name: table.read_text().splitlines() for table in results.glob("*/mitoses.csv")}
    return [(name, float(row["x"]), float(row["y"])) for name in tables for row in csv.DictReader(tables[name])]


def only_in(some: list[Call], others: list[Call]) -> int:
    return sum(not any(one[0] == other[0] and math.dist(one[1:], other[1:]) < 30 for other in others) for one in some)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    datasets = [parser.parse_args().data.resolve() / "mitosis" / name for name in ("atypia14", "midesec")]
    program = built("--bin", "whyslide")
    plain = [calls([program], dataset, unchanged, 1) for dataset in datasets]
    print("| calls | `atypia14` test | `midesec` |\n|---|--:|--:|")
    print(f"| as it is | {' | '.join(str(len(found)) for found in plain)} |")
    for name, (change, coarser) in CHANGES.items():
        counts = [len(calls([program], dataset, change, coarser)) for dataset in datasets]
        cells = [f"{now} ({now / len(was) - 1:+.0%})" for now, was in zip(counts, plain, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    floats = [calls(["env", "WHYSLIDE_PRECISION=f32", program], dataset, unchanged, 1) for dataset in datasets]
    cells = [f"{only_in(now, was)}, {only_in(was, now)}" for now, was in zip(floats, plain, strict=True)]
    print(f"| in `f32`: gained, lost | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
