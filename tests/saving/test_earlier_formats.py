"""Files that earlier code wrote, against what that code then predicted and learnt."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.saved import WORDS, Own, X, Y

import micrograd_nn as mn

SAVED = Path(__file__).parents[1] / "saved"  # never write these files again
EXPECTED = json.loads((SAVED / "format_2" / "expected.json").read_text())


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_format_2_predicts_and_resumes_as_it_did(name, again, tmp_path):
    def load(path):
        return mn.load(path, into=Own() if name == "own" else None)

    model, expected = load(SAVED / "format_2" / f"{name}.json"), EXPECTED[name]
    if again:
        mn.save(model, tmp_path / "model.json")
        model = load(tmp_path / "model.json")
    data = WORDS if name.endswith("embedding") or name == "keras_unbuilt" else X
    np.testing.assert_allclose(mn.predict(model, data), expected["before"], 1e-11)
    if "after" in expected:
        history = model.fit(data, Y, batch_size=4, epochs=2, verbose=0).history
        assert history == {key: pytest.approx(xs, 1e-9) for key, xs in expected["history"].items()}
        np.testing.assert_allclose(model.predict(data), expected["after"], 1e-9)


def test_format_2_restores_the_settings_of_a_module_of_ones_own():
    model = mn.load(SAVED / "format_2" / "own.json", into=Own())
    assert model.drop.rate == 0.4 and not model.head.trainable
    assert (model.first.activation(-1.0), model.second.activation(-1.0)) == (-0.01, -0.2)


def test_format_1_keeps_its_leaky_slope(tmp_path):
    path, rows = tmp_path / "model.json", [[200, 13.9], [150, 12]]
    path.write_text((SAVED / "version_1.json").read_text().replace('"tanh"', '"leaky_relu"'))
    blank = mn.Sequential([mn.Normalization(), mn.Dense(3, "leaky_relu"), mn.Dense(1, "sigmoid")])
    for model in mn.load(path), mn.load(path, into=blank):
        np.testing.assert_allclose(model.predict(rows), [[0.2842945], [0.21984375]], 1e-7)


@pytest.mark.parametrize("name", ["keras_dense", "mixed"])
def test_format_3_opens(name):
    model = mn.load(SAVED / "format_3" / f"{name}.json")
    model.fit(X, Y, batch_size=4, epochs=2, verbose=0)
    np.testing.assert_allclose(model.predict(X), EXPECTED[name]["after"], 1e-9)


@pytest.mark.parametrize("name", ["input_dim", "output_dim", "mean", "units", "rate", "table"])
def test_a_subclass_keeps_plain_data_under_a_name_that_other_layers_use(name, tmp_path):
    class Stack(mn.Sequential):
        pass

    class Net(mn.MLP):
        pass

    for make in Stack, lambda: Net(1, [1]):
        model, blank = make(), make()
        setattr(model, name, 3), setattr(blank, name, 0)
        mn.save(model, tmp_path / "model.json")
        assert getattr(mn.load(tmp_path / "model.json", into=blank), name) == 3
