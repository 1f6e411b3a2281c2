"""Sequential and its layers, held to the published coffee-roasting figures."""

import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn

X, Y = mn.datasets.coffee()
START = [[[-0.80, -0.85, 1.03], [-0.05, -0.16, -0.17]], [0, 0, 0], [[-0.37], [0.65], [0.58]], [0]]
END = [
    [[14.62, 0.18, -11.11], [12.12, 10.38, -0.31]],
    [2.00, 12.52, -11.95],
    [[-46.16], [44.21], [-53.99]],
    [-13.75],
]


@pytest.fixture
def scale():
    layer = mn.Normalization(axis=-1)
    layer.adapt(X)
    return layer


@pytest.fixture
def model():
    first, second = mn.Dense(3, "sigmoid", name="layer1"), mn.Dense(1, "sigmoid", name="layer2")
    return mn.Sequential([mn.Input(shape=(2,)), first, second], seed=0)


def test_the_published_run(model, scale):
    np.testing.assert_allclose(scale.mean, [218.66783308, 13.43068489])
    np.testing.assert_allclose(np.sqrt(scale.variance), [39.96165621, 1.12841717])
    model.set_weights(START)
    model.compile(loss=mn.losses.BinaryCrossentropy(), optimizer=mn.optimizers.Adam(0.01))
    data = np.tile(scale(X), (1000, 1)), np.tile(Y, (1000, 1))
    losses = model.fit(*data, epochs=10, verbose=0).history["loss"]
    for epoch, published, slack in (0, 0.1855, 0.01), (1, 0.1168, 0.002), (9, 0.0017, 0.0003):
        assert losses[epoch] == pytest.approx(published, abs=slack)
    for ours, published in zip(model.get_weights(), END, strict=True):
        np.testing.assert_allclose(ours, published, rtol=0, atol=1)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_published_predictions(model, scale, compiled):
    model.set_weights(END)
    chances = model.predict(scale([[200, 13.9], [200, 17]]), compiled=compiled)
    np.testing.assert_allclose(chances, [[0.99259], [1.4838e-7]], rtol=5e-5)
    assert ((model.predict(scale(X), compiled=compiled) >= 0.5) == Y).all()


def test_summary_and_layers(model, capsys):
    model.summary()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["layer1", "(Dense)", "sigmoid", "(None,", "3)", "9"] in lines
    assert lines[-1] == ["Total", "params:", "13"] and model.get_layer("layer2").count_params() == 4
    with pytest.raises(ValueError, match="no layer is named 'layer3'.*layer1"):
        model.get_layer("layer3")


def test_dense_starts_glorot_uniform_once_it_knows_its_width():
    model = mn.Sequential([mn.Dense(50)], seed=1)
    assert model.get_weights() == []
    model.predict(np.ones((1, 100)))
    (kernel, bias), limit = model.get_weights(), (6 / 150) ** 0.5
    assert kernel.shape == (100, 50) and not bias.any()
    assert 0.99 * limit < abs(kernel).max() <= limit and abs(kernel.mean()) < 0.01


@pytest.mark.parametrize(
    "last, error",
    [
        ([[[1, 2, 3]], [0]], r"\(3, 1\), got \(1, 3\).*transposed"),
        ([END[2], [0, 0]], "bias of 'layer2' must have shape"),
        ([END[2], [np.nan]], "not finite"),
        ([END[2]], "needs 4 arrays"),
    ],
)
def test_wrong_weights_change_nothing(model, last, error):
    before = weights(model)
    with pytest.raises(ValueError, match=error):
        model.set_weights([*END[:2], *last])
    assert weights(model) == before


def test_normalization_alone_and_as_a_layer(scale):
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    for result in scale(X), mn.Sequential([scale]).predict(X):
        np.testing.assert_allclose(result, standard, atol=1e-12)
    scale.adapt([[0.1, 1]] * 7 + [[0.1, 2]])
    assert scale([[0.1, 1]])[0, 0] == 0


