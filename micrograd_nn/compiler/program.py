"""The intermediate form: a flat list of numbered operations, which every stage reads or writes.

>>> program = Program(2, [(INPUT, ())] * 2)
>>> square = program.append(ops.mul, 0, 0)
>>> program.outputs = [program.append(ops.add, square, program.constant(1.0))]
>>> program.sums = Sums(targets=[0], a=[1], b=[square])
>>> print(program)
v2 = *(x0, x0)
v4 = +(v2, 1.0)
output 0 = v4
sum 0 += x1 * v2
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, compress
from operator import not_
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..graph import view
from ..graph.lookup import table
from ..ops import Op

Node = tuple[Op, tuple[int, ...]]

# The three kinds of leaf: passed in, read from a Value on every call, and fixed.
INPUT, CAPTURED, CONSTANT = (Op(name, float, tuple) for name in ("input", "captured", "constant"))
BLOCK = Op("block", float, tuple)  # a fourth: many captured numbers, as one vector
BROADCAST = Op("broadcast", float, tuple)  # a number that all rows share, copied to each
DOTS = (ops.dot, ops.chain)


def products(node: Node) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """A `*` or a dot as its left factors, its right factors, and its bias if it has one."""
    op, args = node
    if op is ops.mul:
        return args[:1], args[1:], ()
    weights, values, bias = view.terms(args)
    return weights, values, (bias,)


class Sums(NamedTuple):
    """Sums over rows, term by term: each row adds its a * b to the sum numbered `target`.

    Where b is a `scatter`, which holds many numbers, it adds the one at the constant index a.
    Where a is a `table`, there is a target for each of its items, or -1 for none.
    """

    targets: Sequence[Any] = ()
    a: Sequence[int] = ()
    b: Sequence[int] = ()


@dataclass
class Program:
    """The inputs come first. Nodes run in the order of their numbers, until a pass sets another.

    A node keeps its number and its meaning through every pass, so its users need no change.
    """

    inputs: int
    nodes: list[Node]
    captured: list[int] = field(default_factory=list)
    constants: dict[int, float] = field(default_factory=dict)
    blocks: dict[int, Any] = field(default_factory=dict)  # an array of the nodes in each
    outputs: list[int] = field(default_factory=list)
    sums: Sums = Sums()
    per_row: set[int] = field(default_factory=set)  # those that differ by row, once that is known
    _order: list[int] | None = None
    _operations: dict[Node, int] = field(default_factory=dict)
    _constants: dict[str, int] = field(default_factory=dict)

    def push(self, op: Op, args: Iterable[int]) -> int:
        """Add a node, and give its number."""
        self.nodes.append(node := (op, tuple(args)))
        if self._order is not None and node[1]:
            self._order.append(len(self.nodes) - 1)
        return len(self.nodes) - 1

    def append(self, op: Op, *args: int) -> int:
        """`push`, unless the same operation was appended before."""
        node, fresh = (op, args), len(self.nodes)
        if (number := self._operations.setdefault(node, fresh)) == fresh:
            self.nodes.append(node)
            if self._order is not None:
                self._order.append(number)
        return number

    def find(self, op: Op, *args: int) -> int | None:
        return self._operations.get((op, args))

    def constant(self, x: float) -> int:
        number = self._constants.setdefault(float(x).hex(), len(self.nodes))  # hex keeps -0, nan
        if number == len(self.nodes):
            self.constants[self.push(CONSTANT, ())] = float(x)
        return number

    def copy(self, order: Iterable[int] | None = None) -> "Program":
        """A pass starts from an empty `order`, and then keeps or redefines each operation."""
        parts = "nodes", "captured", "constants", "blocks", "per_row", "_constants"
        new = replace(self, **{x: getattr(self, x).copy() for x in parts}, _operations={})
        order = self._order if order is None else order
        new._order = None if order is None else list(order)
        return new

    def keep(self, node: int) -> None:
        assert self._order is not None
        self._order.append(node)

    def redefine(self, node: int, op: Op, args: Iterable[int]) -> None:
        self.nodes[node] = op, tuple(args)
        self.keep(node)

    def spelled_out(self, factors: Sequence[int]) -> Sequence[int]:
        """One side of a dot, with the items of each block or table in its place."""
        if not self.blocks:
            return factors
        items: list[int] = []
        for node in factors:
            op, args = self.nodes[node]
            items += self.blocks[node].tolist() if op is BLOCK else args if op is table else [node]
        return tuple(items)

    def terms(self) -> Any:
        """The three parts of `sums` as the rows of an array, with a single target in each term."""
        is_table = [type(target) is np.ndarray for target in self.sums.targets]
        parts = [np.array([list(compress(x, map(not_, is_table))) for x in self.sums], np.intp)]
        items = cache(lambda node: np.array(self.nodes[node][1]))
        for targets, a, b in compress(zip(*self.sums, strict=True), is_table):
            parts.append(np.array([targets, items(a), np.full(len(targets), b)])[:, targets >= 0])
        return np.hstack(parts)

    def roots(self) -> set[int]:
        """The nodes that are wanted for their own sake."""
        return {*self.outputs, *self.sums.a, *self.sums.b}

    def operations(self) -> list[int]:
        """In the order in which they run."""
        return self.needed() if self._order is None else list(self._order)

    def needed(self) -> list[int]:
        """The operations that the roots need. Any others are dead."""
        nodes, needed, found = self.nodes, self.roots(), []
        for node in reversed(range(len(nodes)) if self._order is None else self._order):
            if node in needed and (args := nodes[node][1]):
                found.append(node)
                needed.update(args)
        return found[::-1]

    def uses(self, operations: Iterable[int]) -> Counter[int]:
        """How often each node is a root, or an operand of these."""
        operands = chain.from_iterable([self.nodes[node][1] for node in operations])
        return Counter(chain(self.roots(), operands))

    def key(self) -> tuple[Any, ...]:
        """Equal for programs that compute the same thing in the same way."""
        parts = self.nodes, self._constants, self.outputs, *self.sums
        return *map(tuple, parts), *(x.tobytes() for x in self.blocks.values())

    def __str__(self) -> str:
        names = {node: f"x{node}" for node in range(self.inputs)}
        names |= {node: f"w{i}" for i, node in enumerate(self.captured)}
        names |= {node: f"{len(x)} weights" for node, x in self.blocks.items()}
        names |= {node: repr(x) for node, x in self.constants.items()}
        lines = []
        for node in self.operations():
            op, args = self.nodes[node]
            names[node] = f"v{node}" + "[row]" * (node in self.per_row)
            lines.append(f"{names[node]} = {op.name}({', '.join(names[x] for x in args)})")
        lines += (f"output {i} = {names[node]}" for i, node in enumerate(self.outputs))
        lines += (f"sum {i} += {names[a]} * {names[b]}" for i, a, b in zip(*self.sums, strict=True))
        return "\n".join(lines)
