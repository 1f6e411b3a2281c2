"""Warn of the update `w = w - 0.1 * w.grad`, which makes a new Value in place of changing `w`.

If the new one is kept, each `backward` walks one node more, so the time is quadratic. If it is
dropped, as by `for p in parameters: p -= 0.1 * p.grad`, nothing learns.
"""

from math import isclose
from typing import Any

from .. import ops
from ..core.clock import creation_order
from ..core.origin import warn

_PATIENCE = 3  # such updates in a row. Fewer may be an experiment, and cost nothing
_last_warning = -1  # where in creation order it was given
_last_step = (0.0, 0.0)  # the latest leaf's gradient, and the number that it was combined with
_FIX = (
    "Change the number in place, and clear the gradient: "
    "`w.data -= learning_rate * w.grad`, then `w.grad = 0`"
)


def watch_updates(op: ops.Op, w: Any, number: float) -> None:
    """`op` is about to combine a plain number with `w`, which has a gradient."""
    global _last_warning
    if op not in (ops.sub, ops.add):
        return
    if w._rule is None:
        return _watch_leaf(w, number)
    if w._rule is not op:
        return
    # So `w` may itself come from an update. Only a node that is used after its `backward` gets
    # this mark, so arithmetic that was done before, as in `x + 1 + 2 + 3`, is not counted.
    count, start = getattr(w._a, "_updates", (1, w._created))
    w._updates = count + 1, start
    if count + 1 == _PATIENCE and start > _last_warning:  # once for all the weights of a loop
        _last_warning = w._created
        warn(
            "this update makes a new Value that remembers the old one, so the graph keeps every "
            f"earlier step and each backward() is slower than the last. {_FIX}"
        )


def _watch_leaf(w: Any, number: float) -> None:
    """A step is the same multiple of each weight's gradient. A weight that is replaced gets one."""
    global _last_step, _last_warning
    (gradient, step), _last_step = _last_step, (w._grad, number)
    if number and step not in (0, number) and isclose(number * gradient, step * w._grad):
        w._dropped_updates = getattr(w, "_dropped_updates", 0) + 1
        if w._dropped_updates == _PATIENCE and w._created > _last_warning:
            _last_warning = next(creation_order)
            warn(f"this update makes a new Value, and leaves the weight as it was. {_FIX}")
