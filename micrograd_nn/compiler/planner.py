"""Take a Program through the passes and a schedule to machine code. Recent plans are kept.

>>> from .program import INPUT
>>> plan = plan_call(Program(1, [(INPUT, ()), (ops.sin, (0,))], outputs=[1]))
>>> len(plan.steps)
1
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import ops
from .cache import Recent
from .llvm import drivers, machine
from .llvm.products import BLOCK
from .passes.broadcast import broadcast
from .passes.dots import gather_dots
from .passes.fuse import fuse
from .passes.scatter import open_scatters
from .passes.terms import as_nodes, as_terms
from .passes.unguard import unguarded
from .program import CAPTURED, Program, Sums
from .runtime.plan import Plan, padded
from .schedule import bundles, straight
from .schedule.addresses import Addresses
from .schedule.rows import schedule_rows
from .schedule.sums import positions
from .schedule.update import Update, update_steps

MAX_TILE = 128
_SMALL, _WIDE = 2000, 100  # operands in a program, and in each of its groups

Built = TypeVar("Built")
_plans: Recent[Any] = Recent(16)


def cached(key: Hashable, build: Callable[[], Built]) -> Built:
    key = machine.host(), key
    built: Built = _plans.get(key) or _plans.put(key, build())
    return built


def _reserve_captured(plan: Plan, count: int) -> np.ndarray:
    return plan.reserve(count) + np.arange(count)


def plan_call(program: Program) -> Plan:
    """A plan that runs the program once."""

    def build() -> Plan:
        plan, count = Plan(), len(program.outputs)
        plan.captured = _reserve_captured(plan, len(program.captured))
        plan.outputs = plan.reserve(padded(count))
        _schedule_once(
            program, plan, plan.captured, [range(plan.outputs, plan.outputs + count)]
        )
        plan.compile((drivers.once,))
        return plan

    return cached(("call", program.key()), build)


def _schedule_once(
    program: Program, plan: Plan, captured: np.ndarray, runs: Sequence[range]
) -> bool:
    """Fill in steps that leave the outputs in these runs, and say whether they are straight."""
    operations = program.operations()
    program = program.copy(order=operations)
    size = straight.size(program, operations) + len(program.outputs)
    if size > min(_SMALL, straight.LIMIT):
        gathered = gather_dots(program)
        groups = bundles.groups(gathered, gathered.operations())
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
    bundler, results = bundles.Bundler(addresses), iter(program.outputs)
    bundler.add(groups)
    for run in filter(None, runs):
        bundler.copy(addresses.of(next(results) for _ in run), run.start)
    plan.steps = bundler.steps
    return False


def _for_rows(program: Program) -> Program:
    return fuse(broadcast(open_scatters(program)))


def plan_rows(program: Program, summed: int, guarded: bool) -> Plan:
    """A plan for any number of rows. The last outputs are `summed` over them."""

    def build() -> Plan:
        plan, split = Plan(MAX_TILE), as_terms(gather_dots(program), summed, guarded)
        plan.captured = _reserve_captured(plan, len(program.captured))
        # The padding takes the zeros that an outer product adds past the end of a row.
        plan.sums = plan.reserve(summed + BLOCK) + positions(split, summed)
        schedule_rows(_for_rows(split), plan, guarded)
        plan.compile((drivers.map_rows, plan.width))
        return plan

    return cached(("rows", program.key(), summed, guarded), build)


class State(NamedTuple):
    """Where training keeps what it changes. All of it lies in the first `size` numbers."""

    arrays: list[int]  # of the gradients, the weights, and each memory of the optimizer
    order: np.ndarray  # each parameter's position in those
    shared: int  # the optimizer's other numbers
    size: int


class TrainingPlan(Plan):
    state: State


def plan_training(
    program: Program, parameters: int, update: Update, batch: int, guarded: bool
) -> TrainingPlan:
    """A plan for gradient descent. The first captured Values are the parameters.

    The program's sums are their gradients, and its outputs are summed over each epoch. Unless
    `guarded`, the chain rule uses plain products: faster, and the same unless the result is nan.
    """
    tile = min(padded(batch, machine.host().width), MAX_TILE) if batch > 1 else 1
    plan, logged = TrainingPlan(tile, threaded=True), len(program.outputs)
    order = positions(program, parameters)
    arrays = [plan.reserve(padded(parameters + BLOCK)) for _ in range(update.arrays)]
    shared, plan.outputs = plan.reserve(update.shared), plan.reserve(padded(logged + BLOCK))
    others = _reserve_captured(plan, len(program.captured) - parameters)
    plan.captured = np.concatenate([arrays[1] + order, others])
    plan.sums = np.concatenate([arrays[0] + order, plan.outputs + np.arange(logged)])
    plan.state, width = State(arrays, order, shared, plan.size), plan.width
    own = program.copy() if guarded else unguarded(program)
    if batch > 1:
        (targets, a, b), ones = own.sums, [own.constant(1.0)] * logged
        targets = [*targets, *range(parameters, parameters + logged)]
        own.sums, own.outputs = Sums(targets, [*a, *ones], [*b, *own.outputs]), []
        schedule_rows(_for_rows(gather_dots(own)), plan, guarded)
    elif _schedule_one_row(own, plan, guarded):
        width = 1  # a vector load of numbers that were just stored one by one has to wait
    plan.update = update_steps(plan, update, arrays, shared, order, width)
    plan.compile((drivers.train, plan.width if batch > 1 else 1))
    return plan


def _schedule_one_row(program: Program, plan: TrainingPlan, guarded: bool) -> bool:
    """With a batch of one row, gradients and running sums are the outputs of a single call."""
    (gradients, *_), order, *_ = plan.state
    logs = range(plan.outputs, plan.outputs + len(program.outputs))
    so_far = [program.push(CAPTURED, ()) for _ in logs]
    program.captured += so_far
    program.outputs = [program.push(ops.add, x) for x in zip(so_far, program.outputs, strict=True)]
    program = as_nodes(program, np.argsort(order).tolist(), guarded)
    runs = logs, range(gradients, gradients + len(order))
    return _schedule_once(program, plan, np.append(plan.captured, logs), runs)
