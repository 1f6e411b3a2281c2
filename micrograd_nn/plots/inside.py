"""Look inside any model, through the graph that it makes for one row.

>>> from micrograd_nn import MLP
>>> inside = Inside(MLP(2, [3, 1], seed=0), np.zeros((1, 2)), None)
>>> inside.names(0), inside.activations(0, np.zeros((5, 2))).shape
(['a1_1', 'a2_1', 'a3_1'], (5, 3))
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ..arguments import as_row
from ..derivation.recognition import ending
from ..derivation.units import LayerCall, layer_calls
from ..engine import Value, history
from ..graph import view, walks
from ..graph.tape import require_rule
from ..nn import Module
from ..training.data import Table
from ..training.inference import predict
from ..training.metrics import threshold_for

Model = Callable[..., Any]
Normalization = Callable[[Table], Any] | None


class Inside:
    """A model's outputs and units, as functions of raw inputs. Layers count from 0 here."""

    def __init__(self, model: Model, X: Table, normalization: Normalization) -> None:
        if not callable(model) or isinstance(model, type):
            raise TypeError(f"this plot takes a model first, and then X and y; got {model!r:.60}")
        self._model = model
        self._prepare = normalization or (lambda rows: rows)
        self._row = as_row(np.ravel(self._prepare(X[:1])))
        self._outputs = as_row(model(list(self._row)))
        self.ending = ending(self._outputs)
        self._calls = _layers(self._outputs)
        self.layers = [call.outputs for call in self._calls]
        self.hidden = [i for i, us in enumerate(self.layers) if set(us).isdisjoint(self._outputs)]
        if len(self.layers) > 1 and len(self.layers[-1]) == len(self._outputs):
            self.hidden = list(range(len(self.layers) - 1))  # the last is the output, rescaled

    def outputs(self, X: Table) -> Table:
        return predict(self._model, self._prepare(X))

    def threshold(self, given: float | None) -> float | None:
        """The output that separates two classes, if the user, a last sigmoid or the loss says."""
        if given is not None:
            if not (isinstance(given, Real) and np.isfinite(given)):
                raise ValueError(f"threshold must be a finite number, got {given!r:.60}")
            return given
        last = self.ending if self.ending == "sigmoid" else None  # a tanh may be fitted to 0 and 1
        return threshold_for(getattr(self._model, "loss", None), last)

    def activations(self, layer: int, X: Table) -> Table:
        return predict(_Units(self._model, layer), self._prepare(X))

    def names(self, layer: int) -> list[str]:
        """The units' labels, or their numbers if the labels do not tell them apart."""
        labels = [unit.label for unit in self.layers[layer]]
        distinct = all(labels) and len(set(labels)) == len(labels)
        return labels if distinct else [f"unit {i + 1}" for i in range(len(labels))]

    def find(self, layer: int | str) -> int:
        """The index of a layer, given its name or its number from 1."""
        names = [call.name for call in self._calls]
        for index, name in enumerate(names):
            if layer in (index + 1, name):
                return index
        if not names:
            raise ValueError("this model has no units: no neurons, and no activation such as tanh")
        raise ValueError(
            f"layer must be a number from 1 to {len(names)} or one of {names}; got {layer!r}"
        )

    def from_layer(self, layer: int, activations: Table) -> Table:
        """The first output, had this layer's units given these activations, one set per row."""
        given: dict[Any, Any] = dict(zip(self.layers[layer], activations.T, strict=True))
        before = walks.upstream(self._outputs[:1], lambda v: () if v in given else view.sources(v))
        if not set(self._row).isdisjoint(before):
            raise ValueError(
                "the output must depend on the last hidden layer alone, but here the inputs "
                "reach it by another way too; use plots.units"
            )
        for node in (
            walks.downstream(nodes := sorted(before, key=view.created), given) - given.keys()
        ):
            require_rule(node, "This plot")
        return np.asarray(walks.replay(nodes, given)[self._outputs[0]], float)


def _layers(outputs: list[Value]) -> list[LayerCall]:
    """Beside neurons, a bare activation is more likely a feature than a layer."""
    calls = layer_calls(history(*outputs))
    return [call for call in calls if call.units[0].parameters] or calls


class _Units(Module):
    """A model cut short at one layer."""

    def __init__(self, model: Model, layer: int) -> None:
        self.model, self.layer = model, layer

    def __call__(self, x: Any) -> list[Value]:
        return _layers(as_row(self.model(x)))[self.layer].outputs
