"""Watch a script train for a few steps, and judge its updates.

>>> script = "w = 0.5\\nfor x in 1.0, 2.0, 3.0:\\n    w -= 0.1 * 2 * (w * x - 1) * x"
>>> judge_training([("net.py", script)], {}).verdict
'right'
"""

import ast
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.origin import is_library
from ...core.safe import quietly
from ...derivation.text import printable, rounded
from ..recording.graph import Node, ancestors, descendants
from ..recording.memory import Memory
from ..recording.operations import Unfollowed
from ..recording.recorder import Recorder
from ..recording.source import Site
from ..report import Report, inconclusive, listed
from .activations import Activations
from .chain import chain_rule
from .descent import Descent
from .exam import Exam, Marks
from .layout import Layout
from .losses import is_loss
from .repairs import scale_slip
from .steps import Update, find_steps
from .wording import diagnose, quoted

STEPS = 4  # to wait for; the last may be unfinished
MOST_COST = 600_000  # of the graph, in scalar nodes: about 2 GB if it is all arrays
NO_STEP = (
    "no training step was found: nothing like `w -= rate * gradient` ran, with a gradient that was "
    "computed from w. Make the script train when it is run, or give the function that computes "
    "the gradients to check_backprop"
)


class Enough(BaseException):
    """Stops the script. It is no Exception, so that the script does not catch it."""


