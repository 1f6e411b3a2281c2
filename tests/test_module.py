"""Where parameters are found, and which assignments to a model take effect."""

import logging
from collections import UserDict
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import micrograd_nn as mn

fit = partial(mn.fit, loss="mse", optimizer=mn.optimizers.SGD(0.5), verbose=False)
both = pytest.mark.parametrize("compiled", [True, False])


class Helper:
    def __init__(self, w):
        self.w = w


@dataclass(frozen=True, slots=True)
class Slotted:
    w: mn.Value


HOLDERS = {
    "an object": (Helper, lambda h: h.w),
    "an object in an object": (lambda w: [Helper(Helper(w))], lambda h: h[0].w.w),
    "slots": (Slotted, lambda h: h.w),
    "a namespace": (lambda w: SimpleNamespace(w=w), lambda h: h.w),
    "a mapping": (lambda w: UserDict(w=w), lambda h: h["w"]),
    "a set": (lambda w: {w}, lambda h: next(iter(h))),
    "a series": (lambda w: pd.Series([w]), lambda h: h.iloc[0]),
}


@pytest.mark.parametrize("hold, find", HOLDERS.values(), ids=HOLDERS)
def test_values_in_any_holder_are_trained_and_saved(hold, find, tmp_path):
    class Line(mn.Module):
        def __init__(self):
            self.log, self.part = logging.getLogger("line"), hold(mn.Value(0))

        def __call__(self, x):
            return find(self.part) * x[0]

    fit(model := Line(), [1], [3], compiled=False)
    mn.save(model, tmp_path / "line.json")
    assert find(mn.load(tmp_path / "line.json", into=Line()).part).data == 3


class Pair(mn.Module):
    def __init__(self):
        self.first, self.second = mn.Neuron(1, False, seed=0), mn.Neuron(1, False, seed=1)

    def __call__(self, x):
        return self.first(x) + self.second(x)


class Listed(Pair):
    def parameters(self):
        return [*self.first.w, self.first.b, *self.second.w, self.second.b]


@both
@pytest.mark.parametrize("kind", [Pair, Listed])
def test_a_frozen_part_stays_and_the_rest_trains(kind, compiled):
    model = kind()
    model.trainable = False
    with pytest.raises(ValueError, match="frozen"):
        fit(model, [0], [3])
    model.second.trainable = True
    fit(model, [0], [3], compiled=compiled)
    assert (model.first.b.data, model.second.b.data) == (0, 3)
    model.trainable = True
    fit(model, [0], [4], compiled=compiled)
    assert (model.first.b.data, model.second.b.data) == (1, 4)


def test_freezing_reaches_parts_that_come_later():
    class Fixed(Pair):
        trainable = False

    dense = mn.Dense(2)
    dense.trainable = False
    dense([1.0])
    assert Fixed().parameters() == dense.parameters() == [] and dense.count_params() == 4


def test_a_list_of_values_may_be_called_trainable():
    model = mn.Module()
    model.trainable = [mn.Value(1)]
    assert model.parameters() == model.trainable


