"""What to tell a user whose NumPy or SciPy code cannot work on Values."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import walk_stack, walk_tb
from types import FrameType

_FROM_PLAIN_OBJECTS = re.compile(r"loop of ufunc|ufunc '\w+' not supported|^'(float|int)' object")


def unsupported(what: str) -> TypeError:
    advice = _for_scipy(walk_stack(None)) or (
        "Write it with functions that do, define it with mn.primitive, or call it on .data if it "
        "needs no gradient"
    )
    return TypeError(f"{what} does not work on Values. {advice}")


@contextmanager
def with_advice() -> Iterator[None]:
    """NumPy does not ask us about a plain array of objects, and its errors do not say so."""
    try:
        yield
    except (TypeError, AttributeError) as error:
        first = error.__context__ or error  # a trace replaces the error by its own
        advice = _for_scipy(walk_tb(first.__traceback__))
        if not advice and _FROM_PLAIN_OBJECTS.search(str(error)):
            advice = (
                "np.array, np.asarray, pandas and SciPy put Values in a plain array of objects, on "
                "which NumPy can do little. Use mn.array, mn's functions or mn.primitive there."
            )
        if advice and advice not in [str(error)[-len(advice) :], *getattr(error, "__notes__", ())]:
            error.add_note(advice)
        raise


def _for_scipy(frames: Iterable[tuple[FrameType, int]]) -> str:
    modules = " ".join(str(frame.f_globals.get("__name__")) for frame, _ in frames)
    if "scipy.stats." in modules:
        return (
            "scipy.stats needs plain numbers. Write the formula with mn's functions: "
            "norm.logpdf(x, m, s) is -0.5 * ((x - m) / s) ** 2 - mn.log(s * np.sqrt(2 * np.pi)). "
            "scipy.special's ndtr, gammaln, betaln and xlogy work on Values."
        )
    if "scipy.special._logsumexp" in modules:
        return (
            "In place of SciPy's logsumexp, softmax and log_softmax, use mn.logsumexp(x, axis), "
            "mn.softmax(x, axis) and x - mn.logsumexp(x, axis, keepdims=True)."
        )
    return ""
