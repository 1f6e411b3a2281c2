"""The textbook picture: a circle per neuron, in a column per layer, with the real numbers.

Columns are simple enough to place here, so Graphviz only draws them.

>>> from micrograd_nn import MLP
>>> "w21_1" in diagram(Scene(MLP(2, [3, 1], seed=0)([1, 2])), "LR").source
True
"""

import math
from collections import defaultdict
from typing import Any

from ...core import view
from ...core.layers import Unit
from ...derivation.text import figure
from ...engine import Value
from .. import cards
from ..boxes import caption
from ..colours import FAINT, INK, LINE, MARKER, MUTED, Scale
from ..scene import Scene, TooLarge
from ..text import counted, shorten
from .outline import Group, nearest_shown, outline, passes_note

MOST_WEIGHTS, MOST_CIRCLES = 5000, 400
_MOST_TAGS = 16  # parameters in a layer, beyond which their numbers would crowd it
_SIDES = {"LR": ("w", "e"), "RL": ("e", "w"), "TB": ("n", "s"), "BT": ("s", "n")}
_RADIUS, _TAG = 46, (120, 38)  # points; the room for a tag, across and down


def size(scene: Scene) -> tuple[int, int, int]:
    """The number of weights, the most circles in a column, and the number of layers."""
    weights = sum(len(unit.sources) for layer in scene.layers for unit in layer.units)
    widths = [max(len(layer.units), len(layer.units[0].sources)) for layer in scene.layers]
    return weights, max([len(scene.roots), *widths]), len(scene.layers)


def diagram(scene: Scene, rankdir: str) -> Any:
    """The `graphviz.Digraph` of the network's neurons."""
    weights, tallest, depth = size(scene)
    if weights > MOST_WEIGHTS or max(tallest, depth) > MOST_CIRCLES:
        raise TooLarge(
            f"this graph has {len(scene.nodes):,} nodes, with {weights:,} weights, "
            f"{counted(depth, 'layer')} and up to {tallest:,} circles in a column. This level "
            f"takes at most {MOST_WEIGHTS:,} weights, and {MOST_CIRCLES} layers or circles. "
            'Use level="layer"'
        )
    return _Diagram(scene, rankdir).graph


