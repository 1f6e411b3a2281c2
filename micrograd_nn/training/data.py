"""Data as people hold it, as float64 tables, or an error that names the cell.

>>> table([True, 2, 3.5], "y").tolist()
[[1.0], [2.0], [3.5]]
"""

import math
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..engine import Value
from ..ops import NUMBERS

Table = NDArray[np.float64]


def table(data: Any, name: str) -> Table:
    """One row per example, all finite. It may share memory with `data`, so never write to it."""
    try:
        array = np.asarray(data)
    except ValueError:
        _refuse_ragged(data, name)
    if array.dtype.names:  # as from np.genfromtxt(..., names=True)
        array = np.array(array.tolist(), object)
    if not array.ndim or array.ndim > 2:
        got = f"shape {array.shape}" if array.ndim else f"{type(data).__name__}: {data!r:.60}"
        raise ValueError(
            f"{name} must be a list, array or data frame with one row per example, got {got}"
        )
    if not array.size:
        raise ValueError(f"{name} has no {'columns' if len(array) else 'rows'}")
    array = array.reshape(len(array), -1)
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray) and not data.dtype.names:
        refuse(np.ma.getmaskarray(data).reshape(array.shape), array, name, "is masked", data)
    if array.dtype.kind not in "fiub":
        cells = array if isinstance(data, np.ndarray) else np.array(data, object)
        array = _numbers(cells.reshape(array.shape), name, data)
    if array.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    array = np.ascontiguousarray(array, np.float64)
    if not np.isfinite(array).all():
        refuse(~np.isfinite(array), array, name, "is missing or not finite; drop or fill it", data)
    return array


def _numbers(cells: NDArray[Any], name: str, source: Any) -> Table:
    def is_number(x: Any) -> bool:
        return isinstance(x, (*NUMBERS, Decimal)) and not isinstance(x, np.timedelta64)

    def number(x: Any) -> float:
        try:
            return float(x)
        except OverflowError:
            return math.inf

    if isinstance(cells.flat[0], (list, tuple, np.ndarray)) and cells.shape[1] == 1:
        return table(list(cells.flat), name)  # such as a series whose items are rows
    bad = np.array([not is_number(x) for x in cells.flat]).reshape(cells.shape)
    if bad.any():
        first = cells[bad][0]
        problem = "is missing or not a real number; drop it, fill it or encode it"
        if isinstance(first, (str, bytes)):
            problem = "is text; convert it to a number"
        elif isinstance(first, Value):
            problem = "is a Value; pass its .data"
        refuse(bad, cells, name, problem, source)
    return np.array([number(x) for x in cells.flat]).reshape(cells.shape)


def _refuse_ragged(rows: Any, name: str) -> NoReturn:
    sizes = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for i, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(
                f"{name} has rows of unequal length: row 0 has {sizes[0]} and row {i} has {size}"
            ) from None
    raise ValueError(f"{name} must hold one number in each cell, but some hold lists") from None


def refuse(bad: Any, cells: NDArray[Any], name: str, problem: str, source: Any = None) -> None:
    """Raise an error about the first cell where `bad` is true, if there is one."""
    if bad.any():
        row, column = np.argwhere(bad)[0].tolist()
        titles = column_names(source)
        title = f" ({titles[column]!r})" if titles else ""
        cell = f"{name} at row {row}, column {column}{title}"
        raise ValueError(f"{cell}: {cells.item(row, column)!r:.60} {problem}")


def examples(X: Any, y: Any, prefix: str = "") -> tuple[Table, Table]:
    X, y = table(X, f"{prefix}X"), table(y, f"{prefix}y")
    if len(X) != len(y):
        raise ValueError(
            f"{prefix}X has {len(X)} rows but {prefix}y has {len(y)}; they need the same length"
        )
    return X, y


def column_names(data: Any) -> list[str] | None:
    """The names in a data frame or a structured array."""
    names = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", None)
    return None if names is None else list(map(str, names))


def check_columns(fitted: list[str] | None, data: Any, name: str) -> None:
    """Numbers are matched by position, so the names must be those seen before, in order."""
    if fitted and (given := column_names(data)) and given != fitted:
        fix = f"; pass {name}[{fitted}]" if set(fitted) <= set(given) else ""
        raise ValueError(f"{name} has the columns {given}, but those fitted were {fitted}{fix}")
