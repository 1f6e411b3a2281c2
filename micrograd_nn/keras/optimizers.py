"""Keras's optimizers."""

from ..training.optimizers import SGD, Adam, RMSprop

__all__ = ["SGD", "Adam", "RMSprop"]
