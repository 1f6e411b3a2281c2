"""Kernels that share the parts of a heavy step among threads, by way of one mailbox.

The caller offers the parts, takes what it can itself, and waits only for parts that a
helper has begun. No two parts write to one place, so the result is the same whoever helps.

>>> share("k", mailbox=4096).header
'void @k(ptr %work, ptr %table, i64 %lanes)'
"""

import os

from .builder import Function, Reg
from .tables import kernel, run_steps

PARTS = 8
# The mailbox starts with the address of each part's steps, or 0 once the part has been taken.
WORK, LANES, IN_USE, DONE, STATUS = range(PARTS, PARTS + 5)
DISMISSED, IDLE, WANTED = range(3)  # the helpers' status
_PATIENCE = 300_000  # turns of a loop that only reads
_IDLE_TURNS = 10_000  # each with a system call, so a few milliseconds


def _load(place: Reg) -> Reg:
    return place.f.emit("i64", 1, f"load atomic i64, {place} acquire, align 8")


def _store(place: Reg, x: Reg | int) -> None:
    place.f.lines.append(f"store atomic {place.f.whole(x)}, {place} release, align 8")


def _change(place: Reg, how: str, x: int) -> Reg:
    return place.f.emit("i64", 1, f"atomicrmw {how} {place}, i64 {x} acq_rel")


def _give_way(f: Function) -> None:
    callee = "i32 @SwitchToThread()" if os.name == "nt" else "i32 @sched_yield()"
    f.declarations.add(f"declare {callee}")
    f.emit("i32", 1, f"call {callee}")


def _take_parts(mailbox: Reg, first: Reg) -> None:
    """Each thread starts at a part of its own, and so finds that part's numbers in its cache."""
    f = mailbox.f
    with f.loop(first, first + PARTS) as turns:
        offer = mailbox + (turns.index & (PARTS - 1))
        with f.when(_load(offer).test("ne", 0)):
            steps = _change(offer, "xchg", 0)
            with f.when(steps.test("ne", 0)):
                work = (mailbox + WORK).load(1, "ptr")
                run_steps(work, steps.cast("ptr", "inttoptr"), mailbox[LANES])
                _change(mailbox + DONE, "add", 1)


def share(name: str, mailbox: int) -> Function:
    """Its table is the steps of each part. If another caller has the mailbox, it works alone."""
    f, work, table, lanes = kernel(name, pointer="ptr")
    public = f.whole(mailbox).cast("ptr", "inttoptr")
    private = f.emit("ptr", 1, f"alloca i64, i64 {STATUS}")
    own = _change(public + IN_USE, "xchg", 1).test("eq", 0).select(public, private)
    (own + WORK).store(work)
    (own + LANES).store(lanes)
    _store(own + DONE, 0)
    for part in range(PARTS):
        _store(own + part, table[part])
    _take_parts(own, f.whole(0))
    # Giving way to another process costs milliseconds, so first wait about as long as a part takes.
    with f.repeat(0) as state:
        waiting = _load(own + DONE).test("slt", PARTS)
        with f.when(waiting & state[0].test("sgt", _PATIENCE)):
            _give_way(f)
        state[:] = [state[0] + 1, waiting]
    _store(own + IN_USE, 0)
    f.ret()
    return f


def assist(name: str) -> Function:
    """Take parts until dismissed, or until no call has wanted help for a while."""
    f = Function(name, mailbox="ptr", first="i64")
    mailbox, first = f.args
    with f.repeat(0) as state:
        _take_parts(mailbox, first)
        _give_way(f)
        status = _load(mailbox + STATUS)
        idle = status.test("eq", IDLE).select(state[0] + 1, 0)
        state[:] = [idle, status.test("ne", DISMISSED) & idle.test("slt", _IDLE_TURNS)]
    f.ret()
    return f
