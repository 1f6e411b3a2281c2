"""Plan gradient descent: a loss and its gradient on each tile of rows, and an update each batch.

Threads share a heavy batch in one of two ways. Where weights are used many times, each takes some
of the rows, in a replica of the memory. Otherwise they split each large matrix among them.

>>> _replicas(Program(0, []), parameters=1, batch=32)
1
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .. import ops
from .llvm import drivers, machine
from .llvm.matmul import BLOCK
from .llvm.tables import Table
from .passes.dots import gather_dots
from .passes.plain_products import with_plain_products
from .passes.terms import as_nodes
from .planner import MAX_TILE, for_rows, reserve_captured, schedule_once
from .program import CAPTURED, Program, Sums
from .runtime import threads
from .runtime.plan import HEAVY, LINE, Plan, Step, padded
from .runtime.workspace import Array, Workspace
from .schedule.sums import positions
from .schedule.tiles import schedule_rows
from .schedule.update import Update, update_steps

MAX_TURN = 4096  # rows that replicas take between returns to the driver
_USES = 64  # of a weight by one replica, to be worth sending it there and its gradient back


class Layout(NamedTuple):
    """Where training keeps what it changes. All of it lies in the first `size` numbers."""

    arrays: list[int]  # of the gradients, the weights, and each part of the optimizer's state
    order: np.ndarray  # each parameter's position in those
    shared: int  # the optimizer's other numbers
    size: int


class TrainingPlan(Plan):
    layout: Layout


def plan_training(
    program: Program, parameters: int, update: Update, batch: int, zero_safe: bool
) -> TrainingPlan:
    """A plan for gradient descent. The first captured Values are the parameters.

    The program's sums are their gradients, and its outputs are summed over each epoch. Unless
    `zero_safe`, the chain rule uses plain products: faster, and the same unless the result is nan.
    """
    program = program.copy(order=program.operations())  # so that dead code is sought only once
    replicas = _replicas(program, parameters, batch)
    tile = min(padded(-(-batch // replicas), machine.host().width), MAX_TILE) if batch > 1 else 1
    plan, logged = TrainingPlan(tile, threaded=replicas == 1), len(program.outputs)
    order = positions(program, parameters)
    arrays = [plan.reserve(padded(parameters + BLOCK)) for _ in range(update.arrays)]
    shared, plan.outputs = plan.reserve(update.shared), plan.reserve(padded(logged + BLOCK))
    others = reserve_captured(plan, len(program.captured) - parameters)
    plan.captured = np.concatenate([arrays[1] + order, others])
    plan.sums = np.concatenate([arrays[0] + order, plan.outputs + np.arange(logged)])
    plan.layout, width = Layout(arrays, order, shared, plan.size), plan.width
    own = program.copy() if zero_safe else with_plain_products(program)
    if batch > 1:
        (targets, a, b), ones = own.sums, [own.constant(1.0)] * logged
        targets = [*targets, *range(parameters, parameters + logged)]
        own.sums, own.outputs = Sums(targets, [*a, *ones], [*b, *own.outputs]), []
        schedule_rows(for_rows(gather_dots(own)), plan, zero_safe)
    elif _schedule_one_row(own, plan, zero_safe):
        width = 1  # a vector load of numbers that were just stored one by one has to wait
    plan.update = update_steps(plan, update, arrays, shared, order, width)
    if replicas > 1:
        end = plan.outputs + padded(logged + BLOCK)
        sums = [drivers.Span(arrays[0], arrays[1], 1), drivers.Span(plan.outputs, end, 1)]
        weights = drivers.Span(arrays[1], arrays[1] + parameters, 0)
        _replicate(plan, replicas, [*sums, weights, drivers.Span(end, plan.layout.size, 0)])
    plan.compile((drivers.train, plan.width if batch > 1 else 1, replicas > 1))
    return plan


def _schedule_one_row(program: Program, plan: TrainingPlan, zero_safe: bool) -> bool:
    """With a batch of one row, gradients and running sums are the outputs of a single call."""
    (gradients, *_), order, *_ = plan.layout
    logs = range(plan.outputs, plan.outputs + len(program.outputs))
    so_far = [program.push(CAPTURED, ()) for _ in logs]
    program.captured += so_far
    program.outputs = [program.push(ops.add, x) for x in zip(so_far, program.outputs, strict=True)]
    program = as_nodes(program, np.argsort(order).tolist(), zero_safe)
    runs = logs, range(gradients, gradients + len(order))
    return schedule_once(program, plan, np.append(plan.captured, logs), runs)


def _replicas(program: Program, parameters: int, batch: int) -> int:
    products = len(program.sums.targets) * min(batch, MAX_TURN)  # forward, and as many backward
    used = {program.nodes[node][0] for node in program.operations()}
    if 3 * products < HEAVY or not used <= ops.BUILT_IN:
        return 1
    most = min(batch // machine.host().width, products // (_USES * parameters))
    return max(1, min(threads.count(), most))


def _replicate(plan: Plan, count: int, spans: list[drivers.Span]) -> None:
    """The last thing to reserve memory, as each replica has the same layout."""
    plan.job, plan.mailbox = plan.reserve(1), plan.reserve(LINE)
    plan.replicas = [part * padded(plan.size + 2 * LINE) for part in range(count)]
    tables = []
    for part, offset in enumerate(plan.replicas):
        table = Table()
        table.put(drivers.Replica(plan.job, part, count, offset))
        table.add(*spans)
        tables.append(table.numbers())
    plan.parts = [plan.together([Step((drivers.train_part, plan.width), x) for x in tables])]
    plan.parts += [Step((drivers.add_part, plan.width), x) for x in tables[1:]]


def updater(update: Update, count: int) -> Callable[[list[Array], Sequence[float]], list[float]]:
    """A training plan's update alone, for one caller at a time.

    The function that it gives changes the weights and the optimizer's state in place, and returns
    the shared numbers.
    """
    plan = Plan()
    starts = [plan.reserve(padded(count)) for _ in range(update.arrays)]
    first = plan.reserve(update.shared)
    plan.steps = update_steps(plan, update, starts, first, np.arange(count), plan.width)
    plan.compile((drivers.once,))
    space = Workspace(plan)
    places, common = [space.work[x:][:count] for x in starts], space.work[first:][: update.shared]

    def run(arrays: list[Array], shared: Sequence[float]) -> list[float]:
        pairs = list(zip(places, arrays, strict=True))
        for place, array in pairs:
            place[:] = array
        common[:] = shared
        space.run()
        for place, array in pairs[1:]:
            array[:] = place
        return common.tolist()  # type: ignore[no-any-return]

    return run
