"""Times the default networks in the peers, on the shapes that `networks.rs` uses."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnxruntime
import torch
import torch.fx.experimental.optimization
from harness import THREADS, seconds
from onnxruntime import quantization
from peers import network, optimiser, training_step
from torch.utils.flop_counter import FlopCounterMode

INFERENCE = {"finder": (1, 3, 1024, 1024), "classifier": (12, 3, 96, 96)}
TRAINING = {"finder": (24, 3, 64, 64), "classifier": (48, 3, 96, 96)}


def multiplications(name: str) -> float:
    """The multiplications in one pass, if every convolution is computed directly."""
    with torch.inference_mode(), FlopCounterMode(display=False) as counter:
        network(name).requires_grad_(False)(torch.zeros(INFERENCE[name]))
    return float(counter.get_total_flops()) / 2


def pytorch_seconds(name: str, precision: torch.dtype = torch.float32) -> float:
    """Times PyTorch at its fastest: channels last, with the batch norms folded in."""
    model = torch.fx.experimental.optimization.fuse(network(name))
    model = model.to(precision).to(memory_format=torch.channels_last)
    images = torch.randn(INFERENCE[name], dtype=precision).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return seconds(lambda: model(images))


class CalibrationData:
    """The calibration data for ONNX Runtime's quantization."""

    def __init__(self, images: torch.Tensor) -> None:
        self.left = [{"images": images.numpy()}]

    def get_next(self) -> dict[str, object] | None:
        return dict(self.left.pop()) if self.left else None


def onnx_seconds(name: str, scratch: Path, int8: bool = False) -> float:
    """The faster of two ways to use the threads: all on one input, or one input for each."""
    images = torch.randn(INFERENCE[name])
    path = scratch / f"{name}.onnx"
    torch.onnx.export(network(name), (images,), path, input_names=["images"], dynamo=False)
    if int8:
        unquantized = path
        path = path.with_suffix(".int8.onnx")
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            unquantized, path, CalibrationData(images), per_channel=True, activation_type=unsigned
        )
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
