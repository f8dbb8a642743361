from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert import StrPath, floats, plain, table
from ._results import file_of, opened

if TYPE_CHECKING:
    import pandas

PARAMETERS = ("threshold", "floor", "preset", "kernel", "seed")


class NotFittedError(ValueError, AttributeError):
    """As scikit-learn's: `fit` has not been called."""


class Contribution(NamedTuple):
    """A prototype's `id`, and its `weight`: positive for a supporting example, negative for a contradicting one."""

    id: int | str
    weight: float


def _rows(features: ArrayLike, scores: ArrayLike | None) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    rows, values = floats(features, "features"), None if scores is None else floats(scores, "scores")
    if rows.ndim != 2:
        raise ValueError(f"features has shape {rows.shape}, but must be n × d, with a row for each thing scored")
    if values is not None and values.shape not in ((len(rows),), (len(rows), 1)):
        raise ValueError(f"scores has shape {values.shape}, but must have one value for each of the {len(rows)} rows")
    return rows, None if values is None else values.reshape(-1)


class Explanations(Sequence[list[Contribution]]):
    """For each row, the few prototypes that account for its score, strongest first; none where none reaches it."""

    def __init__(self, native: _native.Prototypes, columns: dict[str, NDArray[Any]]) -> None:
        self._library: Callable[[], dict[str, Any]] = native.library
        self._columns = columns
        #: f: the model's scores, transformed so that the threshold is 0. NaN if they were not given.
        self.targets: NDArray[np.float64] = columns["targets"]
        #: f̂: what all prototypes add up to.
        self.estimates: NDArray[np.float64] = columns["estimates"]
        #: The estimates as scores. NaN where no prototype reaches.
        self.estimated_scores: NDArray[np.float32] = columns["estimated_scores"]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_library": partial(dict, self._library())}

    @cached_property
    def _parts(self) -> list[Contribution]:
        ids = [prototype["id"] for prototype in self._library()["prototypes"]]
        pairs = zip(self._columns["prototypes"].tolist(), self._columns["weights"].tolist(), strict=True)
        return [Contribution(ids[prototype], weight) for prototype, weight in pairs]

    @cached_property
    def _ends(self) -> NDArray[np.int64]:
        return np.cumsum(self._columns["sizes"])

    def __len__(self) -> int:
        return len(self.estimates)

    @overload
    def __getitem__(self, row: int) -> list[Contribution]: ...
    @overload
    def __getitem__(self, row: slice) -> list[list[Contribution]]: ...
    def __getitem__(self, row: int | slice) -> list[Contribution] | list[list[Contribution]]:
        if isinstance(row, slice):
            return [self[index] for index in range(len(self))[row]]
        return self._parts[self._ends[row] - self._columns["sizes"][row] : self._ends[row]]

    def to_pandas(self) -> "pandas.DataFrame":
        """A line for each prototype of each row: `row`, `id`, `weight` and the row's `estimated_score`."""
        rows = np.repeat(np.arange(len(self)), self._columns["sizes"])
        parts = table(self._parts, columns=Contribution._fields)
        return parts.assign(row=rows, estimated_score=self.estimated_scores[rows])[["row", *parts, "estimated_score"]]

    def __repr__(self) -> str:
        return f"<Explanations of {len(self)} rows, {np.isnan(self.estimated_scores).sum()} of them uncovered>"


class Prototypes:
    """Explains any model's scores by a few examples, from its features. It is used as a scikit-learn regressor is.

    The arguments are the options of `whyslide prototypes fit`. The model says yes from `threshold` on, by default
    0.5. Rows that score less than `floor`, by default a tenth of that, are not fitted. Features are compared by their
    direction alone.
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        floor: float | None = None,
        preset: Literal["default", "paper"] = "default",
        kernel: Literal["gaussian", "wendland"] = "gaussian",
        seed: int = 0,
    ) -> None:
        self.threshold, self.floor, self.preset, self.kernel, self.seed = threshold, floor, preset, kernel, seed

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARAMETERS}

    def set_params(self, **parameters: Any) -> "Prototypes":
        for name, value in parameters.items():
            if name not in PARAMETERS:
                raise ValueError(f"invalid parameter {name!r}; there are {', '.join(PARAMETERS)}")
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags(estimator_type="regressor", target_tags=TargetTags(required=True), regressor_tags=RegressorTags())

    def __sklearn_is_fitted__(self) -> bool:
        return "_native" in vars(self)

    @property
    def _fitted(self) -> _native.Prototypes:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("these Prototypes are not fitted yet: call fit, or use Prototypes.load")
        return self._native

    def fit(self, features: ArrayLike, scores: ArrayLike, ids: Iterable[int | str] | None = None) -> "Prototypes":
        """`features` is n × d, and `scores` are the model's own, from 0 to 1. `ids` default to the rows' numbers."""
        names = None if ids is None else [plain(name) for name in ids]
        for name in names or ():
            if not isinstance(name, int | str):
                raise TypeError(f"ids must be integers or text, not {type(name).__name__}")
        fitting = {name: plain(value) for name, value in self.get_params().items()}
        self._native = _native.Prototypes.fit(_rows(features, scores), names, fitting)
        return self

    @property
    def ids_(self) -> list[int | str]:
        """Those of the rows that became prototypes."""
        return [prototype["id"] for prototype in self._fitted.library()["prototypes"]]

    @property
    def n_features_in_(self) -> int:
        return int(self._fitted.library()["features"])

    def explain(self, features: ArrayLike, scores: ArrayLike | None = None) -> Explanations:
        """`whyslide prototypes explain`. The model's `scores` serve only for the `targets`."""
        native = self._fitted
        return Explanations(native, native.explain(_rows(features, scores)))

    def predict(self, features: ArrayLike) -> NDArray[np.float32]:
        """The scores that the prototypes add up to; NaN where none reaches."""
        return self.explain(features).estimated_scores

    def evaluate(self, features: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
        """`whyslide prototypes eval --json`: `r2`, `median_rs`, `uncovered` and more."""
        return self._fitted.fidelity(_rows(features, scores))

    def score(self, features: ArrayLike, scores: ArrayLike) -> float:
        """R² of the estimates for the transformed scores, over the rows at or above the floor."""
        r2 = self.evaluate(features, scores)["r2"]
        return np.nan if r2 is None else float(r2)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each prototype: `id`, `score`, `coefficient` and `concentration`."""
        return table(self._fitted.library()["prototypes"])

    def save(self, path: StrPath) -> None:
        """Writes a library's file, which the command line reads too."""
        self._fitted.save(path)

    @classmethod
    def load(cls, path: StrPath) -> "Prototypes":
        native = _native.Prototypes(path)
        library = native.library()
        loaded = cls(
            library["transform"]["threshold"], floor=library["floor"], kernel=library.get("kernel", "gaussian")
        )
        loaded._native = native
        return loaded

    def __getstate__(self) -> tuple[dict[str, Any], bytes | None]:
        return self.get_params(), file_of(self.save) if self.__sklearn_is_fitted__() else None

    def __setstate__(self, state: tuple[dict[str, Any], bytes | None]) -> None:
        self.set_params(**state[0])
        if state[1] is not None:
            self._native = opened(state[1], _native.Prototypes)

    def __repr__(self) -> str:
        return f"Prototypes({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"
