"""Choose straight code or loops for a program, lay out its memory, and compile it.

>>> from micrograd_nn import ops
>>> plan = plan_outputs(Program(1, [(INPUT, ()), (ops.sin, (0,))], outputs=[1]), rows=False)
>>> len(plan.steps)
1
"""

from collections.abc import Sequence

import numpy as np

from . import drivers, machine, straight, team
from .arithmetic import apply
from .ir import Function, Kernel, Reg
from .kernels import BLOCK, start
from .loops import Scheduler, weights_first
from .plan import LINE, Plan, Step, Sums
from .products import Graph, prepare
from .program import INPUT, Node, Program
from .sums import sum_steps

MAX_TILE = 128
_UPDATE_COST = 20  # of one parameter, in multiplications


def _place_captured(plan: Plan, program: Program, graph: Graph | None, first: int) -> None:
    """Captured Values lie from address 0: the `first` so many, and then the rest."""
    order = program.captured
    if graph:
        order = weights_first(graph, order[:first]) + weights_first(graph, order[first:])
    place = np.zeros(len(program.nodes), np.intp)
    place[order[:first]] = plan.reserve(max(_padded(first), LINE)) + np.arange(first)
    place[order[first:]] = plan.reserve(len(order) - first) + np.arange(len(order) - first)
    plan.captured = place[program.captured]


def _padded(count: int) -> int:
    return -(-count // LINE) * LINE


def plan_outputs(program: Program, rows: bool) -> Plan:
    """A plan that computes the program's outputs: for a tile of rows, or just once."""
    plan = Plan(machine.host().width, 8 * LINE) if rows else Plan()
    count = len(program.outputs)
    if not rows and straight.fits(program):
        _place_captured(plan, program, None, len(program.captured))
        plan.inputs, plan.outputs = plan.reserve(program.inputs), plan.reserve(count)
        straight.schedule(program, plan, list(enumerate(program.outputs, plan.outputs)))
    else:
        graph = prepare(program, program.outputs, rows)
        outputs = [graph.spread(graph.renamed[node]) for node in program.outputs]
        _place_captured(plan, program, graph, len(program.captured))
        scheduler = Scheduler(graph, plan, program, outputs)
        plan.outputs = plan.reserve(count * plan.tile)
        plan.steps = [*scheduler.steps(), scheduler.copy(outputs, plan.outputs)]
    plan.compile((drivers.map_rows, plan.width) if rows else (drivers.once,))
    return plan


class Update:
    """An optimizer's step, as a program from (per-parameter inputs, shared inputs) to new ones.

    The per-parameter inputs are the gradient, the weight and its `memories`. The outputs
    replace the weight, the memories and the first of the shared inputs.
    """

    def __init__(self, program: Program, memories: int) -> None:
        self.arrays, self.shared = 2 + memories, program.inputs - 2 - memories
        constants = tuple((node, x.hex()) for node, x in program.constants.items())
        self.key = (self.arrays, tuple(program.nodes), constants, tuple(program.outputs))


def plan_training(
    program: Program, parameters: int, sums: Sums, update: Update, batch: int, guarded: bool
) -> Plan:
    """A plan for one tile of training. The first captured Values are the parameters.

    Targets in `sums` number the parameters, and then the program's outputs.
    """
    width = machine.host().width if batch > 1 else 1
    plan = Plan(width, min(-(-batch // width) * width, MAX_TILE))
    exact, program = program, program.unguarded()
    in_registers = batch == 1 and straight.fits(program, 4 * len(sums[0]))
    graph = None if in_registers else prepare(program, sums[1] + sums[2], width > 1)
    _place_captured(plan, program, graph, parameters)
    if guarded:  # only now, so that both plans lay out their state alike
        program, graph = exact, graph and prepare(exact, sums[1] + sums[2], width > 1)
    # The padding takes the zeros that an outer product adds past the end of a row.
    plan.arrays = [plan.reserve(_padded(parameters + BLOCK)), 0]
    plan.arrays += [plan.reserve(_padded(parameters + BLOCK)) for _ in range(update.arrays - 2)]
    plan.shared, plan.sums = plan.reserve(update.shared), plan.reserve(len(program.outputs) + BLOCK)
    plan.state = plan.size
    places = (plan.arrays[0] + plan.captured[:parameters]).tolist()
    places += range(plan.sums, plan.sums + len(program.outputs))
    targets = list(map(places.__getitem__, sums[0]))
    if graph:
        a, b = (list(map(graph.renamed.__getitem__, side)) for side in sums[1:])
        ones = graph.spread(graph.one)
        a, b = [ones if x == graph.one else x for x in a], list(map(graph.spread, b))
        scheduler = Scheduler(graph, plan, program, [*a, *b, graph.spread(graph.zero)])
        plan.steps = scheduler.steps() + sum_steps(scheduler, (targets, a, b), guarded)
    else:
        plan.inputs = plan.reserve(program.inputs)
        straight.schedule(program, plan, (), (targets, *sums[1:]), guarded)
    # A vector load of numbers that were just stored one by one has to wait for them.
    lanes = 1 if in_registers else machine.host().width
    plan.update = _update_steps(plan, (_update, lanes, *update.key), parameters, update.shared)
    plan.compile((drivers.train, width))
    return plan


def _update_steps(plan: Plan, kernel: Kernel, parameters: int, shared: int) -> list[Step]:
    def step(part: range, clocks: int) -> Step:
        return kernel, [len(part), plan.shared, clocks, *(at + part.start for at in plan.arrays)]

    # Every part reads the clocks, so only a last short one, on its own, may move them on.
    cut = (parameters - 1) // LINE * LINE
    parts = team.split(range(cut), cut * _UPDATE_COST, LINE) if cut else []
    if len(parts) < 2:
        return [step(range(parameters), plan.shared)]
    shares = [step(part, plan.reserve(shared + LINE)) for part in parts]
    return [plan.together(shares), step(range(cut, parameters), plan.shared)]


def _update(
    name: str,
    width: int,
    arrays: int,
    nodes: Sequence[Node],
    constants: Sequence[tuple[int, str]],
    outputs: Sequence[int],
) -> Function:
    """Run an Update on every parameter. Table: count, shared inputs and outputs, arrays."""
    f, work, table, _ = start(name)
    shared, starts = work + table[1], [work + table[3 + i] for i in range(arrays)]
    known: dict[int, Reg] = {node: f.constant(float.fromhex(x)) for node, x in constants}
    for node, (op, args) in enumerate(nodes):
        if op is INPUT and node >= arrays:
            known[node] = (shared + (node - arrays)).load()
        elif args and all(x in known for x in args):
            known[node] = apply(op, [known[x] for x in args])
    for i, node in enumerate(outputs[arrays - 1 :]):
        (work + table[2] + i).store(known[node])
    known = {node: x.spread(width) for node, x in known.items()}
    with f.loop(0, table[0], width) as parameters:
        places = [array + parameters.index for array in starts]
        known |= {i: place.load(width) for i, place in enumerate(places)}
        for node, (op, args) in enumerate(nodes):
            if node not in known:
                known[node] = apply(op, [known[x] for x in args])
        places[0].store(f.constant(0.0, "double", width))
        for place, node in zip(places[1:], outputs, strict=False):
            place.store(known[node])
    f.ret()
    return f
