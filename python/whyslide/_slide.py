import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import StrPath, pixels
from ._deferred import Deferred, Recipe


class Slide:
    """An image or whole slide, from a file or from pixels. A file's are read only when they are needed.

    Pixels are height × width × 3 or 3 × height × width, or else grey or RGBA: an array, a tensor or a Pillow image.
    `uint8` and `uint16` span their range, and other numbers run from 0 to 1 or from 0 to 255.

    `mpp` gives the microns per pixel where the source does not. One that contradicts a file's own is an error, unless
    `override_mpp` is set.
    """

    def __init__(self, source: StrPath | ArrayLike, mpp: float | None = None, *, override_mpp: bool = False) -> None:
        self._native = native_image(source, mpp, override_mpp)

    def __getstate__(self) -> Deferred[_native.Image]:
        return deferred_image(self._native)

    def __setstate__(self, image: Deferred[_native.Image]) -> None:
        self._native = image.get()

    @property
    def path(self) -> Path | None:
        return self._native.path()

    @property
    def width(self) -> int:
        return self._native.size()[0]

    @property
    def height(self) -> int:
        return self._native.size()[1]

    @property
    def mpp(self) -> float | None:
        """Microns per full-resolution pixel; `None` when unknown."""
        return self._native.mpp()

    def info(self) -> dict[str, Any]:
        """What `whyslide info --json` gives."""
        return self._native.info() or {"width": self.width, "height": self.height, "mpp": self.mpp, "levels": 1}

    def read(self, x: float, y: float, width: int, height: int, *, mpp: float | None = None) -> NDArray[np.uint8]:
        """`height` × `width` × 3 pixels of `mpp` microns each, or else at full resolution.

        The top left corner (`x`, `y`) is in full-resolution pixels. What lies outside the slide is white.
        """
        if width < 1 or height < 1:
            raise ValueError(f"cannot read {width} × {height} px")
        return self._native.read((x, y), (width, height), mpp)

    def thumbnail(self, side: int = 1024) -> NDArray[np.uint8]:
        """The whole slide, with at most `side` pixels across and down."""
        return self._native.thumbnail(side)

    def __repr__(self) -> str:
        scale = "unknown scale" if self.mpp is None else f"{self.mpp:.4g} µm/px"
        return f"<Slide {self.path.name if self.path else 'in memory'}: {self.width} × {self.height} px, {scale}>"

    def _repr_png_(self) -> bytes:
        return self._native.png(640)


ImageLike: TypeAlias = Slide | StrPath | ArrayLike


def native_image(image: ImageLike, mpp: float | None = None, override_mpp: bool = False) -> _native.Image:
    if isinstance(image, Slide):
        if mpp not in (None, image.mpp):
            raise ValueError("a Slide has its scale already: give mpp when you open it")
        return image._native
    if isinstance(image, str | os.PathLike):
        return _native.Image.open(image, (mpp, override_mpp))
    return _native.Image.from_array(pixels(image), mpp)


def deferred_image(image: _native.Image) -> Deferred[_native.Image]:
    """Pickled as its path, or as its pixels if it has none."""

    def recipe() -> Recipe[_native.Image]:
        return native_image, (image.path() or image.read((0, 0), image.size(), None), *image.given_scale())

    return Deferred(image, recipe)
