"""The usual slips of a backward pass in NumPy, each as the change to one step that would mend it.

A slip is named only if the learner's own code, so changed, gives the true gradient.

>>> from .recording import Recording
>>> with Recording({}) as recording:
...     product = recording.wrap(np.eye(2)) @ np.ones((2, 2))
>>> [slip for slip, _ in Repairs(recording.steps, {}, []).at([0])][0]
'a transpose is missing, or is one too many'
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, product
from typing import Any

import numpy as np

from ... import ops
from ..slips import ACTIVATIONS, slope_of, wrong_slopes
from .learner import Frame, Point
from .recording import Patch, Patches, Step

PRODUCTS = ("matmul", "dot")
TESTS = ("maximum", "fmax", "clip", "greater", "greater_equal", "less", "less_equal")
MOST_BACK = 8  # how many activations before a step might be the one that it is about
TRANSPOSE = "a transpose is missing, or is one too many"

Repair = tuple[str, Patches]  # the slip, and what to do at each step
Choice = tuple[Any, str, Patch]  # what it is known by in each round of a loop, the slip, the patch


@dataclass
class Activation:
    """The result of step `index` went through this row."""

    index: int
    row: ops.Op
    z: Any

    @cached_property
    def a(self) -> Any:
        return self.row(self.z)

    @cached_property
    def slope(self) -> Any:
        return slope_of(self.row, self.a, self.z)

    @cached_property
    def wrong_slopes(self) -> list[tuple[Any, str]]:
        name = self.row.name
        return [
            (1.0, f"the derivative of the activation, {name}, is missing"),
            (self.slope**2, f"the derivative of {name} is multiplied in once too often"),
            (slope_of(self.row, self.z, self.z), f"{self.misplaced}: its input, not its output"),
            *wrong_slopes(self.row, self.z, self.a),
            (self.a, f"the activation, {name}, stands in for its own derivative"),
        ]

    @property
    def misplaced(self) -> str:
        return f"the derivative of the activation, {self.row.name}, is taken at the wrong variable"


class Repairs:
    """The changes worth trying on one recorded run."""

    def __init__(self, steps: list[Step], point: Point, frames: list[Frame]) -> None:
        self.steps, self.point = steps, point
        self.activations = _activations(steps, frames)
        self._starts = [each.index for each in self.activations]
        weights = {_mark(x) for x in point.values()}
        weights |= {_mark(x) for each in point.values() if each.size < 500 for x in each.flat}
        weights.discard(_mark(0.0))  # where every running total starts
        self._updates = {
            _mark(step.result): step
            for step in steps
            if step.name in ("add", "subtract") and _mark(step.operands[0]) in weights
        }

    def at(self, indices: Sequence[int]) -> Iterator[Repair]:
        """For the steps that one place in the code took, which are many if it is in a loop."""
        slips: dict[Any, str] = {}
        patches: dict[Any, Patches] = defaultdict(dict)
        # Many activations mean a loop over the rows, where the further ones are another row's.
        reach = MOST_BACK if len(self.activations) <= MOST_BACK else 3
        for known, turns in groupby(indices, lambda index: bisect(self._starts, index - 1)):
            # Of the activations known by then, each turn of a loop is about the one before.
            for turn, index in enumerate(turns):
                step = self.steps[index]
                choices = [*self._of_weights(step), *_of_products(step)]
                for back in range(min(reach, known - turn) if step.name != "add" else 0):
                    found = self._of_activation(step, known - turn - back - 1)
                    choices += [((back, key), slip, patch) for key, slip, patch in found]
                for key, slip, patch in choices:
                    slips.setdefault(key, slip)
                    patches[key][index] = patch
        return ((slips[key], patches[key]) for key in slips)

    def _of_weights(self, step: Step) -> Iterator[Choice]:
        for i, operand in enumerate(step.operands if step.name in (*PRODUCTS, "multiply") else ()):
            if update := self._updates.get(_mark(operand)):
                old = update.operands[0]
                old = old if np.array_equal(operand, update.result) else np.transpose(old)
                slip = "a weight was already updated when the backward pass used it"
                yield ("updated", i), slip, partial(_using, i, old)
            elif any(_is_same(operand, each) for each in self.point.values()):
                for name, other in self.point.items():
                    for turned, right in enumerate([other, other.T][: max(other.ndim, 1)]):
                        if right.shape == np.shape(operand) and not _is_same(operand, other):
                            slip = f"the wrong weight is used: it should be the one behind {name}"
                            yield (name, i, turned), slip, partial(_using, i, right)

    def _of_activation(self, step: Step, position: int) -> Iterator[Choice]:
        this = self.activations[position]
        if step.result.shape == this.z.shape and step.result.dtype.kind == "f":
            wrong = list(this.wrong_slopes)
            for other in self.activations[max(position - 1, 0) : position + 2]:
                if other is not this:
                    slope = slope_of(this.row, other.a, other.z)
                    wrong.append((slope, this.misplaced))
            for key, (slope, slip) in enumerate(wrong):
                if np.any(slope != this.slope) if np.shape(slope) == this.z.shape else True:
                    yield key, slip, partial(_refactored, slope, this.slope)
        for i, operand in enumerate(step.operands):
            for part in ("z", "a") if isinstance(operand, np.ndarray) else ():
                right = np.asarray(getattr(this, part))
                for turned, each in enumerate([right, right.T][: max(right.ndim, 1)]):
                    if each.shape == operand.shape and not np.allclose(each, operand):
                        end = "input" if part == "z" else "output"
                        slip = (
                            f"the wrong variable is used: the {end} of {this.row.name} belongs here"
                        )
                        slip = slip if step.name in PRODUCTS else this.misplaced
                        yield (part, i, turned), slip, partial(_using, i, each)


def _of_products(step: Step) -> Iterator[Choice]:
    matrices = [i for i, x in enumerate(step.operands) if getattr(x, "ndim", 0) == 2]
    if step.name in (*PRODUCTS, "outer"):
        for i in matrices:
            yield ("T", i), TRANSPOSE, partial(_turned, i)
        yield "T", TRANSPOSE, lambda s: s.compute().T
        yield "*", "`@` is used where `*` belongs", lambda s: np.multiply(*s.operands)
    if step.name == "multiply" and all(map(np.ndim, step.operands)):
        for turns in product((False, True), repeat=3):
            yield turns, "`*` is used where `@` belongs", partial(_matrix_product, turns)
        yield "outer", "`*` is used where an outer product belongs", lambda s: np.outer(*s.operands)
    if step.name in ("sum", "mean") and matrices:
        given = step.options.get("axis", step.operands[1] if step.operands[1:] else None)
        slip = (
            f"a {step.name} has no axis"
            if given is None
            else f"a {step.name} is over the wrong axis"
        )
        for axis in (0, 1):
            yield ("axis", axis), slip, partial(_along, axis)


def _using(position: int, operand: Any, step: Step) -> Any:
    return step.using(position, operand).compute()


def _turned(position: int, step: Step) -> Any:
    return _using(position, step.operands[position].T, step)


def _refactored(wrong: Any, right: Any, step: Step) -> Any:
    """The result with one factor put right. Where that factor has zeros, it must be an operand."""
    for i, operand in enumerate(step.operands if step.name == "multiply" else ()):
        if np.shape(operand) == np.shape(wrong) and np.allclose(operand, wrong, 1e-9, 0):
            return _using(i, right, step)
    return step.compute() * right / wrong


def _matrix_product(turns: Sequence[bool], step: Step) -> Any:
    swap, turn_left, turn_right = turns
    left, right = step.operands[::-1] if swap else step.operands
    return np.matmul(left.T if turn_left else left, right.T if turn_right else right)


def _along(axis: int, step: Step) -> Any:
    result = step.function(step.operands[0], axis=axis)
    return result.reshape(step.compute().shape) if step.compute().size == result.size else result


def _mark(x: Any) -> tuple[int, str] | None:
    """Enough to know an array again, even transposed."""
    if not isinstance(x, (np.ndarray, float)) or not np.size(x) or np.result_type(x).kind != "f":
        return None
    return _marked(np.size(x), np.min(x), np.max(x))


def _marked(size: int, low: float, high: float) -> tuple[int, str]:
    return size, f"{low + 0.0:.8g} {high + 0.0:.8g}"


def _is_same(operand: Any, weights: Any) -> bool:
    return np.array_equal(operand, weights) or np.array_equal(operand, weights.T)


def _activations(steps: list[Step], frames: list[Frame]) -> list[Activation]:
    """Each result whose sigmoid, say, turns up in the run, however that was written."""
    marks = [_mark(step.result) for step in steps]
    # What `math.tanh` gives is a plain float, which no step made.
    groups = [*(step.operands for step in steps), *(frame.values() for frame in frames)]
    seen = {*marks, *(_mark(x) for group in groups for x in group if isinstance(x, float))}
    tested = {_mark(x) for step in steps if step.name in TESTS for x in step.operands}
    found: list[Activation] = []
    outputs: set[Any] = set()
    for index, (step, mark) in enumerate(zip(steps, marks, strict=True)):
        # An output that goes in again is a slip of the backward pass, not a layer.
        if mark is None or mark in outputs or (found and mark == marks[found[-1].index]):
            continue
        z, low, high = step.result, float(np.min(step.result)), float(np.max(step.result))
        for row in ACTIVATIONS if low or high else ():
            ends = row.forward(low), row.forward(high)
            out = _marked(z.size, *ends)
            # A number such as 1 turns up anyway, and so does a tiny z, which is its own tanh.
            telling = out != mark and any(1e-7 < abs(end) < 1 - 1e-7 for end in ends)
            if out in seen and (telling if row.kind == "squash" else mark in tested):
                found.append(Activation(index, row, z))
                outputs.add(out)
                break
    return found
