"""A softmax is written without its shift, wherever that leaves every number right."""

import math

import pytest

import micrograd_nn as mn
from micrograd_nn.derivation.folding import Folding, Routes
from micrograd_nn.derivation.terms import evaluate
from micrograd_nn.engine import history

LOSSES = {
    "softmax": lambda z: -mn.log(mn.softmax(z)[1]),
    "all of it": lambda z: sum((p - 0.2) ** 2 for p in mn.softmax(z)),
    "logsumexp": lambda z: mn.logsumexp(z) - z[1],
    "a constant": lambda z: mn.softmax([*z, 0.0])[0],
    "a repeat": lambda z: mn.softmax([z[0], z[0], 2 * z[0], z[1]])[0],
    "twice": lambda z: mn.softmax(mn.softmax(z))[0],
    "its gradient": lambda z: mn.grad(lambda a: mn.softmax([a, *z[1:]])[1])(z[0]),
}


@pytest.mark.parametrize("scores", [[1, 2, -0.5], [1000, 1001], [x / 7 for x in range(12)]])
@pytest.mark.parametrize("name", LOSSES)
def test_each_formula_gives_its_number(name, scores):
    z = list(mn.array(scores, "z"))
    nodes = history(LOSSES[name](z))
    for folding in Folding(nodes), Routes(nodes, z[0]):
        for stop in folding.stops:
            assert evaluate(folding.definition(stop), folding.values) == pytest.approx(stop.data)
            for source, slope in folding.links[stop].items():
                formula = folding.formula(stop, source)
                assert evaluate(formula, folding.values) == pytest.approx(slope)


def test_cross_entropy_has_the_textbooks_gradient():
    a, b = mn.Value(1, label="a"), mn.Value(2, label="b")
    explained = mn.explain(mn.logsumexp([a, b]) - a, a)
    assert "exp(a)/(exp(a) + exp(b)) - 1" in str(explained)
    assert explained.value == pytest.approx(1 / (1 + math.e) - 1)
