"""Moved to micrograd_nn/special.py."""

from ..special import *  # noqa: F403
