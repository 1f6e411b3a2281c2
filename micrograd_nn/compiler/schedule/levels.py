"""Cut a program into groups of like operations, each of which needs only the groups before it.

>>> from ... import ops
>>> nodes = [(INPUT, ())] * 2 + [(ops.sin, (0,)), (ops.neg, (2,)), (ops.sin, (1,))]
>>> levels(Program(2, nodes), [2, 3, 4])
[[2, 4], [3]]
"""

from collections import defaultdict
from collections.abc import Iterable

from ...graph import view
from ..passes.fuse import first_done
from ..program import CAPTURED, DOTS, INPUT, Program

_SUM, _LAYER = 2**20, 2**40  # far more levels than a program has


def levels(program: Program, nodes: Iterable[int]) -> list[list[int]]:
    """Sums wait for all cheaper work, and sums of weights for all other sums.

    So the uses of one matrix meet, even if the ways to them differ in length, as in attention.
    """
    level = [0] * len(program.nodes)
    groups = defaultdict(list)
    for node in nodes:
        op, args = program.nodes[node]
        if len(args) == 2:  # the usual case, written out for speed
            a, b = level[args[0]], level[args[1]]
            own, arity = (a if a > b else b) + 1, 2
        else:
            is_long = len(args) > 3 or args[0] in program.blocks
            stride = _stride(program, node) if is_long else 1
            own = (max(map(level.__getitem__, args)) // stride + 1) * stride
            arity = 4 if is_long and op in DOTS else len(args)
        level[node] = own
        groups[own, op, arity].append(node)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _stride(program: Program, node: int) -> int:
    op, factors = first_done(program.nodes[node])
    if op in DOTS and factors[0] in program.blocks:
        return _LAYER
    if op not in DOTS or len(factors) == 3:
        return 1
    middle = [program.nodes[side[len(side) // 2]][0] for side in view.terms(factors)[:2]]
    return _LAYER if CAPTURED in middle or INPUT in middle else _SUM
