import math

import numpy as np
import pytest
from hypothesis import given

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.testing import expressions

SCALES = [
    (mn.log, 1e-12),
    (mn.log, 1e12),
    (mn.sqrt, 1e-200),
    (mn.sin, 1e6),
    (mn.exp, 1e-30),
    (mn.exp, 700),
    (mn.exp, -300),
    (mn.sigmoid, 8),
    (mn.relu, 1e-5),
    (lambda x: 1 / x, -1e-6),
    (lambda x: x**3, 1e50),
    (lambda x: mn.sin(1e6 * x), 0),
    (lambda x: 1e6 + x * x, 1),
    (lambda x: (x + 1e6) - 1e6, 0.3),
    (lambda x: 1e-30 * mn.tanh(x), 0.5),
    (lambda x: mn.exp(-1e6 * (x - 1) ** 2), 1.001),
]


def skewed(x, factor):
    return mn.primitive("skewed", lambda x: x, lambda out, x: (factor,))(x)


def verdicts(f, *xs):
    return [row.verdict for row in mn.gradcheck(f, *xs).rows]


@pytest.mark.parametrize(("f", "x"), SCALES)
def test_a_tenth_of_a_percent_shows_at_any_scale(f, x):
    assert verdicts(f, x) == ["ok"]
    assert verdicts(lambda x: f(skewed(x, 1.001)), x) == ["WRONG"]
    assert verdicts(lambda x: f(skewed(x, 0.0)), x) == ["WRONG"]


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mn.cos, 0),
        (lambda x: x**3, 0),
        (mn.relu, -1e-5),
        (mn.tanh, 30),
        (mn.sigmoid, 35),
        (lambda x: 2, 1),
    ],
)
def test_flat_places(f, x):
    assert verdicts(f, x) == ["ok"]


@given(expressions())
def test_random_programs(program):
    report = mn.gradcheck(program, *program.inputs)
    assert [row.verdict for row in report.rows] == ["ok"] * len(program.inputs)
    if any(abs(row.backward) > 1e-6 for row in report.rows):
        assert not mn.gradcheck(lambda xs: skewed(program(xs), 0.999), program.inputs).ok


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mn.relu, 0),
        (abs, 0),
        (mn.leaky_relu, 0),
        (lambda x: mn.maximum(x * x, 4), 2),
        (lambda x: x * x if x > 1 else 3 * x - 2, 1),
        (lambda x: x.relu() - (-x).relu(), 0),
        (lambda x: abs(x) - 3 * x.relu(), 0),
        (lambda x: abs(x).sqrt(), 0),
        (mn.primitive("ramp", lambda x: max(x, 0), lambda out, x: (float(x >= 0),)), 0),
    ],
)
def test_a_kink_is_not_a_failure(f, x):
    with np.errstate(all="ignore"):
        report = mn.gradcheck(f, x)
    assert report.ok and str(report).endswith("kink")


def test_a_kink_does_not_excuse_other_mistakes():
    assert verdicts(lambda x, y: abs(x) + skewed(y, 2), 0, 1) == ["kink", "WRONG"]
    ramp = mn.primitive("ramp", lambda x: max(x, 0), lambda out, x: (5,))
    assert verdicts(ramp, 0) == ["WRONG"]


