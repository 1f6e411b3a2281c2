"""The count that puts nodes in order, and the register of the Tapes that listen to Values.

>>> next(creation_order) < next(creation_order), listener()
(True, None)
"""

import math
from contextvars import ContextVar
from itertools import count
from threading import get_ident
from typing import Any

creation_order = count()
listeners: dict[int, Any] = {}  # the innermost Tape of each thread that is tracing
# When the outermost running `grad` began. Younger nodes stand for what would be plain numbers.
began: ContextVar[float] = ContextVar("began", default=math.inf)


def listener() -> Any:
    """This thread's Tape, or None."""
    return listeners.get(get_ident())


def listen(tape: Any) -> None:
    """Make this thread's Values report to a Tape, or to None."""
    if tape is None:
        del listeners[get_ident()]
    else:
        listeners[get_ident()] = tape
