"""Guess what went wrong in a derivation, by making each usual slip and comparing the numbers.

>>> from micrograd_nn.engine import history
>>> x = Value(3.0, label="x")
>>> likely_slips(Chain(history(x * x), x), -6.0, {})
['the sign is flipped']
"""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, product

from .. import ops
from ..engine import Value
from .chain import Chain
from .notation import ATOM, Text
from .terms import Term, arguments, evaluate, factorize, symbols

MOST_LINKS, MOST_NODES = 40, 60  # with more guesses than this, one would match by luck

Guess = tuple[float, str]  # the answer that a slip would give, and the slip


def likely_slips(chain: Chain, claimed: float, others: Mapping[str, Value]) -> list[str]:
    """The slips that would give the claimed number: the best of each kind, simplest first.

    `others` are the nodes that might have been mixed up with the right ones.
    """
    right = chain.gradient.get(chain.wrt, 0.0)
    # The more digits a claim has, the closer a guess must come.
    digits = next((n for n in range(4, 10) if float(f"{claimed:.{n}g}") == claimed), 10)

    def first(guesses: Iterator[Guess]) -> list[str]:
        fits = (slip for x, slip in guesses if math.isclose(x, claimed, rel_tol=6 * 10.0**-digits))
        return list(islice(fits, 1))

    links = list(islice(_links(chain), MOST_LINKS))
    whole = first(_scaled(right))
    missing = first(guess for link in links for guess in link.without_path())
    if not whole:
        missing += first(guess for link in links for guess in link.without_factor())
    swapped = first(guess for link in links for guess in link.with_other_node(others))
    return whole + missing + swapped or first(_other_answers(chain, others))


def _scaled(right: float) -> Iterator[Guess]:
    yield -right, "the sign is flipped"
    yield right / 2, "a factor 2 is missing"
    yield right * 2, "there is a factor 2 too many"
    yield -right / 2, "the sign is flipped and a factor 2 is missing"
    yield -right * 2, "the sign is flipped and there is a factor 2 too many"


def _other_answers(chain: Chain, others: Mapping[str, Value]) -> Iterator[Guess]:
    for name, node in others.items():
        if node is not chain.root and (slope := chain.gradient.get(node)):
            yield (
                slope,
                f"this is the value of {Text().derivative(chain.name[chain.root], name, '')}",
            )
    for name, node in others.items():
        yield node._data, f"this is the value of another node, {Text().name(name)}"


def _links(chain: Chain) -> Iterator["Link"]:
    below = {chain.wrt: 1.0}  # each stop's slope by `wrt`
    for stop in reversed(chain.stops[:-1]):
        below[stop] = sum(slope * below[source] for source, slope in chain.links[stop].items())
    for stop in chain.stops:
        for source in chain.links[stop]:
            yield Link(chain, stop, source, chain.gradient[stop] * below[source])


class Link:
    """One factor of the chain rule, and the answers that come of getting it wrong."""

    def __init__(self, chain: Chain, user: Value, source: Value, weight: float) -> None:
        self.chain, self.user, self.source, self.weight = chain, user, source, weight
        self.slope, self.formula = chain.links[user][source], chain.formula(user, source)
        self.name = Text().write(chain.symbol(user, source))

    def answer(self, slope: float) -> float:
        """The whole gradient, if this factor were `slope`."""
        others = self.chain.gradient[self.chain.wrt] - self.slope * self.weight
        alone = abs(others) < 1e-12 * abs(self.slope * self.weight)
        return slope * self.weight + (0.0 if alone else others)

    def value(self, term: Term) -> float:
        return evaluate(term, self.chain.values)

    def without_path(self) -> Iterator[Guess]:
        chain, name = self.chain, Text().name
        if len(chain.links[self.user]) > 1 or len(chain.users[self.source]) > 1:
            user, source = name(chain.name[self.user]), name(chain.name[self.source])
            yield self.answer(0.0), f"the path from {source} to {user} is missing"
        for part in arguments(self.formula, ops.add):
            slip = f"a path is missing: the term {Text().write(part)} of {self.name}"
            yield self.answer(self.slope - self.value(part)), slip

    def without_factor(self) -> Iterator[Guess]:
        _, _, above, _ = factorize([self.formula])
        for part in above:
            if part != self.formula and (value := self.value(part)):
                slip = f"the factor {Text().write(part, ATOM)} is missing from {self.name}"
                yield self.answer(self.slope / value), slip
        if len(self.chain.stops) > 2:
            yield self.answer(1.0), f"the factor {self.name} is missing"
            yield self.answer(-self.slope), f"the sign of {self.name} is flipped"

    def with_other_node(self, others: Mapping[str, Value]) -> Iterator[Guess]:
        used = {name: self.chain.values[name] for name in symbols(self.formula)}
        for right, (other, node) in product(used, others.items()):
            slope = evaluate(self.formula, used | {right: node._data})
            swap = f"{Text().name(other)}, stands in for {Text().name(right)}"
            yield self.answer(slope), f"another node's value, {swap} in {self.name}"
