"""The shipped networks in PyTorch, for the benchmarks and for the tests that compare with it."""

from collections import OrderedDict
from pathlib import Path

import torch
import torchvision
from harness import ROOT
from safetensors.torch import load_file
from torch import nn

STARTER = ROOT / "crates/starter/mitosis.safetensors"


def network(name: str) -> nn.Module:
    """The starter model's "finder" or "classifier", on torchvision's own ResNet-18."""
    trunk = list(torchvision.models.resnet18().named_children())
    if name == "finder":
        parts = [*trunk[:4], *((stage, blocks[:1]) for stage, blocks in trunk[4:6]), ("head", nn.Conv2d(128, 3, 1))]
    else:
        parts = [*trunk[:7], ("pool", nn.AdaptiveAvgPool2d(1)), ("hidden", nn.Conv2d(256, 32, 1))]
    model = nn.Sequential(OrderedDict(parts))
    prefix = f"{name}."
    stored = {key.removeprefix(prefix): value for key, value in load_file(STARTER).items() if key.startswith(prefix)}
    # The file also holds ranges for int8, and the heads that do not give the score.
    model.load_state_dict({key: stored[key] for key in model.state_dict() if not key.endswith("num_batches_tracked")})
    return model.eval()


def optimiser(model: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    """AdamW as in whyslide, where weight decay applies only to filters."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=learning_rate, fused=True)


def training_step(model: nn.Module, adamw: torch.optim.Optimizer, images: torch.Tensor) -> float:
    """One training step, whose loss is the mean square of the output."""
    adamw.zero_grad()
    loss = model(images).square().mean()
    loss.backward()
    adamw.step()
    return float(loss.detach())


def paper_network(path: Path) -> nn.Module:
    """Table I of the fade paper, with the weights of a model made by `regions train --preset paper`."""
    stored = load_file(path)
    parts: list[nn.Module] = []
    for name in ("conv1", "conv2", "dense1", "dense2", "dense3"):
        weight = stored[f"{name}.weight"]
        is_conv = name.startswith("conv")
        layer = nn.Conv2d(weight.shape[1], len(weight), 5) if is_conv else nn.Linear(weight[0].numel(), len(weight))
        layer.load_state_dict({"weight": weight if is_conv else weight.flatten(1), "bias": stored[f"{name}.bias"]})
        parts += [layer, nn.PReLU(init=float(stored[f"{name}.slope"]))]
        if is_conv:
            parts += [nn.MaxPool2d(2)] if name == "conv1" else [nn.AdaptiveAvgPool2d(4), nn.Flatten()]
    return nn.Sequential(*parts).eval()


@torch.inference_mode()
def paper_distances(model: nn.Module, image: torch.Tensor, corners: list[tuple[int, int]]) -> torch.Tensor:
    """d(t) at t = 0, 0.33 and 0.66 for the 32 px patch at each corner, by one full pass each."""
    batch = image[None].contiguous(memory_format=torch.channels_last)
    whole = model(batch)
    distances = []
    for x, y in corners:
        for t in (0.0, 0.33, 0.66):
            faded = batch.clone()
            faded[:, :, y : y + 32, x : x + 32] *= t
            distances.append(torch.dist(model(faded), whole))
    return torch.stack(distances)
