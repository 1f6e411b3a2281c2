"""The coarsest picture: a card per layer, with the range of its numbers and gradients."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...derivation.text import figure
from ...engine import Value
from .. import cards
from ..colours import MUTED, Scale
from ..layout import Arrow, Node, lay_out
from ..scene import Scene, TooLarge
from ..text import counted, shorten
from .outline import Group, outline, passes_note

MOST_LAYERS = 200
_CELL = 250, 170  # a card with the arrow after it, in points

Span = tuple[float | None, float | None]


def diagram(scene: Scene, rankdir: str) -> Any:
    """The `graphviz.Digraph` of the network's layers."""
    if len(scene.layers) > MOST_LAYERS:
        raise TooLarge(
            f"this graph has {len(scene.nodes):,} nodes in {len(scene.layers):,} layers, and at "
            f"most {MOST_LAYERS} layers can be drawn. "
            'Use level="auto" for the part nearest the root'
        )
    groups = outline(scene)
    spans = {group: _spans(scene, group) for group in groups}
    scale = Scale(g for rows in spans.values() for _, _, grads in rows for g in grads)
    nodes: dict[Group, Node] = {}
    kinds = ["parameter" if group.layer else scene.kind(group.nodes[0]) for group in groups]
    for group, kind in zip(groups, kinds, strict=True):
        first = group.nodes[0]
        title = shorten(group.layer.name) if group.layer else counted(len(group.nodes), kind)
        if len(group.nodes) == 1 and not group.layer:
            text = cards.card(scene, scale, first, title := scene.own_name(first))
        else:
            text = _card(title, _summary(scene, group), spans[group], scale)
        looks = cards.KINDS[kind] | {"margin": "0.08", "label": text} | _on_path(scene, group)
        if scene.trouble is not None and scene.trouble in _members(group):
            looks |= cards.ALARMED
        style = {"style": "solid" if group.layer else "dotted"}
        sources = group.fed_by + group.reached_by
        arrows = [Arrow(nodes[source], style | _on_path(scene, source)) for source in sources]
        nodes[group] = Node(f"n{len(nodes)}", title, looks, arrows)
    graph = lay_out(list(nodes.values()), rankdir, _CELL, nodesep="0.3", ranksep="0.35")
    cards.add_legend(graph, scene, scale, kinds, "", passes_note(scene))
    return graph


def _on_path(scene: Scene, group: Group) -> dict[str, str]:
    return {} if scene.path.isdisjoint(group.nodes) else cards.ON_PATH


def _members(group: Group) -> set[Value]:
    units = group.layer.units if group.layer else []
    return {*group.nodes, *group.parameters}.union(*([unit.sum, *unit.inner] for unit in units))


def _spans(scene: Scene, group: Group) -> list[tuple[str, Span, Span]]:
    """The least and greatest data and gradient of the group's values, and of its parameters."""
    parts = [("outputs" if group.layer else "data", group.nodes), ("weights", group.parameters)]
    return [
        (title, _span(map(scene.data.__getitem__, nodes)), _span(map(scene.gradients.get, nodes)))
        for title, nodes in parts
        if nodes
    ]


def _span(numbers: Iterable[float | None]) -> Span:
    known = np.array([x for x in numbers if x is not None])  # NumPy's min and max keep a nan
    return (float(known.min()), float(known.max())) if known.size else (None, None)


def _summary(scene: Scene, group: Group) -> list[str]:
    if not group.layer:
        return []
    off = len(scene.off.intersection(group.nodes))
    neurons = f"{counted(len(group.nodes), 'neuron')}, {shorten(group.layer.activation)}"
    return [neurons + f" ({off:,} off)" * bool(off), counted(len(group.parameters), "parameter")]


def _card(title: str, lines: list[str], spans: list[tuple[str, Span, Span]], scale: Scale) -> str:
    rows = [cards.cell(title, 14, bold=True, colspan=3)]
    rows += [cards.cell(line, colspan=3) for line in lines]
    rows.append("".join(cards.cell(word, 12, MUTED) for word in (" ", "least", "greatest")))
    for name, data, grads in spans:
        numbers = "".join(cards.number_cell(figure(x)) for x in data)
        rows.append(cards.cell(name, 12, MUTED, align="right") + numbers)
        numbers = "".join(cards.number_cell(figure(g), scale.fill(g)) for g in grads)
        rows.append(cards.cell("grad", 12, MUTED, align="right") + numbers)
    return cards.label(rows, cellpadding=2)
