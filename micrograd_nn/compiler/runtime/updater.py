"""Run an optimizer's step by itself, on arrays.

>>> from ..frontend.trainer import trace_update
>>> run = updater(trace_update(lambda xs: [xs[1] - xs[2] * xs[0]], memories=0, shared=1), 2)
>>> run([np.array([2.0, 4.0]), weights := np.ones(2)], [0.5]), weights.tolist()
([0.5], [0.0, -1.0])
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..llvm import drivers
from ..schedule.update import Update, update_steps
from .plan import Plan, padded
from .workspace import Array, Workspace


def updater(update: Update, count: int) -> Callable[[list[Array], Sequence[float]], list[float]]:
    """For one caller at a time: it changes weights and memories, and gives the shared numbers."""
    plan = Plan()
    starts = [plan.reserve(padded(count)) for _ in range(update.arrays)]
    first = plan.reserve(update.shared)
    plan.steps = update_steps(plan, update, starts, first, np.arange(count), plan.width)
    plan.compile((drivers.once,))
    space = Workspace(plan)
    places, common = [space.work[x:][:count] for x in starts], space.work[first:][: update.shared]

    def run(arrays: list[Array], shared: Sequence[float]) -> list[float]:
        pairs = list(zip(places, arrays, strict=True))
        for place, array in pairs:
            place[:] = array
        common[:] = shared
        space.run()
        for place, array in pairs[1:]:
            array[:] = place
        return common.tolist()  # type: ignore[no-any-return]

    return run
