"""How many threads may work at once, and how to cut work into parts for them.

>>> split(range(5), parts=3, multiple=2)
[range(0, 2), range(2, 4), range(4, 5)]
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

MAX_THREADS = 4


@cache
def count() -> int:
    """joblib and Dask set OMP_NUM_THREADS for their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MAX_THREADS, int(asked) if asked.isdecimal() else MAX_THREADS))


def split(items: Any, parts: int, multiple: int) -> list[Any]:
    """At most so many runs of the items, each but the last a multiple long."""
    length = -(-len(items) // (parts * multiple)) * multiple
    return [items[i : i + length] for i in range(0, len(items), length)]


def each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The function of each item: the first on this thread, and each other on one of its own."""
    if len(items) == 1:
        return [function(items[0])]
    from concurrent.futures import ThreadPoolExecutor  # it is slow to import

    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = pool.map(function, items[1:])
        return [function(items[0]), *others]
