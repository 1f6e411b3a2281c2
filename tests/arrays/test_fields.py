"""Each way to change an array in place reaches the Values through .data and .grad."""

from types import SimpleNamespace

import numpy as np
import pytest

import micrograd_nn as mn


def by_name(w):
    for numbers, slopes in [(w.data, w.grad)]:
        numbers -= 0.5 * slopes
        numbers *= 2


def by_rows(w):
    for i, row in enumerate(w.data):
        row += i


def by_views(w):
    w.data[0][1] = 9
    w.data.T[0] -= w.grad[1]
    w.grad[1].fill(0)


def by_out(w):
    np.clip(w.grad, -3, 3, out=w.grad)
    np.multiply(w.data, 2, out=w.data, where=[True, False])


def by_at(w):
    np.add.at(w.grad, ([0, 0], [1, 1]), 1.0)


@pytest.mark.parametrize("wrap", [lambda f: f, mn.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("change", [by_name, by_rows, by_views, by_out, by_at])
def test_a_change_in_place_is_as_on_float_arrays(change, wrap):
    floats = SimpleNamespace(data=np.array([[1.0, 2], [3, 4]]), grad=np.array([[2.0, 4], [-6, 1]]))
    w = mn.array(floats.data)
    w.grad = floats.grad
    step = wrap(lambda: change(w))
    for _ in range(2):
        step()
        change(floats)
        np.testing.assert_array_equal([w.data, w.grad], [floats.data, floats.grad])


def test_numbers_read_earlier_do_not_overwrite_newer_ones():
    w = mn.array([1.0, 2.0])
    total, own = w.grad, w.grad.copy()
    (w @ w).backward()
    with pytest.raises(ValueError, match=r"\.grad has changed.*copy"):
        total += w.grad
    own += 1
    assert (w.grad.tolist(), own.tolist()) == ([2, 4], [1, 1])
