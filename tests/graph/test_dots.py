"""Weighted sums that share their sides."""

import copy
import pickle
import tracemalloc
from itertools import product

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.engine import history
from micrograd_nn.graph import view


@pytest.mark.parametrize("kinds", list(product([Value, float, int], repeat=5))[::7])
def test_any_mix_of_values_and_numbers(kinds):
    given = [kind(x) for kind, x in zip(kinds, (2, 3, 5, 7, 11), strict=True)]
    z = mn.dot(given[:2], given[2:4], given[4])
    if Value not in kinds:
        assert z == 42.0 and type(z) is float
        return
    (10 * z).backward()
    assert z.data == 42 and view.numbers(z) == (2, 3, 5, 7, 11)
    assert list(view.sources(z)) == [x for x in given if isinstance(x, Value)]
    for x, seen, slope in zip(given, view.inputs(z), (5, 7, 2, 3, 1), strict=True):
        assert (seen is x and x.grad == 10 * slope) if isinstance(x, Value) else seen == x


def test_the_neurons_of_a_layer_keep_their_numbers():
    layer, x = mn.Layer(2, 3, nonlin=False, seed=0), [Value(2.0), Value(-1.0)]
    before, sums = [[w.data for w in neuron.w] for neuron in layer.neurons], layer(x)
    for leaf in [*x, *layer.parameters()]:
        leaf.data = 100.0
    sum(sums).backward()
    assert [v.grad for v in x] == pytest.approx(np.sum(before, axis=0))
    assert [p.grad for p in layer.parameters()] == [2, -1, 1] * 3


def test_a_masked_array_is_not_taken_for_a_value():
    with pytest.raises(TypeError, match="would lose its mask"):
        mn.dot([Value(2.0)], [np.ma.array([1.0, 2.0], mask=[0, 1])])


def test_a_weight_may_be_an_array_of_one():
    neuron = mn.Neuron(1, nonlin=False)
    neuron.w, neuron.b = [mn.array(3.0)], mn.array(0.5)
    (z := neuron(2.0)).backward()
    assert (z.data, neuron.w[0].grad, neuron.b.grad) == (6.5, 2, 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_can_be_walked_one_step_at_a_time(clone):
    w = mn.array([[1, 2], [3, 4]])
    w, e = clone((w, np.sum(np.array([[5.0, 7.0]]) @ w @ w)))
    e.grad = 1.0
    for node in reversed(history(e)):
        node._backward()
    assert w.grad.tolist() == [[41, 61], [59, 87]]  # x.T @ (w @ 1).T + (x @ w).T @ 1.T


def test_the_memory_of_a_product_does_not_grow_with_its_inner_size_for_each_element():
    def size(inner):
        a, b = mn.array(np.ones((60, inner))), mn.array(np.ones((inner, 60)))
        tracemalloc.start()
        try:
            kept = a @ b
            assert kept[0, 0].data == inner
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    assert size(200) < 2 * size(2)
