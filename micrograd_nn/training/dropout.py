"""The random numbers of dropout, which are the same on plain Values and in machine code.

A row's own number is a hash of the count of rows trained on. Each unit multiplies it by a random
odd constant and keeps the fraction, at a tenth of the cost of a hash for each.

>>> with training_row(count=7.0, key=0.0):
...     Masks().draw(2, seed=None) != Masks().draw(2, seed=None)
True
>>> Masks().draw(2, seed=None) is None
True
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from itertools import count as count_from
from itertools import islice
from typing import Any

from ..graph.tape import TraceError, is_tracing
from ..special import floor, uniform
from .randomness import fresh_seed

_TURNS = 2**24  # in one row, more than a graph can have nodes
_GRAIN = 2.0**26  # two numbers of 26 bits have an exact product, however it is computed


# The count of rows before it, the fit's own random number, and a count of the row's draws.
# A named tuple's generated constructor would count as the user's code in a trace.
_Row = tuple[Any, Any, Iterator[int]]
_current: ContextVar[_Row | None] = ContextVar("the row that is being trained on", default=None)


@contextmanager
def _within(row: _Row | None) -> Iterator[None]:
    token = _current.set(row)
    try:
        yield
    finally:
        _current.reset(token)


def training_row(count: Any, key: Any) -> AbstractContextManager[None]:
    return _within((count, key, count_from()))


def is_dropping() -> bool:
    return _current.get() is not None


def dropping(on: bool) -> AbstractContextManager[None]:
    """Turn dropout on or off by hand."""
    if bool(on) == is_dropping():
        return nullcontext()
    if not on:
        return _within(None)
    if is_tracing():
        raise TraceError(
            "Dropout with training=True draws random numbers, which only fit compiles."
        )
    return training_row(None, float(fresh_seed()))


class Masks:
    """One layer's random numbers. Outside a fit, a seeded layer counts the rows itself."""

    _guarded = ()  # a trace cannot draw by hand, so it never reads the count
    rows_by_hand = 0

    def draw(self, units: int, seed: int | None) -> list[Any] | None:
        """A number in [0, 1) for each unit, or None unless a row is being trained on."""
        if (row := _current.get()) is None:
            return None
        count, key, turns = row
        if seed is None:
            counter, first = key if count is None else count + key, 0
        else:
            if count is None:
                count = self.rows_by_hand = self.rows_by_hand + 1
            counter, first = count, (seed % 2**28 + 1) * _TURNS
        own = floor(uniform(counter, float(first)) * _GRAIN) / _GRAIN
        products = [own * _multiplier(first + turn) for turn in islice(turns, units)]
        return [x - floor(x) for x in products]


@lru_cache(maxsize=2**14)
def _multiplier(turn: int) -> float:
    return float(int(uniform(float(turn), _GRAIN + 1) * _GRAIN) | 1)
