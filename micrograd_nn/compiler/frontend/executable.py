"""A traced call as machine code: its sums over rows, then the rest, then what it leaves behind.

Nothing is assigned until all of that has succeeded.

>>> from micrograd_nn import jit, vmap
>>> jit(lambda X: vmap(lambda x: x * x)(X).sum())(np.arange(4.0))
14.0
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine import Value
from ...graph import view
from ..passes.plain_products import with_alarm
from ..planner import plan_call
from ..program import Program
from ..runtime.objects import slot_reader, slot_writer
from ..runtime.plan import Plan
from ..runtime.workspace import Workspace
from .batch_tape import BatchTape
from .journal import Attribute, State
from .lowering import Lowering
from .results import Results, reader
from .sweeps import sweeps

Array = NDArray[np.float64]


class Call(NamedTuple):
    """All that one traced call took and gave."""

    tape: BatchTape
    shapes: dict[int, tuple[int, ...]]  # of the arguments that have a placeholder for each number
    inputs: list[Value]
    results: Results
    changes: State
    outputs: list[Any]  # the numbers of the results, and then of the changes


class Executable:
    """Make one to lower a call, `compile` it, and `run` it on leaves from any number of threads.

    It keeps nothing of the graph, which the garbage collector would visit again and again.
    """

    def __init__(self, call: Call) -> None:
        self._needs, needed = call.tape.needs()
        gathers = call.tape.gathers
        self._gathers = [(table, index, len(own)) for table, index, own in gathers]
        inputs = [*call.inputs, *(x for gather in gathers for x in gather.inputs), *needed]
        sums, tables = sweeps(call.tape, inputs, call.outputs, call.results.tables)
        inputs += [node for sweep in sums for node in sweep.sums]
        shared = {x: None for sweep in sums + tables for x in sweep.shared}
        for node in inputs:
            shared.pop(node, None)
        lowering = Lowering(inputs, list(shared))
        lowering.program.outputs = lowering.add(call.outputs or [0.0], call.tape.nodes)
        self._exact, self._captured = lowering.program, lowering.captured
        position = dict(zip([*inputs, *shared], count()))
        self._sums, self._tables = ([x.placed(position) for x in xs] for xs in (sums, tables))
        self._shapes, self._outline = call.shapes, call.results.outline
        self._changes, self._first_change = call.changes, len(call.results.numbers)

    def compile(self) -> None:
        self._use(with_alarm(self._exact) or self._exact)

    def _use(self, program: Program) -> None:
        plan, idle = plan_call(program), list[Any]()  # a workspace for each thread at once

        def run(leaves: Sequence[Any]) -> Any:
            try:
                prepared = idle.pop()
            except IndexError:
                prepared = self._prepare(plan, program is not self._exact)
            places, loads, steps, start, alarm, read, assign, _ = prepared
            for i, memory, at in places:
                memory[at] = leaves[i]
            for load in loads:
                load()
            for step in steps:
                step(leaves)
            start()
            if alarm[0] != alarm[0]:
                self._use(self._exact)
                return self.run(leaves)
            result = read()
            if assign:
                assign()
            idle.append(prepared)
            return result

        self.run = run

    def _prepare(self, plan: Plan, has_alarm: bool) -> tuple[Any, ...]:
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
        loads = _loaders(self._needs, work[at:])
        if self._captured:
            loads.append(slot_reader(self._captured, [], work[plan.captured[0] :]))
        addresses = np.append(plan.inputs + np.arange(self._exact.inputs), plan.captured)
        steps += [partial(sweep.add_up, work, addresses) for sweep in self._sums]
        tables: list[Any] = []
        if self._tables:

            def fill(leaves: Sequence[Any]) -> None:
                tables[:] = [sweep.run(work, addresses, leaves)[0] for sweep in self._tables]

            steps.append(fill)
        outputs = work[plan.outputs :]
        alarm = outputs[len(self._exact.outputs) :] if has_alarm else np.zeros(1)
        assign = assigner(self._changes, outputs[self._first_change :], slot_writer)
        read = reader(self._outline, outputs, tables)
        return places, loads, steps, space.run, alarm.data, read, assign, space


def _gather(table: int, index: int, own: Array, leaves: Sequence[Any]) -> None:
    own[:] = leaves[table][leaves[index]].ravel()


def _spans(attributes: list[Attribute], numbers: Array) -> tuple[list[Array], Array]:
    """A view for each attribute, and the numbers that come after."""
    spans = []
    for attribute in attributes:
        shape = np.shape(attribute.get())
        spans.append(numbers[: prod(shape)].reshape(shape))
        numbers = numbers[prod(shape) :]
    return spans, numbers


def _loaders(needs: State, inputs: Array) -> list[Callable[[], None]]:
    def load(attribute: Attribute, own: Array) -> None:
        own[...] = attribute.get()

    spans, rest = _spans(needs.attributes, inputs)
    loads: list[Any] = [partial(load, *pair) for pair in zip(needs.attributes, spans, strict=True)]
    return [*loads, slot_reader([], needs.grads, rest)] if needs.grads else loads


def assigner(changes: State, outputs: Array, writer: Any) -> Callable[[], None] | None:
    """A function that leaves a call's changes behind, from these outputs as they then are."""
    attributes, data, grads, steps = changes
    spans, rest = _spans(attributes, outputs)
    write_slots = writer(data, grads, rest) if data or grads else None
    if not (attributes or steps):
        return write_slots
    setters = [  # single numbers first: they are settings, which their owner may refuse
        (partial(setattr, *place), own.copy if type(place.get()) is np.ndarray else own.tolist)
        for place, own in sorted(zip(attributes, spans, strict=True), key=lambda x: x[1].ndim)
    ]

    descents, at = [], len(data) + len(grads)
    for weights, prepare in steps:
        own = rest[at : (at := at + len(rest[weights]) + 1)]
        descents.append((prepare(), rest[weights], own[:-1], own[-1:]))

    def assign() -> None:
        memories = []
        for descend, weights, gradients, rate in descents:
            memories += descend(weights, gradients, rate.item())
        commit(memories)

    def commit(memories: list[tuple[Any, str, Any]], again: bool = True) -> None:
        try:
            for put, get in setters:
                put(get())
            for memory in memories:
                setattr(*memory)
            if write_slots:
                write_slots()
        except KeyboardInterrupt:  # half a step would be no step of the user's
            if again:
                commit(memories, False)
            raise

    return assign


def interpret(call: Call) -> Any:
    """Finish a call from the numbers of its own trace, with no machine code."""
    numbers = np.array(view.plain(call.outputs))

    def write(data: list[Value], grads: list[Value], rest: Array) -> None:
        fields = ["data"] * len(data) + ["grad"] * len(grads)
        deque(map(setattr, data + grads, fields, rest.tolist()), maxlen=0)

    changed = numbers[len(call.results.numbers) :]
    if assign := assigner(call.changes, changed, lambda *args: partial(write, *args)):
        assign()
    return reader(call.results.outline, numbers, [])()
