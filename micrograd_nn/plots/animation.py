"""Record the weights during training, and replay any plot of the model as a GIF."""

from collections.abc import Callable, Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from ..arguments import positive
from ..core.tracebacks import filtered
from ..module import is_model
from ..nn import Module
from ..visual.viewing import checked, write

_DPI = 80
_FRAME_MS, _LAST_FRAME_MS = 150, 2000


class _Moment(NamedTuple):
    epoch: int
    loss: float | None
    weights: Any


class Animation:
    """A callback for `fit` that remembers the weights, so that `save` can replay the training.

    The GIF has at most `frames` frames. They are closer together early on, when most changes.

    >>> import micrograd_nn as mn
    >>> model, (X, y) = mn.MLP(1, [2, 1], seed=0), mn.datasets.beans()
    >>> film = Animation(model)
    >>> _ = mn.fit(model, X, y, loss="mse", optimizer="sgd", callbacks=[film], verbose=False)
    >>> film.save("training.gif", mn.plots.curve, X, y)  # doctest: +SKIP
    """

    def __init__(self, model: Module, frames: int = 24) -> None:
        if not is_model(model):
            raise TypeError(f"Animation needs the mn.Module that will be fitted, got {model!r:.60}")
        self._model, self._frames = model, positive(frames, "frames")
        self._parameters = model.parameters()
        self._moments = [self._now(0, None)] if self._parameters else []
        self._epochs = 0

    def _now(self, epoch: int, loss: float | None) -> _Moment:
        return _Moment(epoch, loss, np.array([p.data for p in self._parameters]))

    def __call__(self, epoch: int, logs: Mapping[str, float]) -> None:
        """Record the end of one more epoch. The count goes on from one `fit` to the next."""
        self._parameters = self._parameters or self._model.parameters()  # some models build late
        self._epochs += 1
        moments = self._moments
        # Keep the newest, but only epochs 3% apart before it, so that memory stays small.
        if len(moments) > 1 and moments[-1].epoch < 1.03 * moments[-2].epoch:
            moments.pop()
        moments.append(self._now(self._epochs, logs.get("loss")))

    @filtered
    def save(
        self, path: str | PathLike[str], plot: Callable[..., Any], *args: Any, **options: Any
    ) -> Path:
        """Write a GIF whose frames are `plot(model, *args, **options)`, and return its path.

        `plot` is `curve`, `decision`, `units`, `output_unit`, or a function of your own that
        makes a new figure and returns it or its Axes. The model keeps its present weights.
        """
        path = checked(path, (".gif",))
        if not callable(plot) or "ax" in options:
            raise TypeError("save takes a plot, such as mn.plots.curve, and then X and y but no ax")
        if not self._epochs:
            raise ValueError("no epoch was recorded; pass this object to fit in callbacks=[...]")
        present, frames = self._now(0, None), []
        layout: list[Any] = []
        try:
            for moment in reversed(self._chosen()):  # the last frame sets the axes for all
                self._restore(moment)
                with plt.ioff():
                    frames.append(_frame(plot(self._model, *args, **options), moment, layout))
        finally:
            self._restore(present)
        first, *rest = reversed(frames)
        durations, gif = [_FRAME_MS] * len(rest) + [_LAST_FRAME_MS], BytesIO()
        first.save(gif, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
        return write(path, gif.getvalue())

    def _restore(self, moment: _Moment) -> None:
        for parameter, x in zip(self._parameters, moment.weights.tolist(), strict=True):
            parameter.data = x

    def _chosen(self) -> list[_Moment]:
        if len(self._moments) <= self._frames:
            return self._moments
        epochs = np.array([moment.epoch for moment in self._moments])
        wanted = self._epochs * np.linspace(1, 0, self._frames) ** 2
        return [self._moments[i] for i in sorted({abs(epochs - w).argmin() for w in wanted})]

    def __repr__(self) -> str:
        return f"<Animation of {self._epochs} epochs: use .save(path, plot, X, y)>"


def _frame(drawn: Any, moment: _Moment, layout: list[Any]) -> Image.Image:
    """One picture. An empty `layout` learns the panels' places and limits; a full one sets them."""
    if not hasattr(drawn, "figure"):
        raise TypeError(f"the plot must return its Axes or Figure, got {drawn!r:.60}")
    figure, png = drawn.figure, BytesIO()
    try:
        loss = "" if moment.loss is None else f", loss {moment.loss:.4g}"
        figure.suptitle(f"epoch {moment.epoch:,}{loss}", x=0.02, ha="left", fontweight="bold")
        if layout:
            figure.set_layout_engine("none")
        for ax, (position, limits, view) in zip(figure.axes, layout, strict=False):
            ax.set_position(position)
            if ax.get_label() != "<colorbar>":
                ax.set(**limits)
            if view:
                ax.view_init(*view)
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 0})
        layout[:] = layout or map(_setting, figure.axes)
    finally:
        plt.close(figure)
    return Image.open(png).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)


def _setting(ax: Any) -> tuple[Any, dict[str, Any], tuple[float, ...]]:
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if ax.name != "3d":
        return ax.get_position(), limits, ()
    return ax.get_position(), limits | {"zlim": ax.get_zlim()}, (ax.elev, ax.azim)
