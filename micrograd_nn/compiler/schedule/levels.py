"""Cut a program into groups of like operations, each of which needs only the groups before it.

>>> from ... import ops
>>> nodes = [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.neg, (2,)), (ops.sin, (1,))]
>>> levels(Program(2, nodes), [2, 3, 4], kind=lambda node: nodes[node][0])
[[2, 4], [3]]
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from ..program import CAPTURED, DOTS, INPUT, Program

_SUM, _LAYER = 2**20, 2**40  # far more levels than a program has


def levels(
    program: Program, nodes: Iterable[int], kind: Callable[[int], Hashable], align: bool = False
) -> list[list[int]]:
    """A node runs as soon as it can.

    With `align`, sums wait for all cheaper work, and sums of weights for all other sums. Then the
    uses of one matrix meet, even if the ways to them differ in length, as in causal attention.
    """
    level = [0] * len(program.nodes)
    groups = defaultdict(list)
    for node in nodes:
        op, args = program.nodes[node]
        stride = 1
        if align and len(args) > 3 and op in DOTS:
            n = len(args) // 2
            factors = program.nodes[args[n // 2]][0], program.nodes[args[n + n // 2]][0]
            stride = _LAYER if CAPTURED in factors or INPUT in factors else _SUM
        level[node] = own = (max(map(level.__getitem__, args)) // stride + 1) * stride
        groups[own, kind(node)].append(node)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]
