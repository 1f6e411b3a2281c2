"""Check a backward pass that was written by hand on plain arrays, and name its first slip.

The learner's function is only ever called (`learner`). Its gradients are compared with the true
ones (`reference`, `exam`). If any is wrong, its steps are recorded (`recording`) and changed one
at a time (`usual_slips`) until the numbers come right (`search`, `causes`).

>>> def f(p, x):
...     z = p["w"] * x
...     dz = 2 * z
...     return np.mean(z**2), {"dw": np.sum(dz * x)}
>>> check_backprop(f, {"w": 2.0}, np.array([1.0, 2.0, 3.0]))
1 of 2 wrong.
First mistake: dw is 56, but should be 18.6667.
  Slip: the factor 1/m, for m = 3 rows, is missing.
Right: dz.
"""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from ...core.safe import quietly
from ...derivation.text import printable, rounded
from ..report import Report, headline, listed
from .causes import Inquiry
from .exam import Exam
from .learner import Learner, Point, subjects

SECONDS = 2.0  # of searching for slips


def check_backprop(f: Callable[..., Any], parameters: Any, *args: Any) -> Report:
    """Check the gradients of `loss, gradients = f(parameters, *args)`, on plain floats or arrays.

    `gradients` mirrors `parameters`, or is a dict with keys such as "dW1". Variables such as `dZ1`
    are marked too, beside their `Z1`. Printed, the report shows the first mistake and names the
    slip, if the numbers prove one. `f` is called many times, and always on copies.
    """
    if not callable(f):
        raise TypeError(f"check_backprop needs a function f(parameters, *args), got {f!r:.60}")
    with quietly(), redirect_stdout(io.StringIO()):
        learner = Learner(f, parameters, args)
        if not learner.point:
            hint = "The gradients must mirror the parameters, or have keys such as dW1 for W1."
            return Report(
                f"{headline([], [], learner.missing)}\n{hint}", [], [], 0, learner.missing
            )
        try:
            inquiry, note = _inquire(learner)
        finally:
            learner.run(learner.point)  # what `f` keeps, as in a layer's cache, is plain again
            learner.rewind()
    exam, missing = inquiry.exam, learner.missing
    lines = [headline(inquiry.right, inquiry.wrong, missing), *note, *_remarks(inquiry)]
    score = (len(exam.point) - len(exam.wrong)) / (len(exam.point) + len(missing))
    return Report("\n".join(lines), inquiry.right, inquiry.wrong, score, missing)


def _inquire(learner: Learner) -> tuple[Inquiry, list[str]]:
    """At the given parameters, unless they would make right code look wrong, or the reverse."""
    loss, again = (learner.loss(learner.point) for _ in range(2))
    if not math.isfinite(loss):
        raise ValueError(f"the loss is {loss} at these parameters, so it has no gradient to check")
    if loss != again:
        raise ValueError(
            f"check_backprop needs f to give the same loss each time, got {loss!r} and then "
            f"{again!r}. Draw any random numbers outside f, and change nothing that it reads again"
        )
    exam, note = Exam(learner, learner.point), []
    for scale in (0.3, 0.05, 0.01, 1e-3) if _is_flat(exam) else ():
        other = Exam(learner, {name: scale * x for name, x in learner.point.items()})
        if not _is_flat(other):
            why = "The loss is flat at these parameters, so they were scaled down."
            return Inquiry(other, SECONDS), [why]
    moved = _moved(learner, loss, 0.5)
    far = learner.loss(moved) if moved else math.nan
    if far == loss and all(map(np.any, exam.claims.values())):
        raise ValueError(
            "the loss does not move with the parameters: f must use its first argument"
        )
    if far != loss and all(x == rounded(x, 10) for x in (loss, far)) and far and not exam.exact:
        raise ValueError(f"the loss, {loss}, is rounded, which hides its slope: return it in full")
    if exam.wrong and all(np.all(np.isfinite(claim)) for claim in exam.claims.values()):
        for point, why in _fairer_points(exam):
            other = Exam(learner, point)
            if len(other.wrong) < len(exam.wrong):
                exam, note = other, [why]
    if moved and len(exam.wrong) < len(moved):
        elsewhere = Exam(learner, moved)
        if set(elsewhere.wrong) > set(exam.wrong):
            inquiry = Inquiry(elsewhere, SECONDS / 2)
            blunt = any(truth.is_blunt for truth in exam.truth.values())
            # Far away, a clip in the loss can set in. That is no slip of the backward pass.
            if blunt or all(mistake.slip for mistake in inquiry.mistakes):
                return inquiry, ["These parameters hide a mistake, so they were moved at random."]
    return Inquiry(exam, SECONDS), note


def _is_flat(exam: Exam) -> bool:
    """Whether every derivative is so near 0 that any backward pass would agree, or none."""
    return all(np.max(np.abs(exam.truth[name].slopes)) < 1e-9 for name in exam.point)


def _fairer_points(exam: Exam) -> Iterator[tuple[Point, str]]:
    """Where the usual formulas hold, if here they may not."""
    if exam.is_guarded:
        why = "The loss takes the log of nearly 0 at these parameters, so they were scaled down."
        for scale in 0.3, 0.05:
            yield {name: scale * x for name, x in exam.point.items()}, why
    # A kink makes a large difference. A small one might come right by chance.
    far_off = not all(exam.is_right(name, exam.claims[name], 1e-3) for name in exam.wrong)
    if far_off and (point := _moved(exam.learner, exam.loss, 1e-3)):
        yield point, "These parameters are on a kink, so this is just beside them."


def _moved(learner: Learner, loss: float, reach: float) -> Point | None:
    """The parameters, moved at random by up to `reach`, but not so far as to double the loss."""
    for scale in reach, reach / 10, reach / 100:
        rng = np.random.default_rng(0)
        point = {
            name: np.asarray(x + rng.normal(0, scale / max(x.shape, default=1) ** 0.5, x.shape))
            for name, x in learner.point.items()
        }
        if abs(learner.loss(point) - loss) <= (abs(loss) or 1.0):
            return point
    return None


def _remarks(inquiry: Inquiry) -> Iterator[str]:
    exam = inquiry.exam
    for position, ((first, *rest), slip, site) in enumerate(inquiry.mistakes):
        head = "Also wrong" if position else "First mistake"
        name = printable(str(first) if subjects(str(first)) else f"the gradient {first}")
        yield f"{head}: {name}{exam.contrast(first)}."
        if slip:
            where = f" (line {site[0].line}, in {site[0].code.co_name})" if site else ""
            yield f"  Slip{where}: {slip}."
        if rest:
            cause = "Wrong in the same way" if first in exam.point else "Following from it"
            yield f"  {cause}: {listed([*dict.fromkeys(map(str, rest))])}."
    left = [name for name in dict.fromkeys(map(str, inquiry.left)) if name not in inquiry.right]
    unmarked = [name for name in left if name not in inquiry.wrong]
    lists = {
        "Also wrong": [name for name in left if name in exam.point],
        "Right": inquiry.right,
        "Not marked, as the name may mean something else": unmarked,
    }
    yield from (f"{title}: {listed(names)}." for title, names in lists.items() if names)
    if not inquiry.search.has_time() and not all(mistake.slip for mistake in inquiry.mistakes):
        yield "The search for a slip ran out of time. Try fewer rows, or a smaller network."
    if not exam.exact:
        why = "the network is large" if exam.too_large else "the code cannot run on Values"
        yield f"Judged by finite differences, as {why}."
    if sampled := [name for name in exam.point if exam.truth[name].is_sampled]:
        yield f"Checked at a sample of entries, and along a random direction: {listed(sampled)}."
