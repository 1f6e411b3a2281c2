"""Kernels that share the parts of a heavy step among threads.

The caller offers the parts, takes what it can itself, and waits only for parts that a
worker has begun. No two parts write to one place, so the result is the same whoever helps.

>>> share("k").header
'void @k(ptr %work, ptr %table, i64 %lanes)'
"""

import os
from typing import Any, NamedTuple

from .builder import Function, Reg
from .tables import kernel, read, size

# The mailbox, in the work array: the offered table, the rows in flight, and how many are done.
OFFER, LANES, DONE = range(3)
DISMISSED = -1  # in place of an offer
_PATIENCE = 300_000  # turns of a loop that only reads


class Offer(NamedTuple):
    """The head of a shared step's table. For each part, whether it is free and where its own
    step starts come next, and then those steps."""

    mailbox: Any
    parts: Any


def _load(place: Reg) -> Reg:
    return place.f.emit("i64", 1, f"load atomic i64, {place} acquire, align 8")


def _store(place: Reg, x: Any) -> None:
    place.f.lines.append(f"store atomic {place.f.whole(x)}, {place} release, align 8")


def _change(place: Reg, how: str, x: int) -> Reg:
    return place.f.emit("i64", 1, f"atomicrmw {how} {place}, i64 {x} acq_rel")


def _give_way(f: Function) -> None:
    callee = "i32 @SwitchToThread()" if os.name == "nt" else "i32 @sched_yield()"
    f.declarations.add(f"declare {callee}")
    f.emit("i32", 1, f"call {callee}")


def _take_parts(f: Function, work: Reg, table: Reg, mailbox: Reg, first: Reg) -> None:
    """Each thread starts at a part of its own, and so finds that part's numbers in its cache."""
    count = read(Offer, table).parts
    with f.loop(first, first + count) as turns:
        free = table + size(Offer) + (turns.index - turns.index / count * count) * 2
        with f.when(_load(free).test("ne", 0)), f.when(_change(free, "xchg", 0).test("ne", 0)):
            step = table + free[1]
            f.call(step.load(1, "ptr").name, work, step + 2, mailbox[LANES])
            _change(mailbox + DONE, "add", 1)


def share(name: str) -> Function:
    f, work, table, lanes = kernel(name, pointer="ptr")
    offer = read(Offer, table)
    mailbox = work + offer.mailbox
    _store(mailbox + LANES, lanes)
    _store(mailbox + DONE, 0)
    with f.loop(0, offer.parts) as parts:
        _store(table + size(Offer) + parts.index * 2, 1)
    _store(mailbox + OFFER, table.cast("i64", "ptrtoint"))
    _take_parts(f, work, table, mailbox, f.whole(0))
    # Giving way to another process costs milliseconds, so first wait about as long as a part takes.
    with f.repeat(0) as state:
        waiting = _load(mailbox + DONE).test("slt", offer.parts)
        with f.when(waiting & state[0].test("sgt", _PATIENCE)):
            _give_way(f)
        state[:] = [state[0] + 1, waiting]
    f.ret()
    return f


def assist(name: str, threads: int) -> Function:
    """Take parts until dismissed. The arguments are work, the mailbox and this worker's number."""
    f, work, mailbox, number = kernel(name, pointer="ptr")
    with f.repeat() as state:
        offer = _load(mailbox + OFFER)
        state.append(offer.test("ne", DISMISSED))
        with f.when(state[0] & offer.test("ne", 0)):
            table = offer.cast("ptr", "inttoptr")
            _take_parts(f, work, table, mailbox, read(Offer, table).parts * number / threads)
        _give_way(f)
    f.ret()
    return f
