import io
import threading

import numpy as np
import pytest
import torch
from PIL import Image

import whyslide

IMAGE = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
LEVELS = [0, 0.33, 0.66, 1]


def network():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 4, 5, 2), torch.nn.BatchNorm2d(4), torch.nn.Tanh(), torch.nn.Dropout()
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(4 * 18 * 26, 3))


def brute_force(model, measure):
    whole = torch.tensor(IMAGE).permute(2, 0, 1) / 255
    fill, slopes = whole.mean((1, 2), keepdim=True), np.zeros((3, 4))
    for row, column in np.ndindex(slopes.shape):
        faded, patch = whole.repeat(4, 1, 1, 1), np.s_[:, 16 * row : 16 * row + 16, 16 * column : 16 * column + 16]
        for image, t in zip(faded, LEVELS, strict=True):
            image[patch] = t * image[patch] + (1 - t) * fill
        slopes[row, column] = np.polyfit(LEVELS, measure(model(faded).detach().numpy()), 1)[0]
    return slopes


@pytest.mark.parametrize("batch_size", [1, 5, 100])
def test_a_pytorch_module_gives_what_brute_force_does(batch_size):
    model = network()
    signed, moved = (whyslide.fade_map(model, IMAGE, patch=16, target=k, batch_size=batch_size) for k in (2, None))
    assert model.training and model[1].num_batches_tracked == 0
    model.eval()
    np.testing.assert_allclose(signed.scores, brute_force(model, lambda outputs: outputs[:, 2]), atol=1e-5)
    distances = brute_force(model, lambda outputs: np.linalg.norm(outputs - outputs[-1], axis=1))
    np.testing.assert_allclose(moved.scores, np.abs(distances), atol=1e-5)


def test_a_module_gets_its_own_float_width():
    single, double = (whyslide.fade_map(model, IMAGE, patch=16).scores for model in (network(), network().double()))
    np.testing.assert_allclose(single, double, atol=1e-5)


def test_any_callable_gets_full_batches_on_the_callers_thread():
    calls = []

    def redness(batch):
        calls.append((batch.shape, batch.dtype, threading.get_ident()))
        return batch[..., 0].sum(axis=(1, 2)).tolist()

    fades = whyslide.fade_map(redness, IMAGE, patch=16, fill="black", batch_size=10)
    assert calls == [((size, 40, 56, 3), np.float32, threading.get_ident()) for size in (10, 10, 10, 7)]
    for x, y, width, height, score in fades.to_pandas().itertuples(index=False):
        assert score == pytest.approx(IMAGE[y : y + height, x : x + width, 0].sum() / 255, abs=0.05)
    assert fades.shapes.shape == (3, 4, 4)


def test_the_picture_shows_the_sign():
    fades = whyslide.fade_map(lambda batch: batch[:, 0, 0, 0] - batch[:, -1, -1, 0], IMAGE * 0, patch=16, fill="white")
    picture = np.asarray(Image.open(io.BytesIO(fades._repr_png_())))
    assert (picture[0, 0].argmax(), picture[-1, -1].argmax(), picture[20, 20].max()) == (0, 2, 0)


def test_faults_name_their_cause():
    def mean(batch):
        return batch.mean(axis=(1, 2))

    for model, options, kind, message in [
        (lambda batch: {}["mine"], {}, KeyError, "mine"),
        (lambda batch: batch.mean(), {}, ValueError, "1 rows for a batch of 13"),
        (lambda batch: mean(batch) * np.nan, {}, ValueError, "NaN"),
        (lambda batch: None, {}, TypeError, "the model's output"),
        (mean, {"target": 3}, ValueError, "0 to 2"),
        (mean, {"patch": 41}, ValueError, "smaller than a patch"),
        (mean, {"patch": -1}, ValueError, "negative|range"),
        (mean, {"fill": "grey"}, ValueError, "black"),
        (mean, {"batch_size": 0}, ValueError, "at least one"),
    ]:
        with pytest.raises(kind, match=message):
            whyslide.fade_map(model, IMAGE, **options)