def test_steps_out_of_order_are_named(model):
    with pytest.raises(ValueError, match="call compile"):
        model.fit(X, Y)
    for use in mn.Normalization(), mn.Sequential([mn.Normalization(), mn.Dense(1)]).predict:
        with pytest.raises(ValueError, match="call adapt"):
            use(X)


def test_an_assignment_takes_effect_or_is_refused(model):
    chances = model.predict([[1, 2]])
    model.layers[-1].activation = "linear"
    np.testing.assert_allclose(1 / (1 + np.exp(-model.predict([[1, 2]]))), chances)
    refused = (model.layers[0], "units", 5), (model, "learning_rate", 0.1)
    for assignment in *refused, (mn.optimizers.Adam(), "momentum", 0.5):
        with pytest.raises(AttributeError):
            setattr(*assignment)


def test_layers_may_be_added_one_by_one():
    model = mn.Sequential(seed=0)
    for layer in mn.Input((2,)), mn.Dense(3, "relu"), mn.Dense(1):
        model.add(layer)
    W1, b1, W2, b2 = model.get_weights()
    X = np.array([[1.0, -2.0], [0.5, 3.0]])
    assert model.predict(X) == pytest.approx(np.maximum(X @ W1 + b1, 0) @ W2 + b2)
    with pytest.raises(ValueError, match="the limit is"):
        model.add(mn.Dense(10**7))
    assert len(model.layers) == 2


def test_a_model_from_a_config_keeps_its_frozen_layers():
    model = mn.Sequential([mn.Dense(2, trainable=False), mn.Dense(1)])
    twin = mn.Sequential.from_config(model.get_config())
    twin.build((None, 3))
    assert (twin.count_params(), len(twin.parameters())) == (11, 3)


@pytest.mark.parametrize("width", [2, 40])
def test_loading_into_unbuilt_layers_of_another_width_gives_both_widths(width, tmp_path):
    mn.Sequential([mn.Input((2,)), mn.Dense(3)]).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=f"3 items in the file but {width} in the model"):
        mn.load(tmp_path / "model.json", into=mn.Sequential([mn.Dense(width)]))


def test_a_layer_that_is_used_twice_can_be_loaded_before_it_is_built(tmp_path):
    def make():
        return mn.Sequential([twice := mn.Dense(2, "tanh"), twice])

    before = (model := make()).predict([[1, 2]])
    model.save(tmp_path / "model.json")
    assert (mn.load(tmp_path / "model.json", into=make()).predict([[1, 2]]) == before).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: mn.Dense(3, "Relu"),
        lambda: mn.Input((None, 2)),
        lambda: mn.Sequential().add(mn.Dense),
        lambda: mn.Normalization().adapt(["a"]),
        lambda: mn.optimizers.Adam(lr=0.1),
    ],
)
def test_a_mistake_in_making_a_model_shows_none_of_our_frames(mistake, monkeypatch):
    monkeypatch.delenv("MICROGRAD_NN_TRACEBACK", raising=False)
    with pytest.raises((TypeError, ValueError)) as caught:
        mistake()
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


@pytest.mark.parametrize(
    "habit, fix",
    [
        (lambda: mn.Dense(2, 4), r"write Dense\(4\)"),
        (lambda: mn.Sequential(mn.Dense(3), mn.Dense(1)), "in one list"),
        (lambda: mn.fit(mn.Neuron(1), [1], [1], loss="mse"), "optimizer=mn.optimizers"),
        (lambda: mn.fit(mn.Neuron(1), [1], [1], loss="mse", optimizer="sgd", lr=1), "SGD"),
        (lambda: mn.fit(mn.Neuron(1), [1], [1], loss="mse", optimizer="sgd", epoch=1), "'epoch'"),
        (lambda: mn.optimizers.SGD().step(), r"model.parameters\(\)"),
        (lambda: mn.optimizers.SGD().step(mn.Neuron(1)), r"model.parameters\(\)"),
    ],
)
def test_a_habit_from_another_library_gets_its_fix(habit, fix):
    with pytest.raises(TypeError, match=fix):
        habit()
