"""Rows of any shape, such as images, which layers hand on as lists in lists.

>>> shaped([1, 2, 3, 4], (2, 2)), flat([[1, 2], [3, 4]])
([[1, 2], [3, 4]], [1, 2, 3, 4])
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arguments import as_row, check_count, positive
from ..compiler import effect_log
from ..compiler.frontend.tracer import Interpret
from ..core import containers
from ..engine import Value
from ..nn import Module
from .config import Configurable
from .data import column_names
from .traced import is_number

Shape = tuple[int, ...]


class Shaped(Module, Configurable):
    """A layer or a stack of them, as training and saving see it: it learns the shape of a row."""

    _declared: Shape | None  # the only shape that it accepts, if there is one
    _shapes: tuple[Shape, Shape] | None  # of a row, going in and coming out
    # The arguments of `get_config`, each with the function that checks every assignment to it.
    _config: dict[str, Callable[[Any], Any]] = {}
    _saved: tuple[str, ...] = ()  # those of them that `load` assigns
    _state: tuple[str, ...] = ()  # its other attributes, which are no plain data of the user's

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        """For rows of this shape: the shape of an output, and the number of weights."""
        return shape, 0

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        """Make any weights that are missing. `depth` is the next layer of neurons' number."""

    def _connect(self, shape: Shape, seed: int | None = None, depth: int = 1) -> Shape:
        if self._declared not in (None, shape):
            raise ValueError(f"{self!r} takes rows of shape {self._declared}, not {shape}")
        output, count = self._plan(shape)
        check_count(count)
        if count and not self._shapes and effect_log():
            raise Interpret  # weights must outlast the call, so a plain run has to make them
        self._make(shape, seed, depth)
        if self._shapes != (shape, output):
            self._shapes = shape, output
        return output

    def _shape(self, side: int) -> tuple[int | None, ...]:
        if self._shapes is None:
            raise AttributeError(f"{self!r} has no shape until it has an Input or has seen data")
        return None, *self._shapes[side]

    built = property(lambda self: bool(self._shapes), doc="Whether it knows the shape of a row.")
    input_shape = property(lambda self: self._shape(0), doc="(None, inputs): None is any rows.")
    output_shape = property(lambda self: self._shape(1), doc="(None, outputs).")


def is_stack(model: Any) -> bool:
    """Whether it keeps its own loss, metrics, optimizer and history, as a Sequential does."""
    return isinstance(model, Shaped) and hasattr(model, "compile")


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
    if hasattr(x, "_map_cells") and hasattr(x, "cell"):  # under jit, one row stands for all
        return rank + len(x.shape), _first(x.cell)[1]
    return rank + len(x.shape), x.flat[0] if isinstance(x, np.ndarray) and x.size else None


def rank_of(x: Any) -> int:
    return _first(x)[0]


def is_table(x: Any) -> bool:
    rank, cell = _first(x)
    return rank > 1 and (not isinstance(cell, Value) or is_number(cell))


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
