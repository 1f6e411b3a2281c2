"""The calls of a jitted function that take thought: to trace, to verify, or to leave to Python.

>>> dispatcher = Dispatcher(lambda x: 2 * x, "double")
>>> dispatcher.call(({0: 4.0}, {}), (float,), [4.0]), len(dispatcher.specializations)
(8.0, 1)
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import copy
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ...core.origin import warn
from ...graph.tape import TraceError
from ..llvm import machine
from . import checks
from .budget import Budget
from .checks import MISMATCH, is_debugging
from .guards.allowlist import adopt_function
from .places import is_numeric
from .plain import Plain
from .results import detached, learn_types
from .signature import Arguments, Hints, Weights, describe_call, replaced, values_of
from .specialization import LOCK, Specialization
from .stand_ins import MANY_ROWS
from .trace import collector_paused
from .tracer import Interpret, Tracer
from .unusual import Unusual

CACHED_SIGNATURES = 32
_MOST_UNTIMED = 256  # calls in a row
_LONGEST_WAIT = 10.0  # seconds, for another thread's trace, which might be waiting for this thread
_AS_PYTHON = "So it runs as plain Python, which is right but slow."


class Dispatcher:
    def __init__(self, f: Callable[..., Any], name: str) -> None:
        self.specializations: dict[Any, Specialization] = {}
        self.hints, self._budget = Hints(), Budget()
        self._plain, self._name = Plain(f), name
        self._weights: dict[int, Weights] = {}  # the Values among the latest arguments
        self._is_step: bool | None = None  # given Values, does it leave no graph to its caller?
        self._is_dropped = False
        self._warned: set[str] = set()

    def call(self, arguments: Arguments, signature: Any, leaves: list[Any]) -> Any:
        if self._is_dropped or is_debugging() or not LOCK.acquire(timeout=_LONGEST_WAIT):
            return self._finished(self._plain(arguments), leaves)
        run: Callable[[Arguments], Any] = self._plain
        try:
            found = self.specializations.get(signature)
            if not (found and found.holds()):
                self._budget.signature = hash(signature)
                found = self._specialize(arguments, leaves, found)
            return self._run(found, arguments, leaves)
        except Interpret as why:
            reason = str(why)
        except Unusual:
            reason, run = "", self._plain.as_traced
            self.hints.cause = f"{self._name} often meets inf, nan or an integer out of range."
        finally:
            LOCK.release()
        began = perf_counter()
        # Another thread may be assigning the same state, or tracing with placeholders in it.
        lock = LOCK if self.specializations or self.hints.state else nullcontext()
        with lock, collector_paused() if self.specializations else nullcontext():
            result = self._finished(run(arguments), leaves)
        if self._budget.interpreted(perf_counter() - began) and self._is_step is not False:
            reason = reason or self.hints.cause
        if reason:
            self._warn("slow", f"{reason} {_AS_PYTHON}")
        return result

    def _specialize(self, arguments: Arguments, leaves: list[Any], old: Any) -> Specialization:
        self._learn_what_varies(leaves, old)
        if (self._weights and self._is_step is False) or not self._budget.allows():
            raise Interpret
        try:
            machine.host()
        except machine.NoCompiler as reason:
            self._is_dropped = True
            raise Interpret(str(reason)) from None
        began = perf_counter()
        try:
            with collector_paused():
                found, advice = self._trace(arguments)
                found.compile()
                if not (found.checks.is_due() or self._agrees_on_a_few_rows(found, arguments)):
                    self._drop()
                    raise Interpret
        except Interpret:
            self._budget.traced(perf_counter() - began, succeeded=False)
            raise
        self._budget.traced(perf_counter() - began, succeeded=True)
        newest = describe_call(arguments[0].values(), arguments[1], [], self.hints), found
        self.specializations = dict([*self.specializations.items(), newest][-CACHED_SIGNATURES:])
        if advice:
            self._warn("slow", "\n".join(dict.fromkeys(advice)))
        return found

    def _trace(self, arguments: Arguments) -> tuple[Specialization, list[str]]:
        """Given Values, only a step is compiled, since the caller of any other wants its graph."""
        adopt_function(self._plain.f)
        tracer = Tracer(self._plain.f, arguments, self.hints)
        try:
            tracer.trace()
        except TraceError as error:
            if not self._weights:
                raise
            self._is_step = self._is_step or tracer.attempt.tape.after_backward > 0
            raise Interpret(str(error) if self._is_step else "") from None
        if self._weights:
            self._is_step = tracer.attempt.is_step()
            if not self._is_step:
                raise Interpret
        return Specialization(tracer.attempt), tracer.advice

    def _learn_what_varies(self, leaves: list[Any], old: Specialization | None) -> None:
        """Make inputs of what the caller has changed, and note why there is no machine code."""
        hints, before = self.hints, self._weights
        self._weights = {i: Weights(x, own) for i, x in enumerate(leaves) if (own := values_of(x))}
        changes = old.guard.changes() if old else []
        if hints.may_vary:
            hints.fresh |= {i for i, x in self._weights.items() if before.get(i, x) != x}
            for change in changes:
                if change.place and is_numeric(change.old) and is_numeric(change.new):
                    hints.moving[change.place.identity] = change.place
        if changes:
            hints.lines = {}  # which may belong to a function that has been replaced
            hints.cause = (
                f"{self._name} uses `{changes[0].name}`, which keeps changing: pass it in."
            )
        elif hints.static:
            hints.cause = f"{[*hints.static.values()][0]} needs a new constant on most calls."
        elif not old:
            hints.cause = hints.cause or (
                f"The arguments of {self._name} keep changing in shape, type or identity. Pass "
                "numbers in place of text and objects, index lists by them with mn.take, and pad "
                "sequences to one length."
            )

    def _run(self, found: Specialization, arguments: Arguments, leaves: list[Any]) -> Any:
        """Verify this call, or else time it, on behalf of those until the countdown runs out."""
        if found.checks.is_due():
            before = None if found.checks.count else found.snapshot(leaves)
            plain = partial(self._plain.as_traced, arguments, before)
            with collector_paused():
                result, agrees = found.verify(leaves, plain)
                result = detached(result)
            if not agrees:
                self._drop()
            return result
        began = perf_counter()
        try:
            result = found.run(leaves)
        except Exception as error:
            raise Unusual from error
        found.seconds = min(found.seconds, perf_counter() - began)
        calls = found.calls + 1
        found.checks.saved += calls * found.seconds
        saved = calls * max(found.plain_seconds - found.seconds, 0)
        self._budget.save(saved, calls, is_first=not found.calls)
        found.countdown = found.calls = min(2 * found.calls + 1, _MOST_UNTIMED)
        return result

    def _agrees_on_a_few_rows(self, found: Specialization, arguments: Arguments) -> bool:
        """A plain run would be too slow, so verify the code on less data, and take that back."""

        def cut(x: Any) -> Any:
            return x[:rows] if type(x) is np.ndarray and x.shape[:1] == (found.rows,) else x

        rows = MANY_ROWS + 1
        if found.plain_seconds * rows > checks.TOO_SLOW * found.rows:  # so would that be
            return True
        few = replaced(arguments, cut)
        tracer = Tracer(self._plain.f, few, copy(self.hints), rows, found.route)
        with suppress(Exception):  # the code may need all the rows, and then only spot checks judge
            tracer.trace()
            small, leaves = Specialization(tracer.attempt), tracer.attempt.leaves
            if small.checks.is_due() and not tracer.attempt.tape.text:
                small.compile()
                before = small.snapshot(leaves)
                try:
                    real, agrees = small.verify(leaves, partial(self._plain.as_traced, few, before))
                finally:
                    before.restore()
                if agrees:
                    learn_types(found.outline, real)
                return agrees
        return True

    def _finished(self, result: Any, leaves: list[Any]) -> Any:
        """A caller who gives Values gets a graph, unless the function is a step."""
        return result if not self._is_step and any(map(values_of, leaves)) else detached(result)

    def _drop(self) -> None:
        self._is_dropped, self.specializations = True, {}
        self._warn("mismatch", f"{self._name}: {MISMATCH}")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)
