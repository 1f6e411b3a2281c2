"""A graph in which each softmax reads as in a textbook: scores, probabilities and their logs.

`softmax`, `log_softmax` and `logsumexp` subtract the largest score so that `exp` cannot overflow.
That shift cancels in their results and derivatives, so a learner need not see its steps.

>>> from micrograd_nn import logsumexp
>>> from micrograd_nn.engine import history
>>> book = Textbook(history(logsumexp([Value(1.0), Value(2.0)])), set())
>>> list(map(book.names({}).get, book.nodes))
['v1', 'v2', 'p_0', 'p_1', 'e']
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from .. import ops, special
from ..engine import Value
from ..graph import view, walks
from .names import names
from .recognition import exponents, inputs_if, unshifted
from .rules import local_terms
from .terms import Call, Term, product, tidy, total
from .text import rounded

MOST_SCORES = 32  # each formula lists them all
LARGEST = 300  # beyond such a score, the shift is what keeps the numbers in range


@dataclass(eq=False)
class Softmax:
    """One call of `softmax`, `log_softmax` or `logsumexp`."""

    scores: list[Any]  # Values or constants
    probabilities: list[Value]
    logsumexp: Value | None


class Textbook:
    """A `history` without the inner steps of any softmax, unless one of those is `named`.

    `nodes` holds every probability of such a softmax. Those in `added` were not in the history,
    and are there because derivatives mention them. Read a node's inputs from `written(node)`,
    which also turns `Value(data, children, local_gradients)` into `f(*children)`.
    """

    def __init__(self, history: list[Value], named: set[Value]) -> None:
        self.history, self._named = history, named
        self.softmaxes: dict[Value, Softmax] = {}  # for each probability and each logsumexp
        self.added: list[Value] = []
        self._written: dict[Value, Value] = {}
        self._replaced: dict[Value, list[Value]] = {}
        self._users: dict[Value, list[Value]] = defaultdict(list)
        used = view.rules(history)
        for node in history if special.custom in used else ():
            inputs = inputs_if(special.custom, node)  # its data, children and derivatives
            count, numbers = len(inputs) // 2, view.numbers(node)
            if any(isinstance(x, Value) for x in inputs[1:-count]):
                self._written[node] = _node("f", numbers[0], inputs[1:-count], numbers[-count:])
        self.nodes = history
        if ops.detach in used:
            computed = dict.fromkeys(filter(view.inputs, history))  # most nodes are weights
            for node in computed:
                for source in filter(computed.__contains__, view.sources(node)):
                    self._users[source].append(node)
            for node in computed:
                if view.op(node) is ops.log:
                    self._rewrite(node)
        if self._replaced:
            start = bisect_left(history, min(map(view.created, self._replaced)), key=view.created)
            shown = [x for node in history[start:-1] for x in self._replaced.get(node, [node])]
            tail = dict.fromkeys(x for x in shown if x is not history[-1])
            self.nodes = [*history[:start], *tail, history[-1]]

    def _rewrite(self, log_total: Value) -> None:
        shifted = exponents(*view.inputs(log_total))
        scores, shift = unshifted(shifted)
        if not inputs_if(ops.detach, shift) or len(scores) > MOST_SCORES:
            return
        given = {x for x in scores if isinstance(x, Value)}
        inner = {*walks.upstream([log_total], lambda x: () if x in given else view.sources(x))}
        inner -= given
        made = {(view.op(x), *view.inputs(x)): x for step in inner for x in self._users[step]}
        logs = [made.get((ops.sub, x, log_total)) for x in shifted]
        logsumexp = made.get((ops.add, shift, log_total))
        private = inner.union(logs, [logsumexp]).issuperset(made.values())
        moderate = all(abs(view.numbers(x)[0]) < LARGEST for x in shifted)
        if not (private and moderate and all(map(view.op, inner))) or inner & self._named:
            return
        softmax = Softmax(scores, [], logsumexp)
        numbers = [math.exp(view.data(x) - view.data(log_total)) for x in shifted]
        for i, (p, log) in enumerate(zip(numbers, logs, strict=True)):
            derivatives = [p * ((i == j) - q) for j, q in enumerate(numbers)]
            self._add_probability(softmax, _node("softmax", p, scores, derivatives), log)
        if logsumexp is not None:
            self._written[logsumexp] = _node("logsumexp", view.data(logsumexp), scores, numbers)
            self.softmaxes[logsumexp] = softmax
        self._replaced |= dict.fromkeys(inner, []) | {log_total: softmax.probabilities}

    def _add_probability(self, softmax: Softmax, p: Value, log: Value | None) -> None:
        """The program's own `exp(log)` serves as `p` if nothing else needs that logarithm."""
        users = self._users[log] if log is not None and log not in self._named else []
        if log is not None and [view.op(user) for user in users] == [ops.exp]:
            self._written[users[0]], self._replaced[log] = p, []
            p = users[0]
        else:
            self.added.append(p)
            if log is not None:
                self._written[log] = ops.log(p)
                self._users[p].append(log)
        self.softmaxes[p] = softmax
        softmax.probabilities.append(p)

    def written(self, node: Value) -> Value:
        """The node, or one with the same number that is made as a textbook would make it."""
        return self._written.get(node, node)

    def sources(self, node: Value) -> Sequence[Value]:
        return view.sources(self.written(node))

    def names(self, labels: Mapping[Value, str]) -> dict[Value, str]:
        """A distinct name for each node. The probability of a score `z1_2` is `p1_2`."""
        root, suggested = self.history[-1], dict[Value, str]()
        for softmax in dict.fromkeys(self.softmaxes.values()):
            suggested |= _names_like(softmax, labels)
        suggested = {p: name for p, name in suggested.items() if p not in labels and p is not root}
        # Where a name repeats, the first keeps it, so the user's own come first.
        own = filterfalse(suggested.__contains__, self.nodes[:-1])
        hidden = sorted(self._replaced, key=view.created)
        return names([*own, *suggested, *hidden, root], {**suggested, **labels})

    def completed(self, gradients: dict[Value, float]) -> dict[Value, float]:
        """These gradients, and those that follow from them for the added probabilities."""
        reached = (p for p in self.added if any(x in gradients for x in view.sources(p)))
        return gradients | {
            p: sum(gradients.get(log, 0.0) for log in self._users[p]) / view.data(p)
            for p in reached
        }

    def definition(self, node: Value, operands: Sequence[Term]) -> Term:
        """The formula of one of `softmaxes`, given the terms for its scores."""
        terms = [Call(ops.exp, (score,)) for score in operands]
        whole = Call(ops.add, tuple(terms))
        if node in (probabilities := self.softmaxes[node].probabilities):
            return Call(ops.div, (terms[probabilities.index(node)], whole))
        return Call(ops.log, (whole,))

    def derivatives(
        self, node: Value, out: Term, operands: Sequence[Term], name: Mapping[Value, str]
    ) -> list[Term]:
        """The formulas for any node's derivative with respect to each of its inputs."""
        if node not in self.softmaxes:
            return local_terms(self.written(node), out, operands)
        probabilities = self.softmaxes[node].probabilities
        if node not in probabilities:
            return [name[p] for p in probabilities]
        own = product([out, tidy(ops.sub, 1.0, out)])
        return [own if p is node else product([-1.0, out, name[p]]) for p in probabilities]

    def cross_entropies(self, name: Mapping[Value, str]) -> dict[Value, Term]:
        """The root's derivative with respect to each score, where that comes down to `p - y`."""
        gradient = self.completed(walks.gradients(self.history)) if self.softmaxes else {}
        found: dict[Value, Term] = {}
        for softmax in dict.fromkeys(self.softmaxes.values()):
            pairs = list(zip(softmax.scores, softmax.probabilities, strict=True))
            users = {view.op(self.written(x)) for _, p in pairs for x in self._users[p]}
            scale = 0.0 if softmax.logsumexp is None else gradient[softmax.logsumexp]
            scale -= sum(gradient[p] * view.data(p) for _, p in pairs)
            distinct = len(gradient.keys() & softmax.scores) == len(pairs)
            only_logs = users <= {ops.log} and self.history[-1] not in softmax.probabilities
            if scale and distinct and only_logs:
                targets = [round(view.data(p) - gradient[z] / scale, 9) for z, p in pairs]
                if abs(sum(targets) - 1) < 1e-7:  # or else the scores have some other use too
                    for (z, p), y in zip(pairs, targets, strict=True):
                        found[z] = total([product([rounded(scale), name[p]]), rounded(-scale * y)])
        return found


def _node(name: str, number: float, inputs: Sequence[Any], derivatives: Sequence[float]) -> Value:
    """A node with the numbers of the recorded pass, even if an input has changed since."""
    node: Value = ops.Op(name, lambda *_: number, lambda *_: derivatives)(*inputs)
    return node


def _names_like(softmax: Softmax, labels: Mapping[Value, str]) -> dict[Value, str]:
    """Names with the scores' indices, and with the stem of any probability that has a name."""
    indices = [re.sub(r"^[^\d_]*", "", labels.get(z, "")) for z in softmax.scores]
    if not all(indices) or len(set(indices)) < len(indices):
        indices = [f"_{i}" for i in range(len(indices))]
    pairs = list(zip(softmax.probabilities, indices, strict=True))
    stems = (labels[p].removesuffix(i) for p, i in pairs if labels.get(p, "").endswith(i))
    stem = next(stems, "p")
    return {p: stem + index for p, index in pairs}
