"""Operations of your own: like those of ops.py, and understood by every reader of the graph.

>>> import math
>>> from micrograd_nn import grad
>>> atan = primitive("atan", math.atan, lambda out, x: (1 / (1 + x * x),))
>>> grad(atan)(1.0), grad(grad(atan))(1.0)
(0.5, -0.5)
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any, NoReturn

import numpy as np

from .. import ops, special
from ..core.floats import Float
from ..core.operation import Op, user_checks
from ..core.origin import warn
from ..core.reals import number
from ..engine import Value
from .tape import Tape, is_tracing
from .view import plain

_CAN_RAISE = (ops.div, ops.power, ops.pow_, special.mod, special.fmod)  # on Python's floats


def primitive(
    name: str, forward: Callable[..., Any], partials: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    """Define an operation of your own. The result is a function of Values, numbers or arrays.

    `forward(*inputs)` gives the output from plain numbers. `partials(out, *inputs)` gives a tuple
    with the derivative of the output with respect to each input. Write `partials` with arithmetic
    and mn's functions to get higher derivatives and printed formulas too. Compiled code calls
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
            if error.__context__ or not _math_raises(self.function, numbers):
                raise
            warn(f"invalid value encountered in {self.name}", RuntimeWarning)
            return float("nan")

    def spelled_out(self, inputs: Sequence[Any]) -> Any:
        """The same output as a graph of built-in operations, or None if it needs real numbers."""
        try:
            with Tape():
                out = self.function(*inputs)
            return out if isinstance(out, Value) and not _catches(self.function, inputs) else None
        except (TypeError, AttributeError):
            return None


def _partials(name: str, rule: Callable[..., Any], out: Any, *inputs: Any) -> Sequence[Any]:
    if all(type(x) is float for x in (out, *inputs)):
        derivatives = _on_numbers(rule, (out, *inputs))
        return [number(x) for x in _one_each(name, derivatives, inputs)]
    try:
        with Tape() if is_tracing() else nullcontext():
            derivatives = _one_each(name, rule(out, *inputs), inputs)
        # A rule that says `out == x` means their numbers, which Values do not compare.
        expected = _partials(name, rule, *plain((out, *inputs)))
        agree = np.allclose(plain(derivatives), expected, rtol=1e-9, atol=0, equal_nan=True)
        if agree and not (is_tracing() and _catches(rule, (out, *inputs))):
            return derivatives
    except (TypeError, AttributeError):
        pass
    return [  # the rule needs real numbers: keep it as a closed box
        Op(f"{name}'", partial(_derivative, name, rule, i), partial(_too_high, name))(out, *inputs)
        for i in range(len(inputs))
    ]


def _on_numbers(f: Callable[..., Any], numbers: Sequence[float]) -> Any:
    """f on Python's floats. Where those fail, on NumPy's, which give inf or nan."""
    with suppress(ArithmeticError, AttributeError, TypeError):  # as for `complex > 0`
        result = f(*map(Float, numbers))
        if complex not in map(type, result if isinstance(result, (tuple, list)) else [result]):
            return result
    return f(*map(np.float64, numbers))


def _math_raises(f: Callable[..., Any], numbers: Sequence[float]) -> bool:
    """Whether a function of `math` raises f's error. Only a profile hook can tell that."""
    raisers: list[Any] = []
    profiler: Any = sys.getprofile()
    sys.setprofile(lambda _, event, g: raisers.append(g) if event == "c_exception" else None)
    try:
        with suppress(OverflowError, ValueError):
            _on_numbers(f, numbers)
    finally:
        getattr(profiler, "enable", partial(sys.setprofile, profiler))()  # cProfile's is no hook
    return any(raiser.__module__ == "math" for raiser in raisers)


class _InjectedError(ZeroDivisionError, OverflowError):
    pass


class _Injector(Tape):
    """Raises an arithmetic error at one of the operations where Python's floats could."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.remaining = position

    def made(self, node: Value) -> None:
        if node._rule in _CAN_RAISE:
            self.remaining -= 1
            if self.remaining == -1:
                raise _InjectedError


def _catches(f: Callable[..., Any], inputs: Sequence[Any]) -> bool:
    """Whether f handles an arithmetic error. No graph could, since Values raise none."""
    return _handles_an_error(f, tuple(None if isinstance(x, Value) else x for x in inputs))


@lru_cache(maxsize=256)
def _handles_an_error(f: Callable[..., Any], constants: tuple[float | None, ...]) -> bool:
    for position in count():
        tape = _Injector(position)
        try:
            with tape, np.errstate(all="ignore"):
                f(*[Value(0.5) if x is None else x for x in constants])
        except _InjectedError:
            continue
        except Exception:  # its handler raises an error of its own
            return True
        break
    return tape.remaining < 0  # or else it has no more operations that could raise one


def _one_each(name: str, given: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    if isinstance(given, Iterator) or (isinstance(given, np.ndarray) and given.ndim):
        given = list(given)
    if not isinstance(given, (tuple, list)) or len(given) != len(inputs):
        raise ValueError(
            f"the partials of {name!r} must give a tuple of {len(inputs)}, one derivative for each "
            f"input, such as `(2 * x,)`; got {given!r:.80}"
        )
    return given


def _derivative(name: str, rule: Callable[..., Any], index: int, *numbers: float) -> float:
    return float(_partials(name, rule, *numbers)[index])


def _too_high(name: str, *_: Any) -> NoReturn:
    raise TypeError(
        f"a higher derivative of {name!r} needs its partials written with arithmetic and "
        "mn's functions (mn.exp, mn.where), not with math or `if`"
    )


user_checks.wrap = checked
