"""Explains a PyTorch classifier of your own, by examples and by a fade map.

    python explain_pytorch.py

The classifier here is a small one, which learns to tell painted tumour from painted stroma in a few seconds.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import whyslide

SIDE = 64
STEPS = 150
rng = np.random.default_rng(0)
torch.manual_seed(0)


def painted(seed: int) -> tuple[NDArray[np.uint8], int]:
    """Tumour from the left edge up to a random column, and stroma beyond. It is positive if mostly tumour."""
    tumour, stroma = (
        whyslide.paint(2 * SIDE, 2 * SIDE, seed=seed, tumour=kind).image[::2, ::2] for kind in (True, False)
    )
    edge = int(rng.integers(SIDE + 1))
    return np.concatenate([tumour[:, :edge], stroma[:, edge:]], axis=1), int(edge > SIDE / 2)


images, labels = zip(*map(painted, range(400)), strict=True)
inputs, targets = torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255, torch.tensor(labels)
train, test = slice(0, 300), slice(300, None)

backbone = nn.Sequential(
    *(nn.Conv2d(3, 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU()),
    *(nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
    *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
)
classifier = nn.Sequential(backbone, nn.Linear(16, 2))
optimiser = torch.optim.Adam(classifier.parameters(), 0.01)
# At a constant rate the batch norms' running statistics lag behind the weights.
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
for batch in torch.randint(train.stop, (STEPS, 32)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(classifier(inputs[batch]), targets[batch]).backward()
    optimiser.step()
    schedule.step()

# Prototypes need each image's features from before the last layer, and its score.
with torch.no_grad():
    features, scores = backbone.eval()(inputs), classifier.eval()(inputs).softmax(1)[:, 1]
prototypes = whyslide.Prototypes(threshold=0.5).fit(features[train], scores[train])
print(f"{len(prototypes.ids_)} prototypes; R² on other images: {prototypes.score(features[test], scores[test]):.3f}")

row = test.start + int(scores[test].argmax())
print(f"Image {row} scores {scores[row]:.2f}, because it is like:")
for example, weight in prototypes.explain(features[row : row + 1])[0]:
    print(f"  image {example}, which scores {scores[int(example)]:.2f} (weight {weight:+.2f})")
prototypes.save("library.safetensors")

# A fade map needs the model alone. This image is tumour on the left and stroma on the right.
tumour, stroma = (whyslide.paint(512, 512, seed=400, tumour=kind).image[::2, ::2] for kind in (True, False))
fades = whyslide.fade_map(classifier, np.concatenate([tumour[:, :128], stroma[:, 128:]], axis=1), target=1)
print(f"Mean evidence for tumour: left {fades.scores[:, :4].mean():+.3f}, right {fades.scores[:, 4:].mean():+.3f}")
Path("fade-map.png").write_bytes(fades.png())
