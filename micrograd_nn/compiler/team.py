"""Share the parts of a heavy step among a few threads.

The caller offers the parts, takes what it can itself, and waits only for parts that a
helper has begun. No two parts write to one place, so the result is the same whoever helps.

>>> split(list("abcde"), cost=HEAVY, multiple=2)
[['a', 'b'], ['c', 'd'], ['e']]
"""

import os
from functools import cache
from typing import Any

from .ir import Function, Reg
from .kernels import start

HEAVY = 500_000  # multiplications, about 25 microseconds: far more than a hand-over costs
MAX_THREADS = 4
_PARTS = 8

# The mailbox, in the work array: the offered table, the rows in flight, and how many are done.
OFFER, LANES, DONE = range(3)
DISMISSED = -1  # in place of an offer


@cache
def size() -> int:
    """How many threads may work at once. joblib and Dask set OMP_NUM_THREADS for their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MAX_THREADS, int(asked) if asked.isdecimal() else MAX_THREADS))


def split(items: Any, cost: int, multiple: int) -> list[Any]:
    """Runs of items, each a multiple long. There is only one unless sharing pays."""
    parts = _PARTS if cost >= HEAVY and size() > 1 else 1
    length = -(-len(items) // (parts * multiple)) * multiple
    return [items[i : i + length] for i in range(0, len(items), length)]


def _read(place: Reg) -> Reg:
    return place.f.emit("i64", 1, f"load atomic i64, {place} acquire, align 8")


def _write(place: Reg, x: Any) -> None:
    place.f.lines.append(f"store atomic {place.f.whole(x)}, {place} release, align 8")


def _change(place: Reg, how: str, x: int) -> Reg:
    return place.f.emit("i64", 1, f"atomicrmw {how} {place}, i64 {x} acq_rel")


def _give_way(f: Function) -> None:
    callee = "i32 @SwitchToThread()" if os.name == "nt" else "i32 @sched_yield()"
    f.declarations.add(f"declare {callee}")
    f.emit("i32", 1, f"call {callee}")


def _take_parts(f: Function, work: Reg, table: Reg, mailbox: Reg, first: Reg) -> None:
    """Each thread starts at a part of its own, and so finds that part's numbers in its cache."""
    count = table[1]
    with f.loop(first, first + count) as turns:
        entry = table + 2 + (turns.index - turns.index / count * count) * 2
        with f.when(_read(entry).test("ne", 0)), f.when(_change(entry, "xchg", 0).test("ne", 0)):
            step = table + entry[1]
            f.call(step.load(1, "ptr").name, work, step + 2, mailbox[LANES])
            _change(mailbox + DONE, "add", 1)


def share(name: str) -> Function:
    """Table: mailbox, count, then (is free, where it starts) for each part, then the parts."""
    f, work, table, lanes = start(name, pointer="ptr")
    mailbox, count = work + table[0], table[1]
    _write(mailbox + LANES, lanes)
    _write(mailbox + DONE, 0)
    with f.loop(0, count) as parts:
        _write(table + 2 + parts.index * 2, 1)
    _write(mailbox + OFFER, table.cast("i64", "ptrtoint"))
    _take_parts(f, work, table, mailbox, f.whole(0))
    with f.repeat() as state:
        state.append(_read(mailbox + DONE).test("slt", count))
        with f.when(state[0]):
            _give_way(f)
    f.ret()
    return f


def assist(name: str, threads: int) -> Function:
    """Take parts until dismissed. The arguments are work, the mailbox and this helper's number."""
    f, work, mailbox, number = start(name, pointer="ptr")
    with f.repeat() as state:
        offer = _read(mailbox + OFFER)
        state.append(offer.test("ne", DISMISSED))
        with f.when(state[0] & offer.test("ne", 0)):
            table = offer.cast("ptr", "inttoptr")
            _take_parts(f, work, table, mailbox, table[1] * number / threads)
        _give_way(f)
    f.ret()
    return f
