"""One attempt to trace a jitted call, with stand-ins for its arguments and for its state.

>>> attempt = Attempt(lambda x: (x[0] + x[1], x), ({0: [0.0, 0.0]}, {}), Hints(), unrolled=set())
>>> attempt.executable.compile()
>>> attempt.error, attempt.executable.run([[2, 3]])
(None, (5.0, [2.0, 3.0]))
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count, islice
from math import prod
from operator import is_
from typing import Any

import numpy as np

from ...arrays.advice import with_advice
from ...arrays.array import from_values
from ...core import containers
from ...core.origin import is_library, locate, unwrapped
from ...engine import Value
from ...graph import view
from ...graph.tape import Fresh, TraceError
from . import batch_tape, unusual
from .batch_tape import ELEMENTS, WHOLE, BatchTape, Unroll
from .batched import Batched
from .ending import ending_of
from .executable import Call, Executable
from .guards.monitor import Monitor, Unguarded
from .places import is_numeric
from .results import Results
from .signature import Arguments, Hints, describe, is_input, replaced, types_in, values_of
from .tensors.tape import TensorTape
from .trace import Trace

_SAMPLE = 5000  # nodes
_TALL, _NARROW = 1000, 16  # rows and columns
MANY_ROWS, _MANY_NUMBERS = 16, 1000  # an array with both is traced for one row, if it can be
KEEPS_STATE = (
    "keeps state between calls that is not a number: it changes `{}`. Return what is to be kept "
    "and store it outside. For an array that changes in place, use an mn.array and its .data."
)


def large_arrays(inputs: dict[int, Any]) -> list[Any]:
    return [
        x for x in inputs.values() if getattr(x, "ndim", 0) and x.size >= batch_tape.MANY_NUMBERS
    ]


def scalar_shapes(
    inputs: dict[int, Any], unrolled: set[Hashable], rows: int | None
) -> tuple[dict[int, tuple[int, ...]], bool]:
    """Of the leaves that get a placeholder for each number; and whether arrays stay whole.

    That is tried first if any is large. Failing that, a long array is traced for one row. For a
    tall, narrow table the order is the reverse, as one pass over its rows does all the work.
    """
    is_large = ELEMENTS in unrolled or any(
        len(x) < _TALL or x.size > _NARROW * len(x) for x in large_arrays(inputs)
    )
    arrays = {i: x for i, x in inputs.items() if type(x) is np.ndarray and i not in unrolled}
    tables = {i: x for i, x in arrays.items() if x.ndim and x.size and x.dtype != object}
    if not (is_whole := is_large and WHOLE not in unrolled):
        long = {len(x) for x in tables.values() if x.size >= _MANY_NUMBERS and len(x) >= MANY_ROWS}
        tables = {i: x for i, x in tables.items() if len(x) in long or len(x) == rows}
    return {i: np.shape(x) for i, x in inputs.items() if i not in tables}, is_whole


class Attempt:
    """It ends with an `error`, with peeks on its `tape`, with changes, or with an `executable`."""

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        hints: Hints,
        unrolled: set[Hashable],
        rows: int | None = None,
    ) -> None:
        self._f, self._arguments = f, arguments
        self.leaves: list[Any] = []
        describe(arguments, self.leaves, hints)
        self.inputs = {i: x for i, x in enumerate(self.leaves) if is_input(x, i, hints)}
        self._shapes, is_whole = scalar_shapes(self.inputs, unrolled, rows)
        self._places = [x for x in (hints.state | hints.moving).values() if is_numeric(x.get())]
        self.fresh = {  # private Values, which take on the numbers of each call's
            i: [Fresh(view.data(x)) for x in own]
            for i, leaf in enumerate(self.leaves)
            if i in hints.fresh and (own := values_of(leaf))
        }
        self.placeholders: dict[int, list[Value]] = {}
        self.tape = (TensorTape if is_whole else BatchTape)(self.leaves, unrolled)
        constants = [x for i, x in enumerate(self.leaves) if i not in self.inputs | self.fresh]
        self.monitor = Monitor((f, *constants), stops=True, inputs=self._places, known=hints.lines)
        self.error: BaseException | None = None
        try:
            with with_advice():
                has_primitives = self.monitor.run(self._trace)
            if not (has_primitives or self.tape.peeks or self.monitor.changes):
                self.executable = Executable(self.call)
        except (Exception, Unroll, Unguarded) as error:
            self.error = error
        except BaseException:
            self.monitor.take_back()
            raise

    def is_step(self) -> bool:
        """Whether it has effects, and leaves no graph that its caller is meant to go on with."""
        results = [x for x in self.call.results.numbers if isinstance(x, Value)]
        has_graph = self.call.results.tables or not all(map(self.tape.is_number, results))
        has_effects = any(self.call.changes) or bool(self.tape.kept)
        return self.tape.after_backward > 0 or (has_effects and not has_graph)

    def fits(self, old: Any, new: Any) -> bool:
        """Whether what the code has put in a place can be stored as what was there before."""
        if not is_numeric(new, self.tape.is_number) or type(new) is Batched:
            return False
        return (type(old) is list) == (type(new) is list) and _shape(old) == _shape(new)

    def _trace(self) -> bool:
        numbers = [np.asarray(self.leaves[i], float).ravel().tolist() for i in self._shapes]
        run = Trace(self._body, [x for own in numbers for x in own], (), lambda: self.tape)
        if run.has_primitives:  # which are the user's code too
            self.executable = Executable(self.call)
        return run.has_primitives

    def _body(self, inputs: list[Value]) -> list[Any]:
        tape, supply, at = self.tape, iter(inputs), count()
        self.placeholders = {i: list(islice(supply, prod(x))) for i, x in self._shapes.items()}
        args, kwargs = given = replaced(self._arguments, lambda x: self._stand_in(next(at), x))
        before = _contents(given)
        results = self._with_state(partial(self._f, *args.values(), **kwargs))
        if not _still_holds(given, before):
            raise TraceError(
                f"{_title(self._f)} changes an argument in place, and compiled code would leave "
                "the caller's as it was. Change a copy and return that, or keep the numbers "
                "outside the function."
            )
        results.numbers[:] = map(tape.current, results.numbers)
        self.scale = _usual_size(tape.nodes)
        ending, plain = ending_of(tape), unusual.PlainNumbers(tape)
        watched = plain.watched(before=ending[0] if ending else None)
        changes, numbers = tape.changes([*results.numbers, *watched, *tape.watched])
        if any(type(x) is Fresh for x in changes.data):
            raise TraceError("These Values are weights, so they must stay the same.")
        outputs = [*results.numbers, *numbers]
        self.call = Call(
            tape, self._shapes, inputs, results, changes, outputs, watched, ending, plain
        )
        if tape.row_tables and not tape.per_row().isdisjoint(outputs):
            tape.unroll()
        return outputs

    def _stand_in(self, i: int, leaf: Any) -> Any:
        tape, items = self.tape, self.fresh.get(i) or self.placeholders.get(i)
        if not (items or i in self.inputs):
            return leaf
        if items is None and isinstance(tape, TensorTape):
            return tape.source(i, leaf)
        tape.has_arrays |= isinstance(leaf, np.ndarray)
        if items is None:
            table = Batched(tape, tape.row_of(leaf, i), len(leaf), {i})
            table.place = i
            return table
        if i in self.inputs:
            tape.declare(items, types_in(leaf))
        if getattr(leaf, "dtype", None) == "bool":
            items = [x != 0 for x in items]
        if isinstance(leaf, np.ndarray):
            new = from_values(items, leaf.shape)[()]
        else:
            new = type(leaf)(items) if type(leaf) in (list, tuple) else items[0]
        if i in self.inputs:
            tape.arguments[id(new)] = i, leaf, new
        return new

    def _with_state(self, f: Callable[[], Any]) -> Results:
        """Call f with placeholders in the places of its state, and log what it leaves there."""
        originals, given = [place.get() for place in self._places], []
        try:
            for place, old in zip(self._places, originals, strict=True):
                loaded = self.tape.load_place(place)
                given.append(list(loaded.flat) if type(old) is list else loaded)
                place.set(given[-1])
            before = _contents(given)
            results = Results(f(), self.tape.is_number, self.tape.types)
            after = [place.get() for place in self._places]
            for place, old, x, new in zip(self._places, originals, given, after, strict=True):
                if new is not x:
                    if not self.fits(old, new):
                        raise TraceError(f"{_title(self._f)} {KEEPS_STATE.format(place.key)}")
                    self.tape.store_place(place, new)
            containers = [id(x) for x in after if _shape(x)]  # each place will get one of its own
            if not _still_holds(given, before) or len(set(containers)) < len(containers):
                raise TraceError(f"{_title(self._f)} {KEEPS_STATE.format('a list or array')}")
            return results
        finally:
            for place, old in zip(self._places, originals, strict=True):
                place.set(old)


def _usual_size(nodes: list[Value]) -> float:
    """It sets the size of rounding errors. The very largest, such as a mask's -1e9, would not."""
    sizes = np.abs(list(map(view.data, nodes[:: len(nodes) // _SAMPLE | 1])))
    return float(np.quantile(np.append(0.0, sizes[np.isfinite(sizes)]), 0.9, method="higher"))


def _shape(x: Any) -> tuple[int, ...]:
    return (len(x),) if type(x) is list else getattr(x, "shape", ())


def _contents(tree: Any) -> list[Any]:
    return [x for _, x in containers.leaves(tree)]


def _still_holds(tree: Any, before: list[Any]) -> bool:
    return len(after := _contents(tree)) == len(before) and all(map(is_, before, after))


def _title(f: Any) -> str:
    f = unwrapped(f)
    code = getattr(f, "__code__", None) or getattr(f.__call__, "__code__", None)
    if code and not is_library(code.co_filename):
        return f"The function at {locate(code.co_filename, code.co_firstlineno)}"
    return "The function"
