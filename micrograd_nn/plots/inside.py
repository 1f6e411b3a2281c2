"""Look inside any model, through the graph that it makes for one row.

A unit is a neuron's output or, in a model on bare Values, the result of an activation.
Its layer is one more than that of the deepest unit that feeds it.

>>> from micrograd_nn import MLP
>>> inside = Inside(MLP(2, [3, 1], seed=0), np.zeros((1, 2)), None)
>>> inside.names(0), inside.activations(0, np.zeros((5, 2))).shape
(['a1_1', 'a2_1', 'a3_1'], (5, 3))
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..engine import Value, history
from ..nn import ACTIVATIONS, Module, as_row
from ..tracing import require_rule
from ..training.data import Table
from ..training.inference import predict
from ..visual.networks import layer_calls

Model = Callable[..., Any]
Normalization = Callable[[Table], Any] | None

_ACTIVATIONS = frozenset(ops.TABLE[name] for name in ACTIVATIONS if name in ops.TABLE)


class Inside:
    """A model's outputs and units, as functions of raw inputs. Layers count from 0 here."""

    def __init__(self, model: Model, X: Table, normalization: Normalization) -> None:
        if not callable(model) or isinstance(model, type):
            raise TypeError(f"this plot takes a model first, and then X and y; got {model!r:.60}")
        self._model = model
        self._prepare = normalization or (lambda rows: rows)
        self._row = as_row(np.ravel(self._prepare(X[:1])))
        self._outputs = as_row(model(list(self._row)))
        self.layers = _layers(self._outputs)
        self.hidden = [i for i, us in enumerate(self.layers) if set(us).isdisjoint(self._outputs)]
        if len(self.layers) > 1 and len(self.layers[-1]) == len(self._outputs):
            self.hidden = list(range(len(self.layers) - 1))  # the last is the output, rescaled

    def outputs(self, X: Table) -> Table:
        return predict(self._model, self._prepare(X))

    def activations(self, layer: int, X: Table) -> Table:
        return predict(_Units(self._model, layer), self._prepare(X))

    def names(self, layer: int) -> list[str]:
        """The units' labels, or their numbers if the labels do not tell them apart."""
        labels = [unit.label for unit in self.layers[layer]]
        distinct = all(labels) and len(set(labels)) == len(labels)
        return labels if distinct else [f"unit {i + 1}" for i in range(len(labels))]

    def find(self, layer: int | str) -> int:
        """The index of a layer, given its name or its number from 1."""
        names = [units[0]._place and units[0]._place.layer_name for units in self.layers]
        for index, name in enumerate(names):
            if layer == index + 1 or (name and layer == name):
                return index
        if not names:
            raise ValueError("this model has no units: no neurons, and no activation such as tanh")
        known = f" or one of {[name for name in names if name]}" * any(names)
        raise ValueError(f"layer must be a number from 1 to {len(names)}{known}; got {layer!r}")

    def from_layer(self, layer: int, activations: Table) -> Table:
        """The first output, had this layer's units given these activations, one set per row."""
        given: dict[Any, Any] = dict(zip(self.layers[layer], activations.T, strict=True))
        around = set(self._row)  # what depends on the inputs other than through this layer
        for node in history(self._outputs[0]):
            if node in given:
                continue
            if not around.isdisjoint(node._inputs):
                around.add(node)
            elif not given.keys().isdisjoint(node._inputs):
                require_rule(node, "This plot")
                assert node._rule
                given[node] = node._rule(*map(given.get, node._inputs, node._numbers))
        if self._outputs[0] in around:
            raise ValueError(
                "the output must depend on the last hidden layer alone, but here the inputs "
                "reach it by another way too; use plots.units"
            )
        return np.asarray(given[self._outputs[0]], float)


class _Units(Module):
    """A model cut short at one layer."""

    def __init__(self, model: Model, layer: int) -> None:
        self.model, self.layer = model, layer

    def __call__(self, x: Any) -> list[Value]:
        return _layers(as_row(self.model(x)))[self.layer]


def _layers(outputs: list[Value]) -> list[list[Value]]:
    nodes = history(*outputs)
    units = {firing.output for call in layer_calls(nodes) for firing in call.firings}
    units = units or {node for node in nodes if node._rule in _ACTIVATIONS}
    layers: dict[int, list[Value]] = {}
    depths: dict[Any, int] = {}
    for node in nodes:
        if node._inputs:
            depths[node] = max(depths.get(source, 0) for source in node._inputs) + (node in units)
        if node in units:
            layers.setdefault(depths[node], []).append(node)
    return list(layers.values())
