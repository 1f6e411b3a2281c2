"""Two small problems that one neuron cannot solve and a hidden layer can.

>>> [table.shape for table in coffee()]
[(200, 2), (200, 1)]
"""

import numpy as np
from numpy.typing import NDArray

from .arguments import positive

__all__ = ["beans", "coffee"]

Table = NDArray[np.float64]


def beans(n: int = 100, seed: int = 0) -> tuple[Table, Table]:
    """Bean sizes in [0, 2), sorted, and 1 where a bean is toxic: the middle sizes are.

    Both arrays have shape (n, 1).

    >>> X, y = beans(n=50)
    """
    rng = np.random.default_rng(seed)
    size = np.sort(rng.uniform(0, 2, (positive(n, "n"), 1)), axis=0)
    toxin = 0.7 * size + 0.5 + rng.uniform(-0.01, 0.01, size.shape)
    return size, ((toxin > 0.8) & (toxin < 1.4)).astype(float)


def coffee() -> tuple[Table, Table]:
    """200 roasts as (temperature in Celsius, minutes), and 1 where the roast is good.

    These are the data of the coffee-roasting lab in DeepLearning.AI's Machine Learning
    Specialization. The shapes are (200, 2) and (200, 1).

    >>> X, y = coffee()
    >>> int(y.sum())
    43
    """
    u, v = np.random.default_rng(2).random((200, 2)).T
    heat, minutes = 150 + 135 * u, 11.5 + 4 * v
    good = (heat > 175) & (heat < 260) & (minutes > 12) & (minutes < 15)
    good &= minutes <= 21 - 3 * heat / 85
    return np.column_stack([heat, minutes]), good.astype(float)[:, None]
