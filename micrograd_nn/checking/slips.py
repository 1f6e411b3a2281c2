"""Guess what went wrong in a derivation, by making each usual slip and comparing the numbers.

>>> from micrograd_nn.engine import history
>>> x = Value(3.0, label="x")
>>> likely_slips(Routes(history(x * x), x), -6.0, {}, digits=4)
['the sign is flipped']
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from .. import ops
from ..derivation.folding import Routes
from ..derivation.rules import as_activation
from ..derivation.terms import Term, arguments, evaluate, factorize, symbols
from ..derivation.text import ATOM, Text, rounded
from ..engine import Value
from ..graph import view
from .rounding import allowance, derivative_working, unit

MOST_LINKS, MOST_NODES = 40, 60  # with more guesses than this, one would match by luck
VAGUE = 0.01  # and so it would if rounding could move the answer by more than this share
ACTIVATIONS = (ops.sigmoid, ops.tanh, ops.relu, ops.leaky_relu)
FACTORS = {
    -1.0: "the sign is flipped",
    0.5: "a factor 2 is missing",
    2.0: "there is a factor 2 too many",
    -0.5: "the sign is flipped and a factor 2 is missing",
    -2.0: "the sign is flipped and there is a factor 2 too many",
}

Guess = tuple[Any, str]  # the number that a slip would give, and the slip
Others = Mapping[str, tuple[Value, float]]  # by name: nodes that might be mixed up, and their data


def likely_slips(routes: Routes, claimed: float, others: Others, digits: int) -> list[str]:
    """The slips that would give the claimed number: the best of each kind, simplest first."""
    right = routes.gradient[routes.wrt]
    room = max(allowance(derivative_working(routes), digits) / abs(right or 1.0), unit(digits))
    if rounded(claimed, 9) != claimed:  # nothing was rounded, so a guess must be exact
        room = 1e-9

    def best(guesses: Iterable[Guess], within: float = min(room, VAGUE)) -> list[str]:
        fits = [
            (abs(x - claimed), slip) for x, slip in guesses if abs(x - claimed) <= within * abs(x)
        ]
        closest = min((miss for miss, _ in fits), default=0.0) + 1e-12 * abs(claimed)
        return [slip for miss, slip in fits if miss <= closest][:1]

    below = {routes.wrt: 1.0}  # each node's derivative with respect to `wrt`
    for node in routes.between:
        below[node] = sum(
            derivative * below[source] for _, source, derivative in routes.steps(node)
        )
    pairs = ((user, source) for user in reversed(routes.stops) for source in routes.links[user])
    links = [Link(routes, *pair, below) for pair in islice(pairs, MOST_LINKS)]
    whole = best(((right * factor, slip) for factor, slip in FACTORS.items()), min(room, 0.2))
    missing = best(guess for link in links for guess in link.without_path())
    if not claimed:  # any factor of 0 would give it
        return missing
    if not whole:
        missing += best(guess for link in links for guess in link.without_factor())
    found = whole + missing + best(_other_rules(routes, below))
    # These are the most numerous, so beside a simpler slip they must fit much better.
    swaps = (guess for link in links for guess in link.with_other_node(others))
    found += best(swaps, min(room, VAGUE, 1e-6 if found else 1.0))
    return found or best(_other_answers(routes, others))


def forward_slips(node: Value, claimed: float, digits: int) -> list[str]:
    """The slip in a forward value, if it went through its activation twice."""
    twin = as_activation(node, ())
    row = view.op(node if twin is None else twin)
    if row and row.kind == "squash":
        twice = row.forward(view.data(node))
        if abs(claimed - twice) <= min(2 * unit(digits), VAGUE) * abs(twice):
            return [f"{row.name} is applied twice"]
    return []


def derivative_of(row: ops.Op, out: Any, x: Any) -> Any:
    return row.partials(out, x)[0]


def wrong_derivatives(row: ops.Op, z: Any, a: Any) -> Iterator[Guess]:
    """What learners write for the derivative of `a = row(z)`, for numbers or arrays."""
    twice = (
        f"{row.name} is applied twice: its derivative is taken at the wrong variable, its output"
    )
    if row.kind == "squash":
        yield derivative_of(row, row(a), a), twice
    for other in ACTIVATIONS[:3]:
        for out in (a, other(z)) if other is not row else ():
            yield (
                derivative_of(other, out, z),
                f"the derivative of {other.name} is used for {row.name}",
            )


def _other_rules(routes: Routes, below: Mapping[Value, float]) -> Iterator[Guess]:
    right = routes.gradient[routes.wrt]
    for node in routes.between[::-1][: MOST_LINKS * 10]:
        twin = routes.seen_as(node)
        if (row := view.op(twin)) and row in ACTIVATIONS:
            ((_, source, derivative),) = routes.steps(node)
            weight, name = routes.gradient[node] * below[source], Text().write(routes.term(node))
            for wrong, slip in wrong_derivatives(row, view.numbers(twin)[0], view.data(node)):
                yield _with_derivative(right, weight, derivative, wrong), f"at {name}, {slip}"


def _other_answers(routes: Routes, others: Others) -> Iterator[Guess]:
    top = routes.name[routes.root]
    for name, (node, _) in others.items():
        if node not in (routes.root, routes.wrt) and (derivative := routes.gradient.get(node)):
            yield derivative, f"this is the value of {Text().derivative(top, name, '')}"
    for name, (_, number) in others.items():
        yield number, f"this is the value of another node, {Text().name(name)}"


def _with_derivative(right: float, weight: float, derivative: float, wrong: float) -> float:
    """The whole gradient, if the part `weight * derivative` of it were `weight * wrong`."""
    rest = right - derivative * weight
    return wrong * weight + (0.0 if abs(rest) < 1e-12 * abs(derivative * weight) else rest)


class Link:
    """One factor of the chain rule, and the answers that come of getting it wrong."""

    def __init__(
        self, routes: Routes, user: Value, source: Value, below: Mapping[Value, float]
    ) -> None:
        self.routes, self.user, self.source = routes, user, source
        self.weight, self.derivative = (
            routes.gradient[user] * below[source],
            routes.links[user][source],
        )
        self.formula = routes.shortened(routes.formula(user, source))
        self.name = Text().write(routes.symbol(user, source))

    def answer(self, derivative: float) -> float:
        return _with_derivative(
            self.routes.gradient[self.routes.wrt], self.weight, self.derivative, derivative
        )

    def value(self, term: Term) -> float:
        return evaluate(term, self.routes.values)

    def without_path(self) -> Iterator[Guess]:
        routes, name = self.routes, Text().name
        if len(routes.links[self.user]) > 1 or len(routes.users[self.source]) > 1:
            user, source = name(routes.name[self.user]), name(routes.name[self.source])
            yield self.answer(0.0), f"the path from {source} to {user} is missing"
        for part in arguments(self.formula, ops.add):
            slip = f"a path is missing: the term {Text().write(part)} of {self.name}"
            yield self.answer(self.derivative - self.value(part)), slip

    def without_factor(self) -> Iterator[Guess]:
        _, _, above, _ = factorize([self.formula])
        for part in above:
            if part != self.formula and (value := self.value(part)):
                slip = f"the factor {Text().write(part, ATOM)} is missing from {self.name}"
                yield self.answer(self.derivative / value), slip
        if len(self.routes.stops) > 2:
            yield self.answer(1.0), f"the factor {self.name} is missing"
            yield self.answer(-self.derivative), f"the sign of {self.name} is flipped"

    def with_other_node(self, others: Others) -> Iterator[Guess]:
        used = {name: self.routes.values[name] for name in symbols(self.formula)}
        for right, (other, (_, number)) in product(used, others.items()):
            if number != used[right]:
                derivative = evaluate(self.formula, used | {right: number})
                swap = f"{Text().name(other)}, stands in for {Text().name(right)}"
                yield self.answer(derivative), f"another node's value, {swap} in {self.name}"
