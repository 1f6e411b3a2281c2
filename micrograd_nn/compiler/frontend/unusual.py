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

from collections.abc import Iterable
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


def watched(tape: BatchTape) -> list[Value]:
    """The nodes that must be finite, for a tape that is still listening."""
    with tape.as_recorded():
        found = [*tape.watched, *_raising_or_out_of_range(tape), *_close_calls(tape)]
        if tape.keeps_arrays:  # then any of them may be an array, and the arrays' loops check them
            tape.watched = found
            return []
        if not tape.row_tables:
            return found
        by_row = tape.per_row().intersection(found)
        counts = {
            x: _length(tape, table.source) for table in tape.row_tables for x in table.columns
        }
        totals: dict[int, Any] = {}
        for node in filter(by_row.__contains__, found):
            rows = next(counts[x] for x in walks.upstream([node]) if x in counts)
            totals[rows] = totals.get(rows, 0.0) + node
        sums = [tape.sum(total, rows) for rows, total in totals.items()]
        return [node for node in found if node not in by_row] + sums


def _length(tape: BatchTape, source: Any) -> int:
    return len(tape.leaves[source] if isinstance(source, int) else source)


def _raising_or_out_of_range(tape: BatchTape) -> Iterable[Value]:
    """A constant does not say whether it was written 2 or 2.0, so it counts as an integer."""
    numpy = {i for i, kinds in tape.types.items() if all(issubclass(x, np.generic) for x in kinds)}
    limits = {i: x for i, kinds in tape.types.items() if (x := _limits(kinds))}
    integers, checked = set(limits), set[Any]()
    for node in sorted(tape.numbers.values(), key=view.created):
        op, inputs = view.op(node), view.inputs(node)
        ids = set(map(id, inputs))
        if not numpy.isdisjoint(ids):
            numpy.add(id(node))
        elif op in _RAISES:
            yield node
        if id(node) in tape.types and id(node) not in limits:  # it has been cast to float
            continue
        if not limits or (
            op in _KEEP_FLOATS and integers.isdisjoint(ids) and not limits.keys() & ids
        ):
            continue
        if _is_integer(
            op, [x.is_integer() if type(x) is float else id(x) in integers for x in inputs]
        ):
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


def _close_calls(tape: BatchTape) -> Iterable[Value]:
    """NumPy finds that a float32 0.7 equals 0.7, which as a float64 it does not."""
    if (kind := tape.coarsest_float()) is not np.float64:
        for node in (x for x in tape.numbers.values() if view.op(x) in ops.COMPARISONS):
            bound, x = sorted(view.inputs(node), key=lambda x: isinstance(x, Value))
            if type(bound) is float and (rounded := float(kind(bound))) != bound:
                yield 1.0 / (x - rounded)


def _is_integer(op: ops.Op | None, operands: list[bool]) -> bool:
    if op in _PICKS:
        return any(operands[op is ops.where :])
    return op in ops.COMPARISONS or op is special.rint or (op in _CAN_OVERFLOW and all(operands))


def _limits(kinds: Iterable[type]) -> tuple[int, int] | None:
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
