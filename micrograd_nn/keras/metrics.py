"""Keras's metrics. Each loss is one too.

>>> metrics = [BinaryAccuracy(), MeanAbsoluteError()]
"""

from ..training.metrics import *  # noqa: F403
from .losses import *  # noqa: F403
