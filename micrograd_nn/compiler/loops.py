"""Any program as loops: cut it into levels, group each level by operation, one step per group.

Sums that share their inputs are a matrix product. The work is linear in the size of the
program, and the machine code does not grow with it at all.

>>> from .products import prepare
>>> from .program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.sin, (1,))])
>>> [len(group) for group in levels(prepare(program, [2, 3], by_row=False))]
[2]
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from .. import ops
from . import kernels
from .arithmetic import Fused
from .fusing import fuse
from .ir import Kernel
from .matrices import product_steps
from .plan import LINE, Plan, Step, python_kernel
from .products import SPREAD, SUMS, Graph
from .program import Program

_CACHE = 40_000  # numbers that a tile of rows should stay within, to remain in the L2 cache


def levels(graph: Graph) -> list[list[int]]:
    """Groups of like operations, in an order where each needs only those before it."""
    nodes, by_row = graph.nodes, graph.by_row
    level = [0] * len(nodes)
    for node in range(graph.first, len(nodes)):
        level[node] = 1 + max(map(level.__getitem__, nodes[node][1]), default=0)
    groups = defaultdict(list)
    for node in range(graph.first, len(nodes)):
        op, args = nodes[node]
        if not args or (op is SPREAD and args[0] in graph.constants):
            continue  # fused into its user, or filled in ahead of time
        product = graph.as_product(node)
        groups[level[node], node in by_row, product.form if product else (op, len(args))].append(
            node
        )
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def weights_first(graph: Graph, leaves: Sequence[int]) -> list[int]:
    """The leaves in an order that keeps each sum's weights, and then its bias, side by side."""
    sums = (args for op, args in graph.nodes[graph.first :] if op in SUMS)
    used = chain.from_iterable(args[: len(args) // 2] + args[-1:] for args in sums)
    return list(filter(set(leaves).__contains__, dict.fromkeys(chain(used, leaves))))


class Scheduler:
    """Gives each node an address, and each group a step."""

    def __init__(self, graph: Graph, plan: Plan, program: Program, kept: list[int]) -> None:
        """`kept` are the nodes still needed after the last group."""
        constants = weights_first(graph, list(graph.constants))
        if graph.vectors:
            fuse(graph, kept)
        self.graph, self.plan, self.groups = graph, plan, levels(graph)
        rows, count = self._share_rows(program.inputs, kept)
        if graph.vectors:
            smallest = min(plan.tile, 4 * LINE if count < 16 * _CACHE else LINE)
            plan.tile = max(smallest, min(plan.tile, _CACHE // count // (4 * LINE) * 4 * LINE))
            # Several vectors at a turn give the processor work to overlap.
            for span in 2 * plan.width, 4 * plan.width:
                if -plan.tile % span <= plan.tile // 16:
                    plan.span = span
            plan.tile += -plan.tile % plan.span
        plan.inputs = plan.reserve(count * plan.tile)
        self.address = [plan.inputs + row * plan.tile for row in rows]
        for node, place in zip(program.captured, plan.captured.tolist(), strict=True):
            self.address[node] = place
        for node in constants:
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
            spent = {x for x in finished.pop() if rows[x] >= inputs}
            in_place = spent and not self.graph.as_product(group[0])
            users = Counter(x for node in group for x in nodes[node][1]) if in_place else Counter()
            for node in group if group[0] in by_row else ():
                # An elementwise result may overwrite an operand that it alone still reads.
                own = (
                    [x for x in nodes[node][1] if x in spent and users[x] == 1] if in_place else []
                )
                if own:
                    rows[node] = rows[own[0]]
                    spent.remove(own[0])
                else:
                    rows[node], count = (free.pop(), count) if free else (count, count + 1)
            free += sorted(map(rows.__getitem__, spent), reverse=True)
        return rows, max(count, 1)

    def steps(self) -> list[Step]:
        steps = []
        for group in self.groups:
            op, args = self.graph.nodes[group[0]]
            per_row = group[0] in self.graph.by_row
            if self.graph.as_product(group[0]):
                steps += product_steps(self.graph, self.plan, self.at, group)
                continue
            span = self.plan.span if per_row else 1
            native = op in ops.BUILT_IN or isinstance(op, Fused)
            kernel: Kernel = (kernels.elementwise if native else python_kernel, op, len(args), span)
            if op is SPREAD:
                kernel = (kernels.elementwise, ops.detach, 1, span, True)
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
        kernel = (kernels.elementwise, ops.detach, 1, self.plan.span)
        return kernel, [len(operands) + 1, *operands]
