import json
import os
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import whyslide


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def cli():
    """Runs the program that cargo built, and gives its JSON if it prints any."""

    def run(line, code=0):
        ran = subprocess.run(["whyslide", *line.split()], capture_output=True, text=True)
        assert ran.returncode == code, ran.stderr
        return json.loads(ran.stdout) if "--json" in line else ran.stdout

    return run


@pytest.fixture(scope="session")
def detector():
    return whyslide.Detector()


@pytest.fixture(scope="session")
def painting():
    return whyslide.paint(900, 700, seed=1)


@pytest.fixture
def field(painting):
    Image.fromarray(painting.image).save("field.png")
    return "field.png"


@pytest.fixture(scope="session")
def slides():
    if "WHYSLIDE_DATA" not in os.environ:
        pytest.skip("WHYSLIDE_DATA does not name the real data")
    return Path(os.environ["WHYSLIDE_DATA"], "formats/slides")
