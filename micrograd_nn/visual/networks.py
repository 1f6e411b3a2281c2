"""Find the neurons and layers in a graph, from the places that networks leave on their nodes.

>>> from micrograd_nn import MLP
>>> from micrograd_nn.engine import history
>>> [len(call.firings) for call in layer_calls(history(MLP(2, [3, 1], seed=0)([1, 2])))]
[3, 1]
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import is_
from typing import Any

from .. import ops
from ..engine import Value
from ..nn import Place


@dataclass(eq=False)
class Firing:
    """One neuron on one row. Its output is its sum if the graph holds no activation for it."""

    place: Place
    sum: Value
    output: Value
    inner: list[Value] = field(default_factory=list)  # the steps of a home-made activation

    @property
    def width(self) -> int:
        return len(self.sum._inputs) // 2

    @property
    def sources(self) -> tuple[Any, ...]:
        return self.sum._inputs[self.width : -1]

    @property
    def parameters(self) -> tuple[Value, ...]:
        """The weights, then the bias."""
        return self.sum._inputs[: self.width] + self.sum._inputs[-1:]


@dataclass(eq=False)
class LayerCall:
    """One layer on one row."""

    firings: list[Firing]
    inner: list[Value] = field(default_factory=list)  # the steps of a softmax
    passes: int = 1

    @property
    def place(self) -> Place:
        return self.firings[0].place

    def continues_with(self, firing: Firing) -> bool:
        last = self.firings[-1]
        loose = last.place.neuron == 1 and all(f.place is not firing.place for f in self.firings)
        return (
            last.place.layer_name == firing.place.layer_name
            and (last.place.neuron < firing.place.neuron or loose)  # a list of Neurons is a layer
            and all(map(is_, last.sources, firing.sources))
        )


def layer_calls(nodes: Iterable[Value]) -> list[LayerCall]:
    """Every use of a layer among the nodes, which come oldest first."""
    calls: list[LayerCall] = []
    latest: dict[int, Firing] = {}  # by identity: two networks have equal places
    between: list[Value] = []
    for node in nodes:
        place = node._place
        if place is None:
            if node._inputs:
                between.append(node)
            continue
        if node._rule is ops.dot:
            firing = latest[id(place)] = Firing(place, node, node)
            if calls and calls[-1].continues_with(firing):
                calls[-1].firings.append(firing)
            else:
                calls.append(LayerCall([firing]))
        elif id(place) in latest:
            firing = latest[id(place)]
            firing.output = node
            (calls[-1] if place.activation == "softmax" else firing).inner += between
        between = []
    return calls


def last_passes(calls: Iterable[LayerCall]) -> list[LayerCall]:
    """Each layer once, with the last firing of each of its neurons, in order of use."""
    homes: dict[int, LayerCall] = {}
    firings: dict[LayerCall, dict[int, Firing]] = {}
    for call in calls:
        known = (homes[id(f.place)] for f in call.firings if id(f.place) in homes)
        layer = next(known, None) or LayerCall([], passes=0)
        layer.passes += 1
        layer.inner = call.inner
        mine = firings.setdefault(layer, {})
        for firing in call.firings:
            homes[id(firing.place)], mine[id(firing.place)] = layer, firing
    for layer, mine in firings.items():
        layer.firings = sorted(mine.values(), key=lambda firing: firing.place.neuron)
    return list(firings)
