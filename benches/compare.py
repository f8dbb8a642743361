"""Times whyslide beside PyTorch and ONNX Runtime, in one run on the same threads, and prints Markdown tables.

    python benches/compare.py DATA

DATA holds mitosis/atypia14 and the two sets under regions/.
The rounds alternate between the programs, and each time is a median over them.
"""

import argparse
import json
import math
import statistics
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import timed_networks as nets
import torch
import torchvision
from harness import THREADS, assemble_field, built, run, seconds
from peers import paper_distances, paper_network
from PIL import Image
from slides import FIELD, write_slide

ROUNDS = 3
FIELD_MM2 = (FIELD * 0.25 / 1000) ** 2
# Fields of tissue on the slide, across and down.
SLIDE = (3, 2)
PAPER_TILE = 512
PAPER_STRIDE = 410
PROGRAMS = ["whyslide", "PyTorch", "ONNX Runtime"]
# Environment variables that make whyslide run as it would on an older processor.
LIMITS = {
    "default": [],
    "f32": ["WHYSLIDE_PRECISION=f32"],
    "AVX2 with VNNI": ["WHYSLIDE_SIMD=avx-vnni"],
    "AVX2": ["WHYSLIDE_SIMD=avx2"],
    "one thread": ["RAYON_NUM_THREADS=1"],
}

# The work, who did it (a peer, or whyslide under one of the limits), and the seconds.
Timing = tuple[str, str, float]


def time_networks(bench: str, scratch: Path) -> Iterator[Timing]:
    ours = {limit: json.loads(run("env", *settings, bench)) for limit, settings in LIMITS.items()}
    for name, shape in nets.INFERENCE.items():
        work = f"{name}, {' × '.join(map(str, shape))}"
        yield from ((work, limit, times[name]) for limit, times in ours.items())
        yield work, "PyTorch", nets.pytorch_seconds(name)
        yield work, "ONNX Runtime", nets.onnx_seconds(name, scratch)
        work = f"the same {name}; PyTorch in bf16, ONNX Runtime in int8"
        yield work, "default", ours["default"][name]
        yield work, "PyTorch", nets.pytorch_seconds(name, torch.bfloat16)
        yield work, "ONNX Runtime", nets.onnx_seconds(name, scratch, int8=True)
    for name, shape in nets.TRAINING.items():
        work = f"{name} training step, {' × '.join(map(str, shape))}"
        yield from ((work, limit, ours[limit][f"{name} step"]) for limit in ("default", "AVX2", "one thread"))
        yield work, "PyTorch", nets.step_seconds(name)


def paper_seconds(field: Path) -> float:
    """Torchvision's time for a mm², scaled up from one tile. Reading the file and merging tiles are not counted."""
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=2, min_size=PAPER_TILE, max_size=PAPER_TILE
    )
    model = model.eval().to(memory_format=torch.channels_last)
    tile = torchvision.transforms.functional.to_tensor(Image.open(field).crop((0, 0, PAPER_TILE, PAPER_TILE)))
    tiles = (math.ceil((FIELD - PAPER_TILE) / PAPER_STRIDE) + 1) ** 2
    with torch.inference_mode():
        return seconds(lambda: model([tile]), repeats=3, warm_up=1) * tiles / FIELD_MM2


def job_seconds(*command: str | Path, repeats: int = 1) -> float:
    """Times a command. Each run writes to a fresh folder, since finished work would be skipped."""

    def job() -> None:
        with tempfile.TemporaryDirectory() as results:
            run(*command, "-o", Path(results, "out"))

    return seconds(job, repeats=repeats, warm_up=0)


def time_detection(program: str, scratch: Path) -> Iterator[Timing]:
    detect = [program, "mitosis", "detect", "--mpp", "0.25"]
    paper = paper_seconds(scratch / "field.jpg")
    area = FIELD_MM2 * math.prod(SLIDE)
    work = f"file to report, per mm² of a slide with {area:.0f} mm² of tissue"
    for limit, settings in LIMITS.items():
        yield work, limit, job_seconds("env", *settings, *detect, scratch / "slide.svs") / area
    yield work, "PyTorch", paper
    work = f"file to report, per mm² of a {FIELD_MM2:.0f} mm² JPEG"
    yield work, "default", job_seconds(*detect, scratch / "field.jpg") / FIELD_MM2
    yield work, "PyTorch", paper
    yield "file to report, one 1024 px field", "default", job_seconds(*detect, scratch / "small.jpg", repeats=3)


def full_passes_seconds(model: Path, image: Path) -> float:
    """PyTorch's time for the 2,017 passes over one 896 × 768 image, scaled up from thirteen of them."""
    pixels = torchvision.transforms.functional.to_tensor(Image.open(image))
    paper = paper_network(model).to(memory_format=torch.channels_last)
    return seconds(lambda: paper_distances(paper, pixels, [(0, 0), (64, 32), (320, 320), (864, 736)]), 1, 0) / 13 * 2017


