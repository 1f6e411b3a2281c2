"""The memory and tables with which one caller at a time runs a plan.

>>> from ... import ops
>>> from ..planner import plan_call
>>> from ..program import INPUT, Program
>>> plan = plan_call(Program(1, [(INPUT, ()), (ops.sqrt, (0,))], outputs=[1]))
>>> space = Workspace(plan)
>>> space.work[plan.inputs] = 9.0
>>> space.run()
>>> space.work.item(plan.outputs)
3.0
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph import lookup
from ...ops import Op
from ..llvm import tables
from ..llvm.builder import Kernel
from ..llvm.drivers import Job
from ..llvm.lookups import Fault
from ..llvm.sources import Source
from ..llvm.threads import DISMISSED, OFFER, Offer, share
from . import threads
from .plan import Plan, Step, in_python

Array = NDArray[np.float64]

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_DRIVER = ctypes.CFUNCTYPE(None)  # it takes one pointer; declaring that would slow each call


class Workspace:
    """Fill in `work` and `job`, and call `run`."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.work = plan, plan.memory()
        self._errors: list[BaseException] = []  # raised in a primitive, under machine code
        self._callbacks: dict[Kernel, Any] = {}
        self.job = Job(tile=plan.tile, inputs=plan.inputs, outputs=plan.outputs)
        lists = "shared", "steps", "update", "parts"
        self._steps = {name: self._written(getattr(plan, name)) for name in lists}
        for name, array in [("work", self.work), *self._steps.items()]:
            setattr(self.job, name, array.ctypes.data)
        if plan.job is not None:
            self.work.view(np.int64)[plan.job] = ctypes.addressof(self.job)
        self._start = partial(_DRIVER(plan.code[plan.driver].address), ctypes.byref(self.job))

    @property
    def run(self) -> Callable[[], None]:
        """Where nothing can go wrong, this is the machine code itself."""
        plan = self.plan
        is_plain = plan.mailbox is None and plan.fault is None and not plan.calls_python
        return self._start if is_plain else self._run_checked

    def read_from(self, arrays: Sequence[Array], columns: int) -> None:
        """Take the inputs from these. It is the one check between a caller and raw memory.

        The caller keeps the arrays alive while it runs the plan.
        """
        table = tables.Table()
        for array in arrays:
            if not (array.dtype == np.float64 and array.flags.aligned and array.ndim == 2):
                raise ValueError("compiled code needs tables of float64")
            steps = (stride // array.itemsize for stride in array.strides)
            table.add(Source(array.ctypes.data, array.shape[1], *steps))
        if len(set(map(len, arrays))) != 1 or sum(array.shape[1] for array in arrays) != columns:
            raise ValueError(f"this code needs tables of one length, with {columns} columns in all")
        self._sources = np.array(table.numbers(), np.int64)
        self.job.sources = self._sources.ctypes.data

    def _run_checked(self) -> None:
        if self.plan.mailbox is None:
            self._start()
        else:
            self._run_with_workers(self.work[self.plan.mailbox :].view(np.int64))
        for offset in self.plan.replicas:
            if self.plan.fault is not None and self.work[offset + self.plan.fault]:
                cells = self.work[offset + self.plan.fault :][: tables.size(Fault)]
                fault, cells[:] = Fault(*cells.tolist()), 0.0
                self._errors.append(lookup.bad_index(fault.index, int(fault.length)))
        if self._errors:
            first, self._errors[:] = self._errors[0], []
            raise first

    def _run_with_workers(self, mailbox: NDArray[np.int64]) -> None:
        def assist(number: int) -> None:  # through `self`, it keeps the memory alive
            address = self.plan.code[self.plan.assist].address
            _KERNEL(address)(self.work.ctypes.data, mailbox.ctypes.data, number)

        mailbox[OFFER] = 0
        threads.team.run(self._start, assist, partial(mailbox.put, OFFER, DISMISSED))

    def _written(self, steps: list[Step]) -> NDArray[np.int64]:
        return np.array([*chain.from_iterable(map(self._entry, steps)), 0], np.int64)

    def _entry(self, step: Step) -> list[int]:
        kernel, table = step
        if kernel[0] is share:
            parts = list(map(self._entry, table))
            starts = accumulate(map(len, parts[:-1]), initial=tables.size(Offer) + 2 * len(parts))
            slots = [x for start in starts for x in (0, start)]
            table = [*Offer(self.plan.mailbox, len(parts)), *slots, *chain.from_iterable(parts)]
        return [self._address(kernel), len(table) + 2, *table]

    def _address(self, kernel: Kernel) -> int:
        if kernel[0] is not in_python:
            return self.plan.code[kernel].address
        if kernel not in self._callbacks:
            self._callbacks[kernel] = _KERNEL(partial(_call, self.work, self._errors, *kernel[1:3]))
        return ctypes.cast(self._callbacks[kernel], ctypes.c_void_p).value or 0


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
