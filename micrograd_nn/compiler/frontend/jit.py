"""Compile a function of numbers, or a whole training step.

>>> from micrograd_nn import Value
>>> w = Value(0.0)
>>> @jit
... def step(target):
...     w.grad = 0.0
...     ((w - target) ** 2).backward()
...     w.data -= 0.25 * w.grad
>>> step(8.0), step(8.0), w.data
(None, None, 6.0)
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial, update_wrapper
from operator import attrgetter
from sys import gettrace
from threading import get_ident
from time import perf_counter
from types import MethodType
from typing import Any

import numpy as np

from ...arrays.array import array
from ...calculus.transforms import is_differentiating
from ...core.clock import listener, listeners
from ...core.origin import warn
from ...core.tracebacks import hide_frames
from ...engine import Value
from ...graph.tape import TraceError
from ..llvm import machine
from .budget import Budget
from .checks import MISMATCH, is_debugging, monitoring_tool
from .guards.allowlist import adopt_function
from .places import is_numeric
from .results import detached, learn_types
from .signature import FLOAT64, Hints, Weights, describe, replaced, types_in, values_of
from .specialization import LOCK, Specialization
from .trace import collector_paused
from .tracer import MANY_ROWS, Arguments, Interpret, Tracer
from .unusual import Unusual

CACHED_SIGNATURES = 32
_MOST_UNTIMED = 256  # calls in a row
_LONGEST_WAIT = 10.0  # seconds, for another thread's trace, which might be waiting for this thread
_AS_PYTHON = "So it runs as plain Python, which is right but slow."
_UNUSUAL = "Its numbers are often inf or nan, or its integers out of range."
_ARRAY, _NUMBERS = np.ndarray, {float, np.float64}
_in_plain_run: set[int] = set()  # threads, in which a jitted function is a part of another


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """Compile f to machine code. The result is a function that does what f does, but faster.

    f takes and gives numbers, arrays, and lists, tuples and dicts of them. It may be a training
    step, which calls `backward` and an optimizer, and assigns `.data`, `.grad` or plain numbers.
    Where f gives a Value, you get a float that has `.data`.

    f is traced once for each shape and type of its arguments, and again if anything else that it
    uses has changed. If it branches on a Value or draws random numbers, you get a TraceError.

    >>> from micrograd_nn import value_and_grad
    >>> jit(value_and_grad(lambda x: x[0] ** 2 + x[1]))([3.0, 1.0])
    (10.0, array([6., 1.]))
    """
    if not callable(f):
        raise TypeError(f"jit needs a function, got {f!r:.60}")
    return Jitted(f)


class Jitted:
    """A compiled function; see `jit`."""

    _guarded = ("__wrapped__",)

    def __init__(self, f: Callable[..., Any]) -> None:
        update_wrapper(self, f, updated=())
        self.__wrapped__ = f
        self._specializations: dict[Any, Specialization] = {}
        self._hints, self._budget = Hints(), Budget()
        self._weights: dict[int, Weights] = {}  # the Values among the latest arguments
        self._is_step: bool | None = None  # given Values, does it leave no graph to its caller?
        self._needs_values = False  # whether it works only if its float arguments are Values
        self._is_dropped = False
        self._warned: set[str] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if (
                (listeners and listener())
                or is_differentiating()
                or (_in_plain_run and get_ident() in _in_plain_run)
            ):
                return self.__wrapped__(*args, **kwargs)
            signature: Any = ()
            leaves: Any = args
            for x in args:  # the usual arguments are their own leaves
                if type(x) is _ARRAY and x.dtype is FLOAT64:
                    signature += (x.shape,)
                elif type(x) in _NUMBERS:
                    signature += (type(x),)
                else:
                    leaves = None
                    break
            if kwargs or leaves is None:
                signature = self._describe(args, kwargs, leaves := [])
            found = self._specializations.get(signature)
            is_followed = gettrace() or monitoring_tool(0)
            if (
                found
                and found.countdown > 0
                and not (is_followed and is_debugging())
                and found.holds()
            ):
                found.countdown -= 1
                try:
                    if found.is_pure:
                        return found.run(leaves)
                    with LOCK:
                        return found.run(leaves)
                except Exception:  # Python will raise the error itself, or handle it
                    found.countdown = 0
            return self._call_slowly((dict(enumerate(args)), kwargs), signature, leaves)
        except BaseException as error:
            hide_frames(error)
            raise

    def _describe(self, args: Any, kwargs: Any, leaves: list[Any]) -> Any:
        signature = tuple([describe(x, leaves, self._hints) for x in args])
        return (*signature, None, describe(kwargs, leaves, self._hints)) if kwargs else signature

    def _call_slowly(self, arguments: Arguments, signature: Any, leaves: list[Any]) -> Any:
        """A call that is traced, verified, timed or left to Python."""
        if self._is_dropped or is_debugging() or not LOCK.acquire(timeout=_LONGEST_WAIT):
            return self._finished(self._plain(arguments), leaves)
        reason = ""
        try:
            found = self._specializations.get(signature)
            if not (found and found.holds()):
                self._budget.signature = hash(signature)
                found = self._specialize(arguments, leaves, found)
            return self._run(found, arguments, leaves)
        except Interpret as why:
            reason, found = str(why), None
        except Unusual:
            self._hints.cause = _UNUSUAL
        finally:
            LOCK.release()
        began = perf_counter()
        if found:
            with LOCK:
                result = self._as_traced(arguments)
        elif self._hints.state:  # into which another thread's trace would put placeholders
            with LOCK:
                result = self._plain(arguments)
        else:
            result = self._plain(arguments)
        if self._budget.interpreted(perf_counter() - began) and self._is_step is not False:
            reason = reason or self._hints.cause
        if reason:
            self._warn("slow", f"{reason} {_AS_PYTHON}")
        return self._finished(result, leaves)

    def _specialize(self, arguments: Arguments, leaves: list[Any], old: Any) -> Specialization:
        has_values = self._learn_what_varies(leaves, old)
        if (has_values and self._is_step is False) or not self._budget.allows():
            raise Interpret
        try:
            machine.host()
        except machine.NoCompiler as reason:
            self._is_dropped = True
            raise Interpret(str(reason)) from None
        adopt_function(self.__wrapped__)
        began, tracer, found = (
            perf_counter(),
            Tracer(self.__wrapped__, arguments, self._hints),
            None,
        )
        try:
            with collector_paused():
                tracer.trace()
                if has_values and _builds_graph(tracer):
                    self._is_step = False
                    raise Interpret
                found, advice = Specialization(tracer), tracer.advice
                del tracer  # and its graph, before the collector gets to see that
        except TraceError as error:
            if not has_values:
                raise
            self._is_step = self._is_step or tracer.tape.went_backward  # noqa: F821
            raise Interpret(str(error) if self._is_step else "") from None
        finally:
            if not isinstance(sys.exception(), TraceError):  # which the next call must raise too
                self._budget.traced(perf_counter() - began, found is not None)
        self._is_step = True if has_values else self._is_step
        newest = self._describe(arguments[0].values(), arguments[1], []), found
        self._specializations = dict([*self._specializations.items(), newest][-CACHED_SIGNATURES:])
        if advice:
            self._warn("slow", "\n".join(dict.fromkeys(advice)))
        return found

    def _learn_what_varies(self, leaves: list[Any], old: Specialization | None) -> bool:
        """Make inputs of what the caller has changed, and say whether any argument is a Value."""
        hints, before = self._hints, self._weights
        self._weights = {i: Weights(x, own) for i, x in enumerate(leaves) if (own := values_of(x))}
        changes = old.guard.changes() if old else []
        if hints.may_vary:
            hints.fresh |= {i for i, x in self._weights.items() if before.get(i, x) != x}
            moved = (
                x.place for x in changes if x.place and is_numeric(x.old) and is_numeric(x.new)
            )
            hints.moving |= {place.identity: place for place in moved}
        if changes:
            hints.cause = f"{self!r} uses `{changes[0].name}`, which keeps changing: pass it in."
        elif hints.static:
            hints.cause = f"{[*hints.static.values()][0]} needs a new constant on most calls."
        elif not old:
            hints.cause = hints.cause or (
                f"The arguments of {self!r} keep changing in shape, type or identity. Pass numbers "
                "and arrays, and pad sequences to one length."
            )
        return bool(self._weights)

    def _run(self, found: Specialization, arguments: Arguments, leaves: list[Any]) -> Any:
        if not found.is_compiled:
            began = perf_counter()
            with collector_paused():
                found.compile()
            if not (found.checks.is_due() or self._agrees_on_a_few_rows(found, arguments)):
                self._drop()
                raise Interpret
            self._budget.spend(perf_counter() - began)
        if found.checks.is_due():
            result, agrees = found.verify(
                leaves, partial(self._as_traced, arguments, found, leaves)
            )
            if not agrees:
                self._drop()
            return detached(result)
        began = perf_counter()
        try:
            result = found.run(leaves)
        except Exception as error:
            raise Unusual from error
        found.seconds = min(found.seconds, perf_counter() - began)
        calls = found.calls + 1  # the countdown has run out since the last time
        found.checks.saved += calls * found.seconds
        self._budget.save(
            calls * max(found.plain_seconds - found.seconds, 0), calls, not found.calls
        )
        found.countdown = found.calls = min(2 * found.calls + 1, _MOST_UNTIMED)
        return result

    def _agrees_on_a_few_rows(self, found: Specialization, arguments: Arguments) -> bool:
        """A plain run would be too slow, so verify the code on less data, and take that back."""

        def cut(x: Any) -> Any:
            return x[:rows] if type(x) is np.ndarray and x.shape[:1] == (found.rows,) else x

        rows = MANY_ROWS + 1
        tracer = Tracer(self.__wrapped__, few := replaced(arguments, cut), copy(self._hints), rows)
        with suppress(Exception):  # the code may need all the rows, and then only spot checks judge
            tracer.trace()
            if (small := Specialization(tracer)).checks.is_due() and not tracer.tape.text:
                small.compile()
                before = small.snapshot(tracer.leaves)
                try:
                    real, agrees = small.verify(tracer.leaves, partial(self._as_traced, few))
                finally:
                    before.restore()
                if agrees:
                    learn_types(found.outline, real)
                return agrees
        return True

    def _as_traced(self, arguments: Arguments, found: Any = None, leaves: Any = ()) -> Any:
        """The plain function, in place of machine code: as quiet, and with no jit inside it."""
        quiet: Any = {kind: "ignore" for kind, what in np.geterr().items() if what == "warn"}
        before = found.snapshot(leaves) if found and not found.checks.count else None
        _in_plain_run.add(get_ident())
        try:
            with np.errstate(**quiet):
                return self._plain(arguments)
        except (AttributeError, IndexError):
            if not before or self._needs_values:
                raise
            self._needs_values = True  # as for `x.relu()`, which the trace has accepted
            before.restore()
        finally:
            _in_plain_run.discard(get_ident())
        return self._as_traced(arguments)

    def _plain(self, arguments: Arguments) -> Any:
        args, kwargs = replaced(arguments, _as_values) if self._needs_values else arguments
        return self.__wrapped__(*args.values(), **kwargs)

    def _finished(self, result: Any, leaves: list[Any]) -> Any:
        """A caller who gives Values gets a graph, unless the function is a step."""
        return result if not self._is_step and any(map(values_of, leaves)) else detached(result)

    def _drop(self) -> None:
        self._is_dropped, self._specializations = True, {}
        self._warn("mismatch", f"{self!r}: {MISMATCH}")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> Any:
        f: Any = self.__wrapped__
        try:  # as a decorator we hold the name under which pickle will look for the function
            if attrgetter(f.__qualname__)(sys.modules[f.__module__]) is self:
                f.__qualname__ += ".__wrapped__"
        except (AttributeError, KeyError):
            pass
        return jit, (f,)

    def __repr__(self) -> str:
        return f"jit({getattr(self, '__name__', None) or self.__wrapped__!r})"


def _builds_graph(tracer: Tracer) -> bool:
    """Whether the caller, who gave Values, is meant to go on with the result."""
    call = tracer.call
    results = [x for x in call.results.numbers if isinstance(x, Value)]
    has_graph = not all(map(tracer.tape.is_number, results)) or bool(call.results.tables)
    return not (
        tracer.tape.went_backward or ((any(call.changes) or tracer.tape.kept) and not has_graph)
    )


def _as_values(leaf: Any) -> Any:
    if not (types_in(leaf) and types_in(leaf) <= _NUMBERS):
        return leaf
    return type(leaf)(map(Value, leaf)) if type(leaf) in (list, tuple) else array(leaf)[()]
