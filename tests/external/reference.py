"""Writes what PyTorch, NumPy and SciPy make of the inputs that `peers.rs` gives to whyslide."""

import math
import sys
from pathlib import Path

import numpy as np
import scipy.stats
import torch
from peers import network, optimiser, paper_distances, paper_network, training_step
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms.functional import normalize, to_tensor


def networks(image, output):
    frame = Image.open(image)
    found = {}
    for name, count, (width, height) in [("finder", 2, (203, 150)), ("classifier", 20, (96, 96))]:
        crops = [frame.crop((70 * index, 600, 70 * index + width, 600 + height)) for index in range(count)]
        found[f"{name}.pixels"] = torch.from_numpy(np.stack(crops)).flatten()
        images = normalize(
            torch.stack([to_tensor(crop) for crop in crops]), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
        )
        model, images = network(name).double(), images.double()
        found[f"{name}.output"] = model(images).permute(0, 2, 3, 1).flatten().float()

        adamw, losses = optimiser(model.train(), 0.0, 5.0), []
        for step in range(5):
            for group in adamw.param_groups:
                group["lr"] = 3e-4 * (1 + math.cos((step + 0.5) / 5 * math.pi)) / 2
            losses.append(training_step(model, adamw, images))
        found[f"{name}.losses"] = torch.tensor(losses)
    save_file(found, output)


def fades(model, image, output):
    pixels = to_tensor(Image.open(image)).double()
    corners = [(x, y) for y in range(0, pixels.shape[1], 32) for x in range(0, pixels.shape[2], 32)]
    save_file({"distances": paper_distances(paper_network(Path(model)).double(), pixels, corners).float()}, output)


def arrays(folder):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(200, 3)) + [0, 0, 3]).astype(np.float16)
    scores = (1 / (1 + np.exp(-features[:, 0].astype(np.float32) - 1))).clip(0.06, 1)
    ids = np.array([f"cell é{row}" for row in range(200)])
    np.savez(Path(folder, "half.npz"), features=features, scores=scores, ids=ids)
    columns = np.asfortranarray(features.astype(">f8"))
    np.savez_compressed(Path(folder, "columns.npz"), features=columns, scores=scores[:, None].astype(float), ids=ids)
    np.savez(Path(folder, "objects.npz"), features=features, scores=scores, ids=ids.astype(object))
    print(scipy.stats.boxcox(scores.astype(float))[1])


if __name__ == "__main__":
    {"networks": networks, "fades": fades, "arrays": arrays}[sys.argv[1]](*sys.argv[2:])
