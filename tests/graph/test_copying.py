"""Values, graphs, models and jitted functions through pickle, deepcopy and joblib."""

import copy
import pickle

import joblib
import pytest
from support.models import classifier, weights

import micrograd_nn as mn

X, Y = mn.datasets.coffee()
each_way = pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)


@mn.jit
def cube(x):
    return x**3


def bowl(p):
    return p[0] ** 2 + 3 * p[1]


@each_way
def test_a_deep_graph_keeps_its_shape_and_attributes(clone):
    y = x = mn.Value(2, label="x")
    x.m, x.grad = 0.5, 1.0
    for _ in range(30_000):
        y = mn.where(x > 0, y + x, 0)
    y_copy, x_copy = clone((y, x))
    y_copy.backward()
    assert (y_copy.data, x_copy.grad, x_copy.label, x_copy.m) == (60_002, 30_002, "x", 0.5)
    assert x.grad == 1


@each_way
def test_a_model_goes_on_training_where_it_stopped(clone):
    model = classifier()
    model.fit(X, Y, verbose=False)
    model.predict(X)
    twin = clone(model)
    for each in model, twin:
        each.fit(X, Y, verbose=False)
    assert weights(twin) == weights(model) and set(twin.parameters()).isdisjoint(model.parameters())


@each_way
def test_a_method_of_value_as_an_activation(clone):
    assert clone(mn.Neuron(1, mn.Value.exp))([0]).data == 1


@each_way
def test_jitted_functions(clone):
    slope = mn.jit(mn.grad(bowl))
    assert (cube(1.0), slope([0, 0]).tolist()) == (1, [0, 3])
    assert (clone(cube)(2.0), clone(slope)([2, 0]).tolist()) == (8, [4, 3])


@each_way
def test_a_hand_made_node_is_refused_as_its_copy_would_feed_the_original(clone):
    node = mn.Value(1.0, [mn.Value(2.0)])
    node._backward = lambda: None
    with pytest.raises(mn.TraceError, match="mn.primitive"):
        clone(node)


def test_a_sweep_over_seeds_under_joblib():
    square = mn.jit(lambda x: x * x)

    def run(model):
        model.fit(X, Y, epochs=3, verbose=False)
        return model, square(model.seed)

    apart = joblib.Parallel(2)(joblib.delayed(run)(classifier(seed=seed)) for seed in range(3))
    for seed, (model, squared) in enumerate(apart):
        assert (weights(model), squared) == (weights(run(classifier(seed=seed))[0]), seed**2)
