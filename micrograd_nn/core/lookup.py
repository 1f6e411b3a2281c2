"""The rows for a look-up by an index that is known only when the code runs.

>>> take.forward(1.0, table.forward(5.0, 7.0)), scatter.forward(3.0, 2.0, 0.5)
(7.0, (0.0, 0.0, 0.5))
"""

from typing import Any

from .row import Op


def bad_index(index: float, length: int) -> IndexError:
    return IndexError(f"the index must be a whole number from 0 to {length - 1}, got {index:g}")


def _position(index: float, length: int) -> int:
    if not (index.is_integer() and 0 <= index < length):
        raise bad_index(index, length)
    return int(index)


def _table(*items: float) -> Any:
    return items


def _scatter(length: float, *operands: float) -> Any:
    totals, count = [0.0] * int(length), len(operands) // 2
    for index, amount in zip(operands[:count], operands[count:], strict=True):
        totals[_position(index, len(totals))] += amount
    return tuple(totals)


table = Op("table", _table, tuple)
take = Op("take", lambda index, items: items[_position(index, len(items))], tuple)
scatter = Op("scatter", _scatter, tuple)
