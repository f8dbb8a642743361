"""Lets results be pickled without opening a slide or a model again until one is needed.

A `Pool` hangs if a result cannot be unpickled, as it could not if the worker's slide had meanwhile gone.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
#: A function of this package and its arguments.
Recipe = tuple[Callable[..., T], tuple[Any, ...]]


class Deferred(Generic[T]):
    """A native object, which is pickled as the recipe that makes it."""

    def __init__(self, value: T, recipe: Callable[[], Recipe[T]]) -> None:
        self._value: T | None = value
        self._recipe = recipe

    def __getstate__(self) -> Recipe[T]:
        return self._recipe()

    def __setstate__(self, recipe: Recipe[T]) -> None:
        self._value = None
        self._recipe = lambda: recipe

    def get(self) -> T:
        if self._value is None:
            make, arguments = self._recipe()
            self._value = make(*arguments)
        return self._value
