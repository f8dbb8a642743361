"""The public names, which the package imports when one is first used."""

from typing import Literal

from . import _native
from ._datasets import LabelledImage as LabelledImage
from ._datasets import MarkedImage as MarkedImage
from ._datasets import paint as paint
from ._fade import FadeMap as FadeMap
from ._fade import fade_map as fade_map
from ._mitosis import Count as Count
from ._mitosis import Detector as Detector
from ._mitosis import Hotspot as Hotspot
from ._prototypes import Explanations as Explanations
from ._prototypes import NotFittedError as NotFittedError
from ._prototypes import Prototypes as Prototypes
from ._regions import RegionMap as RegionMap
from ._regions import RegionModel as RegionModel
from ._results import Evaluation as Evaluation
from ._results import Report as Report
from ._results import Results as Results
from ._slide import Slide as Slide


def set_threads(count: int | None) -> None:
    """Limits the cores that later calls use. `None` means all."""
    _native.set_threads(count)


def use_device(device: Literal["auto", "cpu", "gpu"] = "auto") -> str | None:
    """Chooses where networks run, before the first is loaded; without this it is the CPU. Gives the GPU's name."""
    return _native.use_device(device)
