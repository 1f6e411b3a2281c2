"""Find the weighted sums in a program, however they were written, and make each a single node.

>>> from ..program import INPUT
>>> nodes = [(INPUT, ())] * 3 + [(ops.mul, (0, 1)), (ops.mul, (1, 2)), (ops.mul, (2, 0))]
>>> print(gather_dots(Program(3, [*nodes, (ops.add, (3, 4)), (ops.add, (6, 5))], outputs=[7])))
v7 = dot(x0, x1, x2, x1, x2, x0, 0.0)
output 0 = v7
"""

from typing import NamedTuple

from ... import ops
from ..program import INPUT, Program, products

_MANY = 4  # addends that are worth a loop of their own
_MERGED = (ops.add, ops.mul, ops.dot)


class _Sum(NamedTuple):
    a: list[int]
    b: list[int]
    addends: list[int]  # the terms that are not products


def gather_dots(program: Program) -> Program:
    new = program.copy(order=[])
    zero, one = new.constant(0.0), new.constant(1.0)
    for node, found in reversed(_sums(program)):
        if found is None:
            new.keep(node)
            continue
        a, b, addends = found
        if len(addends) >= _MANY:
            plain = [*[one] * len(addends), *addends, zero]
            if not a:
                new.redefine(node, ops.dot, plain)
                continue
            addends = [new.push(ops.dot, plain)]
        addends.sort(key=lambda x: not new.nodes[x][1] and new.nodes[x][0] is not INPUT)
        bias = addends.pop() if addends else zero  # a weight if there is one
        op, args = (ops.dot, [*a, *b, bias]) if a else (ops.detach, [bias])
        for addend in addends:
            op, args = ops.add, [addend, args[0] if op is ops.detach else new.push(op, args)]
        new.redefine(node, op, args)
    return new


def _sums(program: Program) -> list[tuple[int, _Sum | None]]:
    """The operations that remain, last first, each with its terms if it is a sum."""
    nodes, operations = program.nodes, program.operations()
    uses = program.uses(operations)
    zeros = {node for node, x in program.constants.items() if x == 0}
    absorbed: set[int] = set()
    remaining: list[tuple[int, _Sum | None]] = []
    for root in reversed(operations):  # outermost first
        if root in absorbed:
            continue
        op, args = nodes[root]
        if not (op is ops.add or (op is ops.dot and nodes[args[-1]][0] in _MERGED)):
            remaining.append((root, None))
            continue
        a, b, addends = found = _Sum([], [], [])
        pending, inside = [root], []
        while pending:
            node = pending.pop()
            op, args = nodes[node]
            if node != root and (op not in _MERGED or uses[node] > 1):
                if node not in zeros:
                    addends.append(node)
                continue
            inside.append(node)
            if op is ops.add:
                pending += args[::-1]
            else:
                left, right, bias = products(nodes[node])
                a += left
                b += right
                pending += bias
        worthwhile = len(a) > 2 or max(len(addends), len(inside)) >= _MANY
        remaining.append((root, found if worthwhile else None))
        if worthwhile:
            absorbed.update(inside)
    return remaining
