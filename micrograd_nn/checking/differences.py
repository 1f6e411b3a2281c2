"""Measure a derivative by its definition: nudge the input and watch the output.

No one step suits every function: a long one feels the curve and a short one the rounding.
So a ladder of steps is tried, each with an estimate of its own error, and the best is kept.

>>> round(measure(math.sin, 0.0, 0.0, 1e-16).derivative, 9), measure(abs, 0.0, 0.0, 1e-16).kink
(1.0, True)
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

RATIO = 3.7  # between steps; not a round number, so that they cannot keep time with a wave
RUNGS = 18


class Estimate(NamedTuple):
    derivative: float
    error: float
    sides: tuple[float, float]
    kink: bool = False


def one_sided(f: Callable[[float], Any], x: float, y: Any, step: float) -> tuple[Any, Any]:
    """The difference quotients just below and just above x, where f is y. f may give an array."""
    return (y - f(x - step)) / step, (f(x + step) - y) / step


def central(f: Callable[[float], Any], y: Any, step: float, noise: Any) -> tuple[Any, Any]:
    """The derivative at 0 and a bound on its error, from one step, for an f that is costly."""
    below, above = one_sided(f, 0.0, y, step)
    error = np.abs(above - below) + noise / step
    known = np.isfinite(error)  # or else the step has left the domain of f
    return np.where(known, (below + above) / 2, 0.0), np.where(known, error, np.inf)


def measure(f: Callable[[float], float], x: float, y: float, noise: float) -> Estimate:
    """The best estimate of f's derivative at x, where f is y, give or take `noise`."""
    estimates, sides = [], (math.nan, math.nan)
    # f may vary on the scale of x, as log does, or on the scale of 1, as sin does.
    for scale in sorted({abs(x) or 1e-8, 1.0} if not 0.1 < abs(x) < 10 else {1.0}, reverse=True):
        rungs = []
        for rung in range(RUNGS):
            step = (abs(x) + 0.1 * scale / RATIO**rung) - abs(x)  # so that x + step is exact
            if step > 0:
                sides = one_sided(f, x, y, step)
                rungs.append((step, *sides))
        found = [_combine(long, short, noise) for long, short in pairwise(rungs)]
        for (this, gap), (shorter, next_gap) in pairwise(found):
            # A curve's gap closes as the step shrinks. A kink's stays, and a jump's grows.
            error = this.error + abs(this.derivative - shorter.derivative)
            kink = abs(gap) > 100 * noise / rungs[0][0] and abs(next_gap) > 0.9 * abs(gap)
            kink = kink and abs(gap) > 10 * this.error
            estimates.append(Estimate(this.derivative, error + abs(gap), this.sides, kink))
    usable = [each for each in estimates if math.isfinite(each.error)]
    if not usable:
        return Estimate(math.nan, math.inf, sides)
    # Steps too short to change f at all agree perfectly on 0, so known digits come first.
    sharp = [each for each in usable if each.error < 1e-4 * abs(each.derivative)]
    if sharp:
        return min(sharp, key=lambda each: each.error / abs(each.derivative))
    return min(usable, key=lambda each: each.error)


def _combine(
    long: tuple[float, float, float], short: tuple[float, float, float], noise: float
) -> tuple[Estimate, float]:
    """Two steps' quotients, extrapolated to a step of 0, and the gap left between the sides."""
    ratio = long[0] / short[0]
    if ratio == 1:
        return Estimate(math.nan, math.inf, short[1:]), math.nan
    below, above = (b + (b - a) / (ratio - 1) for a, b in zip(long[1:], short[1:], strict=True))
    coarse, fine = (long[1] + long[2]) / 2, (short[1] + short[2]) / 2
    derivative = fine + (fine - coarse) / (ratio**2 - 1)
    return Estimate(derivative, noise / short[0], (below, above)), above - below
