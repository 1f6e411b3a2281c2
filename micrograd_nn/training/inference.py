"""Run a model on many rows without training it.

>>> predict(lambda x: x[0] * x[1], [[1, 2], [3, 4]]).tolist()
[[2.0], [12.0]]
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..compiler import Mapper, Recent
from ..core.origin import OURS
from ..graph.tape import TraceError
from .data import Table, Tables
from .objective import Objective, each_row, examples_for, outputs_of, probe, rows_for
from .shapes import Shaped

_mappers: Recent[Mapper] = Recent(8)  # each keeps its model, so no id is reused
_FEW_ROWS = 4  # on plain Values, so few cost less than a trace


def warn_slow(reason: TraceError) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{reason} Running on plain Values, which is right but slow; "
        "pass compiled=False to choose that without this message.",
        stacklevel=level,
    )


def predict(model: Callable[..., Any], X: Any, *, compiled: bool = True) -> Table:
    """The model's outputs for each row of X, as a (rows, outputs) array.

    `model` is a Module, or any function that takes one row as a list of Values. X is a list,
    array or data frame; a flat one is a single feature. `compiled=False` runs on plain Values.
    """
    outputs = _outputs(model, rows_for(model, X), compiled)
    if isinstance(model, Shaped) and len(shape := getattr(model, "output_shape", ())[1:]) > 1:
        return outputs.reshape(-1, *shape) if outputs.shape[1] == np.prod(shape) else outputs
    return outputs


def _outputs(model: Callable[..., Any], rows: Table, compiled: bool) -> Table:
    key = id(model), rows.shape[1]
    mapper = _mappers.get(key) if compiled else None
    if mapper and mapper.trace.holds():
        return mapper(rows)
    probe(model, rows)
    if compiled and not (mapper and mapper.trace.doubt and len(rows) <= _FEW_ROWS):
        try:
            last = mapper.trace if mapper else None
            return _mappers.put(key, Mapper(partial(outputs_of, model), rows, last=last))(rows)
        except TraceError as reason:
            warn_slow(reason)
    return each_row(partial(outputs_of, model), rows)


def evaluate(
    model: Callable[..., Any],
    X: Any,
    y: Any,
    *,
    loss: Any,
    metrics: Sequence[Any] = (),
    sample_weight: Any = None,
    compiled: bool = True,
) -> Any:
    """The mean loss, with any penalties; or, given metrics, the list [loss, metric, ...].

    The arguments are those of `fit`.
    """
    data = examples_for(model, X, y, sample_weight)
    means = Scorer(Objective(model, loss, metrics, data, compiled), data)(compiled)
    return means if len(means) > 1 else means[0]


class Scorer:
    """The means of an objective over fixed rows, with the weights of the moment."""

    def __init__(self, objective: Objective, data: Tables) -> None:
        self._objective, self._data = objective, data
        self._mapper: Mapper | None = None

    def __call__(self, compiled: bool, check: bool = True) -> list[float]:
        """`check` is whether the user's code may have run since the last call."""
        objective, data = self._objective, self._data
        if not compiled:
            self._mapper = None
        elif not self._mapper or (check and not self._mapper.trace.holds()):
            try:
                self._mapper = Mapper(
                    objective, *data, last=self._mapper.trace if self._mapper else None
                )
            except TraceError as reason:
                warn_slow(reason)
                self._mapper = None
        results = self._mapper(*data) if self._mapper else each_row(objective, *data)
        scores = objective.means(np.array([np.sum(column) for column in results.T]), len(results))
        scores[0] += objective.penalty(plain=True)
        return list(map(float, scores))
