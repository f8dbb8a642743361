"""Packs a built program with OpenSlide, shell completions and the manual, and prints the archive's path.

pip install openslide-bin
python .ci/archive.py PROGRAM PLATFORM FOLDER
"""

import argparse
import importlib.metadata
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEXTS = [
    "README.md",
    "CHANGELOG.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "crates/starter/README.md",
    "src/viewer/page/vendor/openseadragon.LICENSE.txt",
]
COMPLETIONS = {"bash": "whyslide.bash", "zsh": "_whyslide", "fish": "whyslide.fish", "powershell": "whyslide.ps1"}
NOTICE = """libopenslide is OpenSlide, unchanged from openslide-bin {version}, under the GNU LGPL 2.1.
Its source, and that of the libraries in it, is at https://github.com/openslide/openslide-bin/releases.
You may replace it with another build.
"""


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def add_openslide(folder: Path) -> None:
    package = importlib.metadata.distribution("openslide-bin")
    for file in package.files or ():
        if file.name.startswith("libopenslide"):
            copy(Path(file.locate()), folder / file.name)
        elif "licenses" in file.parts:
            copy(Path(file.locate()), folder.joinpath("openslide", *file.parts[2:]))
    (folder / "openslide/NOTICE").write_text(NOTICE.format(version=package.version))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("platform")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    version = subprocess.check_output([program, "--version"], text=True).split()[1]
    name = f"whyslide-{version}-{arguments.platform}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        copy(program, folder / program.name)
        add_openslide(folder)
        for text in TEXTS:
            copy(ROOT / text, folder / text)
        shutil.copytree(ROOT / "docs", folder / "docs")
        (folder / "completions").mkdir()
        for shell, file in COMPLETIONS.items():
            (folder / "completions" / file).write_bytes(subprocess.check_output([program, "completions", shell]))
        kind = "zip" if program.suffix == ".exe" else "gztar"
        print(shutil.make_archive(str(arguments.folder.resolve() / name), kind, scratch, name))


if __name__ == "__main__":
    main()
