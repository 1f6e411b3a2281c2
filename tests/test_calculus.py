import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import rosen, rosen_der, rosen_hess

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
    assert mn.hessian(lambda x: w * x * x)(1.0) == 6 and w.grad == 7


@pytest.mark.parametrize(
    "f, x, error",
    [
        (lambda x: [x, x], 1.0, "one output, got 2; use jacobian"),
        (lambda x: x, [[1.0]], "number or 1-D"),
        (lambda x: x, "1", "first argument must be a number"),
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
