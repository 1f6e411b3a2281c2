"""Check gradients: a rule against differences, and a learner's work against `backward`.

>>> from micrograd_nn import Value
>>> w = Value(3.0, label="w")
>>> check_derivation(w * w, {"dedw": 6})
1 of 1 right.
"""

from .backprop import check_backprop
from .gradient_check import gradcheck
from .marking import check_derivation

__all__ = ["check_backprop", "check_derivation", "gradcheck"]
