"""Healthy networks get no finding, and planted faults get theirs."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support.models import SHAPES, classifier, weights

import micrograd_nn as mn
from micrograd_nn.keras import layers

COFFEE = mn.datasets.coffee()


def kinds(model, X, y, loss="mse"):
    return {finding.kind for finding in mn.diagnose(model, X, y, loss=loss).findings}


def network(seed, activation=None, depth=None):
    """Its shape comes from a few, so that the compiled code is reused."""
    rng = np.random.default_rng(seed)
    activation = activation or ["relu", "tanh", "sigmoid"][seed % 3]
    widths = [8] * depth if depth else [[12], [8, 5], [16, 8, 8]][seed // 3 % 3]
    stack = [mn.Input((4,)), *(mn.Dense(n, activation) for n in widths), mn.Dense(1)]
    X = rng.normal(size=(100, 4))
    return mn.Sequential(stack, seed=seed), X, np.sin(X).sum(axis=1)


def test_healthy_networks():
    assert sum(bool(kinds(*network(seed))) for seed in range(100)) <= 2


def scaled(model, X, y, factor):
    model.set_weights([factor * array for array in model.get_weights()])
    return model, X, y


def edited(model, X, y, edit):
    kernel, bias = model.layers[0].get_weights()
    edit(kernel, bias)
    model.layers[0].set_weights([kernel, bias])
    return model, X, y


def stretched(model, X, y):
    return model, X * [1, 1, 40, 1] + [0, 0, 200, 0], y


FAULTS = {
    "dead": lambda s: edited(*network(s, "relu", 2), lambda w, b: b[::2].fill(-8)),
    "saturated": lambda s: scaled(*network(s, ["tanh", "sigmoid"][s % 2], 2), 30),
    "vanishing": lambda s: network(s, "sigmoid", 6),
    "exploding": lambda s: scaled(*network(s, "relu", 6), 5),
    "unscaled": lambda s: stretched(*network(s, depth=1)),
    "symmetric": lambda s: edited(*network(s, depth=1), lambda w, b: np.copyto(w[:, 3], w[:, 0])),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_planted_faults(kind):
    assert sum(kind in kinds(*FAULTS[kind](seed)) for seed in range(100)) >= 95


def test_raw_coffee_needs_normalization_and_the_trained_model_nothing():
    raw = mn.Sequential([mn.Dense(3, "sigmoid"), mn.Dense(1, "sigmoid")], seed=0)
    frame = pd.DataFrame(COFFEE[0], columns=["heat", "minutes"])
    said = " ".join(str(mn.diagnose(raw, frame, COFFEE[1], loss="binary_crossentropy")).split())
    assert "'heat'" in said and "mean of 218.7" in said and "Normalization" in said
    model = classifier()
    assert mn.diagnose(model, *COFFEE).findings == []
    model.fit(*COFFEE, epochs=2000, verbose=False)
    assert mn.diagnose(model, *COFFEE).findings == []


def test_the_readings_against_numpy():
    model, X, y = network(0, "tanh", 1)
    (W, _, V, _), before = model.get_weights(), weights(model)
    hidden, _ = mn.diagnose(model, X, y, loss="mse").survey.layers
    a = np.tanh(X @ W)
    expected = 2 * (a @ V - y[:, None]) * V.T * (1 - a * a)
    np.testing.assert_allclose(np.sort(hidden.gradients, 0), np.sort(expected, 0), atol=1e-12)
    assert weights(model) == before and not any(p.grad for p in model.parameters())


class Bare(mn.Module):
    def __init__(self, activation, bias, branches):
        rng = np.random.default_rng(0)
        self.W, self.v = mn.array(rng.normal(size=(4, 6)) / 2), mn.array(rng.normal(size=6))
        self.b, self.activation, self.branches = mn.array([bias] * 6), activation, branches

    def __call__(self, x):
        out = [self.activation(z) for z in x @ self.W + self.b] @ self.v
        return -out if self.branches and x[0] > 0 else out


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize(
    "activation, kind",
    [
        (mn.relu, "dead"),
        (mn.tanh, "saturated"),
        (lambda z: np.maximum(0, z), "dead"),
        (lambda z: 0 + z * (z > 0), "dead"),
        (lambda z: 1 / (1 + np.exp(-z)), "saturated"),
        (lambda z: (np.exp(2 * z) - 1) / (np.exp(2 * z) + 1), "saturated"),
    ],
)
def test_bare_values(activation, kind, branches):
    _, X, y = network(0)
    assert kinds(Bare(activation, 0, branches), X, y) == set()
    assert kinds(Bare(activation, -20, branches), X, y) == {kind}


@pytest.mark.parametrize(
    "hidden, kind",
    [
        (lambda: [mn.Dense(8), layers.Activation("relu")], "dead"),
        (lambda: [mn.Dense(8), layers.Activation(lambda z: mn.where(z > 0, z, 0))], "dead"),
        (lambda: [mn.Dense(8, lambda z: mn.maximum(z, 0))], "dead"),
        (lambda: [mn.Dense(8, lambda z: 1 / (1 + mn.exp(-z)))], "saturated"),
    ],
)
def test_activations_apart_or_written_by_hand(hidden, kind):
    model, (_, X, y) = mn.Sequential([*hidden(), mn.Dense(1)], seed=0), network(0)
    assert kinds(model, X, y) == set()
    assert kinds(*edited(model, X, y, lambda w, b: b.fill(-20))) == {kind}


@pytest.mark.parametrize("shape", SHAPES)
def test_modules_of_any_shape(shape):
    _, X, y = network(0)
    assert "unscaled" not in kinds(shape(4, 3), X, y)
    assert "unscaled" in kinds(shape(4, 3), 100 * X, y)


def test_indices_are_not_unscaled():
    model = mn.Sequential([layers.Embedding(50, 3), layers.Flatten(), mn.Dense(1)], seed=0)
    assert kinds(model, np.arange(50).reshape(25, 2), np.arange(25) % 2) == set()


def test_the_plot_shows_each_layer():
    report = mn.diagnose(*FAULTS["vanishing"](0), loss="mse")
    left, right = (figure := report.plot()).axes
    sizes = [line.get_xdata()[0] for line in right.lines]
    assert len(left.patches) == 7 and sizes == sorted(sizes)
    assert "vanishing" in left.get_yticklabels()[0].get_text()
    plt.close(figure)


def test_huge_weights_that_point_the_right_way_have_not_learnt():
    X = 100 * np.random.default_rng(0).normal(size=(200, 2))
    model = mn.Sequential([mn.Input((2,)), mn.Dense(1, "sigmoid")])
    model.set_weights([[[1], [0.4]], [0]])
    assert "unscaled" in kinds(model, X, X[:, 0] > 0, "binary_crossentropy")


def test_a_faint_border_pixel_is_no_fault_but_a_tiny_feature_is():
    model, X, y = network(0)
    X[:, 0] *= 1e-3
    assert kinds(model, X, y) == {"unscaled"}
    X[5:, 0] = 0
    assert kinds(model, X, y) == set()


def test_relus_that_training_on_noisy_labels_left_idle_are_no_fault():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 2))
        y = X[:, 0] + 1.5 * rng.normal(size=200) > 0
        stack = [mn.Dense(16, "relu"), mn.Dense(16, "relu"), mn.Dense(1, "sigmoid")]
        model = mn.Sequential(stack, seed=seed)
        model.compile(mn.optimizers.Adam(0.03), "binary_crossentropy")
        model.fit(X, y, epochs=100, verbose=False)
        assert not mn.diagnose(model, X, y).findings


def test_one_lost_unit_and_copies_that_differ_by_rounding():
    assert kinds(*edited(*network(0, "relu", 2), lambda w, b: b[:1].fill(-50))) == {"dead"}
    copied = edited(*network(1, "tanh", 1), lambda w, b: np.copyto(w[:, 3], w[:, 0] * (1 + 1e-14)))
    assert kinds(*copied) == {"symmetric"}


def test_a_model_without_units_is_not_called_healthy():
    model = Bare(lambda z: z, 0, False)
    assert "no neurons or activations" in str(mn.diagnose(model, *network(0)[1:], loss="mse"))


def test_a_look_up_is_no_activation():
    model = Bare(lambda z: mn.take([1.0, 2.0], z > 0) * z, 0, False)
    assert kinds(model, *network(0)[1:]) == set()


def test_units_that_a_penalty_has_turned_off_are_no_fault():
    _, X, _ = network(0)
    model = mn.Sequential([mn.Dense(60, "relu", kernel_regularizer="l2"), mn.Dense(1)], seed=0)
    model.compile(mn.optimizers.Adam(0.01), "mse")
    model.fit(X, X[:, 0], epochs=20, verbose=False)
    edited(model, X, None, lambda w, b: (w[:, 15:].fill(0), np.copyto(b[15:], -np.arange(1, 46))))
    model.fit(X, X[:, 0], epochs=200, verbose=False)
    assert kinds(model, X, X[:, 0]) == set()
    model.layers[0].kernel_regularizer = None
    assert kinds(model, X, X[:, 0]) == {"dead"}
