"""What accuracy means never depends on which labels are present."""

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.training import rows


def score(model, X, y, loss, metric="accuracy"):
    return mn.evaluate(model, X, y, loss=loss, metrics=[metric])[1]


def logit_loss(y, z):
    return mn.softplus(z) - y * z


def by_hand(x):
    lifted = [mn.exp(v) for v in x]
    total = sum(lifted)
    return [v / total for v in lifted]


def test_a_tanh_is_cut_at_zero():
    assert score(lambda x: mn.tanh(x[0]), [0.3], [1], "mse") == 1
    assert score(lambda x: mn.tanh(x[0]), [0.3, -0.3], [1, -1], "mse") == 1
    with pytest.raises(ValueError, match="accuracy of a tanh.*BinaryAccuracy"):
        score(lambda x: mn.tanh(x[0]), [0.3, 0.01], [1, 0], "mse")


@pytest.mark.parametrize(
    "model, y, loss, way, expected",
    [
        (lambda x: x[0], [1, 0], logit_loss, mn.metrics.BinaryAccuracy(threshold=0), 1),
        (lambda x: x[0], [1, 0], "mse", "binary_accuracy", 0.5),
        (lambda x: x, [[1, 0], [0, 1]], "mse", "categorical_accuracy", 0.5),
        (mn.softmax, [[0, 1], [1, 0]], "binary_crossentropy", "categorical_accuracy", 0.5),
        (by_hand, [[0, 1], [1, 0]], "binary_crossentropy", "categorical_accuracy", 0.5),
        (lambda x: x, [1, 1], lambda y, out: out[0], "sparse_categorical_accuracy", 1),
    ],
)
def test_where_it_is_ambiguous_the_error_names_a_way_that_works(model, y, loss, way, expected):
    X = [[0.3, 1], [-0.3, 1]]
    with pytest.raises(ValueError, match="what 'accuracy' means.*BinaryAccuracy"):
        score(model, X, y, loss)
    assert score(model, X, y, loss, way) == expected


@pytest.mark.parametrize("model", [mn.softmax, by_hand, lambda x: [1 * p for p in by_hand(x)]])
def test_probabilities_are_checked_without_running_each_row_in_python(model, monkeypatch):
    monkeypatch.delattr(rows, "each_row")
    X = np.random.default_rng(0).normal(size=(2000, 3))
    assert score(model, X, X.argmax(axis=1), "sparse_categorical_crossentropy") == 1


def test_accuracy_is_no_loss():
    with pytest.raises(ValueError, match="no gradient"):
        mn.fit(mn.Neuron(1), [1], [1], loss=mn.metrics.BinaryAccuracy(), optimizer="sgd")
