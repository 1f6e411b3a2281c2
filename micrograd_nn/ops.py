"""The table of operations. Each has a name, a forward function and its *local* derivatives.

The rule for the derivatives receives the output and then the inputs. It gives a tuple with the
derivative of the output with respect to each input.

>>> mul.forward(2.0, 5.0), mul.partials(10.0, 2.0, 5.0)
(10.0, (5.0, 2.0))

To add an operation, write one more, here or in your own program, and call it. On numbers it gives
a number. On Values it makes a node, as `*` does in engine.py, and `backward` works on that.

>>> from micrograd_nn import Value
>>> cube = Op("cube", lambda x: x**3, lambda out, x: (3 * x * x,))
>>> cube(x := Value(2)).backward()
>>> x.grad
12.0

Rules use arithmetic and other operations, never `if`. So they work on Values as well as on floats,
which is how a derivative can be differentiated again. You can skip `domain` and `kind`: they let
other parts say why a number is nan or a gradient is small, and `backward` never reads them.
"""

import math
import operator
from collections.abc import Sequence
from math import inf
from typing import Any

from .core import safe  # such as math.log, but giving -inf or nan where that raises an error
from .core.operation import Op as Op


def _dot_partials(out: Any, *inputs: Any) -> Sequence[Any]:
    """Of n weights, n values and a bias: a weight's derivative is its value, and the reverse."""
    n = len(inputs) // 2
    return *inputs[n:-1], *inputs[:n], 1.0


# fmt: off
# The rules say div(1.0, y) for 1 / y, since on floats it gives inf where Python raises an error.
add = Op("+",   operator.add, lambda out, x, y: (1.0, 1.0))
sub = Op("-",   operator.sub, lambda out, x, y: (1.0, -1.0))
mul = Op("*",   operator.mul, lambda out, x, y: (y, x))
div = Op("/",   safe.div,     lambda out, x, y: (div(1.0, y), -div(out, y)))
neg = Op("neg", operator.neg, lambda out, x: (-1.0,))

exp   = Op("exp",   safe.exp,   lambda out, x: (out,))
sin   = Op("sin",   safe.sin,   lambda out, x: (cos(x),))
cos   = Op("cos",   safe.cos,   lambda out, x: (-sin(x),))
log   = Op("log",   safe.log,   lambda out, x: (div(1.0, x),),       domain=(0, inf))
log1p = Op("log1p", safe.log1p, lambda out, x: (div(1.0, 1.0 + x),), domain=(-1, inf))
sqrt  = Op("sqrt",  safe.sqrt,  lambda out, x: (div(0.5, out),),     domain=(0, inf), kind="steep")

tanh     = Op("tanh",     math.tanh,     lambda out, x: (1.0 - out * out,),   kind="squash")
sigmoid  = Op("sigmoid",  safe.sigmoid,  lambda out, x: (out * (1.0 - out),), kind="squash")
softplus = Op("softplus", safe.softplus, lambda out, x: (sigmoid(x),),        kind="squash")

# These pass no gradient back. `step` is 1 above zero, else 0; the tests give 1 for true.
detach = Op("detach", lambda x: x,                lambda out, x: (0.0,),        kind="flat")
step   = Op("step",   safe.step,                  lambda out, x: (0.0,),        kind="test")
lt     = Op("<",      lambda x, y: float(x < y),  lambda out, x, y: (0.0, 0.0), kind="test")
le     = Op("<=",     lambda x, y: float(x <= y), lambda out, x, y: (0.0, 0.0), kind="test")
gt     = Op(">",      lambda x, y: float(x > y),  lambda out, x, y: (0.0, 0.0), kind="test")
ge     = Op(">=",     lambda x, y: float(x >= y), lambda out, x, y: (0.0, 0.0), kind="test")
eq     = Op("==",     lambda x, y: float(x == y), lambda out, x, y: (0.0, 0.0), kind="test")
ne     = Op("!=",     safe.differ,                lambda out, x, y: (0.0, 0.0), kind="test")

# At a kink we follow PyTorch: relu and abs have derivative 0 at 0, and a tie is shared equally.
relu       = Op("relu", safe.relu, lambda out, x: (step(x),),            kind="kink")
abs_       = Op("abs",  abs,       lambda out, x: (step(x) - step(-x),), kind="kink")
leaky_relu = Op("leaky_relu", safe.leaky_relu,
                lambda out, x: (where(step(x), 1.0, safe.LEAK),),        kind="kink")
maximum    = Op("maximum", safe.maximum,
                lambda out, x, y: (_share(x, y), _share(y, x)),          kind="kink")
minimum    = Op("minimum", safe.minimum,
                lambda out, x, y: (_share(y, x), _share(x, y)),          kind="kink")
where      = Op("where", safe.where,  # x if c else y
                lambda out, c, x, y: (0.0, ne(c, 0.0), eq(c, 0.0)),      kind="kink")

# `power` is x**n for a plain number n. Its derivative is n * x**(n - 1), but n = 0 must give 0
# even at x = 0. `pow_` is x**y for a Value y, and the derivative with respect to y needs log(x).
power = Op("**", safe.power, lambda out, x, n: (n * power(x, n - (n != 0)), 0.0), kind="steep")
pow_  = Op("**", safe.power, lambda out, x, y: _pow_partials(out, x, y),              kind="steep")

# dot(w1, w2, x1, x2, b) is w1*x1 + w2*x2 + b: a neuron's whole sum as one node. `chain` is the
# same with 0 * inf = 0. Only gradients that are built as graphs use it, so you can skip it.
dot   = Op("dot",   safe.dot,   _dot_partials)
chain = Op("chain", safe.chain, _dot_partials)
# fmt: on


def _share(x: Any, y: Any) -> Any:
    """1 if x is the larger, 0 if y is, and a half at a tie."""
    return gt(x, y) + 0.5 * eq(x, y)


def _pow_partials(out: Any, x: Any, y: Any) -> Sequence[Any]:
    """y * x**(y - 1), and x**y * log(x). Where one is 0 at x = 0, a base of 1 avoids 0 * inf."""
    return y * pow_(where(abs(x) + abs(y), x, 1.0), y - 1.0), out * log(where(x, x, 1.0))


# For code that goes through all the operations, such as the tests. special.py adds rarer ones.
COMPARISONS = frozenset({lt, le, gt, ge, eq, ne})
TABLE = {name: op for name, op in globals().items() if isinstance(op, Op)}
BUILT_IN = set(TABLE.values())
