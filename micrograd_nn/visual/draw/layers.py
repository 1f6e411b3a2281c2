"""The coarsest picture: a card per layer, with the range of its numbers and gradients.

>>> from micrograd_nn import MLP
>>> "300 neurons" in diagram(Scene(MLP(2, [300, 1], seed=0)([1, 2])), "LR").source
True
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...engine import Value
from .. import cards
from ..colours import MUTED, Scale
from ..scene import Scene, TooLarge
from ..text import counted, shorten
from .outline import Group, outline, passes_note

MOST_LAYERS = 200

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
    ids = {group: f"n{i}" for i, group in enumerate(groups)}
    spans = {group: _spans(scene, group) for group in groups}
    scale = Scale(g for rows in spans.values() for _, _, grads in rows for g in grads)
    graph = cards.sheet(rankdir, nodesep="0.3", ranksep="0.4")
    kinds = []
    for group, id in ids.items():
        first = group.nodes[0]
        kinds.append("parameter" if group.layer else scene.kind(first))
        if len(group.nodes) == 1 and not group.layer:
            numbers = scene.data[first], scene.gradients.get(first)
            text = cards.card(scene.own_name(first), "", *numbers, scale)
        else:
            text = _card(group, kinds[-1], spans[group], scale)
        looks = cards.KINDS[kinds[-1]] | {"margin": "0.08"}
        if not scene.path.isdisjoint(group.nodes):
            looks |= cards.ON_PATH
        if scene.trouble is not None and scene.trouble in _members(group):
            looks |= cards.ALARMED
        graph.node(id, text, **looks)
        for source in group.fed_by + group.reached_by:
            looks = {} if scene.path.isdisjoint(source.nodes) else cards.ON_PATH
            graph.edge(ids[source], id, style="solid" if group.layer else "dotted", **looks)
    cards.add_legend(graph, scale, kinds, scene.notes() + passes_note(scene))
    return graph


def _parameters(group: Group) -> list[Value]:
    return group.layer.parameters if group.layer else []


def _members(group: Group) -> set[Value]:
    members = {*group.nodes, *_parameters(group)}
    if group.layer:
        members.update(group.layer.inner, *([f.sum, *f.inner] for f in group.layer.units))
    return members


def _spans(scene: Scene, group: Group) -> list[tuple[str, Span, Span]]:
    """The least and greatest data and gradient of the group's values, and of its parameters."""
    parts = [("outputs" if group.layer else "data", group.nodes), ("weights", _parameters(group))]
    return [
        (title, _span(map(scene.data.__getitem__, nodes)), _span(map(scene.gradients.get, nodes)))
        for title, nodes in parts
        if nodes
    ]


def _span(numbers: Iterable[float | None]) -> Span:
    known = np.array([x for x in numbers if x is not None])  # NumPy's min and max keep a nan
    return (float(known.min()), float(known.max())) if known.size else (None, None)


def _card(group: Group, kind: str, spans: list[tuple[str, Span, Span]], scale: Scale) -> str:
    title, lines = counted(len(group.nodes), kind), []
    if group.layer:
        title = shorten(group.layer.name)
        lines.append(f"{counted(len(group.nodes), 'neuron')}, {shorten(group.layer.activation)}")
        lines.append(counted(len(_parameters(group)), "parameter"))
    rows = [cards.cell(title, 14, bold=True, colspan=3)]
    rows += [cards.cell(line, colspan=3) for line in lines]
    rows.append("".join(cards.cell(word, 10, MUTED) for word in (" ", "least", "greatest")))
    for name, data, grads in spans:
        numbers = "".join(map(cards.number_cell, data))
        rows.append(cards.cell(name, 10, MUTED, align="right") + numbers)
        numbers = "".join(cards.number_cell(g, scale.fill(g)) for g in grads)
        rows.append(cards.cell("grad", 10, MUTED, align="right") + numbers)
    return cards.label(rows, cellpadding=2)
