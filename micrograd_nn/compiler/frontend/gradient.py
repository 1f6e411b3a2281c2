"""The gradient of a traced loss, as the terms of its program's sums over rows.

>>> from .trace import trace
>>> w = Value(2.0)
>>> add_gradient(1, traced := trace(lambda row: [w * row[0]], [[3.0, 1.0]], [w]))
>>> str(traced.program).splitlines()[-1]
'sum 0 += x0 * x1'
"""

from functools import cache
from itertools import count, repeat
from typing import Any

import numpy as np

from ...calculus.derivatives import send_back
from ...engine import Value
from ...graph import lookup
from ...graph.tape import Tape
from ..program import Sums
from .blocks import Block
from .trace import Trace


def add_gradient(parameters: int, traced: Trace) -> None:
    """So many first captured Values are the parameters. The last input is the loss's gradient."""
    if traced.has_gradient:
        return
    graph, targets = traced.graph, dict[Value, Any]()
    for x, at in (graph.positions or dict(zip(graph.captured, count()))).items():
        if type(x) is Block and at.min() < parameters:
            targets[x] = np.where(at < parameters, at, -1)
        elif type(x) is not Block and at < parameters:
            targets[x] = at
    terms: list[tuple[Any, Any, Any]] = []
    indices = cache(lambda n: lookup.vector(lookup.table, list(map(float, range(n)))))
    with np.errstate(all="ignore"), Tape() as tape:
        sent = send_back(graph.results[0], graph.nodes, set(targets), traced.inputs[-1], True)
        for side in [side for side in sent.uses if not all(map(targets.__contains__, side))]:
            sent.spread(side)
        for side, uses in sent.uses.items():
            for derivatives, gradient in uses:
                if type(derivatives[0]) is lookup.At:  # the items each take theirs from one scatter
                    derivatives = [at.place for at in derivatives]
                terms += zip(map(targets.get, side), derivatives, repeat(gradient))
        for x in filter(targets.__contains__, sent.parts):
            if type(x) is Block:  # a table
                scatter = lookup.At.gathered(x, sent.parts[x])
                terms.append((targets[x], indices(len(x.items)), scatter))
            else:
                terms += [(targets[x], *part) for part in sent.parts[x]]
    if terms:
        places, a, b = zip(*terms, strict=True)
        numbers = traced.lowering.add([*b, *a], tape.nodes)
        traced.program.sums = Sums(places, numbers[len(b) :], numbers[: len(b)])
    traced.has_gradient = True
