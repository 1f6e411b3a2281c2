"""Compiled elementary functions against mpmath, and every operation against the engine."""

import itertools
import math
import warnings

import mpmath
import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import ops
from micrograd_nn.compiler.frontend.mapper import Mapper
from micrograd_nn.compiler.llvm.arithmetic import has_code

mpmath.mp.prec = 200
RNG = np.random.default_rng(0)


def spread(low, high, count=400):
    """Uniform points, and points at every scale, within the limits."""
    scales = 10 ** RNG.uniform(-300, 300, count) * RNG.choice([-1, 1], count)
    small = 10 ** RNG.uniform(-8, 2, count) * RNG.choice([-1, 1], count)
    points = np.concatenate([RNG.uniform(max(low, -750), min(high, 750), count), scales, small])
    return points[(points > low) & (points < high)]


QUARTER_TURNS = [float(k * mpmath.pi / 2) for k in (1, 2, 3, 29, 58, 116, 2001, 10_000, 10**7)]
REFERENCE = {
    "exp": (mpmath.exp, [*spread(-745, 709.7), -708.5, -745.1, 709.78]),
    "log": (mpmath.log, [*spread(0, math.inf), *(1 + spread(-0.5, 0.5)), 5e-324, 1.79e308]),
    "log1p": (mpmath.log1p, [*spread(-1, math.inf), -1 + 2**-53, 1.79e308]),
    "sqrt": (mpmath.sqrt, spread(0, math.inf)),
    "sin": (mpmath.sin, [*spread(-math.inf, math.inf), *QUARTER_TURNS]),
    "cos": (mpmath.cos, [*spread(-math.inf, math.inf), *QUARTER_TURNS]),
    "tanh": (mpmath.tanh, spread(-1e6, 1e6)),
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), spread(-1e4, 1e4)),
    "softplus": (lambda x: mpmath.log1p(mpmath.exp(x)), spread(-1e4, 1e4)),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_within_four_ulp(name, host):
    exact, points = REFERENCE[name]
    f, points = getattr(mn, name), np.sort(points)
    one_at_a_time = mn.jit(f)
    for x, in_vector in zip(points, mn.predict(lambda x: f(x[0]), points)[:, 0], strict=True):
        right = exact(mpmath.mpf(float(x)))
        for got in in_vector, one_at_a_time(x):
            assert abs(mpmath.mpf(float(got)) - right) <= 4 * mpmath.mpf(math.ulp(right)), x


SPECIAL = [0.0, 1.0, -1.0, 0.5, -2.0, 3.0, 709.9, -746.0, 5e-324, 1.79e308, -1.79e308]
SPECIAL += [math.inf, -math.inf, math.nan]


def agree_at_special_points(f, arity):
    rows = np.array(list(itertools.product(SPECIAL, repeat=arity)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        eager = [f(*map(mn.Value, row)).data for row in rows]
    compiled = mn.jit(f)
    mapped = Mapper(lambda row: [f(*row)], np.ones((1, arity)))(rows)[:, 0]
    np.testing.assert_allclose(mapped, eager, rtol=1e-15, atol=1e-320)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*often meets inf")  # such calls are left to Python
        found = [compiled(*row) for row in rows]
    np.testing.assert_allclose(found, eager, rtol=1e-15, atol=1e-320)


@pytest.mark.parametrize("name", sorted(set(ops.TABLE) - {"dot", "uniform"}))
def test_operations_at_infinities_nan_and_the_ends_of_the_range(name, host):
    op = ops.TABLE[name]
    if name == "chain":  # with a bias, fusing the product would differ only by overflow
        agree_at_special_points(lambda a, b: op(a, b, 0.0), 2)
    else:
        agree_at_special_points(op, op.partials.__code__.co_argcount - 1)


@pytest.mark.parametrize("n", [-3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 7])
def test_constant_powers_at_special_points(n):
    agree_at_special_points(lambda x: x**n, 1)


def test_random_fractions_are_those_of_plain_python(host):
    uniform = ops.TABLE["uniform"]
    rows = np.random.default_rng(0).integers(0, 256, (200, 2)).astype(float)
    rows = np.vstack([rows, rows * 2**45 + 1, [[0, 0], [2**53, 1], [-3, 5], [math.nan, 1]]])
    expected = [uniform.forward(*row) for row in rows.tolist()]
    np.testing.assert_array_equal(Mapper(lambda row: [uniform(*row)], rows)(rows)[:, 0], expected)
    np.testing.assert_array_equal([*map(mn.jit(uniform), *rows.T)], expected)


def test_every_row_has_machine_code_or_a_definition():
    assert all(has_code(op) or op.definition for op in ops.TABLE.values())
