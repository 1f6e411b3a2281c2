"""A program on many rows, a tile at a time. Each per-row node owns one number for every row.

Like operations of one level make one step, so the machine code does not grow with the program.
What all rows share is computed first, as a prologue.

>>> from ..program import INPUT
>>> nodes = [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.sin, (1,))]
>>> (plan := Plan()).tile = 32
>>> body = schedule_rows(Program(2, nodes, outputs=[2, 3]), plan, [], [], zero_safe=False)
>>> len(body.steps)  # the sines, and a copy of the outputs
2
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from ... import ops
from ...graph import lookup
from ..llvm.arithmetic import has_code
from ..llvm.elementwise import across_rows, to_all_rows
from ..llvm.tables import Table
from ..passes.broadcast import broadcast
from ..passes.fuse import first_done, fuse, is_product
from ..passes.scatter import open_scatters
from ..program import BROADCAST, DOTS, Program
from ..runtime.plan import LINE, Plan, Step, in_python, padded
from . import vectorize
from .addresses import Addresses
from .levels import levels
from .matrices import matrix_steps
from .sums import sum_steps

MAX_TILE = 128
_CACHE = 40_000  # numbers that a tile of rows should stay within, to remain in the L2 cache


class Body(NamedTuple):
    """What a loop over rows does."""

    inputs: int  # where the first lies; the others follow a tile apart
    prologue: list[Step]  # for what all rows share
    steps: list[Step]  # for a tile of rows
    outputs: range = range(0)  # where each lies
    is_straight: bool = False


def schedule_rows(program: Program, plan: Plan, captured: Any, sums: Any, zero_safe: bool) -> Body:
    """The captured Values and the sums have these addresses. It may shrink the plan's tile.

    `zero_safe` is for the sums over rows.
    """
    program = fuse(broadcast(open_scatters(program)))
    nodes, operations = program.nodes, program.operations()
    per_row = [node for node in operations if node in program.per_row]
    broadcasts = [node for node in per_row if nodes[node][0] is BROADCAST]
    vectors = {node for node in per_row if nodes[node][0] in (lookup.table, lookup.scatter)}
    stored = [node for node in per_row if nodes[node][0] is not BROADCAST]
    groups = [own for group in levels(program, stored) for own in _by_form(program, group)]
    groups = [group for group in groups if group[0] not in vectors]
    slots = [*range(program.inputs), *chain.from_iterable(groups)]
    span = _choose_tile(plan, len(slots) + len(broadcasts) or 1)

    addresses = Addresses(program, plan, captured)
    vectorizer = vectorize.Vectorizer(addresses)
    vectorizer.add(levels(program, (x for x in operations if x not in program.per_row)))
    inputs = plan.reserve(len(slots) * plan.tile)
    for slot, node in enumerate(slots):
        addresses.at[node] = inputs + slot * plan.tile
    prologue = vectorizer.steps + _broadcast(addresses, broadcasts)
    addresses.items |= {node: addresses.of(nodes[node][1]) for node in vectors}

    steps = [step for group in groups for step in _steps(addresses, group, span)]
    outputs = range(plan.reserve(len(program.outputs) * plan.tile), plan.size, plan.tile)
    if outputs:
        records = list(zip(outputs, addresses.of(program.outputs), strict=True))
        steps.append(_elementwise(ops.detach, records, span))
    return Body(inputs, prologue, steps + sum_steps(addresses, sums, zero_safe), outputs)


def _by_form(program: Program, group: list[int]) -> Iterable[list[int]]:
    """Sums with shared weights need another kernel than those without."""
    if first_done(program.nodes[group[0]])[0] not in DOTS:
        return [group]
    forms = defaultdict(list)
    for node in group:
        forms[first_done(program.nodes[node])[1][0] in program.per_row].append(node)
    return forms.values()


def _steps(addresses: Addresses, group: list[int], span: int) -> list[Step]:
    nodes = addresses.program.nodes
    if is_product(addresses.program, group[0]):
        return matrix_steps(addresses, group)
    if (op := nodes[group[0]][0]) is lookup.take:
        return [addresses.take(group)]
    return [_elementwise(op, [addresses.of((node, *nodes[node][1])) for node in group], span)]


def _elementwise(op: ops.Op, records: list[Any], span: int) -> Step:
    table, arity = Table(), len(records[0]) - 1
    table.add(*records)
    kernel = across_rows if has_code(op) else in_python, op, arity, span
    return Step(kernel, table.numbers())


def _broadcast(addresses: Addresses, broadcasts: list[int]) -> list[Step]:
    """They keep their places: a constant is filled in once, and any other once a batch."""
    program, plan, table = addresses.program, addresses.plan, Table()
    for node in broadcasts:
        (source,) = program.nodes[node][1]
        addresses.at[node] = plan.reserve(plan.tile, program.constants.get(source))
        if source not in program.constants:
            table.add(addresses.of([node, source]))
    return [Step((to_all_rows, plan.tile), table.numbers())] if table else []


def _choose_tile(plan: Plan, slots: int) -> int:
    """Fit the tile to the cache, and give how many rows an elementwise loop takes at a turn."""
    smallest = min(plan.tile, 4 * LINE if slots < 16 * _CACHE else LINE)
    plan.tile = max(smallest, min(plan.tile, _CACHE // slots // (4 * LINE) * 4 * LINE))
    # Several vectors at a turn give the processor work to overlap.
    spans = [n * plan.width for n in (1, 2, 4)]
    span = max(x for x in spans if x == plan.width or -plan.tile % x <= plan.tile // 16)
    plan.tile = padded(plan.tile, span)
    return span
