import math
from collections import namedtuple

import mpmath
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import minimize, rosen, rosen_der, rosen_hess

import micrograd_nn as mn
from micrograd_nn.engine import history
from micrograd_nn.testing import expressions


def test_derivatives_to_the_fifth_order():
    def f(x, xp=mn):
        return xp.tanh(x) * xp.exp(x / 2) / xp.sqrt(1 + x**2)

    derivative = f
    for order in range(1, 6):
        derivative = mn.grad(derivative)
        expected = mpmath.diff(lambda x: f(x, mpmath), 0.7, order)
        assert derivative(0.7) == pytest.approx(float(expected), rel=1e-11)


def test_an_inner_derivative_does_not_confuse_the_outer_variable():
    assert mn.grad(lambda x: x * mn.grad(lambda y: x + y)(x))(1.0) == 1
    assert mn.grad(lambda x: mn.grad(lambda y: x * y * y)(3.0))(1.0) == 6


def test_numpy_code_against_scipy():
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = np.array([0.3, -1.2, 2.0, 0.5])
    value, gradient = mn.value_and_grad(f)(x)
    assert type(value) is float and value == pytest.approx(rosen(x))
    np.testing.assert_allclose(gradient, rosen_der(x))
    np.testing.assert_allclose(mn.hessian(f)(x), rosen_hess(x))


def test_wide_and_tall_jacobians():
    def f(p, rows):
        return [p[0] * p[1], mn.sin(p[0]), p[1], 7, mn.where(p[0] > 3, mn.exp(p[0]), p[1])][:rows]

    expected = [[3, 2], [math.cos(2), 0], [0, 1], [0, 0], [0, 1]]
    for rows in range(1, 6):
        for jacobian in mn.jacobian(f), mn.jit(mn.jacobian(f)):
            np.testing.assert_allclose(jacobian([2, 3], rows), expected[:rows])
    assert mn.jacobian(mn.jacobian(lambda x: [x**2, x**3]))(2.0).tolist() == [2, 12]


@given(expressions())
def test_a_tall_jacobian_has_the_rows_that_grad_gives(program):
    scales = range(1, len(program.inputs) + 2)
    tall = mn.jacobian(lambda p: [k * program(p) for k in scales])(program.inputs)
    expected = np.outer(scales, mn.grad(program)(program.inputs))
    np.testing.assert_allclose(tall, expected, rtol=1e-9, atol=1e-9)


def test_a_tall_jacobian_costs_one_pass():
    def orbit(x):
        return [x := mn.sin(x) for _ in range(300)]

    assert len(history(*mn.jacobian(orbit)(mn.Value(1.0)))) < 4 * 300


def test_captured_values_keep_their_grad():
    w = mn.Value(3)
    w.grad = 7.0
    assert mn.hessian(lambda x: w * x * x)(1.0).data == 6 and w.grad == 7


def test_a_slope_depends_on_the_values_that_its_function_uses():
    w = mn.Value(2)

    def u(t):
        return w * t * t

    ((mn.grad(u)(1.0) + u(1.0)) ** 2).backward()
    assert w.grad == 36
    assert mn.value_and_grad(lambda t: w)(1.0)[0] is w
    for plain in lambda t: mn.Value(2) * t, lambda t: w.data * t, lambda t: w.detach() * t:
        assert type(mn.grad(plain)(1.0)) is float


def test_the_slope_of_a_model_by_its_input():
    model, x = mn.Neuron(2, nonlin=False, seed=0), np.array([0.5, 1.0])
    expected = [w.data for w in model.w]
    assert [slope.data for slope in mn.grad(model)(x)] == expected
    assert mn.jit(mn.grad(model))(x).tolist() == expected
    found = minimize(mn.jit(mn.value_and_grad(lambda x: (model(x) - 1) ** 2)), x, jac=True)
    assert model(found.x).data == pytest.approx(1)


@pytest.mark.parametrize("penalty", [lambda p: 0, lambda p: mn.dot(p, p)])
def test_parameters_that_the_function_reaches_by_itself_are_refused(penalty):
    model = mn.MLP(1, [2, 1], "tanh", seed=0)
    slope = mn.grad(lambda p: model(1.0) ** 2 + penalty(p))
    for call in slope, mn.jit(slope), lambda p: mn.jit(lambda: slope(p))():
        with pytest.raises(ValueError, match="backward"):
            call(model.parameters())


def test_a_value_may_be_both_argument_and_constant():
    x = mn.Value(3)
    assert mn.grad(lambda y: x * y)(x).data == 3
    assert mn.grad(lambda p: mn.grad(lambda q: p[0] * q[0])(p)[0])([2.0]).tolist() == [1]


def matern(d):
    q = mn.sqrt(3 * d * d)
    return (1 + q) * mn.exp(-q)


