"""The memory and tables with which one caller at a time runs a plan.

>>> plan = Plan()
>>> plan.steps = [plan.spans("add", [plan.reserve(2, 1.0), plan.reserve(2, [2.0, 3.0]), 2])]
>>> plan.compile()
>>> (space := Workspace(plan)).run()
>>> space.work[:2]
array([3., 4.])
"""

import ctypes
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph import lookup
from ...ops import Op
from ..llvm import drivers, tables
from ..llvm.builder import Kernel
from ..llvm.lookups import Fault
from ..llvm.threads import share
from . import threads
from .plan import Plan, Step, between_calls, every_step, in_python

Array = NDArray[np.float64]

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_ENTRY = ctypes.CFUNCTYPE(None)  # it takes one pointer; declaring that would slow each call


class Workspace:
    """Fill in `work` and `arrays`, and call `run`. Machine code trusts the arrays' layout.

    Steps that follow each other are one call of machine code. If that is the whole plan and
    nothing can go wrong in it, `run` is the machine code itself.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.work = plan, plan.memory()
        self.arrays: list[Any] = [None] * plan.arrays
        self._errors: list[BaseException] = []  # raised in a primitive, under machine code
        self._callbacks: dict[Kernel, Any] = {}
        self._written: dict[int, tuple[list[Step], Any]] = {}  # by the id of each list of steps
        pending, calls = list[Step](), list[Callable[[], Any]]()
        for step in plan.steps:
            if step.kernel[0] is not between_calls:
                pending.append(step)
            elif call := step.kernel[1](self, *map(self._native, step.inner)):
                calls += [self._native(pending)] * bool(pending) + [call]
                pending = []
        self.run = self._native(pending) if pending else _nothing
        if calls:
            self.run = partial(_in_turn, [*calls, self.run])

    def job(self, address: int) -> drivers.Job:
        return drivers.Job.from_buffer(self.work[address:].data)

    def _native(self, steps: list[Step]) -> Callable[[], None]:
        call = (ctypes.c_int64 * 2)(self.work.ctypes.data, self._address_of(steps))
        run = partial(_ENTRY(self.plan.code[drivers.entry,].address), ctypes.byref(call))
        vars(run)["kept"] = self.plan, self.work, self.arrays, self._callbacks, self._written
        kinds = {step.kernel[0] for step in every_step(steps)}
        if share in kinds:
            run = partial(threads.team.run, run)
        if self.plan.faults or in_python in kinds:
            run = partial(_checked, run, self.work, self.plan.faults, self._errors)
        return run

    def _address_of(self, steps: list[Step]) -> int:
        if id(steps) not in self._written:
            numbers = np.array([*chain.from_iterable(map(self._record, steps)), 0], np.int64)
            self._written[id(steps)] = steps, numbers
        return int(self._written[id(steps)][1].ctypes.data)

    def _record(self, step: Step) -> list[int]:
        table = [*step.table, *map(self._address_of, step.inner)]
        table += [id(self.arrays), *step.arrays] if step.arrays else []
        return [self._code(step.kernel), len(table) + 2, *table]

    def _code(self, kernel: Kernel) -> int:
        if kernel[0] is not in_python:
            return self.plan.code[kernel].address
        if kernel not in self._callbacks:
            self._callbacks[kernel] = _KERNEL(partial(_call, self.work, self._errors, *kernel[1:3]))
        return ctypes.cast(self._callbacks[kernel], ctypes.c_void_p).value or 0


def _nothing() -> None:
    pass


def _in_turn(calls: list[Callable[[], Any]]) -> None:
    with np.errstate(all="ignore"):  # machine code gives no warnings either
        for call in calls:
            call()


def _checked(
    run: Callable[[], None], work: Array, faults: list[int], errors: list[BaseException]
) -> None:
    run()
    for address in filter(work.item, faults):
        cells = work[address:][: tables.size(Fault)]
        fault, cells[:] = Fault(*cells.tolist()), 0.0
        errors.append(lookup.bad_index(fault.index, int(fault.length)))
    if errors:
        first, errors[:] = errors[0], []
        raise first


def _call(work: Any, errors: list[BaseException], op: Op, arity: int, *call: int) -> None:
    """Do in Python what `across_rows` does in machine code."""
    _, address, lanes = call
    try:
        table = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
        for i in range(table[0], 0 if errors else table[1], 1 + arity):
            result, *operands = table[i : i + 1 + arity]
            for row in range(lanes):
                work[result + row] = op.forward(*[work.item(x + row) for x in operands])
    except BaseException as error:  # it cannot travel through machine code
        errors.append(error)
