"""More operations for the table in ops.py: most of NumPy's functions, and a few of SciPy's.

A new one needs an entry here and a case in tests/test_ops.py. If C's math library has it,
name it in `libm`; if not, give its `definition`. Every reader of the graph then understands it.

>>> arctan(1.0), arctan.partials(arctan(1.0), 1.0), mod(-1.0, 3.0)
(0.7853981633974483, (0.5,), 2.0)
"""

# mypy: disable-error-code=has-type

import math
from collections.abc import Callable
from functools import reduce
from math import inf, pi
from typing import Any, NoReturn

import numpy as np

from . import ops
from .core import safe
from .core.clock import listener
from .core.operation import Op
from .ops import div, eq, exp, gt, log, lt, maximum, minimum, ne, sigmoid, sin, sqrt, where


def _libm(name: str, libm: str, partials: Callable[..., Any], **traits: Any) -> Op:
    """An operation for a function of `math`. Where that raises, NumPy's gives inf or nan."""
    careful = getattr(np, name, _pole)
    return Op(name, safe.ieee(getattr(math, libm), careful), partials, **traits)


def _pole(x: float) -> float:
    return div(1.0, 0.0)  # type: ignore[no-any-return]


def _mod(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    return where(ne(rest, 0.0) * ne(lt(rest, 0.0), lt(y, 0.0)), rest + y, rest)


def _logaddexp(x: Any, y: Any) -> Any:
    return maximum(x, y) + ops.softplus(where(eq(x, y), 0.0, -abs(x - y)))  # inf - inf is nan


def _far_right(x: Any) -> tuple[Any, list[Any], Any]:
    """For the two series below: x, reflected if negative, then ten steps on; and its angle."""
    z = where(lt(x, 0.0), 1.0 - x, x)
    inverses = [div(1.0, z + k) for k in range(11)]
    return z + 10.0, inverses, pi * where(lt(x, 0.0), x - rint(x), 0.5)


def _series(x: Any, *coefficients: float) -> Any:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * x
    return total


def _digamma(x: Any) -> Any:
    z, (*steps, r), angle = _far_right(x)
    tail = _series(r * r, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
    return log(z) - 0.5 * r - tail - sum(steps) - where(lt(x, 0.0), div(pi, tan(angle)), 0.0)


def _trigamma(x: Any) -> Any:
    _, (*steps, r), angle = _far_right(x)
    tail = _series(r * r, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
    right, wave = r * (1.0 + 0.5 * r + tail) + sum(s * s for s in steps), div(pi, sin(angle))
    return where(lt(x, 0.0), wave * wave - right, right)


def _angle_partials(out: Any, y: Any, x: Any) -> tuple[Any, Any]:
    squared = x * x + y * y
    return div(x, squared), -div(y, squared)


def _shares(out: Any, x: Any, y: Any, *more: Any) -> list[Any]:
    """Those that equal the result share its gradient."""
    ties = [eq(each, out) for each in (x, y, *more)]
    share = div(1.0, maximum(ops.dot(*[1.0] * len(ties), *ties, 0.0), 1.0))
    return [tie * share for tie in ties]


def _given_derivatives(out: Any, data: Any, *rest: Any) -> list[Any]:
    """Of a number, n children and n local gradients: each child's derivative is its gradient."""
    children, gradients = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if type(out) is not float and not listener():  # the result may be differentiated again
        gradients = tuple(given(g, *children) if type(g) is float else g for g in gradients)
    return [0.0, *gradients, *[0.0] * len(children)]


def _unknown_derivatives(*_: Any) -> NoReturn:
    raise TypeError(
        "Value(data, children, local_gradients) holds first derivatives only. "
        "For a higher one, define the operation with mn.primitive"
    )


def _shared_derivatives(out: float, weights: Any, values: Any) -> Any:
    """For the sides that hold Values: a weight's derivative is its value, and the reverse."""
    return (values[1] if weights[0] else ()) + (weights[1] if values[0] else ())


def _first(x: Any, *_: Any) -> Any:
    return x


_BELL, _LN2, _LN10 = 2 / math.sqrt(pi), math.log(2), math.log(10)

# fmt: off
tan     = _libm("tan",     "tan",   lambda out, x: (1.0 + out * out,))
arcsin  = _libm("arcsin",  "asin",  lambda out, x: (div(1.0, sqrt((1.0 - x) * (1.0 + x))),),
                domain=(-1, 1), kind="steep")
arccos  = _libm("arccos",  "acos",  lambda out, x: (div(-1.0, sqrt((1.0 - x) * (1.0 + x))),),
                domain=(-1, 1), kind="steep")
arctan  = _libm("arctan",  "atan",  lambda out, x: (div(1.0, 1.0 + x * x),), kind="squash")
arctan2 = _libm("arctan2", "atan2", _angle_partials)
hypot   = _libm("hypot",   "hypot", lambda out, x, y: (div(x, out), div(y, out)), kind="steep")
sinh    = _libm("sinh",    "sinh",  lambda out, x: (cosh(x),))
cosh    = _libm("cosh",    "cosh",  lambda out, x: (sinh(x),))
arcsinh = _libm("arcsinh", "asinh", lambda out, x: (div(1.0, hypot(1.0, x)),))
arccosh = _libm("arccosh", "acosh", lambda out, x: (div(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)),),
                domain=(1, inf), kind="steep")
arctanh = _libm("arctanh", "atanh", lambda out, x: (div(1.0, (1.0 - x) * (1.0 + x)),),
                domain=(-1, 1))
expm1   = _libm("expm1",   "expm1", lambda out, x: (exp(x),))
exp2    = _libm("exp2",    "exp2",  lambda out, x: (_LN2 * out,))
log2    = _libm("log2",    "log2",  lambda out, x: (div(1.0, _LN2 * x),),
                domain=(0, inf), latex=r"\log_2\left(#1\right)")
log10   = _libm("log10",   "log10", lambda out, x: (div(1.0, _LN10 * x),),
                domain=(0, inf), latex=r"\log_{10}\left(#1\right)")
cbrt    = _libm("cbrt",    "cbrt",  lambda out, x: (div(1.0, 3.0 * out * out),),
                kind="steep", latex=r"\sqrt[3]{#1}")
erf     = _libm("erf",     "erf",   lambda out, x: (_BELL * exp(-x * x),), kind="squash")
erfc    = _libm("erfc",    "erfc",  lambda out, x: (-_BELL * exp(-x * x),), kind="squash")
gammaln = _libm("gammaln", "lgamma", lambda out, x: (digamma(x),),
                latex=r"\ln\Gamma\left(#1\right)")
fmod    = _libm("fmod",    "fmod",  lambda out, x, y: (1.0, -rint(div(x - out, y))))

digamma   = Op("digamma", safe.digamma, lambda out, x: (_trigamma(x),),
               definition=_digamma, latex=r"\psi\left(#1\right)")
mod       = Op("mod", safe.mod, lambda out, x, y: (1.0, -rint(div(x - out, y))), definition=_mod)
logaddexp = Op("logaddexp", safe.logaddexp, lambda out, x, y: (sigmoid(x - y), sigmoid(y - x)),
               definition=_logaddexp)

amax = Op("amax", safe.amax, _shares, definition=lambda *xs: reduce(maximum, xs), kind="kink")
amin = Op("amin", safe.amin, _shares, definition=lambda *xs: reduce(minimum, xs), kind="kink")

sign  = Op("sign", safe.sign, lambda out, x: (0.0,),
           definition=lambda x: ops.step(x) - ops.step(-x), kind="flat")
ceil  = Op("ceil", safe.ceil, lambda out, x: (0.0,),
           libm="ceil", kind="flat", latex=r"\lceil #1\rceil")
floor = Op("floor", safe.floor, lambda out, x: (0.0,),
           libm="floor", kind="flat", latex=r"\lfloor #1\rfloor")
rint  = Op("rint", safe.rint, lambda out, x: (0.0,), libm="rint", kind="flat")

# A random number that is a function of its inputs, so that compiled dropout can be repeated.
uniform = Op("uniform", safe.uniform, lambda out, counter, stream: (0.0, 0.0), kind="flat")
# fmt: on

_ADDED = [op for op in globals().values() if isinstance(op, Op) and op not in ops.BUILT_IN]
ops.TABLE.update((op.name, op) for op in _ADDED)

# microgpt's node, `Value(data, children, local_gradients)`, has all three as its inputs. `given` is
# one of those gradients: it depends on the children, in a way that nobody has told us.
custom = Op("custom", _first, _given_derivatives, definition=_first)
given = Op("given", _first, _unknown_derivatives, definition=_first)
# An element of a matrix product: see graph/dots.py. Readers of the graph see it as `ops.dot`.
shared_dot = Op("dot", float, _shared_derivatives)
ops.BUILT_IN.update(_ADDED, [custom, given, shared_dot])


def trunc(x: Any) -> Any:
    return where(lt(x, 0.0), ceil(x), floor(x))


def floor_divide(x: Any, y: Any) -> Any:
    """As Python does it. `mod` would not serve, since -5 % inf is inf."""
    rest = fmod(x, where(eq(y, 0.0), 1.0, y))
    below = ne(rest, 0.0) * ne(lt(rest, 0.0), lt(y, 0.0))
    return where(eq(y, 0.0), div(x, y), rint(div(x - rest, y)) - below)


def clip(x: Any, low: Any, high: Any) -> Any:
    """x, held between low and high; either may be None. On a bound, the derivative is a half.

    >>> clip(5, 0, 1)
    1.0
    """
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def is_finite(x: Any) -> Any:
    return gt(inf, abs(x))
