"""What both methods give: pages, folders of results, and evaluations."""

import html
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._convert import StrPath, table, warn

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


def file_of(save: Callable[[Path], object]) -> bytes:
    """A model as its own file, which is how it is pickled."""
    with scratch_folder() as folder:
        save(folder / "file")
        return (folder / "file").read_bytes()


def opened(file: bytes, load: Callable[[Path], T]) -> T:
    with scratch_folder() as folder:
        (folder / "file").write_bytes(file)
        return load(folder / "file")


class Report:
    """A self-contained page, which a notebook shows."""

    def __init__(self, page: Path) -> None:
        self.html = page.read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        # In a frame, so that its styles and the notebook's keep apart. Without a base, its links would lead to the
        # notebook.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe srcdoc="{html.escape(page)}" sandbox style="width:100%;height:720px;border:0"></iframe>'


class Results:
    """A folder of results, whose `summary.csv` and `index.html` this brings up to date."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        summary = _native.merge(folder)
        self.rows: list[dict[str, Any]] = summary["rows"]
        #: The rows of `annotations.csv`: one for each named outline or TMA core.
        self.annotations: list[dict[str, Any]] = summary["annotations"]
        #: Why the rows should not be compared with each other.
        self.warnings: list[str] = summary["warnings"]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["error"] is not None]

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows of `summary.csv`."""
        return table(self.rows)

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {len(self.rows)} inputs, {len(self.failed)} failed>"


def finished(folder: StrPath, failures: list[str]) -> Results:
    results = Results(folder)
    warn([*failures, *(f"{row['image']}: {row['warning']}" for row in results.rows if row["warning"])], depth=2)
    return results


def _write_files(files: dict[str, bytes], page: str, folder: StrPath) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        Path(folder, name).write_bytes(contents)
    return Path(folder, page)


class Evaluation(Mapping[str, Any]):
    """How a model did, under the keys of `eval --json`, such as `evaluation["f1"]` or `evaluation["patch_auc"]`."""

    def __init__(self, native: _native.Scores | _native.RegionScores) -> None:
        self._save: Callable[[StrPath], Path] = native.save
        self._values = native.values()
        overlap = [warning["message"] for warning in self["overlap"]]
        warn([*overlap, *self.get("caveats", ()), *(f"left out {cause}" for cause in self.get("failed", ()))], depth=2)

    def __getstate__(self) -> dict[str, Any]:
        with scratch_folder() as folder:
            page = self.save(folder).name
            files = {file.name: file.read_bytes() for file in folder.iterdir()}
        return vars(self) | {"_save": partial(_write_files, files, page)}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def _rows(self) -> tuple[str, dict[str, dict[str, Any]]]:
        if "cases" in self:
            return "case", {row["case"]: {key: row[key] for key in row if key != "case"} for row in self["cases"]}
        return "method", {f"baseline: {name}": row for name, row in self["baselines"].items()}

    def to_pandas(self) -> "pandas.DataFrame":
        """The overall scores, above each case's (for mitoses) or each baseline's (for regions)."""
        kind, rows = self._rows()
        overall = {key: self[key] for key in next(iter(rows.values()))}
        return table([overall, *rows.values()], index=[self.get("method", "all"), *rows]).rename_axis(kind)

    def save(self, folder: StrPath) -> Path:
        """Writes the page with its plots, as `eval -o` does. Gives the page's path."""
        return self._save(folder)

    def __repr__(self) -> str:
        keys = ("precision", "recall", "f1", "bag_auc", "bag_accuracy", "patch_auc", "patch_f1")
        scores = ", ".join(f"{key} {self[key]:.3f}" for key in keys if self.get(key) is not None)
        return f"<Evaluation of {self['subject']}: {scores}>"

    def _repr_html_(self) -> str:
        with scratch_folder() as folder:
            return Report(self.save(folder))._repr_html_()
