"""Gradients as formulas, read from the graph and from the derivative rules in `ops.py`.

A formula is a term (`terms`). An operation's own rule gives its local derivatives (`rules`), and
the chain rule joins those up between named nodes (`folding`). One printer writes a term as `text`,
`latex` or `python`. `recognition` tells which nodes are activations or a softmax.
"""

from .explanation import explain
from .export import to_python
from .names import gradients, label

__all__ = ["explain", "gradients", "label", "to_python"]
