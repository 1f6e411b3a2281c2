"""Take a Program through the passes and a schedule to machine code. Recent plans are kept.

>>> from micrograd_nn import ops
>>> from .program import INPUT
>>> plan = plan_call(Program(1, [(INPUT, ()), (ops.sin, (0,))], outputs=[1]))
>>> len(plan.steps)
1
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from .. import ops
from .cache import Recent
from .llvm import drivers, machine
from .llvm.matmul import BLOCK
from .passes.broadcast import broadcast
from .passes.dots import gather_dots
from .passes.fuse import fuse
from .passes.scatter import open_scatters
from .passes.terms import as_terms
from .program import Program
from .runtime.plan import LINE, Plan, padded
from .schedule import straight, vectorize
from .schedule.addresses import Addresses
from .schedule.levels import levels
from .schedule.sums import positions
from .schedule.tiles import schedule_rows

MAX_TILE = 128
_SMALL, _WIDE = 4000, 100  # operands in a program, and in each of its groups

Built = TypeVar("Built")
_plans: Recent[Any] = Recent(16)


def cached(key: Hashable, build: Callable[[], Built]) -> Built:
    key = machine.host(), key
    built: Built = _plans.get(key) or _plans.put(key, build())
    return built


def reserve_captured(plan: Plan, count: int) -> np.ndarray:
    return plan.reserve(count) + np.arange(count)


def plan_call(program: Program) -> Plan:
    """A plan that runs the program once."""

    def build() -> Plan:
        plan, count = Plan(), len(program.outputs)
        plan.captured = reserve_captured(plan, len(program.captured))
        plan.outputs = plan.reserve(padded(count))
        schedule_once(program, plan, plan.captured, [range(plan.outputs, plan.outputs + count)])
        plan.compile((drivers.once,))
        return plan

    return cached(("call", program.key()), build)


def schedule_once(
    program: Program, plan: Plan, captured: np.ndarray, runs: Sequence[range]
) -> bool:
    """Fill in steps that leave the outputs in these runs, and say whether they are straight."""
    operations = program.operations()
    program = program.copy(order=operations)
    size = straight.size(program, operations) + len(program.outputs)
    # Long sums suit vectorised groups best, so they count twice.
    long = (len(args) for node in operations if len(args := program.nodes[node][1]) > 2 * LINE)
    if size > straight.LIMIT or size + sum(long) > _SMALL:
        gathered = gather_dots(program)
        groups = levels(gathered, gathered.operations())
        is_straight = size <= min(straight.LIMIT, _WIDE * len(groups))
        program = program if is_straight else gathered
    else:
        is_straight = True
    addresses = Addresses(program, plan, captured)
    plan.inputs = plan.reserve(program.inputs)
    addresses.at[: program.inputs] = range(plan.inputs, plan.inputs + program.inputs)
    if is_straight:
        outputs = zip(program.outputs, chain(*runs), strict=True)
        plan.steps = straight.straight_steps(addresses, operations, outputs)
        return True
    vectorizer, results = vectorize.Vectorizer(addresses), iter(program.outputs)
    # A product that is only an output, as a weight's gradient is, is made in its final place.
    last = {x for x in program.outputs if program.nodes[x][0] is ops.mul}
    if 2 * len(last) > len(program.outputs):
        last.difference_update(*(program.nodes[x][1] for x in chain(*groups)))
        groups = [own for group in groups if (own := [x for x in group if x not in last])]
    else:
        last.clear()
    vectorizer.add(groups)
    for run in filter(None, runs):
        nodes = list(islice(results, len(run)))
        if last.isdisjoint(nodes):
            vectorizer.copy(addresses.of(nodes), run.start)
        else:
            pairs = [program.nodes[x][1] if x in last else (x, addresses.one) for x in nodes]
            vectorizer.multiply(pairs, run.start)
    plan.steps = vectorizer.steps
    return False


def for_rows(program: Program) -> Program:
    return fuse(broadcast(open_scatters(program)))


def plan_rows(program: Program, summed: int, zero_safe: bool) -> Plan:
    """A plan for any number of rows. The last outputs are `summed` over them."""

    def build() -> Plan:
        plan, split = Plan(MAX_TILE), as_terms(gather_dots(program), summed, zero_safe)
        plan.captured = reserve_captured(plan, len(program.captured))
        # The padding takes the zeros that an outer product adds past the end of a row.
        plan.sums = plan.reserve(summed + BLOCK) + positions(split, summed)
        schedule_rows(for_rows(split), plan, zero_safe)
        count = len(split.outputs)
        plan.compile((drivers.map_rows, plan.width, count if count <= LINE else 0))
        return plan

    return cached(("rows", program.key(), summed, zero_safe), build)
