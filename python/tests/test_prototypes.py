import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import whyslide

FEATURES = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float16).astype(np.float32)
SCORES = 1 / (1 + np.exp(-3 * FEATURES[:, 0] / np.linalg.norm(FEATURES, axis=1)))


@pytest.fixture(scope="module")
def fitted():
    return whyslide.Prototypes().fit(FEATURES, SCORES)


def test_they_equal_the_command_lines(cli):
    ids = np.array([f"cell {row}" for row in range(300)])
    np.savez("mine.npz", features=FEATURES, scores=SCORES, ids=ids)
    cli("prototypes fit mine.npz -o cli.safetensors --threshold 0.6 --seed 4")
    whyslide.Prototypes(0.6, seed=4).fit(FEATURES, SCORES, ids).save("python.safetensors")
    assert Path("python.safetensors").read_bytes() == Path("cli.safetensors").read_bytes()

    loaded = whyslide.Prototypes.load("cli.safetensors")
    assert loaded.evaluate(FEATURES, SCORES) == cli("prototypes eval mine.npz --prototypes cli.safetensors --json")
    expected = cli("prototypes explain mine.npz --prototypes cli.safetensors --json")
    explanations = loaded.explain(FEATURES, SCORES)
    for ours, theirs in zip(explanations, expected, strict=True):
        assert dict(ours) == pytest.approx({part["id"]: part["weight"] for part in theirs["prototypes"]}, abs=1e-6)
    assert explanations.targets.tolist() == [row["target"] for row in expected]
    np.testing.assert_allclose(loaded.predict(FEATURES), np.float32([row["estimated_score"] for row in expected]), 1e-5)
    assert explanations.to_pandas().query("row == 299")["id"].tolist() == [part.id for part in explanations[-1]]


def test_the_papers_preset_and_another_kernel_equal_the_command_lines(cli):
    np.savez("mine.npz", features=FEATURES, scores=SCORES**0.04)
    cli("prototypes fit mine.npz -o cli.safetensors --preset paper --kernel wendland")
    whyslide.Prototypes(preset="paper", kernel="wendland").fit(FEATURES, SCORES**0.04).save("python.safetensors")
    assert Path("python.safetensors").read_bytes() == Path("cli.safetensors").read_bytes()


def test_estimates_are_the_papers_sum_of_kernels(fitted):
    library, unit = fitted.to_pandas(), FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)
    kernels = np.exp(-library["concentration"].to_numpy() * (1 - unit @ unit[fitted.ids_].T))
    clear = (np.abs(kernels - 0.1) > 1e-5).all(axis=1)
    expected = np.where(kernels >= 0.1, kernels, 0) @ library["coefficient"].to_numpy()
    np.testing.assert_allclose(fitted.explain(FEATURES).estimates[clear], expected[clear], atol=1e-4)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.float16, np.float64, pandas.DataFrame, torch.tensor, lambda rows: rows.astype(">f4")],
)
def test_any_layout_or_width_gives_the_same(fitted, form):
    np.testing.assert_array_equal(fitted.predict(form(FEATURES)), fitted.predict(FEATURES))


def test_scikit_learn_can_use_them(fitted):
    assert cross_val_score(whyslide.Prototypes(), FEATURES, SCORES, cv=2).min() > 0.8
    assert make_pipeline(Normalizer(), whyslide.Prototypes()).fit(FEATURES, SCORES).score(FEATURES, SCORES) > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(FEATURES), fitted.predict(FEATURES))
    with pytest.raises(whyslide.NotFittedError):
        clone(fitted).predict(FEATURES)


def test_wrong_calls_name_their_cause(fitted):
    broken = FEATURES.copy()
    broken[7, 1] = np.nan
    for call, message in [
        (lambda: whyslide.Prototypes().fit(broken, SCORES), "row 7.*NaN"),
        (lambda: whyslide.Prototypes().fit(FEATURES, SCORES * 9), "sigmoid"),
        (lambda: whyslide.Prototypes().fit(FEATURES, SCORES[1:]), "300 rows"),
        (lambda: whyslide.Prototypes().fit(FEATURES, SCORES, [0] * 300), "twice"),
        (lambda: whyslide.Prototypes().fit(FEATURES[:3], SCORES[:3]), "needs 8"),
        (lambda: whyslide.Prototypes(2).fit(FEATURES, SCORES), "threshold"),
        (lambda: fitted.predict(FEATURES[0]), "n × d"),
        (lambda: fitted.predict(FEATURES[:, :3]), "3 features"),
        (lambda: fitted.predict(FEATURES[:, :0]), "needs its features"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
