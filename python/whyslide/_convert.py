"""Brings arguments into the few forms that the native module takes, and results to pandas."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Iterable[StrPath]
Names: TypeAlias = str | Iterable[str]


def paths(given: Paths) -> list[StrPath]:
    listed = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not listed:
        raise ValueError("there are no inputs")
    return listed


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def numbers(given: Any, name: str) -> NDArray[Any]:
    # A PyTorch tensor may be on another device, part of a graph, or of a width that NumPy lacks.
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {type(given).__name__} of {array.dtype}")
    return array


def packed(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """In C order, aligned, and in this machine's byte order; the array itself if it is so already."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return array.astype(dtype, order="C")


def floats(given: ArrayLike, name: str) -> NDArray[np.float32]:
    return packed(numbers(given, name), np.float32)


def pixels(given: Any) -> NDArray[Any]:
    # As an array, a Pillow image with a palette or other channels would be taken for grey or RGB.
    if hasattr(given, "getbands") and given.mode in ("P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB"):
        given = given.convert("RGBA")
    array = numbers(given, "an image")
    has_own_range = array.dtype.kind == "u" and array.itemsize <= 2
    return packed(array, array.dtype.type if has_own_range else np.float32)


def table(*data: Any, **options: Any) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(*data, **options)


def warn(messages: Iterable[str | None], depth: int = 1) -> None:
    """`depth` is how many of this package's functions lie between here and the user's line."""
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=depth + 2)


def plain_options(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Keyword arguments that the `TypedDict` has, with paths and NumPy's scalars as Python's own values."""
    for key in options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {key!r}; there are {', '.join(known.__annotations__)}")
    return {key: plain(value) for key, value in options.items()}


def plain(value: Any) -> Any:
    return (
        value.item() if isinstance(value, np.generic) else os.fspath(value) if isinstance(value, os.PathLike) else value
    )
