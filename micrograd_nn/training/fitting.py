"""`fit`: check every argument before any weight moves, and then run the epochs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from .. import columns
from ..arguments import positive
from ..core.reals import NUMBERS
from ..core.tracebacks import filtered
from ..graph.tape import TraceError, is_tracing
from ..module import Module, is_model
from . import callbacks as calling
from . import optimizers
from .data import Tables, check_columns, check_targets, column_names, refuse
from .epochs import History, Run
from .losses import BinaryCrossentropy, LossLike, SparseCategoricalCrossentropy
from .metrics import Metric
from .objective import Objective, examples_for
from .randomness import checked_seed


@filtered
def fit(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: LossLike,
    optimizer: optimizers.Optimizer | str | None = None,
    epochs: int = 1,
    batch_size: int = 32,
    shuffle: bool = True,
    sample_weight: ArrayLike | None = None,
    class_weight: Mapping[Any, float] | None = None,
    validation_data: Sequence[ArrayLike] | None = None,
    validation_split: float = 0.0,
    metrics: Sequence[LossLike] = (),
    callbacks: Iterable[calling.Callback | Callable[[int, calling.Logs], object]] = (),
    seed: int | None = None,
    verbose: bool = True,
    compiled: bool = True,
    **unknown: Never,
) -> History:
    """Train a Module's parameters in place, and return each epoch's mean loss and metrics.

    model: takes one row as a list of Values, and returns a Value or a list of them.
    X, y: lists, arrays or data frames, with one row per example.
    loss: one from `mn.losses`, its name, or a function `(y_true, y_pred)` of one row.
    optimizer: one from `mn.optimizers`, or its name. Pass the same object again to continue.
    sample_weight: a number for each row, by which its loss is multiplied.
    class_weight: such numbers by class label, for training only. A class left out has 1.
    validation_data: (X, y) or (X, y, sample_weight), to score after each epoch; or else
    validation_split: the share of rows, from the end, to hold out for that.
    metrics: "accuracy", those of `mn.metrics`, names of losses, or functions like the loss.
    callbacks: Keras-style callbacks, or functions `(epoch, logs)` to call after each epoch. They
        may change the model or the optimizer's settings, and return True to stop.
    seed: makes the shuffles and the dropout repeatable.
    compiled: False takes the same steps on plain Values, far more slowly.

    If the loss or a weight becomes inf or nan, it raises FloatingPointError. After that or
    Ctrl-C, the model and the optimizer stand at the last good step, and the error has `.history`.

    >>> from micrograd_nn import Neuron
    >>> line, sgd = Neuron(1, nonlin=False, seed=0), optimizers.SGD(0.2)
    >>> history = fit(line, [0, 1, 2], [1, 3, 5], loss="mse", optimizer=sgd, epochs=200)
    >>> round(line.w[0].data, 3), round(line.b.data, 3)
    (2.0, 1.0)
    """
    for name in unknown.keys() - {"lr", "learning_rate"}:
        raise TypeError(f"fit does not support the argument {name!r}")
    if unknown or optimizer is None:
        raise TypeError(
            "fit needs an optimizer, which also holds the learning rate: "
            "pass optimizer=mn.optimizers.SGD(0.1), or a name such as 'adam'"
        )
    if not (callable(model) and is_model(model)):
        raise TypeError(f"fit needs an instance of an mn.Module, got {model!r:.60}")
    if is_tracing():
        raise TraceError(
            "fit compiles its own steps, and cannot run inside a trace. Call it outside."
        )
    epochs, batch = positive(epochs, "epochs"), positive(batch_size, "batch_size")
    if shuffle not in (True, False):
        raise ValueError(f"shuffle must be True or False, got {shuffle!r:.60}")
    listed = callbacks if isinstance(callbacks, Iterable) else filter(None, [callbacks])
    listeners, seed = list(map(calling.get, listed)), checked_seed(seed)
    optimizer, data = optimizers.get(optimizer), examples_for(model, X, y, sample_weight)
    objective = Objective(model, loss, metrics, data, compiled)
    if isinstance(objective.loss, Metric):
        raise ValueError(f"{loss!r} has no gradient; put it in metrics, and choose a loss")
    known = columns.fitted(model)
    names = columns.Names(column_names(X) or known.X, column_names(y) or known.y)
    data, held_out = _split(data, validation_split)
    if validation_data is not None:
        is_pair = isinstance(validation_data, (tuple, list)) and 2 <= len(validation_data) <= 3
        if held_out or not is_pair:
            raise ValueError("validation_data must be a pair (X, y), with no validation_split")
        held_out = examples_for(model, *validation_data, prefix="validation ")
        check_columns(names.X, validation_data[0], "validation X")
        check_targets(names.y, validation_data[1], "validation y")
        objective.check(held_out, "validation ")
    if class_weight is not None:
        data = _weighted_by_class(data, class_weight, objective)
    if len(data) > 2 and not data[2].any():
        raise ValueError("every row to train on has a weight of 0")
    columns.remember(model, names)
    run = Run(objective, optimizer, (data, held_out), batch, compiled, listeners)
    return run.train(epochs, shuffle, seed, verbose)


def _split(data: Tables, share: Any) -> tuple[Tables, Tables | None]:
    if not (isinstance(share, NUMBERS) and 0 <= share < 1):
        raise ValueError(f"validation_split must be a number in [0, 1), got {share!r}")
    if not share:
        return data, None
    rows = len(data[0])
    if not 0 < (cut := int(rows * (1 - share))) < rows:
        raise ValueError(f"validation_split={share} of {rows} rows leaves one side with no rows")
    return tuple(table[:cut] for table in data), tuple(table[cut:] for table in data)


def _weighted_by_class(data: Tables, class_weight: Any, objective: Objective) -> Tables:
    X, y, *given = data
    if not hasattr(class_weight, "items"):
        raise TypeError(f"class_weight must be like {{0: 1, 1: 5}}, got {class_weight!r:.60}")
    if y.shape[1] == 1:
        refuse(y != np.floor(y), y, "y", "is no class label, which class_weight needs")
    elif (y < 0).any() or (abs(y.sum(axis=1) - 1) > 0.02).any():
        raise ValueError("class_weight needs one class in each row; use sample_weight for these")
    labels, weights = y if y.shape[1] == 1 else y.argmax(axis=1)[:, None], np.ones((len(y), 1))
    classes = y.shape[1]  # 1 if the loss does not say how many there are
    if isinstance(objective.loss, (BinaryCrossentropy, SparseCategoricalCrossentropy)):
        classes = max(2, objective.widths[2])
    for label, weight in class_weight.items():
        if not (isinstance(label, NUMBERS) and float(label).is_integer()):
            raise ValueError(f"the keys of class_weight must be class numbers, got {label!r:.60}")
        if classes > 1 and not 0 <= label < classes:
            raise ValueError(f"class_weight has {label}, but the classes are 0 to {classes - 1}")
        if not (isinstance(weight, NUMBERS) and 0 <= weight < np.inf):
            raise ValueError(
                f"class_weight[{label}] must be a number of at least 0: {weight!r:.60}"
            )
        weights[labels == label] = weight
    return X, y, weights * given[0] if given else weights
