"""torchvision's Faster R-CNN as the paper preset has it, for the benchmark and the tests that compare with it."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torchvision.models import resnet50
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d


def network(weights: Path, input_size: int = 512, classes: int = 2) -> nn.Module:
    """Loads a whyslide model's weights. If the file holds only a ResNet-50, the other layers stay untrained."""
    trunk = resnet50(norm_layer=FrozenBatchNorm2d)
    model: nn.Module = FasterRCNN(_resnet_fpn_extractor(trunk, trainable_layers=3), classes, min_size=input_size)
    stored = load_file(weights)
    wanted = model.state_dict()
    prefix = next(name for name in stored if name.endswith("layer1.0.conv1.weight")).removesuffix(
        "layer1.0.conv1.weight"
    )
    named = {name.replace(prefix, "backbone.body.", 1): value for name, value in stored.items()}
    model.load_state_dict({name: named.get(name, fresh).reshape(fresh.shape) for name, fresh in wanted.items()})
    return model.eval()


def real_tiles(data: Path, side: int = 512) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Two 8-bit tiles of a training frame, channels last, and boxes of the paper's size in each."""
    frame = np.array(Image.open(data / "mitosis/atypia14/images/H03_00Aa.jpg"))
    tiles = torch.from_numpy(np.stack([frame[:side, :side], frame[600 : 600 + side, 700 : 700 + side]]))
    corners = [torch.tensor([[101.0, 143.0], [230.5, 57.0]]), torch.tensor([[181.0, 211.25]])]
    return tiles, [torch.cat([corner, corner + 50], dim=1) for corner in corners]


def scaled(tiles: torch.Tensor) -> list[torch.Tensor]:
    return list(tiles.permute(0, 3, 1, 2) / 255)


def targets(boxes: list[torch.Tensor], label: int = 1) -> list[dict[str, torch.Tensor]]:
    return [{"boxes": some, "labels": torch.full((len(some),), label)} for some in boxes]


def sgd(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=1e-3, momentum=0.9, fused=True)
