"""Arrays of comparisons. A trace holds them as nodes, and they must still act as NumPy's booleans.

NumPy itself is asked, on plain numbers, whether a call is allowed and whether it gives booleans.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import containers
from ..engine import Value
from ..graph import view
from ..protocols import is_truth
from .array import Array


def is_mask(x: Any) -> bool:
    """Whether it holds only the results of comparisons."""
    given = np.asarray(x)
    return given.dtype == bool or (given.size > 0 and all(map(is_truth, given.flat)))


def is_recorded_mask(x: Any) -> bool:
    return isinstance(x, (Value, Array)) and is_mask(x)


def gives_booleans(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether NumPy gives booleans for these arguments. If it refuses them, so does this."""
    args, kwargs = containers.mapped(_plain, (args, kwargs))
    with np.errstate(all="ignore"):
        return getattr(function(*args, **kwargs), "dtype", None) == np.dtype(bool)


def _plain(x: Any) -> Any:
    if not isinstance(x, (Value, np.ndarray)) or (items := np.array(x)).dtype != object:
        return x.copy() if isinstance(x, np.ndarray) else x  # the call may write to it
    return np.reshape(view.plain(items.flat), items.shape).astype(bool if is_mask(x) else float)


def cast(x: Any, boolean: bool) -> Any:
    """Values as comparisons or as numbers, with new nodes only if they are not that already."""
    if not isinstance(x, (Value, Array)):
        return x
    if boolean:
        return x if is_mask(x) else x != 0
    return x * 1.0 if any(map(is_truth, np.asarray(x).flat)) else x
