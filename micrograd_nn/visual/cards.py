"""How things look: the card that shows one value, the legend, and the sheet under them.

Labels are Graphviz's HTML-like tables, in which, unlike in records, any text can be escaped.
Cells for numbers have a fixed width, so the layout depends on the graph and not on its numbers.

>>> cell("a<b", width=20)
'<td width="20">a&lt;b</td>'
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from graphviz import Digraph

from ..derivation.text import figure
from .colours import ALARM, ALARM_FILL, INK, LINE, MARKER, MUTED, UNKNOWN, Scale
from .text import markup

FONT = "Arial,Helvetica,sans-serif"
NUMBER_WIDTH = 70

# Kinds differ in outline as well as in colour, to survive a black and white printer.
KINDS: dict[str, dict[str, str]] = {
    "input": {
        "fillcolor": "#dcf1e4",
        "style": "filled,rounded",
        "color": "#3d8361",
        "margin": "0.07",
    },
    "parameter": {"fillcolor": "#ebe4f7", "style": "filled", "color": "#6b4fa3", "penwidth": "1.8"},
    "result": {"fillcolor": "white", "style": "filled", "color": LINE},
    "constant": {"fillcolor": "white", "style": "filled,dashed", "color": LINE},
}
ON_PATH = {"color": INK, "penwidth": "2.6"}
ALARMED = {"color": ALARM, "penwidth": "4", "fillcolor": ALARM_FILL}


def font(text: str, size: float = 0, colour: str = "", bold: bool = False) -> str:
    inner = f"<b>{markup(text)}</b>" if bold else markup(text)
    looks = f' point-size="{size}"' * bool(size) + f' color="{colour}"' * bool(colour)
    return f"<font{looks}>{inner}</font>" if looks else inner


def cell(text: str, size: float = 0, colour: str = "", bold: bool = False, **looks: Any) -> str:
    return f"<td{_attributes(looks)}>{font(text, size, colour, bold)}</td>"


def table(rows: Iterable[str], **looks: Any) -> str:
    looks = {"border": 0, "cellspacing": 0, "cellpadding": 1, **looks}
    return f"<table{_attributes(looks)}>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def label(rows: Iterable[str], **looks: Any) -> str:
    """A table, in the brackets that tell Graphviz it is one."""
    return f"<{table(rows, **looks)}>"


def _attributes(looks: dict[str, Any]) -> str:
    return "".join(f' {name}="{value}"' for name, value in looks.items())


def number_cell(x: float | None, fill: str = "", **looks: Any) -> str:
    """One number, or a question mark for a gradient that has not been computed."""
    if x is not None and not math.isfinite(x):
        fill = ALARM_FILL
    if fill:
        looks["bgcolor"] = fill
    return cell(figure(x), width=NUMBER_WIDTH, **looks)


def card(title: str, formula: str, data: float, grad: float | None, scale: Scale) -> str:
    """A name, the operation that made the value, its data and its gradient.

    The stepper's page.js finds the two numbers by counting from the end.
    """
    rows = [cell(title, 14, bold=True, colspan=2)]
    if formula:
        rows.append(cell(formula, 12, colspan=2))
    for name, x, fill in ("data", data, ""), ("grad", grad, scale.fill(grad)):
        number = number_cell(x, fill, align="left")
        rows.append(cell(name + " ", 10, MUTED, align="right") + number)
    return label(rows)


def slope_label(slope: float) -> str:
    """The local derivative on a highlighted edge."""
    return label([cell(figure(slope), 12, bgcolor=MARKER, width=NUMBER_WIDTH - 8)])


def sheet(rankdir: str, **looks: str) -> Any:
    """An empty `graphviz.Digraph` with the shared looks."""
    text = {"fontname": FONT, "fontsize": "13", "fontcolor": INK}
    return Digraph(
        "graph",
        graph_attr={**text, "rankdir": rankdir, "bgcolor": "white", "pad": "0.15", **looks},
        node_attr={**text, "shape": "box", "margin": "0.03", "width": "0.2", "height": "0.2"},
        edge_attr={**text, "color": LINE, "arrowsize": "0.6"},
    )


def add_legend(graph: Any, scale: Scale, kinds: Iterable[str], notes: Sequence[str]) -> None:
    """Put the key to the colours under the picture, and then any notes."""
    present = set(kinds)
    key = [
        cell(f" {kind} ", 11, **_swatch(looks)) + cell(" ")
        for kind, looks in KINDS.items()
        if kind in present
    ]
    key.append(cell("  gradient ", 11, MUTED))
    if scale.any_known:
        key += [cell(figure(g), 11, bgcolor=scale.fill(g), width=52) for g in scale.ticks()]
    if scale.any_unknown:
        key.append(cell(" ? = not computed ", 11, bgcolor=UNKNOWN))
    width = 580 + 76 * len(present)  # fixed, or a narrow graph would shift with the numbers
    centred = table([cell(" ") + "".join(key) + cell(" ")], cellpadding=2)
    rows = [cell(" ", 6, width=width), f"<td>{centred}</td>"]
    graph.attr(label=label(rows + [cell(note, 12, MUTED) for note in notes]), labelloc="b")


def _swatch(looks: dict[str, str]) -> dict[str, Any]:
    swatch = {"bgcolor": looks["fillcolor"], "color": looks["color"], "border": 1}
    outline = looks["style"].partition(",")[2]
    return swatch | ({"style": outline} if outline else {})
