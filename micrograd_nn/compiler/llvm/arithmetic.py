"""The forward function of each operation, in LLVM IR.

An operation that is not listed here calls the function that its `libm` trait names.

>>> f = Function("f", "double", x="double")
>>> f.ret(emit([(1, (ops.mul, (0, 0)))], read=lambda node: f.args[node])[1])
>>> f.lines[1:]
['%v1 = fmul double %x, %x', 'ret double %v1']
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence

from ... import ops, special
from ...core import safe
from ...graph import view
from ..passes.fuse import Fused
from ..program import DOTS, Node
from . import elementary
from .builder import Function, Reg

_INSTRUCTIONS = {"sqrt", "floor", "ceil", "trunc", "rint"}  # of libm, those that processors have


def _comparison(predicate: str) -> Callable[[Reg, Reg], Reg]:
    return lambda x, y: x.test(predicate, y).select(1.0, 0.0)


def _extreme(predicate: str) -> Callable[[Reg, Reg], Reg]:
    return lambda x, y: (x.test(predicate, y) | x.test("uno", x)).select(x, y)


def _uniform(counter: Reg, stream: Reg) -> Reg:
    """SplitMix64, as in `safe.uniform`. Exact for integers below 2**63."""
    finite = abs(counter + stream).test("olt", math.inf)
    a, b = (finite.select(x, 0.0).cast("i64", "fptosi") for x in (counter, stream))
    z = a * 0x9E3779B97F4A7C15 + b * 0xD1B54A32D192ED03
    z = (z ^ z.shift_in_zeros(30)) * 0xBF58476D1CE4E5B9
    z = (z ^ z.shift_in_zeros(27)) * 0x94D049BB133111EB
    return finite.select(z.shift_in_zeros(11).cast("double", "sitofp") * 2.0**-53, math.nan)


_LONG: dict[ops.Op, Callable[[Reg], Reg]] = {
    ops.exp: elementary.exp,
    ops.log: elementary.log,
    ops.log1p: elementary.log1p,
    ops.sin: elementary.sin,
    ops.cos: elementary.cos,
    ops.tanh: elementary.tanh,
    ops.sigmoid: elementary.sigmoid,
    ops.softplus: elementary.softplus,
}
_SHORT: dict[ops.Op, Callable[..., Reg]] = {
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.div: operator.truediv,
    ops.neg: operator.neg,
    ops.abs_: abs,
    ops.relu: lambda x: x.at_least(0.0) + 0.0,  # adding 0 turns -0 into 0
    ops.leaky_relu: lambda x: x.test("ogt", 0.0).select(x, x * safe.LEAK),
    ops.maximum: _extreme("ogt"),
    ops.minimum: _extreme("olt"),
    ops.where: lambda c, x, y: c.test("une", 0.0).select(x, y),
    ops.step: lambda x: x.test("ogt", 0.0).select(1.0, x.at_least(0.0) + 0.0),
    ops.detach: lambda x: x,
    ops.lt: _comparison("olt"),
    ops.le: _comparison("ole"),
    ops.gt: _comparison("ogt"),
    ops.ge: _comparison("oge"),
    ops.eq: _comparison("oeq"),
    ops.ne: _comparison("une"),
    special.uniform: _uniform,
}


def has_code(op: ops.Op | Fused) -> bool:
    """Whether `apply` can do the operation. Any other needs a kernel of its own, or Python."""
    return isinstance(op, Fused) or op in _SHORT or op in _LONG or op in DOTS or bool(op.libm)


def add_product(total: Reg, a: Reg, b: Reg, zero_safe: bool) -> Reg:
    """total + a * b. If `zero_safe`, a zero factor beats inf and nan, as in `ops.chain`."""
    if zero_safe:
        return (a.test("une", 0.0) & b.test("une", 0.0)).select(a.fma(b, total), total)
    return a.fma(b, total)


def apply(op: ops.Op | Fused, args: Sequence[Reg]) -> Reg:
    f = args[0].f
    if isinstance(op, Fused):
        start, stop = op.position, op.position + op.arity
        return apply(op.outer, [*args[:start], apply(op.inner, args[start:stop]), *args[stop:]])
    if op in _SHORT:
        return _SHORT[op](*args)
    if op in DOTS:
        weights, values, total = view.terms(args)
        for a, b in zip(weights, values, strict=True):
            total = add_product(total, a, b, op is ops.chain)
        return total
    if op in _LONG and args[0].width > 1:
        return _LONG[op](*args)
    if op in _LONG:  # straight code has too many uses to write each out
        f.helpers[f"own_{op.name}"] = (_helper, op)
        return f.emit("double", 1, f"call double @own_{op.name}({args[0]})")
    return f.intrinsic(op.libm, *args) if op.libm in _INSTRUCTIONS else f.call_c(op.libm, *args)


def _helper(name: str, op: ops.Op) -> Function:
    f = Function(name, "double", x="double")
    f.ret(_LONG[op](*f.args))
    return f


def emit(
    operations: Iterable[tuple[int, Node]],
    read: Callable[[int], Reg],
    write: Callable[[int, Reg], None] = lambda node, result: None,
) -> dict[int, Reg]:
    """Write out numbered operations. `read` gives any operand that is not among them."""
    results: dict[int, Reg] = {}
    for node, (op, args) in operations:
        results[node] = apply(op, [results.get(x) or read(x) for x in args])
        write(node, results[node])
    return results
