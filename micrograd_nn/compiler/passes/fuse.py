"""Join cheap per-row operations, so that what passes between them stays in a register.

Each new combination is one more kernel to compile, so only the commonest are made.

>>> from ..program import INPUT
>>> nodes = [(INPUT, ())] * 2 + [(ops.neg, (0,)), (ops.relu, (2,))]
>>> nodes += [(ops.neg, (1,)), (ops.relu, (4,))]
>>> print(fuse(Program(2, nodes, outputs=[3, 5], per_row=set(range(6)))))
v3[row] = relu of neg(x0)
v5[row] = relu of neg(x1)
output 0 = v3[row]
output 1 = v5[row]
"""

from collections import Counter
from typing import Any, NamedTuple

from ... import ops, special
from ...graph import lookup
from ..program import DOTS, Node, Program

_ROUNDS, _KINDS_PER_ROUND = 2, 4
_NOT_ELEMENTWISE = {*DOTS, lookup.table, lookup.take, lookup.scatter}
_INSTRUCTIONS = {*DOTS, ops.sqrt, special.floor}  # light too


class Fused(NamedTuple):
    """`outer`, with `inner` of the next `arity` operands as its operand at `position`."""

    outer: Any
    position: int
    inner: Any
    arity: int
    cost: int = 2

    @property
    def name(self) -> str:
        return f"{self.outer.name} of {self.inner.name}"


def first_done(node: Any) -> Node:
    """A fused node's inner operation, with its operands. Any other node is its own."""
    op, args = node
    return (op.inner, args[op.position :][: op.arity]) if type(op) is Fused else node


def is_product(program: Program, node: int) -> bool:
    """Whether a per-row node is work for a matrix product, and not for an elementwise loop."""
    op, args = first_done(program.nodes[node])
    return op in DOTS and (len(args) > 3 or args[0] not in program.per_row)


def fuse(program: Program) -> Program:
    program, operations = program.copy(), program.operations()
    nodes: list[Any] = program.nodes
    uses = program.uses(operations)
    per_row = [node for node in operations if node in program.per_row]
    products = {node for node in per_row if is_product(program, node)}
    light = {op for op in ops.BUILT_IN - _NOT_ELEMENTWISE if op.cost == 1} | _INSTRUCTIONS
    cheap = {node for node in per_row if nodes[node][0] in light} - products
    absorbed: set[int] = set()

    def join(producers: set[int], least: int) -> None:
        pairs = [
            (node, x, Fused(nodes[node][0], i, nodes[x][0], len(nodes[x][1])))
            for node in sorted(cheap)
            for i, x in enumerate(nodes[node][1])
            if x in producers and uses[x] == 1
        ]
        counts = Counter(fused for _, _, fused in pairs).most_common(_KINDS_PER_ROUND)
        chosen, touched = {fused for fused, count in counts if count >= least}, set()
        for node, x, fused in pairs:
            if fused in chosen and node not in touched and x not in touched:
                args, i = nodes[node][1], fused.position
                nodes[node] = fused, args[:i] + nodes[x][1] + args[i + 1 :]
                touched |= {node, x}
                cheap.discard(x)
                absorbed.add(x)

    for _ in range(_ROUNDS):
        join(cheap, least=2)
    join(products, least=8)  # a matrix product can take one such operation as its epilogue
    return program.copy(order=(node for node in operations if node not in absorbed))
