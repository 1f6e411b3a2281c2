"""Mark the nodes that differ by row, and broadcast a shared number wherever it meets them.

Afterwards a per-row node has only per-row operands, with two exceptions: a `dot` may have shared
weights and bias, and a `take` a shared table. Outputs and each sum's b are per row too.

>>> from ..program import CAPTURED, INPUT
>>> nodes = [(INPUT, ()), (CAPTURED, ()), (ops.exp, (1,)), (ops.sub, (0, 2))]
>>> print(broadcast(Program(1, nodes, captured=[1], outputs=[3])))
v2 = exp(w0)
v5[row] = broadcast(v2)
v3[row] = -(x0, v5[row])
output 0 = v3[row]
"""

from collections.abc import Sequence
from itertools import chain

from ... import ops
from ...graph import lookup, view, walks
from ..program import BROADCAST, DOTS, Node, Program, Sums


def differing(program: Program, operations: Sequence[int]) -> set[int]:
    """The inputs, and those of the operations that depend on them."""
    return walks.downstream(operations, range(program.inputs), lambda x: program.nodes[x][1])


def broadcast(program: Program) -> Program:
    operations, new = program.operations(), program.copy(order=[])
    new.per_row = per_row = differing(program, operations)
    rows = _Rows(new)
    for node in operations:
        op, args = program.nodes[node]
        if node in per_row and op in DOTS:
            new.redefine(node, *rows.dot(op, _weights_first(args, per_row)))
        elif op is lookup.scatter:  # it is added up over rows, even if all give the same
            new.redefine(node, op, [args[0], *map(rows.row, args[1:])])
            per_row.add(node)
        elif node not in per_row or per_row.issuperset(args):
            new.keep(node)
        elif op is lookup.take:
            new.redefine(node, op, [rows.row(args[0]), args[1]])
        else:
            new.redefine(node, op, list(map(rows.row, args)))
    new.outputs = list(map(rows.row, new.outputs))
    if not per_row.issuperset(new.sums.b):
        new.sums = Sums(*zip(*map(rows.term, *new.sums), strict=True))
    return new


def _weights_first(args: Sequence[int], per_row: set[int]) -> view.Terms[int]:
    """Where a term has a shared factor, that is its weight."""
    ws, xs, bias = terms = view.terms(args)
    if per_row.isdisjoint(ws) or per_row.issuperset(xs):
        return terms
    pairs = ((w, x) if x in per_row else (x, w) for w, x in zip(ws, xs, strict=True))
    ws, xs = zip(*pairs, strict=True)
    return view.Terms(ws, xs, bias)


class _Rows:
    """Adds per-row nodes to a program."""

    def __init__(self, program: Program) -> None:
        self.program, self.zero, self.per_row = program, program.constant(0.0), program.per_row

    def push(self, node: Node) -> int:
        self.per_row.add(number := self.program.push(*node))
        return number

    def row(self, node: int) -> int:
        """The node as one number for each row."""
        if node not in self.per_row:
            self.per_row.add(node := self.program.append(BROADCAST, node))
        return node

    def dot(self, op: ops.Op, terms: view.Terms[int]) -> Node:
        """Set apart the terms that would spoil a matrix: per-row weights, and shared inputs."""
        (ws, xs, bias), per_row = terms, self.per_row
        if per_row.issuperset(xs):
            if bias not in per_row and per_row.isdisjoint(ws):
                return op, (*ws, *xs, bias)
            if per_row.issuperset(ws):
                return op, (*ws, *xs, self.row(bias))
        shared, odd, usual = ((list[int](), list[int]()) for _ in range(3))  # weights and inputs
        for w, x in zip(ws, xs, strict=True):
            side = shared if x not in per_row else odd if w in per_row else usual
            side[0].append(w)
            side[1].append(x)
        own, bias = (bias, self.zero) if bias in per_row else (self.zero, bias)
        if shared[0]:
            bias = self.program.push(op, chain(*shared, [bias]))
        if odd[0] and not usual[0] and self.zero in (own, bias):
            return op, tuple(map(self.row, chain(*odd, [bias if own == self.zero else own])))
        if odd[0]:
            own = self.push((op, tuple(map(self.row, chain(*odd, [own])))))
        if not usual[0]:
            return ops.add, (own, self.row(bias))
        matrix = op, tuple(chain(*usual, [bias]))
        return matrix if own == self.zero else (ops.add, (own, self.push(matrix)))

    def term(self, target: int, a: int, b: int) -> tuple[int, int, int]:
        if b in self.per_row or a in self.per_row:
            return (target, a, b) if b in self.per_row else (target, b, a)
        # A copy, since the spare lanes of a term are cleared, and a broadcast is not made again.
        self.per_row.add(b := self.program.append(ops.detach, self.row(b)))
        return target, a, b
