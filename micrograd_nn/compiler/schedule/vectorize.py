"""Vectorise a program that has no rows: like nodes of one level go side by side in a vector.

A group's results lie in the order of its operands, so the next group mostly finds its own
operands side by side. Any others are gathered. The machine code does not grow with the program.

>>> from ..program import INPUT, Program
>>> from ..runtime.plan import Plan
>>> nodes = [(INPUT, ())] * 50 + [(ops.sin, (i,)) for i in range(50)]
>>> vectorizer = Vectorizer(Addresses(Program(50, nodes), Plan(), captured=[]))
>>> vectorizer.add([list(range(50, 100))])
>>> len(vectorizer.steps)
1
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any

from ... import ops
from ...graph import lookup, view
from ..llvm import elementwise
from ..llvm.arithmetic import has_code
from ..llvm.tables import Table
from ..program import DOTS
from ..runtime.plan import Step, in_python, padded
from .addresses import Addresses
from .product_finder import Dot, ProductFinder

_LONG = 64  # terms, past which a sum with no company is cut into pieces for the lanes


class Vectorizer:
    """Gives nodes their addresses, and collects the `steps` that compute them."""

    def __init__(self, addresses: Addresses) -> None:
        self.addresses, self.program, self.plan = addresses, addresses.program, addresses.plan
        self.width, self.zero = self.plan.width, addresses.at[addresses.zero]
        self.steps: list[Step] = []
        self._products = ProductFinder(addresses, self.steps, self.copy)

    def add(self, groups: list[list[int]]) -> None:
        # With hardly any like nodes, vectors would only make each operation wait longer.
        self._lanes = self.width if sum(map(len, groups)) >= 2 * len(groups) else 1
        addresses, nodes = self.addresses, self.program.nodes
        for group in groups:
            op, args = nodes[group[0]]
            if op is lookup.table:
                addresses.items |= {node: addresses.of(nodes[node][1]) for node in group}
            elif op is lookup.scatter:
                self._scatter(group)
            elif op is lookup.take:
                self._take(group)
            elif op in DOTS and (len(args) > 3 or args[0] in self.program.blocks):
                self._dots(op, group)
            else:
                columns = zip(*[nodes[node][1] for node in group], strict=True)
                self._elementwise(op, group, list(map(addresses.of, columns)))

    def copy(self, sources: Sequence[int], start: int | None = None) -> int:
        """Lay numbers side by side, and give their place. Zeros fill up the last vector."""
        return self._apply(
            ops.detach, [[*sources, *[self.zero] * (-len(sources) % self.width)]], start
        )

    def _place(self, nodes: Iterable[int], start: int) -> None:
        at = self.addresses.at
        for address, node in enumerate(nodes, start):
            at[node] = address

    def _elementwise(self, op: ops.Op, group: Sequence[int], columns: list[list[int]]) -> None:
        leading = next((c for c in columns if len(set(c)) == len(c)), None)
        if leading and len(group) > self.width:
            order = sorted(range(len(group)), key=leading.__getitem__)
            group, *columns = ([column[i] for i in order] for column in (group, *columns))
        self._place(group, self._apply(op, columns))

    def _apply(self, op: ops.Op, columns: list[list[int]], start: int | None = None) -> int:
        """One operation on columns of addresses. Its results lie side by side from `start`."""
        count, table = len(columns[0]), Table()
        width = self.width if op is ops.detach else self._lanes if has_code(op) else 1
        if start is None:
            start = self.plan.reserve(padded(count, width), align=width)
        if width > 1:
            lists: dict[tuple[int, ...], int] = {}
            columns = [self._codes(column, table, lists) for column in columns]
        table.add(*zip(range(start, start + count, width), *columns, strict=True))
        kernel = elementwise.across_nodes if width > 1 else elementwise.across_rows
        self.steps.append(
            Step((kernel if has_code(op) else in_python, op, len(columns), width), table.numbers())
        )
        return start

    def _codes(self, column: list[int], table: Table, lists: dict[Any, int]) -> list[int]:
        """How to load each vector of these addresses; see `elementwise._load_vector`."""
        width, codes = self.width, []
        column = column + column[-1:] * (-len(column) % width)
        for lanes in zip(*[iter(column)] * width, strict=True):
            first = lanes[0]
            if lanes[-1] - first == width - 1 and lanes == tuple(range(first, first + width)):
                codes.append(first)
            elif lanes.count(first) == width:
                codes.append(elementwise.ALIKE + first)
            else:
                codes.append(lists.get(lanes) or lists.setdefault(lanes, ~table.put(lanes)[0]))
        return codes

    def _dots(self, op: ops.Op, group: list[int]) -> None:
        """Matrix products do the sums that they can, and reductions do the rest."""
        at, of = self.addresses.at, self.addresses.of
        spelled_out, dots = cache(self.program.spelled_out), []
        for node in group:
            a, b, bias = view.terms(self.program.nodes[node][1])
            dots.append(Dot(node, spelled_out(a), spelled_out(b), bias))
        begun, left = {}, []  # the address of each sum that lacks only its bias, and the others
        for dot, place in self._products.multiply(op, dots):
            if place is None:
                left.append((dot.node, view.Terms(of(dot.a), of(dot.b), at[dot.bias])))
            elif dot.bias == self.addresses.zero:
                at[dot.node] = place
            else:
                begun[dot] = place
        if left:
            self._reduce(op, left)
        if begun:
            columns = [list(begun.values()), of(dot.bias for dot in begun)]
            self._elementwise(ops.add, [dot.node for dot in begun], columns)

    def _reduce(self, op: ops.Op, sums: list[tuple[int, view.Terms[int]]]) -> None:
        if len(sums) < self.width:
            sums = [(node, self._shortened(op, terms)) for node, terms in sums]
        sums.sort(key=lambda own: (len(own[1].weights), own[1].weights[0], own[1].values[0]))
        nodes, terms = zip(*sums, strict=True)
        self._place(nodes, self._reduce_terms(op, terms))

    def _shortened(self, op: ops.Op, terms: view.Terms[int]) -> view.Terms[int]:
        if len(terms.weights) < _LONG:
            return terms
        (a, b, bias), count = terms, self.width
        start = self._reduce_terms(
            op, [view.Terms(a[i::count], b[i::count], self.zero) for i in range(count)]
        )
        return view.Terms(
            [self.addresses.at[self.addresses.one]] * count, range(start, start + count), bias
        )

    def _reduce_terms(self, op: ops.Op, sums: Sequence[view.Terms[int]]) -> int:
        width, table = self.width, Table()
        lists: dict[tuple[int, ...], int] = {}
        start = self.plan.reserve(padded(len(sums), width), align=width)
        for first in range(0, len(sums), width):
            vector = [*sums[first : first + width], *[sums[-1]] * (first + width - len(sums))]
            *sides, biases = zip(*vector, strict=True)
            columns = (chain(*zip_longest(*side, fillvalue=self.zero)) for side in sides)
            a, b, (bias,) = (self._codes(list(x), table, lists) for x in (*columns, biases))
            span = table.put(chain(*zip(a, b, strict=True)))
            table.add(elementwise.Reduction(start + first, bias, *span))
        self.steps.append(Step((elementwise.reductions, width, op is ops.chain), table.numbers()))
        return start

    def _take(self, group: list[int]) -> None:
        """A constant index needs no step, as the item has an address already."""
        addresses, varying = self.addresses, []
        for node in group:
            index, vector = self.program.nodes[node][1]
            items, known = addresses.items[vector], self.program.constants.get(index, -1.0)
            if known.is_integer() and 0 <= known < len(items):
                addresses.at[node] = items[int(known)]
            else:
                varying.append(node)
        if varying:
            self._place(varying, self.plan.reserve(len(varying)))
            self.steps.append(addresses.take(varying))

    def _scatter(self, group: list[int]) -> None:
        lengths = list(map(self.addresses.length, group))
        start = self.copy([self.zero] * sum(lengths))
        for node, length in zip(group, lengths, strict=True):
            self.addresses.items[node] = range(start, start := start + length)
        self.steps.append(self.addresses.scatter((x, self.addresses.items[x]) for x in group))
