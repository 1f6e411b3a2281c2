"""The finest picture: every multiply and add, boxed by neuron and layer.

>>> from micrograd_nn import Value
>>> "a - 1" in whole(Scene(Value(3.0, label="a") - 1), "LR").source
True
"""

from collections import defaultdict
from typing import Any

from ..engine import Value
from . import cards
from .boxes import Box, Product, count_boxes, spell_out
from .colours import FAINT, LINE, MUTED, Scale
from .scene import Scene, TooLarge
from .text import counted, shorten

MOST_BOXES = 1000
# Graphviz routes an edge through every column that it crosses, which is what takes the time.
MOST_CROSSINGS = 6000
_NEAREST, _DEEPEST = 30, 8  # the part of a large graph that fits on a page

Home = tuple[tuple[str, str], ...]  # the id and title of each frame around a box, outermost first


def whole(scene: Scene, rankdir: str) -> Any:
    """The `graphviz.Digraph` of the whole graph."""
    boxes = all_boxes(scene)
    return _with_legend(scene, boxes, rankdir, [])


def nearest(scene: Scene, rankdir: str) -> Any:
    """The `graphviz.Digraph` of the part nearest the roots."""
    boxes = spell_out(scene, _NEAREST, _DEEPEST)
    shown, total = sum(box.kind != "constant" for box in boxes), count_boxes(scene)
    note = (
        f"The {counted(shown, 'node')} nearest the root, of {total:,}: "
        f"{total - shown:,} more are left out, behind the dots."
    )
    return _with_legend(scene, boxes, rankdir, [note])


def all_boxes(scene: Scene, most: int = MOST_BOXES) -> list[Box]:
    """Every box, or a quick refusal."""
    count = count_boxes(scene)
    if count > most:
        problem = f"at most {most:,} can be laid out one by one"
    else:
        boxes = spell_out(scene)
        if _crossings(boxes) <= MOST_CROSSINGS:
            return boxes
        problem = "too many long edges between them to lay out one by one"
    spelled = f" ({count:,} with each dot spelled out)" * (count > len(scene.nodes))
    instead = 'level="neuron" or level="layer"' if scene.layers else 'level="auto"'
    raise TooLarge(
        f"this graph has {len(scene.nodes):,} nodes{spelled}, and {problem}. "
        f"Use draw(root) with {instead}, or take a smaller graph, such as one row's loss"
    )


def _crossings(boxes: list[Box]) -> int:
    column = dict.fromkeys(boxes, 0)
    for box in reversed(boxes):
        for source in box.inputs:
            column[source] = max(column[source], column[box] + 1)
    return sum(column[source] - column[box] - 1 for box in boxes for source in box.inputs)


def _with_legend(scene: Scene, boxes: list[Box], rankdir: str, notes: list[str]) -> Any:
    scale = Scale(scene.gradients.get(box.node) for box in boxes if box.node is not None)
    graph = lay_out(scene, boxes, rankdir, scale)
    if scene.path:
        notes.append("Multiply the local derivatives along a path, and add up the paths.")
    cards.add_legend(graph, scale, (box.kind for box in boxes), scene.notes() + notes)
    return graph


def lay_out(scene: Scene, boxes: list[Box], rankdir: str, scale: Scale) -> Any:
    """The boxes, their frames and their edges. The edge into input 1 of n4 has the id n4-1."""
    graph = cards.sheet(rankdir, nodesep="0.16", ranksep="0.1" if scene.path else "0.22")
    if len(boxes) > 200 or _crossings(boxes) > 600:  # settle for a rougher layout, soon
        graph.attr(splines="line", nslimit="1", mclimit="0.1", ranksep="0.6")
    homes = _homes(scene, boxes)
    frames: dict[Home, Any] = {(): graph}
    for box in boxes:
        home = homes[box]
        for depth, (id, title) in enumerate(home, 1):
            if home[:depth] not in frames:
                frames[home[:depth]] = _frame(graph, id, title, depth)
        _add_box(frames[home], scene, box, scale)
    edges = type(graph)()
    for box in boxes:
        _add_edges(edges, scene, box, homes, frames)
    for home in sorted(frames, key=len, reverse=True)[:-1]:
        frames[home[:-1]].subgraph(frames[home])
    graph.body += edges.body  # last, so that each node is first met inside its own frame
    return graph


def _frame(graph: Any, id: str, title: str, depth: int) -> Any:
    frame = type(graph)(f"cluster_{id}")
    frame.attr(label=f"<{cards.font(title, 12, MUTED, bold=depth == 1)}>", labelloc="t")
    frame.attr(labeljust="l", style="filled,rounded", color=FAINT, margin="6")
    frame.attr(fillcolor="#f1f4f7" if depth == 1 else "#fbfcfd")
    return frame


def _add_box(graph: Any, scene: Scene, box: Box, scale: Scale) -> None:
    looks = cards.KINDS[box.kind] | (cards.ON_PATH if box.on_path else {})
    if box.node is None:
        text = cards.label([cards.cell(box.name, width=cards.NUMBER_WIDTH)])
    else:
        text = cards.card(box.name, box.caption, box.data, scene.gradients.get(box.node), scale)
        if box.node is scene.trouble and not isinstance(box, Product):
            looks |= cards.ALARMED
    graph.node(box.id, text, id=box.id, **looks)


def _add_edges(
    graph: Any, scene: Scene, box: Box, homes: dict[Box, Home], frames: dict[Home, Any]
) -> None:
    links = box.links() if box.on_path and box.inputs else {}
    for i, source in enumerate(dict.fromkeys(box.inputs)):
        marked = source.on_path and source in links
        id, start = f"{box.id}-{i}", source.id
        looks = cards.ON_PATH if marked else {"color": FAINT if scene.path else LINE}
        if isinstance(box, Product) and len(homes[box]) > 1 and homes[source] != homes[box]:
            # Without a door among its weights, edges into a neuron go round the whole layer.
            start = f"{id}-door"
            frames[homes[box]].node(start, "", shape="point", width="0.015", color=looks["color"])
            door = {"arrowhead": "none", "minlen": "3", "headclip": "false"}
            graph.edge(source.id, start, id=f"{id}-in", **looks, **door)
            looks = looks | {"tailclip": "false"}
        if marked:
            looks = looks | {"label": cards.slope_label(links[source].slope)}
        graph.edge(start, box.id, id=id, **looks)
    if box.cut:
        graph.node(f"{box.id}_more", "…", shape="plain", fontsize="18")
        graph.edge(f"{box.id}_more", box.id, style="dashed")


def _homes(scene: Scene, boxes: list[Box]) -> dict[Box, Home]:
    """The frames around each box. A leaf joins its users if they all share one neuron."""
    inside: dict[Value | None, Home] = {}
    for i, call in enumerate(scene.calls):
        layer = ((f"{i}", shorten(call.name)),)
        inside.update(dict.fromkeys(call.inner, layer))
        for j, unit in enumerate(call.units):
            home = (*layer, (f"{i}_{j}", f"neuron {unit.place.neuron}"))
            inside.update(dict.fromkeys([unit.sum, *unit.inner], home))
            inside[unit.output] = layer if call.inner else home
    homes = {box: inside.get(box.node, ()) for box in boxes}
    users: dict[Box, set[Home]] = defaultdict(set)
    for box in boxes:
        for source in box.inputs:
            users[source].add(homes[box])
    for box, theirs in users.items():
        if box.kind in ("parameter", "constant") and len(theirs) == 1:
            homes[box] = theirs.pop()
    return homes
