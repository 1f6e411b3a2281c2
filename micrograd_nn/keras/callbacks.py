"""Keras's callbacks.

>>> callbacks = [EarlyStopping(patience=5)]
"""

from ..training.callbacks import Callback, EarlyStopping, LearningRateScheduler

__all__ = ["Callback", "EarlyStopping", "LearningRateScheduler"]
