"""An optimizer's step, as one loop over all parameters.

>>> from ... import ops
>>> from ..program import INPUT
>>> nodes = [(INPUT, ())] * 3 + [(ops.mul, (0, 2)), (ops.sub, (1, 3))]  # w - g * lr
>>> Update(Program(3, nodes, outputs=[4]), states=0).shared
1
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...graph import walks
from ..llvm.arithmetic import emit
from ..llvm.builder import Function, Reg
from ..llvm.tables import kernel, read, size
from ..program import CAPTURED, Program
from ..runtime.plan import LINE, Plan, Step, padded
from . import vectorize
from .addresses import Addresses
from .levels import levels

_COST = 20  # of one parameter, in multiplications


class Update:
    """A program from one parameter's numbers, and some that all share, to their new values.

    Its inputs are the gradient, the weight, `states` numbers of optimizer state, and then the
    shared numbers. Its outputs replace the weight, its state, and the first few shared numbers.
    With `groups`, which has a number for each parameter, there is one more input at the very end:
    the sum of the squared gradients in the parameter's group.
    """

    def __init__(self, program: Program, states: int, groups: Sequence[int] = ()) -> None:
        self.program, self.arrays, self.groups = program, 2 + states, tuple(groups)
        self.shared = program.inputs - self.arrays - bool(self.groups)
        self.formula = _Formula(
            self.arrays,
            self.shared,
            bool(self.groups),
            tuple((node, program.nodes[node]) for node in program.operations()),
            tuple((node, x.hex()) for node, x in program.constants.items()),
            tuple(program.outputs),
        )
        self.key = self.formula, self.groups


class _Formula(NamedTuple):
    arrays: int
    shared: int
    has_norms: bool
    operations: Any
    constants: Any
    outputs: Any


class _Part(NamedTuple):
    """The whole table. Then come the addresses of gradients, weights, state and any norms."""

    length: Any
    shared: Any
    new_shared: Any


def update_steps(
    plan: Plan, update: Update, arrays: Sequence[int], shared: int, order: Any, width: int
) -> list[Step]:
    """Parameter i is number `order[i]` in each of the arrays."""
    count, steps = len(order), list[Step]()
    if update.groups:
        arrays = [*arrays, plan.reserve(padded(count))]
        steps = _norm_steps(plan, np.array(update.groups)[np.argsort(order)], arrays[0], arrays[-1])

    def step(part: range, new_shared: int) -> Step:
        table = [*_Part(len(part), shared, new_shared), *(at + part.start for at in arrays)]
        return Step((_update, update.formula, width), table)

    # Every part reads the shared numbers, so only a last short one, on its own, may change them.
    cut = (count - 1) // LINE * LINE
    parts = plan.split(range(cut), cut * _COST, LINE) if cut else []
    if len(parts) < 2:
        return [*steps, step(range(count), shared)]
    shares = [step(part, plan.reserve(update.shared + LINE)) for part in parts]
    return [*steps, plan.together(shares), step(range(cut, count), shared)]


def _norm_steps(plan: Plan, groups: Any, gradients: int, norms: int) -> list[Step]:
    program = Program(0, [(CAPTURED, ())] * len(groups), list(range(len(groups))))
    zero, sums = program.constant(0.0), {}
    for group in set(groups.tolist()):
        own = np.flatnonzero(groups == group).tolist()
        sums[group] = program.push(ops.dot, [*own, *own, zero])
    addresses = Addresses(program, plan, gradients + np.arange(len(groups)))
    vectorizer = vectorize.Vectorizer(addresses)
    vectorizer.add(levels(program, sums.values()))
    vectorizer.copy(addresses.of(map(sums.__getitem__, groups.tolist())), norms)
    return vectorizer.steps


def _update(name: str, formula: _Formula, width: int) -> Function:
    f, work, table, _ = kernel(name)
    part, arrays, operations = read(_Part, table), formula.arrays, dict(formula.operations)
    own = [*range(arrays), *[arrays + formula.shared] * formula.has_norms]  # inputs, by parameter
    starts = [work + table[size(_Part) + i] for i in range(len(own))]
    known: dict[int, Reg] = {node: f.constant(float.fromhex(x)) for node, x in formula.constants}
    known |= {arrays + i: (work + part.shared + i).load() for i in range(formula.shared)}
    differ = walks.downstream(operations, own, lambda node: operations[node][1])
    known |= emit([x for x in operations.items() if x[0] not in differ], known.__getitem__)
    for i, node in enumerate(formula.outputs[arrays - 1 :]):
        (work + part.new_shared + i).store(known[node])
    known = {node: x.broadcast(width) for node, x in known.items()}
    with f.loop(0, part.length, width) as parameters:
        places = [start + parameters.index for start in starts]
        known |= {node: place.load(width) for node, place in zip(own, places, strict=True)}
        known |= emit([x for x in operations.items() if x[0] in differ], known.__getitem__)
        places[0].store(f.constant(0.0, "double", width))
        for place, node in zip(places[1:arrays], formula.outputs, strict=False):
            place.store(known[node])
    f.ret()
    return f
