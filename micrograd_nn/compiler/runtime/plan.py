"""A plan says where each number lies in one array of float64s, and which kernels fill it in.

>>> plan = Plan()
>>> plan.reserve(3, fill=1.5), plan.reserve(2)
(0, 8)
>>> plan.memory()[:4]
array([1.5, 1.5, 1.5, 0. ])
"""

import ctypes
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..cache import Recent
from ..llvm import drivers, machine
from ..llvm.builder import Kernel
from ..llvm.tables import Table
from ..llvm.threads import PARTS, assist, share
from . import threads

LINE = 8  # float64s in a cache line, and in the widest vector
HEAVY = 500_000  # multiplications, about 25 microseconds: far more than a hand-over costs

Built = TypeVar("Built")
_recent: Recent[Any] = Recent(16)


def cached(key: Hashable, build: Callable[[], Built]) -> Built:
    """Recent plans are kept."""
    built: Built = _recent.get(key := (machine.host(), key)) or _recent.put(key, build())
    return built


class Step(NamedTuple):
    """The kernel finds its `table`, the address of each `inner` list, and then its arrays."""

    kernel: Kernel
    table: Sequence[Any] = ()
    inner: Sequence[list["Step"]] = ()  # steps that the kernel runs
    arrays: Sequence[int] = ()  # places in `Workspace.arrays`


def in_python(*_: Any) -> Any:
    """Marks the kernel (in_python, op, arity, width): `across_rows` by a primitive's own Python."""


def between_calls(*_: Any) -> Any:
    """Marks the kernel (between_calls, bind) of an outermost step that Python takes.

    `bind` gets the Workspace and a function for each inner list. It gives a function, or None.
    """


def every_step(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for inner in step.inner:
            yield from every_step(inner)


def padded(count: int, multiple: int = LINE) -> int:
    return -(-count // multiple) * multiple


class Plan:
    """Its memory goes on from that of `base`, whose steps can therefore be used again."""

    def __init__(self, base: "Plan | None" = None) -> None:
        self.width = machine.host().width
        self.size: int = base.size if base else 0
        self.fills: list[tuple[int, int, Any]] = list(base.fills) if base else []
        self.faults: list[int] = list(base.faults) if base else []  # where a bad index is noted
        self.arrays = 0  # how many NumPy arrays its steps use
        self.steps: list[Step] = []
        self.is_zero_safe = True  # until a scheduler has dropped the checks for 0 * inf
        # These two hold for the part that is being scheduled.
        self.tile = 1  # rows in flight at once
        self.threaded = True  # whether threads may share a step

    def reserve(self, count: int, fill: Any = None, align: int = LINE) -> int:
        """Room for `count` numbers, which start as `fill` or else as 0."""
        start = padded(self.size, align)
        self.size = start + count
        if fill is not None:
            self.fills.append((start, count, fill))
        return start

    def run_of(self, count: int) -> range:
        """Addresses side by side. A last vector may be written past their end."""
        return range(start := self.reserve(padded(count)), start + count)

    def add_arrays(self, count: int) -> range:
        self.arrays += count
        return range(self.arrays - count, self.arrays)

    def replicate(self, start: int, count: int) -> range:
        """Reserve copies of all that lies from `start` on, and give how far on each is."""
        length = padded(self.size - start + LINE)
        offsets = range(length, length * (count + 1), length)
        self.size = start + offsets.stop
        fills = [fill for fill in self.fills if fill[0] >= start]
        self.fills += [(at + x, length, fill) for at, length, fill in fills for x in offsets]
        self.faults += [at + x for at in self.faults if at >= start for x in offsets]
        return offsets

    def spans(self, action: str, *spans: Iterable[int]) -> Step:
        """A step to "copy", "add" or "clear". Each span is a target, a source and a length."""
        table = Table()
        table.add(*spans)
        return Step((drivers.spans, action, self.width), table.numbers())

    def split(self, items: Any, cost: int, multiple: int) -> list[Any]:
        """Runs of items for `together`. There is only one unless sharing pays."""
        pays = self.threaded and cost >= HEAVY and threads.count() > 1
        return threads.split(items, PARTS if pays else 1, multiple)

    def together(self, parts: list[Step]) -> Step:
        """One step made of parts that may run at the same time."""
        if len(parts) == 1:
            return parts[0]
        spread = {i * PARTS // len(parts): [part] for i, part in enumerate(parts)}
        inner = [spread.get(i, []) for i in range(PARTS)]
        return Step((share, ctypes.addressof(threads.mailbox)), inner=inner)

    def memory(self) -> NDArray[np.float64]:
        block = np.zeros(self.size + 2 * LINE)  # a last vector may be read past its end
        work = block[-(block.ctypes.data // 8) % LINE :]
        for start, count, fill in self.fills:
            work[start:][:count] = fill
        return work

    def compile(self) -> None:
        kernels = [step.kernel for step in every_step(self.steps)]
        kernels += [(assist,)] * any(kernel[0] is share for kernel in kernels)
        native = (x for x in kernels if x[0] not in (in_python, between_calls))
        self.code = machine.load([(drivers.entry,), *native])
