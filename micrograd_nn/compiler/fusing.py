"""Join cheap per-row operations, so that what passes between them stays in a register.

Each new combination is one more kernel to compile, so only the commonest are made.

>>> from .products import prepare
>>> from .program import INPUT, Program
>>> neg, relu = ops.neg, ops.relu
>>> nodes = [(INPUT, ())] * 2 + [(neg, (0,)), (relu, (2,)), (neg, (1,)), (relu, (4,))]
>>> graph = prepare(Program(2, nodes), [3, 5], by_row=True)
>>> fuse(graph, kept=[])
>>> [(op.name, args) for op, args in graph.nodes[graph.first :] if args]
[('relu of neg', (0,)), ('relu of neg', (1,))]
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from .. import ops
from .arithmetic import ELEMENTARY, EMIT, Fused
from .products import SUMS, Graph

_ROUNDS, _KINDS_PER_ROUND = 2, 4
_CHEAP = EMIT.keys() - ELEMENTARY.keys() - {ops.pow_, ops.power}


def fuse(graph: Graph, kept: Iterable[int]) -> None:
    """`kept` are needed later. A node that is taken into its user is left with no operands."""
    nodes: list[Any] = graph.nodes
    rewritten = range(graph.first, len(nodes))
    uses = Counter(chain(kept, chain.from_iterable(nodes[node][1] for node in rewritten)))

    def is_cheap(op: Any, args: tuple[int, ...]) -> bool:
        return (op in _CHEAP or (op in SUMS and len(args) == 3)) and graph.by_row.issuperset(args)

    def join(producers: set[int], least: int) -> None:
        pairs = [
            (node, x, Fused(nodes[node][0], i, nodes[x][0], len(nodes[x][1])))
            for node in sorted(cheap)
            for i, x in enumerate(nodes[node][1])
            if uses[x] == 1 and x in producers
        ]
        counts = Counter(fused for _, _, fused in pairs).most_common(_KINDS_PER_ROUND)
        chosen, touched = {fused for fused, count in counts if count >= least}, set()
        for node, x, fused in pairs:
            if fused in chosen and node not in touched and x not in touched:
                args, i = nodes[node][1], fused.position
                nodes[node] = fused, args[:i] + nodes[x][1] + args[i + 1 :]
                nodes[x] = nodes[x][0], ()
                touched |= {node, x}
                cheap.discard(x)

    cheap = {node for node in rewritten if node in graph.by_row and is_cheap(*nodes[node])}
    for _ in range(_ROUNDS):
        join(cheap, least=2)
    # Last, a matrix product can finish each of its sums with one such operation.
    join({node for node in rewritten if node in graph.by_row and graph.as_product(node)}, least=8)
