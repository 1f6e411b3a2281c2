"""Fit any Module to rows of data.

data        checks what the user passes, and makes float64 tables of it
losses, metrics, regularizers and optimizers are each written once, as scalar code
            (`optimizer_base` has what optimizers share, such as clipping, and `memory` their state)
objective   joins a model, a loss, metrics and penalties into one function of a row
fitting     checks the arguments; `epochs` is the loop, with `callbacks` and `progress`
descent     takes the steps, on Values or in machine code; `postmortem` says why one failed
inference   has predict and evaluate
layers      with `normalization` and `sequential`, learn their shapes; `stage` is their base
"""

from . import losses, metrics, optimizers
from .epochs import History
from .fitting import fit
from .inference import evaluate, predict
from .layers import Dense, Dropout, Embedding, Input
from .normalization import Normalization
from .sequential import Sequential

# fmt: off
__all__ = [
    "fit", "predict", "evaluate", "History", "losses", "metrics", "optimizers",
    "Sequential", "Input", "Dense", "Dropout", "Embedding", "Normalization",
]
# fmt: on
