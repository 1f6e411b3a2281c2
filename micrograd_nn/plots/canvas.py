"""Panels, colours, and text that matplotlib leaves as it was typed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from ..visual.text import shorten
from ..visual.viewing import notebook

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#b8a900")
# Backgrounds stay pale, so that the data show on top of them.
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", ["#8fc1e8", "white", "#f7b267"])
OFF_TO_ON = LinearSegmentedColormap.from_list("off to on", ["white", "#b49ddb"])


class _ShownOnce(Figure):
    """A notebook shows a cell's last value, and then each figure that is still open.

    So this closes itself when it is shown as that value, but not on a call of `display`.
    """

    def _repr_html_(self) -> Any:
        # ipykernel's hook holds a message only while it is sending a cell's last value.
        last_value = getattr(getattr(notebook(), "displayhook", None), "msg", None)
        if last_value and "inline" in plt.get_backend():
            plt.close(self)
        return super()._repr_html_()


def new_figure(width: float, height: float) -> Figure:
    layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.1)
    return plt.figure(figsize=(width, height), layout=layout, FigureClass=_ShownOnce)


def panel(ax: Axes | None) -> Axes:
    """The user's Axes, or new ones."""
    if ax is None:
        ax = new_figure(7.2, 4.2).add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, as from plt.subplots(); got {ax!r:.60}")
    return ax


def finite_range(numbers: Any) -> tuple[float, float]:
    """The ends for a scale that shows these numbers: 0 and 1, if they lie within those."""
    finite = numbers[np.isfinite(numbers)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    return (0.0, 1.0) if 0 <= low <= high <= 1 else (low, high if high > low else low + 1)


def write(artist: Text, label: object) -> Text:
    """Show a user's text as typed: never as TeX, and in fonts that have its characters."""
    text = shorten(label)
    artist.set(text=text, parse_math=False, usetex=False)
    own = font_manager.findfont(artist.get_fontproperties())
    missing = set(map(ord, text)) - _characters(own) - {ord("\n")}
    families = list(artist.get_fontfamily())
    for font in font_manager.fontManager.ttflist if missing else ():
        plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if missing and plain and (found := missing & _characters(font.fname)):
            families.append(font.name)
            missing -= found
    artist.set_fontfamily(families)
    return artist


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list may name a font that has since gone
        return frozenset()


def add_legend(owner: Axes | Figure, handles: Sequence[Any]) -> None:
    """A legend outside the panels, where it hides nothing."""
    where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if isinstance(owner, Figure):
        where = {"loc": "outside lower center", "ncols": min(len(handles), 5)}
    if handles:
        # Labels go in afterwards, because matplotlib drops those that start with "_".
        legend = owner.legend(handles, ["-"] * len(handles), frameon=False, **where)
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            write(text, handle.get_label())
