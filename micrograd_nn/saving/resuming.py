"""How a Sequential was compiled and how far its training has come, so that it can go on.

>>> from micrograd_nn import Sequential
>>> model = Sequential()
>>> model.compile("sgd", "mse")
>>> saved(model)["loss"]
{'kind': 'MeanSquaredError', 'name': None}
"""

from copy import copy
from typing import Any

import numpy as np

from ..engine import Value
from ..module import Module, trainable_parameters, weights
from ..training import optimizers
from ..training.optimizer_base import Optimizer
from ..training.optimizer_state import OptimizerState
from ..training.randomness import checked_seed
from ..training.shapes import is_stack
from .records import CUSTOM, Change, field, floats, record, revive

_SQUARES = {optimizers.Adam: [1], optimizers.RMSprop: [0]}  # which averages cannot be negative


def saved(model: Any) -> dict[str, Any] | None:
    """None unless it is compiled. Of code of the user's own, only an optimizer's state is kept."""
    if not is_stack(model) or model.optimizer is None:
        return None
    optimizer, parameters = optimizers.get(model.optimizer), trainable_parameters(model)
    state, columns = optimizer.state_for(parameters), _columns(model)
    averages = np.zeros((optimizer.average_count, len(columns)))
    averages[:, [columns[p] for p in parameters]] = state.averages
    is_own = type(optimizer) not in optimizers.NAMED.values()
    return {
        "loss": None if (loss := record(model.loss)) == CUSTOM else loss,
        "metrics": [x for x in record(model.metrics) if x != CUSTOM],
        "optimizer": {"kind": type(optimizer).__name__ + " of your own" * is_own}
        | _settings(optimizer),
        "averages": averages.tolist(),
        "clocks": list(map(float, state.clocks)),
        "seed": state.seed,
        "shuffler": state.shuffler and state.shuffler.bit_generator.state,
        "dropout_key": state.dropout_key,
        "rows_seen": state.rows_seen,
    }


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    return {x: getattr(optimizer, x) for x in (*optimizer.settings(), *optimizer.flag_names)}


def _columns(model: Any) -> dict[Value, int]:
    """Where each weight's averages are in the file. The frozen have a place too."""
    overrides = type(model).parameters is not Module.parameters
    every = dict.fromkeys(model.parameters() if overrides else weights(model))
    return {weight: i for i, weight in enumerate(every)}


def changes(model: Any, entries: Any) -> list[Change]:
    """Check the entries, and give what would put training back where they left it."""
    if (optimizer := _optimizer(field(entries, "optimizer", dict), model.optimizer)) is None:
        return []
    compiled = copy(model)  # it checks the choices, and leaves `model` alone
    loss, columns = revive(field(entries, "loss", dict, str, None)), _columns(model)
    compiled.compile(optimizer, loss or "mse", list(map(revive, field(entries, "metrics", list))))
    state = _state(entries, optimizer, len(columns))

    def resume() -> None:
        # The same object goes on, since a running fit or a callback may hold it.
        if type(model.optimizer) is not type(optimizer):
            model.optimizer = optimizer
        vars(model.optimizer).update(_settings(optimizer))
        parameters = trainable_parameters(model)
        kept = [columns.get(p, -1) for p in parameters]  # -1 is the column of zeros
        state.averages = np.pad(state.averages, [(0, 0), (0, 1)])[:, kept]
        vars(model.optimizer.state_for(parameters)).update(vars(state))
        if loss:
            model.loss = compiled.loss
        if CUSTOM not in record(model.metrics):
            model.metrics = compiled.metrics

    return [(resume,)]


def _optimizer(settings: Any, present: Any) -> Optimizer | None:
    """A new one with these settings, or None if it is of a class that the model does not have."""
    kind = field(settings, "kind", str)
    if kind == f"{type(present).__name__} of your own":
        optimizer: Optimizer = copy(present)
        vars(optimizer).update(clipvalue=None, clipnorm=None, global_clipnorm=None)
    elif kind.endswith(" of your own"):
        return None
    else:
        optimizer = optimizers.get(kind)
    for name in settings.keys() - {"kind"}:  # one that came after the file keeps its default
        if name not in _settings(optimizer):
            raise ValueError(f"the optimizer's setting {name!r:.40} is unknown")
        if type(settings[name]) is int:
            floats([settings[name]], name)
        setattr(optimizer, name, field(settings, name, float, int, bool, None))
    return optimizer


def _state(entries: Any, optimizer: Optimizer, count: int) -> OptimizerState:
    entries = {"dropout_key": None, "rows_seen": 0} | entries
    rows = field(entries, "averages", list)  # empty if it was saved before it had weights
    averages = [floats([0] * count if row == [] else row, "averages", count) for row in rows]
    if len(averages) != optimizer.average_count:
        raise ValueError(f"{optimizer} needs {optimizer.average_count} lists of averages")
    state = OptimizerState(
        np.reshape(averages, (len(averages), count)),
        floats(field(entries, "clocks", list), "clocks", optimizer.clock_count),
        seed=checked_seed(field(entries, "seed", int, None)),
        dropout_key=field(entries, "dropout_key", int, None),
        rows_seen=field(entries, "rows_seen", int),
    )
    sound = all(0 <= n < 2**51 for n in (state.dropout_key or 0, state.rows_seen))
    if squares := _SQUARES.get(type(optimizer)):
        sound &= bool((state.averages[squares] >= 0).all())
        sound &= all(0 <= x <= 1 for x in state.clocks)
    if not sound:
        raise ValueError("the optimizer's state is out of range")
    if (position := field(entries, "shuffler", dict, None)) is not None:
        state.shuffler = np.random.Generator(np.random.PCG64(0))
        try:
            state.shuffler.bit_generator.state = position
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"the shuffler's state is damaged ({error!r})") from None
    return state
