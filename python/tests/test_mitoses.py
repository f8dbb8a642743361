import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

import whyslide

SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [500, 0], [500, 500], [0, 500], [0, 0]]]}
BRIEFLY = {"finder_steps": 2, "classifier_steps": 2}


def same_files(a, b):
    """But for those that name their own folder, or how the job was run."""
    files = (path for path in Path(a).rglob("*") if path.is_file() and path.suffix != ".state")
    names = [path.relative_to(a) for path in files if path.name != "input.json"]
    assert len(names) > 5
    assert [name for name in names if Path(a, name).read_bytes() != Path(b, name).read_bytes()] == []


def test_a_count_equals_the_command_lines(detector, painting, field, cli):
    cli("mitosis detect field.png --mpp 0.25 -o cli")
    expected = json.loads(Path("cli/field/mitoses.json").read_text())
    for source in (field, painting.image / 255, whyslide.Slide(field, 0.25)):
        count = detector.detect(source, 0.25)
        assert count.mitoses > 3
        pandas.testing.assert_frame_equal(
            count.to_pandas(), pandas.read_csv("cli/field/mitoses.csv", dtype={"x": float, "y": float, "score": "f4"})
        )
        assert count.accepted.tolist() == [figure["accepted"] for figure in expected["figures"]]
        assert (vars(count.hotspot), count.tissue_mm2) == (expected["hotspot"], expected["tissue_mm2"])
    count.save("saved")
    same_files("cli", "saved")


def test_settings_and_regions_equal_the_command_lines(field, cli):
    Path("square.geojson").write_text(json.dumps(SQUARE))
    cli("mitosis detect field.png --mpp 0.25 --threshold 0.2 --area 0.005 --region square.geojson -o cli")
    expected = json.loads(Path("cli/field/mitoses.json").read_text())
    detector = pickle.loads(pickle.dumps(whyslide.Detector(threshold=0.2, area=0.005)))
    for region in (SQUARE, "square.geojson"):
        count = detector.detect(field, 0.25, region=region)
        assert count.points.tolist() == [[figure["x"], figure["y"]] for figure in expected["figures"]]
        assert vars(count.hotspot) == expected["hotspot"]


def test_batches_equal_the_command_lines(detector, field, cli):
    Path("bad.svs").write_text("no slide")
    Path("samples.csv").write_text("slide,mpp\nfield.png,0.25\nbad.svs,\n")
    cli("mitosis detect field.png bad.svs --mpp 0.25 -o cli", code=1)
    with pytest.warns(UserWarning, match="bad.svs"):
        results = detector.detect_files([field, "bad.svs"], "files", mpp=0.25)
    with pytest.warns(UserWarning, match="bad.svs"):
        detector.detect_cohort("samples.csv", "cohort")
    same_files("cli", "files")
    same_files("cli", "cohort")
    assert [row["image"] for row in results.failed] == ["bad.svs"]
    assert results.to_pandas()["mitoses"].equals(pandas.read_csv("cli/summary.csv")["mitoses"])


def test_a_count_shows_in_a_notebook(detector, painting):
    count = detector.detect(painting.image, 0.25)
    picture = np.asarray(Image.open(io.BytesIO(count._repr_png_())))
    x, y = count.points[0].astype(int)
    assert (picture[y, x - 40 : x + 40] == (0, 200, 60)).all(axis=1).any()
    assert "supporting" in count.report().html.lower()
    assert "<style>" not in count.report()._repr_html_()


def test_an_image_without_tissue_warns_and_counts_nothing(detector):
    with pytest.warns(UserWarning, match="no H&E-stained tissue") as caught:
        count = detector.detect(np.full((300, 300, 3), 255, np.uint8), 0.25)
    assert caught[0].filename == __file__
    assert (count.mitoses, count.points.shape, len(count.to_pandas())) == (0, (0, 2), 0)
    assert count.png().startswith(b"\x89PNG")