@pytest.mark.parametrize(
    "owner, name",
    [
        (mn.MLP(1, [1]), "requires_grad"),
        (Pair(), "requires_grad"),
        (mn.MLP(1, [1]), "activation"),
        (mn.Layer(1, 1), "nonlin"),
        (mn.Sequential(), "learning_rate"),
        (mn.optimizers.SGD(), "lr"),
        (mn.optimizers.Adam(), "amsgrad"),
        (mn.optimizers.Adam(), "learningrate"),
        (mn.losses.BinaryCrossentropy(), "label_smoothing"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(owner, name):
    with pytest.raises(AttributeError, match=name):
        setattr(owner, name, 1)


@pytest.mark.parametrize(
    "activation",
    [
        lambda z: np.exp(z) / np.sum(np.exp(z)),
        lambda z: mn.exp(z - np.max(z)) / (np.sum(mn.exp(z - np.max(z))) + 1e-9),
        lambda z: z - np.log(np.sum(np.exp(z))),
        lambda z: z - np.mean(z),
    ],
)
def test_an_activation_written_for_a_whole_layer_is_refused(activation):
    with pytest.raises(ValueError, match="one neuron's sum"):
        mn.Layer(2, 3, activation=activation, seed=0)([1, 2])


@pytest.mark.parametrize(
    "activation, x, expected",
    [
        (lambda z: 1 / (1 + mn.exp(-z)), 50, 1),
        (lambda z: z / abs(z), 2, 1),
        (lambda z: z - mn.relu(z), 2, 0),
    ],
)
def test_an_activation_may_give_one_or_zero(activation, x, expected):
    neuron = mn.Neuron(1, activation)
    neuron.w[0].data = 1
    assert neuron([x]).data == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: mn.MLP(10**5, [10**5]),
        lambda: mn.MLP(1000, [1000] * 1000),
        lambda: mn.Layer(10**5, 10**5),
        lambda: mn.Neuron(10**10),
        lambda: mn.Sequential([mn.Input((1000,)), *(mn.Dense(1000) for _ in range(100))]),
        lambda: mn.Dense(10**9)([1]),
    ],
)
def test_a_vast_network_is_refused_before_it_is_built(make):
    with pytest.raises(ValueError, match="the limit is 10,000,000"):
        make()


def test_stacks_can_be_joined(tmp_path):
    a, b = (mn.Sequential([mn.Input((2,)), mn.Dense(2), mn.Dense(2)], seed=s) for s in (0, 1))
    mn.save(b, tmp_path / "b.json")
    for second in b, mn.load(tmp_path / "b.json"):
        whole = mn.Sequential([*a.layers, *second.layers])
        np.testing.assert_allclose(whole.predict([[1, 2]]), b.predict(a.predict([[1, 2]])))
        assert [whole.get_layer(layer.name) for layer in whole.layers] == whole.layers
        assert second.get_layer("dense") is second.layers[0]
    with pytest.raises(ValueError, match="two layers are named 'top'"):
        mn.Sequential([mn.Dense(1, name="top"), mn.Dense(1, name="top")])


def test_parameters_come_in_the_order_of_the_attributes():
    model, holder = mn.MLP(2, [2, 1]), mn.Module()
    holder.net, holder.scale = model, mn.Value(1.0, label="scale")
    names = "w11_1 w21_1 b1_1 w12_1 w22_1 b2_1 w11_2 w21_2 b1_2".split()  # noqa: SIM905
    assert [p.label for p in holder.parameters()] == [*names, "scale"]
    assert [p.label for p in model.parameters()] == names


class Leak(mn.Module):
    def __init__(self):
        self.slope = mn.Value(0.1, label="new")

    def __call__(self, z):
        return mn.maximum(z, self.slope * z)


@pytest.mark.parametrize(
    "change, names",
    [
        (lambda m, a, b: setattr(m, "gain", mn.Value(1, label="new")), "w1 b1 w2 b2 new"),
        (lambda m, a, b: setattr(m.layers[0], "k", [mn.Value(1, label="new")]), "w1 b1 new w2 b2"),
        (lambda m, a, b: setattr(a, "gain", mn.Value(1, label="new")), "w1 b1 new w2 b2"),
        (lambda m, a, b: setattr(a, "activation", Leak()), "new w1 b1 w2 b2"),
        (lambda m, a, b: m.layers.append(Leak()), "w1 b1 w2 b2 new"),
        (lambda m, a, b: setattr(b, "w", a.w), "w1 b1 b2"),
        (lambda m, a, b: setattr(b, "w", [2 * a.w[0]]), "w1 b1 b2"),
        (lambda m, a, b: setattr(a, "b", 0.0), "w1 w2 b2"),
        (lambda m, a, b: setattr(a, "w", None), "b1 w2 b2"),
        (lambda m, a, b: vars(a).update(c=vars(a).pop("b")), "w1 b1 w2 b2"),
        (lambda m, a, b: setattr(a, "trainable", False), "w2 b2"),
        (lambda m, a, b: setattr(m.layers[1], "trainable", False), "w1 b1"),
    ],
)
def test_a_network_that_was_changed_is_searched(change, names):
    model = mn.MLP(1, [1, 1])
    for i, p in enumerate(model.parameters()):
        p.label = f"{'wb'[i % 2]}{i // 2 + 1}"
    change(model, *(layer.neurons[0] for layer in model.layers))
    assert [p.label for p in model.parameters()] == names.split()


def test_a_patched_class_has_its_say(monkeypatch):
    monkeypatch.setattr(mn.Neuron, "parameters", lambda self: self.w)
    assert [p.label for p in mn.MLP(1, [1, 1]).parameters()] == ["w11_1", "w11_2"]
    monkeypatch.undo()
    monkeypatch.setattr(mn.Layer, "trainable", False)
    assert mn.MLP(1, [1, 1]).parameters() == []


@pytest.mark.parametrize("name", ["lr", "learning_rate"])
def test_a_learning_rate_is_pointed_to_the_optimizer(name):
    with pytest.raises(AttributeError, match="optimizer"):
        setattr(mn.MLP(1, [1]), name, 0.1)


def test_trainable_reaches_every_module_within():
    model = mn.Module()
    model.parts = {"net": mn.MLP(1, [1, 1]), "pair": Pair()}
    neurons = [model.parts["net"].layers[1].neurons[0], model.parts["pair"].first]
    neurons[0].trainable = True
    model.trainable = False
    assert [n.trainable for n in neurons] == [False, False]
    assert model.parameters() == neurons[0].parameters() == neurons[1].parameters() == []
    model.trainable = True
    assert len(model.parameters()) == 8


def test_containers_and_modules_may_lead_back_to_themselves():
    model = mn.MLP(1, [1])
    model.loop = [gain := mn.Value(1)]
    model.loop.append(model.loop)
    model.layers[0].owner = model
    assert model.parameters() == [*model.layers[0].neurons[0].parameters(), gain]
