import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert import floats, plain, table
from ._progress import Display
from ._slide import ImageLike, native_image

if TYPE_CHECKING:
    import pandas

Fill: TypeAlias = Literal["black", "white", "mean", "blur"]
Direction: TypeAlias = Literal["out", "in"]
Summary: TypeAlias = Literal["slope", "area"]
Model: TypeAlias = Callable[[Any], Any]


class FadeMap:
    """How much each patch of an image matters to a model. The arrays start with rows × columns of patches."""

    def __init__(self, native: _native.FadeMap) -> None:
        self._png: Callable[[], bytes] = native.png
        self._rectangles, scores, shapes = native.patches()
        self.scores: NDArray[np.float32] = scores.reshape(-1, native.columns())
        #: The values of t, from 0 (all fill) to 1 (the patch as it is).
        self.levels: list[float] = native.levels()
        #: Each patch's shape function: the target, or the distance that the outputs moved, at each level.
        self.shapes: NDArray[np.float32] = shapes.reshape(*self.scores.shape, -1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_png": functools.partial(bytes, self.png())}

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each patch: `x`, `y`, `width`, `height` and `score`."""
        return table(self._rectangles, columns=["x", "y", "width", "height"]).assign(score=self.scores.ravel())

    def __repr__(self) -> str:
        rows, columns = self.scores.shape
        return f"<FadeMap: {columns} × {rows} patches, scores from {self.scores.min():.3g} to {self.scores.max():.3g}>"

    def png(self) -> bytes:
        """The image in grey: blue where the score is positive, orange where it is negative."""
        return self._png()

    _repr_png_ = png


@contextmanager
def _on_arrays(model: Model) -> Iterator[Model]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        yield model
        return
    # In training mode, batch norm would mix the images and learn from them, and dropout would add noise.
    modes = [(module, module.training) for module in model.modules()]
    tensors = itertools.chain(model.parameters(), model.buffers(), [torch.empty(0)])
    like = next(tensor for tensor in tensors if tensor.is_floating_point())
    model.eval()
    try:
        with torch.no_grad():
            yield lambda batch: model(torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous().to(like))
    finally:
        for module, training in modes:
            module.training = training


def fade_map(
    model: Model,
    image: ImageLike,
    *,
    target: int | None = None,
    patch: int = 32,
    steps: int = 4,
    fill: Fill = "mean",
    direction: Direction = "out",
    summary: Summary = "slope",
    batch_size: int = 16,
) -> FadeMap:
    """Fades each patch of an image in turn, and watches a model's outputs move.

    `model` gets up to `batch_size` images as float32 from 0 to 1, n × height × width × 3, and gives a number or a
    vector for each. A PyTorch module gets n × 3 × height × width on its own device, in evaluation mode.

    A patch's score is positive where it raises the output `target`, or the only output. Without a target, the score
    says how far all outputs move together, as suits an embedding. `direction="in"` shows each patch alone instead.
    """
    settings = {
        "target": plain(target),
        "patch": plain(patch),
        "steps": plain(steps),
        "fill": fill,
        "direction": direction,
        "summary": summary,
        "batch_size": plain(batch_size),
    }
    done = 0.0
    with _on_arrays(model) as run, closing(Display()) as display:

        def embed(batch: NDArray[np.float32], share: float) -> NDArray[np.float32]:
            nonlocal done
            outputs = np.atleast_1d(floats(run(batch), "the model's output"))
            done += share
            display.show("Fading", done, 1, "")
            return outputs.reshape(len(outputs), -1)

        return FadeMap(_native.FadeMap(embed, native_image(image), settings))
