"""Operations of your own: one more row for the table, understood by every reader of the graph.

>>> import math
>>> from micrograd_nn import grad
>>> atan = primitive("atan", math.atan, lambda out, x: (1 / (1 + x * x),))
>>> grad(atan)(1.0), grad(grad(atan))(1.0)
(0.5, -0.5)
"""

import dis
import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from ..core.operation import Op, user_checks
from ..core.origin import is_library
from ..core.reals import number
from ..engine import Value
from . import walks
from .tape import Tape, is_tracing
from .view import plain


def primitive(
    name: str, forward: Callable[..., Any], partials: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    """Make a differentiable function of Values or numbers.

    `forward(*inputs)` gives the output from plain numbers. `partials(out, *inputs)` gives
    a tuple with the slope of the output by each input. Write `partials` with arithmetic and
    mn's functions to get higher derivatives and printed formulas too. Compiled code calls
    back into Python for whichever of the two is not written that way.

    >>> cube = primitive("cube", lambda x: x**3, lambda out, x: (3 * x**2,))
    >>> cube(2)
    8.0
    """
    return Op(name, *checked(name, forward, partials))


def checked(name: str, forward: Any, partials: Any) -> tuple[Any, Any]:
    """The user's two functions, made to refuse results that would pass for right."""
    if not (isinstance(name, str) and callable(forward) and callable(partials)):
        raise TypeError("an operation needs a name, forward(*inputs) and partials(out, *inputs)")
    return Forward(name, forward), partial(_partials, name, partials)


class Forward:
    """The user's forward function, held to the package's rules for numbers."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function

    def __call__(self, *numbers: float) -> float:
        try:
            return number(_on_numbers(self.function, numbers))
        except (OverflowError, ValueError) as error:
            if not str(error).startswith(("math ", "expected a ")):  # the math module's errors
                raise
            warnings.warn(f"invalid value encountered in {self.name}", RuntimeWarning, 2)
            return float("nan")

    def spelled_out(self, inputs: Sequence[Any]) -> Any:
        """The same output as a graph of built-in operations, or None if it needs real numbers."""
        if _catches(self.function):
            return None
        try:
            with Tape():
                out = self.function(*inputs)
        except (TypeError, AttributeError):
            return None
        return out if isinstance(out, Value) else None


def _partials(name: str, rule: Callable[..., Any], out: Any, *inputs: Any) -> Sequence[Any]:
    if all(type(x) is float for x in (out, *inputs)):
        slopes = _on_numbers(rule, (out, *inputs))
        return [number(slope) for slope in _one_each(name, slopes, inputs)]
    try:
        with Tape() if is_tracing() else nullcontext():
            slopes = _one_each(name, rule(out, *inputs), inputs)
        # A rule that says `out == x` means their numbers, which Values do not compare.
        expected = _partials(name, rule, *plain((out, *inputs)))
        agree = np.allclose(plain(slopes), expected, rtol=1e-9, atol=0, equal_nan=True)
        if agree and not (is_tracing() and _catches(rule)):  # a trace serves other numbers too
            return slopes
    except (TypeError, AttributeError):
        pass
    return [  # the rule needs real numbers: keep it as a closed box
        Op(f"{name}'", partial(_slope, name, rule, i), partial(_too_high, name))(out, *inputs)
        for i in range(len(inputs))
    ]


def _on_numbers(f: Callable[..., Any], numbers: Sequence[float]) -> Any:
    """f on Python's floats, unless it needs NumPy's: for inf and nan, or to say `not` by `~`."""
    if "UNARY_INVERT" not in _instructions(f):
        with suppress(ArithmeticError, AttributeError, TypeError):  # as for `complex > 0`
            result = f(*map(float, numbers))
            if complex not in map(type, result if isinstance(result, (tuple, list)) else [result]):
                return result
    return f(*map(np.float64, numbers))


def _catches(f: Callable[..., Any]) -> bool:
    """Whether it has an `except`, which Values would never reach, as they raise no errors."""
    found = _instructions(f)
    return found["PUSH_EXC_INFO"] > found["WITH_EXCEPT_START"]


def _instructions(f: Callable[..., Any]) -> Counter[str]:
    return _counted(f) if isinstance(f, FunctionType) else Counter()


@lru_cache(maxsize=256)
def _counted(f: FunctionType) -> Counter[str]:
    """The instructions of a function, and of the user's other functions that it names."""

    def helpers(g: FunctionType) -> list[FunctionType]:
        named = (
            *gc.get_referents(*g.__closure__ or ()),
            *map(g.__globals__.get, g.__code__.co_names),
        )
        functions = (x for x in named if isinstance(x, FunctionType))
        return [x for x in functions if not is_library(x.__code__.co_filename)]

    return Counter(x.opname for g in walks.upstream([f], helpers) for x in dis.get_instructions(g))


def _one_each(name: str, slopes: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    if isinstance(slopes, Iterator) or (isinstance(slopes, np.ndarray) and slopes.ndim):
        slopes = list(slopes)
    if not isinstance(slopes, (tuple, list)) or len(slopes) != len(inputs):
        raise ValueError(
            f"the partials of {name!r} must give a tuple of {len(inputs)}, one slope per input, "
            f"such as `(2 * x,)`; got {slopes!r:.80}"
        )
    return slopes


def _slope(name: str, rule: Callable[..., Any], index: int, *numbers: float) -> float:
    return float(_partials(name, rule, *numbers)[index])


def _too_high(name: str, *_: Any) -> NoReturn:
    raise TypeError(
        f"a higher derivative of {name!r} needs its partials written with arithmetic and "
        "mn's functions (mn.exp, mn.where), not with math or `if`"
    )


user_checks.wrap = checked
