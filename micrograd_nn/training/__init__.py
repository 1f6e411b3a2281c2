"""Fit any Module to rows of data.

data        checks what the user passes, and makes float64 tables of it; `shapes` is for images
losses, metrics, regularizers and optimizers are each written once, as scalar code
objective   joins a model, a loss, metrics and penalties into one function of a row
fitting     checks the arguments; `epochs` is the loop, with `callbacks` and `progress`
descent     takes the steps, on Values or in machine code; `postmortem` says why one failed
inference   has predict and evaluate
"""

from . import losses, metrics, optimizers
from .epochs import History
from .fitting import fit
from .inference import evaluate, predict

__all__ = ["fit", "predict", "evaluate", "History", "losses", "metrics", "optimizers"]
