"""A traced call as machine code: its work on arrays, then the rest, then what it leaves behind.

Nothing is assigned until all of that has succeeded.

>>> from micrograd_nn import jit, vmap
>>> print(jit(lambda X: vmap(lambda x: x * x)(X).sum())(np.arange(4.0)))
14.0
"""

from collections.abc import Sequence
from functools import partial
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine import Value
from ..passes.plain_products import with_nan_check
from ..planner import plan_call
from ..program import Program
from ..runtime.objects import slot_reader
from ..runtime.plan import Plan
from ..runtime.workspace import Workspace
from .batch_tape import BatchTape
from .effect_log import State
from .lowering import Lowering
from .results import Results, reader
from .row_program import RowProgram
from .state import assigner, loaders
from .tensors.runner import ArrayProgram
from .tensors.tape import TensorTape
from .unusual import Unusual, with_check

Array = NDArray[np.float64]


class Call(NamedTuple):
    """All that one traced call took and gave."""

    tape: BatchTape
    shapes: dict[int, tuple[int, ...]]  # of the arguments that have a placeholder for each number
    inputs: list[Value]
    results: Results
    changes: State
    outputs: list[Any]  # the numbers of the results, and then of the changes
    watched: list[Value]  # which must be finite, as the inputs and outputs must


class Executable:
    """Make one to lower a call, `compile` it, and `run` it on leaves from any number of threads.

    It keeps nothing of the graph, which the garbage collector would visit again and again.
    """

    def __init__(self, call: Call) -> None:
        self._needs, needed = call.tape.needs()
        gathers = call.tape.gathers
        self._gathers = [(table, index, len(own)) for table, index, own in gathers]
        inputs = [*call.inputs, *(x for gather in gathers for x in gather.inputs), *needed]
        scalars, tables = [*call.outputs, *call.watched], call.results.tables
        self._arrays: ArrayProgram | RowProgram | None = None
        if isinstance(call.tape, TensorTape):
            self._arrays = ArrayProgram(call.tape, inputs, scalars, tables)
        elif call.tape.row_tables:
            self._arrays = RowProgram(call.tape, inputs, scalars, tables)
        reads, sums = (self._arrays.shared, self._arrays.sums) if self._arrays else ([], [])
        inputs += sums
        shared = dict.fromkeys(reads)
        for node in inputs:
            shared.pop(node, None)
        lowering = Lowering(inputs, list(shared))
        roots = lowering.add([*call.watched, *call.outputs], call.tape.nodes)
        lowering.program.outputs, watched = roots[len(call.watched) :], roots[: len(call.watched)]
        self._exact = with_check(lowering.program, [*range(len(call.inputs)), *watched])
        self.captured = lowering.captured
        position = dict(zip([*inputs, *shared], count()))
        self._positions = [[position[x] for x in nodes] for nodes in (reads, sums)]
        self._shapes, self._outline = call.shapes, call.results.outline
        self._changes, self._first_change = call.changes, len(call.results.numbers)

    def compile(self) -> None:
        if self._arrays:
            self._arrays.compile()
        self._use(with_nan_check(self._exact, checked=len(self._exact.outputs)) or self._exact)

    def _use(self, program: Program) -> None:
        plan, idle = plan_call(program), list[Any]()  # a workspace for each thread at once

        def run(leaves: Sequence[Any]) -> Any:
            try:
                prepared = idle.pop()
            except IndexError:
                prepared = self._prepare(plan, len(program.outputs))
            places, loads, steps, start, checks, read, assign, _ = prepared
            for i, memory, at in places:
                memory[at] = leaves[i]
            for load in loads:
                load()
            for step in steps:
                step(leaves)
            start()
            if (check := checks[0] + checks[-1]) - check:  # it is inf or nan
                idle.append(prepared)
                if program is self._exact:
                    raise Unusual
                if self.run is run:  # it may be only a 0 * inf, which the chain rule counts as 0
                    self._use(self._exact)
                return self.run(leaves)
            result = read()
            if assign:
                assign()
            idle.append(prepared)
            return result

        self.run = run

    def _prepare(self, plan: Plan, outputs_count: int) -> tuple[Any, ...]:
        space = Workspace(plan)
        work, at, places = space.work, plan.inputs, list[Any]()
        for i, shape in self._shapes.items():
            own = work[at : at + prod(shape)].reshape(shape)
            places.append((i, own, ...) if shape else (i, work.data, at))
            at += own.size
        steps: list[Any] = []
        for table, index, size in self._gathers:
            steps.append(partial(_gather, table, index, work[at : at + size]))
            at += size
        loads = loaders(self._needs, work[at:])
        if self.captured:
            loads.append(slot_reader(self.captured, [], work[plan.captured[0] :]))
        addresses = np.append(plan.inputs + np.arange(self._exact.inputs), plan.captured)
        tables: list[Any] = []
        commit = None
        if self._arrays:
            compute, commit = self._arrays.bind(work, *(addresses[x] for x in self._positions))

            def fill(leaves: Sequence[Any]) -> None:
                tables[:] = compute(leaves)

            steps.append(fill)
        outputs = work[plan.outputs :]
        checks = outputs[len(self._exact.outputs) - 1 : outputs_count]
        assign = assigner(self._changes, outputs[self._first_change :], commit)
        read = reader(self._outline, outputs, tables)
        return places, loads, steps, space.run, checks.data, read, assign, space


def _gather(table: int, index: int, own: Array, leaves: Sequence[Any]) -> None:
    own[:] = leaves[table][leaves[index]].ravel()
