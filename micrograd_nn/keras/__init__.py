"""Keras 3's API for this package's networks and its one training loop.

>>> from micrograd_nn import keras
>>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
>>> model.set_weights([[[200]], [100]])
>>> model([[1.0], [2.0]]).tolist()
[[300.0], [500.0]]
"""

from . import (
    activations,
    callbacks,
    initializers,
    layers,
    losses,
    metrics,
    models,
    optimizers,
    regularizers,
    utils,
)
from .layers import Input
from .models import Sequential

# fmt: off
__all__ = [
    "Sequential", "Input", "activations", "callbacks", "initializers", "layers", "losses",
    "metrics", "models", "optimizers", "regularizers", "utils",
]
# fmt: on
