"""The verdict on each gradient at one point, and the slips that its numbers alone can show.

>>> learner = Learner(lambda w: (w * w, -2 * w), 3.0, ())
>>> exam = Exam(learner, learner.point)
>>> exam.wrong, exam.plain_slip("gradients")
(['gradients'], 'the sign is flipped')
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ..claims import numbers_in
from ..slips import FACTORS
from .learner import Frame, Learner, Point, Run, subjects, variables
from .recording import Patches, Recorded, Recording
from .reference import TOLERANCE, Reference, by_differences, on_values
from .usual_slips import TRANSPOSE

MOST_NODES, MOST_TERMS = 150_000, 300_000  # of a pass on Values
SECONDS, MOST_SAMPLES = 0.4, 200  # for the differences at one point; entries of one array
MOST_REPEATS = 4  # of an inner name, as in a function that is called for each layer


class Inner(NamedTuple):
    """A variable such as `dZ1`, with the step that made it and the one that made `Z1`."""

    name: str
    step: int
    forward: int

    def __str__(self) -> str:
        return self.name


Answer = str | Inner  # a parameter's gradient goes by its name


class Exam:
    """`claims` and `truth` have each answer. `wrong` names the wrong gradients, in order."""

    def __init__(self, learner: Learner, point: Point) -> None:
        self.learner, self.point = learner, point
        run = learner.run(point)
        self.loss = float(run.loss)
        self.claims: dict[Answer, Any] = {k: numbers_in(x) for k, x in run.gradients.items()}
        self._record(run)
        shapes = sorted(filter(None, map(_shape, learner.args)), key=math.prod)[-2:]  # X and y
        shapes = shapes or [step.result.shape for step in self.recording.steps]
        self.sizes = {n for shape in shapes for n in (*shape, math.prod(shape)) if n > 1}
        self.rows = self.sizes.intersection(*shapes) or self.sizes
        nodes = sum(step.result.size for step in self.recording.steps)
        terms = sum(x.size for x in point.values()) * min(self.rows, default=1)
        self.too_large = nodes > MOST_NODES or terms > MOST_TERMS
        exact = None if self.too_large else on_values(learner, point, self.loss)
        self.exact, limits = bool(exact), (MOST_SAMPLES, SECONDS / len(point))
        self.truth: dict[Answer, Reference] = {
            name: exact[name]
            if exact
            else by_differences(partial(self._nudged, name), x, self.loss, *limits)
            for name, x in point.items()
        }
        order = sorted(point, key=self.time)
        self.wrong = [name for name in order if not self.is_right(name, self.claims[name])]

    def _record(self, plain: Run) -> None:
        """Code that recording breaks, or changes, is judged with no steps at all."""
        self.recording = Recording({})
        with variables() as self.frames:
            run = self._rerun(self.recording)
        if not run or not all(
            _same(self.claims[k], numbers_in(x)) for k, x in run.gradients.items()
        ):
            self.recording, self.frames, run = Recording({}), [], plain
        made: list[Any] = [getattr(run.gradients[name], "step", None) for name in self.point]
        # Gradients are marked in the order of their making, unless that runs from the first layer
        # to the last, as when they are summed over a batch afterwards.
        if None in made or (len(made) > 2 and made[0] < made[-1]):
            made = [len(self.recording.steps) + k for k in range(len(made), 0, -1)]
        self._made: dict[str, int] = dict(zip(self.point, made, strict=True))

    @property
    def is_guarded(self) -> bool:
        """Whether the loss has a log(a) so near 0 as to feel a + 1e-8, a clip, or rounding."""
        steps = self.recording.steps
        guards = (x for s in steps if s.name in ("add", "clip", "maximum") for x in s.operands)
        epsilon = max((x for x in guards if isinstance(x, float) and 0 < x < 1e-4), default=1e-12)
        return any(np.min(s.operands[0]) < 1e5 * epsilon for s in steps if s.name == "log")

    def add_inner_arrays(self, seconds: float) -> None:
        """Their truth comes from nudging `Z1` as it is made."""
        counts, deadline = Counter[str](), process_time() + seconds
        for inner in {each[1:]: each for each in _inner_arrays(self.frames)}.values():
            counts[inner.name] += 1
            if counts[inner.name] <= MOST_REPEATS and process_time() < deadline:
                at, claim = (
                    self.recording.steps[inner.forward].result,
                    self.recording.results[inner.step],
                )
                truth = by_differences(partial(self._nudged, inner), at, self.loss, samples=4)
                if inner.name not in self.point and truth.fits(claim) and not truth.is_blunt:
                    self.truth[inner], self.claims[inner] = truth, claim

    def time(self, answer: Answer) -> float:
        """When it was made. An inner array comes before a gradient that is the same array."""
        return answer.step - 0.5 if isinstance(answer, Inner) else self._made[answer]

    def _nudged(self, answer: Answer, nudge: Any) -> float:
        if isinstance(answer, Inner):
            patches: Patches = {answer.forward: lambda step: step.compute() + nudge}
            run = self._rerun(Recording(patches, keep=False))
            return float(run.loss) if run else math.nan
        return self.learner.loss({**self.point, answer: self.point[answer] + nudge})

    def _rerun(self, recording: Recording) -> Run | None:
        try:
            with recording:
                return self.learner.run(self.point, recording.wrap)
        except Exception:  # a repair that does not fit can break the code in any way
            return None

    def answers(self, patches: Patches) -> dict[Answer, Any]:
        """With these steps changed. None at all if that breaks the code or changes the loss."""
        run = self._rerun(recording := Recording(patches, keep=False))
        same_steps = len(recording.results) == len(self.recording.results)
        if not (run and same_steps and math.isclose(run.loss, self.loss, rel_tol=1e-12)):
            return {}
        return {
            x: recording.results[x.step] if isinstance(x, Inner) else numbers_in(run.gradients[x])
            for x in self.claims
        }

    def is_right(self, answer: Answer, claim: Any, tolerance: float = TOLERANCE) -> bool:
        truth = self.truth[answer]
        if isinstance(answer, Inner):  # they often leave the 1/m to be put in at the weights
            return any(truth.agrees(claim / m, tolerance) for m in (1, *self.sizes))
        return truth.agrees(claim, tolerance) and not self.penalty(answer, claim)

    def right_among(self, answers: dict[Answer, Any]) -> list[Answer]:
        return [each for each, claim in answers.items() if self.is_right(each, claim)]

    def contrast(self, answer: Answer) -> str:
        """What it is and what it should be, with the 1/m in or out as the learner has it."""
        claim, truth, scale = self.claims[answer], self.truth[answer], 1
        if isinstance(answer, Inner):
            size = np.linalg.norm(truth.seen(claim)) / np.linalg.norm(truth.slopes)
            scale = min((1, *self.rows), key=lambda m: abs(np.log(size / m)))
        return truth.contrast(claim, scale)

    def scale_slip(self, ratio: float) -> str | None:
        """The slip that makes a gradient so many times too large, if it is a usual one."""
        known = dict(FACTORS)
        for n in sorted(self.sizes, key=self.rows.__contains__):
            what = f"1/m, for m = {n} rows," if n in self.rows else f"1/{n}"
            if n != 2 or n in self.rows:
                known[n] = f"the factor {what} is missing"
                known[1 / n] = f"the factor {what} is there once too often"
                known[-n] = f"the sign is flipped and {known[n]}"
        for m in self.rows:
            for n in self.sizes - self.rows:
                known.setdefault(
                    m / n, f"it is divided by {n} where 1/m, for m = {m} rows, belongs"
                )
        return next((known[k] for k in known if math.isclose(k, ratio, rel_tol=TOLERANCE)), None)

    def penalty(self, name: Answer, claim: Any) -> str | None:
        """The slip, if what the claim lacks is one multiple of the weights, however small."""
        truth = self.truth[name]
        if isinstance(name, Inner) or not truth.fits(claim):
            return None
        count = len(truth.places)
        lack = (truth.slopes - truth.seen(claim))[:count]
        clear = np.abs(lack) > 100 * np.broadcast_to(truth.errors, truth.slopes.shape)[:count]
        weights = np.ravel(self.point[name])[truth.places][clear]
        # Too few numbers prove nothing, and signs have only one size to compare.
        for term, basis, fewest in (
            ("the weights", weights, 2),
            ("their signs", np.sign(weights), 6),
        ):
            k = lack[clear] / basis
            enough = len(k) >= max(fewest, count / 3) and np.ptp(basis)
            if enough and np.ptp(k) <= 1e-3 * abs(k[0]):
                part = f"{abs(np.median(k)):.4g} times {term}"
                left_out = f"a penalty is left out: it lacks {part}"
                return left_out if k[0] > 0 else f"it has a penalty, {part}, that the loss lacks"
        return None

    def shape_slip(self, name: str) -> str | None:
        """The slip, if the claim is the truth transposed, or is one number for the whole of it."""
        claim, truth = self.claims[name], self.truth[name]
        if truth.agrees(claim.T):
            return TRANSPOSE
        size = math.prod(truth.shape)
        # After a softmax the whole is 0, which proves nothing unless a sum did give it.
        sums = (step.result for step in self.recording.steps if step.name in ("sum", "mean"))
        if size == 1 or np.ptp(claim) or not (claim.any() or any(not x.any() for x in sums)):
            return None
        for kind, whole in ("sum", truth.total), ("mean", truth.total / size):
            if abs(claim.flat[0] - whole) <= TOLERANCE * abs(whole) + size * np.max(truth.errors):
                return f"a {kind} has no axis, so it runs over every unit as well as every row"
        return None

    def plain_slip(self, name: str) -> str | None:
        """For code whose steps could not be followed: a wrong scale, or a penalty."""
        claim, truth = self.claims[name], self.truth[name]
        if not truth.fits(claim):
            return None
        k = truth.multiple(claim, 0 * claim)
        scaled = k and truth.agrees(k * claim) and self.scale_slip(1 / k)
        return scaled or self.penalty(name, claim)


def _shape(argument: Any) -> tuple[int, ...]:
    """Of the data; a list of (x, y) pairs has only a length."""
    ragged = isinstance(argument, (list, tuple)) and numbers_in(argument) is None
    return (len(argument),) if ragged else np.shape(argument)


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, equal_nan=True)


def _inner_arrays(frames: list[Frame]) -> Iterator[Inner]:
    made = [
        {k: x.step for k, x in frame.items() if isinstance(x, Recorded) and x.step is not None}
        for frame in frames
    ]
    makers: dict[str, set[int]] = defaultdict(set)
    for name, step in (pair for own in made for pair in own.items()):
        makers[name].add(step)
    # The `Z` of a `dZ` is in the same function, or is the only one of that name in any.
    unique = {name: min(steps) for name, steps in makers.items() if len(steps) == 1}
    for own in made:
        for name, step in own.items():
            for subject in subjects(name):
                if (forward := own.get(subject, unique.get(subject, step))) < step:
                    yield Inner(name, step, forward)
