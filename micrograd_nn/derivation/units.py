"""Find the units and layers of any model, in the graph that it made.

A unit is a neuron, known by the place that it leaves on its sum and its output. On bare Values it
is an activation, however that is written, in the layer after that of the deepest unit before it.

>>> from micrograd_nn import MLP
>>> from micrograd_nn.engine import history
>>> [(call.name, len(call.units)) for call in layer_calls(history(MLP(2, [3, 1])([1, 2])))]
[('layer 1', 3), ('layer 2', 1)]
>>> [call.activation for call in layer_calls(history(1 / (1 + (-Value(2.0)).exp())))]
['sigmoid']
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from operator import is_
from typing import Any

from ..engine import Value
from ..graph import view
from ..graph.view import Place
from .recognition import Activation, activation


@dataclass(eq=False)
class Unit:
    """One unit on one example. Its output is its sum if the graph holds no activation for it."""

    place: Place
    sum: Value
    output: Value
    sources: Sequence[Any] = ()  # what a neuron read; on bare Values these are not known
    parameters: Sequence[Any] = ()  # a weight for each source, then the bias, or 0.0 for none
    inner: list[Value] = field(default_factory=list)  # the steps of a home-made activation


@dataclass(eq=False)
class LayerCall:
    """One layer on one example."""

    units: list[Unit]
    passes: int = 1

    @property
    def name(self) -> str:
        return self.units[0].place.layer_name

    @property
    def activation(self) -> str:
        return self.units[0].place.activation

    @property
    def outputs(self) -> list[Value]:
        return [unit.output for unit in self.units]

    @cached_property
    def parameters(self) -> list[Value]:
        return [x for unit in self.units for x in unit.parameters if isinstance(x, Value)]

    def continues_with(self, unit: Unit) -> bool:
        last = self.units[-1]
        loose = last.place.neuron == 1 and all(u.place is not unit.place for u in self.units)
        return (
            self.name == unit.place.layer_name
            and (last.place.neuron < unit.place.neuron or loose)  # a list of Neurons is a layer
            and all(map(is_, last.sources, unit.sources))
        )


def neuron_calls(nodes: Sequence[Value]) -> list[LayerCall]:
    """Every use of a layer of neurons in a `history`."""
    calls: list[LayerCall] = []
    latest: dict[int, Unit] = {}  # by identity: two networks have equal places
    between: list[Value] = []
    for node in nodes:
        place = view.place(node)
        if place is None:
            if view.op(node):
                between.append(node)
            continue
        if view.is_dot(node):
            weights, sources, bias = view.terms(view.inputs(node))
            unit = latest[id(place)] = Unit(place, node, node, sources, [*weights, bias])
            if calls and calls[-1].continues_with(unit):
                calls[-1].units.append(unit)
            else:
                calls.append(LayerCall([unit]))
        elif id(place) in latest:
            unit = latest[id(place)]
            unit.output = node
            unit.inner += [] if place.activation == "softmax" else between
        between = []
    return calls


def layer_calls(nodes: Sequence[Value]) -> list[LayerCall]:
    """Layers of neurons, with any activation that follows apart, and layers of bare Values."""
    calls = neuron_calls(nodes)
    owned = {x for call in calls for u in call.units for x in (u.sum, u.output, *u.inner)}
    activations, depths, mixed = _activations(nodes)
    # A sum that also goes on in another way, as in a residual block, keeps its linear neuron.
    mixed |= {z for z, uses in Counter(z for _, z in activations.values()).items() if uses > 1}
    linear = {u.sum: u for c in calls for u in c.units if u.output is u.sum and u.sum not in mixed}
    bare: dict[int, list[Unit]] = defaultdict(list)
    for node in filterfalse(owned.__contains__, activations):
        (op, z), depth = activations[node], depths[node]
        if neuron := linear.get(z):
            neuron.output, neuron.place = node, neuron.place._replace(activation=op.name)
        elif z not in owned:
            place = Place(depth, len(bare[depth]) + 1, op.name, f"layer {depth}")
            bare[depth].append(Unit(place, z, node))
    calls += map(LayerCall, bare.values())
    return sorted(calls, key=lambda call: view.created(call.units[0].sum))


def _activations(
    nodes: Sequence[Value],
) -> tuple[dict[Value, Activation], dict[Value, int], set[Value]]:
    """The activations, how many lead up to each node, and the nodes that are mixed with others."""
    found: dict[Value, Activation] = {}
    depths, mixed = dict.fromkeys(nodes, 0), set[Value]()
    origin = {node: node for node in nodes}  # the one Value of which a node is a function
    for node in nodes:
        if not (sources := view.sources(node)):
            continue
        depths[node] = max(map(depths.__getitem__, sources))
        if len(set(map(origin.get, sources))) > 1:
            mixed.update(sources)
        elif recognised := activation(node, stops=found):
            found[node] = recognised
            depths[node] += 1
        else:
            origin[node] = origin[sources[0]]
    return found, depths, mixed


def last_passes(calls: Iterable[LayerCall]) -> list[LayerCall]:
    """Each layer once, with the last pass of each of its neurons, in order of use."""
    homes: dict[int, LayerCall] = {}
    units: dict[LayerCall, dict[int, Unit]] = {}
    for call in calls:
        known = (homes[id(unit.place)] for unit in call.units if id(unit.place) in homes)
        layer = next(known, None) or LayerCall([], passes=0)
        layer.passes += 1
        mine = units.setdefault(layer, {})
        for unit in call.units:
            homes[id(unit.place)], mine[id(unit.place)] = layer, unit
    for layer, mine in units.items():
        layer.units = sorted(mine.values(), key=lambda unit: unit.place.neuron)
    return list(units)
