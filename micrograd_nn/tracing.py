"""The old home of these names, until their importers have moved."""

from .core.origin import is_library, locate, user_line
from .core.tape import Given, Placeholder, Tape, TraceError, is_tracing, require_rule
from .core.view import is_hand_made, plain

__all__ = ["Given", "Placeholder", "Tape", "TraceError", "is_hand_made", "is_library", "is_tracing"]
__all__ += ["locate", "plain", "require_rule", "user_line"]
