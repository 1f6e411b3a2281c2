"""Decide whether a script's steps are right, wrong, or beyond telling.

It is "right" only if one loss accounts for every update. It is "wrong" only on evidence that no
other loss was meant: a slip is proved, or some updates do follow the loss, or none can follow any.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import nan
from time import process_time
from typing import NamedTuple

from ...derivation.text import printable
from ..recording.graph import Node, ancestors
from ..recording.operations import Unfollowed
from ..report import Report, inconclusive, listed
from .activations import Activations
from .chain import chain_rule
from .descent import DECAY, NORMED, Descent
from .exam import Exam, Marks
from .flaws import distrust, flaw
from .layout import Layout
from .losses import is_loss
from .steps import Update
from .wording import diagnose, quoted

SECONDS = 1.0  # after which one right step is enough
# Any other change to the error might only turn one loss into another, such as a weighted one.
NO_LOSS_EXPLAINS = re.compile(
    "sign is flipped|wrong (variable|weight)|is used for|stands in|activation, [a-z ]+, is missing"
    "|transpose|axis|already updated|earlier parts|Jacobian|never uses|left out|leaves out"
)
MOST_RIVALS = 4  # losses to search for a slip against


class Sheet(NamedTuple):
    exam: Exam
    marks: Marks


def judge_steps(nodes: list[Node], steps: list[list[Update]], whole: int) -> Report:
    """Judge the first `whole` steps, or as many as there is time for.

    The first goes last: optimizer state is known only by its coming from an earlier step. But
    only the first can show that a gradient of the wrong shape has been broadcast into a weight.
    """
    most = max(map(len, steps[:whole]))
    order = [k for k in [*range(1, whole), 0] if len(steps[k]) == most]
    if any(update.node.size != update.old.size for update in steps[0]):
        order.insert(0, 0)
    reports, deadline = list[Report](), process_time() + SECONDS
    for number in order:
        if any(reports) and (not number or process_time() > deadline):
            break
        try:
            report, is_final = _judge(Descent(nodes, steps, number))
        except Unfollowed as error:
            why = f"the weights go through {error}, which cannot be followed"
            return inconclusive(f"{why}. Write that part with NumPy or math")
        if is_final:
            return report
        reports.append(report)
    return max(reports, key=bool)


def _judge(descent: Descent) -> tuple[Report, bool]:
    """The report on one step, and whether it stands, whatever another step shows."""
    first = descent.problem
    names, place = [x.name for x in first.weights], quoted(descent.updates[0].node.path[-1])
    no_loss = inconclusive(
        f"no loss was found that the update descends ({place}). If it is gradient descent, "
        "compute the loss in the training loop, from the same forward pass"
    )
    if lines := flaw(descent):
        return Report("\n".join(lines), [], names, 0), True
    sheets = [*_sheets(Exam(first))] if first.losses else []
    if (
        sheets
        and not any(x.marks.fits and x.marks.loss.site for x in sheets)
        and descent.swap_decay()
    ):
        plain = [*_sheets(Exam(replace(first)))]
        if max(x.marks.merit for x in plain) > max(x.marks.merit for x in sheets):
            sheets, descent.notes[DECAY] = plain, None
        else:
            descent.swap_decay()
    if not (sheets := [x for x in sheets if _is_telling(x.marks, descent)]):
        return no_loss, False
    shown = [x for x in sheets if _is_shown(x.marks, descent)]
    # Where no loss fits, an implied one is better to search with: the errors are not part of it.
    best = max(
        sheets, key=lambda x: (x.marks.merit, x in shown if x.marks.fits else not x.marks.loss.site)
    )
    exam, marks = best
    if why := distrust(descent, exam.problem, marks.fits):
        return inconclusive(why, names), True
    if marks.fits and not marks.unknown:
        fitting = [x.marks.loss for x in sheets if x.marks.fits]
        report = _fitting(
            best, [] if any(x.marks.loss in fitting for x in shown) else shown, [*descent.notes]
        )
        return report, not report.ok
    if not marks.wrong:
        why = f"the loss is flat, or on a kink, at {listed([x.name for x in marks.unknown])}"
        return inconclusive(f"{why}. Start from small random weights", names), False
    rivals = sorted(
        sheets, key=lambda x: (x is not best, x not in shown, "squared" not in x.marks.loss.name)
    )
    for exam, marks in rivals[: 1 if best.marks.right else MOST_RIVALS]:
        twins = (x.marks for x in shown if marks.right and x.marks.wrong == marks.wrong)
        report, slips = _wrong(exam, marks, next(twins, marks)) if marks.wrong else (no_loss, [])
        # A small miss may come of an approximation that was meant.
        is_far = not all(marks.rows[x].agrees(marks.factor, 1e-2) for x in marks.wrong)
        is_proved = any(shown or marks.right or NO_LOSS_EXPLAINS.search(x) for x in slips)
        if is_proved or (is_far and (marks.right or ((slips or shown) and exam.is_asymmetric()))):
            return report, True
    why = "the updates are within 1% of the gradient, but no closer. Look for a rounded constant"
    return inconclusive(why, names) if marks.right else no_loss, bool(marks.right)


def _sheets(exam: Exam) -> Iterator[Sheet]:
    """Factors may differ as the lines' own learning rates do, or where a norm is clipped."""
    is_normed = any(x.rescaled == NORMED for x in exam.problem.weights)
    for marks in map(exam.settled, exam.problem.losses):
        factors = {x: marks.rows[x].ratio for x in marks.wrong if marks.rows[x].ratio > 0}
        unit = next((marks.factor / x.rate for x in marks.right), nan)
        excused = [x for x, k in factors.items() if is_normed or abs(k / x.rate / unit - 1) < 1e-3]
        wrong = [x for x in marks.wrong if x not in excused]
        yield Sheet(exam, marks._replace(right=marks.right + excused, wrong=wrong))


