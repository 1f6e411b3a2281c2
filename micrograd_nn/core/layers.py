"""Find the units and layers of any model, in the graph that it made.

A unit is a neuron, known by the place that it leaves on its sum and its output. In a graph with
no neurons it is an activation, and its layer is one more than that of the deepest unit before it.

>>> from micrograd_nn import MLP
>>> from micrograd_nn.engine import history
>>> [(call.name, len(call.units)) for call in layer_calls(history(MLP(2, [3, 1])([1, 2])))]
[('layer 1', 3), ('layer 2', 1)]
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import Any

from .. import ops
from ..activation import ACTIVATIONS
from ..engine import Value
from ..nn import Place
from . import view

_ACTIVATIONS = frozenset(ops.TABLE[name] for name in ACTIVATIONS if name in ops.TABLE)


@dataclass(eq=False)
class Unit:
    """One unit on one row. Its output is its sum if the graph holds no activation for it."""

    place: Place
    sum: Value
    output: Value
    sources: Sequence[Any] = ()  # what a neuron read; on bare Values these are not known
    parameters: Sequence[Any] = ()  # a weight for each source, then the bias, or 0.0 for none
    inner: list[Value] = field(default_factory=list)  # the steps of a home-made activation


@dataclass(eq=False)
class LayerCall:
    """One layer on one row."""

    units: list[Unit]
    inner: list[Value] = field(default_factory=list)  # the steps of a softmax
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

    @property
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


def layer_calls(nodes: Sequence[Value], bare: bool = True) -> list[LayerCall]:
    """Every use of a layer in a `history`. Unless `bare`, only neurons count."""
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
            (calls[-1] if place.activation == "softmax" else unit).inner += between
        between = []
    return by_depth(nodes) if bare and not calls else calls


def by_depth(nodes: Sequence[Value]) -> list[LayerCall]:
    calls: dict[int, LayerCall] = {}
    depths: dict[Value, int] = {}
    for node in nodes:
        sources = view.sources(node)
        depth = depths[node] = max(map(depths.__getitem__, sources), default=0)
        if view.op(node) in _ACTIVATIONS:
            depth = depths[node] = depth + 1
            units = calls.setdefault(depth, LayerCall([])).units
            place = Place(depth, len(units) + 1, view.name(node), f"layer {depth}")
            units.append(Unit(place, sources[0], node))
    return list(calls.values())


def last_passes(calls: Iterable[LayerCall]) -> list[LayerCall]:
    """Each layer once, with the last pass of each of its neurons, in order of use."""
    homes: dict[int, LayerCall] = {}
    units: dict[LayerCall, dict[int, Unit]] = {}
    for call in calls:
        known = (homes[id(unit.place)] for unit in call.units if id(unit.place) in homes)
        layer = next(known, None) or LayerCall([], passes=0)
        layer.passes += 1
        layer.inner = call.inner
        mine = units.setdefault(layer, {})
        for unit in call.units:
            homes[id(unit.place)], mine[id(unit.place)] = layer, unit
    for layer, mine in units.items():
        layer.units = sorted(mine.values(), key=lambda unit: unit.place.neuron)
    return list(units)
