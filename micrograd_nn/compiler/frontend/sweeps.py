"""The passes over rows that a traced call needs. They run on what `predict` runs on.

>>> with BatchTape() as tape:
...     x = tape.row_of(np.arange(5.0))
...     mean = tape.sum(x, 5) / 5
...     spread = tape.sum((x - mean) ** 2, 5)
>>> [len(sweep.sums) for sweep in sweeps(tape, [], [spread], [])[0]]
[1, 1]
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.array import objects
from ...engine import Value
from ...graph import view, walks
from ..program import Program
from ..runtime.row_map import RowMap
from .batch_tape import BatchTape, Table
from .batched import Batched
from .lowering import Lowering

Array = NDArray[np.float64]


class Placed(NamedTuple):
    """A sweep that reads and writes by position among a call's inputs and captured Values."""

    sources: list[Any]
    over_rows: RowMap
    shared: NDArray[np.intp]
    sums: NDArray[np.intp]

    def run(self, work: Array, addresses: Any, leaves: Sequence[Any]) -> tuple[Array, Array]:
        sources = (leaves[x] if isinstance(x, int) else x for x in self.sources)
        tables = [_aligned(np.asarray(x, float)).reshape(len(x), -1) for x in sources]
        return self.over_rows(tables, work[addresses[self.shared]])

    def add_up(self, work: Array, addresses: Any, leaves: Sequence[Any]) -> None:
        work[addresses[self.sums]] = self.run(work, addresses, leaves)[1]


def _aligned(array: Array) -> Array:
    return array if array.flags.aligned else array.copy()


class Sweep(NamedTuple):
    """One pass, for some sums or else for one returned table."""

    sources: list[Any]
    program: Program
    shared: list[Value]
    sums: list[Value]

    def placed(self, position: dict[Value, int]) -> Placed:
        places = (np.array([position[x] for x in xs], np.intp) for xs in (self.shared, self.sums))
        return Placed(self.sources, RowMap(self.program, len(self.sums)), *places)


def sweeps(
    tape: BatchTape, inputs: list[Value], outputs: list[Any], tables: list[Batched]
) -> tuple[list[Sweep], list[Sweep]]:
    """The sums that the outputs and tables need, in as few passes as can be; then the tables."""
    if not tape.row_tables:
        return [], []
    known = {*inputs, *tape.sums}
    made = [node for node in tape.nodes if node not in known]

    def sweep(terms: list[Any], rows: int, sums: list[Value]) -> Sweep:
        own = [x for x in terms if isinstance(x, Value)]
        used = set(walks.upstream(own, lambda node: () if node in known else view.sources(node)))
        read = [table for table in tape.row_tables if not used.isdisjoint(table.columns)]
        read = read or [Table(np.broadcast_to(0.0, rows), [Value(0.0)])]
        lowering = Lowering([x for table in read for x in table.columns])
        lowering.program.outputs = lowering.add(terms, made)
        return Sweep([table.source for table in read], lowering.program, lowering.captured, sums)

    def sources(node: Value) -> Sequence[Value]:
        return [tape.sums[node].term] if node in tape.sums else view.sources(node)

    cells = [list(objects(table.cell).flat) for table in tables]
    roots = [x for xs in [outputs, *cells] for x in xs if isinstance(x, Value)]
    waits: dict[Value, int] = {}  # for how many passes
    groups: dict[tuple[int, int], list[Value]] = defaultdict(list)
    for node in sorted(walks.upstream(roots, sources), key=view.birth):
        waits[node] = max([waits[x] for x in sources(node)], default=0) + (node in tape.sums)
        if node in tape.sums:
            groups[waits[node], tape.sums[node].rows].append(node)
    passes = [
        sweep([tape.sums[node].term for node in nodes], rows, nodes)
        for (_, rows), nodes in sorted(groups.items())
    ]
    return passes, [sweep(cell, len(table), []) for cell, table in zip(cells, tables, strict=True)]
