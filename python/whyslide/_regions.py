import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert import Paths, StrPath, paths, plain_options, warn
from ._datasets import LabelledImage, Split, on_disk
from ._deferred import Deferred
from ._fade import Direction, Fill, Summary
from ._results import Evaluation, Report, Results, file_of, finished, opened, scratch_folder
from ._slide import ImageLike, deferred_image, native_image

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Unpack

LabelledDataset: TypeAlias = StrPath | Iterable[LabelledImage]


class Rule(TypedDict, total=False):
    """The score from which a patch is marked, and how many marked patches make an image positive."""

    threshold: float
    least_patches: int


class Training(Rule, total=False):
    """As the options of `whyslide regions train`."""

    preset: Literal["spotlight", "paper", "clusters"]
    epochs: int
    patch: int
    steps: int
    fill: Fill
    direction: Direction
    measure: Literal["distance", "position"]
    summary: Summary


@contextmanager
def _bags(
    dataset: LabelledDataset, scale: tuple[float | None, bool], positive: str | int | None, masks: str | None = None
) -> Iterator[Any]:
    with on_disk(dataset, LabelledImage) as folders:
        if len(folders) > 1:
            raise TypeError("each image needs its label: pass one dataset's path, or a list of LabelledImage")
        yield folders[0], scale, None if positive is None else str(positive), masks


class _Files(NamedTuple):
    record: dict[str, Any]
    table: bytes
    outlines: bytes
    heatmap: bytes
    report: Report


def _restored_map(state: dict[str, Any], image: Deferred[_native.Image], model: "RegionModel") -> _native.Map:
    return _native.Map(state, image.get(), model._native)


class RegionMap:
    """A region model's scores for one image. The arrays have a value for each patch, as rows × columns."""

    def __init__(self, native: _native.Map, image: Deferred[_native.Image], model: "RegionModel") -> None:
        self._map = Deferred(native, lambda: (_restored_map, (native.state(), image, model)))
        self._patches = native.patches()
        self._verdict = native.verdict()

    @cached_property
    def _files(self) -> _Files:
        with scratch_folder() as folder:
            page = self.save(folder)
            files = ("regions.json", "regions.csv", "regions.geojson", "heatmap.png")
            record, table, outlines, heatmap = (page.with_name(name).read_bytes() for name in files)
            return _Files(json.loads(record), table, outlines, heatmap, Report(page))

    @property
    def scores(self) -> NDArray[np.float32]:
        """NaN where bare glass was skipped."""
        return self._patches[0]

    @property
    def marked(self) -> NDArray[np.bool_]:
        return self._patches[1]

    @property
    def verdict(self) -> str | None:
        """The image's class; `None` for one far larger than the training images."""
        return self._verdict

    @property
    def record(self) -> dict[str, Any]:
        """`regions.json`, with `positive_share`, `positive_mm2` and `patch_size`."""
        return self._files.record

    @property
    def __geo_interface__(self) -> Any:
        """The marked outlines as GeoJSON, so that a map can be the `region` of `Detector.detect`."""
        return json.loads(self._files.outlines)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each patch, as in `regions.csv`."""
        import pandas

        return pandas.read_csv(io.BytesIO(self._files.table))

    def save(self, results: StrPath) -> Path:
        """Adds this to a folder of results, which `whyslide view` opens. Gives the report's path."""
        return self._map.get().save(results)

    def report(self) -> Report:
        return self._files.report

    def __repr__(self) -> str:
        return f"<RegionMap: {self.verdict or 'no verdict'}, {self.marked.sum()} of {self.marked.size} patches marked>"

    def png(self) -> bytes:
        """The heatmap."""
        return self._files.heatmap

    _repr_png_ = png


class RegionModel:
    """Maps the patches that carry a label. Open a model's file, or `train` one."""

    def __init__(self, path: StrPath, **rule: "Unpack[Rule]") -> None:
        self._native = _native.RegionModel(path, plain_options(rule, Rule))

    @classmethod
    def train(
        cls,
        dataset: LabelledDataset,
        *,
        positive: str | int | None = None,
        mpp: float | None = None,
        override_mpp: bool = False,
        seed: int = 0,
        **training: "Unpack[Training]",
    ) -> "RegionModel":
        """`whyslide regions train`: learns from one label per image. `positive` is the class to find."""
        model, options = cls.__new__(cls), plain_options(training, Training)
        with _bags(dataset, (mpp, override_mpp), positive) as bags:
            model._native = _native.RegionModel.train(bags, options, seed)
        return model

    def save(self, path: StrPath) -> None:
        self._native.save(path)

    def __getstate__(self) -> bytes:
        return file_of(self.save)

    def __setstate__(self, file: bytes) -> None:
        self._native = opened(file, RegionModel)._native

    @property
    def hash(self) -> str:
        return self._native.settings()[0]

    @property
    def classes(self) -> tuple[str, str]:
        """The negative class, and the one to find."""
        return self._native.settings()[1]

    @property
    def mpp(self) -> float | None:
        """What images are resampled to; `None` if the training images had no scale."""
        return self._native.settings()[2]

    @property
    def threshold(self) -> float:
        return self._native.settings()[3]

    def map(self, image: ImageLike, mpp: float | None = None, *, override_mpp: bool = False) -> RegionMap:
        """Scores every patch of one slide, file or array."""
        opened = native_image(image, mpp, override_mpp)
        found = self._native.map(opened)
        warn([found.warning()])
        return RegionMap(found, deferred_image(opened), self)

    def map_files(
        self, inputs: Paths, results: StrPath, *, mpp: float | None = None, override_mpp: bool = False
    ) -> Results:
        """`whyslide regions map`. A bad input is a warning and a failed row; a second call resumes."""
        return finished(results, self._native.map_files(paths(inputs), results, (mpp, override_mpp)))

    def evaluate(
        self,
        dataset: LabelledDataset,
        *,
        split: Split | None = None,
        positive: str | int | None = None,
        masks: str | None = None,
        mpp: float | None = None,
        override_mpp: bool = False,
        seed: int = 0,
    ) -> Evaluation:
        """`whyslide regions eval`: scores the model beside the baselines. `masks` names another column of masks."""
        with _bags(dataset, (mpp, override_mpp), positive, masks) as bags:
            return Evaluation(self._native.evaluate(bags, split, seed))

    @staticmethod
    def cross_validate(
        dataset: LabelledDataset,
        folds: int,
        *,
        positive: str | int | None = None,
        masks: str | None = None,
        mpp: float | None = None,
        override_mpp: bool = False,
        seed: int = 0,
        **training: "Unpack[Training]",
    ) -> Evaluation:
        """`whyslide regions eval --folds`: trains a model for each fold of cases, and scores it on the others."""
        with _bags(dataset, (mpp, override_mpp), positive, masks) as bags:
            return Evaluation(_native.RegionModel.cross_validate(bags, folds, plain_options(training, Training), seed))

    def __repr__(self) -> str:
        return f"<RegionModel {self.hash[:12]}: finds {self.classes[1]!r} against {self.classes[0]!r}>"
