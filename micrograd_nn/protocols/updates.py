"""Warn of the update `w = w - 0.1 * w.grad`, which keeps every earlier step in the graph.

It gives the right numbers, but each `backward` walks one node more, so the time is quadratic.
"""

from typing import Any

from .. import ops
from ..core.origin import warn

_PATIENCE = 3  # such updates in a row. Fewer may be an experiment, and cost nothing
_last_warning = -1  # where in creation order it was given


def watch_updates(op: ops.Op, w: Any) -> None:
    """`op` is about to combine a plain number with `w`, which has a gradient."""
    global _last_warning
    if w._rule is not op or op not in (ops.sub, ops.add):
        return
    # So `w` may itself come from an update. Only a node that is used after its `backward` gets
    # this mark, so arithmetic that was done before, as in `x + 1 + 2 + 3`, is not counted.
    count, start = getattr(w._a, "_updates", (1, w._created))
    w._updates = count + 1, start
    if count + 1 == _PATIENCE and start > _last_warning:  # once for all the weights of a loop
        _last_warning = w._created
        warn(
            "this update makes a new Value that remembers the old one, so the graph keeps every "
            "earlier step and each backward() is slower than the last. Change the number in "
            "place, and clear the gradient: `w.data -= learning_rate * w.grad`, then `w.grad = 0`"
        )
