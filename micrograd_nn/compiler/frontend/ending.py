"""What a step does after its last `backward()`, compiled once for all lengths of its arguments.

That is usually an update written by hand, and takes more operations than all the rest. Its Python
must run in each trace, as nothing else can show that it is the same. But if it then is, it is not
analysed, lowered or scheduled again.

>>> w = Value(1.0)
>>> def ending(times):
...     with BatchTape() as tape:
...         sum([w] * times).backward()
...         w.data -= sum([w.grad] * LONG)
...     return planned(ending_of(tape), tape.changes()[1], PlainNumbers(tape))[0]
>>> ending(2) is ending(3)
True
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import ops
from ...engine import Value
from ...graph import lookup, view
from ...graph.tape import InputValue, Tape
from ..runtime.plan import Plan, cached
from ..schedule.once import schedule_once
from .batch_tape import BatchTape
from .lowering import Lowering
from .trace import graph_of
from .unusual import PlainNumbers, finite_check

LONG = 2000  # operations. A shorter ending is part of the program before it
_ON_NUMBERS = ops.BUILT_IN - {lookup.take} | {None}


class Ending(NamedTuple):
    plan: Plan  # the base of each plan that ends with its steps
    inputs: range  # the last of these, and of the outputs, is finite if all is well so far
    outputs: range
    order: list[int]  # of the Values from outside it, as inputs


def ending_of(tape: BatchTape) -> list[Value]:
    """The nodes of the ending, or none if it is short or needs more than single numbers."""
    nodes = tape.nodes[tape.after_backward :] if tape.after_backward else []
    if len(nodes) < LONG or tape.keeps_arrays or not view.rules(nodes) <= _ON_NUMBERS:
        return []
    if tape.row_tables and tape.per_row().intersection(nodes):
        return []
    return [x for x in nodes if not isinstance(x, InputValue)]


def planned(
    nodes: list[Value], outputs: Sequence[Any], numbers: PlainNumbers
) -> tuple[Ending, list[Value]]:
    """The ending that gives a call's outputs, and the Values that are its inputs."""
    watched = [x for x in numbers.tape.watched if view.created(x) >= view.created(nodes[0])]
    key, outside = graph_of(nodes, [*outputs, *watched])

    def build() -> Ending:
        with Tape() as more:
            checks = list(numbers.checks(nodes))
        # In the order in which they were made, like Values lie side by side.
        order = sorted(range(len(outside)), key=lambda i: view.created(outside[i]))
        lowering = Lowering([*(outside[i] for i in order), so_far := Value(0.0)])
        roots = lowering.add([*outputs, *watched, *checks, so_far], nodes + more.nodes)
        program, plan = lowering.program, Plan()
        program.outputs = [*roots[: len(outputs)], finite_check(program, roots)]
        inputs, results = plan.run_of(program.inputs), plan.run_of(len(program.outputs))
        plan.steps, _ = schedule_once(program, plan, inputs, [results])
        return Ending(plan, inputs, results, order)

    ending = cached((key, len(outputs), numbers.key([*outside, *nodes])), build)
    return ending, [outside[i] for i in ending.order]
