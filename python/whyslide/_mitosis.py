import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert import Names, Paths, StrPath, names, paths, plain_options, table, warn
from ._datasets import MarkedImage, Split, on_disk
from ._deferred import Deferred
from ._results import Evaluation, Report, Results, finished, scratch_folder
from ._slide import ImageLike, deferred_image, native_image

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Unpack

MarkedDataset: TypeAlias = Paths | Iterable[MarkedImage]


class Annotations(TypedDict, total=False):
    """How to read a dataset; as the options of `whyslide mitosis train`."""

    mpp: float | None
    override_mpp: bool
    images: StrPath | None
    mitosis_class: Names
    lookalike_class: Names
    ignore_class: Names


class Training(Annotations, total=False):
    """As the options of `whyslide mitosis train`; `start` is its `--from`."""

    preset: Literal["default", "paper"]
    start: StrPath
    epochs: int
    finder_steps: int
    classifier_steps: int
    learning_rate: float


@contextmanager
def _marked(
    dataset: MarkedDataset,
    mpp: float | None = None,
    override_mpp: bool = False,
    images: StrPath | None = None,
    mitosis_class: Names = (),
    lookalike_class: Names = (),
    ignore_class: Names = (),
) -> Iterator[_native.Marked]:
    classes = [names(given) for given in (mitosis_class, lookalike_class, ignore_class)]
    with on_disk(dataset, MarkedImage) as folders:
        yield _native.Marked(folders, (mpp, override_mpp), images, classes)