class _Diagram:
    def __init__(self, scene: Scene, rankdir: str) -> None:
        self.scene, self.rankdir = scene, rankdir
        self.sideways = rankdir in ("LR", "RL")
        self.graph = cards.sheet(rankdir, layout="nop", splines="line", outputorder="edgesfirst")
        groups = outline(scene)
        parameters = [p for layer in scene.layers for p in layer.parameters]
        self.ids = {v: f"n{i}" for i, v in enumerate(v for g in groups for v in g.nodes)}
        self.scale = Scale(map(scene.gradients.get, [*self.ids, *parameters]))
        self.heaviest = max(
            filter(math.isfinite, map(abs, map(scene.data.__getitem__, parameters))), default=0
        )
        self.tagged = all(
            len(layer.parameters) <= _MOST_TAGS + len(layer.units) for layer in scene.layers
        )
        columns: dict[int, list[Group]] = defaultdict(list)
        for group in groups:
            columns[group.column].append(group)
        tallest = max(sum(len(g.nodes) for g in column) for column in columns.values())
        along = 0.0
        for _, column in sorted(columns.items()):
            along = self._add_column(column, along, tallest)
        others = [node for group in groups if not group.layer for node in group.nodes]
        for node in filter(view.inputs, others):
            for source in nearest_shown(scene, [node], self.ids):
                looks = cards.ON_PATH if source in scene.path else {}
                self.graph.edge(self.ids[source], self.ids[node], style="dotted", **looks)
        kinds = list(map(scene.kind, others))
        cards.add_legend(self.graph, self.scale, kinds + ["parameter"] * self.tagged, self._notes())

    def _notes(self) -> list[str]:
        notes = ["A line's width is the size of its weight (dashed if negative); its colour is "
                 "that weight's gradient."]  # fmt: skip
        if self.scene.path and self.tagged:
            notes.append("Yellow: local derivatives, of z by an input and of a by z. "
                         'For all of them, use level="op".')  # fmt: skip
        return self.scene.notes() + notes + passes_note(self.scene)

    def _put(self, id: str, text: str, along: float, across: float, **looks: str) -> None:
        """Add a node, `along` the flow and `across` it."""
        along *= -1 if self.rankdir in ("RL", "TB") else 1
        x, y = (along, -across) if self.sideways else (across, along)
        self.graph.node(id, text, pos=f"{x:.0f},{y:.0f}", **looks)

    def _add_column(self, column: list[Group], along: float, tallest: int) -> float:
        """Place groups side by side, just past `along`, and return where they end."""
        nodes = [node for group in column for node in group.nodes]
        lines = [line for node in nodes for line in self._words(node).split("\n")]
        width = max(_TAG[0] / 2, 4.5 * max(map(len, lines)))  # half of the widest card
        fans = [len(f.parameters) for g in column if g.layer for f in g.layer.units]
        height = _RADIUS + 4 if self.tagged or len(fans) < len(nodes) else _TAG[1] / 2 + 1
        half, pitch = (width, 2 * height + 6) if self.sideways else (height, 2 * width + 10)
        if fans and self.tagged:
            pitch = max(pitch, max(fans) * _TAG[self.sideways] + 14)
            along += 90 + _TAG[not self.sideways]
        along += half + (50 if not fans else 0 if self.tagged else 60 + 10 * tallest)
        across = -(pitch * (len(nodes) - 1) + 44 * (len(column) - 1)) / 2
        for group in column:
            if group.layer:
                rows = [cards.cell(shorten(group.layer.name), 14, bold=True)]
                rows.append(cards.cell(shorten(group.layer.activation), 12, MUTED))
                edge = across - (height + 22 if self.sideways else pitch / 2 + 44)
                id = f"{self.ids[group.nodes[0]]}_title"
                self._put(id, cards.label(rows), along, edge, shape="plain")
            for i, node in enumerate(group.nodes):
                if group.layer:
                    self._add_neuron(group.layer.units[i], along, across)
                else:
                    self._add_card(node, along, across)
                across += pitch
            across += 44
        return along + half

    def _words(self, node: Value) -> str:
        return self.scene.own_name(node) + "\n" + self._formula(node)

    def _formula(self, node: Value) -> str:
        """The operation, unless its operands are hidden or go by other names in this picture."""
        scene, operands = self.scene, view.sources(node)
        shown = all(x in self.ids and scene.name(x) == scene.own_name(x) for x in operands)
        return caption(scene, node) if shown else ""

    def _marks(self, *nodes: Value) -> dict[str, str]:
        if any(node is self.scene.trouble for node in nodes):
            return cards.ALARMED
        return cards.ON_PATH if nodes[0] in self.scene.path else {}

    def _add_card(self, node: Value, along: float, across: float) -> None:
        scene, id = self.scene, self.ids[node]
        numbers = scene.data[node], scene.gradients.get(node), self.scale
        text = cards.card(scene.own_name(node), self._formula(node), *numbers)
        self._put(id, text, along, across, **cards.KINDS[scene.kind(node)] | self._marks(node))

    def _add_neuron(self, unit: Unit, along: float, across: float) -> None:
        a, id = unit.output, self.ids[unit.output]
        looks = {"style": "filled", "color": MUTED}
        looks["fillcolor"] = self.scale.fill(self.scene.gradients.get(a))
        if self.tagged:
            text = self._circle(unit)
            looks |= {"shape": "circle", "fixedsize": "shape", "width": f"{_RADIUS / 36:.3f}"}
        else:  # a tall column of circles would not fit a page
            text = self._tag(a, "")
            looks |= {"style": "filled,rounded", "margin": "0.06,0.02", "fontsize": "12"}
        looks |= self._marks(a, unit.sum, *unit.inner, *unit.parameters)
        self._put(id, text, along, across, **looks)

        near, far = _SIDES[self.rankdir]
        sources = [*unit.sources, None]
        for i, (weight, source) in enumerate(zip(unit.parameters, sources, strict=True)):
            line, end = self._line(weight, source), id
            if self.tagged:
                end, offset = f"{id}_{i}", (i - len(unit.sources) / 2) * _TAG[self.sideways]
                back = _RADIUS + 34 + _TAG[not self.sideways] / 2
                text = self._tag(weight, MARKER * (source in self.scene.path))
                looks = cards.KINDS["parameter"] | {"penwidth": "1", "margin": "0.02"}
                looks |= {"fontsize": "12"} | self._marks(weight)
                self._put(end, text, along - back, across + offset, **looks)
                self.graph.edge(f"{end}:{far}", id, **line)
            if source in self.ids:
                start = f"{self.ids[source]}:{far}"
                if self.tagged and self.scene.path and source not in self.scene.path:
                    line["color"] = FAINT  # a path from a weight starts at its tag
                self.graph.edge(start, f"{end}:{near}", arrowhead="none", **line)

    def _circle(self, unit: Unit) -> str:
        z, a, grad = unit.sum, unit.output, self.scene.gradients.get(unit.output)
        rows = [
            cards.cell(shorten(a.label), 13, bold=True),
            cards.cell(f"z {figure(view.data(z))}", 12),
        ]
        rows += [cards.cell(f"a {figure(view.data(a))}", 12)] * (a is not z)
        rows.append(cards.cell(f"grad {figure(grad)}", 11))
        if z in self.scene.path and view.op(a) and view.inputs(a) == (z,):
            (slope,) = view.slopes(a)
            rows.append(cards.cell(figure(slope), 11, bgcolor=MARKER))
        return cards.label(rows, cellpadding=0)

    def _tag(self, node: Value, marker: str) -> str:
        """A small card: name and data above, gradient below."""
        grad = self.scene.gradients.get(node)
        name = cards.cell(shorten(node.label, 12), 11, bold=True, width=40)
        rows = [
            name + cards.number_cell(self.scene.data[node], marker),
            cards.cell("grad", 10) + cards.number_cell(grad, self.scale.fill(grad)),
        ]
        return cards.label(rows)

    def _line(self, weight: Value, source: Any) -> dict[str, str]:
        data, grad, path = (
            self.scene.data[weight],
            self.scene.gradients.get(weight),
            self.scene.path,
        )
        share = abs(data) / self.heaviest if math.isfinite(data) and data else 0
        colour = LINE if grad is None else self.scale.stroke(grad)
        if path:
            colour = INK if weight in path or source in path else FAINT
        return {
            "color": colour,
            "penwidth": f"{(0.9 + 2.4 * share if self.tagged else 0.3 + 1.4 * share):.2f}",
            "style": "dashed" if data < 0 else "solid",
            "tooltip": f"weight {figure(data)}, grad {figure(grad)}",
        }
