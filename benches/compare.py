"""Times whyslide beside PyTorch and ONNX Runtime, in one run on the same threads, and prints a Markdown table.

    python benches/compare.py DATA

DATA holds mitosis/atypia14 and the two sets under regions/.
The rounds alternate between the programs, and each figure is a median over them.
"""

import argparse
import json
import math
import statistics
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torch.fx.experimental.optimization
import torchvision
from harness import THREADS, assemble_field, built, run, seconds
from peers import network, optimiser, paper_distances, paper_network, training_step
from PIL import Image

ROUNDS = 3
INFERENCE = {"finder": (1, 3, 1024, 1024), "classifier": (12, 3, 96, 96)}
TRAINING = {"finder": (24, 3, 96, 96), "classifier": (48, 3, 96, 96)}
FIELD_SIDE = 8000  # 4 mm² at 0.25 µm/px
FIELD_MM2 = (FIELD_SIDE * 0.25 / 1000) ** 2
PAPER_TILE, PAPER_STRIDE = 512, 410


def pytorch_seconds(name: str) -> float:
    """Channels-last, with batch norms folded in."""
    model = torch.fx.experimental.optimization.fuse(network(name))
    model = model.to(memory_format=torch.channels_last)
    images = torch.randn(INFERENCE[name]).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return seconds(lambda: model(images))


def onnx_seconds(name: str, scratch: Path) -> float:
    """The better of all threads on one input, and of one input for each thread."""
    images, path = torch.randn(INFERENCE[name]), scratch / f"{name}.onnx"
    torch.onnx.export(network(name), (images,), path, input_names=["images"], dynamo=False)
    times = []
    for at_once in (1, THREADS):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS // at_once
        infer = partial(onnxruntime.InferenceSession(path, options).run, None)
        with ThreadPoolExecutor(at_once) as pool:
            feeds = [{"images": images.numpy()}] * at_once
            times.append(seconds(lambda: list(pool.map(infer, feeds))) / at_once)  # noqa: B023
    return min(times)


def step_seconds(name: str) -> float:
    model = network(name).train().to(memory_format=torch.channels_last)
    images = torch.randn(TRAINING[name]).contiguous(memory_format=torch.channels_last)
    return seconds(partial(training_step, model, optimiser(model, 1e-5, 0.1), images))


def paper_seconds(field: Path) -> float:
    """For the whole field, from a few of its tiles. Reading the file and merging the tiles are not charged."""
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=2, min_size=PAPER_TILE, max_size=PAPER_TILE
    )
    model = model.eval().to(memory_format=torch.channels_last)
    tile = torchvision.transforms.functional.to_tensor(Image.open(field).crop((0, 0, PAPER_TILE, PAPER_TILE)))
    tiles = (math.ceil((FIELD_SIDE - PAPER_TILE) / PAPER_STRIDE) + 1) ** 2
    with torch.inference_mode():
        return seconds(lambda: model([tile]), repeats=3, warm_up=1) * tiles


def job_seconds(*command: str | Path) -> float:
    """Into a fresh folder each time, since finished work would be skipped."""

    def job() -> None:
        with tempfile.TemporaryDirectory() as results:
            run(*command, "-o", results)

    return seconds(job, repeats=3, warm_up=0)


def detect_seconds(program: str, image: Path) -> float:
    return job_seconds(program, "mitosis", "detect", image, "--mpp", "0.25")


def fit_seconds(program: str, scratch: Path, features: int) -> float:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10_000, 4)) @ rng.normal(size=(4, features)) + 2
    cosine = values[:, 0] / np.linalg.norm(values, axis=1)
    np.savez(scratch / "fit.npz", features=values, scores=1 / (1 + np.exp(-(cosine - cosine.mean()) / cosine.std())))
    return seconds(lambda: run(program, "prototypes", "fit", scratch / "fit.npz", "-o", scratch / "fit"), 1, 0)


def map_seconds(program: str, model: Path, image: Path) -> float:
    return job_seconds(program, "regions", "map", image, "--model", model)


