"""Compare gradients with finite differences of each loss, at the recorded weights and near them.

A few entries of a large array are measured, and a random direction feels all the others.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice, product
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ..differences import central
from ..recording.graph import Edits, Node, Values, evaluate, in_order
from .problem import Loss, Problem, Weight

TOLERANCE = 1e-4  # relative, on top of the differences' own error
STEP, NOISE = 1e-6, 2e-15
MOST_ENTRIES, SLOW = 12, 0.01  # measured of one array; seconds for a pass, past which fewer are
FLAT = 1e-9
_SCALED = "with the weights scaled down, as the loss is flat or saturated at theirs"
# What a graph can raise at other weights, or with a repair that does not fit.
_MISFITS = ValueError, TypeError, IndexError, AttributeError, RuntimeError
FAILURES = *_MISFITS, ArithmeticError, MemoryError


class Measured(NamedTuple):
    """The derivatives of each loss at some `places` of a weight, and then along `directions`."""

    places: Any
    directions: Any
    derivatives: Any
    errors: Any
    losses: list[Loss]

    def rows(self, claim: Any, loss: Loss) -> "Rows":
        k = self.losses.index(loss)
        return Rows(self.seen(claim), self.derivatives[k], self.errors[k])

    def seen(self, claim: Any) -> Any:
        """What the derivatives would be if this were the gradient."""
        return np.concatenate([claim[self.places], self.directions @ claim])


class Trial:
    """One point. `values` has what differs there from the recording, in float64."""

    def __init__(self, problem: Problem, point: Values, why: str = "") -> None:
        self.problem, self.point, self.why = problem, point, why
        started = process_time()
        self.values = evaluate(problem.needed, {}, point)
        self.is_slow = process_time() - started > SLOW
        self.forward = in_order(problem.forward)
        self.losses = self._losses({})
        self._measured: dict[Weight, Measured] = {}

    def _losses(self, given: Values, edits: Edits | None = None) -> Any:
        try:
            new = evaluate(self.forward, self.values, given, edits)
        except FAILURES:  # such as a step out of the domain of math.log
            return np.full(len(self.problem.losses), np.nan)
        return np.array([
            sum(np.sum(new[x] if x in new else self.values.get(x, x.value)) for x in loss.nodes)
            for loss in self.problem.losses
        ])  # fmt: skip

    @property
    def is_fair(self) -> bool:
        """Whether the gradients are finite and not all 0, and no probability is nearly 0 or 1."""
        entropies = (loss for loss in self.problem.losses if "entropy" in loss.name)
        chances = [self.values.get(x, 0.5) for loss in entropies for x in loss.outputs]
        logged = [self.values.get(x.inputs[0], 1) for x in self.forward if x.name == "log"]
        small = [*logged, *chances, *(1 - x for x in chances)]
        largest = np.max([np.max(np.abs(x.claim(self.values))) for x in self.problem.weights])
        return bool(FLAT < largest < np.inf and all(np.min(x) > 1e-6 for x in small))

    def measured(self, weight: Weight) -> Measured:
        if weight not in self._measured:
            self._measured[weight] = self.measure(weight)
        return self._measured[weight]

    def measure_again(self, weight: Weight) -> None:
        """With a shorter step, as the kinks of many relus within one can pass for a curve."""
        coarse, fine = self.measured(weight), self.measure(weight, step=STEP / 30)
        errors = np.minimum(fine.errors, coarse.errors) + np.abs(
            fine.derivatives - coarse.derivatives
        )
        self._measured[weight] = coarse._replace(errors=errors)

    def measure(self, weight: Weight, edits: Edits | None = None, step: float = STEP) -> Measured:
        rng, size = np.random.default_rng(0), sum(weight.sizes)
        places, directions = np.arange(size), np.zeros((0, size))
        if size > (most := 2 if self.is_slow else 4 if edits else MOST_ENTRIES):
            largest = np.argsort(-np.abs(np.nan_to_num(weight.claim(self.values))))[: most // 2]
            places = np.union1d(largest, rng.choice(size, most // 2, replace=False))
            directions = rng.normal(size=(1 if self.is_slow else 2, size)) / size**0.5
        losses = self._losses({}, edits) if edits else self.losses
        step *= max(1.0, float(np.mean(np.abs(weight.numbers(self.values)))))
        noise = NOISE * (np.abs(losses) + 1e-3)

        def along(way: Any) -> Any:
            nudged = lambda t: self._losses(weight.moved(self.values, t * way), edits)  # noqa: E731
            return central(nudged, losses, step, noise)

        found = [along(way) for way in (*(np.arange(size) == k for k in places), *directions)]
        derivatives, errors = np.transpose(found, (1, 2, 0))
        return Measured(places, directions, derivatives, errors, self.problem.losses)


class Rows(NamedTuple):
    """A weight's claimed and true derivatives, with the error of the latter, in all the trials."""

    claims: Any
    derivatives: Any
    errors: Any

    @property
    def sharp(self) -> Any:
        return np.abs(self.derivatives) > 100 * self.errors

    def misses(self, factor: float, tolerance: float = TOLERANCE) -> Any:
        """How far each claim is outside what is allowed. At a kink, anything is."""
        size = np.abs(self.derivatives)
        room = tolerance * (size + np.mean(size)) + 2 * self.errors
        room = np.where(self.errors > 1e-3 * np.max(size) + 1e-6, np.inf, room)
        return np.nan_to_num(np.abs(self.claims / factor - self.derivatives), nan=1e300) - room

    def agrees(self, factor: float, tolerance: float = TOLERANCE) -> bool:
        return bool(np.all(self.misses(factor, tolerance) <= 0))

    @property
    def ratio(self) -> float:
        """The number that the claims are the true derivatives times, or nan if there is none."""
        best = np.argmax(np.abs(self.derivatives) * self.sharp)
        ratio = self.claims[best] / self.derivatives[best] if np.sum(self.sharp) > 1 else np.nan
        return float(ratio) if ratio and np.isfinite(ratio) and self.agrees(ratio) else np.nan


