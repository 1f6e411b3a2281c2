"""Rows of any shape, such as images, which layers hand on as lists in lists.

>>> shaped([1, 2, 3, 4], (2, 2)), flat([[1, 2], [3, 4]])
([[1, 2], [3, 4]], [1, 2, 3, 4])
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import containers
from ..engine import Value
from ..nn import Module, as_row, positive
from .data import column_names

Shape = tuple[int, ...]


def row_shape(shape: Any) -> Shape:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    return tuple(positive(size, "each size in a row's shape") for size in sizes or [sizes])


def _first(x: Any) -> tuple[int, Any]:
    """How deep some data are nested, and their first cell."""
    rank = 0
    while isinstance(x, (list, tuple)) and x:
        rank, x = rank + 1, x[0]
    if isinstance(x, Value) or not hasattr(x, "shape"):
        return rank, x
    if column_names(x):
        return rank + 2, None
    return rank + len(x.shape), x.flat[0] if isinstance(x, np.ndarray) and x.size else None


def rank_of(x: Any) -> int:
    return _first(x)[0]


def is_table(x: Any) -> bool:
    rank, cell = _first(x)
    return rank > 1 and not isinstance(cell, Value)


def nested(x: Any, reader: Module | None = None) -> list[Any]:
    """A row as a list of Values, or as lists of such lists."""
    return [nested(part) for part in x] if rank_of(x) > 1 else as_row(x, reader)


def shape_of(row: list[Any]) -> Shape:
    return (len(row), *shape_of(row[0])) if row and type(row[0]) is list else (len(row),)


def flat(x: Any) -> list[Any]:
    if type(x) is list and x and type(x[0]) is list:  # `leaves` would skip a row that comes twice
        return [cell for part in x for cell in flat(part)]
    return [cell for _, cell in containers.leaves(x)]


def shaped(cells: list[Any], shape: Shape) -> list[Any]:
    if len(shape) == 1:
        return cells
    size = math.prod(shape[1:])
    return [shaped(cells[i : i + size], shape[1:]) for i in range(0, len(cells), size)]


def along_last_axis(f: Any, row: list[Any]) -> Any:
    if row and type(row[0]) is list:
        return [nested(along_last_axis(f, part)) for part in row]
    return f(row)
