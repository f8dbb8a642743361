"""Writes slides of many kinds with tifffile, and what OpenSlide or NumPy says their pixels are."""

import re
import struct
import sys
from pathlib import Path

import numpy as np
import openslide
import tifffile
from PIL import Image
from pylibCZIrw import czi

APERIO = "Aperio Image Library v12\r\n(128x128)|MPP = 0.25"
LEICA = """<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="1000000" sizeY="1000000"><image><creationDate>2020-01-01T00:00:00Z</creationDate>
<device model="Leica SCN400" version="1"/>
<pixels sizeX="{0}" sizeY="{1}"><dimension sizeX="{0}" sizeY="{1}" r="0" ifd="0"/></pixels>
<view sizeX="{2}" sizeY="{3}" offsetX="256000" offsetY="128000"/>
<scanSettings><objectiveSettings><objective>40</objective></objectiveSettings><illuminationSettings>
<numericalAperture>0.7</numericalAperture><illuminationSource>brightfield</illuminationSource>
</illuminationSettings></scanSettings></image></collection></scn>"""


def through_openslide(path, folder):
    slide = openslide.OpenSlide(path)
    pixels = slide.read_region((0, 0), 0, slide.dimensions)
    Image.alpha_composite(Image.new("RGBA", pixels.size, "white"), pixels).save(
        folder / f"{path.name}.png", compress_level=1
    )


def write_czi(field, folder):
    """Two scenes from Zeiss's own writer, and a copy whose tiles claim to be JPEG XR."""
    path = folder / "scenes.czi"
    with czi.create_czi(str(path)) as file:
        for scene, (left, right, place) in enumerate([(0, 400, 0), (400, 700, 600)]):
            file.write(np.ascontiguousarray(field[:, left:right, ::-1]), location=(place, 0), scene=scene)
        file.write_metadata(scale_x=0.25e-6, scale_y=0.25e-6)
    # OpenSlide wants what a slide scanner writes: no depth or time, and a list of attachments.
    data = bytearray(re.sub(rb"[ZT](\0{7}\x01\0\0\0)", rb"C\1", path.read_bytes()))
    struct.pack_into("<q", data, 104, len(data))
    path.write_bytes(data + struct.pack("<16sqq256x", b"ZISRAWATTDIR", 256, 256))
    Image.fromarray(np.insert(field, [400] * 200, 255, axis=1)).save(folder / "scenes.czi.png")
    # A tile's entry starts with "DV" and its pixel type, and has its compression 12 bytes later.
    entry = rb"(DV\x03\0\0\0.{8}\0{4})\0"
    (folder / "jpeg-xr.czi").write_bytes(re.sub(entry, b"\\1\x04", path.read_bytes(), flags=re.DOTALL))


def main(data, folder):
    slides = data / "formats/slides"
    for name in ["CMU-1-Small-Region.svs", "TCGA-CR-7395-01A-01-TS1.svs", "boxes.tiff", "small.svs", "valid_tiff.tif"]:
        through_openslide(slides / name, folder)
    through_openslide(slides / "dicom/boxes/boxes_0.dcm", folder)
    through_openslide(slides / "dicom/highdicom/sm_image.dcm", folder)
    for name in ["cells.ome.tif", "ytma10_010704_malignant1_ccd.tif"]:
        Image.open(slides / name).convert("RGB").save(folder / f"{name}.png")

    field = np.array(Image.open(data / "mitosis/atypia14/images/H03_00Aa.jpg"))[985:1485, 900:1600]
    write_czi(field, folder)
    tiled = {"tile": (128, 128), "metadata": None}
    lossy = {
        "ycbcr.tif": {"compression": "jpeg"},
        "rgb.tif": {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)},
        "ycbcr2000.svs": {"compression": 33003, "compressionargs": {"codecformat": "j2k"}, "description": APERIO},
        "turned.svs": {"compression": "jpeg", "description": APERIO, "extratags": [(274, "H", 1, 3, True)]},
        "offset.scn": {"bigtiff": True, "description": LEICA.format(700, 500, 175_000, 125_000)},
    }
    for name, options in lossy.items():
        tifffile.imwrite(folder / name, field, resolution=(40_000, 40_000), resolutionunit=3, **tiled, **options)
        through_openslide(folder / name, folder)

    # One tile of a format that only OpenSlide reads is spoilt.
    description = LEICA.format(700, 500, 175_000, 125_000).replace('"256000"', '"0"').replace('"128000"', '"0"')
    for name in ["sound.scn", "damaged.scn"]:
        tifffile.imwrite(folder / name, field, compression="jpeg", description=description, **tiled)
    with tifffile.TiffFile(folder / "damaged.scn") as tiff, open(folder / "damaged.scn", "r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0])
        file.write(bytes(tiff.pages[0].databytecounts[0]))

    def exact(name, pixels, expected, **options):
        tifffile.imwrite(folder / name, pixels, **options)
        Image.fromarray(expected).save(folder / f"{name}.png")

    grey, palette = field[..., 1], np.random.default_rng(0).integers(0, 256, (3, 256))
    alpha = np.where(grey > 100, 255, 0).astype(np.uint8)[..., None]
    exact("big.tif", field, field, bigtiff=True, byteorder=">", compression="lzw", predictor=True, **tiled)
    exact("deep.tif", field.astype(np.uint16) * 257, field, compression="zlib")
    exact("planar.tif", field.transpose(2, 0, 1), field, photometric="rgb", planarconfig="separate", **tiled)
    exact("grey.tif", grey, grey, rowsperstrip=7)
    exact("palette.tif", grey, palette.T[grey].astype(np.uint8), colormap=palette.astype(np.uint16) * 257)
    exact("alpha.tif", np.dstack([field, alpha]), np.where(alpha, field, 255).astype(np.uint8), **tiled)
    exact("turned.tif", field, np.rot90(field, -1), extratags=[(274, "H", 1, 6, True)])
    with tifffile.TiffWriter(folder / "pyramid.ome.tif") as file:
        file.write(field, tile=(128, 128), subifds=1, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25})
        file.write(field[::2, ::2], tile=(128, 128), subfiletype=1)
        file.write(field[::4, ::4], tile=(128, 128), metadata={"Name": "label"})
    Image.fromarray(field).save(folder / "pyramid.ome.tif.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
