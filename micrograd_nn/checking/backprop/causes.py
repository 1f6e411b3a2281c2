"""Trace wrong gradients back to their causes, through the learner's own inner arrays.

An inner name can mean something other than it seems to, so an inner array is called wrong only
if wrong gradients come of it.

>>> from .learner import Learner
>>> def f(p):
...     z = 3 * p["w"]
...     dz = -2 * z
...     return z * z, {"dw": dz * 3}
>>> learner = Learner(f, {"w": 1.0}, ())
>>> Inquiry(Exam(learner, learner.point), seconds=10).wrong
['dz', 'dw']
"""

from typing import NamedTuple

from .exam import Answer, Exam, Inner
from .recording import Patches, Site
from .search import Found, Search, differ

MOST_MISTAKES = 4  # further ones are only listed


class Mistake(NamedTuple):
    """The first of these answers is wrong, and the others are wrong because of the same."""

    answers: list[Answer]
    slip: str | None
    site: Site = ()

    def repeats(self, other: "Mistake") -> bool:
        """Whether one remark will do for both: the same slip in gradients, not on two lines."""
        lines = {each.site[0][:2] for each in (self, other) if each.site}
        inner = any(isinstance(each.answers[0], Inner) for each in (self, other))
        return bool(self.slip) and self.slip == other.slip and len(lines) < 2 and not inner


class Inquiry:
    """Finds `mistakes`, first one first. `left` has the differing answers that none explains."""

    def __init__(self, exam: Exam, seconds: float) -> None:
        exam.add_inner_arrays(seconds / 2)
        right = exam.right_among(exam.claims)
        self.exam, self.search = exam, Search(exam, seconds)
        self.left = [each for each in sorted(exam.claims, key=exam.time) if each not in right]
        self.patches: Patches = {}
        self.mistakes: list[Mistake] = []
        while (gradients := [x for x in exam.wrong if x in self.left]) and not self._is_full():
            mistake = self._explain(gradients[0])
            if earlier := next(filter(mistake.repeats, self.mistakes), None):
                earlier.answers.extend(mistake.answers)
            else:
                self.mistakes.append(mistake)
            self.left = [each for each in self.left if each not in mistake.answers]
        blamed = [each for mistake in self.mistakes for each in mistake.answers]
        self.wrong = list(dict.fromkeys(map(str, [*blamed, *gradients])))
        names = dict.fromkeys(map(str, sorted(right, key=exam.time)))
        self.right = [name for name in names if name not in self.wrong]

    def _is_full(self) -> bool:
        return len(self.mistakes) == MOST_MISTAKES

    def _explain(self, target: str) -> Mistake:
        exam, search = self.exam, self.search
        slip = exam.shape_slip(target)
        if not slip and (found := search.find(target, self.patches)):
            return self._mend(found, target)
        spoiled = self._spoiled(target)
        # Two slips on one path: the first counts only if the second then puts the target right.
        found = search.find(spoiled[0], self.patches) if spoiled and not slip else None
        if found and search.find(target, found.patches):
            return self._mend(found, spoiled[0])
        return Mistake(
            spoiled or [target], slip or exam.plain_slip(target) or search.factor_slip(target)
        )

    def _mend(self, found: Found, target: Answer) -> Mistake:
        self.patches = found.patches
        right = self.exam.right_among(self.exam.answers(found.patches))
        mended = [each for each in self.left if each in right or each == target]
        if not isinstance(mended[0], Inner):
            mended.sort(key=lambda each: each != target)
        return Mistake(mended, found.slip, found.site)

    def _spoiled(self, target: str) -> list[Answer]:
        """The first inner array that the target, and no right gradient, comes from; and all that
        comes from it."""
        exam = self.exam
        for first in (each for each in self.left if isinstance(each, Inner)):
            answers = exam.answers({first.step: lambda step: step.compute() * 2 + 1})
            moved = {each for each, claim in answers.items() if differ(claim, exam.claims[each])}
            if target in moved and moved.intersection(exam.point) <= set(exam.wrong):
                return [each for each in self.left if each in moved]
        return []
