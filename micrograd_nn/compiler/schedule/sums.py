"""Steps that add up products over the rows of a tile: parameters' gradients, and the loss.

Terms that share a gradient and aim at neighbouring targets are one use of a row of a matrix.
Rows with the same inputs are an outer product. What fits no matrix is a total of its own.

>>> terms = _Terms(target=np.array([4, 5, 6, 9]), a=np.array([1, 2, 3, 1]), b=np.array([7] * 4))
>>> [run.target.tolist() for run in _runs(terms)]
[[4, 5, 6], [9]]
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...graph import lookup
from ..llvm import sums
from ..llvm.matmul import BLOCK
from ..llvm.sums import Multiples, Total
from ..llvm.tables import Table
from ..passes.broadcast import differing
from ..program import BROADCAST, Program
from ..runtime.plan import Step
from .addresses import Addresses
from .outer import Inputs, Row, outer_step


class _Terms(NamedTuple):
    """Arrays of addresses, with one entry for each term."""

    target: Any
    a: Any
    b: Any

    def part(self, chosen: Any) -> "_Terms":
        return _Terms(self.target[chosen], self.a[chosen], self.b[chosen])


Totals = dict[tuple[int, int], list[Multiples]]  # by their two per-row factors


def _among(program: Program, nodes: Iterable[int]) -> Any:
    """For each node, whether it is one of these."""
    marks = np.zeros(len(program.nodes), bool)
    marks[list(nodes)] = True
    return marks


def positions(program: Program, count: int) -> Any:
    """Where among `count` sums to keep each, so that those which share a gradient are neighbours.

    It depends only on the terms, so a model has one layout whether its plan is zero-safe or not.
    """
    targets, a, b = program.terms()
    one = program.constant(1.0)
    in_matrix = _among(program, [*differing(program, program.operations()), one])
    last_gradient = np.full(count, -1)
    np.maximum.at(last_gradient, targets[in_matrix[a]], b[in_matrix[a]])
    return np.argsort(np.argsort(-last_gradient, kind="stable"))


def sum_steps(addresses: Addresses, places: Any, zero_safe: bool) -> list[Step]:
    """`places` has the address of each sum."""
    program, plan = addresses.program, addresses.plan
    if not program.sums.targets:
        return []
    targets, a, b = program.terms()
    at, ones = np.array(addresses.at), plan.reserve(plan.tile, 1.0)
    scatters = [x for x in addresses.items if program.nodes[x][0] is lookup.scatter]
    scattered, per_row = _among(program, scatters)[b], _among(program, program.per_row)[a]
    scaled = ~scattered & ~per_row & (a != addresses.one)
    terms = _Terms(places[targets], np.where(per_row | scaled, at[a], ones), at[b])

    totals: Totals = defaultdict(list)
    for run in _runs(terms.part(scaled), also=True):
        totals[ones, run.b.item(0)].append(Multiples(run.target.item(0), run.a.item(0), len(run.a)))
    steps = _clearing(addresses, np.concatenate([a[per_row], b[~scattered]]))
    for inputs, rows in _matrices(terms.part(~scattered & ~scaled)).items():
        if len(inputs[0]) > 1 and len(inputs[0]) * len(rows) >= BLOCK:
            steps.append(outer_step(plan, inputs, sorted(rows), zero_safe))
            continue
        for row in rows:
            for gradient, own in zip(row.gradients, inputs, strict=True):
                for target, x in enumerate(own, row.target):
                    totals[x, gradient].append(Multiples(target, addresses.at[addresses.one], 1))
    if totals:
        table = Table()
        for factors, multiples in totals.items():
            table.add(Total(*factors, *table.put(x for run in multiples for x in run)))
        steps.append(Step((sums.totals, plan.width, zero_safe), table.numbers()))
    if scattered.any():
        steps.append(_scatter_step(addresses, _Terms(terms.target, a, b).part(scattered)))
    return steps


def _runs(terms: _Terms, also: bool = False) -> Iterator[_Terms]:
    """Runs of terms with one b and neighbouring targets; if `also`, with neighbouring a too."""
    if not len(terms.b):
        return
    terms = terms.part(np.lexsort([terms.target, terms.b]))
    # A term that is there twice, as in the gradient of w * w, would break every run.
    fresh = np.append(True, (np.diff(terms.b) != 0) | (np.diff(terms.target) != 0))
    if not fresh.all():
        numbers = np.arange(len(fresh))
        repeat = numbers - np.maximum.accumulate(numbers * fresh)
        terms = terms.part(np.lexsort([repeat, terms.b]))
    breaks = (np.diff(terms.b) != 0) | (np.diff(terms.target) != 1)
    breaks |= also & (np.diff(terms.a) != 1)
    for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(terms.b)]):
        yield terms.part(slice(start, stop))


def _matrices(terms: _Terms) -> dict[Inputs, list[Row]]:
    uses = defaultdict(list)  # of each row: its inputs and its gradient
    for run in _runs(terms):
        uses[run.target.item(0), len(run.a)].append((tuple(run.a.tolist()), run.b.item(0)))
    matrices = defaultdict(list)
    for (target, _), own in uses.items():
        inputs, gradients = zip(*sorted(own), strict=True)
        matrices[inputs].append(Row(target, gradients))
    return matrices


def _clearing(addresses: Addresses, factors: Any) -> list[Step]:
    """Lanes past the last row must add nothing. A broadcast keeps them, as it is not made again."""
    table, nodes = Table(), addresses.program.nodes
    own = [
        node
        for node in np.flatnonzero(np.bincount(factors)).tolist()
        if nodes[node][0] is not BROADCAST
    ]
    table.add(addresses.of(own))
    return [Step((sums.clear_spare_lanes, addresses.plan.width), table.numbers())] * bool(own)


def _scatter_step(addresses: Addresses, terms: _Terms) -> Step:
    """Here a and b are nodes. An item that no sum wants is added to a spare number."""
    spare, constants = addresses.plan.reserve(1), addresses.program.constants
    lists = []
    for scatter in np.unique(terms.b).tolist():
        own = terms.part(terms.b == scatter)
        targets, items = own.target, np.array([constants[x] for x in own.a.tolist()], int)
        while len(items):  # two sums that want one item need a list each
            first = np.unique(items, return_index=True)[1]
            places = np.full(addresses.length(scatter), spare)
            places[items[first]] = targets[first]
            lists.append((scatter, places.tolist()))
            targets, items = np.delete(targets, first), np.delete(items, first)
    return addresses.scatter(lists)
