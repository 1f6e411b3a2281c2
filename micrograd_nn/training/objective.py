"""A model, its loss and its metrics as one function of a row: the inputs, then the targets.

>>> X, y = np.array([[2.0]]), np.array([[5.0]])
>>> objective = Objective(lambda x: 3 * x[0], "mse", ["mae"], X, y)
>>> [result.data for result in objective([Value(2), Value(5)])]
[1.0, 1.0]
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.tape import Given
from ..engine import Value
from ..ops import NUMBERS
from . import losses, metrics
from .data import Table


def outputs_of(model: Callable[..., Any], row: list[Value]) -> list[Any]:
    result = model(row)
    outputs = list(result) if isinstance(result, (list, tuple, np.ndarray)) else [result]
    if not (outputs and all(isinstance(x, (Value, *NUMBERS)) for x in outputs)):
        raise TypeError(f"a model must return a Value or a flat list of them, got {result!r:.80}")
    return outputs


def probe(model: Callable[..., Any], X: Table, name: str = "X") -> list[Any]:
    """The outputs on the first row. It also gives layers that wait for a width their weights."""
    try:
        with np.errstate(all="ignore"):
            return outputs_of(model, list(map(Given, X[0].tolist())))
    except (IndexError, ValueError) as error:
        hint = "; one row is written [[a, b, ...]]" * (X.shape[1] == 1 < len(X))
        raise ValueError(
            f"the model cannot run on {name}, which has {len(X)} rows and {X.shape[1]} columns: "
            f"{error}{hint}"
        ) from error


def each_row(function: Callable[[list[Value]], list[Any]], *tables: Table) -> Table:
    """Run a function of a row on plain Values."""
    rows = (function(list(map(Given, row.tolist()))) for row in np.hstack(tables))
    return np.array([[x.data if isinstance(x, Value) else x for x in row] for row in rows], float)


def _predictions(model: Any, X: Table, compiled: bool) -> Table:
    from .inference import predict  # which is built on this module

    with warnings.catch_warnings(action="ignore"):  # our caller will say if it must run slowly
        return predict(model, X, compiled=compiled)


class Objective:
    """Gives the loss and then each metric, under `names`. Making one checks that all fit."""

    def __init__(
        self, model: Any, loss: Any, wanted: Any, X: Table, y: Table, compiled: bool = True
    ) -> None:
        self.model, self.width, loss = model, X.shape[1], losses.get(loss)
        named, outputs = metrics.by_name(wanted), probe(model, X)
        self.names, self._counts = ["loss", *named], (y.shape[1], len(outputs))
        self.functions = [
            loss,
            *(metrics.get(m, loss, outputs, y.shape[1]) for m in named.values()),
        ]
        self.check(X, y)
        if isinstance(loss, losses.Loss):
            loss.check_outputs(outputs, lambda: _predictions(model, X, compiled))

    def check(self, X: Table, y: Table, prefix: str = "") -> None:
        targets, outputs = self._counts
        for name, given, needed in ("X", X.shape[1], self.width), ("y", y.shape[1], targets):
            if given != needed:
                raise ValueError(f"{prefix}{name} has {given} columns, but {name} has {needed}")
        for function in self.functions:
            if isinstance(function, losses.Loss):
                function.check_targets(y, outputs, f"{prefix}y")

    def __call__(self, row: list[Value]) -> list[Any]:
        sides = row[self.width :], outputs_of(self.model, row[: self.width])
        results = [f(*(x[0] if len(x) == 1 else list(x) for x in sides)) for f in self.functions]
        for name, result in zip(self.names, results, strict=True):
            if not isinstance(result, (Value, *NUMBERS)):
                raise TypeError(f"the {name} function must return one Value, got {result!r:.80}")
        return results
