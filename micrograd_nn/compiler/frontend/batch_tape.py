"""Rows of data in a trace. One row stands for all, and a sum over them is one node.

That node's derivative with respect to each Value that the rows share is another such sum, so
calculus needs to know nothing about rows.

>>> w = Value(2.0)
>>> with BatchTape() as rows:
...     x = rows.row_of(np.ones(1000))
...     (derivative,) = view.op(e := rows.sum(w * x, 1000)).partials(e, w)
>>> rows.sums[derivative].term is x
True
"""

import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import chain
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...arrays.array import from_values, wrapped
from ...calculus.derivatives import pullback, total
from ...calculus.steep import with_nans
from ...calculus.transforms import is_differentiating
from ...core.clock import listener
from ...core.operation import Op
from ...core.origin import user_line
from ...engine import Value
from ...graph import lookup, tape, view, walks
from ...graph.tape import InputValue
from .effect_log import Descent, EffectLog, Postponed, State
from .places import Place

VMAP, STEPS = "vmap", "steps"  # beside the places of arguments, the things that can be unrolled
# And the two ways to trace arrays, of which a trace may give up either for the other.
WHOLE, ELEMENTS = "whole", "elements"
SMALL = "small"  # giving this up keeps only the large arrays whole
LOOPS = "loops"  # giving this up makes even a tiny vmap a pass over rows
MANY_NUMBERS = 1000  # in an array that is worth keeping whole
_PER_DATUM, _PER_WEIGHT = 5, 20  # the operations that an unrolled element leads to, at a guess
_MANY_WEIGHTS = 1000  # for fewer, an optimizer's step is quicker traced than on arrays


class Unroll(BaseException):
    """The code needs every row of these sources, so it must be traced again with them in full."""

    def __init__(self, sources: Iterable[Hashable], line: str, size: int) -> None:
        self.sources, self.line = set(sources), line
        self.size = size  # about how many operations that would take


class Table(NamedTuple):
    """An argument, by its place, or a fixed array; and the placeholders for one row of it."""

    source: Any
    columns: list[Value]


class _OverRows(Op):
    """The rule of one sum. It is no primitive, as none of it is the user's code."""


def _zero(*_: float) -> float:
    return 0.0


_LAST_SUM = _OverRows("sum", _zero, lambda *_: listener().unroll())


class Gather(NamedTuple):
    table: int
    picks: int
    inputs: list[Value]


class Sum(NamedTuple):
    term: Value
    rows: int


class _Step(NamedTuple):
    weights: Sequence[Value]
    numbers: list[Any]
    descent: Descent
    moved: Value  # it stands for all the new weights, so that any use of one shows
    since: int  # how many nodes there were


