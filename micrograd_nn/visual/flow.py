"""Boxes as cards joined by arrows, framed by neuron and layer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ..derivation.text import figure
from ..engine import Value
from . import cards, layout
from .boxes import Box, Product
from .colours import FAINT, LINE, Scale
from .layout import Arrow, Frames, Node
from .scene import Scene
from .text import shorten, wrap

_MOST_CROSSINGS, _MOST_ARROWS = 6000, 3000
_CELL = 165, 80  # a card with the arrow after it, in points


def diagram(scene: Scene, boxes: list[Box], rankdir: str, notes: Sequence[str] = ()) -> Any:
    """The `graphviz.Digraph` of the boxes, with a legend."""
    scale = Scale(scene.gradients.get(box.node) for box in boxes if box.node is not None)
    nodes = as_nodes(scene, boxes, scale)
    graph = layout.lay_out(nodes, rankdir, _CELL, nodesep="0.16", ranksep="0.75")
    advice = "Multiply the local derivatives along a path, and add up the paths."
    cards.add_legend(graph, scene, scale, (box.kind for box in boxes), advice, notes)
    return graph


def as_nodes(scene: Scene, boxes: list[Box], scale: Scale, narrow: bool = False) -> list[Node]:
    """A card for each box that is shown, after those that feed it. `narrow` ones fit a phone."""
    frames, nodes = _frames(scene, boxes), dict[str, Node]()
    derivatives = _derivatives(scene, boxes)
    forks = Counter(source for source, _ in derivatives)
    for box in boxes:
        if box.hidden:
            continue
        arrows = []
        weighted = any(x.kind == "parameter" and frames[x] == frames[box] for x in box.inputs)
        for source in box.shown_inputs():
            door = weighted and len(frames[box]) > 1 and frames[source] != frames[box]
            looks = {"color": FAINT if scene.path else LINE}
            if (source, box) in derivatives:
                looks = cards.ON_PATH | cards.derivative_label(
                    derivatives[source, box], at_head=forks[source] > 1
                )
            arrows.append(Arrow(nodes[source.id], looks, door))
        if box.cut:
            more = Node(f"{box.id}_more", "…", {"label": "…", "shape": "plain", "fontsize": "18"})
            arrows.append(Arrow(nodes.setdefault(more.id, more), {"style": "dashed"}))
        looks = _looks(scene, box, scale, wrap(box.name) if narrow else box.name)
        nodes[box.id] = Node(box.id, box.name, looks, arrows, frames[box])
    found = list(nodes.values())
    if (
        sum(len(n.arrows) for n in found) > _MOST_ARROWS
        or layout.crossings(found) > _MOST_CROSSINGS
    ):
        raise scene.too_large("too many long edges between them to lay out one by one")
    return found


def _looks(scene: Scene, box: Box, scale: Scale, title: str) -> dict[str, str]:
    if box.node is None:
        return cards.KINDS["constant"] | {"label": cards.label([cards.number_cell(box.name)])}
    looks = cards.KINDS[box.kind] | (cards.ON_PATH if box.on_path else {})
    if isinstance(box, Product):
        return looks | {"label": cards.card(scene, scale, box.node, title, data=box.data)}
    looks |= cards.marks(scene, box.node)
    return looks | {"label": cards.card(scene, scale, box.node, title, box.caption)}


def _derivatives(scene: Scene, boxes: list[Box]) -> dict[tuple[Box, Box], str]:
    """The local derivative for each source and user on the highlighted paths."""
    if scene.blank:
        return {(x, box): "" for box in boxes if box.on_path for x in box.inputs if x.on_path}
    return {
        (source, box): figure(link.derivative)
        for box in boxes
        if box.on_path and box.inputs
        for source, link in box.links().items()
        if source.on_path
    }


def _frames(scene: Scene, boxes: list[Box]) -> dict[Box, Frames]:
    """The frames around each box. A leaf joins its users if they all share one neuron."""
    inside: dict[Value | None, Frames] = {}
    opened = not any(box.hidden for box in boxes)  # or else a neuron is one box
    for i, call in enumerate(scene.calls):
        layer = ((f"{i}", shorten(call.name)),)
        for j, unit in enumerate(call.units):
            home = layer + ((f"{i}_{j}", f"neuron {unit.place.neuron}"),) * opened
            inside.update(dict.fromkeys([unit.sum, *unit.inner], home))
            if call.activation != "softmax":  # whose outputs belong to all the neurons
                inside[unit.output] = home
    for i, softmax in enumerate(dict.fromkeys(scene.book.softmaxes.values())):
        inside.update(dict.fromkeys(softmax.probabilities, ((f"s{i}", "softmax"),)))
    frames = {box: inside.get(box.node, ()) for box in boxes}
    users: dict[Box, set[Frames]] = defaultdict(set)
    for box in boxes:
        for source in box.inputs:
            users[source].add(frames[box])
    for box, theirs in users.items():
        if box.kind in ("parameter", "constant") and len(theirs) == 1:
            frames[box] = theirs.pop()
    return frames