def _is_telling(marks: Marks, descent: Descent) -> bool:
    """A loss that is flat says nothing, and a number that may be no loss can only acquit."""
    loss, rest = marks.loss, descent.live - descent.used
    is_sure = not loss.site or is_loss(loss.nodes[0], rest) or (marks.right and loss.nodes[0].label)
    return marks.fits or (bool(is_sure) and any(rows.sharp.any() for rows in marks.rows.values()))


def _is_shown(marks: Marks, descent: Descent) -> bool:
    """Whether the script itself computes this loss, of the very predictions that it trains on."""
    if not marks.loss.site or not is_loss(marks.loss.nodes[0], descent.live - descent.used):
        return False
    behind = ancestors(marks.loss.nodes, descent.live)
    if any(x.name in ("matmul", "outer") for x in behind & descent.backward):  # a gradient's norm
        return False
    seen = {x.fingerprint for x in behind if x.is_float}
    groups = (loss.outputs for loss in descent.problem.losses if loss.outputs)
    return any(all(x.fingerprint in seen for x in outputs) for outputs in groups)


def _fitting(sheet: Sheet, unfitting: list[Sheet], notes: list[str]) -> Report:
    """One loss accounts for every update. The losses that the script computes may not."""
    (exam, marks), names = sheet, [x.name for x in sheet.marks.rows]
    is_common = all(not x.rescaled and rows.agrees(marks.factor) for x, rows in marks.rows.items())
    factor = f"{marks.factor:.4g} times" if is_common else "a positive multiple of"
    fact = printable(f"each update is {factor} the gradient of {marks.loss.name}")
    for other in unfitting:
        name = printable(other.marks.loss.name)
        if all(rows.ratio < 0 for rows in other.marks.rows.values()):
            notes.append(f"The script climbs {name}, as is right for a likelihood.")
        elif other.marks.wrong:
            report, slips = _wrong(*other, other.marks)
            if DECAY not in notes and any("penalty is left out" in slip for slip in slips):
                return report
            why = (
                f"two losses disagree. The script computes {name}, but that is not the loss that "
                f"it descends: {fact}. If you meant that one, compute it instead"
            )
            mend = [x for x in report.text.splitlines() if x.startswith(("  ", "Mend")) and slips]
            lines = [inconclusive(why).text, *["Otherwise, mend this:"] * bool(slips), *mend[:3]]
            return Report("\n".join(lines), [], [], 0, unmatched=names)
    layout = Layout(exam.problem, marks.loss, exam.trials[0].values)
    unused = {a.assignment: rule for rule, _, a in Activations(layout).all if layout.is_unused(a)}
    notes += [f"This {x.name} is computed and never used: {quoted(at)}" for at, x in unused.items()]
    return Report(
        "\n".join([f"Right: {fact}.", f"Checked: {listed(names)}.", *notes]), names, [], 1
    )


def _wrong(exam: Exam, marks: Marks, named: Marks) -> tuple[Report, list[str]]:
    """`named` are the same marks against the script's own loss, if it has one."""
    lines, right, wrong, slips = diagnose(exam, marks, named)
    count, loss = len(exam.problem.weights), printable(named.loss.name)
    verb = "does" if len(wrong) == 1 else "do"
    head = f"Wrong: {len(wrong)} of {count} updates {verb} not follow the gradient of {loss}."
    text = "\n".join([head, *lines, *chain_rule(exam, named, wrong[0])])
    return Report(text, right, wrong, len(right) / count), slips
