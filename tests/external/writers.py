"""Saves one picture with each writer, compression and layout, and lists the files in cases.csv.

python tests/external/writers.py FOLDER PICTURE    every case, from the top left of that picture
python tests/external/writers.py FOLDER            the few that `cargo test` keeps, from painted pixels

It needs tifffile with imagecodecs, and the programs `vips`, `opj_compress` and `zstd`.
"""

import csv
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFilter

TILE = 64
TILES = {"tile": (TILE, TILE)}
APERIO = "Aperio Image Library v10.0.50\r\n(64x64) J2K/YUV16|AppMag = 40|MPP = 0.25"

# Each compression: whether it is exact, the damage that it shows, and the writer's options.
# Every compression shows "sectors" of zeros. Some also show a lost "end" or shorter "runs" of zeros, and those
# with a checksum show changed "bits".
TIFFFILE_COMPRESSIONS = {
    "raw": (True, "none", {}),
    "deflate": (True, "bits runs end", {"compression": "zlib"}),
    "deflate-predictor": (True, "bits runs end", {"compression": "deflate", "predictor": True}),
    "lzw": (True, "runs end", {"compression": "lzw", "predictor": True}),
    "packbits": (True, "runs", {"compression": "packbits"}),
    "zstd": (True, "sectors", {"compression": "zstd", "predictor": True}),
    "webp": (True, "sectors", {"compression": "webp", "compressionargs": {"lossless": True}}),
    "jpeg": (False, "end", {"compression": "jpeg"}),
    "jpeg-rgb": (False, "end", {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}),
    "jp2": (True, "end", {"compression": 34712, "compressionargs": {"codecformat": "jp2"}}),
    **{
        f"j2k-{code}": (True, "end", {"compression": code, "compressionargs": {"codecformat": "j2k"}})
        for code in [33003, 33004, 33005, 34712]
    },
}
TIFFFILE_LAYOUTS = {
    "tiles": TILES,
    "strips": {"rowsperstrip": 48},
    "bigtiff": {"bigtiff": True, "byteorder": ">", **TILES},
    "planar": {"planarconfig": "separate", **TILES},
    "planar-strips": {"planarconfig": "separate", "rowsperstrip": 48},
    "three-planes": {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}, **TILES},
    "16-bit": {"byteorder": ">", **TILES},
    "alpha": {"extrasamples": ["unassalpha"], **TILES},
}
PLANAR = {"planar", "planar-strips", "three-planes"}
# The combinations that the formats do not allow.
IMPOSSIBLE = {"webp": PLANAR | {"16-bit"}, "jpeg": {"16-bit", "alpha"}, "jpeg-rgb": PLANAR | {"16-bit", "alpha"}}

VIPS_COMPRESSIONS = {
    "raw": (True, "none", "none"),
    "deflate": (True, "bits runs end", "deflate"),
    "lzw": (True, "runs end", "lzw"),
    "packbits": (True, "runs", "packbits"),
    "zstd": (True, "sectors", "zstd"),
    "webp": (False, "sectors", "webp --Q 90"),
    "webp-lossless": (True, "sectors", "webp --lossless"),
    "jpeg": (False, "end", "jpeg --Q 85"),
    "jpeg-rgb": (False, "end", "jpeg --Q 95"),
    "j2k": (False, "end", "jp2k --Q 50"),
    # libvips rounds to YCbCr before it compresses.
    "j2k-lossless": (False, "end", "jp2k --lossless"),
}
VIPS_TILES = f"--tile --tile-width {TILE} --tile-height {TILE}"
VIPS_LAYOUTS = {
    "strips": "",
    "pyramid": f"{VIPS_TILES} --pyramid",
    "subifd": f"{VIPS_TILES} --pyramid --subifd --bigtiff",
}

# Each way that OpenJPEG's codestreams are wrapped: the chroma's sampling if they hold YCbCr, the encoder's options,
# and the TIFF's tags. The last ones imitate Bio-Formats, whose own files are tested apart.
JJ2000 = ["-mct", "0", "-C", "Created by: JJ2000 version 4.1"]
OPENJPEG_CASES = {
    "aperio-444": ((1, 1), ["-mct", "0"], {"compression": 33003, "description": APERIO}),
    "aperio-422": ((2, 1), ["-mct", "0", "-I"], {"compression": 33003, "description": APERIO}),
    "aperio-420": ((2, 2), ["-mct", "0"], {"compression": 33003, "description": APERIO}),
    "aperio-rgb": (None, ["-mct", "1"], {"compression": 33005, "description": APERIO}),
    "copied-422": ((2, 1), ["-mct", "0"], {"compression": 33003, "software": "OME Bio-Formats 8.3.0"}),
    "tagged-ycbcr": ((1, 1), ["-mct", "0"], {"compression": 34712, "photometric": "ycbcr", "subsampling": (1, 1)}),
    "jj2000-33003": (None, JJ2000, {"compression": 33003, "software": "OME Bio-Formats 7.3.1"}),
    "jj2000-33004": (None, JJ2000, {"compression": 33004, "software": False}),
}

