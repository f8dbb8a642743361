"""Times the Python module against the Rust library, alternating between them on the same inputs. Prints a table.

pip install .
python benches/python.py DATA
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import THREADS, assemble_field, built
from slides import FIELD, write_slide

import whyslide

SIZES = {
    "read": (256, 4096),
    "detect": (256, 4096),
    "map": (128, 768),
    "fit": (100, 5000),
    "explain": (100, 100_000),
}
LENGTH = 128
SECONDS_EACH = 4
FEWEST_PAIRS = 9


def prepare(folder: Path, data: Path) -> Callable[[str, int], Callable[[], object]]:
    """Writes the inputs for the library's side. Gives a function that readies one call in Python."""
    write_slide(folder / "slide.svs", assemble_field(data, FIELD), (1, 1))
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(SIZES["explain"][1], 6))
    features = (causes @ rng.normal(size=(6, LENGTH))).astype(np.float32)
    scores = (1 / (1 + np.exp(-causes[:, 0]))).astype(np.float32)
    features.tofile(folder / "features")
    scores.tofile(folder / "scores")
    prototypes = whyslide.Prototypes().fit(features[:2000], scores[:2000])
    prototypes.save(folder / "library.safetensors")
    bags = [whyslide.LabelledImage(whyslide.paint(128, 128, tumour=bool(k)).image, k, mpp=0.25) for k in (0, 1)]
    regions = whyslide.RegionModel.train(bags, epochs=1)
    regions.save(folder / "regions.safetensors")
    slide = whyslide.Slide(folder / "slide.svs")
    detector = whyslide.Detector()

    def ready(work: str, size: int) -> Callable[[], object]:
        if work == "read":
            return partial(slide.read, 0, 0, size, size)
        if work in ("detect", "map"):
            pixels = slide.read(0, 0, size, size)
            return lambda: (detector.detect if work == "detect" else regions.map)(pixels, 0.25)
        return lambda: (whyslide.Prototypes().fit if work == "fit" else prototypes.explain)(
            features[:size], scores[:size]
        )

    return ready


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--library", help="benches/python.rs, already built")
    arguments = parser.parse_args()
    program = arguments.library or built("--bench", "python")
    with tempfile.TemporaryDirectory() as folder:
        ready = prepare(Path(folder), arguments.data)
        print(f"{THREADS} threads\n\n| work | size | library, ms | Python, ms | ratio |\n|---|--:|--:|--:|--:|")
        with subprocess.Popen([program, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as library:
            assert library.stdin and library.stdout
            for work, size in ((work, size) for work, sizes in SIZES.items() for size in sizes):
                pairs: list[tuple[float, float]] = []
                deadline = time.monotonic() + SECONDS_EACH
                while len(pairs) < FEWEST_PAIRS or time.monotonic() < deadline:
                    print(work, size, file=library.stdin, flush=True)
                    theirs = float(library.stdout.readline())
                    call = ready(work, size)
                    start = time.perf_counter()
                    call()
                    pairs.append((theirs, time.perf_counter() - start))
                rust, python = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
                ratio = statistics.median(ours / theirs for theirs, ours in pairs)
                print(f"| {work} | {size:,} | {rust:.3f} | {python:.3f} | {ratio:.3f} |", flush=True)


if __name__ == "__main__":
    main()
