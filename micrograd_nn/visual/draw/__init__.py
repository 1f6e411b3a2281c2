"""`draw`: choose a level of detail, and give a picture to save or show.

>>> from micrograd_nn import MLP
>>> [draw(MLP(2, [width, 1], seed=0)([1, 2])).level for width in (2, 16, 200)]
['op', 'neuron', 'layer']
"""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from ...engine import Value
from .. import flow, viewing
from ..boxes import count_boxes
from ..render import inline_svg, render
from ..scene import Scene, TooLarge
from . import layers, neurons

LEVELS = {"op": flow.whole, "neuron": neurons.diagram, "layer": layers.diagram}
FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
DIRECTIONS = ("LR", "TB", "RL", "BT")
MOST_PIXELS = 4000  # along either side of a PNG
_DPI = 144


class Picture:
    """What `draw` gives. It shows itself in a notebook; `source` is its DOT text."""

    def __init__(self, graph: Any, level: str) -> None:
        self._graph = graph
        self.level = level

    @property
    def source(self) -> str:
        """The picture in Graphviz's DOT language."""
        return str(self._graph.source)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write an .svg, .png, .pdf or .dot file, as the name says, and return its path.

        A PNG is at most 4,000 pixels a side, so keep large pictures as SVG.
        """
        path = viewing.checked(path, FORMATS)
        suffix = path.suffix.lower()
        graph = self._graph.copy()
        if suffix == ".png":
            graph.attr(dpi=str(_DPI), size=f"{(MOST_PIXELS - 10) / _DPI:.2f}")
        plain = suffix in (".dot", ".gv")
        content = graph.source.encode() if plain else render(graph.source, suffix[1:])
        return viewing.write(path, content)

    def show(self) -> None:
        """Display the picture in the notebook, or else open it in a browser."""
        viewing.show(self, ".svg")

    def _repr_svg_(self) -> str:
        return inline_svg(self.source)

    def __repr__(self) -> str:
        return f"<Picture at level {self.level!r}: use .save(path) or .show()>"


def draw(
    root: Value | Iterable[Value],
    level: str = "auto",
    highlight: Value | str | None = None,
    rankdir: str = "LR",
) -> Picture:
    """A picture of how `root`, one Value or several, was computed, with data and gradients.

    `level` is "op" for every multiply and add, "neuron" for the textbook diagram, "layer"
    for one card per layer, or "auto" for the finest that stays legible. `highlight`, a Value
    or its name, marks its paths to the root with their local derivatives. `rankdir` is "LR"
    for left to right, or "TB", "RL" or "BT".

    Call `backward()` first to see gradients, and then `.save("graph.svg")` or `.show()`.
    """
    if level not in ("auto", *LEVELS):
        raise ValueError(f"level must be 'auto', 'op', 'neuron' or 'layer', got {level!r:.60}")
    if rankdir not in DIRECTIONS:
        raise ValueError(f"rankdir must be one of {', '.join(DIRECTIONS)}, got {rankdir!r:.60}")
    scene = Scene(root, highlight)
    if level != "auto":
        return Picture(LEVELS[level](scene, rankdir), level)
    level = _finest_legible(scene)
    if level:
        with suppress(TooLarge):
            return Picture(LEVELS[level](scene, rankdir), level)
    return Picture(flow.nearest(scene, rankdir), "op")


def _finest_legible(scene: Scene) -> str:
    """A level, or "" if only a part of the graph can be shown."""
    if count_boxes(scene) <= (50 if scene.layers else 120):
        return "op"
    if not scene.layers:
        return ""
    weights, tallest, depth = neurons.size(scene)
    return "neuron" if weights <= 600 and tallest <= 16 and depth <= 6 else "layer"
