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
    "log_softmax": lambda z: mn.dot([0.3, 0.7], mn.functions.log_softmax(z)[:2]),
    "its gradient": lambda z: mn.grad(lambda a: mn.softmax([a, *z[1:]])[1])(z[0]),
}


@pytest.mark.parametrize(
    "scores",
    [
        [1, 2, -0.5],
        [1000, 1001],
        [x / 7 for x in range(12)],
        [x / 7 for x in range(33)],
        [250, -250],
    ],
)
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
    assert str(explained).startswith("deda = p_0 - 1 = ")
    assert "p_0 = exp(a)/(exp(a) + exp(b))" in str(explained)
    assert explained.value == pytest.approx(1 / (1 + math.e) - 1)


@pytest.mark.parametrize(
    ("loss", "simplified"),
    [
        (lambda z: -mn.log(mn.softmax(z)[0]), "p_0 - 1"),
        (lambda z: -mn.log(mn.softmax(z)[1]) / 2, "0.5*p_0"),
        (lambda z: mn.losses.CategoricalCrossentropy(True)([0.3, 0.7, 0], z), "p_0 - 0.3"),
        (lambda z: (mn.softmax(z)[0] - 1) ** 2, None),
        (lambda z: mn.softmax(z)[0], None),
        (lambda z: z[0] ** 2 - mn.log(mn.softmax(z)[0]), None),
    ],
)
def test_only_a_cross_entropy_is_said_to_simplify(loss, simplified):
    z = list(mn.array([1, 2, 0.5], "z"))
    said = str(mn.explain(loss(z), z[0])).partition("simplify to dedz_0 = ")[2]
    assert said == (f"{simplified}." if simplified else "")


def test_an_added_probability_never_takes_a_users_name():
    z, other = list(mn.array([1, 2], "z")), mn.Value(3, label="p_1")
    names = Folding(history(mn.softmax(z)[0] * other)).name
    assert names[other] == "p_1" and len(set(names.values())) == len(names)


def test_a_score_that_has_moved_since_changes_nothing():
    z = list(mn.array([1, 2], "z"))
    e = -mn.log(mn.softmax(z)[0])
    before = str(mn.explain(e, z[1]))
    z[0].data = 5.0
    assert str(mn.explain(e, z[1])) == before
