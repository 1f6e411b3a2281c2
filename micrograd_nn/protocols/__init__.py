"""Value's base classes: what a first reading of engine.py can skip. They stand on ops.py."""

from .fields import split
from .numeric import Protocols, is_truth
from .updates import watch_updates

__all__ = ["Protocols", "is_truth", "split", "watch_updates"]
