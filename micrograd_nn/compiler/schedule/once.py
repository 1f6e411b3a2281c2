"""A program that has no rows: as straight code if it is small, and else in vectorised groups.

>>> from ... import ops
>>> from ..program import INPUT
>>> program, plan = Program(1, [(INPUT, ()), (ops.sin, (0,))], outputs=[1]), Plan()
>>> steps, is_straight = schedule_once(program, plan, plan.run_of(1), [plan.run_of(1)])
>>> len(steps), is_straight
(1, True)
"""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from ..passes.dots import gather_dots
from ..program import Program
from ..runtime.plan import LINE, Plan, Step
from . import straight, vectorize
from .addresses import Addresses
from .levels import levels

_SMALL, _WIDE = 4000, 100  # operands in a program, and in each of its groups


def schedule_once(
    program: Program, plan: Plan, leaves: Any, runs: Sequence[range]
) -> tuple[list[Step], bool]:
    """Steps that leave the outputs in these runs, and whether they are straight code.

    `leaves` has the addresses of the inputs, and then of the captured Values.
    """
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
    addresses = Addresses(program, plan, leaves[program.inputs :])
    addresses.at[: program.inputs] = map(int, leaves[: program.inputs])
    if is_straight:
        outputs = zip(program.outputs, chain(*runs), strict=True)
        return straight.straight_steps(addresses, operations, outputs), True
    vectorizer, results = vectorize.Vectorizer(addresses), iter(program.outputs)
    vectorizer.add(groups)
    for run in filter(None, runs):
        vectorizer.copy(addresses.of(islice(results, len(run))), run.start)
    return vectorizer.steps, False
