import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import SHAPES, classifier, weights

import micrograd_nn as mn

X, Y = mn.datasets.coffee()
VERSION_1 = Path(__file__).parents[1] / "saved" / "version_1.json"  # never write this file again


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "model",
    [
        mn.Neuron(2, "tanh", seed=0),
        mn.Layer(2, 3, activation="softmax", seed=0),
        mn.MLP(2, [3, 3, 2], mn.softplus, "sigmoid", seed=0),
        mn.Sequential([mn.Input((2,)), mn.Dense(2, name='é "权" \n')], seed=3),
        classifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_comes_back_exactly(model, path):
    mn.save(model, path)
    back = mn.load(str(path))
    assert (type(back), repr(back), weights(back)) == (type(model), repr(model), weights(model))
    assert mn.predict(back, X).tolist() == mn.predict(model, X).tolist()
    assert json.loads(path.read_text())["version"] == 3 and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("kind, settings", [("Adam", [0.03]), ("SGD", [0.1, 0.9])])
def test_resumed_training_equals_uninterrupted_training(kind, settings, path):
    optimizer = getattr(mn.optimizers, kind)
    whole, half = (classifier(optimizer(*settings, weight_decay=0.01)) for _ in range(2))
    logs = whole.fit(X, Y, epochs=4, verbose=False).history
    half.fit(X, Y, epochs=2, verbose=False)
    mn.save(half, path)
    for resumed in mn.load(path), mn.load(path, into=classifier()):
        rest = resumed.fit(X, Y, epochs=2, verbose=False).history
        assert weights(resumed) == weights(whole) and rest == {k: v[2:] for k, v in logs.items()}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_module_of_ones_own_loads_into_its_like(shape, path):
    model, blank = shape(2, 3), shape(2, 3)
    for parameter in model.parameters():
        parameter.data += 0.1
    mn.save(model, path)
    assert mn.load(path, into=blank) is blank and weights(blank) == weights(model)
    with pytest.raises(ValueError, match="into=model"):
        mn.load(path)


def test_version_1_still_opens():
    content, model = json.loads(VERSION_1.read_text()), mn.load(VERSION_1)
    saved = content["weights"]

    def sums(rows, layer, units):
        paths = [f"layers.{layer}.neurons.{i}" for i in range(units)]
        return np.stack([rows @ saved[f"{p}.w"] + saved[f"{p}.b"] for p in paths], axis=1)

    z = sums(np.tanh(sums((X - X.mean(axis=0)) / X.std(axis=0), 1, 3)), 2, 1)
    np.testing.assert_allclose(model.predict(X), 1 / (1 + np.exp(-z)), 1e-10)
    assert (repr(model.optimizer), model.metrics) == ("Adam(learning_rate=0.03)", ["accuracy"])
    with pytest.raises(ValueError, match="'heat', 'minutes'"):
        model.predict(pd.DataFrame(X, columns=["minutes", "heat"]))
    twin = classifier()  # the file is this model after two epochs
    twin.fit(X, Y, epochs=3, verbose=False)
    model.fit(X, Y, verbose=False)
    np.testing.assert_allclose(weights(model), weights(twin), 1e-9)


def refused(path, error="cannot load"):
    model = classifier(seed=9)
    before = weights(model), model.optimizer, model.layers[0].mean.tolist()
    for into in None, model:
        with pytest.raises(ValueError, match=error):
            mn.load(path, into=into)
    return before == (weights(model), model.optimizer, model.layers[0].mean.tolist())


@pytest.mark.parametrize(
    "spoil, error",
    [
        (lambda data: b"", "not JSON"),
        (lambda data: b"\x80\x04cos\nsystem\n.", "not JSON"),
        (lambda data: b"[" * 10**6, "not JSON"),
        (lambda data: b'{"weights": []}', "not a model that micrograd_nn saved"),
        (lambda data: data.replace(b'"version": 1', b'"version": 4'), "newer, so upgrade"),
        (lambda data: data.replace(b'"clocks": [', b'"clocks": [0, '), "clocks has 3 numbers"),
        (lambda data: data.replace(b'0.w": [', b'0.w": [NaN, '), r"0\.w|larger than"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(spoil, error, path):
    path.write_bytes(spoil(VERSION_1.read_bytes()))
    assert refused(path, error)


def test_absurd_sizes_are_refused_before_they_are_built(path):
    path.write_text(VERSION_1.read_text().replace('"units": 3', '"units": 3000000000'))
    with pytest.raises(ValueError, match="larger than its weights"):
        mn.load(path)
    os.truncate(path, 2**33)
    assert refused(path, "limit of 128 MiB")


def test_a_model_of_another_shape_is_left_alone(path):
    mn.save(mn.MLP(2, [3, 1]), path)
    for other in mn.MLP(2, [4, 1]), mn.MLP(3, [3, 1]), mn.MLP(2, [3, 1], "tanh"):
        before = weights(other)
        with pytest.raises(ValueError, match="the model"):
            mn.load(path, into=other)
        assert weights(other) == before


@given(st.integers(0, len(VERSION_1.read_bytes().rstrip()) - 1))
def test_a_file_cut_anywhere_is_refused(path, length):
    path.write_bytes(VERSION_1.read_bytes()[:length])
    assert refused(path, "cut short")


def places(x):
    for key in list(x) if isinstance(x, dict) else range(len(x)) if isinstance(x, list) else ():
        yield x, key
        yield from places(x[key])


JUNK = [None, True, -1, 0, 10**400, 1e308, float("nan"), "", "softmax", [], [[]], [1], {}, "gone"]


@settings(max_examples=600)
@given(st.integers(0, 10**6), st.sampled_from(JUNK), st.booleans())
def test_any_damaged_entry_gives_a_clear_error_or_a_working_model(path, where, junk, fresh):
    content = json.loads(VERSION_1.read_text())
    owner, key = (found := list(places(content)))[where % len(found)]
    owner[key] = junk
    if junk == "gone":
        del owner[key]
    path.write_text(json.dumps(content))
    into = classifier(seed=9)
    before = weights(into)
    try:
        model = mn.load(path, into=None if fresh else into)
    except ValueError as error:
        assert str(error).startswith("cannot load") and weights(into) == before
    else:
        assert len(weights(model)) == 13 and np.isfinite(weights(model)).all()


def test_a_failed_or_killed_save_leaves_the_old_file_whole(path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    model = mn.Neuron(1)
    mn.save(model, path)
    old = path.read_bytes()
    model.b.data = np.nan
    with pytest.raises(ValueError, match="cannot save b, which is nan"):
        mn.save(model, path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        mn.save(mn.Neuron(2), path)
    assert os.listdir(path.parent) == [path.name]
    killed = "import os, sys, micrograd_nn as mn; os.fsync = lambda _: os._exit(9); "
    killed += "mn.save(mn.Neuron(2), sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", killed, path]).returncode == 9
    assert path.read_bytes() == old


class Features(mn.Module):
    """Everything here but the weights is drawn anew for each instance."""

    def __init__(self):
        rng = np.random.default_rng()
        self.directions = rng.normal(size=(3, 2)).astype("f4")
        self.phase, self.order = rng.random(), rng.permutation(2).tolist()
        self.top = (mn.Neuron(3, False), {"gains": rng.random(3), "cap": np.inf})

    def __call__(self, x):
        (neuron, extra), x = self.top, [x[i] for i in self.order]
        waves = [mn.cos(mn.dot(row, x, self.phase)) for row in self.directions]
        return mn.minimum(neuron(extra["gains"] * waves), extra["cap"]) + getattr(self, "shift", 0)


def test_plain_data_comes_back_with_the_weights(path):
    model, blank = Features(), Features()
    model.shift, model.top[0].trainable = np.float64(2), False
    mn.predict(blank, X)
    mn.save(model, path)
    assert mn.predict(mn.load(path, into=blank), X).tolist() == mn.predict(model, X).tolist()
    assert blank.directions.dtype == "f4" and blank.parameters() == []


def test_a_librarys_object_must_be_the_same(path):
    model, same, other = (mn.Module() for _ in range(3))
    model.scales, same.scales, other.scales = (pd.Series([1.0, x]) for x in (2, 2, 3))
    mn.save(model, path)
    mn.load(path, into=same)
    with pytest.raises(ValueError, match="scales, a Series, differs"):
        mn.load(path, into=other)


def test_version_2_still_opens():
    model = mn.load(VERSION_1.with_name("version_2.json"), into=Features())
    assert model.order == [1, 0] and not model.top[0].trainable
    by_hand = np.cos(np.array([[1, 2], [3, 4], [5, 6]]) @ [0.2, 0.1] + 0.25) @ [0.5, 2, -3]
    assert mn.predict(model, [[0.1, 0.2]]).item() == pytest.approx(by_hand)
    with pytest.raises(ValueError, match="'heat', 'minutes'"):
        mn.predict(model, pd.DataFrame(X, columns=["minutes", "heat"]))


def test_a_read_only_file_is_not_replaced(path):
    path.write_text("mine")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        mn.save(mn.Neuron(1), path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("kind", [mn.optimizers.Adam, mn.optimizers.SGD])
def test_a_callback_may_load_and_then_set_the_rate(kind, compiled, path):
    options = {"verbose": False, "compiled": compiled}
    twin, model = classifier(), classifier(kind(0.1))
    twin.fit(X, Y, **options)
    mn.save(twin, path)

    def go_back(epoch, logs):
        if epoch == 1:
            mn.load(path, into=model)
            model.optimizer.learning_rate = 0.002

    model.fit(X, Y, epochs=4, callbacks=[go_back], **options)
    twin.optimizer.learning_rate = 0.002
    twin.fit(X, Y, epochs=2, **options)
    np.testing.assert_allclose(weights(model), weights(twin), 1e-12)


def test_layers_that_have_seen_no_data_take_their_shapes_from_the_file(path):
    class Lazy(mn.Module):
        def __init__(self, units=3):
            self.body, self.head = mn.Sequential([mn.Dense(units, "tanh")]), mn.Dense(1)

        def __call__(self, x):
            return self.head(self.body(x))

    expected = mn.predict(model := Lazy(), X)
    mn.save(model, path)
    assert mn.predict(mn.load(path, into=Lazy()), X).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="shapes differ"):
        mn.load(path, into=(other := Lazy(2)))
    assert other.parameters() == []


def test_version_1_of_a_model_with_a_helper_still_opens(path):
    content = json.loads(VERSION_1.read_text())
    bare = {"architecture": None, "columns": None, "weights": {"w": 5}, "training": None}
    path.write_text(json.dumps(content | bare))
    model = mn.Module()
    model.w, model.helper = mn.Value(0), SimpleNamespace(v=mn.Value(1))
    assert weights(mn.load(path, into=model)) == [5, 1]


def test_version_1_opens_into_a_model_that_has_seen_no_data():
    model = mn.Sequential([mn.Normalization(), mn.Dense(3, "tanh"), mn.Dense(1, "sigmoid")])
    mn.load(VERSION_1, into=model)
    np.testing.assert_array_equal(model.predict(X), mn.load(VERSION_1).predict(X))


@pytest.mark.parametrize(
    "saved, other, error",
    [
        (mn.MLP(2, [3, 1]), mn.MLP(2, [4, 1]), "layers.0.neurons has 3 items in the file but 4"),
        (mn.MLP(2, [3, 1]), mn.MLP(2, [2, 1]), "layers.0.neurons has 3 items in the file but 2"),
        (mn.MLP(2, [3, 3]), mn.MLP(2, [3, 3, 1]), "layers has 2 items in the file but 3"),
        (mn.Embedding(5, 2), mn.Embedding(6, 2), "table has 5 items in the file but 6"),
    ],
)
def test_another_width_is_told_with_both_widths(saved, other, error, path):
    mn.save(saved, path)
    with pytest.raises(ValueError, match=error):
        mn.load(path, into=other)
