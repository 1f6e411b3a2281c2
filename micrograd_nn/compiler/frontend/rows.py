"""Compiled code for rows of data: map a function over them, or train on them.

>>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
>>> Mapper(lambda row: [row[0] * row[1]], X)(X).tolist()
[[2.0], [12.0]]
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...calculus import pullback
from ...engine import Value
from ...tracing import Tape, TraceError
from .. import drivers, machine
from ..cache import Recent
from ..plan import Plan, Sums, Workspace
from ..planning import MAX_TILE, Update, plan_outputs, plan_training
from .trace import Body, Trace, collector_paused, trace

Table = NDArray[np.float64]

_WORK_PER_CALL = 200_000_000  # operands between returns to Python, which is when Ctrl-C is heard
_IN_ORDER = np.arange(MAX_TILE, dtype=np.int64)
Built = TypeVar("Built")
_plans: Recent[Any] = Recent(16)


def cached_plan(key: Any, build: Callable[[], Built]) -> Built:
    key = machine.host(), key
    built: Built = _plans.get(key) or _plans.put(key, build())
    return built


def numbers_of(values: Sequence[Value]) -> list[float]:
    return [value._data for value in values]


def _sources(inputs: int, X: Table, y: Table | None) -> dict[str, int]:
    """Addresses for a driver. This is the one check between a caller and raw memory."""
    tables = [X] if y is None else [X, y]
    for table in tables:
        if not (table.dtype == np.float64 and table.flags.c_contiguous and len(table) == len(X)):
            raise ValueError("compiled code needs contiguous float64 tables of one length")
    if sum(table.shape[1] for table in tables) != inputs:
        raise ValueError(f"this code was compiled for rows of {inputs} numbers")
    found = {"X": X.ctypes.data, "X_width": X.shape[1], "y_width": 0}
    return found if y is None else found | {"y": y.ctypes.data, "y_width": y.shape[1]}


def _examples(*tables: Table, extra: Sequence[float] = ()) -> list[list[float]]:
    """The first row and the last."""
    ends = [0, -1][: len(tables[0])]
    return [[*chain.from_iterable(t[end].tolist() for t in tables), *extra] for end in ends]


class Mapper:
    """A function of one row of the tables, compiled to run on many while `trace.holds()`."""

    def __init__(self, body: Body, *tables: Table, last: Trace | None = None) -> None:
        machine.host()
        with collector_paused():
            self.trace = trace(body, _examples(*tables), last=last)
            program = self.trace.program
            self._plan = cached_plan(("map", program.key()), lambda: plan_outputs(program, True))
        self._body, self._captured = body, self.trace.lowering.captured
        self._inputs, self._outputs = program.inputs, len(program.outputs)
        cost = 10 + sum(len(args) for _, args in program.nodes)
        self._rows_per_call = max(MAX_TILE, _WORK_PER_CALL // cost)
        self._idle: list[Workspace] = []

    def __call__(self, X: Table, y: Table | None = None) -> Table:
        """The outputs for each row of X, or of X and y side by side."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self._plan, drivers.MAP)
            space.set(order=_IN_ORDER.ctypes.data, out_width=self._outputs)
        out = np.empty((len(X), self._outputs))
        space.work[self._plan.captured] = numbers_of(self._captured)
        space.set(out=out.ctypes.data, **_sources(self._inputs, X, y))
        for start in range(0, len(X), self._rows_per_call):
            space.set(start=start, stop=min(start + self._rows_per_call, len(X)))
            space.run()
        self._idle.append(space)
        return out


