"""Gradients as formulas: read from the graph and the one table of rules, never written again."""

from .backward import gradients
from .names import label

__all__ = ["gradients", "label"]
