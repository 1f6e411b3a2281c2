"""`draw`: choose a level of detail, and give a picture to save or show."""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from ...core.tracebacks import filtered
from ...engine import Value
from .. import flow, levels, viewing
from ..boxes import count_boxes, spell_out
from ..render import inline_svg, render
from ..scene import Scene, TooLarge
from ..text import counted
from . import layers, neurons
from .outline import passes_note

LEVELS = ("op", "named", "neuron", "layer")
FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
DIRECTIONS = ("LR", "TB", "RL", "BT")
MOST_PIXELS = 4000  # along either side of a PNG
_DPI = 144
MOST_BOXES = 1000
_NEAREST, _DEEPEST = 30, 8  # the part of a large graph that fits on a page


class Picture:
    """What `draw` gives. It shows itself in a notebook; `source` is its DOT text."""

    def __init__(self, graph: Any, level: str) -> None:
        self._graph = graph
        self.level = level

    @property
    def source(self) -> str:
        """The picture in Graphviz's DOT language."""
        return str(self._graph.source)

    @filtered
    def save(self, path: str | PathLike[str]) -> Path:
        """Write an .svg, .png, .pdf or .dot file, as the name says, and return its path.

        A PNG is at most 4,000 pixels a side, so keep large pictures as SVG.
        """
        path = viewing.checked(path, FORMATS)
        suffix = path.suffix.lower()[1:]
        if suffix in ("dot", "gv"):
            return viewing.write(path, self.source.encode())
        content = self._png(MOST_PIXELS) if suffix == "png" else render(self.source, suffix)
        return viewing.write(path, content)

    def _png(self, most_pixels: int) -> bytes:
        graph = self._graph.copy()
        graph.attr(dpi=str(_DPI), size=f"{(most_pixels - 10) / _DPI:.2f}")
        return render(graph.source, "png")

    def show(self) -> None:
        """Display the picture in the notebook, or else open it in a browser."""
        viewing.show(self, ".svg")

    def _repr_svg_(self) -> str:
        return inline_svg(self.source)

    def _repr_png_(self) -> bytes:
        """For a notebook that is not trusted, which shows no SVG."""
        return self._png(MOST_PIXELS // 2)

    def __getattr__(self, name: str) -> NoReturn:  # such as Graphviz's `render` or `view`
        raise AttributeError(f'a Picture has no {name!r}; use .save("graph.svg") or .show()')

    def __repr__(self) -> str:
        return f"<Picture at level {self.level!r}: use .save(path) or .show()>"


@filtered
def draw(
    root: Value | Iterable[Value],
    level: str = "auto",
    highlight: Value | str | None = None,
    rankdir: str = "LR",
    *,
    blank: bool = False,
) -> Picture:
    """Draw how `root`, one Value or several, was computed, with data and gradients.

    `level` is "op" for every multiply and add, "named" for the named nodes with their formulas,
    "neuron" for the textbook diagram, "layer" for one card per layer, or "auto" for the finest
    that stays legible. `highlight`, a Value or its name, marks its paths to the root with their
    local derivatives. `rankdir` is "LR" for left to right, or "TB", "RL" or "BT". `blank` makes
    an exercise: it gives the leaves' numbers, and leaves the rest to fill in.

    Call `backward()` first to see gradients. The result has `.save("graph.svg")` and `.show()`.

    >>> draw(Value(2.0, label="a") * 3)
    <Picture at level 'op': use .save(path) or .show()>
    """
    if rankdir not in DIRECTIONS:
        raise ValueError(f"rankdir must be one of {', '.join(DIRECTIONS)}, got {rankdir!r:.60}")
    scene = Scene(root, highlight, bool(blank))
    chosen = levels.choose(scene, level, LEVELS)
    if blank:
        if level == "layer" or (level == "neuron" and passes_note(scene)):
            raise ValueError(
                f'level="{level}" leaves out numbers that this exercise needs; use level="named"'
            )
        if level == "auto" and chosen != "op":
            chosen = "named" if scene.layers else chosen or "op"  # these have every formula
    elif level == "auto":
        if chosen == "op" and scene.layers and (scene.layers[1:] or scene.book.softmaxes):
            chosen = "neuron"  # with every operation, that is too wide to read in a notebook
        with suppress(TooLarge):
            if chosen:
                return Picture(_diagram(scene, chosen, rankdir), chosen)
        return Picture(_nearest(scene, rankdir), "op")
    return Picture(_diagram(scene, chosen, rankdir), chosen)


def _diagram(scene: Scene, level: str, rankdir: str) -> Any:
    if level in ("op", "named"):
        return flow.diagram(scene, levels.boxes(scene, level, MOST_BOXES), rankdir)
    return (neurons if level == "neuron" else layers).diagram(scene, rankdir)


def _nearest(scene: Scene, rankdir: str) -> Any:
    boxes = spell_out(scene, _NEAREST, _DEEPEST)
    shown, total = sum(box.node is not None for box in boxes), count_boxes(scene)
    note = (
        f"The {counted(shown, 'node')} nearest the root, of {total:,}: "
        f"{total - shown:,} more are left out, behind the dots."
    )
    return flow.diagram(scene, boxes, rankdir, [note])
