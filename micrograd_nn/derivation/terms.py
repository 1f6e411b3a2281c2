"""A formula is a small tree, tidied as it is built: no `*1`, `+0` or `- -`.

A term is a float, a name, or a `Call` of an operation on more terms. Terms are
kept small by whoever builds them, so recursion over one is safe.

>>> tidy(ops.mul, "x", 1.0), tidy(ops.add, "x", "x") == Call(ops.mul, (2.0, "x"))
('x', True)
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import ops
from ..graph import view
from ..ops import Op


class Call(NamedTuple):
    """An operation on terms. `+` and `*` may have any number of them."""

    op: Op
    args: tuple["Term", ...]


Term: TypeAlias = float | str | Call


def arguments(term: Term, *wanted: Op) -> tuple[Term, ...]:
    """The arguments of a call of one of these operations, or nothing."""
    return term.args if isinstance(term, Call) and term.op in wanted else ()


def is_test(term: Term) -> bool:
    inner = arguments(term, ops.detach)
    return is_test(inner[0]) if inner else isinstance(term, Call) and term.op.kind == "test"


def tidy(op: Op, *args: Term) -> Term:
    """`op(*args)` as a teacher would write it."""
    if op is ops.add:
        return total(args)
    if op is ops.sub:
        return total([args[0], product([-1.0, args[1]])])
    if op is ops.mul:
        return product(args)
    if op is ops.neg:
        return product([-1.0, args[0]])
    if op is ops.div:
        return product([Call(op, args)])
    if op in (ops.dot, ops.chain):
        return total([*map(product, pairs(args)), args[-1]])
    if op is ops.where and isinstance(args[0], float):
        return args[1] if args[0] else args[2]
    if op in (ops.pow_, ops.power) and args[1] in (0.0, 1.0):
        return args[0] if args[1] else 1.0
    if op in (ops.eq, ops.ne) and is_test(args[0]) and args[1] == 0.0:
        return args[0] if op is ops.ne else tidy(ops.sub, 1.0, args[0])
    if (op.kind == "test" or op is ops.abs_) and all(isinstance(arg, float) for arg in args):
        return op.forward(*args)
    return Call(op, args)


def pairs(args: tuple[Term, ...]) -> list[tuple[Term, Term]]:
    """Each weight of a `dot` with its value."""
    weights, values, _ = view.terms(args)
    return list(zip(weights, values, strict=True))


def times(a: float, b: float) -> float:
    """The product in `backward`, where a zero beats inf and nan."""
    return ops.chain.forward(a, b, 0.0)


def factorize(factors: Iterable[Term]) -> tuple[float, float, dict[Term, float], dict[Term, float]]:
    """A product as the numbers above and below the line, then the powers above and below it."""
    numbers = [1.0, 1.0]
    powers: tuple[dict[Term, float], dict[Term, float]] = {}, {}
    pending = [(factor, 0) for factor in factors][::-1]
    while pending:
        term, side = pending.pop()
        if isinstance(term, float):
            numbers[side] *= term
        elif args := arguments(term, ops.mul):
            pending += [(arg, side) for arg in reversed(args)]
        elif args := arguments(term, ops.neg):
            pending += [(args[0], side), (-1.0, 0)]
        elif args := arguments(term, ops.div):
            pending += [(args[1], 1 - side), (args[0], side)]
        else:
            base, count = arguments(term, ops.power) or (term, 1.0)
            # Only integer powers may merge: x**0.5 * x**0.5 is not x below zero.
            if not (isinstance(count, float) and count > 0 and count.is_integer()):
                base, count = term, 1.0
            powers[side][base] = powers[side].get(base, 0.0) + count
    return numbers[0], numbers[1], *powers


def product(factors: Iterable[Term]) -> Term:
    """The sign first, then one number, then the other factors, over one line."""
    number, divisor, above, below = factorize(factors)
    if number == 0:
        return 0.0
    if divisor < 0:
        number, divisor = -number, -divisor
    if divisor and float(f"{number / divisor:.4g}") == number / divisor and abs(number) != 1:
        number, divisor = number / divisor, 1.0
    if not above and not below and divisor == 1:
        return _denoised(number)
    result = _multiplied(abs(number), above)
    if below or divisor != 1:
        result = Call(ops.div, (result, _multiplied(divisor, below)))
    return Call(ops.neg, (result,)) if number < 0 else result


def _multiplied(number: float, powers: Mapping[Term, float]) -> Term:
    parts: list[Term] = [_denoised(number)] * (number != 1 or not powers)
    parts += [base if n == 1 else Call(ops.power, (base, n)) for base, n in powers.items()]
    return Call(ops.mul, tuple(parts)) if len(parts) > 1 else parts[0]


def _denoised(number: float) -> float:
    """0.3 in place of 0.1 * 3, which is 0.30000000000000004."""
    short = float(f"{number:.8g}")
    return short if math.isclose(short, number, rel_tol=4e-16) else number


def total(terms: Iterable[Term]) -> Term:
    """A sum with like terms collected, in the order in which they first came."""
    counts: dict[Term, float] = {}
    for term in terms:
        for part in arguments(term, ops.add) or [term]:
            number, divisor, above, below = factorize([part])
            rest = Call(ops.div, (_multiplied(1.0, above), _multiplied(divisor, below)))
            counts[rest] = counts.get(rest, 0.0) + number
    parts: list[Term] = []
    for key, count in counts.items():
        part = product([count, key])
        parts += arguments(part, ops.add) or [part] * (part != 0.0)
    return Call(ops.add, tuple(parts)) if len(parts) > 1 else parts[0] if parts else 0.0


def evaluate(term: Term, values: Mapping[str, float]) -> float:
    """The number that a term stands for."""
    if not isinstance(term, Call):
        return values[term] if isinstance(term, str) else term
    numbers = [evaluate(arg, values) for arg in term.args]
    if term.op in (ops.add, ops.mul):
        return sum(numbers) if term.op is ops.add else math.prod(numbers)
    with np.errstate(all="ignore"):
        return term.op.forward(*numbers)


def mapped(change: Callable[[Any], Term], term: Term) -> Term:
    """The term with each name and number changed, and nothing tidied."""
    if isinstance(term, Call):
        return Call(term.op, tuple(mapped(change, arg) for arg in term.args))
    return change(term)


def symbols(term: Term) -> list[str]:
    """The names in a term, once each, from left to right."""
    if isinstance(term, Call):
        return list(dict.fromkeys(name for arg in term.args for name in symbols(arg)))
    return [term] if isinstance(term, str) else []
