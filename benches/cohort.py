"""Measures the time and memory of a cohort's jobs, which the workflow's requests are based on. Prints a table.

pip install snakemake
python benches/cohort.py DATA
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from harness import assemble_field, built, run
from PIL import Image
from slides import FIELD, write_slide

COPIES = 10
PLANNED = 10_000
FINISHED = 2_000


def report(name: str, scratch: Path, *command: str | Path) -> None:
    run("time", "--format=%U %S %M", "--output", scratch / "usage", *command)
    user, system, memory = map(float, (scratch / "usage").read_text().split())
    print(f"| {name} | {user + system:.1f} | {memory / 1000:.0f} |", flush=True)


def job(program: str, slide: Path, threads: int) -> Path:
    """Runs and reports one slide's job. Gives its folder of results."""
    sheet = slide.with_name("samples.csv")
    results = slide.with_name(f"{slide.stem}-{threads}")
    sheet.write_text(f"slide,mpp\n{slide.name},0.25\n")
    key = json.loads(run(program, "cohort", "list", sheet))[0]["key"]
    command = ("cohort", "job", sheet, key, "-o", results, "--threads", str(threads))
    report(f"{slide.name}, {threads} threads", slide.parent, program, *command)
    return results / slide.stem


def rerun(program: str, field: Image.Image, scratch: Path) -> None:
    """Reports a run that finds all its work done."""
    (scratch / "fields").mkdir()
    for index in range(FINISHED):
        x, y = 16 * (index % 50), 16 * (index // 50)
        field.crop((x, y, x + 128, y + 128)).save(scratch / f"fields/{index}.jpg")
    command = ("mitosis", "detect", scratch / "fields", "--mpp", "0.25", "-o", scratch / "finished")
    run(program, *command)
    report(f"a second run over {FINISHED:,} small images", scratch, program, *command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--program", help="whyslide, already built")
    arguments = parser.parse_args()
    program = arguments.program or built("--bin", "whyslide")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        field = assemble_field(arguments.data, FIELD)
        write_slide(scratch / "small.svs", field, (2, 2))
        write_slide(scratch / "large.svs", field, (8, 5))
        Image.fromarray(np.tile(np.asarray(field), (2, 2, 1))).save(scratch / "flat.jpg", quality=80)

        print("| step | core-seconds | peak MB |\n|---|--:|--:|")
        for slide, threads in (("small.svs", 1), ("small.svs", 8), ("flat.jpg", 2)):
            job(program, scratch / slide, threads)
        folder = job(program, scratch / "large.svs", 2)
        for copy in range(1, COPIES):
            shutil.copytree(folder, folder.with_name(str(copy)))
        report(f"explaining {COPIES} of the last", scratch, program, "mitosis", "explain", folder.parent)

        rerun(program, field, scratch)

        run(program, "cohort", "workflow", scratch / "cohort")
        snakemake = ("snakemake", "--snakefile", scratch / "cohort/Snakefile", "--directory", scratch / "cohort")
        settings = ("--cores", "2", "--dry-run", "--config", f"program={program}")
        for count in (1, PLANNED):
            (scratch / "cohort/samples.csv").write_text("\n".join(["slide", *(f"{n}.svs" for n in range(count))]))
            report(f"Snakemake's plan for {count:,} slides", scratch, *snakemake, *settings)
        area = json.loads((folder / "mitoses.json").read_text())["tissue_mm2"]
        size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        print(f"\nlarge.svs has {area:.0f} mm² of tissue, and {size:.0f} MB of results.")


if __name__ == "__main__":
    main()
