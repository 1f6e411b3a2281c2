"""Gradients as formulas: read from the graph and the one table of rules, never written again.

>>> from micrograd_nn import Value
>>> w = Value(3.0, label="w")
>>> explain(w * w, "w")
dedw = 2*w = 6
"""

from .backward import gradients
from .explanation import explain
from .marking import check_derivation
from .names import label
from .source import to_python

__all__ = ["check_derivation", "explain", "gradients", "label", "to_python"]
