"""Compile any function of numbers and sequences of numbers.

>>> area = jit(lambda sides: sides[0] * sides[1])
>>> area([2, 3]), area([4, 5])
(6.0, 20.0)
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import update_wrapper
from itertools import islice
from math import prod
from operator import attrgetter, call
from types import MethodType
from typing import Any

import numpy as np

from .. import ops
from ..calculus import is_differentiating
from ..engine import Value, listeners
from ..tracing import is_tracing
from . import drivers, machine
from .batches import cached_plan, numbers_of
from .plan import Workspace
from .planning import plan_outputs
from .trace import collector_paused, trace
from .watch import Watch

CACHED_SHAPES = 32
_FLOAT64 = np.dtype(np.float64)
_PLAIN = {float, int, bool, np.float64}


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
    if isinstance(x, ops.NUMBERS):
        return int if isinstance(x, (int, np.integer)) else ()
    if isinstance(x, Value):
        raise _HasValues
    if isinstance(x, (list, tuple)) and not hasattr(x, "_fields"):
        if _PLAIN.issuperset(map(type, x)):
            return list, len(x)
        parts = list(map(_describe, x))
        if all(part in ((), int) for part in parts):
            return list, len(x)
    elif hasattr(x, "__array__"):
        array = np.asarray(x)
        if array.dtype.kind in "fiub":
            return array.shape if array.dtype.kind == "f" else (int, array.shape)
        if array.dtype.kind != "O":
            raise TypeError(f"jit needs real numbers, got an array of {array.dtype}")
        return _describe(array.tolist()) and array.shape
    return _Fixed(x)


class _Fixed:
    """An argument that is built into the trace."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.key = (type(item), item) if isinstance(item, (str, int, np.integer)) else id(item)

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
        self._versions: dict[Any, _Version] = {}
        self._whole_is_fixed = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values()) if kwargs else args
        forms: Any = tuple(kwargs)
        try:
            for x in given:
                if type(x) is np.ndarray and x.dtype is _FLOAT64:
                    forms += (x.shape,)
                else:
                    forms += ((),) if type(x) is float else (self._form(x),)
        except _HasValues:
            return self.__wrapped__(*args, **kwargs)
        if (listeners and is_tracing()) or is_differentiating():
            return self.__wrapped__(*args, **kwargs)
        version = self._versions.get(forms)
        if version is not None and version.holds():
            return version.run(given)
        try:
            version = _Version(self.__wrapped__, given, tuple(kwargs), forms[len(kwargs) :])
        except (TypeError, IndexError):
            if self._whole_is_fixed or not any(map(_is_whole, forms)):
                raise
            self._whole_is_fixed = True  # they may be counts or indices, which shape the graph
            return self(*args, **kwargs)
        self._versions = dict([*self._versions.items(), (forms, version)][-CACHED_SHAPES:])
        return version.run(given)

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


class _Version:
    """The function, compiled for one form of its arguments."""

    def __init__(
        self, f: Callable[..., Any], given: Sequence[Any], names: Sequence[str], forms: Any
    ) -> None:
        self._shapes = {i: np.shape(x) for i, x in enumerate(given) if type(forms[i]) is not _Fixed}
        example = [x for i in self._shapes for x in np.asarray(given[i], float).ravel().tolist()]
        roots = [f, *(form.item for form in forms if type(form) is _Fixed)]

        def body(values: list[Value]) -> list[Any]:
            args, supply = list(given), iter(values)
            for i, shape in self._shapes.items():
                args[i] = own = list(islice(supply, prod(shape)))
                if not isinstance(given[i], (list, tuple)):
                    args[i] = np.array(own, object).reshape(shape) if shape else own[0]
            split = len(args) - len(names)
            flat: list[Any] = []
            keywords = dict(zip(names, args[split:], strict=True))
            self._outline = _flatten(f(*args[:split], **keywords), flat)
            return flat or [0.0]

        try:
            machine.host()
        except machine.NoCompiler as reason:
            warnings.warn(f"{reason} jit runs the function on plain Values.", stacklevel=3)
            self._body = body
            self.holds: Callable[[], bool] = lambda: True
            self.run = self._interpret  # type: ignore[method-assign]
            return
        with collector_paused():
            traced = trace(body, example, roots)
            program = traced.program
            self._plan = cached_plan(program.key(), lambda: plan_outputs(program, rows=False))
        self._captured = traced.captured
        self.holds = Watch(*roots).holds
        self._idle: list[Any] = []  # a workspace for each thread that has called at once

    def _prepare(self) -> Any:
        space, at, views = Workspace(self._plan, drivers.ONCE), self._plan.inputs, []
        for i, shape in self._shapes.items():
            views.append((i, space.work[at : at + prod(shape)].reshape(shape)))
            at += prod(shape)
        return space, views, _reader(self._outline, space.work[self._plan.outputs :])

    def run(self, given: Sequence[Any]) -> Any:
        try:
            space, views, read = prepared = self._idle.pop()
        except IndexError:
            space, views, read = prepared = self._prepare()
        for i, view in views:
            view[...] = given[i]
        if self._captured:
            space.work[self._plan.captured] = numbers_of(self._captured)
        space.start()
        if space.errors:
            raise space.errors.pop()
        result = read()
        self._idle.append(prepared)
        return result

    def _interpret(self, given: Sequence[Any]) -> Any:
        flat = self._body([Value(x) for i in self._shapes for x in np.ravel(given[i]).tolist()])
        numbers = np.array([x.data if isinstance(x, Value) else x for x in flat])
        return _reader(self._outline, numbers)()


def _flatten(result: Any, flat: list[Any]) -> Any:
    """Append a result's numbers to `flat`, and give an outline of where each belongs."""
    if isinstance(result, dict):
        return {key: _flatten(part, flat) for key, part in result.items()}
    if isinstance(result, tuple):
        return [_flatten(part, flat) for part in result]
    array, start = np.array(result, object), len(flat)
    try:
        flat += [x if isinstance(x, Value) else ops.number(x) for x in array.flat]
    except TypeError as error:
        raise TypeError(
            f"a jitted function must return numbers, sequences, tuples or dicts of them: {error}"
        ) from None
    return start, array.shape


def _reader(outline: Any, numbers: Any) -> Callable[[], Any]:
    """A function that copies a result out of `numbers`."""
    if isinstance(outline, dict):
        named = {key: _reader(part, numbers) for key, part in outline.items()}
        return lambda: {key: read() for key, read in named.items()}
    if isinstance(outline, list):
        readers = [_reader(part, numbers) for part in outline]
        return lambda: tuple(map(call, readers))
    start, shape = outline
    view = numbers[start : start + prod(shape)].reshape(shape)
    return view.copy if shape else view.item  # type: ignore[no-any-return]
