"""A function compiled for one signature, and the verification run by which plain Python judges it.

>>> from .signature import Hints
>>> (found := Specialization(Attempt(lambda x: 2 * x, ({0: 1.0}, {}), Hints(), set()))).compile()
>>> found.verify([4.0], lambda: 8.0), found.verify([4.0], lambda: 9.0)
((8.0, True), (9.0, False))
"""

import threading
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ...core import containers
from ...core.reals import NUMBERS
from ...engine import Value
from ...graph import view
from ...graph.tape import Fresh
from .batch_tape import ELEMENTS, LOOPS, WHOLE
from .checks import SECONDS_PER_OPERATION, SpotChecks, agree
from .results import learn_types, numbers_of
from .signature import types_in, values_of
from .stand_ins import Attempt
from .state import Snapshot
from .tensors.tape import TensorTape
from .unusual import Unusual

# Held while a step runs or is traced. Plain Python would hold the GIL, so nothing is lost by it.
LOCK = threading.RLock()


class Specialization:
    """`run(leaves)` gives a call's result, or raises an error and changes nothing."""

    run: Callable[[Sequence[Any]], Any]

    def __init__(self, attempt: Attempt) -> None:
        call, tape, self._executable = attempt.call, attempt.tape, attempt.executable
        self.guard = attempt.monitor.reach.guard
        self.holds = self.guard.holds
        self.outline, self._text, self._fresh = call.results.outline, tape.text, attempt.fresh
        self._places = [*call.changes.places, *tape.kept]
        used = [
            *self._executable.captured,
            *tape.needs()[0].grads,
            *call.changes.data,
            *call.changes.grads,
        ]
        self._values = [x for x in dict.fromkeys(used) if type(x) is not Fresh]
        self._used, self._is_step = set(used), any(call.changes) or bool(tape.kept)
        self.is_pure = not (self._is_step or self._fresh)  # any other runs only under the LOCK
        self._stand_ins = [x for own in self._fresh.values() for x in own]
        self._scale = attempt.scale
        self._kind = tape.coarsest_float()
        sources = [attempt.leaves[x] if isinstance(x, int) else x for x, _ in tape.row_tables]
        self.rows = max(map(len, sources), default=0)
        by_row = tape.per_row() if tape.sums or call.results.tables else ()
        operations: float = self.rows * len(by_row)
        # What a trace on fewer rows must give up, to be compiled in the same way.
        self.route = {*tape.unrolled, LOOPS, ELEMENTS if tape.keeps_arrays else WHOLE}
        if isinstance(tape, TensorTape):
            lengths = [shape[0] for origin, shape in tape.sources.values() if type(origin) is int]
            self.rows, self._scale = [0, *lengths][-1], tape.scale()  # data comes after weights
            operations = tape.plain_operations
        self.checks = SpotChecks(operations)
        self.plain_seconds = operations * SECONDS_PER_OPERATION
        self.countdown = self.calls = 0  # of the calls between two that are timed
        self.seconds = np.inf  # the least that one has taken

    def compile(self) -> None:
        self._executable.compile()
        self.run = self._run_step if self._fresh or self._text else self._executable.run

    def _run_step(self, leaves: Sequence[Any]) -> Any:
        result = self._compute(leaves) if self._fresh else self._executable.run(leaves)
        if self._text:
            print(self._text, end="")
        return result

    def _compute(self, leaves: Sequence[Any]) -> Any:
        """The Values among the arguments go in and out by way of those that were traced."""
        given = self._given(leaves)
        is_plain = {Value}.issuperset(map(type, given)) and view.rules(given) <= {None}
        if not (is_plain and len(set(given)) == len(given) and self._used.isdisjoint(given)):
            raise Unusual
        pairs = list(zip(self._stand_ins, given, strict=True))
        for own, x in pairs:
            own._data, own._grad = x._data, x._grad
        result = self._executable.run(leaves)
        for own, x in pairs:
            x._grad = own._grad
        return result

    def _given(self, leaves: Sequence[Any]) -> list[Value]:
        return [x for i in self._fresh for x in values_of(leaves[i])]

    def snapshot(self, leaves: Sequence[Any]) -> Snapshot:
        return Snapshot(self._places, self._values + self._given(leaves))

    def verify(self, leaves: Sequence[Any], plain: Callable[[], Any]) -> tuple[Any, bool]:
        """Run the plain function for real. Give its result, and whether the machine code agreed."""
        began, before = perf_counter(), self.snapshot(leaves)
        try:
            found, predicted = self._compute(leaves), self.snapshot(leaves)
        except Exception as error:
            raise Unusual from error
        finally:
            before.restore()
        real = plain()
        self.plain_seconds = perf_counter() - began
        states = zip(predicted.numbers(), self.snapshot(leaves).numbers(), strict=True)
        agrees = all(self._agree(*pair) for pair in states) and self.holds()
        if agrees and self._same(found, real):
            learn_types(self.outline, real)
        else:
            agrees = agrees and self._is_chaotic(leaves, found)
        self.checks.record(perf_counter() - began)
        return real, agrees

    def _agree(self, found: Any, real: Any) -> bool:
        try:
            return agree(numbers_of(found), numbers_of(real), self._scale, self._kind)
        except (TypeError, ValueError):  # plain Python has left something else there
            return False

    def _same(self, found: Any, real: Any) -> bool:
        if containers.mapped(_form, found) != containers.mapped(_form, real):
            return False
        pairs = zip(containers.flattened(found), containers.flattened(real), strict=True)
        return all(self._agree(a, b) for a, b in pairs if type(_form(a)) is tuple)

    def _is_chaotic(self, leaves: Sequence[Any], found: Any) -> bool:
        """Where the last digit of the arguments decides the result, a difference proves nothing."""
        nudged = [
            np.nextafter(x, np.inf) if types_in(x) <= {float, np.float64} else x for x in leaves
        ]
        try:
            return not (self._is_step or self._same(self._compute(nudged), found))
        except Exception:
            return False


def _form(x: Any) -> Any:
    """The shape of a number or an array, or else what it is."""
    if isinstance(x, (Value, np.ndarray, *NUMBERS)):
        return getattr(x, "shape", ())
    return x if x is None or isinstance(x, str) else type(x)
