"""The operations by which a trace looks a number up in a table. Plain code just picks the item.

`table` and `scatter` are the only nodes that hold several numbers. A trace makes one table for
all its look-ups, so each costs one node. Its gradient is a scatter, and the reverse.

>>> take.forward(1.0, table.forward(5.0, 7.0)), scatter.forward(3.0, 2.0, 2.0, 0.5, 4.0).entries
(7.0, (0.0, 0.0, 4.5))
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import ops
from ..core.operation import Op
from ..engine import Value, _new, _record
from ..protocols import split


class Vector(float):
    """The data of a node that holds several numbers."""

    entries: Sequence[float]


class At(NamedTuple):
    """Stands for the local derivative between a vector and its entry at `place`."""

    place: Any

    def of(self, vector: Value) -> Value:
        return vector._apply(take, (self.place, vector))

    @staticmethod
    def gathered(node: Any, parts: Sequence[tuple["At", Any]]) -> Value:
        """A vector's gradient, from those of its entries."""
        length = float(len(node._data.entries))
        return vector(scatter, [length, *(at.place for at, _ in parts), *(x for _, x in parts)])


def bad_index(index: float, length: int) -> IndexError:
    return IndexError(f"an index must be an integer from 0 to {length - 1}, got {index:.15g}")


def position(index: float, length: int) -> int:
    if not (0 <= index < length and index.is_integer()):
        raise bad_index(index, length)
    return int(index)


def _table(*entries: float) -> Vector:
    vector = Vector()
    vector.entries = entries
    return vector


def _take(index: float, vector: Vector) -> float:
    return vector.entries[position(index, len(vector.entries))]


def additions(operands: Sequence[Any]) -> list[tuple[Any, Any]]:
    """A scatter has a length, m indices and m numbers. These are each index with its number."""
    middle = len(operands) // 2 + 1
    return list(zip(operands[1:middle], operands[middle:], strict=True))


def _scatter(*xs: float) -> Vector:
    entries = [0.0] * int(xs[0])
    for index, x in additions(xs):
        entries[position(index, len(entries))] += x
    return _table(*entries)


def _scatter_partials(out: Any, *xs: Any) -> Sequence[Any]:
    places = [At(index) for index, _ in additions(xs)]
    return [*[0.0] * (1 + len(places)), *places]


table = Op("table", _table, lambda out, *items: [At(float(k)) for k in range(len(items))])
take = Op("take", _take, lambda out, index, vector: (0.0, At(index)))
scatter = Op("scatter", _scatter, _scatter_partials)
ops.BUILT_IN.update([table, take, scatter])


def vector(rule: Op, inputs: Sequence[Any]) -> Value:
    """A `table` or `scatter` node of Values and floats."""
    values, numbers = split(inputs)
    return _record(_new(Value), rule.forward(*numbers), rule, many=(values, numbers))


def is_vector(node: Value) -> bool:
    return type(node._data) is Vector
