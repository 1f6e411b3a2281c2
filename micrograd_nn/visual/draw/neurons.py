"""The textbook picture: a circle per neuron, in a column per layer, with the real numbers.

Columns are simple enough to place here, so Graphviz only draws them.
"""

import math
from itertools import zip_longest
from typing import Any, NamedTuple

from ...derivation.text import figure
from ...derivation.units import Unit
from ...engine import Value
from ...graph import view
from .. import cards
from ..colours import FAINT, INK, LINE, MARKER, MUTED, Scale
from ..layout import columns_in_a_row
from ..levels import fold
from ..scene import Scene, TooLarge
from ..text import breadth, captioned, counted, shorten
from .outline import Group, nearest_shown, outline, passes_note

MOST_WEIGHTS, MOST_CIRCLES = 5000, 400
_MOST_TAGS = 16  # parameters in a layer, beyond which their numbers would crowd it
_MOST_CARDS = 6  # in a column
_SIDES = {"LR": ("w", "e"), "RL": ("e", "w"), "TB": ("n", "s"), "BT": ("s", "n")}
_RADIUS, _TAG = 46, (120, 38)  # points; the room for a tag, across and down
_KEY = "A line's width is the size of its weight (dashed if negative); its colour is its gradient."


class _Room(NamedTuple):
    """The sizes of a column, in points."""

    before: float  # for the lines and tags that lead to it
    half: float  # of a node, along the flow
    pitch: float  # from one node to the next
    breadth: float


