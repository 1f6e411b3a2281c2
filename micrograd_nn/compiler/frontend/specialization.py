"""A function traced and compiled for one form of its arguments.

>>> tracer = Tracer(lambda x: (x[0] + x[1], x), ({0: [0.0, 0.0]}, {}), fixed=set())
>>> tracer.compiled().executable.run([[2, 3]])
(5.0, array([2., 3.]))
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count, islice
from math import prod
from operator import is_
from typing import Any, NamedTuple, cast

import numpy as np

from ...arrays.array import from_values, objects
from ...core import clock, containers
from ...core.origin import is_library, locate
from ...engine import Value
from ...graph import tape, view, walks
from ...graph.tape import TraceError
from .batch_tape import STEPS, VMAP, BatchTape, Unroll
from .batched import Batched
from .executable import Call, Executable, interpret
from .guards.guard import Guard
from .guards.monitor import UNLIKE
from .results import Results
from .signature import Fixed, describe, form_of, is_whole, replaced
from .trace import Trace, trace

Arguments = tuple[dict[int, Any], dict[str, Any]]  # by position, and by keyword

_MANY_ROWS, _MANY_NUMBERS = 16, 1000  # an array with both is traced for one row, if it can be
_RETRY_NUMBERS = 100_000  # with more, unrolling to see whether an error goes away takes too long


class Specialization(NamedTuple):
    holds: Callable[[], bool]
    executable: Executable
    doubt: str  # why every call must be traced, if it must


class Tracer:
    """Whole numbers at the `fixed` places among the leaves are built in. It may add to those."""

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        fixed: set[int],
    ) -> None:
        self._f, self._arguments = f, arguments
        self._leaves: list[Any] = []
        describe(arguments, self._leaves, ())
        self.fixed = set(fixed)
        self._unrolled: set[Hashable] = set()
        self.objection = ""  # why what looks like a step was not taken for one
        self._traced: Trace | None = None
        self._executable: Executable | None = None

    def is_step(self) -> bool:
        """Whether the call changes Values and returns no graph, so machine code can stand in."""
        try:
            self._traced = self._trace()
        except Exception as error:  # plain Python will do the work, or raise the error itself
            if isinstance(error, TraceError) and self._tape.effects:
                self.objection = str(error)
            return False
        results = [x for x in self._call.results.numbers if isinstance(x, Value)]
        sources = walks.upstream(results, view.differentiable)
        has_graph = any(not (view.op(x) or isinstance(x, tape.Given)) for x in sources)
        if self._call.changes.data and has_graph:
            self.objection = f"{_title(self._f)} returns a Value, and not its .data."
        return any(self._call.changes) and not (has_graph or self._call.results.tables)

    def compiled(self) -> Specialization:
        traced = self._traced or self._trace()
        self._finish_guard(traced.guard)
        executable = self._executable or Executable(self._call)
        executable.compile()
        return Specialization(
            bool if traced.doubt else traced.guard.holds, executable, traced.doubt
        )

    def interpreted(self) -> Any:
        """The call's result from its own trace, with no machine code."""
        self._unrolled = self._everything()
        self._trace()
        return interpret(self._call)

    def _everything(self) -> set[Hashable]:
        return {VMAP, STEPS, *range(len(self._leaves))}

    def _trace(self) -> Trace:
        """Keep rows and whole numbers open, unless the code turns out to need them one by one."""
        first: Exception | None = None
        while True:
            try:
                self._compare(traced := self._attempt())
                return traced
            except Unroll as need:
                self._unrolled |= (
                    need.sources if need.sources - self._unrolled else self._everything()
                )
                if max(need.size, sum(map(prod, self._shapes().values()))) > tape.MAX_OPERATIONS:
                    raise TraceError(
                        f"{need.line} needs the rows of an array one by one, which would take "
                        f"over {tape.MAX_OPERATIONS:,} operations. Treat the rows alike, as with "
                        "mn.vmap, and then use .sum() or .mean(), or return the array."
                    ) from None
            except Exception as error:
                if self._tape.postponed:
                    self._unrolled.add(STEPS)
                    continue
                sizes = (x.size for x in self._leaves if isinstance(x, np.ndarray))
                if self._tape.row_tables and sum(sizes) <= _RETRY_NUMBERS:
                    self._unrolled = self._everything()
                    continue
                first = first or error
                if not (isinstance(error, (TypeError, IndexError)) and (more := self._suspects())):
                    raise (first if isinstance(error, TraceError) else error) from error.__cause__
                self.fixed |= more

    def _suspects(self) -> set[int]:
        """The whole numbers that may have been meant as counts or indices, and shape the graph."""
        whole = {i for i, x in enumerate(self._leaves) if is_whole(x) and self._is_open(i)}
        if self._tape.culprit is None:
            return whole
        used = set(walks.upstream([self._tape.culprit]))
        return {i for i in whole if not used.isdisjoint(self._placeholders.get(i, used))}

    def _is_open(self, i: int) -> bool:
        return not isinstance(form_of(self._leaves[i], i in self.fixed), Fixed)

    def _shapes(self) -> dict[int, tuple[int, ...]]:
        """Of the leaves that get a placeholder for each number. The other open ones go by rows."""
        leaves = {i: x for i, x in enumerate(self._leaves) if self._is_open(i)}
        tables = {
            i: x
            for i, x in leaves.items()
            if isinstance(x, np.ndarray)
            and x.ndim
            and x.dtype != object
            and i not in self._unrolled
        }
        lengths = {len(x) for x in tables.values() if x.size >= _MANY_NUMBERS}
        by_rows = {
            i for i, x in tables.items() if len(x) >= _MANY_ROWS and len(x) in lengths and x.size
        }
        return {i: np.shape(x) for i, x in leaves.items() if i not in by_rows}

    def _attempt(self) -> Trace:
        leaves, shapes = self._leaves, self._shapes()
        example = [x for i in shapes for x in np.asarray(leaves[i], float).ravel().tolist()]
        root = self._f, *(x for i, x in enumerate(leaves) if not self._is_open(i))
        self._tape, self._executable = BatchTape(), None
        return trace(
            partial(self._body, shapes),
            [example],
            tape=partial(BatchTape, leaves, self._unrolled),
            root=root,
            for_rows=False,
            finish=self._lower,
        )

    def _lower(self, _: Trace) -> None:
        self._executable = Executable(self._call)

    def _body(self, shapes: dict[int, tuple[int, ...]], inputs: list[Value]) -> list[Any]:
        self._tape = own = cast(BatchTape, clock.listener())
        supply, places = iter(inputs), count()
        self._placeholders = {i: list(islice(supply, prod(shape))) for i, shape in shapes.items()}

        def stand_in(leaf: Any) -> Any:
            if (i := next(places)) not in shapes:
                if not self._is_open(i):
                    return leaf
                table = Batched(own, own.row_of(leaf, i), len(leaf), {i})
                table.place = i
                return table
            items = self._placeholders[i]
            if getattr(leaf, "dtype", None) == "bool":
                items = [x != 0 for x in items]
            if not shapes[i]:
                own.arguments[id(items[0])] = i, leaf, items[0]
                return items[0]
            new = (
                from_values(items, shapes[i]) if isinstance(leaf, np.ndarray) else type(leaf)(items)
            )
            own.arguments[id(new)] = i, leaf, new
            return new

        args, kwargs = given = replaced(self._arguments, stand_in)
        before = _contents(given)
        results = Results(self._f(*args.values(), **kwargs))
        if len(after := _contents(given)) != len(before) or not all(map(is_, before, after)):
            raise TraceError(
                f"{_title(self._f)} changes an argument in place, and compiled code would leave "
                "the caller's as it was. Change a copy and return that, or keep the numbers in "
                "an mn.array outside the function and assign its .data."
            )
        results.numbers[:] = map(own.current, results.numbers)
        changes, numbers = own.changes(results.numbers)
        self._call = Call(own, shapes, inputs, results, changes, [*results.numbers, *numbers])
        cells = [x for table in results.tables for x in objects(table.cell).flat]
        if own.row_tables and not own.per_row().isdisjoint(self._call.outputs):
            own.unroll()
        return [*self._call.outputs, *cells]

    def _finish_guard(self, guard: Guard) -> None:
        journal = self._call.tape
        for owner, name in journal.needs()[0].attributes + self._call.changes.attributes:
            guard.forget(vars(owner), name)
        for owner, name in journal.built_in:
            guard.add_name(vars(owner), name)

    def _compare(self, traced: Trace) -> None:
        """Refuse code that treats a Value and its number differently."""
        journal = self._call.tape
        if traced.giveaway:  # the two ways may agree on this call, and not on the next
            raise TraceError(traced.giveaway)
        if traced.doubt or not traced.ran_users_code or journal.effects or journal.row_tables:
            return
        expected, scale = np.array(view.plain(traced.results)), traced.largest()

        def on_numbers(factor: float) -> Any:
            places = count()

            def copy(leaf: Any) -> Any:
                if not self._is_open(next(places)) or is_whole(leaf):
                    return leaf.copy() if isinstance(leaf, np.ndarray) and is_whole(leaf) else leaf
                numbers = np.asarray(leaf, float) * factor
                return type(leaf)(numbers.tolist()) if type(leaf) in (list, tuple) else numbers

            args, kwargs = replaced(self._arguments, copy)
            return np.array(view.plain(Results(self._f(*args.values(), **kwargs)).numbers))

        def near(a: Any, b: Any) -> bool:
            return bool(np.allclose(a, b, 1e-4, 1e-10 * scale, equal_nan=True))

        try:
            with np.errstate(all="ignore"):
                found = on_numbers(1.0)
                # Where rounding decides the result, as in chaos, a difference proves nothing.
                differs = not near(found, expected) and near(found, on_numbers(1 + 1e-15))
        except Exception:  # it is written for Values, as `x.relu()` is
            return
        if differs:
            raise TraceError(f"{_title(self._f)} {UNLIKE}")


def _contents(arguments: Any) -> list[Any]:
    return [x for _, x in containers.leaves(arguments)]


def _title(f: Any) -> str:
    while isinstance(f, partial):  # such as grad(f)
        f = next(filter(callable, f.args), f.func)
    code = getattr(f, "__code__", None) or getattr(f.__call__, "__code__", None)
    if code and not is_library(code.co_filename):
        return f"The function at {locate(code.co_filename, code.co_firstlineno)}"
    return "The function"
