"""Let a matrix product do the cheap operation that follows it, while its sums are in registers.

Each new combination is one more kernel to compile, so only the commonest are made.

>>> from ..program import INPUT
>>> nodes = [(INPUT, ())] * 5 + [(ops.dot, (0, 1, 2, 3, 4))] * 8
>>> nodes += [(ops.relu, (i,)) for i in range(5, 13)]
>>> program = Program(5, nodes, outputs=list(range(13, 21)), per_row=set(range(21)))
>>> str(fuse(program)).splitlines()[0]
'v13[row] = relu of dot(x0, x1, x2, x3, x4)'
"""

from collections import Counter
from typing import Any, NamedTuple

from ... import ops, special
from ...graph import lookup
from ..program import DOTS, Node, Program

_KINDS, _FEWEST = 4, 8  # combinations, and uses of each
_NOT_ELEMENTWISE = {*DOTS, lookup.table, lookup.take, lookup.scatter}
_INSTRUCTIONS = {*DOTS, ops.sqrt, special.floor}  # light too


class Fused(NamedTuple):
    """`outer`, with the sum `inner` of the next `arity` operands as its operand at `position`."""

    outer: Any
    position: int
    inner: Any
    arity: int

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
    pairs = [
        (node, x, Fused(nodes[node][0], i, nodes[x][0], len(nodes[x][1])))
        for node in per_row
        if nodes[node][0] in light and node not in products
        for i, x in enumerate(nodes[node][1])
        if x in products and uses[x] == 1
    ]
    counts = Counter(fused for _, _, fused in pairs).most_common(_KINDS)
    chosen, absorbed = {fused for fused, count in counts if count >= _FEWEST}, set()
    for node, x, fused in pairs:
        if fused in chosen and type(nodes[node][0]) is not Fused:
            args, i = nodes[node][1], fused.position
            nodes[node] = fused, args[:i] + nodes[x][1] + args[i + 1 :]
            absorbed.add(x)
    return program.copy(order=(node for node in operations if node not in absorbed))
