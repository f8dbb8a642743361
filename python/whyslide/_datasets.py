import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import StrPath, numbers
from ._slide import ImageLike, native_image

Split: TypeAlias = Literal["train", "val", "test"]


@dataclass(eq=False, repr=False)
class MarkedImage:
    """An image with every mitosis marked, as n × 2 of x and y in its pixels.

    Images of one `case` stay in one `split`. Splits are given for all images or for none.
    """

    image: ImageLike
    mitoses: ArrayLike
    _: KW_ONLY
    lookalikes: ArrayLike = ()
    mpp: float | None = None
    case: str | int | None = None
    split: Split | None = None

    def _truth(self) -> tuple[object, object]:
        return _points(self.mitoses, "mitoses"), _points(self.lookalikes, "lookalikes")


@dataclass(eq=False, repr=False)
class LabelledImage:
    """An image with one of two labels. A `mask`, true where the class to find is, serves for scoring only."""

    image: ImageLike
    label: str | int
    _: KW_ONLY
    mask: ImageLike | None = None
    mpp: float | None = None
    case: str | int | None = None
    split: Split | None = None

    def _truth(self) -> tuple[object, object]:
        return str(self.label), None if self.mask is None else native_image(self.mask)


def _points(given: ArrayLike, name: str) -> object:
    points = numbers(given, name)
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise ValueError(f"{name} has shape {points.shape}, but must be n × 2, with x and y in each row")
    return points.astype(float).tolist()


@contextmanager
def on_disk(dataset: StrPath | Iterable[Any], kind: type[MarkedImage | LabelledImage]) -> Iterator[list[StrPath]]:
    """The dataset's paths. Images in memory are written to a temporary folder meanwhile."""
    items: list[Any] = [dataset] if isinstance(dataset, str | os.PathLike) else list(dataset)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        yield items
        return
    if not all(isinstance(item, kind) for item in items):
        raise TypeError(f"the dataset must be a path, or a list of {kind.__name__}")
    entries = [
        (native_image(item.image, item.mpp), item._truth(), None if item.case is None else str(item.case), item.split)
        for item in items
    ]
    with closing(_native.ScratchDataset(entries)) as scratch:
        yield [scratch.path()]


@dataclass(eq=False, repr=False)
class Painting(MarkedImage):
    image: NDArray[np.uint8]
    mitoses: NDArray[np.float64]


def paint(width: int = 1024, height: int = 1024, *, seed: int = 0, tumour: bool = True) -> Painting:
    """A `MarkedImage` that looks like H&E, for trying things out: a tumour with many mitoses, or else stroma."""
    image, mpp, marks = _native.paint((width, height), seed, tumour)
    mitoses, lookalikes = (np.array([m[:2] for m in marks if m[2] == kind]).reshape(-1, 2) for kind in (True, False))
    return Painting(image, mitoses, lookalikes=lookalikes, mpp=mpp)
