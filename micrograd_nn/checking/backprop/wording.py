"""Write the report on an exam, in the learner's own names and lines."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...derivation.text import printable
from ..recording.graph import unmoved
from ..recording.source import Site
from ..report import listed
from .exam import Exam, Marks
from .inquiry import Inquiry
from .problem import Weight
from .search import Mistake

MOST_LINES = 4  # that are quoted as suspects


class Diagnosis(NamedTuple):
    lines: list[str]
    right: list[str]
    wrong: list[str]
    slips: list[str]


def quoted(site: Site) -> str:
    return printable(site.where if site.source.is_made_up else f"{site.where}:  {site.text()}")


def diagnose(exam: Exam, marks: Marks, named: Marks) -> Diagnosis:
    """A function's inner variables are marked too. A script's only help to find the line."""
    with warnings.catch_warnings(action="ignore"):  # a repair that does not fit can set off any
        inquiry, weights = Inquiry(exam, marks), exam.problem.weights
    names = {x.name for x in weights}
    inner = {
        x: ok
        for x, ok in inquiry.inner.items()
        if x.name not in names and not exam.problem.is_scaled
    }
    cleared, lines, wrong = inquiry.behind(marks.right), [], []
    for position, mistake in enumerate(inquiry.mistakes):
        is_forward = any(x.site in mistake.sites for x in inquiry.layout.forward)
        spoiled = set() if is_forward else inquiry.behind(mistake.weights) - cleared
        answers = [
            x
            for x, ok in inner.items()
            if not ok and x.gradients[0] in spoiled and x.name not in wrong
        ]
        own = sorted((x for x in weights if x in mistake.weights), key=_time)
        first, *rest = [*answers, *own] if own else mistake.weights
        head = "Also wrong" if position else "First mistake"
        lines += [f"{head}: {printable(_contrast(exam, named, first))}", *_account(mistake)]
        lines += [f"  Following from it: {listed([x.name for x in rest])}."] * bool(rest)
        wrong += [x.name for x in (first, *rest)]
    if left := [x.name for x in marks.wrong if x.name not in wrong]:
        lines.append(f"Also wrong: {listed(left)}.")
    if not inquiry.has_time() and not all(x.slip for x in inquiry.mistakes):
        lines.append("The search for a slip ran out of time. Try fewer rows, or a smaller network.")
    fine = [x for x, ok in inner.items() if ok] + [
        x for x in weights if x not in marks.wrong + marks.unknown
    ]
    right = [x.name for x in sorted(fine, key=_time)]
    lines += [f"Right: {listed(right)}."] * bool(right)
    return Diagnosis(
        lines,
        right,
        [x for x in wrong + left if x in names or inner],
        [x.slip for x in inquiry.mistakes if x.slip and x.sites],
    )


def _time(weight: Weight) -> int:
    return unmoved(weight.gradients[0]).index


def _contrast(exam: Exam, marks: Marks, weight: Weight) -> str:
    """Where a wrong gradient is furthest off, in the first trial that shows it."""
    subject = f"the gradient of {weight.name}" if exam.problem.is_scaled else weight.name
    shape, own = weight.parts[0].shape, weight.misfit(exam.trials[0].values)
    if own is not None:
        return f"{subject} has shape {own}, but should have {shape}."
    for trial in exam.trials:
        truth = trial.measured(weight)
        rows = truth.rows(weight.claim(trial.values), marks.loss)
        if np.max(misses := rows.misses(marks.factor)) > 0:
            break
    k = int(np.argmax(misses[: len(truth.places)]))
    where = (
        str([*map(int, np.unravel_index(truth.places[k], shape))] or "")
        if len(weight.parts) == 1
        else ""
    )
    if misses[k] <= 0 < np.max(misses):
        k, where = int(np.argmax(misses)), ", along one direction,"
    claim, truly = rows.claims[k] / marks.factor + 0.0, rows.derivatives[k] + 0.0
    text = f"{subject}{where} is {claim:.6g}, but should be {truly:.6g}"
    if (
        np.isfinite(ratio := exam.rows(weight, marks.loss).ratio / marks.factor)
        and sum(weight.sizes) > 1
        and abs(ratio - 1) > 1e-3
    ):
        text += f"; every entry is {ratio:.4g} times the true one"
    return f"{text}{trial.why and f' ({trial.why})'}."


def _account(mistake: Mistake) -> Iterator[str]:
    if mistake.slip and [x.source.is_made_up for x in mistake.sites] == [True]:
        function, line = mistake.sites[0].line
        yield printable(f"  Slip (line {line}, in {function}): {mistake.slip}.")
        return
    if len(mistake.sites) > 1:
        yield "  Look at these lines:"
    yield from (f"  {quoted(site)}" for site in mistake.sites[:MOST_LINES])
    if mistake.slip:
        yield f"  Slip: {printable(mistake.slip)}."
    if mistake.mended:
        yield f"  Mended:  {printable(mistake.mended)}"
    if mistake.other:
        yield f"  A change to this line would do as well: {quoted(mistake.other)}"
