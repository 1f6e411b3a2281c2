"""How many threads may work at once, how to cut work into parts for them, and when to work alone.

>>> split(range(5), parts=3, multiple=2)
[range(0, 2), range(2, 4), range(4, 5)]
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from time import perf_counter, process_time
from typing import Any

MAX_THREADS = 4
_TELLING = 0.03  # seconds; a process's time is counted in ticks, so a shorter run shows nothing
_LONGEST_REST = 16  # times the length of a run that was short of cores


@cache
def count() -> int:
    """joblib and Dask set OMP_NUM_THREADS for their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MAX_THREADS, int(asked) if asked.isdecimal() else MAX_THREADS))


class Team:
    """Runs work with as many helper threads as have lately had a core each.

    Threads that share a step wait for each other, so one that loses its core holds up the rest.
    """

    def __init__(self) -> None:
        self._cores, self._until = 1, 0.0  # how many were free, and how long to go by that
        self._rest = 1.0  # it grows each time that the machine proves to be busy still

    def run(
        self, work: Callable[[], None], assist: Callable[[int], None], dismiss: Callable[[], None]
    ) -> None:
        """Call `work` here, and `assist` on each helper with its number, until `dismiss`."""
        size = min(count(), self._cores) if perf_counter() < self._until else count()
        helpers = [threading.Thread(target=assist, args=[i]) for i in range(1, size)]
        try:
            for helper in helpers:
                helper.start()
            began, used = perf_counter(), process_time()
            work()
            took, used = perf_counter() - began, process_time() - used
        finally:
            dismiss()
        for helper in helpers:
            helper.join()
        if took > _TELLING and (cores := max(1, int(used / took + 0.25))) < size:
            self._cores, self._until = cores, perf_counter() + (self._rest - 1) * took
            self._rest = min(4 * self._rest, _LONGEST_REST)
        elif took > _TELLING and size == count():
            self._rest = 1.0


team = Team()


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
