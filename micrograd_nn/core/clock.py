"""The count that orders nodes, and the hooks by which a trace hears what happens to Values.

Outside a trace `stamp` is a bare counter, so plain code does not pay for the hook.

>>> first, second = stamp(None), stamp(None)
>>> first < second, listener()
(True, None)
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from itertools import count
from threading import Lock, get_ident
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., None])

_births, _lock = count(), Lock()
_count: Callable[[Any], int] = partial(next, _births)  # the node serves as next's unused default
stamp = _count
listeners: dict[int, Any] = {}  # the innermost Tape of each thread that is tracing
# When the outermost running `grad` began. Younger nodes stand for what would be plain numbers.
began: ContextVar[float] = ContextVar("began", default=math.inf)


def listener() -> Any:
    """This thread's Tape, or None."""
    return listeners.get(get_ident())


def listen(tape: Any) -> None:
    """Make this thread's Values report to a Tape, or to None."""
    global stamp
    with _lock:
        if tape is None:
            del listeners[get_ident()]
        else:
            listeners[get_ident()] = tape
        stamp = _count_and_report if listeners else _count


def _count_and_report(node: Any) -> int:
    node._birth = birth = next(_births)
    if tape := listeners.get(get_ident()):
        tape.made(node)
    return birth


def traceable(backward: F) -> F:
    """Under a trace, the Tape does the work."""

    @wraps(backward)
    def either(self: Any) -> None:
        if listeners and (tape := listener()):
            tape.backward(self)
        else:
            backward(self)

    return either  # type: ignore[return-value]