class Trainer:
    """Gradient descent in machine code. `body` gives a row's loss, and then its metrics.

    Weights and the optimizer's state live in `space.work` while it runs. Unless `guarded`, the
    chain rule uses plain products: faster, and the same unless the result is nan.
    """

    def __init__(
        self,
        body: Body,
        parameters: list[Value],
        update: Update,
        data: tuple[Table, Table],
        batch: int,
        guarded: bool,
    ) -> None:
        machine.host()
        X, y = self._data = data
        gradient = cache(partial(_add_gradient, parameters))
        with collector_paused():
            examples = _examples(X, y, extra=[1.0])
            self.trace = trace(lambda row: body(row[:-1]), examples, parameters, finish=gradient)
            traced, self._count = self.trace, len(parameters)
            outside = traced.graph.outside
            if old := [v for v in outside[self._count :] if v._inputs]:
                raise TraceError(
                    f"The model uses {old[0]!r}, which was computed before the call. "
                    "Compute it inside __call__, or detach() it."
                )
            # A nan could get lost in a derivative that the model itself takes.
            self.guarded = guarded or traced.takes_derivatives
            key: Any = traced.graph.key, update.key, min(batch, MAX_TILE), self.guarded
            if traced.has_primitives:  # their rules can change, and can read Values of their own
                key += *map(tuple, gradient(traced)), traced.program.key()
                outside = traced.lowering.captured

            def build() -> tuple[Plan, list[int]]:
                job = self._count, gradient(traced), update, batch, self.guarded
                place = dict(zip(outside, count()))
                places = list(map(place.__getitem__, traced.lowering.captured))
                return plan_training(traced.program, *job), places

            plan, places = cached_plan(key, build)
            self._captured = list(map(outside.__getitem__, places))
        self.space, self.logged = Workspace(plan, drivers.TRAIN), len(traced.results)
        self.space.set(rows=len(X), batch=batch, logged=self.logged)
        self.space.set(**_sources(len(traced.inputs) - 1, X, y))
        self.state = self.space.work[: plan.state]
        self.shared = self.space.work[plan.shared : plan.shared + update.shared]
        self.sums = self.space.work[plan.sums : plan.sums + self.logged]  # of this epoch so far
        # One row of addresses for the weights, and one for each of the optimizer's memories.
        self.places = np.add.outer(plan.arrays[1:], plan.captured[: self._count])

    def is_finite(self) -> bool:
        """Whether the weights, their gradients, the optimizer's state and the loss all are."""
        plan = self.space.plan
        parts = self.state[: self._count], self.state[plan.arrays[0] : plan.sums + 1]
        return all(np.isfinite(part).all() for part in parts)

    def read_values(self) -> None:
        self.space.work[self.space.plan.captured] = numbers_of(self._captured)

    def advance(self, order: NDArray[np.int64], log: Table, start: int, stop: int) -> int:
        """Train until at least `stop` rows are done, counting on through the epochs of `log`.

        `order` has the rows' numbers: for each epoch, or once for all. It gives the count reached.
        """
        rows = len(self._data[0])
        assert order.shape in ((rows,), (len(log), rows)) and order.dtype == np.int64
        assert order.flags.c_contiguous and log.shape[1] == self.logged
        assert 0 <= start < stop <= len(log) * rows
        self.space.set(order=order.ctypes.data, order_step=rows * (order.ndim - 1))
        self.space.set(epoch=start // rows, start=start % rows, stop=stop, log=log.ctypes.data)
        self.space.run()
        return self.space.get("epoch") * rows + self.space.get("start")


def _add_gradient(parameters: list[Value], traced: Trace) -> Sums:
    """Add the gradient to a traced loss. The last input is the row's share of its batch."""
    loss, share = traced.results[0], traced.inputs[-1]
    with np.errstate(all="ignore"), Tape() as tape:
        terms = (
            pullback(loss, parameters, share, True, share._birth) if isinstance(loss, Value) else {}
        )
        present = share != 0
    each = [terms.get(parameter, ()) for parameter in parameters]
    each += [[result, present] for result in traced.results]
    targets = np.repeat(np.arange(len(each)), np.array(list(map(len, each))) // 2).tolist()
    factors = traced.lowering.add(list(chain.from_iterable(each)), tape.nodes)
    return targets, factors[::2], factors[1::2]