def _parted(options: Mapping[str, Any], seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options for reading, and those for training."""
    reading = {key: value for key, value in options.items() if key in Annotations.__annotations__}
    return reading, {"seed": seed} | plain_options({k: v for k, v in options.items() if k not in reading}, Training)


@contextmanager
def _region_file(region: Any) -> Iterator[StrPath | None]:
    if region is None or isinstance(region, str | os.PathLike):
        yield region
        return
    with scratch_folder() as folder:
        (folder / "region.geojson").write_text(json.dumps(getattr(region, "__geo_interface__", region)))
        yield folder / "region.geojson"


@dataclass(frozen=True)
class Hotspot:
    """The window with the most calls. Its rectangle is in full-resolution pixels."""

    count: int
    area_mm2: float
    tissue_mm2: float
    x: float
    y: float
    width: float
    height: float


class Count:
    """The mitoses in one image, unreviewed. The arrays hold every candidate, borderline ones too, best first."""

    def __init__(
        self, findings: _native.Findings, image: Deferred[_native.Image], counter: Deferred[_native.Counter]
    ) -> None:
        self._findings = findings
        self._image = image
        self._counter = counter

    @cached_property
    def _figures(self) -> tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.float32]]:
        return self._findings.figures()

    @cached_property
    def record(self) -> dict[str, Any]:
        """The model's hash, the settings and any warning, as in `mitoses.json`."""
        return self._findings.record()

    @property
    def mitoses(self) -> int:
        return self._findings.called()

    @property
    def tissue_mm2(self) -> float:
        return float(self.record["tissue_mm2"])

    @property
    def hotspot(self) -> Hotspot:
        return Hotspot(**self.record["hotspot"])

    @property
    def points(self) -> NDArray[np.float64]:
        """n × 2: x and y in full-resolution pixels."""
        return self._figures[0]

    @property
    def scores(self) -> NDArray[np.float32]:
        return self._figures[1]

    @property
    def features(self) -> NDArray[np.float32]:
        return self._figures[2]

    @property
    def atypical(self) -> NDArray[np.float32]:
        """The probability that each candidate, if it is a mitosis, is an atypical one. NaN if the model cannot tell."""
        return self._findings.atypical()

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """Whether each candidate is called a mitosis."""
        return np.arange(len(self.scores)) < self.mitoses

    def to_pandas(self, *, borderline: bool = False) -> "pandas.DataFrame":
        """The calls, as in `mitoses.csv`. With `borderline`, all candidates, and a column that tells them apart."""
        figures = table({"x": self.points[:, 0], "y": self.points[:, 1], "score": self.scores})
        return figures.assign(accepted=self.accepted) if borderline else figures.head(self.mitoses)

    def save(self, results: StrPath) -> Path:
        """Adds this to a folder of results, which `whyslide view` opens. Gives the report's path.

        Each call reads the folder's other results, so for many files use `Detector.detect_files`.
        """
        return self._counter.get().save(self._findings, self._image.get(), results)

    def report(self) -> Report:
        """The page with each figure's explanation."""
        with scratch_folder() as folder:
            return Report(self.save(folder))

    def __repr__(self) -> str:
        hotspot = self.hotspot
        return (
            f"<Count: {self.mitoses} mitoses (unreviewed) in {self.tissue_mm2:.2f} mm² of tissue, "
            f"{hotspot.count} of them in the hotspot's {hotspot.tissue_mm2:.2f} mm²>"
        )

    def png(self) -> bytes:
        """The image with each call ringed and the hotspot framed, above the hotspot's strongest calls."""
        return self._counter.get().png(self._findings, self._image.get())

    _repr_png_ = png


class Detector:
    """Finds mitoses, with the starter model or a `model` file.

    `threshold` is the score from which a figure is called, and `area` the hotspot window in mm². Reports are explained
    by the library `prototypes`, or else the one beside the model, or else one fitted to the results with `seed`.
    """

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        threshold: float | None = None,
        area: float | None = None,
        prototypes: StrPath | None = None,
        seed: int = 0,
    ) -> None:
        self._arguments = (model, prototypes, threshold, area, seed)
        self._native = _native.Counter(*self._arguments)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._arguments

    def __setstate__(self, arguments: tuple[Any, ...]) -> None:
        self._arguments, self._native = arguments, _native.Counter(*arguments)

    @property
    def hash(self) -> str:
        return self._native.settings()[0]

    @property
    def threshold(self) -> float:
        return self._native.settings()[1]["threshold"]

    @property
    def floor(self) -> float:
        """The score from which a candidate is kept and explained."""
        return self._native.settings()[1]["floor"]

    def detect(
        self,
        image: ImageLike,
        mpp: float | None = None,
        *,
        override_mpp: bool = False,
        region: Any = None,
        region_class: Names = (),
        exclude_class: Names = (),
    ) -> Count:
        """Counts in one slide, file or array.

        `region` limits that to polygons: a path as for `--region`, GeoJSON as a `dict`, or a Shapely geometry.
        """
        opened = native_image(image, mpp, override_mpp)
        with _region_file(region) as file:
            findings = self._native.count(opened, file, (names(region_class), names(exclude_class)))
        warn([findings.warning()])
        counter = Deferred(self._native, lambda: (_native.Counter, self._arguments))
        return Count(findings, deferred_image(opened), counter)

    def detect_files(
        self,
        inputs: Paths,
        results: StrPath,
        *,
        mpp: float | None = None,
        override_mpp: bool = False,
        region: StrPath | None = None,
        region_class: Names = (),
        exclude_class: Names = (),
    ) -> Results:
        """`whyslide mitosis detect`. A bad input is a warning and a failed row; a second call resumes."""
        classes = (names(region_class), names(exclude_class))
        return finished(results, self._native.count_files(paths(inputs), results, (mpp, override_mpp), region, classes))

    def detect_cohort(
        self,
        sheet: StrPath,
        results: StrPath,
        *,
        mpp: float | None = None,
        override_mpp: bool = False,
        region_class: Names = (),
        exclude_class: Names = (),
    ) -> Results:
        """`whyslide cohort detect`: as `detect_files`, with each slide's scale and region from a sample sheet."""
        classes = (names(region_class), names(exclude_class))
        return finished(results, self._native.count_cohort(sheet, results, (mpp, override_mpp), classes))

    def evaluate(
        self,
        dataset: MarkedDataset,
        *,
        split: Split | None = None,
        figures: bool = False,
        **options: "Unpack[Annotations]",
    ) -> Evaluation:
        """`whyslide mitosis eval`. With `figures`, its page also explains the correct, false and missed ones."""
        with _marked(dataset, **options) as marked:
            return Evaluation(marked.score(self._native, split, figures))

    @classmethod
    def train(
        cls, dataset: MarkedDataset, output: StrPath, *, seed: int = 0, **options: "Unpack[Training]"
    ) -> "Detector":
        """`whyslide mitosis train`: writes a model to `output`, and opens it. After an interruption, it resumes."""
        reading, training = _parted(options, seed)
        with _marked(dataset, **reading) as marked:
            marked.train(training, output)
        return cls(output, seed=seed)

    @staticmethod
    def cross_validate(
        dataset: MarkedDataset, folds: int, *, seed: int = 0, **options: "Unpack[Training]"
    ) -> Evaluation:
        """`whyslide mitosis eval --folds`. Each fold starts from pretrained weights, which are downloaded once."""
        reading, training = _parted(options, seed)
        with _marked(dataset, **reading) as marked:
            return Evaluation(marked.cross_validate(folds, training))

    def __repr__(self) -> str:
        return f"<Detector {self.hash[:12]}, threshold {self.threshold:.3g}>"
