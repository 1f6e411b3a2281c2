"""Keras's regularizers.

>>> penalty = l2(0.001)
"""

from ..training.regularizers import L1, L1L2, L2

l1, l2, l1_l2 = L1, L2, L1L2

__all__ = ["l1", "l1_l2", "l2", "L1", "L1L2", "L2"]
