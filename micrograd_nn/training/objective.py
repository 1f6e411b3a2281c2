"""A model, its loss and its metrics as one function of a row: inputs, targets and any weight.

>>> X, y = np.array([[2.0]]), np.array([[5.0]])
>>> objective = Objective(lambda x: 3 * x[0], "mse", ["mae"], (X, y))
>>> [result.data for result in objective([Value(2), Value(5)])]
[1.0, 1.0]
"""

import warnings
from inspect import signature
from typing import Any

import numpy as np

from .. import columns
from ..arrays.array import from_values
from ..core.reals import NUMBERS
from ..engine import Value
from ..graph.tape import is_tracing
from ..module import is_ours
from . import losses, metrics, regularizers
from .data import Table, Tables, check_names, check_targets, examples, refuse, table
from .dropout import training_row
from .rows import model_outputs, outputs_of, probe
from .shapes import Shaped, rank_of
from .traced import as_number, ever


def rows_for(model: Any, X: Any, name: str = "X") -> Table:
    """X as a table for this model. Only layers know the shape of a row that is not flat."""
    if isinstance(model, Shaped) and rank_of(X) > 2 and np.size(X):
        model._connect(np.shape(X)[1:])
        X = (X if isinstance(X, np.ndarray) else np.asarray(X)).reshape(len(X), -1)
    rows = table(X, name)
    check_names(model, X)
    return rows


def examples_for(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, prefix: str = ""
) -> Tables:
    """X, y and any row weights, as tables."""
    data = examples(rows_for(model, X, f"{prefix}X"), y, prefix)
    check_targets(columns.fitted(model).y, y, "y")
    if sample_weight is None:
        return data
    name = f"{prefix}sample_weight"
    if (weights := table(sample_weight, name)).shape != (len(data[0]), 1):
        raise ValueError(
            f"{name} needs {len(data[0])} numbers, got shape {np.shape(sample_weight)}"
        )
    refuse(weights < 0, weights, name, "is negative")
    if ever(weights.sum() == 0):
        raise ValueError(f"{name} is 0 for every row")
    return *data, weights


def _predictions(model: Any, X: Table, compiled: bool) -> Table:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "(?s).*right but slow")  # our caller will say that
        return model_outputs(model, X, compiled)


class Objective:
    """Gives the loss and then each metric, under `names`. Making one checks that all fit."""

    def __init__(
        self, model: Any, loss: Any, wanted: Any, data: Tables, compiled: bool = True
    ) -> None:
        X, y = data[:2]
        self.model, self.loss = model, losses.get(loss)
        named, outputs = metrics.by_name(wanted), probe(model, X)
        self.names, self.widths = ["loss", *named], (X.shape[1], y.shape[1], len(outputs))
        chosen = [metrics.get(m, self.loss, outputs, y.shape[1]) for m in named.values()]
        # A root is taken of an epoch's mean, not of each row's share.
        self._rooted = [isinstance(f, metrics.RootMeanSquaredError) for f in [self.loss, *chosen]]
        pairs = zip([self.loss, *chosen], self._rooted, strict=True)
        self.functions = [losses.MeanSquaredError() if rooted else f for f, rooted in pairs]
        self.penalties, self.dropout_key = regularizers.penalties(model), Value(0.0)
        # As in Keras, a model of the user's own is told that it is training, if it asks.
        self._asks = not is_ours(type(model)) and "training" in signature(model.__call__).parameters
        self.check(data)
        if isinstance(self.loss, losses.Loss):
            self.loss.check_outputs(outputs, lambda: _predictions(model, X, compiled))

    def check(self, data: Tables, prefix: str = "") -> None:
        for name, given, needed in zip("Xy", data, self.widths, strict=False):
            if given.shape[1] != needed:
                raise ValueError(
                    f"{prefix}{name} has {given.shape[1]} columns, but {name} has {needed}"
                )
        for function in self.functions:
            if isinstance(function, losses.Loss):
                function.check_targets(data[1], self.widths[2], f"{prefix}y")

    def __call__(self, row: list[Value], **options: bool) -> list[Any]:
        inputs, targets, _ = self.widths
        outputs = outputs_of(self.model, row[:inputs], **options)
        results = [self.score(f, row[inputs : inputs + targets], outputs) for f in self.functions]
        for weight in row[inputs + targets :]:
            results[0] = results[0] * weight
        return results

    def score(self, function: Any, targets: list[Value], outputs: list[Any]) -> Any:
        result = function(*(x[0] if len(x) == 1 else list(x) for x in (targets, outputs)))
        if not isinstance(result, (Value, *NUMBERS)):
            name = self.names[self.functions.index(function)]
            raise TypeError(f"the {name} function must return one Value, got {result!r:.80}")
        return result

    def training(self, row: list[Value]) -> list[Any]:
        """The same with dropout on. The row ends in the count of rows trained on before it."""
        with training_row(row[-1], self.dropout_key):
            return self(row[:-1], training=True) if self._asks else self(row[:-1])

    def penalised(self, row: list[Value]) -> list[Any]:
        loss, *rest = self.training(row)
        return [loss + self.penalty() if self.penalties else loss, *rest]

    def penalty(self, plain: bool = False) -> Any:
        """What the regularizers add to the loss: a Value, or if `plain`, just its number."""
        total: Any = 0.0
        for rule, weights in self.penalties:
            values: Any = from_values(weights, (len(weights),))
            term = rule(values.data if plain and not is_tracing() else values)
            if not isinstance(term, (Value, *NUMBERS)):
                raise TypeError(f"a regularizer must return one Value, got {term!r:.80}")
            total = total + term
        return as_number(total) if plain else total

    def work(self) -> Any:
        """Equal for two that compute the same. A name gives a new loss, but an equal one."""
        functions = [(type(f), vars(f)) if is_ours(type(f)) else id(f) for f in self.functions]
        return id(self.model), self.widths, functions, self.penalties

    def refresh(self) -> bool:
        """Look for regularizers again, and say whether they are as they were."""
        before, self.penalties = self.penalties, regularizers.penalties(self.model)
        return self.penalties == before

    def means(self, sums: Table, rows: int) -> Table:
        """The scores for some rows, from their sums, along the last axis."""
        means = sums / rows
        return np.sqrt(means, out=means, where=self._rooted)

    def directions(self) -> dict[str, str | None]:
        """For each name, whether "min" or "max" is best, if that is known."""
        ways: dict[str, str | None] = {}
        for name, f in zip(self.names, self.functions, strict=True):
            is_error = name == "loss" or isinstance(f, losses.Loss)
            ways[name] = "max" if isinstance(f, metrics.Accuracy) else "min" if is_error else None
        return ways
