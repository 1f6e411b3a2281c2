"""How things look: the card that shows one value, the legend, and the sheet under them.

Labels are Graphviz's HTML-like tables, in which, unlike in records, any text can be escaped.
Cells for numbers have a fixed width, so the layout depends on the graph and not on its numbers.
"""

from collections.abc import Iterable
from typing import Any

from ..derivation.text import figure
from ..engine import Value
from ..graph import view
from .colours import ALARM, ALARM_FILL, FAINT, INK, LINE, MARKER, MUTED, UNKNOWN, Scale
from .scene import Scene
from .text import markup, reading, shorten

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
OFF = {"fillcolor": "#dde1e5", "fontcolor": MUTED, "color": FAINT}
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


def number_cell(text: str, fill: str = "", **looks: Any) -> str:
    """One number. With no text, it is a space to write in."""
    if text in ("nan", "inf", "-inf"):
        fill = ALARM_FILL
    if not text:
        fill, looks = "white", looks | {"border": 1, "color": FAINT, "height": 24}
    if fill:
        looks["bgcolor"] = fill
    return cell(text or " ", width=NUMBER_WIDTH, **looks)


def data_text(scene: Scene, node: Value) -> str:
    if not view.inputs(node):
        return reading(scene.data[node])
    return scene.answer(scene.data[node]) + " (off)" * (node in scene.off)


def grad_cell(scene: Scene, scale: Scale, node: Value, **looks: Any) -> str:
    grad = scene.gradients.get(node)
    # At a relu that is off, a gradient gets no further, so it must not catch the eye.
    return number_cell(scene.answer(grad), scale.fill(grad) * (node not in scene.off), **looks)


def card(
    scene: Scene,
    scale: Scale,
    node: Value,
    title: str,
    caption: str = "",
    data: float | None = None,
) -> str:
    """A name, the operation that made the node, its data (unless given) and its gradient.

    The stepper's page.js finds the two numbers by counting from the end.
    """
    rows = [cell(title, 14, bold=True, colspan=2)] + [cell(caption, 12, colspan=2)] * bool(caption)
    text = data_text(scene, node) if data is None else scene.answer(data)
    rows.append(cell("data ", 12, MUTED, align="right") + number_cell(text, align="left"))
    rows.append(
        cell("grad ", 12, MUTED, align="right") + grad_cell(scene, scale, node, align="left")
    )
    return label(rows)


def marks(scene: Scene, node: Value, *inside: Value) -> dict[str, str]:
    """The outline and fill that say what is special about a node, or about what it stands for."""
    if any(each is scene.trouble for each in (node, *inside)):
        return ALARMED
    return (OFF if node in scene.off else {}) | (ON_PATH if node in scene.path else {})


def derivative_label(text: str, at_head: bool) -> dict[str, str]:
    """The local derivative on an arrow. At an end, unlike in the middle, it moves no node."""
    end, angle = ("headlabel", "-22") if at_head else ("taillabel", "22")
    marked = label([cell(text or " " * 12, 12, bgcolor=MARKER)], cellpadding=0)
    return {end: marked, "labelangle": angle, "labeldistance": "2.9"}


def stub(name: str) -> dict[str, str]:
    """A name at which an arrow leaves one row of a wrapped picture, or enters another."""
    text = label([cell(shorten(name, 16), 12, MUTED)])
    return {"label": text, "style": "filled,rounded", "fillcolor": UNKNOWN, "color": UNKNOWN}


def sheet(rankdir: str, **looks: str) -> Any:
    """An empty `graphviz.Digraph` with the shared looks."""
    from graphviz import Digraph  # here, so that `from micrograd_nn import *` stays light

    text = {"fontname": FONT, "fontsize": "13", "fontcolor": INK}
    return Digraph(
        "graph",
        graph_attr={**text, "rankdir": rankdir, "bgcolor": "white", "pad": "0.15", **looks},
        node_attr={**text, "shape": "box", "margin": "0.06,0.03", "width": "0.2", "height": "0.2"},
        edge_attr={**text, "color": LINE, "arrowsize": "0.6"},
    )


def add_legend(
    graph: Any, scene: Scene, scale: Scale, kinds: Iterable[str], advice: str, notes: Iterable[str]
) -> None:
    """Put the key to the colours under the picture, then `advice` on a highlight, then notes."""
    present = set(kinds)
    key = [
        cell(f" {kind} ", 12, **_swatch(looks)) + cell(" ")
        for kind, looks in KINDS.items()
        if kind in present
    ]
    if not scene.blank:
        key.append(cell("  gradient ", 12, MUTED))
        ticks = scale.ticks() * scale.any_known
        key += [cell(figure(g), 12, bgcolor=scale.fill(g), width=54) for g in ticks]
        key += [cell(" ? = not computed ", 12, bgcolor=UNKNOWN)] * scale.any_unknown
    edge = cell(" ", width=1 if scale.any_known else 180)  # or so few keys would stretch
    # The width is fixed and the first line always there, or the picture would shift with them.
    rows = [cell(" ", 6, width=600 + 76 * len(present))]
    rows.append(f"<td>{table([edge + ''.join(key) + edge], cellpadding=2)}</td>")
    rows += [cell(note, 12, MUTED) for note in (scene.lead(advice) or " ", *notes)]
    rows += [cell(warning, 12, bold=True) for warning in scene.warnings()]
    graph.attr(label=label(rows), labelloc="b")


def _swatch(looks: dict[str, str]) -> dict[str, Any]:
    swatch = {"bgcolor": looks["fillcolor"], "color": looks["color"], "border": 1}
    outline = looks["style"].partition(",")[2]
    return swatch | ({"style": outline} if outline else {})
