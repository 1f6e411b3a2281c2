"""Find each softmax, so that formulas can leave out its shift, as a textbook does.

`softmax`, `log_softmax` and `logsumexp` subtract the largest score. That cancels in their results
and slopes, but not in the steps between, so none of those may get a name or a number of its own.

>>> from micrograd_nn import softmax
>>> from micrograd_nn.engine import history
>>> z = [Value(1.0), Value(2.0)]
>>> Softmaxes(history(softmax(z)[0]), set()).scores == set(z)
True
"""

from collections import defaultdict
from typing import Any

from .. import ops
from ..engine import Value
from ..graph import view, walks

MOST_SCORES = 10  # each formula lists them all
LARGEST = 30  # beyond such a score, the shift is what keeps the numbers in range


class Softmaxes:
    """The `scores` that go in, the `inner` steps with their `shifts`, and the `logs` of results."""

    def __init__(self, nodes: list[Value], named: set[Value]) -> None:
        self.scores: set[Value] = set()
        self.inner: set[Value] = set()
        self.shifts: set[Value] = set()
        self.logs: set[Value] = set()
        self._users: dict[Value, list[Value]] = defaultdict(list)
        shifts = [node for node in nodes if view.op(node) is ops.detach]
        for node in nodes if shifts else ():
            for source in view.sources(node):
                self._users[source].append(node)
        for shift in shifts:
            self._add(shift, named)

    def _add(self, shift: Value, named: set[Value]) -> None:
        shifted = self._made(ops.sub, [shift])
        scores = [view.inputs(x)[0] for x in shifted]
        given = {x for x in scores if isinstance(x, Value)}
        if not 1 < len(scores) <= MOST_SCORES or shift in given:
            return
        terms = self._made(ops.exp, shifted)
        if len(terms) != len(scores) or not all(abs(view.numbers(x)[0]) < LARGEST for x in shifted):
            return
        sums = terms[:1]
        for term in terms[1:]:
            sums = [x for x in self._made(ops.add, sums) if view.inputs(x)[1] is term]
        logs = self._made(ops.log, sums)
        if len(logs) != 1:
            return
        inner = set(walks.upstream(logs, lambda x: () if x in given else view.sources(x))) - given
        results = {user for node in inner for user in self._users[node]} - inner
        endings = {(ops.add, shift, *logs), *((ops.sub, x, *logs) for x in shifted)}
        whole = all((view.op(x), *view.inputs(x)) in endings for x in results)
        if whole and inner.isdisjoint(named) and all(map(view.op, inner)):
            self.scores |= given
            self.inner |= inner
            self.shifts.add(shift)
            self.logs.update(x for x in results if view.op(x) is ops.sub)

    def _made(self, op: Any, sources: list[Value]) -> list[Value]:
        return [user for x in sources for user in self._users[x] if view.op(user) is op]
