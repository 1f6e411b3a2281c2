"""A traced graph as a Program, without repeats or dead ends.

>>> x = Value(3.0)
>>> with Tape() as tape:
...     y = x**2 + x * x
>>> lowering = Lowering([x])
>>> lowering.program.outputs = lowering.add([y], tape.nodes)
>>> print(lowering.program)
v2 = *(x0, x0)
v3 = +(v2, v2)
output 0 = v3
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from ... import ops
from ...engine import Value
from ...graph import lookup, view
from ...graph.primitives import Forward
from ...graph.tape import Tape, require_rule
from ...ops import BUILT_IN
from ..passes.simplify import SIMPLIFIED, simplified
from ..program import BLOCK, CAPTURED, INPUT, Node, Program
from .blocks import Block

_LOOKUPS = (lookup.table, lookup.take, lookup.scatter)
_AS_THEY_ARE = {op for op in BUILT_IN if not op.definition} - {ops.detach, ops.step}


@lru_cache(256)
def _kept_input(op: ops.Op | None, arity: int) -> slice | None:
    """Which input the operation passes on as it is, if it differs from that only in derivative."""
    if op is None or op not in BUILT_IN or not op.definition:
        return None
    with np.errstate(all="ignore"), Tape():
        result = op.definition(*(inputs := [Value(0.5) for _ in range(arity)]))
    return next((slice(i, i + 1) for i, x in enumerate(inputs) if x is result), None)


class Lowering:
    """Values that were not made during the trace are captured."""

    def __init__(
        self, inputs: Sequence[Value], captured: Sequence[Value] = (), positions: Any = None
    ) -> None:
        """`positions` has the places among `captured` of just those Values that will be used."""
        first = len(inputs)
        nodes: list[Node] = [(INPUT, ())] * first
        nodes += [(CAPTURED, ())] * len(captured)
        self.program = Program(first, nodes, list(range(first, len(nodes))))
        self.captured = list(captured)
        self._index: dict[Any, int] = dict(zip(inputs, count()))
        used = zip(captured, count()) if positions is None else positions.items()
        self._index |= {x: first + at for x, at in used if type(x) is not Block}

    def add(self, roots: Sequence[Any], made: list[Value]) -> list[int]:
        """Add what the roots need of the nodes just made, and give the roots' numbers."""
        index, unreached, needed = self._index, set(made), []
        unreached.difference_update(roots)
        for node in reversed(made):
            if node not in unreached and node not in index:
                op, inputs = view.op(node), view.inputs(node)
                if op not in _AS_THEY_ARE and (kept := _kept_input(op, len(inputs))):
                    op, inputs = ops.detach, inputs[kept]
                needed.append((node, op, inputs))
                unreached.difference_update(inputs)
        program, known = self.program, index.get
        constants = program.constants.keys()
        for node, op, inputs in reversed(needed):
            args: Any = [*map(known, inputs)]
            if None in args:
                self._add_leaves(inputs, args)
            if op is ops.detach:
                index[node] = args[0]
            elif op not in _AS_THEY_ARE or (args[0] in constants and constants >= set(args)):
                index[node] = self._lower(node, inputs, args)
            elif op in SIMPLIFIED and not constants.isdisjoint(args):
                index[node] = simplified(program, op, args)
            else:  # as most nodes are
                index[node] = program.append(op, *args)
        numbers: Any = [*map(index.get, roots)]
        self._add_leaves(roots, numbers)
        return list(numbers)

    def _add_leaves(self, items: Sequence[Any], numbers: list[Any]) -> None:
        """Fill in the numbers that are None."""
        place, known = -1, self._index.get
        for _ in range(numbers.count(None)):
            place = numbers.index(None, place + 1)
            numbers[place] = known(items[place]) or self._leaf(items[place])

    def _leaf(self, x: Any) -> int:
        if not isinstance(x, Value):
            number = self.program.constant(x)
            if x:  # as a key, 0.0 would stand for -0.0 too
                self._index[x] = number
            return number
        if type(x) is Block and x not in self._index:
            self._index[x] = self.program.push(BLOCK, ())
            self.program.blocks[self._index[x]] = self.program.inputs + x.positions
        if x not in self._index:
            self._index[x] = self.program.push(CAPTURED, ())
            self.program.captured.append(self._index[x])
            self.captured.append(x)
        return self._index[x]

    def _lower(self, node: Value, inputs: Sequence[Any], args: list[int]) -> int:
        require_rule(node, "The compiler")
        op, program = view.op(node), self.program
        if op is None:
            return self._leaf(node) if type(node) is Block else program.constant(view.data(node))
        if op in _LOOKUPS:
            return simplified(program, op, args)
        if op in BUILT_IN and all(map(program.constants.__contains__, args)):
            return program.constant(view.data(node))
        if op.definition or isinstance(op.forward, Forward):
            with np.errstate(all="ignore"), Tape() as tape:
                if op.definition:
                    inside = op.definition(*inputs)
                elif isinstance(op.forward, Forward):
                    inside = op.forward.spelled_out(inputs)
            if inside is not None:
                return self.add([inside], tape.nodes)[0]
        return simplified(program, op, args)