@pytest.mark.parametrize("factor", [-1, 0, 0.5, 1.01])
@pytest.mark.parametrize(
    "f",
    [
        lambda x, rule: rule(x.relu()),
        lambda x, rule: rule(x).relu(),
        lambda x, rule: rule(-x).relu(),
        lambda x, rule: rule(x.relu()) ** 2,
        lambda x, rule: 10 * abs(x) + rule(x),
        lambda x, rule: (0 * x).relu() + rule(x),
        lambda x, rule: x.relu() - (-x).relu() + rule(x),
        lambda x, rule: mn.where(x > 0, 5, 0) + rule(x),
        lambda x, rule: rule(x) + (5 if x.data > 0 else 0),
        lambda x, rule: rule(x) ** 1.5,
    ],
)
def test_a_wrong_rule_cannot_hide_at_a_tie_a_jump_or_an_edge(f, factor):
    assert mn.gradcheck(lambda x: f(x, lambda v: skewed(v, 1)), 0).ok
    assert verdicts(lambda x: f(x, lambda v: skewed(v, factor)), 0) == ["WRONG"]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_first_row_of_xor_with_zero_biases(sign):
    def loss(w, b, v):
        hidden = [mn.dot(row, [0, 0], bias).relu() for row, bias in zip(w, b, strict=True)]
        return (skewed(mn.dot(v, hidden, 0.3), sign) - 0) ** 2

    report = mn.gradcheck(loss, [[0.5, -0.4], [0.2, 0.9]], [0, 0], [0.7, -0.6])
    assert [row.verdict for row in report.rows[4:6]] == ["kink" if sign > 0 else "WRONG"] * 2
    assert report.ok == (sign > 0) and ("just beside" in str(report)) == (sign < 0)


def test_a_jump_is_called_one_and_shows_the_slope_on_each_side():
    (row,) = mn.gradcheck(lambda x: mn.where(x > 1, 3 * x + 5, x), 1).rows
    assert (row.verdict, row.ok, row.sides) == ("jump", True, pytest.approx((1, 3)))


def test_the_edge_of_a_domain_passes_and_the_outside_does_not():
    assert verdicts(lambda x: x**1.5, 0) == ["edge"]
    with pytest.warns(RuntimeWarning):
        assert verdicts(mn.log, -1) == ["f is nan here"]


def hand_made_log(x, upstream):
    out = Value(math.log(x.data), (x,), "log")

    def backward():
        x.grad += (out.grad if upstream else 1) / x.data

    out._backward = backward
    return out


def test_a_hand_made_rule_that_ignores_the_upstream_gradient():
    assert mn.gradcheck(lambda x: hand_made_log(x, True), 0.01).ok
    report = mn.gradcheck(lambda x: hand_made_log(x, False), 0.01)
    assert not report.ok and "upstream" in str(report)


def test_a_dropped_gradient():
    assert not mn.gradcheck(lambda x: math.sin(x.data), 1).ok


def test_a_function_that_bypasses_its_arguments_is_refused():
    model = mn.MLP(2, [2, 1], "tanh", seed=0)
    with pytest.raises(ValueError, match="copies.*w11_1"):
        mn.gradcheck(lambda weights: model([1, 2]), model.parameters())


def test_a_function_that_changes_between_calls_is_refused():
    noise = np.random.default_rng(0)
    with pytest.raises(ValueError, match="same result each time"):
        mn.gradcheck(lambda x: x * noise.random(), 1)


def test_sequences_arrays_and_values_with_grad_left_alone():
    outside, given = Value(5), Value(7)
    report = mn.gradcheck(
        lambda w, m, b: mn.dot(w, m[0]) * outside + b, [1, 2], np.array([[3, 4]]), given
    )
    assert [row.name for row in report.rows] == ["w[0]", "w[1]", "m[0][0]", "m[0][1]", "b"]
    assert [row.differences for row in report.rows] == pytest.approx([15, 20, 5, 10, 1])
    assert outside.grad == given.grad == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [((mn.sin,), "point"), ((mn.softmax, [1, 2]), "one Value"), ((mn.sin, "1"), "str")],
)
def test_bad_calls(args, message):
    with pytest.raises(TypeError, match=message):
        mn.gradcheck(*args)


def test_a_tie_does_not_excuse_nan():
    with np.errstate(all="ignore"):
        assert verdicts(lambda x: x.relu() + skewed(x, math.nan if x.data == 0 else 1), 0) == [
            "WRONG"
        ]


def test_the_three_verdicts():
    assert mn.gradcheck(mn.sin, 1).verdict == "right"
    assert mn.gradcheck(lambda x: skewed(x, 2), 1).verdict == "wrong"
    assert mn.gradcheck(lambda x: x * math.inf, 1).verdict == "inconclusive"