def time_regions(program: str, data: Path, scratch: Path) -> Iterator[Timing]:
    breast = data / "regions/breast/images/ytma10_010704_malignant1.jpg"
    paper, default = ([program, "regions", "map", "--model", str(scratch / name)] for name in ("paper", "spotlight"))
    work = "`regions map`, paper preset, 896 × 768, file to report"
    yield work, "default", job_seconds(*paper, breast, repeats=3)
    yield work, "PyTorch", full_passes_seconds(scratch / "paper", breast)
    yield "`regions map`, default, 896 × 768", "default", job_seconds(*default, breast, repeats=3)
    yield "`regions map`, default, 4096 × 4096", "default", job_seconds(*default, scratch / "quarter.jpg")


def time_other_commands(program: str, scratch: Path) -> Iterator[Timing]:
    for features in (32, 1024):
        spent = job_seconds(program, "prototypes", "fit", scratch / f"{features}.npz")
        yield f"`prototypes fit`, 10,000 × {features}", "default", spent
    for name, arguments in [
        ("`prototypes explain`, 10,000 × 32", ["prototypes", "explain", "32.npz", "--prototypes", "library", "--json"]),
        ("`mitosis explain`, the slide's results", ["mitosis", "explain", "results"]),
        ("`merge`, the slide's results", ["merge", "results"]),
        ("`info`, the slide", ["info", "slide.svs"]),
    ]:
        yield name, "default", seconds(lambda: run("env", "-C", scratch, program, *arguments), 1, 0)  # noqa: B023
    yield "`demo`", "default", job_seconds(program, "demo")


def prepare(program: str, data: Path, scratch: Path) -> None:
    field = assemble_field(data, FIELD)
    write_slide(scratch / "slide.svs", field, SLIDE)
    for name, side in (("field", FIELD), ("quarter", 4096), ("small", 1024)):
        field.crop((0, 0, side, side)).save(scratch / f"{name}.jpg", quality=90)
    for preset in ("paper", "spotlight"):
        run(
            program, "regions", "train", data / "regions/lung", "--preset", preset, "--epochs=1", "-o", scratch / preset
        )
    for features in (32, 1024):
        rng = np.random.default_rng(0)
        values = rng.normal(size=(10_000, 4)) @ rng.normal(size=(4, features)) + 2
        cosine = values[:, 0] / np.linalg.norm(values, axis=1)
        scores = 1 / (1 + np.exp(-(cosine - cosine.mean()) / cosine.std()))
        np.savez(scratch / f"{features}.npz", features=values, scores=scores)
    run(program, "prototypes", "fit", scratch / "32.npz", "-o", scratch / "library")
    run(program, "mitosis", "detect", scratch / "slide.svs", "-o", scratch / "results")


def print_tables(times: dict[str, dict[str, float]]) -> None:
    def cells(row: dict[str, float], names: list[str]) -> str:
        return " | ".join(f"{row[name] * 1000:,.1f}" if name in row else "" for name in names)

    print(f"| work, in ms | {' | '.join(PROGRAMS)} | fastest peer ÷ whyslide |\n|---|--:|--:|--:|--:|")
    for work, row in times.items():
        peers = [row[name] for name in PROGRAMS if name in row]
        ratio = f"{min(peers) / row['default']:.2f}" if peers else ""
        print(f"| {work} | {cells(row, ['default', *PROGRAMS[1:]])} | {ratio} |")
    print(f"\n| whyslide, in ms | {' | '.join(LIMITS)} | one thread ÷ {THREADS} |\n|---|{'--:|' * (len(LIMITS) + 1)}")
    for work, row in times.items():
        if "one thread" in row:
            print(f"| {work} | {cells(row, list(LIMITS))} | {row['one thread'] / row['default']:.2f} |")
    print(f"\n| 10⁹ plain multiply-adds a second | {' | '.join(LIMITS)} |\n|---|{'--:|' * len(LIMITS)}")
    for name in nets.INFERENCE:
        row = next(row for work, row in times.items() if work.startswith(f"{name},"))
        count = nets.multiplications(name)
        print(f"| {name} | {' | '.join(f'{count / row[limit] / 1e9:.0f}' for limit in LIMITS)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    warnings.simplefilter("ignore")
    torch.set_num_threads(THREADS)
    program = built("--bin", "whyslide")
    bench = built("--bench", "networks")
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        prepare(program, data, scratch)
        for _ in range(ROUNDS):
            for work, who, spent in [
                *time_networks(bench, scratch),
                *time_detection(program, scratch),
                *time_regions(program, data, scratch),
                *time_other_commands(program, scratch),
            ]:
                times[work][who].append(spent)
    ours = json.loads(run(bench))
    print(f"{THREADS} threads, {ours['vector bits']}-bit vectors, {'int8' if ours['int8'] else 'f32'}; ", end="")
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}\n")
    print_tables({work: {who: statistics.median(each) for who, each in row.items()} for work, row in times.items()})


if __name__ == "__main__":
    main()
