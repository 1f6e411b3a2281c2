"""What explain and the pictures share: the folding to named nodes, and the printer."""

import math

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value, ops
from micrograd_nn.derivation.folding import Folding
from micrograd_nn.derivation.latex import Latex
from micrograd_nn.derivation.terms import Call
from micrograd_nn.derivation.text import Text, worked
from micrograd_nn.engine import history


def test_a_whole_graph_folds_to_its_named_nodes():
    w, x = Value(2, label="w"), Value(3, label="x")
    z = w * x + 1
    z.label = "z"
    e = mn.where(x > 0, z * z, w)
    folding = Folding(history(e))
    assert [folding.name[stop] for stop in folding.stops] == ["w", "x", "z", "e"]
    assert Text().write(folding.definition(z)) == "w*x + 1"
    assert set(folding.sources(e)) == {w, x, z} and folding.links[e] == {z: 14}


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda z: 1 / (1 + mn.exp(-z)), "a*(1 - a)"),
        (lambda z: (mn.exp(-1 * z) + 1) ** -1, "a*(1 - a)"),
        (lambda z: mn.exp(z) / (1 + mn.exp(z)), "a*(1 - a)"),
        (lambda z: 1 / (1 + math.e**-z), "a*(1 - a)"),
        (lambda z: 1 / (1 + mn.exp(-(3 * z + 1))), "3*a*(1 - a)"),
        (lambda z: (mn.exp(2 * z) - 1) / (mn.exp(2 * z) + 1), "1 - a**2"),
    ],
)
def test_an_activation_that_is_spelled_out_has_its_textbook_slope(f, formula):
    z = Value(0.4, label="z")
    a = f(z)
    a.label = "a"
    assert str(mn.explain(a, z)) == f"dadz = {formula} = {mn.grad(f)(0.4):.6g}"


def test_what_only_happens_to_equal_a_sigmoid_is_not_one():
    z, k = Value(0.0, label="z"), Value(1.0, label="k")
    assert mn.explain(1 / (2 + z), z).value == -0.25 and "1 - e" not in str(
        mn.explain(1 / (2 + z), z)
    )
    assert str(mn.explain(k / (1 + mn.exp(-z)), k)).endswith("= 0.5")


def test_terms_that_nearly_cancel_show_enough_digits():
    x = Value(1, label="x")
    a, b = 1.0000001 * x, 1 * x
    mn.label(locals())
    assert str(mn.explain(a - b, x)).endswith("dedx = 1.0000001 - 1 = 1e-7")


def test_a_negative_number_has_brackets_only_where_it_needs_them():
    assert worked(Call(ops.log, ("x",)), {"x": -1.0}) == "log(-1) = nan"
    assert worked(Call(ops.mul, ("x", "x")), {"x": -2.0}) == "-2*(-2) = 4"


@pytest.mark.parametrize(
    ("name", "latex"), [("w5", "w_{5}"), ("w11_2", "w_{11,2}"), ("W_0_1", "W_{0,1}"), ("5", "5")]
)
def test_subscripts(name, latex):
    assert Latex().name(name) == latex


@pytest.mark.parametrize(
    ("f", "text", "latex"),
    [
        (np.sinh, "dedx = 3*cosh(x) = 3.38288", "cosh"),
        (np.log2, "dedx = 3/(0.693147*x) = 8.65617", r"\frac{3}{0.693147 \cdot x}"),
        (lambda x: x * np.floor(x + 2), "dedx = 3*floor(x + 2) = 6", r"\lfloor x + 2\rfloor"),
        (mn.gammaln, "dedx = 3*digamma(x) = -5.89053", r"\psi\left(x\right)"),
    ],
)
def test_rows_print_from_their_traits(f, text, latex):
    x = Value(0.5, label="x")
    explanation = mn.explain(3 * f(x), x)
    assert str(explanation) == text and latex in explanation.latex()


def test_a_look_up_reads_as_the_item_that_it_chose():
    table = mn.array([[1, 2], [3, 4]], label="E")
    e = mn.take(table, Value(1))[0] ** 2
    assert str(mn.explain(e, "E_1_0")) == "dedE_1_0 = 2*E_1_0 = 6"
    assert "e = E_1_0*E_1_0" in mn.to_python(e)
