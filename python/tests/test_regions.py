import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

import whyslide


def labelled(count, first=0, **details):
    def one(seed):
        is_tumour = seed % 2 == 0
        image = whyslide.paint(96, 96, seed=seed, tumour=is_tumour).image
        label, mask = "tumour" if is_tumour else "normal", np.full((96, 96), is_tumour)
        return whyslide.LabelledImage(image, label, mask=mask, **details)

    return [one(seed) for seed in range(first, first + count)]


def write_dataset(images):
    Path("bags").mkdir()
    for index, one in enumerate(images):
        Image.fromarray(one.image).save(f"bags/{index}.png")
        Image.fromarray(one.mask).save(f"bags/mask{index}.png")
    rows = [f"{index}.png,{one.label},mask{index}.png,{one.split},0.25" for index, one in enumerate(images)]
    Path("bags/bags.csv").write_text("\n".join(["image,label,mask,split,mpp", *rows]))


@pytest.fixture(scope="module")
def model():
    return whyslide.RegionModel.train(labelled(8, mpp=0.25), epochs=8)


@pytest.fixture(scope="module")
def half_tumour():
    return np.hstack([whyslide.paint(320, 480, seed=50, tumour=kind).image for kind in (True, False)])


def test_training_and_scoring_equal_the_command_lines(cli):
    images = labelled(6, split="train", mpp=0.25) + labelled(4, first=6, split="test", mpp=0.25)
    write_dataset(images)
    cli("regions train bags -o cli.safetensors --epochs 3 --patch 24 --fill mean --seed 2")
    expected = cli("regions eval bags --model cli.safetensors --json")
    options = {"epochs": np.int64(3), "patch": 24, "fill": "mean", "seed": 2}
    whyslide.RegionModel.train("bags", **options).save("python.safetensors")
    assert Path("python.safetensors").read_bytes() == Path("cli.safetensors").read_bytes()

    for dataset in ("bags", images):
        evaluation = whyslide.RegionModel.train(dataset, **options).evaluate(dataset)
        assert [evaluation[key] for key in ("patch_auc", "patches", "baselines")] == [
            expected[key] for key in ("patch_auc", "patches", "baselines")
        ]
    assert evaluation.to_pandas().loc["spotlight", "bag_auc"] == expected["bag_auc"]
    folded = whyslide.RegionModel.cross_validate("bags", 2, preset="clusters", epochs=1)
    assert folded["patch_auc"] == cli("regions eval bags --folds 2 --preset clusters --epochs 1 --json")["patch_auc"]


def test_a_map_equals_the_command_lines(model, half_tumour, cli):
    Image.fromarray(half_tumour).save("half.png")
    model.save("model.safetensors")
    cli("regions map half.png --mpp 0.25 --model model.safetensors --threshold 0.4 -o cli")
    expected = pandas.read_csv("cli/half/regions.csv")
    reopened = pickle.loads(pickle.dumps(whyslide.RegionModel("model.safetensors", threshold=0.4)))
    for source in (half_tumour, "half.png"):
        found = reopened.map(source, 0.25)
        np.testing.assert_array_equal(found.scores.ravel(), expected["score"].astype(np.float32))
        np.testing.assert_array_equal(found.marked.ravel(), expected["positive"])
        assert found.to_pandas().equals(expected)
        assert found.png() == Path("cli/half/heatmap.png").read_bytes()
        assert found.record["positive_mm2"] == json.loads(Path("cli/half/regions.json").read_text())["positive_mm2"]
    whyslide.RegionModel("model.safetensors", threshold=0.4).map_files("half.png", "files", mpp=0.25)
    assert Path("files/summary.csv").read_text() == Path("cli/summary.csv").read_text()


def test_a_map_finds_the_tumour_and_limits_a_count(model, half_tumour, detector):
    found = model.map(half_tumour, 0.25)
    assert found.scores[:, :10].mean() > found.scores[:, 10:].mean() + 0.2
    assert Image.open(io.BytesIO(found._repr_png_())).size == (640, 480)
    limited = detector.detect(half_tumour, 0.25, region=found)
    assert limited.tissue_mm2 == pytest.approx(found.record["positive_mm2"], rel=0.2)


def test_a_scale_is_never_guessed(model, half_tumour):
    with pytest.raises(ValueError, match="scale is unknown"):
        model.map(half_tumour)
    unscaled = whyslide.RegionModel.train(labelled(4), epochs=1)
    assert (unscaled.mpp, unscaled.map(half_tumour).record["positive_mm2"]) == (None, None)


def test_wrong_calls_name_their_cause(model):
    for options, kind, message in [
        ({"preset": "best"}, ValueError, "spotlight"),
        ({"epochs": 0}, ValueError, "one epoch"),
        ({"patch": 4}, ValueError, "at least 16"),
        ({"positive": "stroma"}, ValueError, "with positive="),
        ({"epoch": 3}, TypeError, "'epoch'"),
    ]:
        with pytest.raises(kind, match=message):
            whyslide.RegionModel.train(labelled(4), **options)
    Path("notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="will not be replaced"):
        model.save("notes.txt")
