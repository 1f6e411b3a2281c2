"""A plan says where each number lives and which kernels to call. A workspace runs one.

>>> plan = Plan()
>>> plan.reserve(3, fill=1.5), plan.reserve(2)
(0, 8)
>>> plan.memory()[:4]
array([1.5, 1.5, 1.5, 0. ])
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ops import Op
from . import machine, team
from .ir import Kernel

Step = tuple[Kernel, Sequence[Any]]  # a kernel and its operands; for `team.share`, its parts
Sums = tuple[list[int], list[int], list[int]]  # targets, a, b: add the rows' a * b to the target

LINE = 8  # float64s in a cache line, and in the widest vector
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_DRIVER = ctypes.CFUNCTYPE(None)  # it takes one pointer; declaring that would slow each call


def python_kernel(*_: Any) -> Any:
    """Marks the step (python_kernel, op, arity, width), which calls a primitive's own Python."""


class Plan:
    """Offsets into one array of float64s, and the steps that fill it in."""

    def __init__(self, width: int = 1, tile: int = 1) -> None:
        self.width, self.tile = width, tile  # rows in a vector, and in flight at once
        self.span = width  # rows in one turn of an elementwise loop
        self.size = 0
        self.mailbox: int | None = None  # there is one if threads share any step
        self.fills: list[tuple[int, int, float]] = []
        self.inputs = self.outputs = 0  # where the first lies; the others follow `tile` apart
        self.captured: NDArray[np.intp] = np.zeros(0, np.intp)  # where each lies
        self.state = 0  # the first so many numbers are all that training changes
        self.arrays: list[int] = []  # of gradients, weights, and each memory of the optimizer
        self.shared = self.sums = 0  # the optimizer's other numbers; the epoch's loss and metrics
        self.steps: list[Step] = []
        self.update: list[Step] = []
        self.code: dict[Kernel, machine.Code] = {}

    def reserve(self, count: int, fill: float | None = None) -> int:
        """Room for `count` numbers. Anything longer than one starts on a cache line."""
        start = self.size if count == 1 else -(-self.size // LINE) * LINE
        self.size = start + count
        if fill is not None:
            self.fills.append((start, count, fill))
        return start

    def together(self, parts: list[Step]) -> Step:
        """One step made of parts that may run at the same time."""
        if len(parts) == 1:
            return parts[0]
        if self.mailbox is None:
            self.mailbox = self.reserve(LINE)
        return (team.share,), parts

    def memory(self) -> NDArray[np.float64]:
        block = np.zeros(self.size + 2 * LINE)
        work = block[-(block.ctypes.data // 8) % LINE :]
        for start, count, fill in self.fills:
            work[start : start + count] = fill
        return work

    def compile(self, driver: Kernel) -> None:
        steps = self.steps + self.update
        steps += [part for kernel, parts in steps if kernel[0] is team.share for part in parts]
        kernels = [kernel for kernel, _ in steps if kernel[0] is not python_kernel]
        kernels += [(team.assist, team.size())] * (self.mailbox is not None)
        self.code = machine.load([driver, *kernels])
        self.driver = _DRIVER(self.code[driver].address)


class Workspace:
    """Memory and tables for one caller at a time. `job` is its driver's array of arguments."""

    def __init__(self, plan: Plan, fields: Sequence[str]) -> None:
        self.plan, self.work = plan, plan.memory()
        self.errors: list[BaseException] = []  # raised in a primitive, under machine code
        self._callbacks: dict[Kernel, Any] = {}
        self._tables = self._table(plan.steps), self._table(plan.update)
        self._fields = {field: i for i, field in enumerate(fields)}
        self._job = (ctypes.c_int64 * len(fields))()
        self.start: Callable[[], None] = partial(plan.driver, ctypes.byref(self._job))
        table, update = (table.ctypes.data for table in self._tables)
        known = {"work": self.work.ctypes.data, "table": table, "update": update}
        known |= {name: getattr(plan, name) for name in ("tile", "inputs", "outputs", "sums")}
        self.set(**{field: known[field] for field in fields if field in known})

    def set(self, **fields: int) -> None:
        for field, number in fields.items():
            self._job[self._fields[field]] = number

    def get(self, field: str) -> int:
        return int(self._job[self._fields[field]])

    def run(self) -> None:
        if self.plan.mailbox is None:
            self.start()
        else:
            self._run_with_helpers(self.work[self.plan.mailbox :].view(np.int64))
        if self.errors:
            raise self.errors.pop()

    def _run_with_helpers(self, mailbox: NDArray[np.int64]) -> None:
        def assist(number: int) -> None:  # through `self`, it keeps the memory alive
            address = self.plan.code[team.assist, team.size()].address
            _KERNEL(address)(self.work.ctypes.data, mailbox.ctypes.data, number)

        helpers = [threading.Thread(target=assist, args=[i]) for i in range(1, team.size())]
        mailbox[team.OFFER] = 0
        try:
            for helper in helpers:
                helper.start()
            self.start()
        finally:
            mailbox[team.OFFER] = team.DISMISSED
        for helper in helpers:
            helper.join()

    def _table(self, steps: list[Step]) -> NDArray[np.int64]:
        return np.array([*chain.from_iterable(starmap(self._entry, steps)), 0], np.int64)

    def _entry(self, kernel: Kernel, operands: Sequence[Any]) -> list[int]:
        if kernel[0] is team.share:
            parts = list(starmap(self._entry, operands))
            starts = accumulate(map(len, parts[:-1]), initial=2 + 2 * len(parts))
            offers = [x for start in starts for x in (0, start)]
            operands = [self.plan.mailbox, len(parts), *offers, *chain.from_iterable(parts)]
        return [self._address(kernel), len(operands) + 2, *operands]

    def _address(self, kernel: Kernel) -> int:
        if kernel[0] is not python_kernel:
            return self.plan.code[kernel].address
        if kernel not in self._callbacks:
            self._callbacks[kernel] = _KERNEL(partial(_call, self.work, self.errors, *kernel[1:]))
        return ctypes.cast(self._callbacks[kernel], ctypes.c_void_p).value or 0


def _call(
    work: Any, errors: list[BaseException], op: Op, arity: int, width: int, *call: int
) -> None:
    """Do in Python what `kernels.elementwise` does in machine code."""
    _, address, lanes = call
    try:
        table = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
        for i in range(1, 1 if errors else table[0], arity + 1):
            result, *operands = table[i : i + arity + 1]
            for row in range(lanes if width > 1 else 1):
                work[result + row] = op.forward(*[work.item(x + row) for x in operands])
    except BaseException as error:  # it cannot travel through machine code
        errors.append(error)
