"""Keras's losses: the classes, which give a mean, and the functions, which give one for each row.

>>> mse([[1, 2], [3, 4]], [[1, 2], [3, 8]]).tolist()
[0.0, 8.0]
"""

from typing import Any

import numpy as np

from ..training import losses
from ..training.losses import *  # noqa: F403


class _Function(str):
    """It is also its own name, which is how `compile` takes it and a file keeps it."""

    def __call__(self, y_true: Any, y_pred: Any, **options: Any) -> Any:
        loss = losses.NAMED[self](**options)
        mean = loss(y_true, y_pred)  # which also checks the two against each other
        if np.ndim(y_pred) < 2:
            return mean
        return np.array(list(map(loss, losses.listed(y_true), losses.listed(y_pred))))


mse = mean_squared_error = _Function("mean_squared_error")
mae = mean_absolute_error = _Function("mean_absolute_error")
hinge = _Function("hinge")
binary_crossentropy = _Function("binary_crossentropy")
categorical_crossentropy = _Function("categorical_crossentropy")
sparse_categorical_crossentropy = _Function("sparse_categorical_crossentropy")
