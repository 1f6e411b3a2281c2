"""How many threads may work at once, how to cut work into parts for them, and when to work alone.

>>> split(range(5), parts=3, multiple=2)
[range(0, 2), range(2, 4), range(4, 5)]
"""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from time import perf_counter, process_time
from typing import Any

from ..llvm import machine
from ..llvm.threads import DISMISSED, IDLE, PARTS, STATUS, WANTED, assist

MAX_THREADS = 4
_TELLING = 0.03  # seconds; a process's time is counted in ticks, so a shorter run shows nothing
_LONGEST_REST = 16  # times the length of a run that was short of cores
_ASSIST = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)

mailbox = (ctypes.c_int64 * (STATUS + 1))()


@cache
def count() -> int:
    """joblib and Dask set OMP_NUM_THREADS for their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MAX_THREADS, int(asked) if asked.isdecimal() else MAX_THREADS))


def _help(first_part: int) -> None:
    code = machine.load([(assist,)])[assist,]
    _ASSIST(code.address)(mailbox, first_part)


class Team:
    """Runs work with as many helper threads as have lately had a core each.

    Threads that share a step wait for each other, so one that loses its core holds up the rest.
    Starting a thread takes as long as a step, so helpers wait a moment for the next call.
    """

    def __init__(self) -> None:
        self._helpers: list[threading.Thread] = []
        self._lock = threading.RLock()
        self._cores, self._until = 1, 0.0  # how many were free, and how long to go by that
        self._rest = 1.0  # it grows each time that the machine proves to be busy still
        self._began = self._used = 0.0  # the clocks, when the helpers were last judged

    def run(self, work: Callable[[], None]) -> None:
        """Only one caller at a time has the helpers."""
        if not self._lock.acquire(blocking=False):
            return work()
        try:
            size = min(count(), self._cores) if perf_counter() < self._until else count()
            mailbox[STATUS] = WANTED
            if [x.is_alive() for x in self._helpers] != [True] * (size - 1):
                self._hire(size)
            work()
            if self._helpers and (took := perf_counter() - self._began) > _TELLING:
                self._judge(size, took)
        finally:
            mailbox[STATUS] = IDLE
            self._lock.release()

    def _hire(self, size: int) -> None:
        self.dismiss()
        mailbox[STATUS] = WANTED
        for i in range(1, size):
            helper = threading.Thread(target=_help, args=[PARTS * i // size], daemon=True)
            helper.start()
            self._helpers.append(helper)
        self._began, self._used = perf_counter(), process_time()

    def _judge(self, size: int, took: float) -> None:
        cores = max(1, int((process_time() - self._used) / took + 0.25))
        self._began, self._used = perf_counter(), process_time()
        if cores < size:
            self._cores, self._until = cores, self._began + (self._rest - 1) * took
            self._rest = min(4 * self._rest, _LONGEST_REST)
        elif size == count():
            self._rest = 1.0

    def dismiss(self) -> None:
        while self._helpers:
            mailbox[STATUS] = DISMISSED
            self._helpers[-1].join(0.01)
            self._helpers = [x for x in self._helpers if x.is_alive()]


team = Team()
atexit.register(team.dismiss)  # before their machine code is freed
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=team.dismiss)


def split(items: Any, parts: int, multiple: int) -> list[Any]:
    """At most so many runs of the items, each but the last a multiple long."""
    length = -(-len(items) // (parts * multiple)) * multiple
    return [items[i : i + length] for i in range(0, len(items), length)]