class BatchTape(EffectLog):
    keeps_arrays = False

    def __init__(self, leaves: Sequence[Any] = (), unrolled: Iterable[Hashable] = ()) -> None:
        super().__init__()
        self.leaves, self.unrolled = leaves, frozenset(unrolled)
        self.gathers: list[Gather] = []
        self.arguments: dict[int, tuple[int, Any, Any]] = {}  # by stand-in: place, numbers, itself
        self.row_tables: list[Table] = []
        self.sums: dict[Value, Sum] = {}
        self.depth = 0  # of calls of vmap's functions
        self._per_row: set[Value] = set()
        self._sorted = 0  # so many nodes are known to be in that set or not
        self._unroll: Unroll | None = None
        self.postponed: list[_Step] = []

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        try:
            super().__exit__(kind, error, traceback)
        finally:
            if self._unroll:  # NumPy may have swapped it for another error
                raise self._unroll from None

    def unroll(self, sources: Iterable[Hashable] | None = None, rows: int = 0) -> NoReturn:
        """Give up on these sources, or on all."""
        if sources is None:
            sources = [VMAP, *(t.source for t in self.row_tables if isinstance(t.source, int))]
        size = sum(not isinstance(node, InputValue) for node in self.per_row()) * rows
        self._unroll = self._unroll or Unroll(sources, user_line(sys._getframe()), size)
        raise self._unroll

    def whole(self, arrays: Sequence[Any]) -> Any:
        """The code is about to work on these arrays. If that is much work, keep them whole."""
        sizes = [x.size for x in arrays]
        pairs = prod(sizes[:2]) if any(x.ndim > 1 for x in arrays) else 0  # as in a matrix product
        if WHOLE not in self.unrolled and max(*sizes, pairs // 20) >= MANY_NUMBERS:
            self.unroll([ELEMENTS])
        for x in (x for x in arrays if x.dtype == object and x.size >= MANY_NUMBERS):
            is_weight = isinstance(first := x.flat[0], Value) and not self.is_local(first)
            is_weight &= not isinstance(first, InputValue)
            self.reserve(x.size * (_PER_WEIGHT if is_weight else _PER_DATUM))

    def reserve(self, operations: int) -> None:
        """Stop before work that would take too long to trace, with nothing left to unroll."""
        if (size := len(self.nodes) + operations) > tape.MAX_OPERATIONS:
            self._unroll = self._unroll or Unroll([], user_line(sys._getframe()), size)
            raise self._unroll

    def row_of(self, numbers: np.ndarray, place: int | None = None, types: Any = ()) -> Any:
        """Placeholders for any one row of a fixed array, or of the argument at `place`.

        `types` are those of its numbers in plain code, if that does not have an array.
        """
        columns: list[Value] = list(map(InputValue, np.ravel(numbers[-1]).astype(float).tolist()))
        self.row_tables.append(Table(numbers if place is None else place, columns))
        self._per_row.update(columns)
        self.declare(columns, types or [numbers.dtype.type])
        row = [x != 0 if numbers.dtype == bool else x * 1.0 for x in columns]
        return from_values(row, numbers.shape[1:]) if numbers.ndim > 1 else row[0]

    def gather(self, place: int, key: Any) -> Any:
        """The rows of one argument that another picks, or None. Each call looks them up first."""
        index, picks, _ = self.arguments.get(id(key), (None, None, None))
        if index is None or np.asarray(picks).dtype.kind not in "iu" or type(picks) is tuple:
            return None
        numbers = self.leaves[place][picks]
        inputs: list[Value] = list(map(InputValue, np.ravel(numbers).astype(float).tolist()))
        self.gathers.append(Gather(place, index, inputs))
        self.declare(inputs, [numbers.dtype.type])
        items = [x != 0 if numbers.dtype == bool else x for x in inputs]
        return wrapped(from_values(items, np.shape(numbers)))

    def postpone(self, weights: Sequence[Value], rate: Any, descent: Descent) -> bool:
        is_fresh = max(map(view.created, weights)) > self._start
        if len(weights) < _MANY_WEIGHTS or STEPS in self.unrolled or is_fresh:
            return False
        if not self._data.keys().isdisjoint(weights) or view.rules(weights) != {None}:
            return False
        self._note_effect()
        self.kept += [Place(vars(descent.state), name) for name in ("averages", "clocks")]
        numbers = [*map(self._gradient, weights), self.current(rate)]
        moved = InputValue(0.0)
        self.postponed.append(_Step(weights, numbers, descent, moved, len(self.nodes)))
        self._assign(weights, moved, moved)
        return True

    def changes(self, results: Sequence[Any] = ()) -> tuple[State, list[Any]]:
        """Code that goes on to use a postponed step's weights must be traced again, with it."""
        for step in self.postponed:
            if any(self._data[w] is not step.moved for w in step.weights):
                self.unroll([STEPS])
            self._data.update(zip(step.weights, step.weights, strict=True))
        (state, numbers), steps = super().changes(), []
        start = len(numbers) - len(state.data) - len(state.grads)
        for step in self.postponed:
            first = start + list(map(id, state.data)).index(id(step.weights[0]))
            steps.append(Postponed(slice(first, first + len(step.weights)), step.descent))
            numbers += step.numbers
        for step in self.postponed:
            used = chain(results, numbers, *map(view.sources, self.nodes[step.since :]))
            if id(step.moved) in map(id, used):
                self.unroll([STEPS])
        return state._replace(steps=steps), numbers

    def per_row(self) -> set[Value]:
        """The nodes that differ from row to row."""
        for node in self.nodes[self._sorted :]:  # a few at a time, so never copy the set
            if not self._per_row.isdisjoint(view.sources(node)):
                self._per_row.add(node)
        self._sorted = len(self.nodes)
        return self._per_row

    def sum(self, term: Any, rows: int, origin: Value | None = None) -> Any:
        """The sum of a term over the rows. With an `origin`, it has no derivative of its own."""
        if not isinstance(term, Value) or term not in self.per_row():
            return term * float(rows)
        if origin is None:
            shared, since = self._shared(term)
            derivatives = cache(lambda again: self._derivatives(node, shared, since, again))
            rule = _OverRows("sum", _zero, lambda *_: derivatives(is_differentiating()))
        else:
            shared, rule = [origin], _LAST_SUM
        with self.as_recorded():
            node: Value = rule(*shared)
        node._data = node._out = view.data(term) * rows  # an estimate
        self.sums[node] = Sum(term, rows)
        if all(map(self.is_number, shared)):
            self.declare([node], [np.float64])
        return node

    def _derivatives(self, node: Value, shared: list[Value], since: int, again: bool) -> list[Any]:
        term, rows = self.sums[node]
        with self.unwatched():
            terms = pullback(term, shared, 1.0, True, since)
            each: Sequence[Any] = [total(terms.get(x, [])) for x in shared]
            if again:
                each = with_nans(term, shared, each)
            # Finding what each depends on takes time, so wait until someone will ask.
            return [self.sum(x, rows, None if again else node) for x in each]

    def _shared(self, term: Value) -> tuple[list[Value], int]:
        """The shared Values that go straight into a row's term, and when that term was begun."""

        def is_inside(node: Value) -> bool:
            return node in self._per_row or lookup.is_vector(node)

        nodes = walks.upstream([term], lambda node: view.sources(node) if is_inside(node) else ())
        shared = sorted((node for node in nodes if not is_inside(node)), key=view.created)
        return shared[::-1] or [InputValue(0.0)], min(map(view.created, filter(is_inside, nodes)))
