"""A traced call as one plan: its work on arrays or on rows, then on single numbers, then updates.

Nothing is assigned until all of that has succeeded.

>>> from micrograd_nn import jit, vmap
>>> print(jit(lambda X: vmap(lambda x: x * x)(X).sum())(np.arange(4.0)))
14.0
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...engine import Value
from ..passes.plain_products import total, with_nan_check
from ..program import CAPTURED
from ..runtime.objects import slot_reader
from ..runtime.plan import Plan
from ..runtime.runner import Bind, NotFinite, Runner
from ..runtime.workspace import Array, Workspace
from ..schedule.once import schedule_once
from .batch_tape import BatchTape
from .effect_log import State
from .ending import planned
from .lowering import Lowering
from .results import Results, reader
from .row_program import RowProgram
from .state import assigner, loaders, schedule_steps
from .tensors.runner import ArrayProgram
from .tensors.tape import TensorTape
from .unusual import PlainNumbers, finite_check


class Call(NamedTuple):
    """All that one traced call took and gave."""

    tape: BatchTape
    shapes: dict[int, tuple[int, ...]]  # of the arguments that have a placeholder for each number
    inputs: list[Value]
    results: Results
    changes: State
    outputs: list[Any]  # the numbers of the results, and then of the changes
    watched: list[Value]  # which must be finite, as the inputs and outputs must
    ending: list[Value]
    plain: PlainNumbers


class _Layout(NamedTuple):
    inputs: int
    captured: int
    outputs: range  # the last is finite if all is well
    arrays: Any  # given a Workspace, it binds the work on arrays or rows
    optimizer_state: Any  # given the memory, it says where that lies


class Executable:
    """Make one to lower a call, `compile` it, and `run` it on leaves from any number of threads.

    It keeps nothing of the graph, which the garbage collector would visit again and again.
    """

    def __init__(self, call: Call) -> None:
        self._needs, needed = call.tape.needs()
        gathers = call.tape.gathers
        self._gathers = [(table, index, len(own)) for table, index, own in gathers]
        inputs = [*call.inputs, *(x for gather in gathers for x in gather.inputs), *needed]
        self._ending, outputs = None, call.outputs
        if call.ending:
            self._ending, outputs = planned(call.ending, outputs, call.plain)
        scalars, tables = [*outputs, *call.watched], call.results.tables
        self._arrays: ArrayProgram | RowProgram | None = None
        if isinstance(call.tape, TensorTape):
            self._arrays = ArrayProgram(call.tape, inputs, scalars, tables)
        elif call.tape.row_tables:
            self._arrays = RowProgram(call.tape, inputs, scalars, tables)
        reads, sums = self._arrays.take_values() if self._arrays else ([], [])
        inputs += sums
        shared = dict.fromkeys(reads)
        for node in inputs:
            shared.pop(node, None)
        lowering = Lowering(inputs, list(shared))
        self._program = program = lowering.program
        roots = lowering.add([*outputs, *call.watched], call.tape.nodes)
        program.outputs = roots[: len(outputs)]
        finite = [*range(len(call.inputs)), *roots[len(outputs) if call.ending else 0 :]]
        program.outputs.append(finite_check(program, finite))
        self.captured = lowering.captured
        position = dict(zip([*inputs, *shared], count()))
        self._positions = [[position[x] for x in nodes] for nodes in (reads, sums)]
        self._shapes, self._outline = call.shapes, call.results.outline
        self._changes, self._first_change = call.changes, len(call.results.numbers)

    def compile(self) -> None:
        self.run = Runner(self._plan).run

    def _plan(self, zero_safe: bool) -> tuple[Plan, Bind]:
        ending, exact = self._ending, self._program
        plan = Plan(ending.plan if ending else None)
        inputs, captured = plan.run_of(exact.inputs), plan.run_of(len(exact.captured))
        leaves = np.r_[inputs.start : inputs.stop, captured.start : captured.stop]
        arrays, checks = None, list[int]()
        if self._arrays:
            reads, sums = self._positions
            arrays, checks = self._arrays.schedule(plan, leaves, reads, sums, zero_safe)

        fast = None if zero_safe else with_nan_check(exact, 1 if ending else len(exact.outputs))
        plan.is_zero_safe &= not fast
        program, last = (fast or exact).copy(), len(exact.outputs) - 1
        program.captured += (earlier := [program.push(CAPTURED, ()) for _ in checks])
        check = total(program, [*program.outputs[last:], *earlier])
        program.outputs = [*program.outputs[:last], check]
        outputs = ending.inputs if ending else plan.run_of(last + 1)
        plan.steps += schedule_once(program, plan, np.r_[leaves, checks].astype(int), [outputs])[0]
        if ending:
            plan.steps, outputs = plan.steps + ending.plan.steps, ending.outputs

        state = schedule_steps(plan, self._changes.steps, outputs[self._first_change : -1])
        plan.compile()
        return plan, partial(
            self._bind, _Layout(inputs.start, captured.start, outputs, arrays, state)
        )

    def _bind(self, layout: _Layout, space: Workspace) -> Callable[[Sequence[Any]], Any]:
        work, at, places = space.work, layout.inputs, list[Any]()
        for i, shape in self._shapes.items():
            own = work[at : at + prod(shape)].reshape(shape)
            places.append((i, own, ...) if shape else (i, work.data, at))
            at += own.size
        steps: list[Any] = []
        for table, index, size in self._gathers:
            steps.append(partial(_gather, table, index, work[at : at + size]))
            at += size
        state = layout.optimizer_state(work)
        loads = loaders(self._needs, work[at:], state)
        if self.captured:
            loads.append(slot_reader(self.captured, [], work[layout.captured :]))
        tables: list[Any] = []
        on_arrays, commit = layout.arrays(space, tables) if layout.arrays else (None, None)
        outputs, memory, check = work[layout.outputs.start :], work.data, layout.outputs[-1]
        assign = assigner(self._changes, outputs[self._first_change :], state, commit)
        read, run = reader(self._outline, outputs, tables), space.run

        def call(leaves: Sequence[Any]) -> Any:
            for i, own, at in places:
                own[at] = leaves[i]
            for load in loads:
                load()
            for step in steps:
                step(leaves)
            if on_arrays:
                on_arrays(leaves)
            else:
                run()
            if (x := memory[check]) - x:
                raise NotFinite
            result = read()
            if assign:
                assign()
            return result

        return call


def _gather(table: int, index: int, own: Array, leaves: Sequence[Any]) -> None:
    own[:] = leaves[table][leaves[index]].ravel()