class Marks(NamedTuple):
    """Against one loss: the common factor, and which weights agree with it."""

    loss: Loss
    factor: float
    rows: dict[Weight, Rows]
    right: list[Weight]
    wrong: list[Weight]

    @property
    def fits(self) -> bool:
        return bool(self.right) and not self.wrong

    @property
    def merit(self) -> tuple[bool, int, int]:
        """How well the loss fits: the best is the one that the learner most likely meant."""
        proportional = sum(math.isfinite(rows.ratio) for rows in self.rows.values())
        return self.fits, proportional, len(self.right)

    @property
    def unknown(self) -> list[Weight]:
        """Those that were always on a kink, or flat when all others were."""
        rest = [x for x in self.rows if x not in self.right and x not in self.wrong]
        return [x for x in rest if not self.right or np.min(self.rows[x].errors) > 1e-5]


class Exam:
    """The trials of one problem: where it was recorded, if that is fair, and at random near it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        start = {x: np.asarray(x.value, float)[()] for x in problem.holders}
        first = Trial(problem, start)
        if not first.is_fair:
            scaled = (self._moved(first, scale, 0, _SCALED, 0) for scale in (0.3, 0.05, 0.01, 1e-3))
            first = next(filter(None, scaled), first)
        self.trials = [first]
        sizes = [np.max(np.abs(x.claim(first.values))) for x in problem.weights]
        if min(sizes) < 1e-4 * max(sizes):  # one saturated unit would hide its own slip
            self.trials += filter(None, [self._moved(first, 0.02, 0.01, _SCALED, 0)])
        is_small = sum(sum(weight.sizes) for weight in problem.weights) < 30
        for seed in (1, 2) if is_small else (1,):
            why = "with the weights moved at random, as theirs hide the mistake"
            near = (self._moved(first, 1, reach, why, seed) for reach in (0.5, 0.05, 3e-3, 1e-4))
            self.trials += islice(filter(None, near), 1)

    def _moved(self, start: Trial, scale: float, reach: float, why: str, seed: int) -> Trial | None:
        """A trial at other weights, if it is fair and the learner's `if`s go the same way there."""
        rng, point = np.random.default_rng(seed), dict(start.point)
        for weight in self.problem.weights:
            numbers = weight.numbers(start.point)
            spread = reach / max(weight.parts[0].shape, default=1) ** 0.5
            noise = rng.normal(0, spread, len(numbers))
            point |= weight.moved(point, numbers * (scale - 1) + noise)
        try:
            trial = Trial(self.problem, point, why)
        except FAILURES:
            return None
        is_same = all(trial.values.get(x, x.value) == x.value for x in self.problem.decisions)
        return trial if is_same and trial.is_fair else None

    def rows(self, weight: Weight, loss: Loss, values: Sequence[Values] = ()) -> Rows:
        """`values` has what the trials compute, if that is not what the learner's code does."""
        pairs = zip(self.trials, values or [trial.values for trial in self.trials], strict=False)
        found = [trial.measured(weight).rows(weight.claim(x), loss) for trial, x in pairs]
        return Rows(*np.concatenate(found, axis=1))

    def settled(self, loss: Loss) -> Marks:
        """The marks, after a second look at each gradient that is only just wrong."""
        marks = self.marks(loss)
        near = [x for x in marks.wrong if marks.rows[x].agrees(marks.factor, 0.1)]
        for weight, trial in product(near, self.trials):
            trial.measure_again(weight)
        return self.marks(loss) if near else marks

    def marks(self, loss: Loss, values: Sequence[Values] = ()) -> Marks:
        rows = {x: self.rows(x, loss, values) for x in self.problem.weights}
        factor = 1.0
        if self.problem.is_scaled:
            # The weights that are nearest the output have had the fewest chances to go wrong.
            last_first = sorted(rows, key=self.depth.__getitem__)
            ratios = [ratio for x in last_first if (ratio := rows[x].ratio) > 0]
            votes = [sum(abs(x / ratio - 1) < 10 * TOLERANCE for x in ratios) for ratio in ratios]
            tied = [x for x, count in zip(ratios, votes, strict=True) if count == max(votes)]
            factor = tied[0] if tied else _size(rows[last_first[0]])
            if tied and (spread := max(tied) / min(tied)) > 1.99:  # a 2, or a 1/m, is likelier lost
                factor = max(tied) if spread < 2.01 else min(tied)
        wrong = [x for x in rows if not rows[x].agrees(factor)]
        right = [x for x in rows if x not in wrong and np.any(rows[x].sharp)]
        return Marks(loss, factor, rows, right, wrong)

    @cached_property
    def depth(self) -> dict[Weight, int]:
        """Minus the index of the last node of the forward pass to use each weight."""
        last: dict[Node, int] = {}
        for node in self.trials[0].forward:
            last |= dict.fromkeys(node.inputs, node.index)
        return {x: -max(last.get(holder, 0) for holder in x.holders) for x in self.problem.weights}

    def penalty(self, weight: Weight, marks: Marks) -> str:
        """The slip, if what a gradient lacks is one multiple of the weights, however small."""
        claims, derivatives, _ = marks.rows[weight]
        for term, function in ("the weights", np.positive), ("their signs", np.sign):
            terms = [(x, function(weight.numbers(x.values))) for x in self.trials]
            basis = np.concatenate([x.measured(weight).seen(each) for x, each in terms])
            factor = marks.factor
            if self.problem.is_scaled and not marks.right and np.all(np.isfinite(claims)):
                factor = np.linalg.lstsq(np.c_[derivatives, basis], claims, None)[0][0]
            lack = derivatives - claims / factor
            k = lack @ basis / (basis @ basis)
            is_exact = np.linalg.norm(lack - k * basis) < 1e-3 * np.linalg.norm(lack)
            if is_exact and len(basis) > 2 and np.ptp(basis) and factor > 0 and abs(k) > 1e-8:
                part = f"{abs(k):.4g} times {term}"
                left_out = f"a penalty is left out: it lacks {part}"
                return left_out if k > 0 else f"it has a penalty, {part}, that the loss lacks"
        return ""

    def is_asymmetric(self) -> bool:
        """The Jacobian of any gradient is symmetric, so this shows that no loss at all can fit."""
        trial, weights, rng = self.trials[-1], self.problem.weights, np.random.default_rng(0)
        u, v = ([rng.normal(size=sum(x.sizes)) for x in weights] for _ in range(2))

        def bend(left: list[Any], right: list[Any], t: float) -> float:
            point = dict(trial.point)
            for weight, way in zip(weights, right, strict=True):
                point |= weight.moved(point, t * way)
            values = evaluate(self.problem.needed, {}, point)
            return float(sum(x.claim(values) @ way for x, way in zip(weights, left, strict=True)))

        (a, error), (b, other) = (
            central(partial(bend, *pair), bend(*pair, 0), STEP, 0) for pair in ((u, v), (v, u))
        )
        return bool(abs(a - b) > 1e-2 * (abs(a) + abs(b)) + 10 * (error + other))


def _size(rows: Rows) -> float:
    size = np.linalg.norm(rows.claims) / np.linalg.norm(rows.derivatives)
    return float(size) if 0 < size < np.inf else 1.0
