"""Compile any function of numbers and sequences of numbers.

>>> area = jit(lambda sides: sides[0] * sides[1])
>>> area([2, 3]), area([4, 5])
(6.0, 20.0)
"""

import sys
import warnings
from collections.abc import Callable
from functools import update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any

import numpy as np

from ... import ops
from ...calculus import is_differentiating
from ...core.clock import listeners
from ...core.tape import is_tracing
from ...engine import Value
from .specialization import Specialization

CACHED_SHAPES = 32
_SLOW = (
    "jit cannot tell when that changes, so it traces the function again on every call, which is "
    "right but slow. Read what you need outside the function, and pass it in as an argument."
)
_ARRAY, _FLOAT64 = np.ndarray, np.dtype(np.float64)
_PLAIN = {float, int, np.float64}


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """f as machine code. It takes numbers and sequences, and gives floats and new arrays.

    f runs on Values once for each shape of its arguments, and again if a variable, attribute,
    list or array that it uses has changed. Values that it uses are read on every call. If f
    branches on a Value, reads `.data` or draws random numbers, you get a TraceError.

    >>> from micrograd_nn import value_and_grad
    >>> jit(value_and_grad(lambda x: x[0] ** 2 + x[1]))([3.0, 1.0])
    (10.0, array([6., 1.]))
    """
    if not callable(f):
        raise TypeError(f"jit needs a function, got {f!r:.60}")
    return Jitted(f)


class _HasValues(Exception):
    """An argument holds Values, so the caller wants a graph."""


def _describe(x: Any) -> Any:
    """What a trace depends on: the form of a number or sequence, and the identity of the rest."""
    if _means_more(x):
        return _Fixed(x)
    if isinstance(x, ops.NUMBERS):
        return int if isinstance(x, (int, np.integer)) else ()
    if isinstance(x, Value):
        raise _HasValues
    if type(x) in (list, tuple):
        if _PLAIN.issuperset(kinds := set(map(type, x))):
            return (int, type(x), len(x)) if kinds == {int} else (type(x), len(x))
        for item in x:
            _describe(item)  # which objects to Values
        if all(isinstance(item, ops.NUMBERS) and not _means_more(item) for item in x):
            return type(x), len(x)
    elif isinstance(x, np.ndarray):
        array = x
        if array.dtype.kind in "fiu":
            return array.shape if array.dtype.kind == "f" else (int, array.shape)
        if array.dtype.kind != "O":
            raise TypeError(f"jit needs real numbers, got an array of {array.dtype}")
        return _describe(array.tolist()) and array.shape
    return _Fixed(x)


def _means_more(x: Any) -> bool:
    """Whether it has truths, a mask or rules of its own, which its bare numbers would lose."""
    if isinstance(x, np.ndarray):
        return x.dtype == bool or hasattr(x, "mask") or isinstance(x, np.matrix)
    return isinstance(x, (bool, np.bool_))


class _Fixed:
    """An argument that is built into the trace."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.key: Any = id(item)
        if isinstance(item, (str, int, np.integer, np.bool_)):
            self.key = type(item), item
        elif type(item) in (list, tuple) and {int, str, bool}.issuperset(map(type, item)):
            self.key = type(item), *item, *map(type, item)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self.key == other.key


def _is_whole(form: Any) -> bool:
    return form is int or (isinstance(form, tuple) and form[:1] == (int,))


class Jitted:
    """A compiled function; see `jit`."""

    _watched = ("__wrapped__",)

    def __init__(self, f: Callable[..., Any]) -> None:
        update_wrapper(self, f, updated=())
        self.__wrapped__ = f
        self._specializations: dict[Any, Specialization] = {}
        self._whole_is_fixed = self._warned = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values()) if kwargs else args
        forms: Any = tuple(kwargs) if kwargs else ()
        try:
            for x in given:
                if type(x) is _ARRAY and x.dtype is _FLOAT64:
                    forms += (x.shape,)
                else:
                    forms += ((),) if type(x) is float else (self._form(x),)
        except _HasValues:
            return self.__wrapped__(*args, **kwargs)
        if (listeners and is_tracing()) or is_differentiating():
            return self.__wrapped__(*args, **kwargs)
        found = self._specializations.get(forms)
        if found is not None and found.holds():
            return found.run(given)
        fixed = [i for i, form in enumerate(forms[len(kwargs) :]) if type(form) is _Fixed]
        last = found.trace if found else None
        try:
            found = Specialization(self.__wrapped__, given, tuple(kwargs), fixed, last)
        except (TypeError, IndexError):
            if self._whole_is_fixed or not any(map(_is_whole, forms)):
                raise
            self._whole_is_fixed = True  # they may be counts or indices, which shape the graph
            return self(*args, **kwargs)
        if found.trace and found.trace.doubt and not self._warned:
            self._warned = True
            warnings.warn(f"{found.trace.doubt}. {_SLOW}", stacklevel=2)
        self._specializations = dict(
            [*self._specializations.items(), (forms, found)][-CACHED_SHAPES:]
        )
        return found.run(given)

    def _form(self, x: Any) -> Any:
        form = _describe(x)
        return _Fixed(x) if self._whole_is_fixed and _is_whole(form) else form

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
