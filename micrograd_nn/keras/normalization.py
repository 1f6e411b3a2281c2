"""The layer that scales a model's inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..columns import row_labels
from ..core.tracebacks import filtered
from ..engine import Value
from ..training.data import Table, check_columns, column_names, table
from ..training.shapes import along_last_axis, flat, nested
from ..training.traced import is_number
from .base import Assignment, BaseLayer


def _axis(axis: Any) -> Any:
    if axis not in (-1, 1, None):
        raise ValueError(f"Normalization works on columns, so axis must be -1; got {axis!r}")
    return axis


class Normalization(BaseLayer):
    """(x - mean) / deviation for each column, with both learnt by `adapt` and never trained.

    Call it on a table to get an array, or put it in a model, where it acts on each row.
    With `axis=None`, all columns share one mean and one variance.

    >>> scale = Normalization()
    >>> scale.adapt([[1, 5], [3, 5]])
    >>> scale([[1, 5], [4, 5]]).tolist()
    [[-1.0, 0.0], [2.0, 0.0]]
    """

    _config = {"axis": _axis}
    _state = ("mean", "variance", "_adapted_columns")

    def __init__(self, axis: int | None = -1, **options: Any) -> None:
        super().__init__(**options)
        self.axis = axis
        self.mean: Any = None
        self.variance: Any = None
        self._adapted_columns: list[str] | None = None

    @filtered
    def adapt(self, X: ArrayLike) -> None:
        """Learn `mean` and `variance` from the rows of X."""
        rows = table(X, "X")
        cells = rows.reshape(-1, 1) if self.axis is None else rows
        with np.errstate(all="ignore"):
            # Measured from the first row, a constant column has its exact mean.
            offsets = cells - cells[0]
            mean, variance = cells[0] + offsets.mean(axis=0), offsets.var(axis=0)
        if not np.isfinite(variance).all():
            raise ValueError(f"column {np.isfinite(variance).argmin()} of X is too large to square")
        self._connect(rows.shape[1:])
        self.mean, self.variance = (np.resize(x, rows.shape[1]) for x in (mean, variance))
        self._adapted_columns = column_names(X)

    def _deviation(self, width: int) -> Any:
        if self.mean is None:
            raise ValueError("Normalization has no mean or variance yet; call adapt(X) first")
        if width != len(self.mean):
            raise ValueError(f"Normalization was adapted to {len(self.mean)} columns, got {width}")
        deviation = np.sqrt(self.variance)
        constant = deviation <= 10 * np.finfo(float).eps * np.abs(self.mean)  # but for rounding
        return np.where(constant, 1.0, np.maximum(deviation, 1e-7))

    def _table(self, X: Any, training: bool | None = None) -> Any:
        rows = table(X, "X")
        check_columns(self._adapted_columns, X, "X")
        deviation = self._deviation(rows.shape[1])
        return (rows - self.mean) / deviation

    def _row(self, x: Any) -> Any:
        is_column, known = self.mean is not None and len(self.mean) == 1, self._adapted_columns
        labels = None if is_column else row_labels(x)
        if known and labels and labels != known and {*labels} & {*known}:
            raise ValueError(f"the row has {labels}, but the columns fitted were {known}")
        if all(is_number(v) for v in flat(np.asarray(x, object)) if isinstance(v, Value)):
            column = table(x, "X")
            return self._table(column if is_column else column.T).ravel()
        return along_last_axis(self._scaled, nested(x))

    def _scaled(self, row: list[Value]) -> list[Value]:
        deviation = self._deviation(len(row)).tolist()
        parts = zip(row, self.mean.tolist(), deviation, strict=True)
        return [(v - mean) / scale for v, mean, scale in parts]

    def get_weights(self) -> list[Table]:
        """Copies of [mean, variance, count], once the width is known. The count stays 0."""
        if self.mean is not None:
            return [self.mean.copy(), self.variance.copy(), np.array(0.0)]
        if not self._shapes:
            return []
        return [np.zeros(self._shapes[0][-1]), np.ones(self._shapes[0][-1]), np.array(0.0)]

    def _assignments(self, arrays: list[Any]) -> list[Assignment]:
        found: list[Assignment] = []
        for name, array, own in zip(("mean", "variance"), arrays, self.get_weights(), strict=False):
            numbers = table(np.ravel(array), f"the {name}").ravel().copy()
            if self.axis is None and len(numbers) == 1:
                numbers = np.resize(numbers, own.shape)
            if numbers.shape != own.shape or (name == "variance" and numbers.min() < 0):
                raise ValueError(f"the {name} must be {len(own)} numbers, and no variance below 0")
            found.append((self, name, numbers))
        return found

    def __repr__(self) -> str:
        return f"Normalization({'not adapted' if self.mean is None else f'mean={self.mean}'})"