def full_passes_seconds(model: Path, image: Path) -> float:
    """For the 2,017 passes of one 896 × 768 image, from thirteen of them."""
    pixels = torchvision.transforms.functional.to_tensor(Image.open(image))
    paper = paper_network(model).to(memory_format=torch.channels_last)
    return seconds(lambda: paper_distances(paper, pixels, [(0, 0), (64, 32), (320, 320), (864, 736)]), 1, 1) / 13 * 2017


def measure(data: Path, scratch: Path) -> dict[tuple[str, str], list[float]]:
    program, networks, field = built("--bin", "whyslide"), built("--bench", "networks"), scratch / "field.jpg"
    assemble_field(data, FIELD_SIDE).save(field, quality=90)
    Image.open(field).crop((0, 0, 1024, 1024)).save(scratch / "small.jpg", quality=90)
    breast, models = data / "regions/breast/images/ytma10_010704_malignant1.jpg", {}
    for preset in ("paper", "spotlight"):
        models[preset] = scratch / f"{preset}.safetensors"
        run(
            program,
            "regions",
            "train",
            data / "regions/lung",
            "--preset",
            preset,
            "--epochs",
            "1",
            "-o",
            models[preset],
        )
    times = defaultdict(list)
    for _ in range(ROUNDS):
        ours = json.loads(run(networks))
        for name in INFERENCE:
            work = f"{name}, {' × '.join(map(str, INFERENCE[name]))}"
            times[work, "whyslide"].append(ours[name])
            times[work, "PyTorch"].append(pytorch_seconds(name))
            times[work, "ONNX Runtime"].append(onnx_seconds(name, scratch))
            work = f"{name} training step, {' × '.join(map(str, TRAINING[name]))}"
            times[work, "whyslide"].append(ours[f"{name} step"])
            times[work, "PyTorch"].append(step_seconds(name))
        work = f"file to report, per mm² of a {FIELD_MM2:.0f} mm² JPEG"
        times[work, "whyslide"].append(detect_seconds(program, field) / FIELD_MM2)
        times[work, "PyTorch"].append(paper_seconds(field) / FIELD_MM2)
        times["file to report, one 1024 px field", "whyslide"].append(detect_seconds(program, scratch / "small.jpg"))
        work = "`regions map`, paper preset, 896 × 768, file to report"
        times[work, "whyslide"].append(map_seconds(program, models["paper"], breast))
        times[work, "PyTorch"].append(full_passes_seconds(models["paper"], breast))
        for size, image in (("896 × 768", breast), (f"{FIELD_SIDE} × {FIELD_SIDE}", field)):
            times[f"`regions map`, default, {size}", "whyslide"].append(
                map_seconds(program, models["spotlight"], image)
            )
        for features in (32, 1024):
            work = f"`prototypes fit`, 10,000 × {features}"
            times[work, "whyslide"].append(fit_seconds(program, scratch, features))
    print(f"{THREADS} threads, {ours['vector bits']}-bit vectors, ", end="")
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}\n")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    warnings.simplefilter("ignore")
    torch.set_num_threads(THREADS)
    with tempfile.TemporaryDirectory() as scratch:
        times = {key: statistics.median(values) for key, values in measure(data, Path(scratch)).items()}
    programs = ["whyslide", "PyTorch", "ONNX Runtime"]
    print(f"| work, in ms | {' | '.join(programs)} | fastest peer ÷ whyslide |\n|---|--:|--:|--:|--:|")
    for work in dict.fromkeys(work for work, _ in times):
        cells = [f"{times[work, name] * 1000:,.1f}" if (work, name) in times else "" for name in programs]
        peers = [times[work, name] for name in programs[1:] if (work, name) in times]
        ratio = f"{min(peers) / times[work, 'whyslide']:.2f}" if peers else ""
        print(f"| {work} | {' | '.join(cells)} | {ratio} |")


if __name__ == "__main__":
    main()
