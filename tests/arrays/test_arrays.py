import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import micrograd_nn as mn
from micrograd_nn import Value


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 1, 2)])
def test_an_array_of_any_shape(shape):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    w = mn.array(numbers)
    np.sum(w * w).backward()
    assert isinstance(w, np.ndarray) and w.data.dtype == w.grad.dtype == float
    np.testing.assert_array_equal(w.grad, 2.0 * numbers, strict=True)


def test_labels_and_values_that_are_given():
    v = Value(1, label="v")
    w = mn.array([[v, 2], [3, 4]], label="w")
    assert w[0, 0] is v and [x.label for x in w.flat] == ["v", "w_0_1", "w_1_0", "w_1_1"]
    assert repr(w[1]) == "Array([3., 4.])"


@pytest.mark.parametrize("bad", [["1"], [1j], [None], np.ma.array([1, 2], mask=[0, 1])])
def test_only_real_numbers_go_in(bad):
    with pytest.raises(TypeError):
        mn.array(bad)


def test_data_and_grad_are_assigned_in_the_same_values():
    w = mn.array([[1, 2], [3, 4]])
    nodes = list(w.flat)
    w.grad = [1, 2]
    w.data -= 0.5 * w.grad
    w.data[0, 0] = 9
    w.data[1] += 1
    w.grad[:] = 0
    assert [(v.data, v.grad) for v in nodes] == [(9, 0), (1, 0), (3.5, 0), (4, 0)]
    assert type(w.data + 1) is np.ndarray and repr(w[0].data) == "array([9., 1.])"
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(w.data)[0] = 5
    with pytest.raises(ValueError, match="broadcast"):
        w.data = [1, 2, 3]
    with pytest.raises(TypeError, match="plain numbers"):
        w.data = w * 2
    assert w.data.tolist() == [[9, 1], [3.5, 4]]


def test_backward_needs_one_element():
    w = mn.array([[3.0]])
    (w @ w).backward()
    assert w.grad == 6
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        mn.array([1, 2]).backward()


def test_masks_and_updates_in_place():
    def f(Z):
        dZ = np.zeros_like(Z)
        dZ += Z * Z
        dZ[Z <= 0] = 0
        dZ[[0], 1] -= 1
        return dZ

    Z = np.array([[1.0, -2.0], [-3.0, 4.0]])
    np.testing.assert_equal(f(mn.array(Z)).data, f(Z))
    np.testing.assert_equal(mn.jit(f)(-Z), f(-Z))
    plain = np.ones((2, 2))
    plain[mn.array(Z) <= 0] = 0
    assert plain.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError, match=r"a = a \+ b"):
        plain += mn.array(Z)


def test_each_place_that_is_assigned_a_number_gets_its_own_value():
    w = mn.array([1, 2, 3])
    w[:] = 0
    np.add.at(w, [0, 0], mn.array([1, 2]))
    assert len(set(w)) == 3 and w.data.tolist() == [3, 0, 0]


def test_pandas():
    v, series = Value(2), pd.Series([1.0, 3.0])
    for product in v * series, series * v, mn.array([2, 2]) * series:
        assert [x.data for x in product] == [2, 6]
    assert (mn.array([1, 1]) @ pd.DataFrame([[1, 2], [3, 4]])).data.tolist() == [4, 6]


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2)])
@pytest.mark.parametrize("name", ["softmax", "logsumexp"])
def test_softmax_and_logsumexp_along_an_axis(name, axis):
    x = 500 * np.random.default_rng(0).normal(size=(2, 3, 2))
    f, expected = getattr(mn, name), getattr(special, name)(x, axis=axis)
    for result in f(x, axis), f(mn.array(x), axis).data, mn.jit(lambda x: f(x, axis))(x):
        np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-300)


def test_logsumexp_can_keep_its_axes():
    x = np.arange(6.0).reshape(2, 3)
    for given, axis in (x, 1), (x, 0), (x[0], None), (list(x[0]), None):
        expected = special.logsumexp(given, axis, keepdims=True)
        assert mn.logsumexp(given, axis, keepdims=True) == pytest.approx(expected)
    tall = np.tile(x, (1000, 1))
    found = mn.jit(lambda x: x - mn.logsumexp(x, 1, keepdims=True))(tall)
    np.testing.assert_allclose(found, special.log_softmax(tall, 1))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_graph(clone):
    w = mn.array([1, 2])
    twin, out, saved = clone((w, np.sum(np.arctan(w)), w.data))
    out.backward()
    assert (twin.grad.tolist(), w.grad.tolist(), saved.tolist()) == ([0.5, 0.2], [0, 0], [1, 2])


def test_errors_name_the_item_at_fault():
    with pytest.raises(TypeError, match="got str: 'a'"):
        mn.array([1, "a"])
    with pytest.raises(TypeError, match="array of scores, got one Value"):
        mn.softmax(mn.Value(1))


def test_maximum_and_minimum_take_a_and_b_by_name():
    assert (mn.maximum(a=1, b=2), mn.minimum(b=1, a=2)) == (2, 1)
