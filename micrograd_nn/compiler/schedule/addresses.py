"""Where each node of a program lies. A look-up needs nothing more, so its steps are made here.

>>> from ..program import CAPTURED, Program
>>> program, plan = Program(0, [(CAPTURED, ())], captured=[0]), Plan()
>>> half = program.constant(0.5)
>>> Addresses(program, plan, captured=[plan.reserve(1)]).of([0, half])
[0, 8]
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...graph import lookup
from ..llvm import lookups, tables
from ..program import Program
from ..runtime.plan import Plan, Step


class Addresses:
    """It starts with the captured Values and the constants. A scheduler sets the others in `at`."""

    def __init__(self, program: Program, plan: Plan, captured: Any) -> None:
        self.program, self.plan = program, plan
        self.zero, self.one = program.constant(0.0), program.constant(1.0)
        numbers = list(program.constants.values())
        start, at = plan.reserve(len(numbers), numbers), np.full(len(program.nodes), -1)
        at[program.captured] = captured
        at[list(program.constants)] = range(start, start + len(numbers))
        # The addresses in each node that holds many numbers.
        self.items: dict[int, Any] = {x: at[own] for x, own in program.blocks.items()}
        at[list(self.items)] = [own[0] for own in self.items.values()]
        self.at: list[int] = at.tolist()

    def of(self, nodes: Iterable[int]) -> list[int]:
        return list(map(self.at.__getitem__, nodes))

    def take(self, group: Iterable[int]) -> Step:
        table = tables.Table()
        lists: dict[int, tuple[int, int]] = {}
        for node in group:
            index, vector = self.program.nodes[node][1]
            if vector not in lists:
                lists[vector] = table.put(self.items[vector])
            stride = int(vector in self.program.per_row)
            table.add(self._lookup(node, index, lists[vector], stride))
        return Step((lookups.takes,), table.numbers())

    def scatter(self, targets: Iterable[tuple[int, Sequence[int]]]) -> Step:
        """Add each of these scatters to its list of addresses."""
        table = tables.Table()
        for node, addresses in targets:
            span = table.put(addresses)
            for index, amount in lookup.additions(self.program.nodes[node][1]):
                table.add(self._lookup(amount, index, span, 0))
        return Step((lookups.takes, True), table.numbers())

    def length(self, scatter: int) -> int:
        return int(self.program.constants[self.program.nodes[scatter][1][0]])

    def _lookup(self, value: int, index: int, span: tuple[int, int], stride: int) -> lookups.Lookup:
        return lookups.Lookup(self.at[value], self.at[index], *span, stride, self._fault)

    @cached_property
    def _fault(self) -> int:
        self.plan.faults.append(self.plan.reserve(tables.size(lookups.Fault)))
        return self.plan.faults[-1]