class Watch:
    """Looks for steps now and then, so that looking takes only a share of the time."""

    def __init__(self) -> None:
        self.recorder, self.turns = Recorder(self._turn), Counter[Site]()
        self.limit, self.is_done = 200, False

    def _turn(self, site: Site) -> None:
        self.turns[site] += 1
        memory = self.recorder.memory
        if not self.is_done and (memory.cost > self.limit or self.turns[site] == STEPS + 1):
            with quietly():
                steps = _repeating(find_steps(memory.nodes))
            self.limit, is_full = memory.cost * 3 // 2 + 200, memory.cost > MOST_COST
            self.is_done = len(steps) >= (2 if memory.cost > MOST_COST // 8 else STEPS)
            if is_full and not self.is_done and (not steps or memory.cost > 2 * MOST_COST):
                self.recorder.memory, self.limit = Memory(), MOST_COST // 2
        if self.is_done:
            raise Enough


def _repeating(steps: list[list[Update]]) -> list[list[Update]]:
    """The first run of steps of the same code, or else the largest step."""
    runs: dict[Any, list[list[Update]]] = {}
    for step in steps:
        runs.setdefault(frozenset(update.node.site for update in step), []).append(step)
    best = max(
        runs.values(),
        key=lambda run: (min(len(run), 2), len(run[0]), run[0][0].node.index),
        default=[],
    )
    return steps[steps.index(best[0]) :] if len(best) > 1 else best


def judge_training(
    cells: Sequence[tuple[str, str]], scope: dict[str, Any], filename: str = ""
) -> Report:
    """Run each (title, source) in turn until the weights have changed a few times."""
    watch, failures = Watch(), []
    for title, text in cells:
        try:
            with watch.recorder as recorder:
                recorder.run(title, text, scope, filename)
        except (Enough, SystemExit):
            break
        except Exception as error:  # a stale cell of a notebook need not matter to the next
            failures.append(_failure(error, title))
    nodes = watch.recorder.memory.nodes
    with quietly():
        steps = find_steps(nodes)
        if not (chosen := _repeating(steps)):
            return inconclusive(failures[0] if failures else NO_STEP)
        try:
            report = _judge(nodes, chosen, watch.is_done)
            return (
                report
                if report is not None
                else inconclusive(
                    failures[0] if failures else NO_LOSS.format(quoted(chosen[0][0].node.site))
                )
            )
        except Unfollowed as error:
            return inconclusive(
                f"the weights go through {error}, which cannot be followed. Write that part with NumPy or math"
            )


NO_LOSS = (
    "no loss was found that the update descends ({}). If it is gradient descent, compute the loss "
    "in the training loop, from the same forward pass"
)


def _failure(error: Exception, title: str) -> str:
    frames = [x for x in traceback.extract_tb(error.__traceback__) if not is_library(x.filename)]
    line = error.lineno if isinstance(error, SyntaxError) else frames and frames[-1].lineno
    where = f"{frames[-1].filename.replace(chr(92), '/').split('/')[-1] if frames else title}, line {line}"
    advice = "Mend that, and check again"
    if isinstance(error, SyntaxError):
        advice = "If this is Python 2, convert it to Python 3: `print x` becomes `print(x)`"
    elif isinstance(error, NameError) and error.name in ("xrange", "raw_input", "unicode"):
        advice = "This is Python 2: convert it to Python 3"
    elif isinstance(error, ImportError):
        advice = "Install the missing package, or put the missing file beside the script"
    elif isinstance(error, OSError):
        advice = "Put the data file where the script looks for it; a few rows are enough"
    elif isinstance(error, EOFError):
        advice = "The check cannot answer input(): put the answer into the script"
    elif isinstance(error, MemoryError):
        advice = "It needs more memory than the check allows: use fewer rows"
    return f"the code stopped before it trained, at {where}, with {type(error).__name__}: {printable(str(getattr(error, 'msg', error)))[:200]}. {advice}"


def _judge(nodes: list[Node], steps: list[list[Update]], is_cut: bool) -> Report | None:
    """The first and the last whole step. Weights that start as integers are missed in the first."""
    whole = range(min(len(steps) - is_cut, STEPS))
    sizes = [len({x for update in steps[k] for x in update.places}) == len(steps[k]) for k in whole]
    usable = [
        k
        for k in whole
        if len(steps[k]) >= max(len(steps[j]) for j in whole) and (k or sizes[0] or not any(sizes))
    ]
    reports = []
    for number in dict.fromkeys([usable[0], usable[-1]]):
        report = _judge_step(Descent(nodes, steps, number), nodes)
        if report is not None and report.verdict == "wrong":
            return report
        reports += [report] * (report is not None)
    # Zero weights can leave a first step undecided, but a doubt about the loss stands.
    return min(
        reports, key=lambda x: (x.unmatched != ["loss"], not x.ok, -len(x.text)), default=None
    )


def _judge_step(descent: Descent, nodes: list[Node]) -> Report | None:
    if not descent.problems[0].losses:
        return None
    exams = [Exam(descent.problems[0])]
    sheets = [(exams[0], exams[0].marks(loss)) for loss in exams[0].problem.losses]
    if all(marks.wrong or not marks.loss.site for _, marks in sheets):
        sheets += [
            (exam, exam.marks(loss))
            for exam in map(Exam, descent.problems[1:])
            for loss in exam.problem.losses
        ]
    sheets = [(exam, _with_own_rates(exam, marks)) for exam, marks in sheets]
    shown = [each for each in sheets if _is_shown(each[1], descent, [m for _, m in sheets])]
    exam, marks = max(
        sheets,
        key=lambda each: (
            each[1].merit,
            each in shown if not each[1].wrong else not each[1].loss.site,
        ),
    )
    names = [x.name for x in exam.problem.weights]
    if lost := _lost_track(descent, exam, marks):
        return inconclusive(lost, names)
    if flaw := _flaw(descent, exam, nodes):
        return Report("\n".join([f"Wrong: {flaw[0]}", *flaw[1:]]), [], names, 0)
    if marks.merit[0] and not marks.unknown:
        return _fitting(
            exam,
            marks,
            [
                each
                for each in shown
                if not any(m.loss is each[1].loss and not m.wrong for _, m in sheets)
            ],
        )
    if not marks.wrong:
        why = f"the loss is flat, or on a kink, at {listed([x.name for x in marks.unknown])}. Start from small random weights"
        return inconclusive(why, names) if marks.right else None
    # With nothing to go by, each loss gets its turn to have a slip proved against it.
    rivals = sorted(
        sheets,
        key=lambda each: (
            each[1] is not marks,
            each not in shown,
            "squared" not in each[1].loss.name,
        ),
    )
    for exam, marks in rivals[: 1 if marks.right else 4]:
        report, is_proved = _wrong(exam, marks)
        if (
            is_proved
            or (marks.right and _is_far(marks))
            or (_is_far(marks) and shown and exam.is_asymmetric())
        ):
            return report
    return None


def _with_own_rates(exam: Exam, marks: Marks) -> Marks:
    """Learning rates that differ on purpose are no mistake, unless by a factor such as 2 or m."""
    rates = {x.rate for x in marks.right}
    layout = (
        Layout(exam.problem, marks.loss, {})
        if marks.wrong and any(x.rate for x in marks.wrong)
        else None
    )
    excused = [
        x for x in marks.wrong
        if layout and (ratio := marks.rows[x].ratio / marks.factor) > 0 and x.rate
        and (x.rate not in rates or (x.rate == "its own" and not scale_slip(ratio, layout.rows)))
    ]  # fmt: skip
    return marks._replace(
        right=marks.right + excused, wrong=[x for x in marks.wrong if x not in excused]
    )


def _is_shown(marks: Marks, descent: Descent, every: list[Marks]) -> bool:
    """Whether the script itself computes this loss, of the very predictions that it trains on."""
    if not marks.loss.site or not is_loss(marks.loss.nodes[0], descent.live - descent.used):
        return False
    behind = ancestors(marks.loss.nodes, descent.live)
    outputs = [x.loss.outputs for x in every if x.loss.outputs]
    seen = {(x.size, float(np.sum(x.value))) for x in behind if x.is_float}
    return any(all((x.size, float(np.sum(x.value))) in seen for x in each) for each in outputs)


def _fitting(exam: Exam, marks: Marks, others: list[tuple[Exam, Marks]]) -> Report:
    names = [x.name for x in exam.problem.weights]
    fact = f"each update is {marks.factor:.4g} times the gradient of {printable(marks.loss.name)}"
    if any(x.rate == "its own" for x in marks.rows) or any(
        not x.agrees(marks.factor) for x in marks.rows.values()
    ):
        fact = f"each update is a positive multiple of the gradient of {printable(marks.loss.name)}"
    notes = [*exam.problem.notes, *_unused_activations(exam, marks)]
    for other_exam, other in others if not marks.loss.site else ():
        if all(x.agrees(-marks.factor * abs(x.ratio / marks.factor)) for x in other.rows.values()):
            notes.append(f"The script climbs {other.loss.name}, as is right for a likelihood.")
            continue
        report, _ = _wrong(other_exam, other)
        if "penalty is left out" in report.text:
            return report
        mend = [
            line
            for line in report.text.splitlines()[1:]
            if line.startswith("  ") and "Following" not in line
        ]
        why = (
            f"two losses disagree. The script computes {other.loss.name}, but that is not the loss "
            f"that it descends: {fact}. If you meant that one, compute it instead"
        )
        text = [
            inconclusive(why).text,
            *["If you meant the script's own loss, mend this:", *mend] * ("Slip" in report.text),
        ]
        return Report("\n".join(text), [], [], 0, unmatched=["loss"])
    lines = [f"Right: {fact}.", f"Checked: {listed(names)}, updated at {_where(exam)}.", *notes]
    return Report("\n".join(lines), names, [], 1)


def _where(exam: Exam) -> str:
    return printable(next(x.site.where for x in exam.problem.weights if x.site))


def _unused_activations(exam: Exam, marks: Marks) -> Iterator[str]:
    layout = Layout(exam.problem, marks.loss, exam.trials[0].values)
    unused = {a.path[0]: rule for rule, _, a in Activations(layout).all if not layout.users[a]}
    for site, rule in unused.items():
        yield f"The result of {rule.name} is computed and never used: {quoted(site)}"


def _wrong(exam: Exam, marks: Marks) -> tuple[Report, bool]:
    lines, right, wrong, slips = diagnose(exam, marks)
    count, loss = len(exam.problem.weights), printable(marks.loss.name)
    head = f"Wrong: {len(wrong)} of {count} updates do not follow the gradient of {loss}."
    text = "\n".join([head, *lines, *chain_rule(exam, marks, wrong[0])])
    return Report(text, right, wrong, len(right) / count), bool(slips)


def _is_far(marks: Marks) -> bool:
    """A small miss may come of an approximation that was meant."""
    return not all(marks.rows[x].agrees(marks.factor, 1e-2) for x in marks.wrong)


def _lost_track(descent: Descent, exam: Exam, marks: Marks) -> str | None:
    """Numbers that came from the weights by some way that was not recorded would look constant."""
    for update in descent.idle:
        if not update.places and update.node.site:
            return f"{update.name} is an integer in the only step ({update.node.site.where}). Start it as a float, such as 1.0"
    live = [x for x in exam.problem.needed if x.is_float and x.size] + [*exam.problem.holders]
    start = min(x.index for x in exam.problem.needed)
    inputs = {
        y
        for x in exam.problem.needed
        for y in x.inputs
        if y.name == "leaf" and y.is_float and y.size and y.index > start
    }
    leaves = {
        first
        for x in inputs - exam.problem.holders
        if (first := float(np.ravel(x.value)[0])) != rounded(first)
    }
    for node in live if leaves and marks.wrong else ():
        if not leaves.isdisjoint(np.ravel(node.value)[:1000].tolist()):
            return f"{node.label or 'a result'} is copied in a way that cannot be followed. Keep it in floats, lists or NumPy arrays"
    return None


def _flaw(descent: Descent, exam: Exam, nodes: list[Node]) -> list[str]:
    """What no comparison of gradients shows: a total that is never reset, or a misplaced update."""
    for site in descent.never_reset:
        return [
            "a gradient is never set back to 0, so each step adds to those before it.",
            f"  {quoted(site)}",
        ]
    paths = {x.path for x in descent.backward}
    errors = {error.node.path for error in descent.errors}
    spare = (
        descendants(
            (x for x in descent.current if x.path in errors and x not in descent.used),
            descent.current,
        )
        - descent.used
    )
    for update in descent.updates:
        products = [x for x in ancestors([update.change], descent.backward) if x.path in paths]
        last = max(
            (
                x
                for x in products
                if x.site
                and update.node.site
                and x.site.statement is not update.node.site.statement
            ),
            key=lambda x: x.index,
            default=None,
        )
        lost = [x for x in spare if last and x.path == last.path and x.index < last.index]
        if (
            lost
            and last
            and last.site
            and update.node.site
            and not any(x.path == update.node.path for x in spare)
        ):
            loop = next(
                (site for site in last.path if site and _is_in_loop_without(site, update.node)),
                None,
            )
            if loop:
                return [
                    f"the update is outside its loop. The backward pass runs {len(lost) + 1:,} times or more for one update, and only its last result is used.",
                    f"  {quoted(update.node.site)}",
                    f"  Indent the update into the loop, or add the gradients up with `+=` at {last.site.where}.",
                ]
    return []


def _is_in_loop_without(site: Site, update: Node) -> bool:
    loops = (x for x in ast.walk(site.scope) if isinstance(x, (ast.For, ast.While)))
    insides = ({*ast.walk(loop)} for loop in loops)
    return any(
        site.statement in inside and not any(x and x.statement in inside for x in update.path)
        for inside in insides
    )
