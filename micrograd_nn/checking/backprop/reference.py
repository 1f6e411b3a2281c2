"""The true gradient of a learner's loss: from Values where the code allows, else by differences.

>>> x = np.array([1.0, 2.0])
>>> truth = by_differences(lambda nudge: np.sum((x + nudge) ** 2), x, 5.0, samples=2, seconds=1)
>>> truth.agrees(2 * x), truth.agrees(x), truth.contrast(x)
(True, False, '[1] is 2, but should be 4')
"""

import math
from collections.abc import Callable
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ...arrays.array import array
from ...engine import Value, history
from ...graph import view, walks
from ..differences import central
from .learner import Learner, Point

TOLERANCE = 1e-4  # relative; it leaves room for the epsilon in a loss such as log(a + 1e-8)


class Reference(NamedTuple):
    """Slopes at some `places` of an array, then along `directions`. The first moves all alike."""

    shape: tuple[int, ...]
    places: Any
    directions: Any
    slopes: Any
    errors: Any

    @property
    def is_sampled(self) -> bool:
        return len(self.places) < math.prod(self.shape)

    @property
    def is_blunt(self) -> bool:
        """Whether a slip could hide here: at a tie, or behind a factor of 0."""
        return bool(np.max(self.errors) >= 0.01 * np.max(np.abs(self.slopes)))

    @property
    def total(self) -> float:
        return float(self.slopes[len(self.places)]) * math.sqrt(math.prod(self.shape))

    def fits(self, claim: Any) -> bool:
        """Whether it has this shape. A vector may stand for a row or a column."""
        shape = np.shape(claim)
        squeezed = np.squeeze(claim).shape == tuple(n for n in self.shape if n != 1)
        return shape == self.shape or (squeezed and len(shape) != len(self.shape))

    def seen(self, claim: Any) -> Any:
        """What the slopes would be if this were the gradient."""
        flat = np.ravel(claim)
        return np.concatenate([flat[self.places], self.directions @ flat])

    def agrees(self, claim: Any, tolerance: float = TOLERANCE) -> bool:
        room = tolerance * (np.abs(self.slopes) + np.mean(np.abs(self.slopes))) + self.errors
        return self.fits(claim) and bool(np.all(np.abs(self.seen(claim) - self.slopes) <= room))

    def multiple(self, part: Any, rest: Any) -> float:
        """The k that brings k*part + rest closest to the truth."""
        seen = self.seen(part)
        return float(seen @ (self.slopes - self.seen(rest)) / (seen @ seen))

    def contrast(self, claim: Any, scale: float = 1.0) -> str:
        """Where a wrong claim is furthest off, to follow its name."""
        if not self.fits(claim):
            return f" has shape {np.shape(claim)}, but should have {self.shape}"
        seen, slopes = self.seen(claim), self.slopes * scale
        misses = np.nan_to_num(np.abs(seen - slopes) - self.errors * scale, nan=np.inf)
        worst = int(np.argmax(misses[: len(self.places)]))
        where = str([*map(int, np.unravel_index(self.places[worst], self.shape))] or "")
        if misses[worst] <= TOLERANCE * abs(slopes[worst]) and self.is_sampled:
            worst, where = int(np.argmax(misses)), ", along one direction,"
        return f"{where} is {seen[worst] + 0.0:.6g}, but should be {slopes[worst] + 0.0:.6g}"


def on_values(learner: Learner, point: Point, loss: float) -> dict[str, Reference] | None:
    """Every slope, from `backward`. None if the code cannot run on Values."""
    leaves = {name: array(numbers) for name, numbers in point.items()}
    try:
        root = learner.run(leaves).loss
    except Exception:  # it ran on floats, so whatever it is, it is about Values
        return None
    if not isinstance(root, Value) or not math.isclose(view.data(root), loss, rel_tol=1e-9):
        return None
    slopes = walks.gradients(history(root))
    found = {name: np.array([slopes.get(x, 0.0) for x in leaves[name].flat]) for name in point}
    noise = 1e-13 * (abs(loss) + max(np.max(np.abs(each)) for each in found.values()))
    references = {}
    for name, flat in found.items():
        even = np.full((1, flat.size), flat.size**-0.5)
        every = np.append(flat, even @ flat)
        references[name] = Reference(point[name].shape, np.arange(flat.size), even, every, noise)
    return references if math.isfinite(noise) else None


def by_differences(
    loss_at: Callable[[Any], float], at: Any, loss: float, samples: int, seconds: float = math.inf
) -> Reference:
    """`loss_at(nudge)` moves the array `at`. A random direction feels the entries not sampled."""
    rng, size, deadline = np.random.default_rng(0), np.size(at), process_time() + seconds
    # Code that works in float32 needs a longer step to show any change.
    epsilon = float(np.finfo(np.float32 if _is_short(loss_at(at * 1e-3 + 1e-4)) else float).eps)
    step = epsilon**0.4 * max(1.0, float(np.mean(np.abs(at))))

    def along(direction: Any) -> tuple[float, float]:
        way = np.reshape(direction, np.shape(at))
        return central(lambda t: loss_at(way * t), loss, step, 10 * epsilon * abs(loss))

    measured: dict[int, tuple[float, float]] = {}
    for place in rng.choice(size, min(size, samples), replace=False).tolist():
        if len(measured) < 2 or process_time() < deadline:
            measured[place] = along(np.arange(size) == place)
    signs = [np.ones(size), *rng.choice([-1, 1], (int(len(measured) < size), size))]
    directions = np.array(signs) / math.sqrt(size)
    slopes, errors = np.transpose([*measured.values(), *map(along, directions)])
    return Reference(np.shape(at), np.array([*measured]), directions, slopes, errors)


def _is_short(x: float) -> bool:
    return float(np.float32(x)) == x != 0
