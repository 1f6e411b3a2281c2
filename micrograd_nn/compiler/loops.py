"""Any program as loops: cut it into levels, group each level by operation, one step per group.

Sums that share their inputs are a matrix product. The work is linear in the size of the
program, and the machine code does not grow with it at all.

>>> from .products import prepare
>>> from .program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.sin, (1,))])
>>> [len(group) for group in levels(prepare(program, [2, 3], by_row=False))]
[2]
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from .. import ops
from . import kernels, machine
from .ir import Kernel
from .kernels import BLOCK
from .plan import LINE, Plan, Step, python_kernel
from .products import SPREAD, SUMS, Graph
from .program import BUILT_IN, Program

_CACHE = 40_000  # numbers that a tile of rows should stay within, to remain in the L2 cache


def levels(graph: Graph) -> list[list[int]]:
    """Groups of like operations, in an order where each needs only those before it."""
    nodes, by_row = graph.nodes, graph.by_row
    level = [0] * len(nodes)
    for node in range(graph.first, len(nodes)):
        level[node] = 1 + max(map(level.__getitem__, nodes[node][1]))
    groups = defaultdict(list)
    for node in range(graph.first, len(nodes)):
        op, args = nodes[node]
        if op is SPREAD and args[0] in graph.constants:
            continue  # filled in once, ahead of time
        shape = (args[0] in by_row, len(args) == 3) if op in SUMS else len(args)
        groups[level[node], op, node in by_row, shape].append(node)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def weights_first(graph: Graph, leaves: Sequence[int]) -> list[int]:
    """The leaves in an order that keeps each sum's weights, and then its bias, side by side."""
    sums = (args for op, args in graph.nodes[graph.first :] if op in SUMS)
    used = chain.from_iterable(args[: len(args) // 2] + args[-1:] for args in sums)
    return list(filter(set(leaves).__contains__, dict.fromkeys(chain(used, leaves))))


class Scheduler:
    """Gives each node an address, and each group a step."""

    def __init__(self, graph: Graph, plan: Plan, program: Program, kept: Iterable[int]) -> None:
        """`kept` are the nodes still needed after the last group."""
        self.graph, self.plan, self.groups = graph, plan, levels(graph)
        rows, count = self._share_rows(program.inputs, kept)
        if graph.vectors:
            smallest = min(plan.tile, 4 * LINE if count < 16 * _CACHE else LINE)
            plan.tile = max(smallest, min(plan.tile, _CACHE // count // (4 * LINE) * 4 * LINE))
        plan.inputs = plan.reserve(count * plan.tile)
        self.address = [plan.inputs + row * plan.tile for row in rows]
        for node, place in zip(program.captured, plan.captured.tolist(), strict=True):
            self.address[node] = place
        for node in weights_first(graph, list(graph.constants)):
            self.address[node] = plan.reserve(1, graph.constants[node])
        for node in range(graph.first, len(graph.nodes)):
            op, args = graph.nodes[node]
            if node not in graph.by_row:
                self.address[node] = plan.reserve(1)
            elif op is SPREAD and args[0] in graph.constants:
                self.address[node] = plan.reserve(plan.tile, graph.constants[args[0]])

    def _share_rows(self, inputs: int, kept: Iterable[int]) -> tuple[list[int], int]:
        """Number the per-row nodes, reusing the numbers of those that are finished with."""
        nodes, by_row = self.graph.nodes, self.graph.by_row
        finished: list[set[int]] = []
        needed = set(kept)
        for group in reversed(self.groups):
            used = by_row.intersection(chain.from_iterable(nodes[node][1] for node in group))
            finished.append(used - needed)
            needed |= used
        rows = list(range(inputs)) + [-1] * (len(nodes) - inputs)
        free: list[int] = []
        count = inputs
        for group in self.groups:
            for node in group if group[0] in by_row else ():
                rows[node], count = (free.pop(), count) if free else (count, count + 1)
            free += sorted((rows[x] for x in finished.pop() if rows[x] >= inputs), reverse=True)
        return rows, max(count, 1)

    def steps(self, guarded: bool) -> list[Step]:
        """`guarded` says whether `chain` must let a zero beat inf and nan."""
        steps = []
        for group in self.groups:
            op, args = self.graph.nodes[group[0]]
            width = self.plan.width if group[0] in self.graph.by_row else 1
            shared = args[0] not in self.graph.by_row
            op = ops.dot if op is ops.chain and not guarded else op
            if op in SUMS and (len(args) > 3 or (shared and width > 1)):
                steps += self._sums(group, width, shared, op is ops.chain)
                continue
            kernel: Kernel = (
                kernels.elementwise if op in BUILT_IN else python_kernel,
                op,
                len(args),
                width,
            )
            if op is SPREAD:
                kernel = (kernels.elementwise, ops.detach, 1, width, True)
            places = chain.from_iterable((node, *self.graph.nodes[node][1]) for node in group)
            operands = self.at(places)
            steps.append((kernel, [len(operands) + 1, *operands]))
        return steps

    def at(self, nodes: Iterable[int]) -> list[int]:
        return list(map(self.address.__getitem__, nodes))

    def copy(self, nodes: Sequence[int], start: int) -> Step:
        """A step that lays the nodes out one after another."""
        places = range(start, start + len(nodes) * self.plan.tile, self.plan.tile)
        operands = [x for pair in zip(places, self.at(nodes), strict=True) for x in pair]
        kernel = (kernels.elementwise, ops.detach, 1, self.plan.width)
        return kernel, [len(operands) + 1, *operands]

    def _sums(self, group: list[int], width: int, shared: bool, guarded: bool) -> list[Step]:
        siblings = defaultdict(list)
        for node in group:
            args = self.graph.nodes[node][1]
            siblings[args[len(args) // 2 : -1]].append(node)
        matrices: dict[int, list[_Matrix]] = {BLOCK: [], 1: []}
        for inputs, members in siblings.items():
            sources = [self.graph.nodes[node][1] for node in members]
            weights = np.array([self.at(args[: len(inputs)]) for args in sources])
            rows, columns = weights[:, 0].tolist(), weights - weights[:, :1]
            units = list(zip(self.at(members), self.at(a[-1] for a in sources), rows, strict=True))
            alike = defaultdict(list)  # units whose weights are spaced in the same way
            for unit, spacing in zip(units, columns, strict=True):
                alike[spacing.tobytes()].append(unit)
            for spacing, units in alike.items():
                pairs = np.column_stack([self.at(inputs), np.frombuffer(spacing, columns.dtype)])
                size = BLOCK if shared and len(units) > 2 else 1
                matrices[size].append((pairs.ravel().tolist(), units))
        depth = machine.host().depth
        return [
            ((kernels.products, size, width, depth, shared, guarded), _products_table(found, size))
            for size, found in matrices.items()
            if found
        ]


_Matrix = tuple[list[int], list[tuple[int, int, int]]]  # (input, column)s; (result, bias, row)s


def _products_table(matrices: list[_Matrix], size: int) -> list[int]:
    end = 1 + sum(-(-len(units) // size) for _, units in matrices) * (2 + 3 * size)
    blocks, pairs = [end], list[int]()
    for own_pairs, units in matrices:
        first = end + len(pairs)
        pairs += own_pairs
        units = units + units[-1:] * (-len(units) % size)  # doing the last one twice is harmless
        for i in range(0, len(units), size):
            blocks += first, end + len(pairs), *chain(*zip(*units[i : i + size], strict=True))
    return blocks + pairs
