"""Everyday NumPy, on Values and compiled, against the same expression on floats."""

import numpy as np
import pytest
from scipy import special

import micrograd_nn as mn

X = np.array([0.31, -0.72, 0.54, 0.13])
A = np.array([[0.9, -0.4, 0.25, 0.65], [-0.15, 0.8, 0.45, -0.6], [0.35, 0.2, -0.85, 0.7]])
DATA, LABELS = np.arange(12.0).reshape(3, 4) / 7 - 0.6, np.array([2, 0, 3])

# x is a vector of 4 and A a matrix of 3 by 4.
EXPRESSIONS = (
    """
np.sin(x); np.cos(A); np.tan(x); np.arcsin(x); np.arccos(x); np.arctan(A); np.sinh(x); np.cosh(x)
np.tanh(A); np.arcsinh(x); np.arccosh(2 + x); np.arctanh(x); np.arctan2(x, A); np.hypot(x, 2)
np.exp(A); np.expm1(x); np.exp2(x); np.log(1 + x); np.log1p(x); np.log2(1 + x); np.log10(1 + x)
np.logaddexp(0, x); np.logaddexp2(x, A); np.logaddexp.reduce(x); np.sqrt(1 + A); np.cbrt(x)
np.square(x); np.abs(A); abs(x); np.sign(x) * x; np.floor(3 * x); np.ceil(3 * x); np.trunc(3 * x)
np.round(x, 1); A.round(); x % 0.3; 2 % x; x // 0.3; np.fmod(x, 0.3); np.reciprocal(x); x ** 2
2 ** x; np.power(1 + x, A); x ** np.arange(4); -A; np.deg2rad(x); np.copysign(x, A)
np.heaviside(x, 0.5); special.expit(A); special.erf(x); special.erfc(x); special.ndtr(x)
special.gammaln(x); special.digamma(x); special.logit(x * x); special.log_expit(x)
special.xlogy([0, 1, 2, 3], x * x); 1 / (1 + np.exp(-A)); np.maximum(0, A); np.minimum(x, A)
np.fmax(x, 0); np.clip(A, -0.5, 0.5); x.clip(min=0); np.log(np.clip(A, 1e-8, 1))
np.tanh(np.maximum(0, A)); np.where(A > 0, A, 0.01 * A); np.where(DATA > 0, A, 1); A * (A > 0)
(A > 0).astype(float) * A; (A > 0).astype(int); ((x > 0) & (x < 0.4)) * x; ~(x > 0) * x
((x > 0) | (x > 0.4)) * 1; ((x > 0) + (x > 0.4)) * 1; np.mean(A > 0); np.sum(x >= 0); np.any(x > 1)
np.all(A < 1, axis=0); np.logical_and(x > 0, A > 0); (x == x[1]) * 1; np.isnan(x); np.isfinite(A)
np.nansum(x * [1, np.nan, 1, 1]); np.nanmean(x + [0, np.nan, 0, 0]); np.nan_to_num(x + np.nan)
np.nanmax(x + [0, 0, np.nan, 0]); A.max(); np.max(A, axis=1, keepdims=True); A.min(axis=0)
np.ptp(x); np.argmax(A, axis=1); x.argmin(); x[np.argmax(x)]; np.sort(A); np.median(x)
np.median(A, axis=0); np.mean(A.argmax(axis=1) == LABELS); A @ x; x @ A.T; A @ A.T; x @ x
DATA @ x; DATA.T @ A; np.dot(A, x); A.dot(DATA.T); np.dot(2, x); np.stack([A, A]) @ A.T
np.sum(A); A.sum(axis=0); np.sum(A, axis=1, keepdims=True); A.sum(axis=(0, -1)); sum(x)
np.mean(A); A.mean(axis=1); np.average(x, weights=[1, 2, 3, 4]); np.average(A, 1, x * x)
np.var(A); A.std(axis=0); np.std(x, ddof=1); np.prod(x); np.cumsum(x); A.cumprod(axis=1)
np.diff(x); np.linalg.norm(x); np.linalg.norm(A, axis=1); np.linalg.norm(x, 1)
np.linalg.norm(x, np.inf); np.linalg.norm(A, 'fro'); np.einsum('ij,j->i', A, x)
np.einsum('ij,kj', A, DATA); np.outer(x, x); np.inner(x, x); np.tensordot(A, DATA); np.kron(x, x)
np.cross(x[:3], x[1:]); np.trace(A); np.diag(x); np.diag(A); np.tril(A); np.triu(A, 1)
np.linalg.matrix_power(A[:, :3], 3); np.polyval(x, 2.0); np.polyval([1, 2, 3], x)
np.convolve(x, [1, -1]); np.subtract.outer(x, x); x[:, None] - x[None, :]; A.T; A.reshape(2, -1)
A.ravel(); A.flatten(); np.squeeze(A[:1]); np.expand_dims(x, 0); np.stack([x, x], 1)
np.concatenate([x, [1]]); np.hstack([np.ones((3, 1)), A]); np.vstack([A, x]); np.append(x, 1)
np.column_stack([x, x]); np.c_[A, np.ones(3)]; np.split(x, 2)[1]; np.tile(x, 2); np.repeat(x, 2)
np.roll(x, 1); np.flip(A); np.pad(x, 1); np.delete(x, 1); np.broadcast_to(x, (2, 4)); x[::-1]
A[1:, :2]; A[[0, 2]]; A[np.arange(3), LABELS]; A[DATA > 0]; np.take(x, [3, 0]); A.copy()
np.zeros_like(x) + x; np.ones_like(A); np.array([x[0], 2 * x[1]]); np.arctan(np.array([*x]))
np.exp(A) / np.sum(np.exp(A), axis=1, keepdims=True); (A - A.mean(0)) / A.std(0)
np.apply_along_axis(np.sum, 1, A); np.where(x[0] > 0, x[1], 0); np.clip(x[0], 0, 0.2)
np.cov(A); np.select([x > 0.4, x > 0], [x, x * x], 1); np.count_nonzero(A > 0, axis=0)
np.gradient(x)
np.take_along_axis(A, A.argmax(1)[:, None], 1); np.vectorize(lambda v: v * v)(x); np.resize(x, 6)
np.lib.stride_tricks.sliding_window_view(x, 2); np.einsum('ij,j', A, x, optimize=True)
np.linspace(x[0], x[1], 3); np.vander(x); np.exp(x[0]).mean()
np.maximum(x[1], 0); np.float64(2) * x[0]; x[0] * DATA; np.sum(x[0]); np.exp(x[0] * np.ones(2))
""".replace("\n", ";")
    .strip(";")
    .split(";")
)


