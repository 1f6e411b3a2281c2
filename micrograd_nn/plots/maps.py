"""Maps of a model of two inputs: what it decides, and what each of its units has learnt."""

import math
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, PowerNorm, to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..training.data import Table
from ..visual.colours import INK
from .canvas import COLOURS, LOW_TO_HIGH, OFF_TO_ON, add_legend, finite_range, new_figure, write
from .inside import Inside, Model, Normalization
from .points import MOST_CLASSES, Names, Points

MOST_UNITS = 36
_SIDE = 200  # samples along each side of a map


class _Plane:
    """A grid over the two inputs, as rows for a model and as a background for the data."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.xs, self.ys = points.span(0, _SIDE), points.span(1, _SIDE)
        self.rows = np.stack(np.meshgrid(self.xs, self.ys), axis=-1).reshape(-1, 2)

    def paint(self, ax: Axes, heights: Any, title: str, size: int = 38, **looks: Any) -> Any:
        extent = self.xs[0], self.xs[-1], self.ys[0], self.ys[-1]
        grid = heights.reshape(_SIDE, _SIDE)
        image = ax.imshow(grid, origin="lower", extent=extent, aspect="auto", **looks)
        self.handles = self.points.scatter(ax, size=size)
        write(ax.title, title)
        ax.label_outer()
        return image

    def outline(self, ax: Axes, margin: Table) -> None:
        """Draw the line where the margin crosses 0, if it does."""
        if (margin < 0).any() and (margin > 0).any():
            grid = margin.reshape(_SIDE, _SIDE)
            ax.contour(self.xs, self.ys, grid, levels=[0], colors=INK, linewidths=1.3)


@filtered
def decision(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    threshold: float | None = None,
    normalization: Normalization = None,
    names: Names = None,
    classes: Names = None,
) -> Figure:
    """Plot a classifier of two inputs: its probability, and beside that its decision.

    One output is cut at `threshold`. You may leave that out if the model ends in a sigmoid, or
    was compiled with binary cross-entropy or the hinge loss. Of several outputs, the largest wins.
    It returns the Figure. `help(mn.plots)` describes the other options.

    >>> import micrograd_nn as mn
    >>> figure = decision(mn.MLP(2, [3, 1]), *mn.datasets.coffee(), threshold=0)
    """
    points = Points(X, y, names, classes)
    points.require("decision", 2)
    if not points.levels:
        raise ValueError(
            f"plots.decision needs y to hold at most {MOST_CLASSES} classes, as integers; "
            "for a regression, use plots.units with the last layer"
        )
    inside, plane = Inside(model, points.X, normalization), _Plane(points)
    outputs = inside.outputs(plane.rows)
    if outputs.shape[1] == 1:
        threshold = inside.threshold(threshold)
        if threshold is None:
            raise ValueError(
                "this model does not end in a sigmoid, so plots.decision cannot tell where its "
                "output separates the classes. Pass threshold=0 for a logit, the hinge loss or "
                "labels of -1 and 1, or threshold=0.5 for a fit to labels of 0 and 1"
            )
    elif threshold is not None:
        raise ValueError(
            f"of this model's {outputs.shape[1]} outputs the largest wins; drop threshold"
        )
    is_probability = inside.ending == ("sigmoid" if outputs.shape[1] == 1 else "softmax")
    title = "Network probability" if is_probability else "Network score"
    if threshold is not None:
        heights, cmap = outputs[:, 0], LOW_TO_HIGH
        reach = finite_range(abs(heights - threshold))[1]
        limits = (0, 1) if is_probability else (threshold - reach, threshold + reach)
        margins = np.column_stack([threshold - heights, heights - threshold])
        rule, colours = f"Network decision at {threshold:g}", list(COLOURS[:2])
    else:
        heights, cmap = outputs.max(axis=1), OFF_TO_ON
        limits = (1 / outputs.shape[1], 1) if is_probability else finite_range(heights)
        rivals = [np.delete(outputs, k, axis=1).max(axis=1) for k in range(outputs.shape[1])]
        margins = outputs - np.column_stack(rivals)
        title, rule = f"{title} of the chosen class", "Network decision"
        own = dict(zip(points.levels, cycle(COLOURS), strict=False))
        colours = [own.get(k, "white") for k in range(outputs.shape[1])]
    figure = new_figure(10.5, 4.6)
    left, right = figure.subplots(1, 2, sharey=True)
    figure.colorbar(plane.paint(left, heights, title, norm=Normalize(*limits), cmap=cmap), ax=left)
    pale = ListedColormap([0.78 + 0.22 * np.array(to_rgb(colour)) for colour in colours])
    chosen = np.where(np.isnan(outputs).any(axis=1), np.nan, margins.argmax(axis=1))
    norm = Normalize(-0.5, pale.N - 0.5)
    plane.paint(right, chosen, rule, cmap=pale, norm=norm, interpolation="nearest")
    for margin in margins.T[margins.shape[1] == 2 :]:
        plane.outline(right, margin)
    add_legend(figure, plane.handles)
    return figure


@filtered
def units(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    layer: int | str = 1,
    normalization: Normalization = None,
    names: Names = None,
    classes: Names = None,
) -> Figure:
    """Plot one map over the two inputs for each unit of a layer, of at most 36 units.

    It shows how each unit learns one side of a region, and returns the Figure. `layer` is a number
    from 1, or a Dense layer's name. `help(mn.plots)` describes the other options.

    >>> import micrograd_nn as mn
    >>> figure = units(mn.MLP(2, [3, 1], "sigmoid"), *mn.datasets.coffee())
    """
    points = Points(X, y, names, classes)
    points.require("units", 2)
    inside, plane = Inside(model, points.X, normalization), _Plane(points)
    index = inside.find(layer)
    titles = inside.names(index)
    if len(titles) > MOST_UNITS:
        raise ValueError(
            f"layer {layer!r} has {len(titles)} units, and at most {MOST_UNITS} maps fit in one "
            "figure; choose a narrower layer, or use plots.decision"
        )
    activations = inside.activations(index, plane.rows)
    across = len(titles) if len(titles) <= 4 else math.ceil(math.sqrt(len(titles)))
    down, side = math.ceil(len(titles) / across), 3.3 if across <= 3 else 2.3
    figure = new_figure(side * across + 1.2, 0.9 * side * down + 0.9)
    axes = list(figure.subplots(down, across, squeeze=False).flat)
    low, high = finite_range(activations)
    # One large relu would wash the others out, so such a scale favours small activations.
    norm = PowerNorm(0.4 if low == 0 and high > 1 else 1, low, high)
    size = 28 if across <= 3 else 14
    for ax, title, heights in zip(axes, titles, activations.T, strict=False):
        image = plane.paint(ax, heights, title, size, cmap=OFF_TO_ON, norm=norm)
    for ax in axes[len(titles) :]:
        ax.remove()
    figure.colorbar(image, ax=axes[: len(titles)], label="activation", aspect=20 * down, pad=0.02)
    add_legend(figure, plane.handles)
    return figure
