"""Run a script until it has trained for a few steps, and then have them judged.

>>> script = "w = 0.5\\nfor x in 1.0, 2.0, 3.0:\\n    w -= 0.1 * 2 * (w * x - 1) * x"
>>> judge_training([("net.py", script)], {}).verdict
'right'
"""

import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from ...core.origin import is_library
from ...core.safe import quietly
from ...derivation.text import printable
from ..recording.memory import Memory
from ..recording.recorder import Recorder
from ..recording.source import Site
from ..report import Report, inconclusive
from .steps import Update, find_steps
from .verdict import judge_steps

STEPS = 6  # to wait for; the last may be unfinished
MOST_COST = 600_000  # of the graph, in scalar nodes: about 2 GB if it is all arrays
NO_STEP = (
    "no training step was found: nothing like `w -= rate * gradient` ran, with a gradient that was "
    "computed from w by hand. (Gradients from a library's backward() are not checked.) Make the "
    "script train when it is run, or give the function that computes them to check_backprop"
)
ADVICE = {
    SyntaxError: "Mend that. If this is Python 2, convert it: `print x` becomes `print(x)`",
    NameError: "Define that name; or, if it is Python 2's, such as `xrange`, convert the script",
    ImportError: "Install the missing package, or put the missing file beside the script",
    OSError: "Put the data file where the script looks for it; a few rows are enough",
    EOFError: "The check cannot answer input(), so put the answer into the script",
    MemoryError: "It needs more memory than the check allows, so use fewer rows",
    Exception: "Mend that, and check again",
}


class _Enough(BaseException):
    """Stops the script. It is no Exception, so that the script does not catch it."""


class _Watch:
    """Looks for steps at growing intervals, so that looking takes only a share of the time."""

    def __init__(self) -> None:
        self.recorder, self.turns = Recorder(self._turn), Counter[Site]()
        self.limit, self.is_done = 200, False

    def steps(self) -> list[list[Update]]:
        """From the first steps to repeat one another, or else the largest step alone."""
        with quietly():
            steps = find_steps(self.recorder.memory.nodes)
        runs: dict[Any, list[int]] = {}
        for k, step in enumerate(steps):
            runs.setdefault(frozenset(update.node.site for update in step), []).append(k)
        if repeated := [run[0] for run in runs.values() if len(run) > 1]:
            return steps[repeated[0] :]
        return sorted(steps, key=len)[-1:]

    def _turn(self, site: Site) -> None:
        self.turns[site] += 1
        cost = self.recorder.memory.cost
        if not self.is_done and (cost > self.limit or self.turns[site] == STEPS + 1):
            count, self.limit = len(self.steps()), cost * 3 // 2 + 200
            self.is_done = count >= (2 if cost > MOST_COST // 8 else STEPS)
            if not self.is_done and cost > MOST_COST * (1 + count):  # it was preparing its data
                self.recorder.memory, self.limit = Memory(), MOST_COST // 2
        if self.is_done:
            raise _Enough


def judge_training(
    cells: Sequence[tuple[str, str]], scope: dict[str, Any], file: str = ""
) -> Report:
    """Run each (title, source) in turn. A stale cell of a notebook may fail and do no harm."""
    watch, failures = _Watch(), list[tuple[str, bool]]()
    for title, text in cells:
        start = len(watch.recorder.memory.nodes)
        try:
            with watch.recorder as recorder:
                recorder.run(title, text, scope, file)
        except (_Enough, SystemExit):
            break
        except Exception as error:
            made = set(watch.recorder.memory.nodes[start:])
            was_training = any(step[0].node in made for step in watch.steps())
            failures.append((_failure(error, title), was_training))
    steps = watch.steps()
    crash = next((text for text, was_training in failures if was_training), None)
    # An error can cut a step short, and what is left of it may well be right.
    if not steps or (crash and len(steps) < 3):
        return inconclusive(crash or (failures[0][0] if failures else NO_STEP))
    whole = min(len(steps) - (watch.is_done or bool(crash)), STEPS)
    with quietly():
        return judge_steps(watch.recorder.memory.nodes, steps, whole)


def _failure(error: Exception, title: str) -> str:
    frames = [x for x in traceback.extract_tb(error.__traceback__) if not is_library(x.filename)]
    if isinstance(error, SyntaxError):
        file, line, message = error.filename or title, error.lineno or 1, error.msg
    else:
        file, line = (frames[-1].filename, frames[-1].lineno or 1) if frames else (title, 1)
        message = str(error)
    advice = next(text for kind, text in ADVICE.items() if isinstance(error, kind))
    what = printable(f"{PurePath(file).name}, line {line}, with {type(error).__name__}: {message}")
    return f"the code stopped at {what[:300].rstrip('.: ')}. {advice}"
