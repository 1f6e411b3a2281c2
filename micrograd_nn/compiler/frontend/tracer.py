"""Trace one call of a jitted function, and trace it again until it is clear what its inputs are.

>>> tracer = Tracer(lambda x: (x[0] + x[1], x), ({0: [0.0, 0.0]}, {}), Hints())
>>> tracer.trace()
>>> tracer.executable.compile()
>>> tracer.executable.run([[2, 3]])
(5.0, [2.0, 3.0])
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count, islice
from math import prod
from operator import is_
from traceback import walk_tb
from typing import Any

import numpy as np

from ...arrays.advice import with_advice
from ...arrays.array import from_values, values_in
from ...core import containers
from ...core.origin import is_library, locate
from ...engine import Value
from ...graph import tape, view, walks
from ...graph.tape import Fresh, Given, TraceError
from . import batch_tape, unusual
from .batch_tape import ELEMENTS, STEPS, VMAP, WHOLE, BatchTape, Unroll
from .batched import Batched
from .executable import Call, Executable
from .guards.guard import Change
from .guards.monitor import Monitor, Unguarded
from .places import MISSING, is_numeric
from .results import Results
from .signature import (
    Hints,
    Static,
    describe,
    is_integer,
    replaced,
    signature_of,
    types_in,
    values_of,
)
from .tensors.tape import TensorTape
from .trace import SECOND_CHANCES, Trace

Arguments = tuple[dict[int, Any], dict[str, Any]]  # by position, and by keyword

MANY_ROWS, _MANY_NUMBERS = 16, 1000  # an array with both is traced for one row, if it can be
_RETRY_NUMBERS = 100_000  # with more, unrolling to see whether an error goes away takes too long
_INDEXES = (
    "indexes a list by an argument, so each new index is compiled anew or runs as Python. "
    "Write mn.take(items, index), or pass in the item itself."
)
_KEEPS_STATE = (
    "keeps state between calls that is not a number: it changes `{}`. Return what is to be kept "
    "and store it outside. For an array that changes in place, use an mn.array and its .data."
)


class Interpret(Exception):
    """This call is to run as Python. The message says why, if that is worth a warning."""


class Tracer:
    """It adds what it learns to the `hints`. Arrays with `rows` rows are traced for one row."""

    def __init__(
        self, f: Callable[..., Any], arguments: Arguments, hints: Hints, rows: int | None = None
    ) -> None:
        self._f, self._arguments, self._hints, self._rows = f, arguments, hints, rows
        self.leaves: list[Any] = []
        describe(arguments, self.leaves, hints)
        self._unrolled: set[Hashable] = set()
        self._needs_elements = ""  # the line at which arrays could not stay whole
        self._failed_whole = self._stays_whole = False
        self.advice: list[str] = []  # on lines that compile, but for each new argument anew
        self.tape = BatchTape()

    def trace(self) -> None:
        """Set `call`, `executable` and `guard`, or raise TraceError or Interpret."""
        static, chances = dict(self._hints.static), SECOND_CHANCES
        while True:
            monitor, error = self._attempt()
            problems = [*self._peeks(), *monitor.errors()]
            if isinstance(error, TraceError) and not any(str(error) == x for x in problems):
                problems.append(" ".join([str(error), *getattr(error, "__notes__", ())]))
            by_chance = chances > 0 and monitor.drew_by_chance()
            chances -= by_chance
            changes = [x for x in monitor.changes if not self._is_state(x)]
            is_settled = len(changes) == len(monitor.changes) and not self._new_constants
            monitor.take_back(draws=not by_chance)
            if isinstance(error, Interpret):  # a layer has yet to make its weights
                raise error
            if isinstance(error, Unroll):
                self._unroll(error)
            elif (
                is_settled and not by_chance and not ((error or problems) and self._retreat(error))
            ):
                break
        if isinstance(error, Exception) or problems:
            self._hints.static = static
        self._judge(monitor, error, problems, changes)
        self.guard = monitor.reach.guard
        for place in self.tape.needs()[0].places + self.call.changes.places:
            self.guard.forget(*place)
        for place in self.tape.built_in:
            self.guard.add_name(*place)

    def _judge(
        self, monitor: Monitor, error: Any, problems: list[str], changes: list[Change]
    ) -> None:
        """A name that gets its first meaning, as in a cache, needs only one run of plain Python."""
        for change in changes:
            if not change.place or is_numeric(change.old) or values_in(change.old):
                problems.append(f"{monitor.where(change.name)} {_KEEPS_STATE.format(change.name)}")
        if problems:
            lines = list(dict.fromkeys([*problems, *self.advice]))
            many = f"{len(lines)} lines keep this function from compiling:\n- "
            cause = error.__cause__ if isinstance(error, TraceError) else None
            raise TraceError((many if lines[1:] else "") + "\n- ".join(lines)) from cause
        if reason := monitor.unguarded():
            raise Interpret(
                f"{reason}. jit cannot tell when that changes. Use it outside the function, and "
                "pass it in as an argument."
            )
        if error:
            raise Interpret(f"{_line_of(error)} cannot be traced: {error!r}.")
        if changes:
            self._hints.cause = f"{monitor.where(changes[0].name)} assigns `{changes[0].name}`."
            raise Interpret

    def _peeks(self) -> list[str]:
        """Make constants of the integer arguments that were needed, and list the rest."""
        position = {x: i for i, own in self._placeholders.items() for x in own}
        problems, self._new_constants = [], False
        for (line, how, is_subscript), nodes in self.tape.peeks.items():
            leaves = [x for x in walks.upstream(nodes) if not view.op(x)]
            needed = {
                position.get(x) for x in leaves if isinstance(x, Given) or not self.tape.is_local(x)
            }
            if needed and all(i is not None and is_integer(self.leaves[i]) for i in needed):
                self._hints.static |= dict.fromkeys(needed, line)  # type: ignore[arg-type]
                self._new_constants = True
                self.advice += [f"{line} {_INDEXES}"] * (how == "index" and is_subscript)
            else:
                problems.append(f"{line} {tape.PROBLEMS[how]}.")
        return problems

    def _is_state(self, change: Change) -> bool:
        """A place in which one number replaces another is read and assigned on each call."""
        if change.place and is_numeric(change.old) and self._fits(change.old, change.new):
            self._hints.state[change.place.identity] = change.place
            return True
        return False

    def _fits(self, old: Any, new: Any) -> bool:
        if not is_numeric(new, self.tape.is_number) or type(new) is Batched:
            return False
        return (type(old) is list) == (type(new) is list) and _shape(old) == _shape(new)

    def _unroll(self, need: Unroll) -> None:
        if self.tape.keeps_arrays and WHOLE not in need.sources:  # NumPy needs these integers
            self._hints.static |= dict.fromkeys(need.sources, need.line)  # type: ignore[arg-type]
            self.advice.append(f"{need.line} {_INDEXES}")
            return
        self._unrolled |= need.sources if need.sources - self._unrolled else self._everything()
        if WHOLE in need.sources and not self._needs_elements:
            self._needs_elements = need.line
        if max(need.size, sum(map(prod, self._shapes().values()))) > tape.MAX_OPERATIONS:
            if self._failed_whole and not self._stays_whole:  # that failure is the one to report
                self._unrolled, self._stays_whole = {ELEMENTS}, True
                return
            raise TraceError(
                f"{self._needs_elements or need.line} needs the rows or elements of an array one "
                f"by one, which would take over {tape.MAX_OPERATIONS:,} operations. Work on whole "
                "arrays, or use mn.vmap and then .sum() or .mean(), or move this line outside."
            ) from None

    def _retreat(self, error: Any) -> bool:
        """After a failure, give up one more thing that was tried for speed, if any is left."""
        hints, leaves = self._hints, dict(enumerate(self.leaves))
        size = sum(x.size for x in self.leaves if isinstance(x, np.ndarray))
        integers = [i for i, x in leaves.items() if is_integer(x) and self._is_input(i)]
        if isinstance(error, Unguarded):
            return False
        if isinstance(self.tape, TensorTape) and not self._stays_whole:
            # Element by element, it would take long to meet the same problem again.
            self._stays_whole = bool(self.tape.peeks) and self.tape.work > _RETRY_NUMBERS / 10
            self._unrolled.update([] if self._stays_whole or self._rows else [WHOLE])
            self._failed_whole = True
            return not self._rows
        if self.tape.postponed and error:
            self._unrolled.add(STEPS)
        elif self.tape.row_tables and size <= _RETRY_NUMBERS:
            self._unrolled = self._everything()
        elif hints.moving or hints.fresh:
            hints.moving, hints.fresh, hints.may_vary = {}, set(), False
        elif (
            isinstance(error, (TypeError, IndexError, AttributeError))
            and integers
            and not self.tape.peeks
        ):
            hints.static |= dict.fromkeys(integers, _line_of(error))
        else:
            return False
        return True

    def _everything(self) -> set[Hashable]:
        return {WHOLE, VMAP, STEPS, *range(len(self.leaves))}

    def _is_input(self, i: int) -> bool:
        """Whether the leaf's plain numbers are inputs of the machine code."""
        is_static = isinstance(signature_of(self.leaves[i], i, self._hints), Static)
        return not (is_static or values_of(self.leaves[i]))

    def _keeps_arrays(self) -> bool:
        """Whether to trace arrays whole, which is tried first if any is large."""
        sizes = (getattr(x, "size", 0) for i, x in enumerate(self.leaves) if self._is_input(i))
        is_large = ELEMENTS in self._unrolled or max(sizes, default=0) >= batch_tape.MANY_NUMBERS
        return WHOLE not in self._unrolled and (is_large or bool(self._rows))

    def _shapes(self) -> dict[int, tuple[int, ...]]:
        """Of the leaves that get a placeholder for each number. The other inputs go by rows."""
        leaves = {i: x for i, x in enumerate(self.leaves) if self._is_input(i)}
        tables = {
            i: x
            for i, x in leaves.items()
            if isinstance(x, np.ndarray)
            and x.ndim
            and x.size
            and x.dtype != object
            and i not in self._unrolled
        }
        lengths = {
            len(x) for x in tables.values() if x.size >= _MANY_NUMBERS and len(x) >= MANY_ROWS
        }
        by_rows = {i for i, x in tables.items() if len(x) in lengths or len(x) == self._rows}
        by_rows = set(tables) if self._keeps_arrays() else by_rows
        return {i: np.shape(x) for i, x in leaves.items() if i not in by_rows}

    def _attempt(self) -> tuple[Monitor, BaseException | None]:
        shapes, hints = self._shapes(), self._hints
        example = [x for i in shapes for x in np.asarray(self.leaves[i], float).ravel().tolist()]
        self._places = [x for x in (hints.state | hints.moving).values() if is_numeric(x.get())]
        self.fresh = {  # private Values, which take on the numbers of each call's
            i: [Fresh(view.data(x)) for x in own]
            for i, leaf in enumerate(self.leaves)
            if i in hints.fresh and (own := values_of(leaf))
        }
        constants = [
            x for i, x in enumerate(self.leaves) if not (self._is_input(i) or i in self.fresh)
        ]
        kind = TensorTape if self._keeps_arrays() else BatchTape
        self.tape, self._placeholders = kind(self.leaves, self._unrolled), dict[int, Any]()
        monitor = Monitor((self._f, *constants), stops=True, inputs=self._places, known=hints.lines)

        def run() -> None:
            self.run = Trace(partial(self._body, shapes), example, (), lambda: self.tape)
            if self.run.has_primitives:  # which are the user's code too
                self.executable = Executable(self.call)

        try:
            with with_advice():
                monitor.run(run)
            hints.lines = monitor.lines if monitor.is_complete() else {}
            if not (self.run.has_primitives or self.tape.peeks or monitor.changes):
                self.executable = Executable(self.call)
        except (Exception, Unroll, Unguarded) as error:
            return monitor, error
        except BaseException:
            monitor.take_back()
            raise
        return monitor, None

    def _body(self, shapes: dict[int, tuple[int, ...]], inputs: list[Value]) -> list[Any]:
        own, supply, positions = self.tape, iter(inputs), count()
        self._placeholders = {i: list(islice(supply, prod(shape))) for i, shape in shapes.items()}
        args, kwargs = given = replaced(
            self._arguments, lambda x: self._stand_in(next(positions), x)
        )
        before = _contents(given)
        results = Results(
            self._with_state(partial(self._f, *args.values(), **kwargs)), own.is_number
        )
        if len(after := _contents(given)) != len(before) or not all(map(is_, before, after)):
            raise TraceError(
                f"{_title(self._f)} changes an argument in place, and compiled code would leave "
                "the caller's as it was. Change a copy and return that, or keep the numbers "
                "outside the function."
            )
        results.numbers[:] = map(own.current, results.numbers)
        watched = unusual.watched(own)
        changes, numbers = own.changes([*results.numbers, *watched])
        if any(type(x) is Fresh for x in changes.data):
            raise TraceError("These Values are weights, so they must stay the same.")
        self.call = Call(
            own, shapes, inputs, results, changes, [*results.numbers, *numbers], watched
        )
        if own.row_tables and not own.per_row().isdisjoint(self.call.outputs):
            own.unroll()
        return self.call.outputs

    def _stand_in(self, i: int, leaf: Any) -> Any:
        own = self.tape
        if not (items := self.fresh.get(i) or self._placeholders.get(i)) and not self._is_input(i):
            return leaf
        if items is None and isinstance(own, TensorTape):
            return own.source(i, leaf)
        own.has_arrays |= isinstance(leaf, np.ndarray)
        if items is None:
            table = Batched(own, own.row_of(leaf, i), len(leaf), {i})
            table.place = i
            return table
        if i not in self.fresh:
            own.declare(items, types_in(leaf))
        if getattr(leaf, "dtype", None) == "bool":
            items = [x != 0 for x in items]
        if isinstance(leaf, np.ndarray):
            new = from_values(items, leaf.shape)[()]
        else:
            new = type(leaf)(items) if type(leaf) in (list, tuple) else items[0]
        own.arguments |= {} if i in self.fresh else {id(new): (i, leaf, new)}
        return new

    def _with_state(self, f: Callable[[], Any]) -> Any:
        """Call f with placeholders in the places of its state, and log what it leaves there."""
        originals = [place.get() for place in self._places]
        try:
            given = [self.tape.load_place(place) for place in self._places]
            given = [
                list(x) if type(old) is list else x for x, old in zip(given, originals, strict=True)
            ]
            contents = _contents(given)
            for place, x in zip(self._places, given, strict=True):
                place.set(x)
            result = f()
            for place, old, x in zip(self._places, originals, given, strict=True):
                if (new := place.get()) is not x:
                    if new is MISSING or not self._fits(old, new):
                        self.tape.refuse(_KEEPS_STATE.format(place.key))
                    self.tape.store_place(place, new)
            if len(after := _contents(given)) != len(contents) or not all(
                map(is_, contents, after)
            ):
                raise TraceError(f"{_title(self._f)} {_KEEPS_STATE.format('a list or array')}")
            return result
        finally:
            for place, old in zip(self._places, originals, strict=True):
                place.set(old)


def _shape(x: Any) -> tuple[int, ...]:
    return (len(x),) if type(x) is list else getattr(x, "shape", ())


def _contents(arguments: Any) -> list[Any]:
    return [x for _, x in containers.leaves(arguments)]


def _line_of(error: BaseException) -> str:
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    theirs = [place for place in places if not is_library(place[0])]
    return locate(*theirs[-1]) if theirs else "The function"


def _title(f: Any) -> str:
    while isinstance(f, partial):  # such as grad(f)
        f = next(filter(callable, f.args), f.func)
    code = getattr(f, "__code__", None) or getattr(f.__call__, "__code__", None)
    if code and not is_library(code.co_filename):
        return f"The function at {locate(code.co_filename, code.co_firstlineno)}"
    return "The function"
