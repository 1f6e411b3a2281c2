"""Make one `dot` of each `sum(w * x for ...)`, so that no later stage visits its every node.

>>> from ...graph.tape import Tape
>>> ws = [Value(float(i)) for i in range(4)]
>>> with Tape() as tape:
...     total = sum(w * 2 for w in ws)
>>> [len(inside) for inside in join_sums(tape.nodes).values()], view.name(total), total.data
([7], 'dot', 12.0)
"""

from collections.abc import Sequence
from itertools import groupby

from ... import ops
from ...engine import Value
from ...graph import view

_LEAST = 4  # products


def join_sums(nodes: Sequence[Value]) -> dict[Value, Sequence[Value]]:
    """The sums that became dots, each with the nodes that it no longer needs, oldest first.

    Those stay as they were, for any other users. A run is products and additions made in turn.
    """
    starts: list[tuple[int, int]] = []  # where a run begins, and where a product of it is
    previous, start = None, 0
    for i, node in enumerate(nodes):
        if i and view.op(node) is ops.add:
            so_far, term = view.inputs(node)
            if term is nodes[i - 1] and view.op(term) is ops.mul:
                if so_far is not previous or starts[-1][1] != i - 3:
                    start = i - 1
                starts.append((start, i - 1))
                previous = node
    joined = {}
    for start, own in groupby(starts, lambda pair: pair[0]):
        if len(products := [nodes[i] for _, i in own]) >= _LEAST:
            last = start + 2 * len(products) - 1
            ws, xs = zip(*map(view.inputs, products), strict=True)
            view.rewire(nodes[last], ops.dot, [*ws, *xs, view.inputs(nodes[start + 1])[0]])
            joined[nodes[last]] = nodes[start:last]
    return joined
