"""Times the paper's Faster R-CNN beside torchvision and ONNX Runtime: paper.py DATA MODEL

MODEL comes from `whyslide mitosis train --preset paper` or `whyslide mitosis import`.
"""

import copy
import json
import statistics
import sys
import tempfile
from pathlib import Path

import faster_rcnn
import onnxruntime
import torch
from harness import THREADS, built, run, seconds
from safetensors.torch import save_file
from torch import nn
from torchvision.ops import FrozenBatchNorm2d


def folded(model: nn.Module) -> nn.Module:
    """Torchvision at its fastest: channels last, and each batch norm folded into the convolution before it."""
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (_, conv), (name, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, FrozenBatchNorm2d):
                statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(conv.weight, None, *statistics)
                setattr(parent, name, nn.Identity())
    return channels_last(model)


def channels_last(model: nn.Module) -> nn.Module:
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return model


def step_seconds(model: nn.Module, tiles: torch.Tensor, boxes: list[torch.Tensor]) -> float:
    optimiser = faster_rcnn.sgd(model.train())

    def step() -> None:
        optimiser.zero_grad()
        torch.stack(list(model(faster_rcnn.scaled(tiles), faster_rcnn.targets(boxes)).values())).sum().backward()
        optimiser.step()

    return seconds(step, repeats=3, warm_up=1)


def main(data: Path, weights: Path, folder: Path) -> None:
    program = built("--bench", "rcnn")
    torch.set_num_threads(THREADS)
    model = faster_rcnn.network(weights)
    tiles, boxes = faster_rcnn.real_tiles(data)
    tile = faster_rcnn.scaled(tiles)[0]
    save_file(model.state_dict() | {"pixels": tiles, "truth.0": boxes[0], "truth.1": boxes[1]}, folder / "given")
    torch.onnx.export(model, ([tile],), folder / "model.onnx", input_names=["tile"], opset_version=17, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)

    ours = json.loads(run(program, folder / "given"))
    fast = folded(model)
    with torch.inference_mode():
        tile_peers = [seconds(lambda: fast([tile])), seconds(lambda: session.run(None, {"tile": tile.numpy()}))]
    step_peer = min(step_seconds(one, tiles, boxes) for one in (model, channels_last(copy.deepcopy(model))))

    print(f"{THREADS} threads, {ours['vector bits']}-bit vectors\n")
    print("| work, in ms | whyslide | torchvision | ONNX Runtime | fastest peer ÷ whyslide |\n|---|--:|--:|--:|--:|")
    for work, times, peers in [
        ("a 512 px tile", ours["tile"], tile_peers),
        ("a training step, 2 tiles", ours["step"], [step_peer]),
    ]:
        median = statistics.median(times[2:])
        cells = [f"{1000 * time:.0f}" for time in (median, *peers)] + [""] * (2 - len(peers))
        print(f"| {work} | {' | '.join(cells)} | {min(peers) / median:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
