"""Write the report on an exam, in the learner's own names and lines."""

from collections.abc import Iterator

import numpy as np

from ...derivation.text import printable
from ..recording.graph import ancestors
from ..recording.source import Site
from ..report import listed
from .exam import Exam, Marks
from .inquiry import Inquiry, Mistake
from .problem import Weight

MOST_LINES = 4  # that are quoted as suspects


def quoted(site: Site) -> str:
    return f"{printable(site.where)}:  {printable(site.text())}"


def contrast(exam: Exam, marks: Marks, weight: Weight) -> tuple[str, str]:
    """Where a wrong gradient is furthest off, and why the weights were moved to show it."""
    first, is_scaled = exam.trials[0], exam.problem.is_scaled
    subject = f"the gradient of {weight.name}" if is_scaled else weight.name
    if (shape := weight.misfit(first.values)) is not None:
        return f"{subject} has shape {shape}, but should have {weight.parts[0].shape}", ""
    rows = exam.rows(weight, marks.loss, [trial.values for trial in exam.trials])
    factor = marks.factor
    if weight not in exam.problem.weights and np.linalg.norm(rows.slopes):  # it may lack the 1/m
        factor = 1.0
    misses, start = rows.misses(factor), 0
    for trial in exam.trials:
        places = trial.measured(weight).places
        count = len(trial.measured(weight).slopes[0])
        if np.max(misses[start : start + count]) > 0:
            break
        start += count
    else:
        return f"{subject} is wrong", ""
    k = int(np.argmax(misses[start : start + len(places)]))
    where = (
        str([*map(int, np.unravel_index(places[k], weight.parts[0].shape))] or "")
        if len(weight.parts) == 1
        else ""
    )
    if misses[start + k] <= 0:
        k, where = int(np.argmax(misses[start : start + count])), ", along one direction,"
    claim, slope = rows.claims[start + k] / factor + 0.0, rows.slopes[start + k] + 0.0
    text = f"{subject}{where} is {claim:.6g}, but should be {slope:.6g}"
    if np.isfinite(ratio := rows.ratio / factor) and sum(weight.sizes) > 1:
        text += f"; every entry is {ratio:.4g} times the true one"
    return text, trial.why


def mistake_lines(mistake: Mistake, head: str, following: list[str]) -> Iterator[str]:
    yield head
    if len(mistake.sites) > 1:
        yield "  Look at these lines:"
    yield from (f"  {quoted(site)}" for site in mistake.sites[:MOST_LINES])
    if mistake.slip:
        yield f"  Slip: {printable(mistake.slip)}."
    if mistake.mended:
        yield f"  Mended:  {printable(mistake.mended)}"
    if mistake.other:
        yield f"  A change to this line would do as well: {quoted(mistake.other)}"
    if following:
        yield f"  Following from it: {listed(following)}."


def diagnosis(exam: Exam, marks: Marks) -> tuple[Inquiry, list[str], list[str], list[str]]:
    """The inquiry into the marks, its account, and the names of the right and wrong answers."""
    contrasts = {x: contrast(exam, marks, x) for x in marks.wrong}
    before = [trial.values for trial in exam.trials]
    inquiry = Inquiry(exam, marks)
    for trial, values in zip(exam.trials, before, strict=True):
        trial.values = values
    names = {x.name for x in exam.problem.weights}
    inner = (
        {}
        if exam.problem.is_scaled
        else {x: ok for x, ok in inquiry.inner.items() if x.name not in names}
    )
    cleared = ancestors((x for each in marks.right for x in each.gradients), exam.problem.live)
    lines, wrong = [], []
    for position, mistake in enumerate(inquiry.mistakes):
        behind = ancestors(
            (x for each in mistake.weights for x in each.gradients), exam.problem.live
        )
        is_forward = any(x.site in mistake.sites for x in inquiry.layout.forward)
        spoiled = [
            x
            for x, ok in inner.items()
            if not ok
            and not is_forward
            and x.gradients[0] in behind - cleared
            and x.name not in wrong
        ]
        first, *rest = [*spoiled, *mistake.weights]
        text, why = contrasts.get(first) or contrast(exam, marks, first)
        head = f"{'Also wrong' if position else 'First mistake'}: {printable(text)}."
        lines += [why] * (bool(why) and why not in lines)
        lines += mistake_lines(mistake, head, [x.name for x in rest])
        wrong += [x.name for x in (first, *rest)]
    if left := [x.name for x in marks.wrong if x.name not in wrong]:
        lines.append(f"Also wrong: {listed(left)}.")
    if not inquiry.has_time() and not all(x.slip for x in inquiry.mistakes):
        lines.append("The search for a slip ran out of time. Try fewer rows, or a smaller network.")
    fine = [x for x in exam.problem.weights if x not in marks.wrong and x not in marks.unknown]
    fine = sorted(
        [*(x for x, ok in inner.items() if ok), *fine], key=lambda x: x.gradients[0].index
    )
    return inquiry, lines, [x.name for x in fine], wrong + left
