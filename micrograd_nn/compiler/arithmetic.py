"""The forward function of each row of the table, in LLVM IR.

>>> set(ops.TABLE.values()) - set(EMIT) == {ops.dot, ops.chain}
True
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import ops
from . import elementary
from .ir import Reg


def _comparison(predicate: str) -> Callable[[Reg, Reg], Reg]:
    return lambda x, y: x.test(predicate, y).select(1.0, 0.0)


def _extreme(predicate: str) -> Callable[[Reg, Reg], Reg]:
    return lambda x, y: (x.test(predicate, y) | x.test("uno", x)).select(x, y)


ELEMENTARY: dict[ops.Op, Callable[..., Reg]] = {
    ops.exp: elementary.exp,
    ops.log: elementary.log,
    ops.log1p: elementary.log1p,
    ops.sin: elementary.sin,
    ops.cos: elementary.cos,
    ops.tanh: elementary.tanh,
    ops.sigmoid: elementary.sigmoid,
    ops.softplus: elementary.softplus,
}
EMIT: dict[ops.Op, Callable[..., Reg]] = {
    **ELEMENTARY,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.div: operator.truediv,
    ops.neg: operator.neg,
    ops.abs_: abs,
    ops.pow_: lambda x, y: x.f.intrinsic("pow", x, y),
    ops.power: lambda x, n: x.f.intrinsic("pow", x, n),
    ops.sqrt: lambda x: x.f.intrinsic("sqrt", x),
    ops.relu: lambda x: x.at_least(0.0) + 0.0,  # adding 0 turns -0 into 0
    ops.leaky_relu: lambda x: x.test("ogt", 0.0).select(x, x * ops.LEAK),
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
}


def add_product(total: Reg, a: Reg, b: Reg, guarded: bool) -> Reg:
    """total + a * b. If guarded, a zero factor beats inf and nan, as in `ops.chain`."""
    if guarded:
        return (a.test("une", 0.0) & b.test("une", 0.0)).select(a.fma(b, total), total)
    return a.fma(b, total)


class Fused(NamedTuple):
    """`outer`, with `inner` of the next `arity` operands as its operand at `position`."""

    outer: Any
    position: int
    inner: Any
    arity: int

    @property
    def name(self) -> str:
        return f"{self.outer.name} of {self.inner.name}"


def apply(op: ops.Op | Fused, args: Sequence[Reg]) -> Reg:
    if isinstance(op, Fused):
        start, stop = op.position, op.position + op.arity
        return apply(op.outer, [*args[:start], apply(op.inner, args[start:stop]), *args[stop:]])
    if op not in (ops.dot, ops.chain):
        return EMIT[op](*args)
    n, total = len(args) // 2, args[-1]
    for a, b in zip(args[:n], args[n:-1], strict=True):
        total = add_product(total, a, b, op is ops.chain)
    return total
