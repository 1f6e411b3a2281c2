"""Which calls machine code must leave to Python: those where float64 arithmetic is not Python's.

Python raises an error where machine code gives inf or nan, and its integers wrap around or grow
where a float would not. Each such case is turned into a number that is then not finite, and all
those numbers are added into one more output.

>>> program = Program(2, [(INPUT, ())] * 2)
>>> program.outputs = [program.append(ops.tanh, program.append(ops.div, 0, 1))]
>>> program.outputs.append(finite_check(program, [2, 3]))
>>> print(program)
v2 = /(x0, x1)
v3 = tanh(v2)
v6 = dot(1.0, 1.0, v2, v3, 0.0)
output 0 = v3
output 1 = v6
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from ... import ops, special
from ...engine import Value
from ...graph import lookup, view, walks
from ..passes.plain_products import total
from ..program import INPUT as INPUT
from ..program import Program
from .batch_tape import BatchTape

_EXACT = 2**53 - 1  # float64 holds every integer up to this one
_RAISES = {ops.div, ops.power, ops.pow_, special.mod}  # on Python's floats, but not on NumPy's
_CAN_OVERFLOW = {ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.dot, ops.power, ops.pow_}
_CAN_OVERFLOW |= {special.mod, special.fmod, special.rint}  # `//` is made of the last two
_PICKS = {
    ops.where,
    ops.maximum,
    ops.minimum,
    special.amax,
    special.amin,
    lookup.table,
    lookup.take,
}
_KEEP_FLOATS = {ops.add, ops.sub, ops.mul, ops.div, ops.power, ops.pow_, ops.detach}
# If an operand of one of these is inf or nan, so is the result.
_PASSES_ON = {ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.sqrt, ops.log, ops.dot}


class Unusual(Exception):
    """Machine code has changed nothing, and leaves this call to Python."""


class PlainNumbers:
    """It follows the traced Values that stand for plain numbers, oldest first."""

    def __init__(self, tape: BatchTape) -> None:
        self.tape, types = tape, tape.types.items()
        self._numpy = {i for i, kinds in types if _are_numpy(kinds)}
        self._limits = {i: x for i, kinds in types if (x := _limits(kinds))}
        self._integers = set(self._limits)

    def watched(self, before: Value | None) -> list[Value]:
        """The nodes that must be finite, as far as that one. The tape must still be listening."""
        tape, stop = self.tape, view.created(before) if before is not None else math.inf
        nodes = sorted(tape.numbers.values(), key=view.created)
        with tape.as_recorded():
            found = [x for x in tape.watched if view.created(x) < stop]
            found += self.checks(nodes[: bisect_left(nodes, stop, key=view.created)])
            if tape.keeps_arrays:  # then any of them may be an array, which a loop must check
                tape.watched = found
                return []
            return _summed_over_rows(tape, found) if tape.row_tables else found

    def key(self, nodes: list[Value]) -> tuple[Any, ...]:
        """All that `checks` knows of these nodes."""
        ids, tape = list(map(id, nodes)), self.tape
        groups = tape.numbers, tape.types, self._numpy, self._integers
        members = (bytes(map(group.__contains__, ids)) for group in groups)
        return *members, tuple(map(self._limits.get, ids)), tape.coarsest_float()

    def checks(self, nodes: list[Value]) -> Iterable[Value]:
        """Nodes, some of them new, that are finite only if Python would do as machine code does."""
        nodes = [node for node in nodes if id(node) in self.tape.numbers]
        yield from self._raising_or_out_of_range(nodes)
        # NumPy finds that a float32 0.7 equals 0.7, which as a float64 it does not.
        if (kind := self.tape.coarsest_float()) is not np.float64:
            for node in (x for x in nodes if view.op(x) in ops.COMPARISONS):
                bound, x = sorted(view.inputs(node), key=lambda x: isinstance(x, Value))
                if type(bound) is float and (rounded := float(kind(bound))) != bound:
                    yield 1.0 / (x - rounded)

    def _raising_or_out_of_range(self, nodes: list[Value]) -> Iterable[Value]:
        """A constant does not say whether it was written 2 or 2.0, so it counts as an integer."""
        numpy, limits, integers, checked = self._numpy, self._limits, self._integers, set[Any]()
        for node in nodes:
            op, inputs = view.op(node), view.inputs(node)
            ids = set(map(id, inputs))
            if not numpy.isdisjoint(ids):
                numpy.add(id(node))
            elif op in _RAISES:
                yield node
            if id(node) in self.tape.types and id(node) not in limits:  # it has been cast to float
                continue
            has_integers = not (integers.isdisjoint(ids) and limits.keys().isdisjoint(ids))
            if not limits or (op in _KEEP_FLOATS and not has_integers):
                continue
            kinds = [x.is_integer() if type(x) is float else id(x) in integers for x in inputs]
            if _is_integer(op, kinds):
                integers.add(id(node))
            own = [limits[id(x)] for x in inputs if id(x) in limits]
            if own and op not in ops.COMPARISONS and (id(node) in integers or op is ops.div):
                limits[id(node)] = max(low for low, _ in own), min(high for _, high in own)
            if id(node) in integers and id(node) in limits:
                low, high = limits[id(node)]
                same = op or id(node), *(x.hex() if type(x) is float else id(x) for x in inputs)
                if (op in _CAN_OVERFLOW or (not op and high == _EXACT)) and same not in checked:
                    checked.add(same)  # a loop over the weights may compute `step + 1` for each
                    yield ops.sqrt((node - low) * (high - node))


def _summed_over_rows(tape: BatchTape, watched: list[Value]) -> list[Value]:
    by_row, counts = tape.per_row().intersection(watched), dict[Value, int]()
    for source, columns in tape.row_tables:
        table = tape.leaves[source] if isinstance(source, int) else source
        counts |= dict.fromkeys(columns, len(table))
    totals: dict[int, Any] = {}
    for node in filter(by_row.__contains__, watched):
        rows = next(counts[x] for x in walks.upstream([node]) if x in counts)
        totals[rows] = totals.get(rows, 0.0) + node
    sums = [tape.sum(total, rows) for rows, total in totals.items()]
    return [node for node in watched if node not in by_row] + sums


def _is_integer(op: ops.Op | None, operands: list[bool]) -> bool:
    if op in _PICKS:
        return any(operands[op is ops.where :])
    return op in ops.COMPARISONS or op is special.rint or (op in _CAN_OVERFLOW and all(operands))


@lru_cache
def _are_numpy(kinds: frozenset[type]) -> bool:
    return all(issubclass(kind, np.generic) for kind in kinds)


@lru_cache
def _limits(kinds: frozenset[type]) -> tuple[int, int] | None:
    for kind in kinds:
        if issubclass(kind, np.integer):
            return max(np.iinfo(kind).min, -_EXACT), min(np.iinfo(kind).max, _EXACT)
        if issubclass(kind, int):
            return -_EXACT, _EXACT
    return None


def finite_check(program: Program, nodes: Iterable[int]) -> int:
    """Add a node that is finite only if all of these are."""
    wanted = set(nodes).difference(program.constants)
    implied: set[int] = set()
    for node in reversed(range(len(program.nodes))):
        op, args = program.nodes[node]
        if (node in wanted or node in implied) and (op in _PASSES_ON or op is ops.div):
            implied.update(args[:1] if op is ops.div else args)
    return total(program, wanted - implied)
