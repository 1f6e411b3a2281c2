"""Fit any Module to rows of data.

data        checks what the user passes, and makes float64 tables of it
losses, metrics and optimizers are each written once, as scalar code
objective   joins a model, a loss and metrics into one function of a row
descent     takes the steps, on Values or in machine code
fitting     is the loop over epochs, which `progress` shows
inference   has predict and evaluate
layers and sequential are the Keras spelling
saving      writes and reads a model's `state` and its `blueprints`
"""

from . import losses, metrics, optimizers
from .fitting import History, fit
from .inference import evaluate, predict
from .layers import Dense, Input, Normalization
from .saving import load, save
from .sequential import Sequential

# fmt: off
__all__ = [
    "fit", "predict", "evaluate", "History", "save", "load", "losses", "metrics", "optimizers",
    "Sequential", "Input", "Dense", "Normalization",
]
# fmt: on
