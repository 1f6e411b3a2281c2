"""A plan says where each number lies in one array of float64s, and which kernels fill it in.

>>> plan = Plan()
>>> plan.reserve(3, fill=1.5), plan.reserve(2)
(0, 8)
>>> plan.memory()[:4]
array([1.5, 1.5, 1.5, 0. ])
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..llvm import machine
from ..llvm.builder import Kernel
from ..llvm.threads import assist, share
from . import threads

LINE = 8  # float64s in a cache line, and in the widest vector
HEAVY = 500_000  # multiplications, about 25 microseconds: far more than a hand-over costs
_PARTS = 8


class Step(NamedTuple):
    kernel: Kernel
    table: Sequence[Any]  # for the kernel `share`, the steps that are its parts


def in_python(*_: Any) -> Any:
    """Marks the kernel (in_python, op, arity, width): `across_rows` by a primitive's own Python."""


def padded(count: int, multiple: int = LINE) -> int:
    return -(-count // multiple) * multiple


class Plan:
    def __init__(self, tile: int = 1, threaded: bool = False) -> None:
        self.width = machine.host().width
        self.tile = tile  # rows in flight at once
        self.threaded = threaded and threads.count() > 1  # whether threads may share a step
        self.size = 0
        self.fills: list[tuple[int, int, Any]] = []
        self.inputs = self.outputs = 0  # where the first lies; the others follow `tile` apart
        self.captured: NDArray[np.intp] = np.zeros(0, np.intp)  # where each lies
        self.sums = self.captured  # where each sum over rows lies
        self.mailbox: int | None = None  # there is one if threads share any step
        self.fault: int | None = None  # there is one if an index can be bad
        self.shared: list[Step] = []  # these four are described in `drivers.Job`
        self.steps: list[Step] = []
        self.update: list[Step] = []
        self.parts: list[Step] = []
        self.replicas = [0]  # where each copy of the memory starts, for threads that share out rows
        self.job: int | None = None  # where they find the Job

    def reserve(self, count: int, fill: Any = None, align: int = LINE) -> int:
        """Room for `count` numbers, which start as `fill` or else as 0."""
        start = padded(self.size, align)
        self.size = start + count
        if fill is not None:
            self.fills.append((start, count, fill))
        return start

    def split(self, items: Any, cost: int, multiple: int) -> list[Any]:
        """Runs of items for `together`. There is only one unless sharing pays."""
        return threads.split(items, _PARTS if self.threaded and cost >= HEAVY else 1, multiple)

    def together(self, parts: list[Step]) -> Step:
        """One step made of parts that may run at the same time."""
        if len(parts) == 1:
            return parts[0]
        if self.mailbox is None:
            self.mailbox = self.reserve(LINE)
        return Step((share,), parts)

    def memory(self) -> NDArray[np.float64]:
        block = np.zeros(
            self.replicas[-1] + self.size + 2 * LINE
        )  # a last vector may be read past its end
        work = block[-(block.ctypes.data // 8) % LINE :]
        for offset, (start, count, fill) in product(self.replicas, self.fills):
            work[offset + start :][:count] = fill
        return work

    def compile(self, driver: Kernel) -> None:
        steps = self.shared + self.steps + self.update + self.parts
        steps += [part for step in steps if step.kernel[0] is share for part in step.table]
        kernels = [step.kernel for step in steps if step.kernel[0] is not in_python]
        self.calls_python = len(kernels) < len(steps)
        self.driver, self.assist = driver, (assist, threads.count())
        self.code = machine.load([driver, *kernels, *[self.assist] * (self.mailbox is not None)])
