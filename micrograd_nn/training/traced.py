"""Tables inside a trace, where a Value may stand for what would be a plain number.

`predict`, `evaluate` and `model(table)` give plain numbers, which pass no gradient. When they are
called in a jitted step, or by a model under `fit`, they must behave as if they still did.

>>> from micrograd_nn.graph.tape import Tape
>>> with Tape():
...     is_number(2 * as_number(Value(1.0))), is_number(2 * Value(1.0))
(True, False)
"""

from typing import Any

import numpy as np

from .. import ops
from ..compiler import effect_log
from ..core import clock
from ..core.reals import NUMBERS
from ..engine import Value
from ..graph import view, walks


def as_number(x: Any) -> Any:
    """The number in a Value, or in a trace what stands for it."""
    if not isinstance(x, Value):
        return float(x)
    if effect_log() or not (tape := clock.listener()):
        return x.data
    tape.tables.setdefault(as_number, set()).add(node := ops.detach(x))
    return node


def is_number(x: Any) -> bool:
    """Whether plain code would have a number here."""
    if not (isinstance(x, Value) and (tape := clock.listener())):
        return isinstance(x, NUMBERS)
    if effect_log():  # `grad` makes Values of the numbers that it differentiates with respect to
        return bool(tape.is_number(x) and view.created(x) < clock.began.get())
    if not (numbers := tape.tables.get(as_number)):
        return False
    nodes = walks.upstream([x], lambda node: () if node in numbers else view.sources(node))
    return all(node in numbers or view.sources(node) for node in nodes)


def ever(bad: Any) -> bool:
    """Whether any is true. Under `jit` it says no, and a call where one is true runs as Python."""
    if (tape := effect_log()) and isinstance(count := np.sum(1.0 * bad), Value):
        tape.expect(ops.eq(count, 0.0))
        return False
    return bool(np.any(bad))
