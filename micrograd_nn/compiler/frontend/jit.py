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
from functools import update_wrapper
from operator import attrgetter
from sys import gettrace
from threading import get_ident
from types import MethodType
from typing import Any

import numpy as np

from ...calculus.transforms import is_differentiating
from ...core.clock import listener, listeners
from ...core.tracebacks import hide_frames
from .checks import is_debugging, monitoring_tool
from .dispatch import Dispatcher
from .plain import inlining
from .signature import FLOAT64, describe_call
from .specialization import LOCK

_ARRAY, _NUMPY_FLOAT = np.ndarray, np.float64
_CAN_MONITOR = hasattr(sys, "monitoring")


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
        self._dispatcher = Dispatcher(f, repr(self))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The usual call takes a microsecond, so it is written out, and the rest is handed on."""
        try:
            is_inside = (listeners and listener()) or (inlining and get_ident() in inlining)
            if is_inside or is_differentiating():
                return self.__wrapped__(*args, **kwargs)
            signature: Any = ()
            leaves: Any = args
            for x in args:  # the usual arguments are their own leaves
                if (kind := type(x)) is _ARRAY and x.dtype is FLOAT64:
                    signature += (x.shape,)
                elif kind is float or kind is _NUMPY_FLOAT:
                    signature += (kind,)
                else:
                    leaves = None
                    break
            if kwargs or leaves is None:
                signature = describe_call(args, kwargs, leaves := [], self._dispatcher.hints)
            found = self._dispatcher.specializations.get(signature)
            is_watched = (gettrace() or (_CAN_MONITOR and monitoring_tool(0))) and is_debugging()
            if found is not None and found.countdown > 0 and not is_watched and found.holds():
                found.countdown -= 1
                try:
                    if found.is_pure:
                        return found.run(leaves)
                    with LOCK:
                        return found.run(leaves)
                except Exception:  # Python will raise the error itself, or handle it
                    found.countdown = 0
            return self._dispatcher.call((dict(enumerate(args)), kwargs), signature, leaves)
        except BaseException as error:
            hide_frames(error)
            raise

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
