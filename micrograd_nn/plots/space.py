"""The output unit over its three inputs, in 3-D."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..training.data import Table
from ..visual.colours import INK
from .canvas import LOW_TO_HIGH, add_legend, finite_range, new_figure, write
from .inside import Inside, Model, Normalization
from .points import Names, Points


@filtered
def output_unit(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    threshold: float | None = None,
    normalization: Normalization = None,
    classes: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot in 3-D the output over the three units that feed it, and where the data land there.

    It shows that the hidden layer moves the classes to where one plane can separate them. That
    plane is drawn if a `threshold` is known, as in `decision`. It returns the Axes; an `ax` of
    your own must have `projection="3d"`. `help(mn.plots)` describes the other options.

    >>> import micrograd_nn as mn
    >>> ax = output_unit(mn.MLP(2, [3, 1], "sigmoid"), *mn.datasets.coffee(), threshold=0)
    """
    points = Points(X, y, None, classes)
    inside = Inside(model, points.X, normalization)
    widths = [len(inside.layers[i]) for i in inside.hidden]
    if widths[-1:] != [3]:
        raise ValueError(
            f"plots.output_unit needs 3 units in the last hidden layer, but the hidden layers "
            f"have {widths}; use plots.units or plots.curve"
        )
    if ax is not None and getattr(ax, "name", "") != "3d":
        raise TypeError('ax must be 3-D: make it with figure.add_subplot(projection="3d")')
    layer = inside.hidden[-1]
    places = inside.activations(layer, points.X)
    ranges, output = list(map(finite_range, places.T)), partial(inside.from_layer, layer)
    lattice: Any = np.array(list(product(*(np.linspace(*ends, 7) for ends in ranges))))
    outputs = output(lattice)

    space: Any = ax or new_figure(7.4, 6).add_subplot(projection="3d")
    space.computed_zorder = False  # the data go on top
    looks = {"cmap": LOW_TO_HIGH, "norm": Normalize(*finite_range(outputs)), "linewidths": 0}
    dots = space.scatter(*lattice.T, c=outputs, s=26, depthshade=False, **looks)
    handles = points.scatter(space, places)
    for handle in handles:
        handle.set_depthshade(False)
    cut = inside.threshold(threshold)
    if cut is not None and len(corners := _border(output, ranges, cut)) > 2:
        border = Poly3DCollection([corners], facecolor=INK + "18", edgecolor=INK, zorder=2)
        border.set_label(f"output = {cut:g}")
        handles.append(space.add_collection(border))

    axes = space.xaxis, space.yaxis, space.zaxis
    for axis, name in zip(axes, inside.names(layer), strict=True):
        write(axis.label, name)
        axis.set_pane_color("white")
        axis.labelpad = 9
    space.grid(False)
    # Look from beside the corner where the output is highest, so that it is in front.
    best = lattice[np.nan_to_num(outputs).argmax()] - lattice.mean(axis=0)
    space.view_init(elev=16, azim=math.degrees(math.atan2(best[1], best[0])) + 14)
    space.set_title("The output unit over its three inputs", y=0.95)
    space.figure.colorbar(dots, ax=space, label="output", shrink=0.6, pad=0.1)
    add_legend(ax or space.figure, handles)
    return space  # type: ignore[no-any-return]


def _border(output: Callable[[Table], Table], ranges: list[Any], cut: float) -> Table:
    """Where the output crosses `cut` on the edges of the box, in order around their centre."""
    crossings = []
    for a, b in combinations(np.array(list(product(*ranges))), 2):
        if np.count_nonzero(a != b) == 1:
            edge = np.linspace(a, b, 200)
            crossings += list(edge[1:][np.diff(output(edge) > cut)])
    corners = np.array(crossings)
    if len(corners) < 3:
        return corners
    offsets = corners - corners.mean(axis=0)
    flat = offsets @ np.linalg.svd(offsets)[2][:2].T  # coordinates within the plane
    return np.asarray(corners[np.argsort(np.arctan2(*flat.T))])
