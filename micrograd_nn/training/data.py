"""Data as people hold it, as float64 tables, or an error that names the cell.

>>> table([True, 2, 3.5], "y").tolist()
[[1.0], [2.0], [3.5]]
"""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import columns
from ..arrays.array import wrapped
from ..compiler import effect_log
from ..core.reals import NUMBERS
from ..engine import Value
from ..graph.tape import is_tracing
from .traced import ever, is_number

Table = NDArray[np.float64]
Tables = tuple[Table, ...]  # X, y and any row weights


def table(data: Any, name: str) -> Table:
    """One row per example, all finite. It may share memory with `data`, so never write to it."""
    if hasattr(type(data), "_map_cells") and 1 <= data.ndim <= 2:  # jit keeps a large one whole
        return _traced(data.reshape(len(data), -1))
    try:
        array = _as_array(data)
    except ValueError:
        _refuse_ragged(data, name)
    if not array.ndim or array.ndim > 2:
        got = f"shape {array.shape}" if array.ndim else f"{type(data).__name__}: {data!r:.60}"
        raise ValueError(
            f"{name} must be a list, array or data frame with one row per example, got {got}"
        )
    if not array.size:
        raise ValueError(f"{name} has no {'columns' if len(array) else 'rows'}")
    array = array.reshape(len(array), -1)
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray):
        masked = np.array(np.ma.getmaskarray(data).tolist())
        refuse(masked.reshape(array.shape), array, name, "is masked", data)
    if array.dtype == object and is_tracing() and all(map(is_number, array.flat)):
        return _traced(wrapped(array))
    if array.dtype.kind not in "fiub":
        cells = np.array(data, object) if isinstance(data, (list, tuple)) else array
        array = _numbers(cells.reshape(array.shape), name, data)
    if array.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    array = np.ascontiguousarray(array, np.float64)
    if np.count_nonzero(finite := np.isfinite(array)) < array.size:  # quicker than `all`
        refuse(~finite, array, name, "is missing or not finite; drop or fill it", data)
    return array


def _traced(rows: Table) -> Table:
    if effect_log():
        ever(0.0 * rows.sum() != 0)  # which is true of inf and nan
    return rows


def _as_array(data: Any) -> NDArray[Any]:
    if (
        isinstance(data, (list, tuple))
        or not (names := column_names(data))
        or hasattr(data, "iloc")
    ):
        return np.asarray(data)
    # Converted whole, a polars frame or a structured array would turn its dates into numbers.
    parts = [np.asarray(data[name]) for name in names]
    if any(part.dtype.kind not in "fiub" for part in parts):
        parts = [np.fromiter(part, object, len(part)) for part in parts]
    return np.column_stack(parts)


def _spells_a_number(x: Any) -> bool:
    try:
        return isinstance(x, (str, bytes)) and math.isfinite(float(x))
    except ValueError:
        return False


def _numbers(cells: NDArray[Any], name: str, source: Any) -> Table:
    def is_real(x: Any) -> bool:
        return isinstance(x, (*NUMBERS, Decimal)) and not isinstance(x, np.timedelta64)

    def number(x: Any) -> float:
        try:
            return float(x)
        except OverflowError:
            return math.inf

    if isinstance(cells.flat[0], (list, tuple, np.ndarray)) and cells.shape[1] == 1:
        return table(list(cells.flat), name)  # such as a series whose items are rows
    bad = np.array([not is_real(x) for x in cells.flat]).reshape(cells.shape)
    if bad.any():
        # One "?" in a file makes its whole column text, so the other cells are not to blame.
        hopeless = bad & ~np.vectorize(_spells_a_number, [bool])(cells)
        bad = hopeless if hopeless.any() else bad
        first = cells[bad][0]
        problem = "is missing or not a real number; drop it, fill it or encode it"
        if isinstance(first, (str, bytes)):
            problem = "is text; convert it to a number"
            if hopeless.any():
                problem = "is text that spells no number; drop it, fill it or encode it"
        elif isinstance(first, (date, time, timedelta, np.datetime64, np.timedelta64)):
            problem = "is a date or a time; convert it to a number, such as days since the first"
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
    if ever(bad):
        row, column = np.argwhere(bad)[0].tolist()
        titles = column_names(source)
        title = f" ({titles[column]!r})" if titles and len(titles) == cells.shape[1] else ""
        cell = f"{name} at row {row}, column {column}{title}"
        found = cells[row, column]
        if isinstance(found, np.generic) and found.dtype.kind not in "mM":
            found = found.item()
        raise ValueError(f"{cell}: {found!r:.60} {problem}")


def examples(X: Any, y: Any, prefix: str = "") -> tuple[Table, Table]:
    X, y = table(X, f"{prefix}X"), table(y, f"{prefix}y")
    if len(X) != len(y):
        raise ValueError(
            f"{prefix}X has {len(X)} rows but {prefix}y has {len(y)}; they need the same length"
        )
    return X, y


def column_names(data: Any) -> list[str] | None:
    """The names in a frame, an Arrow table, a structured array or a list of a frame's rows."""
    if isinstance(data, (list, tuple)):
        return _shared_labels(data)
    if isinstance(data, np.ndarray):
        names: Any = data.dtype.names
    elif hasattr(type(data), "column_names"):  # Arrow, whose `columns` are the contents
        index = (data.schema.pandas_metadata or {}).get("index_columns", ())
        names = [name for name in data.column_names if name not in index]
    else:
        names = data.columns if hasattr(type(data), "columns") else None
    return None if names is None else list(map(str, names))


def _shared_labels(rows: Any) -> list[str] | None:
    if not (rows and (first := columns.row_labels(rows[0]))):
        return None
    for i, row in enumerate(rows):
        if (labels := columns.row_labels(row)) not in (None, first):
            raise ValueError(f"row {i} has the columns {labels}, but row 0 has {first}")
    return first


def check_columns(fitted: list[str] | None, data: Any, name: str) -> None:
    """Numbers are matched by position, so the names must be those seen before, in order."""
    if fitted and (given := column_names(data)) and given != fitted:
        fix = f"; pass {name}[{fitted}]" if set(fitted) <= set(given) else ""
        raise ValueError(f"{name} has the columns {given}, but those fitted were {fitted}{fix}")


def check_targets(fitted: list[str] | None, y: Any, name: str) -> None:
    """A model may learn other targets, but a known one must stay with its output."""
    given = column_names(y) or []
    if fitted and any(x in fitted and fitted[i : i + 1] != [x] for i, x in enumerate(given)):
        check_columns(fitted, y, name)


def check_names(model: Any, X: Any) -> None:
    """Refuse frames whose columns would reach the wrong inputs of this model."""
    fitted = columns.fitted(model).X or getattr(model, "_adapted_columns", None)
    check_columns(fitted, X, "X")
    if fitted and len(fitted) > 1 and sorted(columns.row_labels(X) or ()) == sorted(fitted):
        raise ValueError(f"X is one row, but a Series counts as a column; pass [X[{fitted}]]")
