"""The old home of this name, until its importers have moved."""

from .core.primitives import Forward as Forward
