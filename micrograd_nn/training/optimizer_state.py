"""What lets training resume: the optimizer state, and the position in the shuffles and dropout.

>>> w, state = Value(1.0), OptimizerState(np.zeros((1, 1)), clocks=[])
>>> state.commit([w], np.array([[0.9], [0.5]]), clocks=[])
>>> w.data, state.averages.tolist()
(0.9, [[0.5]])
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from random import Random
from typing import Any

import numpy as np

from ..engine import Value
from .data import Table
from .randomness import fresh_seed


@dataclass
class OptimizerState:
    """An optimizer's state for one list of parameters."""

    averages: Table  # one row for each running average, one column for each parameter
    clocks: list[float]
    seed: int | None = None
    shuffler: "np.random.Generator | None" = None
    dropout_key: int | None = None  # with the count of rows, it decides what is dropped
    rows_seen: int = 0

    def seed_randomness(self, seed: int | None) -> None:
        """Seed the shuffles and the dropout, unless they are under way with this seed already."""
        if self.shuffler is None or seed not in (None, self.seed):
            self.seed, self.dropout_key = seed, None
            self.shuffler = np.random.default_rng(fresh_seed() if seed is None else seed)
        if self.dropout_key is None:
            self.dropout_key = (
                fresh_seed() if self.seed is None else Random(self.seed).getrandbits(51)
            )

    def inherit(self, earlier: "OptimizerState") -> None:
        """Go on with the shuffles and the dropout of a fit whose parameters have changed."""
        if self.shuffler is None:
            self.seed, self.shuffler = earlier.seed, earlier.shuffler
            self.dropout_key, self.rows_seen = earlier.dropout_key, earlier.rows_seen
        self.seed_randomness(None)

    def commit(self, parameters: Sequence[Value], rows: Any, clocks: list[float]) -> None:
        """Set the weights, from the first row, and the averages. Ctrl-C cannot cut in."""
        averages = self.averages.copy()
        for i, row in enumerate(rows[1:]):
            averages[i] = row
        owners = chain((self, self), parameters)
        names = chain(("averages", "clocks"), repeat("_data"))
        # Python looks for Ctrl-C between bytecodes, and this loop has none.
        deque(map(setattr, owners, names, [averages, clocks, *rows[0].tolist()]), maxlen=0)
