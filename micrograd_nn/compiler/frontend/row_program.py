"""The passes over rows that a traced call needs. They run on what `predict` runs on.

>>> with BatchTape() as tape:
...     x = tape.row_of(np.arange(5.0))
...     mean = tape.sum(x, 5) / 5
...     spread = tape.sum((x - mean) ** 2, 5)
>>> RowProgram(tape, [], [spread], []).sums == list(tape.sums)
True
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.array import objects
from ...engine import Value
from ...graph import view, walks
from ..program import Program
from ..row_map import RowMap
from .batch_tape import BatchTape, Table
from .batched import Batched
from .lowering import Lowering

Array = NDArray[np.float64]


class _Pass(NamedTuple):
    """One pass over the rows, for some sums or else for one returned table."""

    tables: list[tuple[Any, int]]  # each source, with its number of columns
    rows: int
    program: Program
    shared: slice  # of the RowProgram's
    sums: slice


class RowProgram:
    """The sums that `scalars` and `results` need, in as few passes as can be; then the results.

    Its interface is that of `tensors.runner.ArrayProgram`.
    """

    def __init__(
        self, tape: BatchTape, inputs: list[Value], scalars: list[Any], results: list[Batched]
    ) -> None:
        self.shared: list[Value] = []
        self.sums: list[Value] = []
        self._passes: list[_Pass] = []
        known = {*inputs, *tape.sums}
        made = [node for node in tape.nodes if node not in known]

        def add_pass(terms: list[Any], rows: int, sums: list[Value]) -> None:
            own = [x for x in terms if isinstance(x, Value)]
            used = set(walks.upstream(own, lambda x: () if x in known else view.sources(x)))
            read = [table for table in tape.row_tables if not used.isdisjoint(table.columns)]
            read = read or [Table(np.broadcast_to(0.0, rows), [Value(0.0)])]
            lowering = Lowering([x for table in read for x in table.columns])
            lowering.program.outputs = lowering.add(terms, made)
            tables = [(table.source, len(table.columns)) for table in read]
            spans = _append(self.shared, lowering.captured), _append(self.sums, sums)
            self._passes.append(_Pass(tables, rows, lowering.program, *spans))

        def sources(node: Value) -> Sequence[Value]:
            return [tape.sums[node].term] if node in tape.sums else view.sources(node)

        cells = [list(objects(table.cell).flat) for table in results]
        roots = [x for xs in [scalars, *cells] for x in xs if isinstance(x, Value)]
        waits: dict[Value, int] = {}  # for how many passes
        groups: dict[tuple[int, int], list[Value]] = defaultdict(list)
        for node in sorted(walks.upstream(roots, sources), key=view.created):
            waits[node] = max([waits[x] for x in sources(node)], default=0) + (node in tape.sums)
            if node in tape.sums:
                groups[waits[node], tape.sums[node].rows].append(node)
        for (_, rows), nodes in sorted(groups.items()):
            add_pass([tape.sums[node].term for node in nodes], rows, nodes)
        for cell, table in zip(cells, results, strict=True):
            add_pass(cell, len(table), [])

    def compile(self) -> None:
        self.shared, self.sums = [], []  # and with them the graph
        self._maps = [RowMap(x.program, x.sums.stop - x.sums.start) for x in self._passes]

    def bind(self, work: Array, shared: Any, sums: Any) -> tuple[Callable[..., Any], None]:
        bound = [
            (over_rows.bind(own.rows, own.tables), shared[own.shared], sums[own.sums])
            for own, over_rows in zip(self._passes, self._maps, strict=True)
        ]

        def compute(leaves: Sequence[Any]) -> list[Array]:
            results = []
            for run, reads, writes in bound:
                each, work[writes] = run(leaves, work[reads])
                if not len(writes):
                    results.append(each)
            return results

        return compute, None


def _append(items: list[Value], more: list[Value]) -> slice:
    items += more
    return slice(len(items) - len(more), len(items))
