"""What counts as a plain number.

>>> number(True), number(np.float32(0.5))
(1.0, 0.5)
"""

from numbers import Real
from typing import Any

import numpy as np

PLAIN = {float, int, np.float64}  # the usual numbers
NUMBERS: Any = (float, int, Real, np.bool_)
NO_GRADIENT = float("0")  # a zero of its own, so that pictures can tell "not computed" from 0


def number(x: Any) -> float:
    """Any real number as a float64. Text and the like are refused, not parsed."""
    if isinstance(x, NUMBERS):
        return float(x)
    if isinstance(x, np.ndarray) and x.ndim == 0:
        return number(x.item())
    advice = (
        ". For several, use mn.array" if isinstance(x, (list, tuple, range, np.ndarray)) else ""
    )
    raise TypeError(f"expected one real number, got {type(x).__name__}: {x!r:.60}{advice}")
