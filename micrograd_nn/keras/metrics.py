"""Keras's metrics."""

from ..training.losses import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    MeanAbsoluteError,
    MeanSquaredError,
    SparseCategoricalCrossentropy,
)
from ..training.metrics import (
    BinaryAccuracy,
    CategoricalAccuracy,
    RootMeanSquaredError,
    SparseCategoricalAccuracy,
)

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "RootMeanSquaredError",
    "SparseCategoricalAccuracy",
]
