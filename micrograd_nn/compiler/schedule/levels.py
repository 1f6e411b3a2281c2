"""Cut a program into groups of like operations, each of which needs only the groups before it.

>>> from ... import ops
>>> nodes = [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.neg, (2,)), (ops.sin, (1,))]
>>> levels(Program(2, nodes), [2, 3, 4], kind=lambda node: nodes[node][0])
[[2, 4], [3]]
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from ..passes.fuse import first_done
from ..program import CAPTURED, DOTS, INPUT, Program

_SUM, _LAYER = 2**20, 2**40  # far more levels than a program has


def levels(
    program: Program, nodes: Iterable[int], kind: Callable[[int], Hashable]
) -> list[list[int]]:
    """Sums wait for all cheaper work, and sums of weights for all other sums.

    So the uses of one matrix meet, even if the ways to them differ in length, as in attention.
    """
    level = [0] * len(program.nodes)
    groups = defaultdict(list)
    for node in nodes:
        args, stride = program.nodes[node][1], 1
        if len(args) > 3:
            op, factors = first_done(program.nodes[node])
            if op in DOTS and (n := len(factors) // 2) > 1:
                middle = [program.nodes[x][0] for x in factors[n // 2 : -1 : n]]
                stride = _LAYER if CAPTURED in middle or INPUT in middle else _SUM
        level[node] = own = (max(map(level.__getitem__, args)) // stride + 1) * stride
        groups[own, kind(node)].append(node)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]
