"""Check the arguments of networks and layers, and put each in one form.

>>> check_widths(2, (3, 1)), [x.label for x in as_row((5, 7))]
([2, 3, 1], ['x1', 'x2'])
"""

import random
from collections.abc import Iterable, Mapping, Set
from itertools import pairwise
from numbers import Integral
from typing import Any

from . import columns
from .engine import Value

MAX_WEIGHTS = 10_000_000  # as Values, these take some gigabytes

Seed = int | random.Random | None


class Checked(list[Value]):
    """A row that a layer has put through `as_row`, so that each of its neurons need not."""

    __slots__ = ()


def as_row(x: Any, reader: Any = None) -> list[Value]:
    """One input or several as a list of Values. Plain numbers become x1, x2..."""
    if type(x) is list:
        for v in x:
            if type(v) is not Value:
                break
        else:
            return x
    elif type(x) in (float, Value):
        x = [x]
    elif isinstance(x, (Mapping, Set)) or hasattr(type(x), "columns"):
        raise TypeError(f"a network takes one row, in order; for many, use predict: {x!r:.60}")
    else:
        columns.check_order(columns.row_labels(x), reader)
        x = list(x) if isinstance(x, Iterable) and getattr(x, "ndim", True) else [x]
    try:
        return [v if isinstance(v, Value) else Value(v, label=f"x{i}") for i, v in enumerate(x, 1)]
    except TypeError as error:
        raise TypeError(f"a network takes one row; for many, use predict ({error})") from None


def check_widths(nin: Any, nouts: Any) -> list[int]:
    """The width of the input and of each layer, for a network that is not too large."""
    if not (isinstance(nouts, Iterable) and (given := list(nouts))):
        raise ValueError(f"nouts must list the layers' widths, such as [16, 1]; got {nouts!r}")
    widths = [positive(nin, "nin"), *(positive(n, "nout") for n in given)]
    check_count(sum((a + 1) * b for a, b in pairwise(widths)))
    return widths


def check_count(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise ValueError(f"this network would have {count:,} weights; the limit is {MAX_WEIGHTS:,}")


def positive(count: Any, name: str) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{name} must be an integer of at least 1, got {count!r}")
    return int(count)


def generator(seed: Seed) -> Any:
    """The source of weights. With no seed it is `random` itself, so `random.seed` applies."""
    if seed is None:
        return random
    return random.Random(int(seed)) if isinstance(seed, Integral) else seed