def each_way(f):
    return f, mn.jit(f)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda p: mn.sqrt(mn.dot(p, p)) ** 2,
        lambda p: (mn.dot(p, p) ** 0.5) ** 2,
        lambda p: matern(p[0] - p[1]),
        lambda p: mn.sqrt((p[0] + p[1]) ** 4),
    ],
)
def test_a_second_derivative_that_rests_on_zero_times_infinity_is_nan(f):
    for slope, bend in zip(each_way(mn.grad(f)), each_way(mn.hessian(f)), strict=True):
        assert slope([0.0, 0.0]).tolist() == [0, 0]
        assert np.isnan(bend([0.0, 0.0])).all()
        x, steps = np.array([0.3, 0.5]), 1e-6 * np.eye(2)
        expected = [(slope(x + h) - slope(x - h)) / 2e-6 for h in steps]
        np.testing.assert_allclose(bend(x), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_so_is_a_mixed_derivative_and_one_by_backward():
    for mixed in each_way(mn.grad(lambda b: mn.grad(lambda a: matern(a - b))(1.0))):
        assert math.isnan(mixed(1.0))
    d = mn.Value(0.0)
    slope = mn.grad(matern)(d)
    slope.backward()
    assert slope.data == 0 and math.isnan(d.grad)
    assert mn.hessian(mn.sqrt)(0.0) == -math.inf


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: mn.sqrt(mn.relu(x)),
        lambda x: mn.sqrt(mn.relu(x) ** 2) ** 2,
        lambda x: mn.sqrt(mn.relu(x) * x),
        lambda x: mn.sqrt((x > 0) * x),
        lambda x: mn.where(x > 0, mn.sqrt(x), 0),
        lambda x: mn.where(x > 0, mn.sqrt((x + 1) ** 2) ** 2, 0),
        lambda x: mn.maximum(x, 0) ** 0.5,
    ],
)
def test_a_branch_not_taken_has_no_say_at_any_order(f):
    for _ in range(3):
        f = mn.grad(f)
        assert [slope(-1.0) for slope in each_way(f)] == [0, 0]


@pytest.mark.parametrize(
    "f, x, error",
    [
        (lambda x: [x, x], 1.0, "one output, got 2; use jacobian"),
        (lambda x: x, "1", "differentiate must be a number"),
        (lambda x: None, 1.0, "result must be a number"),
        (lambda x: mn.Value(1, [x]), 1.0, "mn.primitive"),
    ],
)
def test_what_cannot_be_differentiated(f, x, error):
    with pytest.raises((TypeError, ValueError), match=error):
        mn.grad(f)(x)


def test_a_primitive_works_for_every_reader():
    hypot = mn.primitive("hypot", math.hypot, lambda out, x, y: (x / out, y / out))
    x = mn.Value(3, label="x")
    hypot(x, 4).backward()
    assert (hypot(3, 4), x.grad, mn.explain(hypot(x, 4), x).value) == (5, 0.6, 0.6)
    second = mn.hessian(lambda x: hypot(x, 4))
    assert [second(3), mn.jit(second)(3.0)] == pytest.approx([16 / 125] * 2)


def test_a_primitive_needs_one_slope_for_each_input():
    square = mn.primitive("square", lambda x: x * x, lambda out, x: 2 * x)
    with pytest.raises(ValueError, match="tuple of 1"):
        square(mn.Value(1)).backward()


def test_nested_arguments_give_a_gradient_of_the_same_form():
    Pair = namedtuple("Pair", "w b")

    def f(p):
        layer = p["layers"][0]
        return np.sum(layer.w @ [1.0, 2.0]) * layer.b + p["rest"][0] * p["rest"][1][0]

    slopes = mn.grad(f)({"layers": [Pair(np.eye(2), 5)], "rest": (2, [3.0])})
    (layer,) = slopes["layers"]
    assert (layer.w.tolist(), layer.b, slopes["rest"]) == ([[5, 10], [5, 10]], 3, (3, [2]))
    assert mn.grad(lambda p: p[0][0] * p[1][1])([[1, 2], [3, 4]]) == [[4, 0], [0, 1]]


def test_argnums_and_has_aux():
    def f(x, y, scale=1):
        return scale * x * x * y, {"sum": x + y, "both": np.stack([x, y]), "note": "text"}

    (value, extra), slopes = mn.value_and_grad(f, (1, 0), has_aux=True)(2, 3, scale=2)
    assert (value, slopes, extra["sum"], extra["note"]) == (24, (8, 24), 5, "text")
    assert type(extra["sum"]) is float and extra["both"].dtype == float
    assert mn.grad(f, -1, has_aux=True)(2, 3)[0] == 4
    bends, extra = mn.hessian(f, (0, 1), has_aux=True)(2, 3)
    assert (bends, extra["sum"]) == (((6, 4), (4, 0)), 5)
    for argnums in 2, (0, 0), ():
        with pytest.raises(TypeError, match="argnums"):
            mn.grad(f, argnums)(2, 3)
    with pytest.raises(TypeError, match="must return a pair"):
        mn.grad(mn.sin, has_aux=True)(1.0)


def test_a_jacobian_has_the_outputs_form_and_inside_it_the_inputs():
    W, x = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 3.0])
    by_matrix = np.einsum("ij,k->ijk", np.eye(2), x)
    np.testing.assert_equal(mn.jacobian(lambda W: W @ x)(W), by_matrix)
    slopes = mn.jacobian(lambda p: {"y": p["W"] @ p["x"], "s": p["x"][0]})({"W": W, "x": x})
    by_first = {"W": np.zeros((2, 3)), "x": np.array([1.0, 0, 0])}
    np.testing.assert_equal(slopes, {"y": {"W": by_matrix, "x": W}, "s": by_first})
    assert mn.hessian(lambda W: np.sum(W**3))(W).shape == (2, 3, 2, 3)


def test_a_hand_made_node_is_refused_only_if_a_derivative_goes_through_it():
    def square(x):
        out = mn.Value(x.data**2, (x,), "square")
        out._backward = lambda: setattr(x, "grad", x.grad + 2 * x.data * out.grad)
        return out

    assert mn.grad(lambda x: x * square(mn.Value(3.0)))(2.0) == 9
    with pytest.raises(mn.TraceError, match="cannot see inside"):
        mn.grad(square)(3.0)
