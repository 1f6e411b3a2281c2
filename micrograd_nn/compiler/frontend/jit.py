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
import warnings
from collections.abc import Callable
from functools import update_wrapper
from operator import attrgetter
from time import perf_counter
from types import MethodType
from typing import Any

import numpy as np

from ...calculus.transforms import is_differentiating
from ...core.clock import listener, listeners
from ..llvm import machine
from .signature import Weights, describe, form_of, is_whole
from .specialization import Specialization, Tracer
from .trace import collector_paused

CACHED_SHAPES = 32
_PATIENCE = 40, 5.0  # so many traces and seconds are more than shapes alone would explain
_ARRAY, _FLOAT64 = np.ndarray, np.dtype(np.float64)
_IN_DOUBT = (
    "jit cannot tell when that changes, so it traces the function again on every call, which is "
    "right but slow. Read what you need outside the function, and pass it in as an argument."
)
_CHURN = (
    "which is right but slow. Pass a number that changes as an argument, pad sequences to one "
    "length, and look rows up with mn.take, as indexing a list builds the index in."
)


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """f as machine code. It takes numbers, arrays and containers of them, and gives the same.

    f may be a training step: it may call `backward`, `zero_grad` and an optimizer's `step`, and
    read and assign `.data` and `.grad`. Each call leaves them as plain Python would.

    f runs on Values once for each shape of its arguments, and again if anything else that it uses
    has changed. If it branches on a Value, draws random numbers or changes state of another kind,
    you get a TraceError, and nothing is changed.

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
        self._fixed: set[int] = set()  # which leaves are counts or indices, when they are whole
        self._builds_graphs = False  # whether, given Values, it has proved to be no step
        self._traces, self._seconds, self._warned = 0, 0.0, False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (listeners and listener()) or is_differentiating():
            return self.__wrapped__(*args, **kwargs)
        form: Any = ()
        leaves: Any = args
        for x in args:  # the usual arguments are their own leaves
            if type(x) is float:
                form += (float,)
            elif type(x) is _ARRAY and x.dtype is _FLOAT64:
                form += (x.shape,)
            else:
                leaves = None
                break
        if kwargs or leaves is None:
            form = self._describe(args, kwargs, leaves := [])
        found = self._specializations.get(form)
        if found is not None and found.holds():
            try:
                return found.executable.run(leaves)
            except IndexError:  # `take` refuses a negative index, but plain indexing does not
                negative = {i for i, x in enumerate(leaves) if is_whole(x) and np.min(x) < 0}
                if negative <= self._fixed:
                    raise
            return self._specialize(args, kwargs, False, self._fixed | negative)
        has_values = any(type(form_of(leaf, False)) is Weights for leaf in leaves)
        if has_values and self._builds_graphs:
            return self.__wrapped__(*args, **kwargs)
        return self._specialize(args, kwargs, has_values, self._fixed)

    def _describe(self, args: Any, kwargs: Any, leaves: list[Any]) -> Any:
        form = tuple([describe(x, leaves, self._fixed) for x in args])
        return (*form, None, describe(kwargs, leaves, self._fixed)) if kwargs else form

    def _specialize(self, args: Any, kwargs: Any, has_values: bool, fixed: set[int]) -> Any:
        arguments, began = (dict(enumerate(args)), kwargs), perf_counter()
        tracer = Tracer(self.__wrapped__, arguments, fixed)
        if has_values and not tracer.is_step():
            self._builds_graphs = True
            if tracer.objection:
                self._warn(f"{tracer.objection} So this step runs as plain Python, which is slow.")
            return self.__wrapped__(*args, **kwargs)
        try:
            machine.host()
        except machine.NoCompiler as reason:
            self._warn(f"{reason} jit runs the function on plain Values.")
            return tracer.interpreted()
        with collector_paused():
            found, self._fixed, leaves = tracer.compiled(), tracer.fixed, list[Any]()
            del tracer  # and its graph, before the collector gets to see that
        newest = self._describe(args, kwargs, leaves), found
        self._specializations = dict([*self._specializations.items(), newest][-CACHED_SHAPES:])
        self._traces, self._seconds = self._traces + 1, self._seconds + perf_counter() - began
        if found.doubt:
            self._warn(f"{found.doubt}. {_IN_DOUBT}")
        elif self._traces > _PATIENCE[0] and self._seconds > _PATIENCE[1]:
            self._warn(f"{self!r} has been traced {self._traces} times, {_CHURN}")
        return found.executable.run(leaves)

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(message, stacklevel=4)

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
