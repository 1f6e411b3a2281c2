"""Look for the change to the learner's steps that makes a wrong answer right.

>>> from .learner import Learner
>>> learner = Learner(lambda p: (p["w"] ** 2, {"dw": p["w"] * 1}), {"w": 3.0}, ())
>>> Search(Exam(learner, learner.point), seconds=10).find("dw", {}).slip
'a factor 2 is missing'
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from .exam import Answer, Exam, Inner
from .recording import Patches, Site, Step
from .usual_slips import MOST_BACK, Repair, Repairs

EXACT = 1e-7  # a repair that comes this close ends the search


class Found(NamedTuple):
    """A slip, all the patches so far, and the line that it is on if only one will do."""

    slip: str
    patches: Patches
    site: Site


class Search:
    """It gives up after so many seconds."""

    def __init__(self, exam: Exam, seconds: float) -> None:
        self.exam, self.steps, self.deadline = exam, exam.recording.steps, process_time() + seconds
        self.repairs = Repairs(self.steps, exam.point, exam.frames)
        self.sites: dict[Site, list[int]] = defaultdict(list)
        for index, step in enumerate(self.steps):
            self.sites[step.site].append(index)

    def find(self, target: Answer, so_far: Patches) -> Found | None:
        """A repair that puts the target right, at the place where it mends the most."""
        places, found = list(self._places(target, so_far)), None
        repairs = self._candidates(target, places)
        for slip, patches, answers in self._successes(target, so_far, repairs):
            exact = self.exam.is_right(target, answers[target], EXACT)
            found = (slip, patches, answers) if exact or not found else found
            if exact:
                break
        if not found:
            return None
        # A factor can be put in at any step of a product. The earliest mends what else it spoiled.
        alike = (each for each in self._candidates(target, places) if each[0] == found[0])
        options = [found, *self._successes(target, so_far, alike)]
        scores = [len(self.exam.right_among(answers)) for *_, answers in options]
        best = [x[1] for x, score in zip(options, scores, strict=True) if score == max(scores)]
        sites = [self.steps[min(patches)].site for patches in best]
        one_line = len({(site[0].code, site[0].line) for site in sites if site}) == 1
        return Found(found[0], so_far | best[0], sites[0] if one_line else ())

    def factor_slip(self, name: str) -> str | None:
        """Steps on plain floats go unrecorded, but then the gradient itself is one product."""
        claim = self.exam.claims[name]
        for each in self.repairs.activations[-MOST_BACK:]:
            for wrong, slip in each.wrong_slopes if each.z.shape == claim.shape else ():
                if self.exam.is_right(name, claim * each.slope / wrong, EXACT):
                    return slip
        return None

    def has_time(self, _: object = None) -> bool:
        return process_time() < self.deadline

    def _successes(
        self, target: Answer, so_far: Patches, repairs: Iterable[Repair]
    ) -> Iterator[tuple[str, Patches, dict[Answer, Any]]]:
        """Those that put the target right and spoil no right gradient, with the answers then."""
        exam = self.exam
        needed = [target, *(name for name in exam.point if name not in exam.wrong)]
        for slip, patches in takewhile(self.has_time, repairs):
            answers = exam.answers(so_far | patches)
            if answers and all(exam.is_right(each, answers[each]) for each in needed):
                yield slip, patches, answers

    def _places(self, target: Answer, so_far: Patches) -> Iterator[tuple[list[int], list[Repair]]]:
        """The steps of each place in the code that has a say in the target, last first, and any
        usual factor that would mend it there."""
        before, end = self.exam.answers(so_far), self.exam.time(target)
        places = (indices for indices in reversed(self.sites.values()) if indices[0] < end + 1)
        for indices in takewhile(self.has_time, places):
            doubled = self.exam.answers(so_far | _scaled(indices, 2.0))
            is_test = self.steps[indices[0]].result.dtype == bool
            if before and doubled and (is_test or differ(doubled[target], before[target])):
                yield (
                    indices,
                    list(self._scalings(target, indices, before[target], doubled[target])),
                )

    def _scalings(
        self, target: Answer, indices: Sequence[int], claim: Any, doubled: Any
    ) -> Iterator[Repair]:
        """A gradient is linear in each step of a backward pass, so the factor can be solved for."""
        truth = self.exam.truth[target]
        for m in (1, *self.exam.rows) if isinstance(target, Inner) else (1,):
            if truth.fits(claim) and truth.fits(doubled):
                k = truth.multiple((doubled - claim) / m, (2 * claim - doubled) / m)
                if k and math.isfinite(k) and (slip := self.exam.scale_slip(1 / k)):
                    yield slip, _scaled(indices, k)

    def _candidates(
        self, target: Answer, places: list[tuple[list[int], list[Repair]]]
    ) -> Iterator[Repair]:
        yield from (repair for _, scalings in places for repair in scalings)
        # What a penalty explains, a repair can explain better only by the penalty's scale.
        if self.exam.penalty(target, self.exam.claims[target]):
            return
        for indices, _ in takewhile(self.has_time, places):
            yield from self.repairs.at(indices)


def _scaled(indices: Sequence[int], factor: float) -> Patches:
    def patch(step: Step) -> Any:
        result = step.compute()
        return result if result.dtype == bool else result * factor

    return dict.fromkeys(indices, patch)


def differ(a: Any, b: Any) -> bool:
    return not np.array_equal(a, b, equal_nan=True)
