"""Keras's losses: the classes, which give a mean, and the functions, which give one for each row.

>>> mse([[1, 2], [3, 4]], [[1, 2], [3, 8]]).tolist()
[0.0, 8.0]
"""

from typing import Any

import numpy as np

from ..training import config, losses
from ..training.losses import *  # noqa: F403


def _function(name: str) -> config.NamedFunction:
    def for_each_row(y_true: Any, y_pred: Any, **options: Any) -> Any:
        loss = losses.NAMED[name](**options)
        mean = loss(y_true, y_pred)  # which also checks the two against each other
        if np.ndim(y_pred) < 2:
            return mean
        return np.array(list(map(loss, losses.listed(y_true), losses.listed(y_pred))))

    about = f"{name}(y_true, y_pred) gives the {losses.NAMED[name].__name__} of each row."
    about += f"\n\n>>> model.compile(loss={name})  # doctest: +SKIP"
    return config.NamedFunction(for_each_row, name, __name__, about)


mse = mean_squared_error = _function("mean_squared_error")
mae = mean_absolute_error = _function("mean_absolute_error")
hinge = _function("hinge")
binary_crossentropy = _function("binary_crossentropy")
categorical_crossentropy = _function("categorical_crossentropy")
sparse_categorical_crossentropy = _function("sparse_categorical_crossentropy")
