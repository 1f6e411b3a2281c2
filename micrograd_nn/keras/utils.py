"""Keras's `utils`: one seed for everything, and one-hot targets.

>>> to_categorical([2, 0]).tolist()
[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
"""

import random
from typing import Any

import numpy as np

from ..arguments import positive
from ..training.data import Table, refuse, table
from ..training.randomness import checked_seed, fix_seeds

__all__ = ["set_random_seed", "to_categorical"]


def set_random_seed(seed: int) -> None:
    """Make later weights, shuffles and dropout repeatable, and seed `random` and `np.random`.

    >>> set_random_seed(1234)  # doctest: +SKIP
    """
    if (integer := checked_seed(seed)) is None:
        raise ValueError("seed must be an integer, got None")
    np.random.seed(integer)
    random.seed(integer)
    fix_seeds(integer)


def to_categorical(x: Any, num_classes: int | None = None) -> Table:
    """Class numbers as rows of 0 with one 1. Without `num_classes`, the largest sets the width.

    >>> to_categorical([1, 0]).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    labels = table(x if np.ndim(x) else [x], "x")
    refuse((labels < 0) | (labels != np.floor(labels)), labels, "x", "is no class number")
    count = int(labels.max()) + 1 if num_classes is None else positive(num_classes, "num_classes")
    refuse(labels >= count, labels, "x", f"is out of range for {count} classes")
    if labels.size * count > 2**30:
        raise ValueError(f"{labels.size:,} rows of {count:,} classes would take over 8 GiB")
    hot: Table = (labels[..., None] == np.arange(count)).astype(float)
    return hot.reshape(*(np.shape(x)[:1] if labels.shape[1] == 1 else labels.shape), count)
