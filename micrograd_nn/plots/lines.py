"""Line plots: the loss over the epochs, and a model of one input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..visual.colours import ALARM, INK
from .canvas import COLOURS, add_legend, panel
from .inside import Inside, Model, Normalization
from .points import Names, Points

_UNIT_COLOURS = COLOURS[2:]  # the first two belong to the data


@filtered
def loss(history: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the loss of each epoch, and the validation loss if there is one. Return the Axes.

    `history` is what `fit` returned, or a list of losses. The scale is logarithmic
    if the losses are positive and span more than a factor of 30. To compare runs, plot them
    on one `ax`: each gets its own colour, and its `label` in the legend.

    >>> ax = loss([0.9, 0.5, 0.4], label="SGD")
    """
    logs = getattr(history, "history", history)
    logs = logs if isinstance(logs, Mapping) else {"loss": logs}
    try:
        series = {
            name: np.array(logs[name], float) for name in ("loss", "val_loss") if name in logs
        }
        np.concatenate(list(series.values()))  # fails unless each is a list of numbers
    except (TypeError, ValueError):
        raise TypeError(
            f"plots.loss needs what fit returned, or a list of numbers; got {history!r:.60}"
        ) from None
    ax = panel(ax)
    run = sum(line.get_gid() == "loss" for line in ax.lines)
    colour: Any = COLOURS[run] if run < len(COLOURS) else hsv_to_rgb((0.618 * run % 1, 0.8, 0.6))
    title = label if label is not None else f"run {run + 1}" if run else None
    for name, losses in series.items():
        epochs, marker = np.arange(1, len(losses) + 1), "o" * (len(losses) <= 30)
        looks: dict[str, Any] = {"ls": "-", "label": "training" if title is None else title}
        if name == "val_loss":
            words = "validation" if title is None else f"{title}, validation"
            looks = {"ls": "--", "mfc": "white", "label": words}
        ax.plot(epochs, losses, marker=marker, color=colour, gid=name, lw=2, ms=5, **looks)
    broken = [i + 1 for losses in series.values() for i in np.flatnonzero(~np.isfinite(losses))]
    if broken:  # the line stops there, and would pass for a shorter run
        words = f"{title}: " * (title is not None) + f"nan or inf at epoch {min(broken):,}"
        ax.axvline(int(min(broken)), color=ALARM, label=words, gid="broken", lw=2)
    curves = [line for line in ax.lines if line.get_gid() in ("loss", "val_loss")]
    everything = np.concatenate([np.asarray(line.get_ydata(), float) for line in curves])
    finite = everything[np.isfinite(everything)]
    if finite.size and 0 < 30 * finite.min() < finite.max():
        ax.set_yscale("log")
    elif run and finite.size and finite.min() <= 0:  # an earlier run's scale would hide this one
        ax.set_yscale("linear")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.grid(alpha=0.3)
    lines = [line for line in ax.lines if line.get_gid() in ("loss", "val_loss", "broken")]
    add_legend(ax, lines if len(lines) > 1 or label is not None else [])
    return ax


@filtered
def curve(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    normalization: Normalization = None,
    names: Names = None,
    classes: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a model of one input over its data, with each unit of its last hidden layer.

    It shows how units that only rise or only fall add up to a bump, and returns the Axes.
    `help(mn.plots)` describes the options.

    >>> import micrograd_nn as mn
    >>> ax = curve(mn.MLP(1, [2, 1], "sigmoid"), *mn.datasets.beans())
    """
    points = Points(X, y, names, classes)
    points.require("curve", 1)
    inside, xs = Inside(model, points.X, normalization), points.span(0, 400)[:, None]
    outputs = inside.outputs(xs)
    ax = panel(ax)
    handles = points.scatter(ax)
    fits = ax.plot(xs, outputs, color=INK, lw=2.5, zorder=2.5, label="network")
    bottom, top = ax.get_ylim()
    for layer in inside.hidden[-1:]:
        lines = ax.plot(xs, inside.activations(layer, xs), "--", lw=1.8)
        few = len(lines) <= len(_UNIT_COLOURS)
        for i, (line, name) in enumerate(zip(lines, inside.names(layer), strict=True)):
            if few:
                line.set(color=_UNIT_COLOURS[i], label=name)
            else:
                line.set(color="#9aa5b1", lw=0.8, label=f"{len(lines)} hidden units")
        handles += lines if few else lines[:1]
    low, high = ax.get_ylim()  # an unbounded unit must not flatten the fit
    ax.set_ylim(max(low, 2 * bottom - top - 1), min(high, 2 * top - bottom + 1))
    add_legend(ax, handles + fits[:1])
    return ax
