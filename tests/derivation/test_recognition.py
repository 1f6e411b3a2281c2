"""Activations and softmax are recognised however they are written, and look-alikes are not."""

import math

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.derivation.recognition import activation, ending, softmax_scores

WRITTEN = [
    ("sigmoid", mn.sigmoid),
    ("sigmoid", lambda z: 1 / (1 + mn.exp(-z))),
    ("sigmoid", lambda z: (1 + math.e**-z) ** -1),
    ("sigmoid", lambda z: mn.exp(z) / (1 + mn.exp(z))),
    ("sigmoid", lambda z: mn.where(z >= 0, 1 / (1 + mn.exp(-z)), mn.exp(z) / (1 + mn.exp(z)))),
    ("tanh", lambda z: (mn.exp(2 * z) - 1) / (mn.exp(2 * z) + 1)),
    ("tanh", lambda z: (mn.exp(z) - mn.exp(-z)) / (mn.exp(z) + mn.exp(-z))),
    ("relu", lambda z: mn.maximum(0, z)),
    ("relu", lambda z: z * (z > 0)),
    ("leaky_relu", lambda z: mn.where(z > 0, z, 0.01 * z)),
    ("softplus", lambda z: mn.log(1 + mn.exp(z))),
]
LOOK_ALIKES = [
    lambda z: 1 / (2 + z),
    lambda z: mn.minimum(mn.maximum(z, 0), 6),
    lambda z: mn.clip(1 / (1 + mn.exp(-z)), 1e-7, 1 - 1e-7),
    lambda z: 1 / (1 + mn.exp(-z)) + 1e-9,
    lambda z: Value(1) / (1 + mn.exp(-z)),
    lambda z: z + mn.ops.detach(mn.maximum(z, 0) - z),
    lambda z: 1 / (1 + mn.primitive("exp", math.exp, lambda out, x: (1.0,))(-z)),
]


@pytest.mark.parametrize("at", [-800.0, -2.0, 0.0, 0.4, 50.0, 800.0])
@pytest.mark.parametrize(("name", "f"), WRITTEN)
def test_an_activation_is_recognised_at_any_input(name, f, at):
    z = Value(at / 2) * Value(2)
    with np.errstate(all="ignore"):
        a = f(z)
    found = activation(a)
    assert found.op.name == name == ending([a]) and found.input is z


@pytest.mark.parametrize("f", LOOK_ALIKES)
def test_a_look_alike_is_not(f):
    assert activation(f(Value(0.0))) is None and activation(f(Value(1.5))) is None


def test_the_search_does_not_look_behind_a_stop():
    inner = mn.exp(-Value(1))
    a = 1 / (1 + inner)
    assert activation(a, stops={a}) and not activation(a, stops={inner})


def by_hand(z, divide=lambda term, total: term / total):
    terms = [mn.exp(x) for x in z]
    total = sum(terms)
    return [divide(term, total) for term in terms]


def on_an_array(z):
    terms = np.exp(mn.array(z) - np.max(mn.array(z)))
    return list(terms / terms.sum())


@pytest.mark.parametrize(
    "softmax",
    [
        mn.softmax,
        by_hand,
        on_an_array,
        lambda z: by_hand([x - 3.0 for x in z]),
        lambda z: by_hand(z, lambda term, total: term * total**-1),
    ],
)
def test_a_softmax_gives_its_scores_only_when_it_is_whole(softmax):
    z = [Value(1), Value(3), Value(-2)]
    p = softmax(z)
    assert ending(p) == "softmax"
    assert list(map(id, softmax_scores(p[::-1]))) == list(map(id, z[::-1]))
    assert ending(p[:2]) is ending([p[0], p[0], p[1]]) is ending([*p[:2], 0.5]) is None
    assert ending([p[0], *softmax(z)[1:]]) is None


def test_outputs_that_end_differently_have_no_ending():
    z = Value(1)
    assert ending([z.sigmoid(), z.tanh()]) is ending([2 * z]) is ending([0.5]) is None
