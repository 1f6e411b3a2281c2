"""The labelled data: alone, or on top of a plot of a model."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..training.data import Table, column_names, examples
from .canvas import COLOURS, add_legend, panel, write

Names = Sequence[str] | None
MOST_CLASSES = 10
_MARKERS = "o^sDvP*X<>"  # shapes as well as colours, for print


class Points:
    """Checked rows of X with one y each. `levels` holds the classes, if y has classes."""

    def __init__(
        self, X: ArrayLike, y: ArrayLike, names: Names = None, classes: Names = None
    ) -> None:
        self.X, targets = examples(X, y)
        self.width = self.X.shape[1]
        if targets.shape[1] > 1 and not np.allclose(targets.sum(axis=1), 1):
            raise ValueError(
                f"y must be one column, or one-hot classes; got {targets.shape[1]} columns"
            )
        self.y = targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0]
        levels = np.unique(self.y)
        are_classes = len(levels) <= MOST_CLASSES and np.array_equal(levels, levels.round())
        self.levels: list[float] = levels.tolist() if are_classes else []
        plain = ["x"] if self.width == 1 else [f"x{i + 1}" for i in range(self.width)]
        self.names = _one_each(names, column_names(X) or plain, "names", "columns in X")
        plain = [f"y = {level:g}" for level in self.levels]
        self.classes = _one_each(classes, plain, "classes", "classes in y")

    def require(self, plot: str, *widths: int) -> None:
        if self.width not in widths:
            other = {1: "; use plots.curve", 2: "; use plots.decision or plots.units"}
            raise ValueError(
                f"plots.{plot} needs X with {' or '.join(map(str, widths))} column(s), "
                f"got {self.width}{other.get(self.width, '')}"
            )

    def span(self, column: int, count: int) -> Table:
        """Evenly spaced numbers that cover a column, with a margin."""
        low, high = self.X[:, column].min(), self.X[:, column].max()
        margin = 0.04 * (high - low) or 0.5
        return np.linspace(low - margin, high + margin, count)

    def scatter(self, ax: Any, places: Table | None = None, size: int = 38) -> list[Any]:
        """Draw the rows, at their inputs or else at `places`. Returns handles for a legend."""
        if places is None:
            places = self.X if self.width == 2 else np.column_stack([self.X, self.y])
            write(ax.xaxis.label, self.names[0])
            write(ax.yaxis.label, self.names[1] if self.width == 2 else "y")
        looks = {"s": size, "edgecolors": "white", "linewidths": 0.4, "zorder": 3}
        if self.levels:
            kinds = zip(self.levels, self.classes, cycle(COLOURS), _MARKERS, strict=False)
            return [
                ax.scatter(*places[self.y == level].T, color=c, marker=m, label=name, **looks)
                for level, name, c, m in kinds
            ]
        if self.width == 1:
            return [ax.scatter(*places.T, color=COLOURS[0], label="data", **looks)]
        ax.scatter(*places.T, c=self.y, cmap="viridis", **looks)
        return []


def _one_each(given: Names, default: list[str], option: str, what: str) -> list[str]:
    if given is None:
        return default
    names = [given] if isinstance(given, str) else list(map(str, given))
    if len(names) != len(default):
        raise ValueError(f"{option} has {len(names)} item(s), but there are {len(default)} {what}")
    return names


@filtered
def data(
    X: ArrayLike,
    y: ArrayLike,
    *,
    names: Names = None,
    classes: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot rows with one or two inputs, marked by their class or coloured by their y.

    `names` labels the inputs; a data frame's own names are the default. `classes` labels
    the values of y, lowest first. It returns the Axes.

    >>> ax = data([[0, 1], [1, 0]], [0, 1], classes=["bad", "good"])
    """
    points = Points(X, y, names, classes)
    points.require("data", 1, 2)
    ax = panel(ax)
    handles = points.scatter(ax)
    add_legend(ax, handles)
    if not handles:
        ax.figure.colorbar(ax.collections[-1], ax=ax, label="y")
    return ax
