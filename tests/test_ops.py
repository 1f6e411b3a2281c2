"""Every row of the table, crossed with every generic test."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import micrograd_nn as mn
from micrograd_nn import ops
from micrograd_nn.testing import check_gradients, expressions

ANY, POSITIVE, UNIT = (-4, 4), (0.1, 5), (-0.99, 0.99)
JUMPY = {"gammaln", "digamma", "fmod", "mod", "floor", "ceil", "rint"}  # at whole numbers or halves
N_ARY = {"dot", "amax", "amin"}
# For each row: the same function in mpmath, and a range for each input.
CASES = {
    "add": (lambda x, y: x + y, ANY, ANY),
    "sub": (lambda x, y: x - y, ANY, ANY),
    "mul": (lambda x, y: x * y, ANY, ANY),
    "div": (lambda x, y: x / y, ANY, POSITIVE),
    "neg": (lambda x: -x, ANY),
    "abs_": (abs, ANY),
    "pow_": (mpmath.power, POSITIVE, ANY),
    "power": (lambda x: x**3, ANY),
    "dot": (lambda a, b, x, y, c: a * x + b * y + c, *[ANY] * 5),
    "chain": (lambda a, x, c: a * x + c, *[ANY] * 3),
    "exp": (mpmath.exp, ANY),
    "log": (mpmath.log, POSITIVE),
    "log1p": (mpmath.log1p, (-0.9, 5)),
    "sqrt": (mpmath.sqrt, POSITIVE),
    "sin": (mpmath.sin, ANY),
    "cos": (mpmath.cos, ANY),
    "tanh": (mpmath.tanh, ANY),
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), ANY),
    "softplus": (lambda x: mpmath.log(1 + mpmath.exp(x)), ANY),
    "relu": (lambda x: max(x, 0), ANY),
    "leaky_relu": (lambda x: max(x, x / 100), ANY),
    "maximum": (max, ANY, ANY),
    "minimum": (min, ANY, ANY),
    "amax": (max, ANY, (-4.1, -0.1), (0.1, 0.2)),
    "amin": (min, ANY, (-0.2, -0.1), (0.1, 4.1)),
    "where": (lambda c, x, y: x if c else y, ANY, ANY, ANY),
    "step": (lambda x: int(x > 0), ANY),
    "lt": (lambda x, y: int(x < y), ANY, ANY),
    "le": (lambda x, y: int(x <= y), ANY, ANY),
    "gt": (lambda x, y: int(x > y), ANY, ANY),
    "ge": (lambda x, y: int(x >= y), ANY, ANY),
    "eq": (lambda x, y: int(x == y), ANY, ANY),
    "ne": (lambda x, y: int(x != y), ANY, ANY),
    "tan": (mpmath.tan, (-1.5, 1.5)),
    "arcsin": (mpmath.asin, UNIT),
    "arccos": (mpmath.acos, UNIT),
    "arctan": (mpmath.atan, ANY),
    "arctan2": (mpmath.atan2, POSITIVE, ANY),
    "hypot": (mpmath.hypot, POSITIVE, ANY),
    "sinh": (mpmath.sinh, ANY),
    "cosh": (mpmath.cosh, ANY),
    "arcsinh": (mpmath.asinh, ANY),
    "arccosh": (mpmath.acosh, (1.01, 9)),
    "arctanh": (mpmath.atanh, UNIT),
    "expm1": (mpmath.expm1, ANY),
    "exp2": (lambda x: 2**x, ANY),
    "log2": (lambda x: mpmath.log(x, 2), POSITIVE),
    "log10": (mpmath.log10, POSITIVE),
    "cbrt": (mpmath.cbrt, POSITIVE),
    "erf": (mpmath.erf, ANY),
    "erfc": (mpmath.erfc, ANY),
    "gammaln": (lambda x: mpmath.log(abs(mpmath.gamma(x))), (-3, 30)),
    "digamma": (mpmath.digamma, (-3, 30)),
    "logaddexp": (lambda x, y: mpmath.log(mpmath.exp(x) + mpmath.exp(y)), ANY, ANY),
    "fmod": (lambda x, y: x - y * int(x / y), ANY, POSITIVE),
    "mod": (lambda x, y: x - y * mpmath.floor(x / y), ANY, (-5, -0.1)),
    "sign": (mpmath.sign, ANY),
    "floor": (mpmath.floor, ANY),
    "ceil": (mpmath.ceil, ANY),
    "rint": (mpmath.nint, ANY),
}


def row(name):
    return (lambda x: ops.power(x, 3.0)) if name == "power" else ops.TABLE[name]


def test_every_row_has_a_case():
    assert set(ops.TABLE) - set(CASES) == {"detach", "uniform"}  # which have no slope to check


def test_uniform_is_splitmix64():
    # Its first two outputs from the seed 0. Its last mixing step, of the low bits, is left out.
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    drawn = [ops.TABLE["uniform"](n, 0) for n in (1, 2)]
    assert drawn == pytest.approx([z / 2**64 for z in published], abs=2**-31)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_value_and_two_derivatives_against_finite_differences_in_mpmath(name, data):
    reference, *ranges = CASES[name]
    xs = [data.draw(st.floats(*limits)) for limits in ranges]
    assume(min(map(abs, xs)) > 1e-6 and (len(xs) != 2 or abs(xs[0] - xs[1]) > 1e-6))  # kinks
    assume(name not in ("amax", "amin") or np.diff(sorted(xs)).min() > 1e-6)
    assume(name not in JUMPY or 0.01 < 2 * xs[0] / [*xs, 1][1] % 1 < 0.99)
    leaves = list(map(mn.Value, xs))
    out = row(name)(*leaves)
    (out * 3).backward()
    unit = np.eye(len(xs), dtype=int)

    def differences(orders):
        with mpmath.workdps(40):
            return float(mpmath.diff(reference, xs, orders.tolist()))

    assert out.data == row(name)(*xs) == pytest.approx(differences(0 * unit[0]), 1e-13, 1e-13)
    slopes = [3 * differences(i) for i in unit]
    np.testing.assert_allclose([leaf.grad for leaf in leaves], slopes, 1e-11, 1e-12)
    bends = [[differences(i + j) for j in unit] for i in unit]
    np.testing.assert_allclose(mn.hessian(lambda p: row(name)(*p))(xs), bends, 1e-10, 1e-11)
    # The same on arrays, where the second element must not disturb the first, and compiled.
    table = np.column_stack([xs, np.mean(ranges, axis=1) + 0.37])
    np.testing.assert_allclose(row(name)(*mn.array(table)).data[0], out.data, 0, 0)
    for run in first_and_second(name), compiled(name):
        first, second = run(table)
        np.testing.assert_allclose(3 * first[:, 0], slopes, 1e-10, 1e-11)
        np.testing.assert_allclose(second[:, 0, :, 0], bends, 1e-9, 1e-10)
        assert not second[:, 0, :, 1].any()


def first_and_second(name):
    f = row(name)

    def total(table):
        return np.sum(f(*table))

    return lambda table: (mn.grad(total)(table), mn.hessian(total)(table))


@cache
def compiled(name):
    return mn.jit(first_and_second(name))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [name for name in CASES if hasattr(np, name) and name not in N_ARY]
)
def test_the_edges_of_the_domain_are_numpys(name):
    edges = [-math.inf, -1e308, -1.5, -1, 0, 0.5, 1, 2.5, 1e308, math.inf, math.nan]
    inputs = np.meshgrid(*[edges] * (len(CASES[name]) - 1))
    f = row(name)
    expected = getattr(np, name)(*inputs, *[3.0] * (name == "power"))
    for run in f, mn.jit(lambda *xs: f(*xs)):
        np.testing.assert_allclose(run(*inputs), expected, 1e-13)


def central_differences(f, xs, step=1e-6):
    return [(f(xs + h) - f(xs - h)) / (2 * step) for h in step * np.eye(len(xs))]


@given(expressions())
def test_random_graphs_with_shared_nodes(program):
    assert mn.gradcheck(program, *program.inputs).ok


@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=4),
    st.sampled_from(["tanh", "sigmoid", "softplus", "relu", "leaky_relu", mn.sin]),
    st.integers(0, 99),
)
def test_random_networks(widths, activation, seed):
    model = mn.MLP(widths[0], widths[1:], activation, seed=seed)
    parameters, rng = model.parameters(), np.random.default_rng(seed)
    weights, x = rng.normal(size=len(parameters)), rng.normal(size=widths[0])

    def loss(weights):
        for parameter, weight in zip(parameters, weights, strict=True):
            parameter.data = weight
        return sum((out - 1) ** 2 for out in np.ravel(model(x)))

    loss(weights).backward()
    expected = central_differences(lambda w: loss(w).data, weights)
    np.testing.assert_allclose([p.grad for p in parameters], expected, rtol=1e-5, atol=1e-6)


def test_softmax_and_logsumexp():
    check_gradients(lambda a, b, c: mn.softmax([a, b, c])[1] + mn.logsumexp([a, c]), *[ANY] * 3)
    assert mn.softmax([1000, 1000, -math.inf]) == pytest.approx([0.5, 0.5, 0])
    assert mn.logsumexp([1000, 1000]) == pytest.approx(1000 + math.log(2))
    with pytest.raises(ValueError, match="at least one"):
        mn.softmax([])
    with pytest.raises(ValueError, match="one row, got a table"):
        mn.softmax(np.ones((2, 3)))
