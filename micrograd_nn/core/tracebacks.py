"""Tracebacks show the user's code: this package's frames are filtered out at its entry points.

Set the environment variable MICROGRAD_NN_TRACEBACK to `full` to keep every frame.
"""

import os
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from .origin import OURS, is_standard

P = ParamSpec("P")
R = TypeVar("R")


def filtered(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate an entry point. A hot path avoids the extra call by repeating this `try` itself."""

    @wraps(function)
    def entry_point(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise  # unlike `raise error`, this does not add the present frame again

    return entry_point


def hide_frames(error: BaseException) -> None:
    """Drop this package's frames from an error, and from the errors that led to it."""
    if os.environ.get("MICROGRAD_NN_TRACEBACK") == "full":
        return
    chain = [error]
    for link in chain:
        link.__traceback__ = _without_ours(link.__traceback__)
        for earlier in link.__cause__, link.__context__:
            if earlier is not None and not any(earlier is seen for seen in chain):
                chain.append(earlier)


def _without_ours(entry: TracebackType | None) -> TracebackType | None:
    """Our frames go, and so do those of the standard library that we called."""
    kept, hidden = [], False
    while entry:
        file = entry.tb_frame.f_code.co_filename
        hidden = file.startswith(OURS) or (hidden and is_standard(file))
        if not hidden:
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        outer.tb_next, entry = entry, outer
    return entry