def test_wrong_calls_name_their_cause(detector, painting, field):
    for call, kind, message in [
        (lambda: detector.detect(field), ValueError, "give it with mpp="),
        (lambda: detector.detect(painting.image), ValueError, "scale is unknown"),
        (lambda: detector.detect(painting.image, 40), ValueError, "not a microscope's"),
        (lambda: detector.detect(painting.image, 2), ValueError, "too coarse"),
        (lambda: detector.detect(whyslide.Slide(field, 0.25), 0.5), ValueError, "has its scale"),
        (lambda: detector.detect(field, 0.25, region="lost.geojson"), FileNotFoundError, "lost.geojson"),
        (lambda: whyslide.Detector("lost.safetensors"), FileNotFoundError, "lost.safetensors"),
        (lambda: whyslide.Detector(field), ValueError, "not a safetensors file"),
        (lambda: whyslide.Detector(threshold=1.5), ValueError, "between 0 and 1"),
        (lambda: whyslide.Detector(area=np.nan), ValueError, "above 0"),
        (lambda: whyslide.Detector.train([painting], field, **BRIEFLY), ValueError, "will not be replaced"),
        (lambda: whyslide.Detector.train([painting], "model", steps=3), TypeError, "'steps'"),
        (lambda: whyslide.Detector.train([painting.image], "model"), TypeError, "MarkedImage"),
        (lambda: whyslide.Detector.train([painting], "m", preset="paper", start="starter"), ValueError, "ResNet-50"),
        (lambda: whyslide.Detector.train([painting], "model", epochs=1), ValueError, "steps, not epochs.*preset="),
        (lambda: detector.detect_files(Path().glob("*.svs"), "results"), ValueError, "no inputs"),
        (lambda: detector.evaluate([]), ValueError, "no images"),
        (lambda: detector.evaluate([painting], split="holdout"), ValueError, "holdout"),
        (lambda: detector.evaluate([whyslide.MarkedImage(field, [1, 2, 3])]), ValueError, "n × 2"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def write_dataset(paintings):
    Path("marked").mkdir()
    images, points = ["image,case,split,mpp"], ["image,x,y,label"]
    for index, one in enumerate(paintings):
        Image.fromarray(one.image).save(f"marked/{index}.png")
        images.append(f"{index}.png,{one.case},{one.split},{one.mpp}")
        for places, label in ((one.mitoses, "mitosis"), (one.lookalikes, "non-mitosis")):
            points += [f"{index}.png,{x},{y},{label}" for x, y in places]
    Path("marked/images.csv").write_text("\n".join(images))
    Path("marked/points.csv").write_text("\n".join(points))


def test_training_and_scoring_equal_the_command_lines(cli):
    paintings = [whyslide.paint(700, 700, seed=seed) for seed in range(3)]
    for index, (one, split) in enumerate(zip(paintings, ["train", "train", "test"], strict=True)):
        one.case, one.split = f"case{index}", split
    write_dataset(paintings)
    cli("mitosis train marked -o cli.safetensors --finder-steps 2 --classifier-steps 2 --seed 3")
    trained = whyslide.Detector.train("marked", "python.safetensors", seed=3, **BRIEFLY)
    assert trained.hash == whyslide.Detector("cli.safetensors").hash != whyslide.Detector().hash

    expected = cli("mitosis eval marked --model cli.safetensors --seed 3 --json")
    evaluation = trained.evaluate("marked", figures=True)
    assert [evaluation[key] for key in ("f1", "f1_interval", "cases")] == [
        expected[key] for key in ("f1", "f1_interval", "cases")
    ]
    assert evaluation.to_pandas().loc["all", "hits"] == expected["hits"] > 0
    assert "Precision" in evaluation._repr_html_()

    from_arrays = whyslide.Detector.train(paintings, "arrays.safetensors", seed=3, **BRIEFLY)
    scores = [model.detect(paintings[2].image, 0.25).scores for model in (trained, from_arrays)]
    np.testing.assert_array_equal(*scores)
    assert from_arrays.evaluate(paintings)["cases"] == expected["cases"]
    with pytest.warns(UserWarning, match="was trained on 2 of the 2"):
        from_arrays.evaluate(paintings, split="train")
