"""Gradients as formulas: read from the graph and the one table of rules, never written again.

A formula is a term (`terms`), found from a row's own rule (`rules`) and joined up between named
nodes (`folding`). One printer writes it as `text`, `latex` or `python`.

>>> from micrograd_nn import Value
>>> w = Value(3.0, label="w")
>>> explain(w * w, "w")
dedw = 2*w = 6
"""

from .explanation import explain
from .export import to_python
from .names import gradients, label

__all__ = ["explain", "gradients", "label", "to_python"]
