"""The layer that scales a model's inputs.

>>> scale = Normalization()
>>> scale.adapt([[1, 5], [3, 5]])
>>> scale([[1, 5], [4, 5]]).tolist()
[[-1.0, 0.0], [2.0, 0.0]]
"""

from typing import Any

import numpy as np

from ..columns import row_labels
from ..engine import Value
from .data import check_columns, column_names, table
from .shapes import along_last_axis, flat, nested
from .stage import Stage


class Normalization(Stage):
    """(x - mean) / deviation for each feature, with both learnt by `adapt` and never trained.

    Call it on a table to get an array, or put it in a model, where it acts on each row.
    """

    _config = ("axis",)

    def __init__(self, axis: int | None = -1, name: str | None = None, **options: Any) -> None:
        super().__init__(name, **options)
        if axis not in (-1, 1, None):
            raise ValueError(f"Normalization works on columns, so axis must be -1; got {axis!r}")
        self.axis = axis
        self.mean: Any = None
        self.variance: Any = None
        self._columns: list[str] | None = None

    def adapt(self, X: Any) -> None:
        """Learn `mean` and `variance` from the rows of X: by column, or overall if axis=None."""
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
        self._columns = column_names(X)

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
        check_columns(self._columns, X, "X")
        deviation = self._deviation(rows.shape[1])
        return (rows - self.mean) / deviation

    def _row(self, x: Any) -> Any:
        is_column = self.mean is not None and len(self.mean) == 1
        labels = None if is_column else row_labels(x)
        if self._columns and labels and labels != self._columns and {*labels} & {*self._columns}:
            raise ValueError(f"the row has {labels}, but the columns fitted were {self._columns}")
        if not any(isinstance(cell, Value) for cell in flat(np.asarray(x, object))):
            column = table(x, "X")
            return self._table(column if is_column else column.T).ravel()
        return along_last_axis(self._scaled, nested(x))

    def _scaled(self, row: list[Value]) -> list[Value]:
        deviation = self._deviation(len(row)).tolist()
        parts = zip(row, self.mean.tolist(), deviation, strict=True)
        return [(v - mean) / scale for v, mean, scale in parts]

    def __repr__(self) -> str:
        return f"Normalization({'not adapted' if self.mean is None else f'mean={self.mean}'})"
