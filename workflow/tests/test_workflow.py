import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import slurm, wait_for
from PIL import Image

import whyslide

AWKWARD = """it's a "slide" $HOME `id` {key} ;é.png"""
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [400, 0], [400, 400], [0, 400], [0, 0]]]}
LOCALLY = ["snakemake", "--cores", "2"]
ON_SLURM = [
    *("snakemake", "--profile", "profiles/slurm", "--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
]
# Stands between the workflow and the program, to hold up or kill the job of one slide.
SABOTEUR = """#!{python}
import os, pathlib, sys, time
if "job" in sys.argv and "{key}" in sys.argv and not pathlib.Path("spared").exists():
    {deed}
os.execvp("whyslide", ["whyslide", *sys.argv[1:]])
"""


def run(*command, code=0, **options):
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900, **options)
    assert ran.returncode == code, ran.stdout
    return ran.stdout


def paint(name, seed):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(whyslide.paint(700, 700, seed=seed).image).save(name)


def write_sheet(*rows):
    with open("samples.csv", "w", newline="") as file:
        csv.writer(file).writerows([("slide", "mpp", "region"), *rows])


def table(results="results"):
    with open(f"{results}/summary.csv") as file:
        return {row["folder"]: row for row in csv.DictReader(file)}


def times(pattern="*"):
    return {path: path.stat().st_mtime_ns for path in Path("results").rglob(pattern) if path.is_file()}


def sabotage(row, deed):
    key = json.loads(run("whyslide", "cohort", "list", "samples.csv"))[row]["key"]
    Path("saboteur").write_text(SABOTEUR.format(python=sys.executable, key=key, deed=deed))
    Path("saboteur").chmod(0o755)
    return ["--config", f"program={Path('saboteur').absolute()}"]


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run("whyslide", "cohort", "workflow", tmp_path / "cohort")
    monkeypatch.chdir(tmp_path / "cohort")


def test_slurm_gives_the_table_of_a_batch_although_a_job_is_killed(tmp_path_factory):
    slides = ["one/x.png", "two/x.png", AWKWARD, "bad.svs"]
    for seed, name in enumerate(slides[:3]):
        paint(name, seed)
    Path("bad.svs").write_text("no slide")
    write_sheet(*((name, 0.25) for name in slides))
    run("whyslide", "mitosis", "detect", *slides, "--mpp", "0.25", "-o", "batch", code=1)
    hold = 'pathlib.Path("job").write_text(os.environ["SLURM_JOB_ID"]); pathlib.Path("spared").touch(); time.sleep(900)'
    command = ON_SLURM + sabotage(0, hold)

    with slurm(tmp_path_factory.mktemp("slurm")) as (environment, ask), open("printed", "w") as printed:
        snakemake = subprocess.Popen(command, env=environment, stdout=printed, stderr=printed)
        try:
            wait_for(lambda: Path("spared").exists() or snakemake.poll() is not None)
            assert Path("job").exists(), Path("printed").read_text()
            ask("scancel", Path("job").read_text())
            assert snakemake.wait(900) == 0, Path("printed").read_text()
        finally:
            snakemake.kill()

        def jobs():
            listed = ask("squeue", "--noheader", "--states=all", "--sort=i", "--format=%T %l %m %k")
            return [line.split() for line in listed.splitlines()]

        submitted, before = jobs(), times()
        assert sorted(job[0] for job in submitted) == ["CANCELLED", *["COMPLETED"] * 5]
        killed = next(job for job in submitted if job[0] == "CANCELLED")
        retried = next(job for job in submitted if job[0] == "COMPLETED" and job[3] == killed[3])
        assert [2 * int(request.removesuffix(":00").removesuffix("M")) for request in killed[1:3]] == [
            int(request.removesuffix(":00").removesuffix("M")) for request in retried[1:3]
        ]
        assert "Nothing to be done" in run(*command, env=environment)
        assert (jobs(), times()) == (submitted, before)

    for file in ("summary.csv", "index.html", "prototypes.safetensors", "x/mitoses.json"):
        assert Path("results", file).read_bytes() == Path("batch", file).read_bytes(), file
    assert [row["image"] for row in table().values() if row["status"] == "failed"] == ["bad.svs"]


def test_locally_only_what_changed_is_done_again():
    paint("a.png", 0)
    paint("b.png", 1)
    Path("{a} 'square'.geojson").write_text(json.dumps(SQUARE))
    write_sheet(("a.png", 0.25, "{a} 'square'.geojson"), ("b.png", 0.5), ("late.png", 0.25))
    assert "3 inputs, 1 failed" in run(*LOCALLY)
    run("whyslide", "cohort", "detect", "samples.csv", "-o", "together", code=1)
    assert table() == table("together")
    assert float(table()["a"]["tissue_mm2"]) == pytest.approx(0.01, rel=0.2)
    before = times()
    assert "Nothing to be done" in run(*LOCALLY)
    assert times() == before

    paint("late.png", 2)
    write_sheet(("a.png", 0.25), ("b.png", 0.5), ("late.png", 0.25))
    assert "3 inputs, 0 failed" in run(*LOCALLY)
    assert float(table()["a"]["tissue_mm2"]) == pytest.approx(0.03, rel=0.2)
    changed = {path.parent.name for path, time in times("candidates.*").items() if time != before.get(path)}
    assert changed == {"a", "late"}


def test_a_slide_whose_job_always_dies_is_listed_and_failures_can_be_tried_again():
    paint("a.png", 0)
    paint("b.png", 1)
    write_sheet(("a.png", 0.25), ("b.png", 0.25), ("lost.png", 0.25))
    dying = sabotage(1, "os.kill(os.getpid(), 9)")
    assert run(*LOCALLY, *dying, code=1).count("Error in rule detect") >= 3
    assert [row["status"] for row in table().values()] == ["ok", "pending", "failed"]

    before = times("*.done")
    run(*LOCALLY, "forget_failures")
    run(*LOCALLY)
    assert [row["status"] for row in table().values()] == ["ok", "ok", "failed"]
    keys = [slide["key"] for slide in json.loads(run("whyslide", "cohort", "list", "samples.csv"))]
    done_again = {path.parent.name for path, time in times("*.done").items() if time != before.get(path)}
    assert done_again == {*keys[1:], "explained"}


def test_wrong_settings_stop_the_run_before_any_job():
    write_sheet(("a.png", 40))
    assert "40 µm/px is not a microscope's" in run(*LOCALLY, code=1)
    write_sheet(("a.png", 0.25))
    assert "between 0 and 1" in run(*LOCALLY, "--config", "threshold=7", code=1)
    assert "lost.safetensors" in run(*LOCALLY, "--config", "prototypes=lost.safetensors", code=1)
    assert not os.path.exists("logs")
