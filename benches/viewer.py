"""How quickly the viewer answers, on a slide of 100,000 × 80,000 px with over 20,000 figures. Prints a Markdown table.

    .ci/viewer python benches/viewer.py DATA

The slide has a gigapixel of real tissue, strewn with crops of mitoses, and its results are the starter model's own.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import ROOT, THREADS, assemble_field, built, run
from PIL import Image
from slides import FIELD, write_slide

FIELDS, CROP, CROPS_PER_FIELD = (4, 4), 128, 1500


def strewn_field(data: Path) -> Image.Image:
    field, across = assemble_field(data, FIELD), FIELD // CROP
    places = np.random.default_rng(0).permutation(across * across)[:CROPS_PER_FIELD]
    for place, crop in zip(places, sorted((data / "mitosis/crops/images").iterdir()), strict=False):
        field.paste(Image.open(crop), (int(place) % across * CROP, int(place) // across * CROP))
    return field


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--program", type=Path, help="in place of a release build")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the slide and its results for the next run")
    arguments = parser.parse_args()
    program = arguments.program.resolve() if arguments.program else built("--bin", "whyslide")
    with tempfile.TemporaryDirectory() as name:
        folder = (arguments.keep or Path(name)).resolve()
        folder.mkdir(exist_ok=True)
        slide, results = folder / "crowded.svs", folder / "results"
        if not slide.exists():
            write_slide(slide, strewn_field(arguments.data.resolve()), FIELDS)
        run(program, "mitosis", "detect", slide, "-o", results)
        (results / "crowded/review.json").unlink(missing_ok=True)
        print(f"{THREADS} threads, shared by the server and the browser")
        print(run("node", ROOT / "benches/viewer.mjs", program, results, str(FIELD * FIELDS[0])), end="")


if __name__ == "__main__":
    main()
