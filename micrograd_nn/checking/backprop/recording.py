"""Watch a learner's NumPy code run, step by step, and run it again with one step changed.

The code gets arrays that report each operation. Changing a step is how an inner array is nudged,
and how a repair is tried, with no need for the source.

>>> with Recording({0: lambda step: -step.compute()}) as recording:
...     y = recording.wrap(np.array([1.0, 2.0])) * 3 + 1
>>> y.tolist(), [step.name for step in recording.steps]
([-2.0, -5.0], ['multiply', 'add'])
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ...core.origin import is_library


class Call(NamedTuple):
    code: CodeType
    line: int
    offset: int


Site = tuple[Call, ...]  # a place in the learner's code, and the calls that led there


class Step(NamedTuple):
    """One call of NumPy, on plain arrays."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]
    options: dict[str, Any]
    result: Any = None
    site: Site = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    def compute(self) -> Any:
        return self.function(*self.operands, **self.options)

    def using(self, position: int, operand: Any) -> "Step":
        operands = *self.operands[:position], operand, *self.operands[position + 1 :]
        return self._replace(operands=operands)


Patch = Callable[[Step], Any]  # gives a step's result in place of `compute`
Patches = dict[int, Patch]

_current: ContextVar["Recording | None"] = ContextVar("recording", default=None)


class Recording:
    """Lists the `results` of one run, with `patches` by number. `keep` fills in `steps` too."""

    def __init__(self, patches: Patches, keep: bool = True) -> None:
        self.patches, self.keep = patches, keep
        self.results: list[Any] = []
        self.steps: list[Step] = []

    def __enter__(self) -> "Recording":
        self._token, self._caller = _current.set(self), sys._getframe(1)
        return self

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)
        del self._caller

    @staticmethod
    def wrap(numbers: Any) -> Any:
        floating = isinstance(numbers, (np.ndarray, np.floating)) and numbers.dtype.kind == "f"
        plain = not isinstance(numbers, np.matrix)  # whose `*` means something else
        return np.asarray(numbers).view(Recorded) if floating and plain else numbers

    def take(self, step: Step, out: Any) -> Any:
        result = step.compute()
        if not isinstance(result, (np.ndarray, np.generic)):
            return result
        if patch := self.patches.get(len(self.results)):
            with suppress(ValueError):  # in a loop, a repair need not fit every layer
                result = patch(step)
        if self.keep:
            before = tuple(np.copy(x) if x is out else x for x in step.operands)
            self.steps.append(
                step._replace(operands=before, result=np.copy(result), site=self._site())
            )
        self.results.append(result)
        if out is not None:
            out[...] = result
        result = self.wrap(result if out is None else out)
        if isinstance(result, Recorded):
            result.step = len(self.results) - 1
        return result

    def _site(self) -> Site:
        frame: FrameType | None = sys._getframe()
        calls = []
        while frame and frame is not self._caller:
            if not is_library(frame.f_code.co_filename):
                calls.append(Call(frame.f_code, frame.f_lineno, frame.f_lasti))
            frame = frame.f_back
        return tuple(calls)


def _plain(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_plain, x))
    return x.view(np.ndarray) if isinstance(x, Recorded) else x


def _record(function: Any, operands: Any, options: dict[str, Any], out: Any = None) -> Any:
    target = _plain(out)
    given = tuple(target if x is out else _plain(x) for x in operands)
    step = Step(function, given, {key: _plain(x) for key, x in options.items()})
    result = (_current.get() or Recording({}, keep=False)).take(step, target)
    if isinstance(out, Recorded):
        out.step = getattr(result, "step", None)
        return out
    return result


def _method(function: Any) -> Any:
    return lambda self, *args, **options: function(self, *args, **options)


def _in_place(name: str) -> Any:
    """A float is replaced by `+=`, not changed, so an array that stands for one must be too."""
    changed = getattr(np.ndarray, name)
    return lambda self, other: changed(self, other) if self.ndim else NotImplemented


class Recorded(np.ndarray):
    """An array, or one float, that reports what is done to it. `step` is the one that made it."""

    step: int | None = None

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:  # type: ignore[override, unused-ignore]
        if options.get("where", True) is not True or ufunc.nout > 1:  # `out` cannot be put off
            return _record(getattr(ufunc, method), operands, options)
        (out,) = options.pop("out", [None])
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _record(function, operands, options, out)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return _record(function, operands, options)

    def __getitem__(self, index: Any) -> Any:
        return Recording.wrap(_plain(self)[_plain(index)])

    def __setitem__(self, index: Any, numbers: Any) -> None:
        _plain(self)[_plain(index)] = _plain(numbers)
        if np.size(_plain(self)[_plain(index)]) > 1 or isinstance(index, np.ndarray):
            _record(np.positive, [self], {}, self)  # such as dZ[Z <= 0] = 0, which makes dZ anew

    def __round__(self, digits: Any = None) -> Any:
        return round(float(self), digits)

    sum, mean, dot = _method(np.sum), _method(np.mean), _method(np.dot)
    __iadd__, __isub__ = _in_place("__iadd__"), _in_place("__isub__")
    __imul__, __itruediv__ = _in_place("__imul__"), _in_place("__itruediv__")
