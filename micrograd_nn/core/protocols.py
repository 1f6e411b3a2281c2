"""Moved to micrograd_nn/protocols."""

from ..protocols import is_truth as is_truth
