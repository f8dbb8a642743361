import io
import json
import os
import subprocess
import sys

import numpy as np
import openslide
import pytest
import torch
from PIL import Image

import whyslide


def whole(source):
    slide = whyslide.Slide(source)
    return slide.read(0, 0, slide.width, slide.height)


def test_regions_equal_openslides(slides, cli):
    path = slides / "CMU-1-Small-Region.svs"
    ours, theirs, rng = whyslide.Slide(path), openslide.OpenSlide(path), np.random.default_rng(0)
    assert ours.info() == cli(f"info {path} --json")
    assert ((ours.width, ours.height), ours.mpp) == (theirs.dimensions, 0.499)
    for x, y, width, height in rng.integers(1, 1000, (10, 4)):
        expected = theirs.read_region((x, y), 0, (width, height)).convert("RGB")
        np.testing.assert_array_equal(ours.read(x, y, width, height), expected)


def test_reading_at_another_scale_and_outside(painting):
    slide = whyslide.Slide(painting.image, 0.25)
    halved = Image.fromarray(painting.image).resize((450, 350), Image.Resampling.HAMMING)
    assert np.abs(slide.read(100, 200, 90, 60, mpp=0.5) - np.asarray(halved, int)[100:160, 50:140]).max() <= 1
    assert (slide.read(-10, -10, 20, 20)[:10] == 255).all()
    assert slide.thumbnail(90).shape == (70, 90, 3)
    assert Image.open(io.BytesIO(slide._repr_png_())).width == 640


def test_pixels_that_are_not_square_are_read_as_they_are(painting):
    Image.fromarray(painting.image).save("oblong.tif", resolution_unit=3, x_resolution=40000, y_resolution=30000)
    assert whyslide.Slide("oblong.tif").info()["scale"] == pytest.approx({"x": 1 / 4, "y": 1 / 3})
    np.testing.assert_array_equal(whole("oblong.tif"), painting.image)


def unaligned(pixels):
    return np.frombuffer(b"\0" + pixels.astype(np.float32).tobytes(), np.float32, offset=1).reshape(pixels.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda pixels: pixels.repeat(2, 1)[:, ::2],
    "reversed": lambda pixels: pixels[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "channels first": lambda pixels: pixels.transpose(2, 0, 1),
    "rgba": lambda pixels: np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]),
    "16 bits": lambda pixels: pixels.astype(np.uint16) * 257,
    "big-endian": lambda pixels: (pixels.astype(np.uint16) * 257).astype(">u2"),
    "float16": lambda pixels: (pixels / 255).astype(np.float16),
    "float32 to 255": lambda pixels: pixels.astype(np.float32),
    "float64": lambda pixels: pixels / 255,
    "long double": lambda pixels: pixels.astype(np.longdouble) / 255,
    "unaligned": unaligned,
    "lists": lambda pixels: pixels.tolist(),
    "pillow": Image.fromarray,
    "tensor": lambda pixels: (torch.tensor(pixels).permute(2, 0, 1) / 255).requires_grad_(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_or_width_gives_the_same_pixels(painting, layout):
    pixels = painting.image[:50, :70]
    np.testing.assert_array_equal(whole(LAYOUTS[layout](pixels)), pixels)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_a_pillow_image_equals_its_file(painting, mode):
    image = Image.fromarray(painting.image[:50, :70]).convert(mode)
    if mode == "RGBA":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save("image.png")
    np.testing.assert_array_equal(whole(image), whole("image.png"))


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("lost.svs", FileNotFoundError, "lost.svs"),
        (__file__, ValueError, "not a JPEG"),
        (np.zeros((2, 9, 9, 3)), ValueError, "is no image"),
        (np.zeros((0, 9, 3)), ValueError, "no pixels"),
        (np.full((9, 9, 3), np.nan), ValueError, "NaN"),
        (np.linspace(-2, 2.6, 243).reshape(9, 9, 3), ValueError, "normalisation"),
        (np.full((9, 9, 3), 4000), ValueError, "from 0 to 255"),
        (np.zeros((9, 9, 3), complex), TypeError, "real numbers"),
        (None, TypeError, "real numbers"),
    ],
)
def test_bad_images_raise_ordinary_exceptions(source, kind, message):
    with pytest.raises(kind, match=message):
        whyslide.Slide(source)


def test_absurd_reads_are_refused(painting):
    slide = whyslide.Slide(painting.image, 0.25)
    for x, side, mpp in [(0, 0, None), (0, 10**6, None), (np.nan, 9, None), (1e30, 9, None), (0, 9, 0), (0, 9, 1e9)]:
        with pytest.raises(ValueError):
            slide.read(x, 0, side, side, mpp=mpp)
    with pytest.raises(ValueError, match="scale is unknown"):
        whyslide.Slide(painting.image).read(0, 0, 9, 9, mpp=0.5)


def test_openslide_bin_is_found_without_settings(slides):
    file = sorted(path for path in (slides / "dicom").rglob("*") if path.is_file())[0]
    plain = {name: value for name, value in os.environ.items() if name != "WHYSLIDE_OPENSLIDE"}
    info = subprocess.check_output([sys.executable, "-m", "whyslide", "info", "--json", file], env=plain)
    assert json.loads(info)["format"] == "dicom, through OpenSlide"
