"""Keras's callbacks."""

from ..training.callbacks import Callback, EarlyStopping, LearningRateScheduler

__all__ = ["Callback", "EarlyStopping", "LearningRateScheduler"]
