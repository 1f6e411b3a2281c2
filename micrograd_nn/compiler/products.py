"""Find the weighted sums in a program, however they were written, and make them matrix-shaped.

After `prepare`, every operand of a node is of the node's own kind (the same for all rows, or
different for each), except that a `dot` may have shared weights and bias on per-row inputs.

>>> from .program import INPUT
>>> mul, add = ops.mul, ops.add
>>> program = Program(3, [(INPUT, ())] * 3 + [(mul, (0, 1)), (mul, (1, 2)), (add, (3, 4))])
>>> graph = prepare(program, [5], by_row=False)
>>> graph.nodes[graph.renamed[5]][0].name
'dot'
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from .. import ops
from ..ops import Op
from .arithmetic import Fused
from .program import Node, Program

SPREAD = Op("spread", float, tuple)  # copies a shared number to every row
SUMS = (ops.dot, ops.chain)

Sum = tuple[Op, list[int], list[int], list[int]]  # its kind, weights, inputs, and plain addends


class Product(NamedTuple):
    form: tuple[bool, bool, Any]  # the last three arguments of `kernels.products`
    args: tuple[int, ...]  # weights, inputs and bias
    extras: tuple[int, ...]  # the other operands of the operation that finishes it


class Graph:
    """A program being rewritten. Leaves keep their numbers; `renamed` has the others' new ones."""

    def __init__(self, program: Program, by_row: bool) -> None:
        self.zero, self.one = program.constant(0.0), program.constant(1.0)
        self.constants = program.constants
        self.nodes: list[Node] = list(program.nodes)
        self.first = len(self.nodes)  # the rewritten operations start here
        self.renamed = list(range(self.first))
        self.by_row = set(range(program.inputs)) if by_row else set()
        self.vectors = by_row
        self._spread: dict[int, int] = {}

    def append(self, op: Op, args: Sequence[int]) -> int:
        if op is SPREAD or not self.by_row.isdisjoint(args):
            self.by_row.add(len(self.nodes))
        self.nodes.append((op, tuple(args)))
        return len(self.nodes) - 1

    def spread(self, node: int) -> int:
        """The node as one number for each row."""
        if node in self.by_row or not self.vectors:
            return node
        if node not in self._spread:
            self._spread[node] = self.append(SPREAD, [node])
        return self._spread[node]

    def as_product(self, node: int) -> "Product | None":
        """The node taken apart, if it is work for a matrix product."""
        op, args = self.nodes[node]
        finish, extras = None, args[:0]
        if isinstance(op, Fused) and op.inner in SUMS:
            start, stop = op.position, op.position + op.arity
            finish, extras = (op.outer, start, len(args) - op.arity), args[:start] + args[stop:]
            op, args = op.inner, args[start:stop]
        if op not in SUMS or not args:
            return None
        shared = args[0] not in self.by_row
        if len(args) == 3 and not (shared and node in self.by_row):
            return None
        return Product((shared, op is ops.chain, finish), args, extras)

    def alike(self, op: Op, args: Sequence[int]) -> int:
        mixed = not self.by_row.isdisjoint(args)
        return self.append(op, list(map(self.spread, args)) if mixed else args)


def prepare(program: Program, roots: Sequence[int], by_row: bool) -> Graph:
    graph = Graph(program, by_row)
    live, sums = _gather_sums(program, roots)
    # The factor that changes less often is the weight.
    rank = [0 if not args else 2 for _, args in program.nodes]
    rank[: program.inputs] = [3 if by_row else 1] * program.inputs
    for node in live:
        if by_row and 3 in map(rank.__getitem__, program.nodes[node][1]):
            rank[node] = 3
    users: Counter[int] = Counter()
    for _, ws, xs, _ in sums.values():
        if max(map(rank.__getitem__, ws), default=0) > min(map(rank.__getitem__, xs), default=0):
            for k, (w, x) in enumerate(zip(ws, xs, strict=True)):
                if rank[w] > rank[x]:
                    ws[k], xs[k] = x, w
        users.update(xs)
    rename = graph.renamed.__getitem__
    for node in live:
        op, args = program.nodes[node]
        if node not in sums:
            graph.renamed[node] = graph.alike(op, list(map(rename, args)))
        elif (whole := sums[node]) is not _ABSORBED:
            kind, ws, xs, addends = whole
            sharing = list(map(users.__getitem__, xs))
            ws, xs, addends = (list(map(rename, part)) for part in (ws, xs, addends))
            graph.renamed[node] = _write_sum(graph, (kind, ws, xs, addends), sharing)
    return graph


_ABSORBED: Sum = (ops.dot, [], [], [])


def _gather_sums(program: Program, roots: Sequence[int]) -> tuple[list[int], dict[int, Sum]]:
    """The operations that the roots need, and the sums of products among them."""
    nodes, uses, live = program.nodes, Counter(roots), []
    for node in reversed(range(len(nodes))):
        if nodes[node][1] and node in uses:
            live.append(node)
            uses.update(nodes[node][1])
    sums: dict[int, Sum] = {}
    explored: set[int] = set()
    for root in live:  # outermost first
        kind = ops.chain if nodes[root][0] is ops.chain else ops.dot
        if root in sums or root in explored or nodes[root][0] not in (ops.add, kind):
            continue
        whole: Sum = (kind, [], [], [])
        _, ws, xs, addends = whole
        pending, inside = [root], []
        while pending:
            node = pending.pop()
            op, args = nodes[node]
            mergeable = (ops.add, ops.mul, ops.dot) if kind is ops.dot else ()
            if node != root and (uses[node] > 1 or op not in mergeable):
                addends += [node] * (program.constants.get(node) != 0)
                continue
            inside.append(node)
            if op is ops.add:
                pending += reversed(args)
            else:
                n = len(args) // 2
                ws += args[:n]
                xs += args[n : 2 * n]
                pending += args[2 * n :]
        if len(ws) > 1 or nodes[root][0] is kind:
            sums |= dict.fromkeys(inside, _ABSORBED) | {root: whole}
        else:
            explored.update(node for node in inside if nodes[node][0] is ops.add)
    return live[::-1], sums


def _write_sum(graph: Graph, whole: Sum, sharing: list[int]) -> int:
    """Set apart the terms that would spoil a matrix: per-row weights, and inputs of its own."""
    kind, ws, xs, addends = whole
    by_row = graph.by_row
    common = max(sharing) / 2
    odd = []
    if min(sharing) < common or not (by_row.isdisjoint(ws) and by_row.issuperset(xs)):
        mixed = not by_row.isdisjoint(chain(ws, xs))
        odd = [
            count < common or (mixed and (w in by_row or x not in by_row))
            for w, x, count in zip(ws, xs, sharing, strict=True)
        ]
    parts = []
    if any(odd):
        rest = [x for side in (ws, xs) for x, out in zip(side, odd, strict=True) if out]
        ws, xs = ([x for x, out in zip(side, odd, strict=True) if not out] for side in (ws, xs))
        parts.append(
            graph.alike(kind, [*rest, addends.pop() if addends and not ws else graph.zero])
        )
    if ws:
        bias = next((x for x in addends if x not in by_row), graph.zero)
        if bias in addends:
            addends.remove(bias)
        parts.append(graph.append(kind, [*ws, *xs, bias]))
    total, *others = addends + parts
    for other in others:
        total = graph.alike(ops.add, [total, other])
    return total
