"""Plan gradient descent: a loop over the rows of a batch and an update, repeated.

Threads share a heavy batch in one of two ways. Where weights are used many times, each takes some
of the rows. Otherwise they split each large matrix among them.

>>> _replicas(Program(0, []), parameters=1, batch=32)
1
"""

import numpy as np

from .. import ops
from .llvm import drivers, machine
from .llvm.matmul import BLOCK
from .passes.dots import gather_dots
from .passes.plain_products import with_plain_products
from .passes.terms import as_nodes
from .program import CAPTURED, Program, Sums
from .runtime import threads
from .runtime.plan import HEAVY, Plan, Step, padded
from .schedule.once import schedule_once
from .schedule.rows import RowLoop
from .schedule.sums import positions
from .schedule.tiles import MAX_TILE, Body, schedule_rows
from .schedule.update import Update, update_steps

MAX_TURN = 4096  # rows that replicas take between returns to the loop over batches
_USES = 64  # of a weight by one replica, to be worth sending it there and its gradient back


class TrainingPlan(Plan):
    """The program's first captured Values are the parameters, and its sums are their gradients.

    Its outputs are summed over each epoch, at `logs`. All that training changes lies before the
    end of those: `columns` has where the gradients, the weights and each part of the optimizer's
    state start, `order` each parameter's position there, and `shared` its other numbers.
    """

    def __init__(
        self,
        program: Program,
        tables: int,
        parameters: int,
        update: Update,
        batch: int,
        zero_safe: bool,
    ) -> None:
        super().__init__()
        program = program.copy(order=program.operations())  # so that dead code is sought only once
        replicas = _replicas(program, parameters, batch)
        if batch > 1:
            self.tile = min(padded(-(-batch // replicas), self.width), MAX_TILE)
        self.threaded, self.is_zero_safe = replicas == 1, zero_safe

        self.loop, length = RowLoop(self, tables, is_training=True), padded(parameters + BLOCK)
        others = self.run_of(len(program.captured) - parameters)
        weights, *state = (self.reserve(length) for _ in range(update.arrays - 1))
        self.shared, gradients = self.reserve(update.shared), self.reserve(length)
        self.logs = self.run_of(len(program.outputs))
        sums = range(gradients, self.reserve(BLOCK))
        self.columns, self.order = [gradients, weights, *state], positions(program, parameters)
        self.captured = np.append(weights + self.order, np.array(others, int))

        own = program.copy() if zero_safe else with_plain_products(program)
        body = self._on_rows(own) if batch > 1 else self._on_one_row(own)
        # After straight code, a vector load of numbers that were stored one by one has to wait.
        width = 1 if body.is_straight else self.width
        moves = update_steps(self, update, self.columns, self.shared, self.order, width)
        turn = self.loop.steps(body, range(weights + parameters), sums, replicas)
        most = MAX_TURN if replicas > 1 else self.tile
        table = drivers.Batches(self.loop.job, most, self.logs.start, len(self.logs))
        repeated = Step((drivers.batches,), table, [turn, moves + body.prologue])
        self.steps = [*body.prologue, repeated]
        self.compile()

    def _on_rows(self, program: Program) -> Body:
        (targets, a, b), count = program.sums, len(self.order)
        targets = [*targets, *range(count, count + len(self.logs))]
        a, b = [*a, *[program.constant(1.0)] * len(self.logs)], [*b, *program.outputs]
        program.sums, program.outputs = Sums(targets, a, b), []
        sums = np.append(self.columns[0] + self.order, self.logs)
        return schedule_rows(gather_dots(program), self, self.captured, sums, self.is_zero_safe)

    def _on_one_row(self, program: Program) -> Body:
        """With a batch of one row, gradients and running sums are the outputs of a single call."""
        so_far = [program.push(CAPTURED, ()) for _ in self.logs]
        program.captured += so_far
        pairs = zip(so_far, program.outputs, strict=True)
        program.outputs = [program.push(ops.add, pair) for pair in pairs]
        program = as_nodes(program, np.argsort(self.order).tolist(), self.is_zero_safe)
        inputs, gradients = self.run_of(program.inputs), self.columns[0]
        leaves = np.concatenate([inputs, self.captured, self.logs])
        runs = self.logs, range(gradients, gradients + len(self.order))
        steps, is_straight = schedule_once(program, self, leaves, runs)
        return Body(inputs.start, [], steps, is_straight=is_straight)


def _replicas(program: Program, parameters: int, batch: int) -> int:
    terms = sum(getattr(target, "size", 1) for target in program.sums.targets)
    products = terms * min(batch, MAX_TURN)  # forward, and as many backward
    used = {program.nodes[node][0] for node in program.operations()}
    if 3 * products < HEAVY or not used <= ops.BUILT_IN:
        return 1
    most = min(batch // machine.host().width, products // (_USES * parameters))
    return max(1, min(threads.count(), most))
