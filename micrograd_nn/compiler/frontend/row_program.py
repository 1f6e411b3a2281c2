"""The passes over rows that a traced call needs.

>>> with BatchTape() as tape:
...     x = tape.row_of(np.arange(5.0))
...     mean = tape.sum(x, 5) / 5
...     spread = tape.sum((x - mean) ** 2, 5)
>>> RowProgram(tape, [], [spread], []).take_values()[1] == list(tape.sums)
True
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...arrays.array import objects
from ...engine import Value
from ...graph import view, walks
from ..program import Program
from ..row_pass import RowPass
from ..runtime.plan import Plan
from ..runtime.workspace import Workspace
from .batch_tape import BatchTape, Table
from .batched import Batched
from .lowering import Lowering


class _Pass(NamedTuple):
    """One pass over the rows, for some sums or else for one returned table."""

    tables: list[Any]  # each a place among the arguments, or a fixed array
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
        self._shared: list[Value] = []
        self._sums: list[Value] = []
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
            tables = [x if isinstance(x, int) else _table(x, rows) for x, _ in read]
            spans = _append(self._shared, lowering.captured), _append(self._sums, sums)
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

    def take_values(self) -> tuple[list[Value], list[Value]]:
        values, self._shared, self._sums = (self._shared, self._sums), [], []
        return values

    def schedule(
        self, plan: Plan, leaves: Any, shared: list[int], sums: list[int], zero_safe: bool
    ) -> tuple[Callable[..., Any], list[int]]:
        passes = []
        for own in self._passes:
            sources, targets = leaves[shared[own.shared]], sums[own.sums]
            counts = len(own.tables), len(targets)
            passes.append(RowPass(plan, own.program, *counts, zero_safe, sources, own.rows))
            leaves[targets] = passes[-1].sums
        return partial(self._bind, passes), [x for own in passes for x in own.checks]

    def _bind(self, passes: list[RowPass], space: Workspace, results: list[Any]) -> Any:
        pairs, nothing = list(zip(self._passes, passes, strict=True)), list(space.arrays)

        def run(leaves: Sequence[Any]) -> None:
            results.clear()
            for own, over_rows in pairs:
                tables = [_table(leaves[x], own.rows) if type(x) is int else x for x in own.tables]
                if (each := over_rows.give(space, tables)).shape[1]:
                    results.append(each)
            space.run()
            space.arrays[:] = nothing

        return run, None


def _table(numbers: Any, rows: int) -> Any:
    table = np.asarray(numbers, float).reshape(rows, -1)
    return table if table.flags.aligned else table.copy()


def _append(items: list[Value], more: list[Value]) -> slice:
    items += more
    return slice(len(items) - len(more), len(items))