def function(text):
    return eval(f"lambda x, A: {text}", globals() | {"special": special})


@pytest.mark.parametrize("text", list(map(str.strip, EXPRESSIONS)))
def test_an_expression_has_numpys_value_and_slopes_both_plain_and_compiled(text):
    f = function(text)
    expected = np.asarray(f(X, A), float)
    weights = np.cos(np.arange(expected.size)).reshape(expected.shape)

    def scalar(x, A):
        return np.sum(f(x, A) * weights)

    assert np.shape(f(mn.array(X), mn.array(A))) == expected.shape
    steps = 1e-6 * np.eye(16)
    moved = [[scalar(X + h[:4], A + h[4:].reshape(3, 4)) for h in s * steps] for s in (1, -1)]
    both = mn.value_and_grad(scalar, argnums=(0, 1))
    for run in both, mn.jit(both):
        value, (dx, dA) = run(X, A)
        assert value == pytest.approx(np.sum(expected * weights), rel=1e-12, abs=1e-13)
        np.testing.assert_allclose([*dx, *dA.flat], np.subtract(*moved) / 2e-6, 1e-6, 1e-7)


@pytest.mark.parametrize("text", ["np.stack([x, x])", "np.diag(x)", "np.einsum('ij->j', A)"])
def test_a_result_is_an_array_of_values_even_where_numpy_put_numbers(text):
    result = function(text)(mn.array(X), mn.array(A))
    assert all(type(v) is mn.Value for v in result.flat)
    np.testing.assert_allclose(result.data, function(text)(X, A))


