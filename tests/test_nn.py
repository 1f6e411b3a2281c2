import math
import random
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import micrograd_nn as mn


def test_parameters_are_found_once_wherever_they_are_kept():
    class Own(mn.Module):
        def __init__(self):
            self.gain, self.layer = mn.Value(2), mn.Layer(2, 2)
            self.more = {"tied": self.layer, "rest": [(self.gain, np.array([mn.Value(1)]))]}
            self.itself, self.last_output = self, self.gain * 2

    model = Own()
    expected = [model.gain, *model.layer.parameters(), model.more["rest"][0][1][0]]
    assert model.parameters() == expected and repr(model) == "Own(8 parameters)"
    model.last_output.backward()
    model.zero_grad()
    assert model.gain.grad == 0


def test_parameters_in_a_frozen_dataclass_with_slots(tmp_path):
    @dataclass(frozen=True, slots=True)
    class Line(mn.Module):
        w: mn.Value

        def __call__(self, x):
            return self.w * x[0]

    model, options = (
        Line(mn.Value(2) * 0.5),
        {"optimizer": mn.optimizers.SGD(0.5), "verbose": False},
    )
    mn.fit(model, pd.DataFrame({"x": [1]}), [3], loss="mse", **options)
    mn.save(model, tmp_path / "line.json")
    assert mn.load(tmp_path / "line.json", into=Line(mn.Value(0))).w.data == 3


def test_a_network_computes_what_numpy_does():
    model, x = mn.MLP(3, [4, 2], activation=mn.sin, output="softmax", seed=1), [0.5, -1, 2]
    first, second = (np.array([[w.data for w in n.w] for n in k.neurons]) for k in model.layers)
    lifted = np.exp(second @ np.sin(first @ x))
    np.testing.assert_allclose([p.data for p in model(x)], lifted / lifted.sum())


def test_one_input_or_output_needs_no_list():
    assert type(mn.MLP(2, [16, 1, 1])([1, 2])) is type(mn.MLP(1, [2, 1])(0.5)) is mn.Value


@pytest.mark.parametrize("count", [2, 5])
def test_the_wrong_width_gives_both_counts(count):
    with pytest.raises(ValueError, match=f"takes 3 inputs, got {count}"):
        mn.Neuron(3)([1] * count)


def test_names_are_those_of_the_lesson_and_unique_at_any_width():
    model = mn.MLP(1, [2, 1], "sigmoid", "sigmoid")
    labels = [p.label for p in model.parameters()]
    assert labels == ["w11_1", "b1_1", "w12_1", "b2_1", "w11_2", "w21_2", "b1_2"]
    assert {"dedz2_1", "deda2_1", "deda1_2"} <= set(mn.gradients(model(1.0) * 2))
    labels = [p.label for p in mn.MLP(120, [120, *[2] * 11]).parameters()]
    assert len(set(labels)) == len(labels) and all(map(str.isidentifier, labels))


def test_weights_come_from_random_in_order_unless_seeded():
    random.seed(5)
    drawn = [random.uniform(-1, 1) for _ in range(4)]
    random.seed(5)
    assert [p.data for p in mn.Layer(2, 2).parameters()] == [*drawn[:2], 0, *drawn[2:], 0]
    before = random.getstate(), np.random.get_state()[1].tolist()
    mn.MLP(2, [3, 1], seed=0), mn.datasets.beans()
    model = mn.Sequential([mn.Dense(1)])
    mn.fit(model, [1, 2], [1, 2], loss="mse", optimizer="sgd", verbose=False)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_nonlin_chooses_between_relu_and_nothing():
    for nonlin, expected in (True, 0), (False, -1):
        neuron = mn.Neuron(1, nonlin=nonlin)
        neuron.w[0].data = 1
        assert (neuron([-1]).data, neuron.nonlin) == (expected, nonlin)
    assert mn.Neuron(1, activation="softplus")([0]).data == math.log(2)


@pytest.mark.parametrize(
    "make, error",
    [
        (lambda: mn.MLP(2, [3, 1], activation="rleu"), "unknown activation 'rleu'.*relu"),
        (lambda: mn.Dense(1, "sigmoids"), "unknown activation"),
        (lambda: mn.MLP(2, 3), r"such as \[16, 1\]"),
        (lambda: mn.Layer(2, 0), "nout must be an integer"),
        (lambda: mn.Layer(2, 1, activation="softmax"), "always 1"),
        (lambda: mn.MLP(2, [1])([[1, 2], [3, 4]]), "use predict"),
    ],
)
def test_mistakes_are_named(make, error):
    with pytest.raises((ValueError, TypeError), match=error):
        make()


def test_the_data_sets():
    X, y = mn.datasets.coffee()
    assert (X.shape, y.shape, y.sum()) == ((200, 2), (200, 1), 43)
    np.testing.assert_allclose(X[0], [185.31763812, 12.69396457])
    X, y = mn.datasets.beans(500, seed=3)
    assert X.shape == y.shape == (500, 1) and (np.diff(X[:, 0]) >= 0).all()
    assert y[(X > 0.45) & (X < 1.27)].all() and not y[(X < 0.41) | (X > 1.31)].any()


def test_a_layer_calls_its_neurons_as_you_have_defined_them(monkeypatch):
    def tanh_neuron(self, x):
        return sum((w * v for w, v in zip(self.w, x, strict=True)), self.b).tanh()

    model = mn.MLP(1, [1], seed=0)
    w = model.parameters()[0].data
    assert mn.predict(model, [5.0]).item() == pytest.approx(5 * w)
    monkeypatch.setattr(mn.Neuron, "__call__", tanh_neuron)
    assert model([5.0]).data == mn.predict(model, [5.0]).item() == pytest.approx(math.tanh(5 * w))


def test_softmax_needs_a_layer():
    with pytest.raises(ValueError, match="needs a Layer"):
        mn.Layer(1, 2, activation="softmax").neurons[0]([1.0])
