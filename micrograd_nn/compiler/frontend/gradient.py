"""The gradient of a traced loss, as the terms of its program's sums over rows.

A dot's weights go in as a block, so the work in Python grows with the neurons and not the weights.

>>> from .trace import trace
>>> w = Value(2.0)
>>> add_gradient([w], traced := trace(lambda row: [w * row[0]], [[3.0, 1.0]], [w]))
>>> str(traced.program).splitlines()[-1]
'sum 0 += x0 * x1'
"""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from ...calculus.derivatives import send_back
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
    targets, a, b, lengths = list[Value](), list[Any](), list[Any](), list[int]()

    def add(weights: Sequence[Value], derivatives: Sequence[Any], gradient: Any) -> None:
        if type(derivatives[0]) is lookup.At:  # a table's items each take theirs from one scatter
            derivatives = [at.place for at in derivatives]
        targets.extend(weights)
        a.extend(derivatives)
        b.append(gradient)
        lengths.append(len(weights))

    with np.errstate(all="ignore"), Tape() as tape:
        sent = send_back(loss, traced.nodes, own, share, as_graph=True)
        for side in [side for side in sent.uses if not own.issuperset(side)]:
            sent.spread(side)
        for side, uses in sent.uses.items():
            for use in uses:
                add(side, *use)
        for weight in filter(own.__contains__, sent.parts):
            for derivative, gradient in sent.parts[weight]:
                add([weight], [derivative], gradient)
    numbers = traced.lowering.add([*b, *a], tape.nodes)
    gradients = list(chain.from_iterable(map(repeat, numbers, lengths)))
    traced.program.sums = Sums(traced.lowering.positions(targets), numbers[len(b) :], gradients)
    traced.has_gradient = True
