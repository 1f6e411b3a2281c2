"""A traced graph as a flat list of numbered operations, without repeats or dead ends.

>>> x = Value(3.0)
>>> with Tape() as tape:
...     y = x**2 + x * x
>>> lowering = Lowering([x])
>>> lowering.add([y], tape.nodes)
[3]
>>> [(op.name, args) for op, args in lowering.program.nodes]
[('input', ()), ('constant', ()), ('*', (0, 0)), ('+', (2, 2))]
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

from .. import ops
from ..engine import Value
from ..ops import BUILT_IN, Op
from ..primitives import Forward
from ..tracing import Tape, require_rule

Node = tuple[Op, tuple[int, ...]]

# The three kinds of leaf: passed in, read from a Value on every call, and fixed.
INPUT, CAPTURED, CONSTANT = (Op(name, float, tuple) for name in ("input", "captured", "constant"))
_KEEPS_NAN = BUILT_IN - ops.COMPARISONS - {ops.pow_, ops.power}


@dataclass
class Program:
    """Nodes in an order that can be run. The inputs come first."""

    inputs: int
    nodes: list[Node]
    captured: list[int] = field(default_factory=list)
    constants: dict[int, float] = field(default_factory=dict)
    outputs: list[int] = field(default_factory=list)
    _known: dict[Any, int] = field(default_factory=dict)

    def append(self, op: Op, *args: int) -> int:
        index = self._known.setdefault((op, args), len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append((op, args))
        return index

    def find(self, op: Op, *args: int) -> int | None:
        return self._known.get((op, args))

    def constant(self, x: float) -> int:
        index = self._known.setdefault(float(x).hex(), len(self.nodes))  # hex keeps -0 and nan
        if index == len(self.nodes):
            self.nodes.append((CONSTANT, ()))
            self.constants[index] = float(x)
        return index

    def key(self) -> tuple[Any, ...]:
        """Equal for programs that compute the same thing in the same way."""
        return tuple(self.nodes), tuple(map(float.hex, self.constants.values())), *self.outputs

    def unguarded(self) -> "Program":
        """With plain products in the chain rule: faster, and the same unless one gives nan."""
        nodes = [(ops.dot if op is ops.chain else op, args) for op, args in self.nodes]
        return replace(self, nodes=nodes, constants=dict(self.constants), _known=dict(self._known))

    def with_alarm(self) -> "Program | None":
        """`unguarded`, with one more output that is nan whenever the two could differ.

        It is None if there is nothing to gain, or if such a nan could get lost on its way.
        """
        doubtful: set[int] = set()
        for node, (op, args) in enumerate(self.nodes):
            if op is ops.chain or not doubtful.isdisjoint(args):
                if op not in _KEEPS_NAN or (op is ops.where and args[0] in doubtful):
                    return None
                doubtful.add(node)
        if not (parts := sorted(doubtful.intersection(self.outputs))):
            return None
        fast = self.unguarded()
        for i in range(0, 2 * len(parts) - 2, 2):  # in pairs, as one long sum would be slow
            parts.append(fast.append(ops.add, *parts[i : i + 2]))
        fast.outputs = [*self.outputs, parts[-1]]
        return fast

    def calls_python(self) -> bool:
        return any(args and op not in BUILT_IN for op, args in self.nodes)


class Lowering:
    """Turns Values into a Program. Values that were not made during the trace are captured."""

    def __init__(self, inputs: Sequence[Value], captured: Sequence[Value] = ()) -> None:
        nodes: list[Node] = [(INPUT, ())] * len(inputs)
        nodes += [(CAPTURED, ())] * len(captured)
        self.program = Program(len(inputs), nodes, list(range(len(inputs), len(nodes))))
        self.captured = list(captured)
        self._index: dict[Any, int] = dict(zip(chain(inputs, captured), count(), strict=False))

    def add(self, roots: Sequence[Any], made: list[Value]) -> list[int]:
        """Add what the roots need of the nodes just made, and give the roots' numbers."""
        index, unreached, needed = self._index, set(made), []
        unreached.difference_update(roots)
        for node in reversed(made):
            if node not in unreached and node not in index:
                needed.append(node)
                unreached.difference_update(node._inputs)
        for node in reversed(needed):
            require_rule(node, "The compiler")
            index[node] = self._lower(node)
        return self._numbers(roots)

    def _numbers(self, items: Sequence[Any]) -> list[int]:
        numbers: list[Any] = list(map(self._index.get, items))
        if None not in numbers:
            return numbers
        return [self._leaf(x) if n is None else n for x, n in zip(items, numbers, strict=True)]

    def _leaf(self, x: Any) -> int:
        if not isinstance(x, Value):
            return self.program.constant(x)
        if x not in self._index:
            self._index[x] = len(self.program.nodes)
            self.program.captured.append(len(self.program.nodes))
            self.program.nodes.append((CAPTURED, ()))
            self.captured.append(x)
        return self._index[x]

    def _lower(self, node: Value) -> int:
        op, program = node._rule, self.program
        if op is None:
            return program.constant(node._data)
        args = self._numbers(node._inputs)
        if op in BUILT_IN:
            if all(map(program.constants.__contains__, args)):
                return program.constant(node._data)
            return _simplest(program, op, args)
        if isinstance(op.forward, Forward):
            with Tape() as tape:
                inside = op.forward.spelled_out(node._inputs)
            if inside is not None:
                return self.add([inside], tape.nodes)[0]
        return program.append(op, *args)


def _simplest(program: Program, op: Op, args: list[int]) -> int:
    known = program.constants.get
    if op is ops.detach or (op is ops.mul and known(args[1]) == 1):
        return args[0]
    if op is ops.mul and known(args[0]) == 1:
        return args[1]
    if op in (ops.power, ops.pow_):
        return _power(program, *args)
    if op is ops.step:  # the same of relu(x) as of x, which then need not be kept
        args = [program.find(ops.relu, *args) or args[0]]
    if op is ops.chain:
        n = len(args) // 2
        pairs = zip(args[:n], args[n:-1], strict=True)
        if all(any(0 < abs(known(x, 0.0)) < math.inf for x in pair) for pair in pairs):
            op = ops.dot  # a constant factor such as 2 cannot make 0 * inf
    if op is ops.dot and len(args) == 3 and known(args[2]) == 0:
        return _simplest(program, ops.mul, args[:2])
    return program.append(op, *args)


def _power(program: Program, x: int, exponent: int) -> int:
    """Small powers as products, which unlike pow have vector instructions."""
    n = program.constants.get(exponent)
    if n == 0.5:  # pow differs from sqrt only at -inf and -0
        root = program.append(ops.sqrt, x)
        lowest = program.append(ops.eq, x, program.constant(-math.inf))
        return program.append(ops.abs_, program.append(ops.where, lowest, x, root))
    if n is None or n not in (-2, -1, 0, 1, 2, 3, 4):
        return program.append(ops.power, x, exponent)
    if n == 0:
        return program.constant(1.0)
    result = base = x if n > 0 else program.append(ops.div, program.constant(1.0), x)
    for _ in range(int(abs(n)) - 1):
        result = program.append(ops.mul, result, base)
    return result
