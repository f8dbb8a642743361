"""Finds mitoses and tumour regions in H&E images and whole slides, and shows why. For research use only.

>>> import whyslide
>>> count = whyslide.Detector().detect("slide.svs")
>>> count.hotspot.count

`Slide` reads pixels, `Detector` counts mitoses and `RegionModel` maps tumour. `Prototypes` and `fade_map` explain a
model of your own.
"""

# ruff: noqa: F403, F405
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from ._api import *

__version__: str = _native.VERSION
__all__ = [
    "Count",
    "Detector",
    "Evaluation",
    "Explanations",
    "FadeMap",
    "Hotspot",
    "LabelledImage",
    "MarkedImage",
    "NotFittedError",
    "Prototypes",
    "RegionMap",
    "RegionModel",
    "Report",
    "Results",
    "Slide",
    "fade_map",
    "paint",
    "set_threads",
    "use_device",
]


def _offer_openslide() -> None:
    """Points the library at `openslide-bin`'s copy, which it loads when a slide first needs it."""
    package = importlib.util.find_spec("openslide_bin")
    for library in Path(package.origin).parent.glob("libopenslide*") if package and package.origin else ():
        os.environ.setdefault("WHYSLIDE_OPENSLIDE", str(library))


_offer_openslide()

if not TYPE_CHECKING:
    # The command starts through this file, and should not wait for NumPy.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'whyslide' has no attribute {name!r}")
        return globals().setdefault(name, getattr(importlib.import_module("._api", __name__), name))

    def __dir__() -> list[str]:
        return __all__