KEPT = {
    "tifffile-deflate-three-planes",
    "tifffile-deflate-predictor-16-bit",
    "tifffile-lzw-planar-strips",
    "tifffile-packbits-strips",
    "tifffile-jpeg-planar",
    "tifffile-jpeg-tiles",
    "tifffile-j2k-33003-planar",
    "tifffile-j2k-33004-tiles",
    "tifffile-jp2-alpha",
    "vips-zstd-pyramid",
    "vips-webp-subifd",
    "vips-webp-lossless-strips",
    "vips-jpeg-rgb-pyramid",
    "vips-j2k-pyramid",
    "openjpeg-aperio-422",
    "openjpeg-aperio-444",
    "openjpeg-jj2000-33003",
    "openjpeg-jj2000-33004",
    "jfif-tagged-rgb",
    "zstd-checksum",
    "cmyk-deflate",
}


def run(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def with_tifffile(layout, options, pixels, path):
    if layout in PLANAR:
        pixels = pixels.transpose(2, 0, 1)
    if layout == "16-bit":
        pixels = pixels.astype(np.uint16) * 257
    if layout == "alpha":
        pixels = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    tifffile.imwrite(path, pixels, **{"photometric": "rgb", **TIFFFILE_LAYOUTS[layout], **options})


def with_vips(options, _, path):
    run("vips", "tiffsave", path.with_name("source.png"), path, "--strip", "--compression", *options.split())


def with_encoder(encode, tags, pixels, path):
    """Wraps tiles that are compressed by `encode`."""
    height, width, _ = pixels.shape
    padded = np.pad(pixels, [(0, -height % TILE), (0, -width % TILE), (0, 0)], mode="edge")
    tiles = [padded[y : y + TILE, x : x + TILE] for y in range(0, height, TILE) for x in range(0, width, TILE)]
    tags = {"photometric": "rgb", "metadata": None, **TILES, **tags}
    tifffile.imwrite(path, map(encode, tiles), shape=pixels.shape, dtype=np.uint8, **tags)


def openjpeg(sampling, options, tile):
    across, down = sampling or (1, 1)
    first, *others = Image.fromarray(tile).convert("YCbCr" if sampling else "RGB").split()
    planes = [first, *(plane.reduce((across, down)) for plane in others)]
    with tempfile.TemporaryDirectory() as folder:
        raw, codestream = Path(folder, "tile.raw"), Path(folder, "tile.j2k")
        raw.write_bytes(b"".join(plane.tobytes() for plane in planes))
        layout = f"{TILE},{TILE},3,8,u@1x1:{across}x{down}:{across}x{down}"
        run("opj_compress", "-i", raw, "-o", codestream, "-F", layout, *options)
        return codestream.read_bytes()


def zstd_with_checksum(tile):
    return subprocess.run(["zstd", "--check"], input=tile.tobytes(), capture_output=True, check=True).stdout


def as_cmyk(compression, pixels, path):
    Image.fromarray(pixels).convert("CMYK").save(path, compression=compression)


def cases():
    """Each case's name, whether it is exact, the damage that it shows, and the function that writes it."""
    for name, (is_exact, damage, options) in TIFFFILE_COMPRESSIONS.items():
        for layout in [layout for layout in TIFFFILE_LAYOUTS if layout not in IMPOSSIBLE.get(name, ())]:
            yield f"tifffile-{name}-{layout}", is_exact, damage, partial(with_tifffile, layout, options)
    for name, (is_exact, damage, options) in VIPS_COMPRESSIONS.items():
        for layout, tiling in VIPS_LAYOUTS.items():
            if tiling or "jp2k" not in options:
                yield f"vips-{name}-{layout}", is_exact, damage, partial(with_vips, f"{options} {tiling}")
    for name, (sampling, options, tags) in OPENJPEG_CASES.items():
        yield f"openjpeg-{name}", not sampling, "end", partial(with_encoder, partial(openjpeg, sampling, options), tags)
    tags = {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)}
    yield "jfif-tagged-rgb", False, "end", partial(with_encoder, imagecodecs.jpeg8_encode, tags)
    yield "zstd-checksum", True, "bits runs end", partial(with_encoder, zstd_with_checksum, {"compression": "zstd"})
    for name, damage in [("deflate", "bits runs end"), ("lzw", "runs end"), ("packbits", "runs")]:
        yield f"cmyk-{name}", True, damage, partial(as_cmyk, name if name == "packbits" else f"tiff_{name}")


def painted():
    """Nuclei on pink tissue, beside glass."""
    rng = np.random.default_rng(0)
    image = Image.new("RGB", (84, 70), (243, 242, 244))
    draw = ImageDraw.Draw(image)
    draw.rectangle([0, 0, 72, 70], (228, 150, 196))
    for x, y in rng.integers(0, 66, (9, 2)).tolist():
        draw.ellipse([x, y, x + 10, y + 8], (90, 50, 140))
    return np.array(image.filter(ImageFilter.GaussianBlur(1.2)))


def main(folder, picture=None):
    pixels = np.array(Image.open(picture))[:150, :200] if picture else painted()
    Image.fromarray(pixels).save(folder / "source.png")
    with open(folder / "cases.csv", "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", "exact", "damage", "first_chunk_offset", "first_chunk_length"])
        for name, is_exact, damage, write in cases():
            if picture or name in KEPT:
                path = folder / f"{name}.tif"
                write(pixels, path)
                with tifffile.TiffFile(path) as tiff:
                    page = tiff.pages[0]
                    table.writerow([path.name, int(is_exact), damage, page.dataoffsets[0], page.databytecounts[0]])
    # libvips stores RGB here, but marks it just as it marks YCbCr, and reads it wrongly itself.
    with_vips(f"jp2k --rgbjpeg {VIPS_TILES}", pixels, folder / "mislabelled.tif")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
