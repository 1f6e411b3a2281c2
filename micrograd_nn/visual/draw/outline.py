"""A network in outline: its layers, what feeds them, and the roots that they feed.

The pictures of neurons and of layers both draw these groups, at different sizes.

>>> from micrograd_nn import MLP
>>> groups = outline(Scene((MLP(2, [3, 1], seed=0)([1, 2]) - 1) ** 2))
>>> [(len(group.nodes), group.column) for group in groups]
[(2, 0), (3, 1), (1, 2), (1, 3)]
"""

from collections.abc import Container
from dataclasses import dataclass, field

from ...derivation.units import LayerCall
from ...engine import Value, history
from ...graph import view, walks
from ..scene import Scene


@dataclass(eq=False)
class Group:
    """A layer's outputs, the other values that go into a layer, or the roots."""

    nodes: list[Value]
    layer: LayerCall | None = None
    column: int = 0
    fed_by: list["Group"] = field(default_factory=list)  # through the layer's weights
    reached_by: list["Group"] = field(default_factory=list)  # through operations not shown

    @property
    def parameters(self) -> list[Value]:
        return self.layer.parameters if self.layer else []


def outline(scene: Scene) -> list[Group]:
    """The groups, each after those that feed it."""
    groups: list[Group] = []
    homes: dict[Value, Group] = {}

    def add(group: Group) -> None:
        if group.nodes:
            groups.append(group)
            homes.update(dict.fromkeys(group.nodes, group))

    for layer in sorted(scene.layers, key=lambda layer: view.created(layer.units[0].sum)):
        sources = dict.fromkeys(x for f in layer.units for x in f.sources if type(x) is not float)
        if not groups:
            add(Group(_raw_inputs(list(sources))))
        add(Group([x for x in sources if x not in homes]))
        fed_by = list(dict.fromkeys(homes[x] for x in sources))
        add(Group(layer.outputs, layer, fed_by=fed_by))
    add(Group([root for root in scene.roots if root not in homes]))

    for i, group in enumerate(groups):
        upstream = {
            homes[x] for x in nearest_shown(scene, [] if group.layer else group.nodes, homes)
        }
        group.reached_by = [other for other in groups[:i] if other in upstream]
        group.column = max((g.column + 1 for g in group.fed_by + group.reached_by), default=0)
    return groups


def _raw_inputs(sources: list[Value]) -> list[Value]:
    """The few leaves from which the first layer's inputs were made, as by a Normalization."""
    before = history(*(x for x in sources if view.inputs(x)))
    leaves = [node for node in before if not view.inputs(node)]
    plain = len(leaves) <= len(sources) and all(view.place(node) is None for node in before)
    return leaves if plain else []


def nearest_shown(scene: Scene, nodes: list[Value], shown: Container[Value]) -> list[Value]:
    """The shown nodes that these came from. Any pass of a neuron counts as that neuron."""
    outputs = {id(unit.place): unit.output for layer in scene.layers for unit in layer.units}

    def seen_as(node: Value) -> Value:
        return outputs.get(id(view.place(node)), node)

    starts = [source for node in nodes for source in view.sources(node)]
    before = walks.upstream(starts, lambda x: () if seen_as(x) in shown else view.sources(x))
    return list(dict.fromkeys(x for x in map(seen_as, before) if x in shown))


def passes_note(scene: Scene) -> list[str]:
    """A warning, if need be, that one pass is drawn for many."""
    passes = max(layer.passes for layer in scene.layers)
    note = f"Activations are from the last of {passes:,} passes; weight gradients add up them all."
    return [note] * (passes > 1)
