"""The gradient of a traced loss, as the terms of its program's sums over rows.

A dot's weights go in as a block, so the work in Python grows with the neurons and not the weights.

>>> from .trace import trace
>>> w = Value(2.0)
>>> add_gradient([w], traced := trace(lambda row: [w * row[0]], [[3.0, 1.0]], [w]))
>>> str(traced.program).splitlines()[-1]
'sum 0 += x0 * x1'
"""

from itertools import repeat
from typing import Any

import numpy as np

from ...calculus.derivatives import send_back, terms_of
from ...engine import Value
from ...graph import lookup
from ...graph.tape import Tape
from ..program import Sums
from .trace import Trace


def add_gradient(parameters: list[Value], traced: Trace) -> None:
    """The parameters are the first captured Values, and the last input is the loss's gradient."""
    if traced.has_gradient:
        return
    loss, share, own = traced.results[0], traced.inputs[-1], set(parameters)
    targets, a, b = list[Value](), list[Any](), list[Any]()
    with np.errstate(all="ignore"), Tape() as tape:
        sent = send_back(loss, traced.nodes, own, share, as_graph=True)
        for side in [side for side in sent.uses if not own.issuperset(side)]:
            sent.spread(side)
        for side, uses in sent.uses.items():
            for slopes, gradient in uses:
                targets += side
                # A table's gradient is one scatter, from which each item takes its own.
                a += [at.place for at in slopes] if type(slopes[0]) is lookup.At else slopes
                b += repeat(gradient, len(side))
        for weight in filter(own.__contains__, sent.parts):
            terms = terms_of(sent.parts[weight])
            targets += repeat(weight, len(terms) // 2)
            a += terms[::2]
            b += terms[1::2]
    numbers, count = traced.lowering.add([*targets, *a, *b], tape.nodes), len(targets)
    places = [x - len(traced.inputs) for x in numbers[:count]]
    traced.program.sums = Sums(places, numbers[count : 2 * count], numbers[2 * count :])
    traced.has_gradient = True
