"""Check gradients: a rule against differences, and a learner's work against `backward`.

>>> from micrograd_nn import Value
>>> w = Value(3.0, label="w")
>>> check_derivation(w * w, {"dedw": 6})
1 of 1 right.
"""

from .backprop.functions import check_backprop, check_layer
from .gradient_check import gradcheck
from .marking import check_derivation
from .scripts import check_script

__all__ = ["check_backprop", "check_derivation", "check_layer", "check_script", "gradcheck"]