def diagram(scene: Scene, rankdir: str) -> Any:
    """The `graphviz.Digraph` of the network's neurons."""
    weights, tallest, depth = scene.network_size()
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
        self.radius = _RADIUS + 10 * scene.blank  # there is room to write
        self.tag = _TAG[0], _TAG[1] + 10 * scene.blank
        self.graph = cards.sheet(rankdir, layout="nop", splines="line", outputorder="edgesfirst")
        groups = outline(scene)
        parameters = [p for layer in scene.layers for p in layer.parameters]
        self.ids = {v: f"n{i}" for i, v in enumerate(v for g in groups for v in g.nodes)}
        self.scale = Scale(map(scene.gradients.get, [*self.ids, *parameters]))
        self.heaviest = max(
            filter(math.isfinite, (abs(scene.data[p]) for p in parameters)), default=0
        )
        most = _MOST_TAGS if len(scene.layers) <= 3 else _MOST_TAGS // 2
        crowded = any(len(layer.parameters) > most + len(layer.units) for layer in scene.layers)
        self.tagged = scene.blank or not crowded
        others = [node for group in groups if not group.layer for node in group.nodes]
        self.sources = {u.output: list(u.sources) for layer in scene.layers for u in layer.units}
        self.sources |= {v: nearest_shown(scene, [v], self.ids) for v in others if view.inputs(v)}
        self.captions = self._captions(others)
        # A tall column of circles or cards would not fit a page, so these are drawn as tags.
        tall = (g for g in groups if not self.tagged and (g.layer or len(g.nodes) > _MOST_CARDS))
        self.compact = {node for group in tall for node in group.nodes}
        self.starts = dict(self.ids)  # where a node's lines start: at its stub, in a later row
        self._add_columns(groups)
        advice = "Yellow: the local derivatives ∂z/∂input and ∂a/∂z." * self.tagged
        notes = [_KEY] * (not scene.blank) + passes_note(scene)
        kinds = [*map(scene.kind, others), *["parameter"] * self.tagged]
        cards.add_legend(self.graph, scene, self.scale, kinds, advice, notes)

    def _captions(self, nodes: list[Value]) -> dict[Value, str]:
        """The formula of each node that follows in a few steps from what this picture shows."""
        scene = self.scene
        if len(scene.nodes) > MOST_WEIGHTS or passes_note(scene):
            return {}
        folding = fold(scene, self.ids)
        return {
            node: captioned(folding.definition(node), scene.blank)
            for node in filter(view.op, nodes)
            if all(
                x in self.ids and scene.name(x) == scene.own_name(x) for x in folding.sources(node)
            )
        }

    def _put(self, id: str, along: float, across: float, **looks: str) -> None:
        """Add a node, `along` the flow and `across` it."""
        along *= -1 if self.rankdir in ("RL", "TB") else 1
        x, y = (along, -across) if self.sideways else (across, along)
        self.graph.node(id, pos=f"{x:.0f},{y:.0f}", **looks)

    def _add_columns(self, groups: list[Group]) -> None:
        columns = [[g for g in groups if g.column == i] for i in sorted({g.column for g in groups})]
        tallest = max(sum(len(g.nodes) for g in column) for column in columns)
        rooms = [self._room(column, tallest) for column in columns]
        length, breadth = sum(r.before + 2 * r.half for r in rooms), max(r.breadth for r in rooms)
        in_a_row = len(columns)
        if self.sideways:
            in_a_row = columns_in_a_row(len(columns), length / len(columns), breadth + 70)
        for row, first in enumerate(range(0, len(columns), in_a_row)):
            along, middle = 0.0, row * (breadth + 80)
            if row:
                self._add_stubs(columns[first : first + in_a_row], row, middle)
            for column, room in list(zip(columns, rooms, strict=True))[first : first + in_a_row]:
                self._add_column(column, room, along + room.before + room.half, middle)
                along += room.before + 2 * room.half

    def _room(self, column: list[Group], tallest: int) -> _Room:
        nodes = [node for group in column for node in group.nodes]
        words = "\n".join(f"{self.scene.own_name(v)}\n{self.captions.get(v, '')}" for v in nodes)
        width = max(_TAG[0] / 2, 3.6 * breadth(words))  # half of the widest card
        fans = [len(u.parameters) for g in column if g.layer for u in g.layer.units]
        roomy = self.tagged or not all(v in self.compact for v in nodes)
        height = self.radius + 4 if roomy else _TAG[1] / 2 + 1
        half, pitch = (width, 2 * height + 6) if self.sideways else (height, 2 * width + 10)
        before = 60 + 10 * tallest if fans else 28
        if fans and self.tagged:
            pitch = max(pitch, max(fans) * self.tag[self.sideways] + 14)
            before = 30 + 10 * min(tallest, 6) + self.tag[not self.sideways]
        return _Room(before, half, pitch, pitch * len(nodes) + 44 * (len(column) - 1))

    def _add_stubs(self, columns: list[list[Group]], row: int, middle: float) -> None:
        """Begin a row with the names of what it takes from the rows above."""
        own = [node for column in columns for group in column for node in group.nodes]
        needed = {source for node in own for source in self.sources.get(node, ())}.difference(own)
        above = [node for node in self.ids if node in needed]
        for i, node in enumerate(above):
            self.starts[node] = f"{self.ids[node]}_in{row}"
            across = middle + 40 * (i - (len(above) - 1) / 2)
            self._put(self.starts[node], -20, across, **cards.stub(self.scene.own_name(node)))

    def _add_column(self, column: list[Group], room: _Room, along: float, middle: float) -> None:
        across = middle - (room.breadth - room.pitch) / 2
        for group in column:
            if group.layer:
                rows = [cards.cell(shorten(group.layer.name), 14, bold=True)]
                rows.append(cards.cell(shorten(group.layer.activation), 12, MUTED))
                height = self.radius + 4 if self.tagged else _TAG[1] / 2
                edge = across - (height + 22 if self.sideways else room.pitch / 2 + 44)
                id = f"{self.ids[group.nodes[0]]}_title"
                self._put(id, along, edge, label=cards.label(rows), shape="plain")
            for i, node in enumerate(group.nodes):
                if group.layer:
                    self._add_neuron(group.layer.units[i], along, across)
                else:
                    self._add_card(node, along, across)
                across += room.pitch
            across += 44

    def _add_card(self, node: Value, along: float, across: float) -> None:
        scene, id = self.scene, self.ids[node]
        text = cards.card(
            scene, self.scale, node, scene.own_name(node), self.captions.get(node, "")
        )
        looks = cards.KINDS[scene.kind(node)] | cards.marks(scene, node)
        if node in self.compact:
            text, looks = self._tag(node), looks | {"margin": "0.06,0.02", "fontsize": "12"}
        self._put(id, along, across, label=text, **looks)
        for source in self.sources.get(node, ()):
            looks = cards.ON_PATH if source in scene.path else {}
            self.graph.edge(self.starts[source], id, style="dotted", **looks)

    def _add_neuron(self, unit: Unit, along: float, across: float) -> None:
        scene, a, id = self.scene, unit.output, self.ids[unit.output]
        fill = "white" if scene.blank else self.scale.fill(scene.gradients.get(a))
        looks = {"style": "filled", "color": MUTED, "fillcolor": fill}
        if self.tagged:
            looks |= {"label": self._circle(unit), "shape": "circle", "fixedsize": "shape"}
            looks["width"] = f"{self.radius / 36:.3f}"
        else:
            looks |= {"label": self._tag(a), "style": "filled,rounded", "margin": "0.06,0.02"}
        looks |= cards.marks(scene, a, unit.sum, *unit.inner, *unit.parameters)
        self._put(id, along, across, fontsize="12", **looks)

        near, far = _SIDES[self.rankdir]
        for i, (weight, source) in enumerate(zip_longest(unit.parameters, unit.sources)):
            if not isinstance(weight, Value):  # a neuron with no bias
                continue
            line, end = self._line(weight, source), id
            if self.tagged:
                end, offset = f"{id}_{i}", (i - len(unit.sources) / 2) * self.tag[self.sideways]
                back = self.radius + 26 + self.tag[not self.sideways] / 2
                looks = cards.KINDS["parameter"] | {"penwidth": "1", "margin": "0.02"}
                looks |= {"label": self._tag(weight, MARKER * (source in scene.path))}
                looks |= cards.marks(scene, weight)
                self._put(end, along - back, across + offset, fontsize="12", **looks)
                self.graph.edge(f"{end}:{far}", id, **line)
            if source in self.ids:
                if self.tagged and scene.path and source not in scene.path:
                    line["color"] = FAINT  # a path from a weight starts at its tag
                start = f"{self.starts[source]}:{far}"
                self.graph.edge(start, f"{end}:{near}", arrowhead="none", **line)

    def _circle(self, unit: Unit) -> str:
        scene, z, a = self.scene, unit.sum, unit.output
        numbers = {"z": cards.data_text(scene, z)}
        if a is not z:
            numbers["a"] = cards.data_text(scene, a)
        numbers["grad"] = scene.answer(scene.gradients.get(a))
        rows = [cards.cell(shorten(a.label), 13, bold=True)]
        rows += [cards.cell(f"{name} {text or '_______'}") for name, text in numbers.items()]
        if z in scene.path and view.op(a) and view.inputs(a) == (z,):
            rows.append(cards.cell(scene.answer(view.derivatives(a)[0]) or " ", bgcolor=MARKER))
        return cards.label(rows, cellpadding=3 * scene.blank)

    def _tag(self, node: Value, marker: str = "") -> str:
        """A small card: name and data above, gradient below."""
        name = cards.cell(shorten(self.scene.own_name(node), 12), bold=True, width=40)
        grad = cards.grad_cell(self.scene, self.scale, node)
        if not self.tagged and view.place(node):  # a neuron's whole tag has the colour already
            grad = cards.number_cell(figure(self.scene.gradients.get(node)))
        data = cards.number_cell(cards.data_text(self.scene, node), marker)
        return cards.label([name + data, cards.cell("grad") + grad])

    def _line(self, weight: Value, source: Any) -> dict[str, str]:
        scene = self.scene
        data, grad = scene.data[weight], scene.gradients.get(weight)
        share = abs(data) / self.heaviest if math.isfinite(data) and data else 0
        colour = LINE if grad is None else self.scale.stroke(grad)
        if scene.path:
            colour = INK if weight in scene.path or source in scene.path else FAINT
        return {
            "color": colour,
            "penwidth": f"{(0.9 + 2.4 * share if self.tagged else 0.3 + 1.4 * share):.2f}",
            "style": "dashed" if data < 0 else "solid",
            "tooltip": f"weight {cards.data_text(scene, weight)}, grad {figure(grad)}",
        }
