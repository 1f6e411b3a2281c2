"""Mark the nodes that differ by row, and broadcast a shared number wherever it meets them.

Afterwards a per-row node has only per-row operands, with two exceptions: a `dot` may have shared
weights and bias, and a `take` a shared table. Outputs and each sum's b are per row too.

>>> from ..program import CAPTURED, INPUT
>>> nodes = [(INPUT, ()), (CAPTURED, ()), (ops.exp, (1,)), (ops.sub, (0, 2))]
>>> print(broadcast(Program(1, nodes, captured=[1], outputs=[3])))
v5 = exp(w0)
v6[row] = broadcast(v5)
v7[row] = -(x0, v6[row])
output 0 = v7[row]
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from ... import ops
from ...core import graph, lookup, view
from ..program import BROADCAST, DOTS, Program, Rewrite, Sums


def differing(program: Program, operations: Sequence[int]) -> set[int]:
    """The inputs, and those of the operations that depend on them."""
    return graph.downstream(operations, range(program.inputs), lambda x: program.nodes[x][1])


def broadcast(program: Program) -> Program:
    rewrite, operations = _Broadcast(program), program.operations()
    differ = differing(program, operations)
    dots = {
        node: _weights_first(program.nodes[node][1], differ)
        for node in operations
        if node in differ and program.nodes[node][0] in DOTS
    }
    users = Counter(chain.from_iterable(terms.values for terms in dots.values()))
    for node in operations:
        op, args = program.nodes[node]
        if node in dots:
            ws, xs, bias = dots[node]
            terms = view.Terms(rewrite.of(ws), rewrite.of(xs), rewrite.renamed[bias])
            rewrite.renamed[node] = rewrite.dot(op, terms, list(map(users.__getitem__, xs)))
        elif op is lookup.take and node in differ:
            index, table = rewrite.of(args)
            rewrite.renamed[node] = rewrite.push_row(op, [rewrite.row(index), table])
        elif op is lookup.scatter:  # it is added up over rows, even if all give the same
            length, *operands = rewrite.of(args)
            rewrite.renamed[node] = rewrite.push_row(op, [length, *map(rewrite.row, operands)])
        else:
            rewrite.renamed[node] = rewrite.alike(op, rewrite.of(args))
    return rewrite.finish()


def _weights_first(args: Sequence[int], differ: set[int]) -> view.Terms[int]:
    """Where a term has a shared factor, that is its weight."""
    ws, xs, bias = view.terms(args)
    if not differ.isdisjoint(ws):
        pairs = [
            (x, w) if w in differ and x not in differ else (w, x)
            for w, x in zip(ws, xs, strict=True)
        ]
        ws, xs = zip(*pairs, strict=True)
    return view.Terms(ws, xs, bias)


class _Broadcast(Rewrite):
    def __init__(self, old: Program) -> None:
        super().__init__(old)
        self.zero, self.per_row = self.new.constant(0.0), self.new.per_row
        self.per_row.update(range(old.inputs))

    def push_row(self, op: ops.Op, args: Sequence[int]) -> int:
        self.per_row.add(node := self.new.push(op, args))
        return node

    def row(self, node: int) -> int:
        """The node as one number for each row."""
        if node not in self.per_row:
            self.per_row.add(node := self.new.append(BROADCAST, node))
        return node

    def alike(self, op: ops.Op, args: Sequence[int]) -> int:
        """An operation whose operands are made all of one kind."""
        if self.per_row.isdisjoint(args):
            return self.new.push(op, args)
        return self.push_row(op, list(map(self.row, args)))

    def dot(self, op: ops.Op, terms: view.Terms[int], users: list[int]) -> int:
        """Set apart the terms that would spoil a matrix: per-row weights, and inputs of its own."""
        (ws, xs, bias), per_row = terms, self.per_row
        common = max(users) / 2
        shared: list[tuple[int, int]] = []
        odd: list[tuple[int, int]] = []
        if min(users) < common or not (per_row.isdisjoint(ws) and per_row.issuperset(xs)):
            usual: list[tuple[int, int]] = []
            for w, x, count in zip(ws, xs, users, strict=True):
                spoils = w in per_row or count < common
                (shared if x not in per_row else odd if spoils else usual).append((w, x))
            ws, xs = zip(*usual, strict=True) if usual else ((), ())
        own, bias = (bias, self.zero) if bias in per_row else (self.zero, bias)
        if shared:
            bias = self.new.push(op, [*chain(*zip(*shared, strict=True)), bias])
        if odd:
            if not ws and own == self.zero:
                own, bias = bias, self.zero
            own = self.alike(op, [*chain(*zip(*odd, strict=True)), own])
        rest = self.push_row(op, [*ws, *xs, bias]) if ws else bias
        if self.zero in (own, rest):
            return rest if own == self.zero else own
        return self.alike(ops.add, [own, rest])

    def finish(self) -> Program:
        new = super().finish()
        new.outputs = list(map(self.row, new.outputs))
        if not self.per_row.issuperset(new.sums.b):
            new.sums = Sums(*zip(*map(self._term, *new.sums), strict=True))
        return new

    def _term(self, target: int, a: int, b: int) -> tuple[int, int, int]:
        if b in self.per_row or a in self.per_row:
            return (target, a, b) if b in self.per_row else (target, b, a)
        # A copy, since the spare lanes of a term are cleared, and a broadcast is not made again.
        self.per_row.add(b := self.new.append(ops.detach, self.row(b)))
        return target, a, b
