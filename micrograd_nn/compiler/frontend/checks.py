"""Real runs judge machine code: when to run the plain Python beside it, and what must agree.

>>> checks = SpotChecks()
>>> while checks.is_due():
...     checks.record(0.001)
>>> checks.saved += 0.1
>>> checks.count, checks.is_due(), agree([1.0, 2.0], [1.0, 2.0 + 1e-12]), agree([1.0], [1.001])
(3, True, True, False)
"""

import sys
from typing import Any

import numpy as np

SHARE = 1 / 20  # of the machine code's time, for checks after the first ones
FIRST_CHECKS = 3
_QUICK = 0.01  # seconds. A check that takes longer is not repeated until it has been paid for
_GROWTH = 1.25
TOO_SLOW = 0.25  # seconds, for a plain run that takes far longer than the trace did
SECONDS_PER_OPERATION = 3e-6

MISMATCH = (
    "The machine code and plain Python disagreed, so Python's answer stands and the machine code "
    "has been dropped. The code may depend on something that a trace cannot see."
)

# From Python 3.12 a debugger may register as tool 0, and set no trace function.
monitoring_tool: Any = getattr(vars(sys).get("monitoring"), "get_tool", {}.get)


def is_debugging() -> bool:
    """Whether a debugger is attached. Measuring coverage does not count, and nor does our trace."""
    if monitoring_tool(0):
        return True
    follower = sys.gettrace()
    home = getattr(follower, "__module__", None) or type(follower).__module__
    return follower is not None and home.partition(".")[0] not in ("coverage", "micrograd_nn")


class SpotChecks:
    """The first few runs are checked, and later ones at growing intervals.

    Add the time that the machine code runs to `saved`. `cost` is what a check is expected to take.
    If a plain run of so many `operations` would be too slow, even the first waits to be paid for.
    """

    def __init__(self, operations: float = 0) -> None:
        cost = operations * SECONDS_PER_OPERATION
        self.cost, self.saved, self.count = cost if cost > TOO_SLOW else 0.0, 0.0, 0

    def is_due(self) -> bool:
        if self.count < FIRST_CHECKS and self.cost < _QUICK:
            return True
        return self.saved * SHARE >= self.cost * _GROWTH ** max(self.count - FIRST_CHECKS, 0)

    def record(self, seconds: float) -> None:
        """A check has just taken this long."""
        self.cost, self.saved, self.count = seconds, 0.0, self.count + 1


def agree(found: Any, expected: Any, scale: float = 0.0, kind: Any = float) -> bool:
    """Whether two lists of numbers are equal but for rounding, in floats of this `kind`.

    A result that comes of cancellation carries the rounding errors of the largest number on the
    way to it. `scale` is that number's size, if it is larger than all of those expected.
    """
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    if found.shape != expected.shape:
        return False
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=scale)
    error = 100 * float(np.finfo(kind).eps)
    with np.errstate(all="ignore"):
        return bool(np.allclose(found, expected, max(error, 1e-7), max(error, 1e-11) * scale, True))
