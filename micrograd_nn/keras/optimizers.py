"""Keras's optimizers.

>>> optimizer = Adam(learning_rate=0.01)
"""

from ..training.optimizers import SGD, Adam, RMSprop

__all__ = ["SGD", "Adam", "RMSprop"]
