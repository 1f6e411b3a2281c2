"""Run a model on many rows without training it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..graph.tape import is_tracing
from .data import Table, Tables
from .dropout import dropping
from .losses import LossLike
from .objective import Objective, examples_for, rows_for
from .rows import each_row, may_hit_breakpoint, model_outputs, runner_for
from .shapes import Shaped


@filtered
def predict(model: Callable[..., Any], X: ArrayLike, *, compiled: bool = True) -> Table:
    """The model's outputs for each row of X, as a (rows, outputs) array.

    `model` is a Module, or any function that takes one row as a list of Values. X is a list,
    array or data frame; a flat one is a single feature. `compiled=False` runs on plain Values.

    >>> predict(lambda x: x[0] * x[1], [[1, 2], [3, 4]]).tolist()
    [[2.0], [12.0]]
    """
    outputs = model_outputs(model, rows_for(model, X), compiled)
    if isinstance(model, Shaped) and model._shapes and len(shape := model._shapes[1]) > 1:
        return outputs.reshape(-1, *shape) if outputs.shape[1] == np.prod(shape) else outputs
    return outputs


@filtered
def evaluate(
    model: Callable[..., Any],
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: LossLike,
    metrics: Sequence[LossLike] = (),
    sample_weight: ArrayLike | None = None,
    compiled: bool = True,
) -> Any:
    """The mean loss, with any penalties; or, given metrics, the list [loss, metric, ...].

    The arguments are those of `fit`.

    >>> evaluate(lambda x: 2 * x[0], [1, 2], [2, 7], loss="mse", metrics=["mae"])
    [4.5, 1.5]
    """
    data = examples_for(model, X, y, sample_weight)
    with dropping(False):
        means = scores(Objective(model, loss, metrics, data, compiled), data, compiled)
    return means if len(means) > 1 else means[0]


def scores(
    objective: Objective, data: Tables, compiled: bool, may_be_stale: bool = True
) -> list[float]:
    """The means of the loss and the metrics over these rows, with the weights of the moment.

    `may_be_stale` is whether the user's code may have run since the last call.
    """
    if compiled and not (is_tracing() or may_hit_breakpoint(objective.model, objective.functions)):
        runner, work = runner_for(objective.model, ("scores", len(data))), objective.work()
        mapper = runner.cached(work, may_be_stale) or runner.compile(objective, work, *data)
        results = runner.run(mapper, objective, *data)
    else:
        results = each_row(objective, *data)
    sums = np.array([results[:, i].sum() for i in range(len(objective.names))])  # each pairwise
    loss, *rest = objective.means(sums, len(results)).tolist()
    return [loss + objective.penalty(plain=True), *rest]
