"""Keep a model's weights whole: those of a neuron, or of a column of a table, become one node.

A weighted sum then has a single term, the product of two vectors. So all later work in Python
grows with the neurons and the inputs, and not with the weights.

>>> weights, row = [Value(0.5) for _ in range(MANY)], [InputValue(2.0) for _ in range(MANY)]
>>> nodes, (total,) = with_blocks(row, [y := ops.dot(*weights, *row, 1.0)], [y])
>>> [type(x).__name__ for x in view.inputs(total)], view.data(total) == view.data(y)
(['Block', 'Value', 'float'], True)
"""

from collections.abc import Sequence
from itertools import chain, compress, repeat
from operator import not_
from typing import Any

import numpy as np

from ... import ops
from ...engine import Value
from ...graph import lookup, view, walks
from ...graph.tape import InputValue as InputValue
from ...protocols import split
from .effect_log import has_primitives

MANY = 10_000  # operands in all the long sums and tables. With fewer, straight code may be quicker
LONG = 32  # weights in a block


class Block(Value):
    """A leaf that stands for a vector of Values from outside the trace."""

    items: Sequence[Value] = ()
    positions: Any = None  # theirs among the captured Values

    @staticmethod
    def of(**fields: Any) -> "Block":
        block = Block(0.0)
        block._data = lookup.Vector()
        vars(block).update(fields)
        block._data.entries = block.items  # type: ignore[assignment]  # only their count matters
        return block

    @staticmethod
    def gathered(_: Value, parts: Sequence[tuple["Block", Any]]) -> Value:
        """The gradient of a layer's inputs: the transposed weights, times the sums' gradients."""
        gradients = lookup.vector(lookup.table, [gradient for _, gradient in parts])
        columns = np.array([block.positions for block, _ in parts]).T
        sums = [ops.chain(Block.of(positions=column), gradients, 0.0) for column in columns]
        return lookup.vector(lookup.table, sums)


def with_blocks(
    inputs: list[Value], nodes: list[Value], results: Sequence[Any]
) -> tuple[list[Value], Sequence[Any]]:
    """A copy of the graph, as the user's code may have kept some of its nodes; or else the same."""
    long = {
        x: own
        for x in nodes
        if (view.is_dot(x) or view.op(x) is lookup.table) and len(own := view.inputs(x)) >= LONG
    }
    if sum(map(len, long.values())) < MANY or has_primitives(nodes):
        return nodes, results
    made, found = {*inputs, *nodes}, list[Value]()
    per_row = walks.downstream(nodes, inputs, lambda x: long.get(x) or view.sources(x))
    copies: dict[Any, Any] = {}  # of the nodes that have changed, and of each side of a sum

    def block(items: tuple[Any, ...]) -> Block | None:
        if items not in copies:
            is_block = made.isdisjoint(items) and float not in map(type, items)
            copies[items] = Block.of(items=items) if is_block else None
        return copies[items]  # type: ignore[no-any-return]

    def table(items: tuple[Value, ...]) -> Value:
        if (key := (lookup.table, items)) not in copies:
            copies[key] = lookup.vector(lookup.table, list(map(copies.get, items, items)))
            found.append(copies[key])
        return copies[key]  # type: ignore[no-any-return]

    for node in nodes:
        given = long.get(node) or view.inputs(node)
        if node in long and view.is_dot(node):
            a, b, bias = view.terms(given)
            weights, values = (a, b) if a[0] not in made else (b, a)
            if per_row.issuperset(values) and (whole := block(tuple(weights))) is not None:
                given = whole, table(tuple(values)), bias
        elif node in long and (whole := block(given)) is not None:
            copies[node] = whole
            continue
        if given and (type(given[0]) is Block or not copies.keys().isdisjoint(given)):
            copies[node] = node = _copied(node, list(map(copies.get, given, given)))
        found.append(node)
    return found, list(map(copies.get, results, results))


def _copied(node: Value, inputs: list[Any]) -> Value:
    """With the same number, which these inputs could not give, and the same place in order."""
    copy = Value(0.0)
    copy._rule, copy._many = view.op(node), split(inputs)
    copy._data = copy._out = view.data(node)
    copy._created = view.created(node)
    return copy


def numbered(known: Sequence[Value], outside: list[Value]) -> tuple[list[Value], Any, Any]:
    """The known Values and then all others, the positions there of each of `outside`, and a key.

    It goes by their addresses, since a dict of a million Values takes long to make.
    """
    is_block = bytes(map(isinstance, outside, repeat(Block)))
    blocks: list[Any] = list(compress(outside, is_block))
    runs = [list(compress(outside, map(not_, is_block))), *(x.items for x in blocks)]
    stops = np.cumsum(list(map(len, runs)))
    given = np.fromiter(map(id, chain(known, [None])), np.intp, len(known) + 1)  # so never empty
    wanted = np.fromiter(map(id, chain(*runs)), np.intp, stops[-1])
    order = np.argsort(given)
    positions = order[np.searchsorted(given[order[:-1]], wanted)]
    others: dict[Value, int] = {}
    if (is_new := given[positions] != wanted).any():
        new = compress(chain(*runs), is_new.tolist())
        positions[is_new] = [len(known) + others.setdefault(x, len(others)) for x in new]
    singles, *parts = np.split(positions, stops[:-1])
    found = dict(zip(runs[0], singles.tolist(), strict=True))
    for block, part in zip(blocks, parts, strict=True):
        found[block] = block.positions = part
    return [*known, *others], found, (is_block, stops.tobytes(), positions.tobytes())