@pytest.mark.parametrize("text", ["(A @ x)[0]", "np.dot(x, X)", "A.sum()", "np.mean(A, 0)[1]"])
def test_sums_are_single_nodes(text):
    assert function(text)(mn.array(X), mn.array(A))._op == "dot"


@pytest.mark.parametrize(
    "text, name",
    [
        ("np.linalg.inv(A[:, :3])", "numpy.linalg.inv"),
        ("np.mean(x, where=x > 0)", "mean with these arguments"),
        ("np.fft.fft(x)", "fft"),
        ("special.j0(x)", "j0"),
        ("np.linalg.norm(A, 2)", "norm"),
    ],
)
def test_what_is_not_supported_is_named(text, name):
    with pytest.raises(TypeError, match=f"{name}.*primitive"):
        function(text)(mn.array(X), mn.array(A))


@pytest.mark.parametrize("count", [1, 2, 5, 8, 11])
def test_a_compiled_sort(count):
    ordered = mn.jit(lambda x: np.sort(x))
    for row in np.random.default_rng(count).normal(size=(20, count)):
        row[row > 1.5] = np.nan
        np.testing.assert_equal(ordered(row), np.sort(row))


def edited(m):
    m = m.copy()
    m[0], m[1] = 5, False
    return m + m


def stored(m, x):
    h = np.zeros_like(x)
    h[:] = m
    return h + h


# m and k are masks of x.
ON_MASKS = """
np.diff(m); np.diff(m, 2); np.diff(m).sum(); np.diff(m, prepend=0); m @ m; np.dot(m, k); m @ x
np.outer(m, k) @ m; np.inner(m, m); np.einsum('i,i', m, m); np.convolve(m, k); np.kron(m, k)
np.maximum(m, k) + m; m.max() + m; abs(m) + m; np.cumsum(m); np.cumprod(m) + m; np.prod(m) + m
np.where(m, k, m) + m; np.where(m, True, False) + m; np.concatenate([m, [True]]) + True
np.concatenate([m, x])[:2] + m[:2]; np.sort(m) + m; np.zeros_like(m) + m + m; np.pad(m, 1) + True
np.trace(np.outer(m, m)); np.add(m[0], k[0]); np.tril(np.outer(m, k)) + m; m[x.argmax()] + m
np.add.outer(m, k); m.mean(); m.astype(int) + m; edited(m); stored(m, x); np.take(x, m); np.var(m)
"""


@pytest.mark.parametrize("text", ON_MASKS.strip().replace("\n", "; ").split("; "))
def test_comparisons_under_a_trace_are_numpys_booleans(text):
    f = eval(f"lambda x: (lambda m, k: {text})(x > 0, x < 2.5)")
    compiled = mn.jit(f)
    for x in np.array([[1.0, -2, 3, -1, 2], [1, 2, -3, 4, 5], [1, 1, 1, 1, 1]]):
        found, expected = np.asarray(compiled(x)), np.asarray(f(x))
        np.testing.assert_allclose(found * 1.0, expected * 1.0)
        assert (found.dtype == bool) == (expected.dtype == bool)


@pytest.mark.parametrize(
    "text",
    """np.take_along_axis(A, [0, 2], 1); np.take_along_axis(A, np.array([0, 2]), 1); np.sum(A, 2)
np.take(A, 0, axis=2); np.take(A, A.argmax(), axis=-3); np.take_along_axis(A, A.argmax(1), 1)
np.sum(A, out=x[0]); np.sum(A, out=x); np.sum(A, 0, out=A); np.add(A[:1], 1, out=x); np.take(x, 4)
np.exp(x[0], out=x[1]); (x > 0) - (x > 1); -(x > 0); np.ptp(x > 0); np.mean(A, (0, 0))
np.add(x > 0, 1.5, out=x > 0)""".replace("\n", "; ").split("; "),
)
def test_what_numpy_refuses_is_refused(text):
    f = function(text)
    with pytest.raises(Exception) as refusal:
        f(X.copy(), A.copy())
    kind = next(k for k in refusal.type.__mro__ if k.__module__ == "builtins")
    for run in mn.jit(f), mn.jacobian(f, (0, 1)):
        with pytest.raises((kind, mn.TraceError)):
            run(X.copy(), A.copy())
