"""Between outputs that are summed over rows, and the terms of `Program.sums`.

A term is never stored row by row, and terms that share factors become a matrix product.

>>> from ..program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2 + [(ops.mul, (0, 1))], outputs=[2])
>>> print(as_terms(program, summed=1, zero_safe=False))
sum 0 += x0 * x1
>>> print(as_nodes(as_terms(program, summed=1, zero_safe=False), [0], zero_safe=False))
v5 = *(x0, x1)
output 0 = v5
"""

from collections.abc import Sequence

from ... import ops
from ...graph import lookup
from ..program import Program, Sums, products


def as_terms(program: Program, summed: int, zero_safe: bool) -> Program:
    """Turn the last outputs into terms, looking inside those that are sums of products."""
    new, kept = program.copy(), len(program.outputs) - summed
    one = new.constant(1.0)
    opened = (ops.chain,) if zero_safe else (ops.mul, ops.dot)
    terms = []
    for target, node in enumerate(program.outputs[kept:]):
        made = program.nodes[node]
        left, right, addends = products(made) if made[0] in opened else ((), (), [node])
        terms += [(target, a, b) for a, b in zip(left, right, strict=True)]
        terms += [(target, one, x) for x in addends if program.constants.get(x) != 0]
    new.outputs, new.sums = program.outputs[:kept], Sums(*zip(*terms, strict=True))
    return new.copy(order=new.needed())


def as_nodes(program: Program, targets: Sequence[int], zero_safe: bool) -> Program:
    """For a single row: these sums become outputs, after those that the program has."""
    new = program.copy()
    zero, one = new.constant(0.0), new.constant(1.0)
    left: list[list[int]] = [[] for _ in targets]
    right: list[list[int]] = [[] for _ in targets]
    for target, a, b in program.terms().T.tolist():
        if new.nodes[b][0] is lookup.scatter:
            a, b = one, new.push(lookup.take, [a, b])
        left[target].append(a)
        right[target].append(b)

    def total(a: list[int], b: list[int]) -> int:
        if a == [one] or not a:
            return b[0] if b else zero
        if len(a) == 1 and not zero_safe:
            return new.push(ops.mul, a + b)
        return new.push(ops.chain if zero_safe else ops.dot, [*a, *b, zero])

    new.outputs = program.outputs + [total(left[target], right[target]) for target in targets]
    new.sums = Sums()
    return new
