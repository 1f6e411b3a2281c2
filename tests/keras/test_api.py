"""Keras's layers and models, against NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.seeds import global_seeds  # noqa: F401

import micrograd_nn as mn
from micrograd_nn import keras
from micrograd_nn.keras import activations, initializers, layers, regularizers
from micrograd_nn.keras.layers import Activation, Dense, Dropout, Embedding, Flatten
from micrograd_nn.keras.models import Sequential, load_model

RNG = np.random.default_rng(0)
X, IMAGES, WORDS = RNG.normal(size=(6, 3)), RNG.random((6, 2, 3)), RNG.integers(0, 5, (6, 4))
Y = np.array([0, 1, 2, 0, 1, 2])


def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("rows", [1, 6, 20_000])
def test_a_layer_builds_itself_on_a_table(form, rows):
    layer, data = Dense(2, "leaky_relu", bias_initializer="ones"), np.resize(X, (rows, 3))
    assert layer.weights == [] and not layer.built
    result, z = layer(form(data)), data @ layer.kernel + 1
    np.testing.assert_allclose(result, np.maximum(z, 0.2 * z))
    assert (layer.input_shape, layer.output_shape) == ((None, 3), (None, 2))
    with pytest.raises(ValueError, match="read-only"):
        layer.weights[0][0, 0] = 1


def test_activations_on_tables_and_as_layers():
    np.testing.assert_allclose(activations.sigmoid(X), 1 / (1 + np.exp(-X)))
    np.testing.assert_allclose(activations.softmax(X, axis=0), softmax(X.T).T)
    np.testing.assert_allclose(Activation("softmax")(IMAGES), softmax(IMAGES))
    np.testing.assert_allclose(Activation(activations.relu)(X), X.clip(0))
    assert Dense(2, activations.softmax).activation == activations.softmax == "softmax"


def test_rows_that_are_not_flat():
    model = Sequential([Dense(4, use_bias=False), Flatten(), Dropout(0.5), Dense(3, "softmax")])
    result, (first, second, bias) = model(IMAGES), model.get_weights()
    np.testing.assert_allclose(result, softmax((IMAGES @ first).reshape(6, 8) @ second + bias))
    assert [x.output_shape[1:] for x in model.layers] == [(2, 4), (8,), (8,), (3,)]
    assert model.count_params() == 12 + 27
    with pytest.raises(ValueError, match=r"\(2, 3\), not \(3, 2\)"):
        model.predict(IMAGES.reshape(6, 3, 2))
    table = Sequential([Embedding(5, 2)])
    np.testing.assert_array_equal(table.predict(WORDS), table.weights[0][WORDS])


@pytest.mark.parametrize(
    "first",
    [
        lambda: [keras.Input(shape=(3,)), Dense(2)],
        lambda: [layers.InputLayer(input_shape=(3,)), Dense(2)],
        lambda: [Dense(2, input_dim=3)],
        lambda: [Flatten(input_shape=(1, 3)), Dense(2)],
        lambda: [Sequential([Dense(2, input_shape=[3])])],
    ],
)
def test_ways_to_give_the_shape(first):
    model = Sequential([*first(), Dense(1)])
    assert [w.shape for w in model.weights] == [(3, 2), (2,), (2, 1), (1,)]


def test_build():
    model = Sequential([layers.Normalization(), Dense(1)])
    model.build((None, 2))
    model.set_weights([[1, 2], [4, 16], 0, [[1], [10]], [0]])
    assert model([[3, 6]]).tolist() == [[11]]


@pytest.mark.parametrize(
    "name, deviation, reach",
    [
        ("glorot_uniform", (2 / 300) ** 0.5, 3**0.5),
        ("he_uniform", 0.1, 3**0.5),
        ("glorot_normal", (2 / 300) ** 0.5, 2.274),
        ("HeNormal", 0.1, 2.274),
        ("random_normal", 0.05, 6),
        ("random_uniform", 0.05 / 3**0.5, 3**0.5),
    ],
)
def test_initializers(name, deviation, reach):
    (kernel, _) = Sequential([Dense(100, kernel_initializer=name, input_dim=200)], seed=0).weights
    assert kernel.std() == pytest.approx(deviation, 0.02) and abs(kernel).max() <= reach * deviation


def full():
    model = Sequential(
        [
            Embedding(5, 2, initializers.RandomNormal(0, 1), regularizers.l1(0.01)),
            Flatten(),
            Dense(4, "leaky_relu", use_bias=False, trainable=False),
            Dropout(0.3),
            Dense(3, kernel_regularizer="l2", bias_regularizer=regularizers.l1_l2(0.1, 0.2)),
            Activation("softmax"),
        ]
    )
    optimizer = keras.optimizers.RMSprop(0.01, momentum=0.5, centered=True, clipnorm=0.2)
    metrics = [keras.metrics.SparseCategoricalAccuracy(name="right")]
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(), metrics=metrics)
    return model


@pytest.mark.parametrize("first", [0, 2])
def test_every_setting_is_saved_and_training_resumes(first, tmp_path):
    keras.utils.set_random_seed(0)
    model, options = full(), {"batch_size": 4, "verbose": 0}
    for _ in range(first):
        model.fit(x=WORDS, y=Y, **options)
    model.save(tmp_path / "model.keras")
    runs = []
    for each in load_model(tmp_path / "model.keras"), pickle.loads(pickle.dumps(model)), model:
        keras.utils.set_random_seed(1)
        assert each.fit(WORDS, Y, epochs=2, **options) is each.history
        runs.append([each.history.history, [w.tolist() for w in each.weights], type(each)])
    assert runs[0] == runs[1] == runs[2] and list(runs[0][0]) == ["loss", "right"]


def test_one_seed_repeats_everything():
    def run(seed):
        keras.utils.set_random_seed(seed)
        return full().fit(WORDS, Y, 4, 3, 0).history

    assert run(1) == run(1) != run(2)


def test_the_root_is_taken_of_the_whole_mean():
    model = Sequential([Dense(1, kernel_initializer="zeros")])
    model.compile(
        keras.optimizers.SGD(1e-15), "mae", metrics=[keras.metrics.RootMeanSquaredError()]
    )
    logs = model.fit(X, Y, batch_size=1, validation_data=(X, Y), verbose=0).history
    scores = model.evaluate(X, Y, return_dict=True)
    name = "root_mean_squared_error"
    assert [*logs[name], *logs[f"val_{name}"], scores[name]] == pytest.approx([(5 / 3) ** 0.5] * 3)


def test_to_categorical():
    for labels in Y, Y[:, None], pd.Series(Y):
        assert keras.utils.to_categorical(labels, 4).tolist() == np.eye(4)[Y].tolist()
    with pytest.raises(ValueError, match="row 1.*no class number"):
        keras.utils.to_categorical([0, -1])


@pytest.mark.parametrize(
    "make, name",
    [
        (lambda **x: Dense(1, **x), "activity_regularizer"),
        (lambda **x: Dense(1, **x), "dtype"),
        (lambda **x: Dropout(0.1, **x), "noise_shape"),
        (lambda **x: Embedding(2, 2, **x), "mask_zero"),
        (layers.Normalization, "invert"),
        (keras.optimizers.Adam, "amsgrad"),
        (keras.optimizers.SGD, "use_ema"),
        (keras.losses.BinaryCrossentropy, "label_smoothing"),
        (keras.losses.MeanSquaredError, "reduction"),
        (lambda **x: full().compile(loss="mse", **x), "weighted_metrics"),
        (lambda **x: full().fit(WORDS, Y, **x), "steps_per_epoch"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(make, name):
    with pytest.raises(TypeError, match=name):
        make(**{name: 1})


def test_such_a_model_can_be_drawn_and_explained():
    model = Sequential(
        [Dense(2, "relu", use_bias=False), Dropout(0.1), Dense(1), Activation("tanh")]
    )
    out = model([1.0, 2.0])
    for level in "neuron", "layer":
        assert "dense_1" in mn.draw(out, level=level).source
    assert "1 - e**2" in str(mn.explain(out, model.parameters()[-1]))


def test_freezing_a_layer():
    model = Sequential([Dense(2, input_dim=3), Dense(1)])
    model.layers[0].trainable = False
    assert [w.shape for w in model.trainable_weights] == [(2, 1), (1,)] and len(model.weights) == 4


def test_activation_layers_and_pooling(tmp_path):
    stack = [Embedding(5, 3), layers.LeakyReLU(0.1), layers.GlobalAveragePooling1D()]
    model = Sequential([*stack, layers.ReLU(), layers.Softmax()])
    model.layers[0].build((None,))
    model.layers[0].set_weights([X[:5]])
    expected = softmax(np.maximum(X, 0.1 * X)[WORDS].mean(axis=1).clip(0))
    np.testing.assert_allclose(model.predict(WORDS), expected)
    model.save(tmp_path / "model.json")
    np.testing.assert_allclose(load_model(tmp_path / "model.json").predict(WORDS), expected)
    with pytest.raises(AttributeError, match="has its weights"):
        model.layers[0].input_dim = 9


@pytest.mark.parametrize("name", activations.__all__)
def test_a_layer_shows_its_activation_as_the_function(name):
    function = getattr(activations, name)
    for layer in Dense(2, name), Dense(2, function), Activation(name):
        assert layer.activation is function and function.__name__ == name


def test_losses_as_functions(tmp_path):
    loss, p = keras.losses.sparse_categorical_crossentropy, softmax(X)
    for found in loss(Y, p), loss(Y, X, from_logits=True):
        np.testing.assert_allclose(found, -np.log(p[range(6), Y]))
    model = Sequential([Dense(3, "softmax", kernel_initializer=initializers.zeros())])
    model.compile(loss=loss, metrics=[keras.metrics.sparse_categorical_crossentropy])
    model.build((None, 3))
    model.save(tmp_path / "model.json")
    assert load_model(tmp_path / "model.json").evaluate(X, Y) == pytest.approx([np.log(3)] * 2)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"class_weight": {1: 1, 3: 2}}, "classes are 0 to 2"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, "weight of 0"),
        ({"sample_weight": [0, 0, 0, 1, 1, 1], "validation_split": 0.5}, "weight of 0"),
        ({"shuffle": "batch"}, "shuffle must be"),
    ],
)
def test_a_fit_that_would_ignore_an_option_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        full().fit(WORDS, Y, **options)


def test_a_fitted_model_s_first_layer_knows_the_order_of_its_columns():
    model, frame = Sequential([Dense(2), Dropout(0.1), Dense(1)]), pd.DataFrame(X, columns=[*"abc"])
    model.compile(loss="mse")
    model.fit(frame, Y, verbose=0)
    np.testing.assert_array_equal(model.layers[0](frame), model.layers[0](X))
    with pytest.raises(ValueError, match="those fitted were"):
        model.layers[0](frame[[*"bac"]])
    with pytest.raises(AttributeError, match="no effect"):
        model.layers[1].p = 0.5


def test_the_top_level_names_are_the_keras_classes():
    for name in "Dense", "Dropout", "Embedding", "Input", "Normalization":
        assert getattr(mn, name) is getattr(layers, name)
    assert mn.Sequential is Sequential


@pytest.mark.parametrize(
    "kind", [layers.GlobalAveragePooling1D, Flatten, layers.ReLU, layers.Softmax]
)
def test_a_positional_option_is_not_taken_for_a_name(kind):
    with pytest.raises(TypeError, match=f"{kind.__name__} does not support.*'channels_first'"):
        kind("channels_first")


def test_a_seeded_dropout_repeats_its_masks_by_hand():
    first, second, other = (Dropout(0.5, seed=seed) for seed in (1, 1, 2))
    masks = [
        [layer(np.ones((9, 9)), training=True).tolist() for _ in range(2)]
        for layer in (first, second, other)
    ]
    assert masks[0] == masks[1] != masks[2] and masks[0][0] != masks[0][1]
    assert len(set(map(tuple, masks[0][0]))) > 5


@pytest.mark.parametrize(
    "layer", [*full().layers, layers.LeakyReLU(0.1), layers.Normalization(None)]
)
def test_a_config_makes_the_same_layer_again(layer):
    twin = type(layer).from_config(layer.get_config())
    assert twin is not layer and twin.get_config() == layer.get_config()


def test_an_embedding_takes_a_models_seed_only_while_it_is_new():
    def table(layer, seed):
        return Sequential([Sequential([layer])], seed=seed).get_weights()[0].tolist()

    assert table(Embedding(3, 2), 1) == table(Embedding(3, 2), 1) != table(Embedding(3, 2), 2)
    assert table(Embedding(3, 2, seed=0), 1) == Embedding(3, 2, seed=0).embeddings.tolist()
    (trained := Embedding(3, 2)).set_weights([X[:3, :2]])
    assert table(trained, 1) == X[:3, :2].tolist()


def test_trainable_reaches_the_layers_within_and_overrides_theirs():
    inner = Sequential([Dense(2, input_dim=3)])
    model = Sequential([inner, Dense(1)])
    for flag in False, True, False:
        model.trainable = flag
        assert [x.trainable for x in (inner, inner.layers[0], model.layers[1])] == [flag] * 3
        assert len(inner.layers[0].parameters()) == 8 * flag
    inner.trainable = True
    assert model.parameters() == inner.layers[0].parameters() != []


@pytest.mark.parametrize(
    "slip, fix",
    [
        (lambda: keras.optimizers.SGD(mn.Neuron(1).parameters(), 0.1), r"SGD\(0.1\).*\.step\("),
        (lambda: keras.optimizers.Adam(lr=0.1), "Adam .*'lr'; write learning_rate"),
        (lambda: Sequential().compile(keras.optimizers.Adam, "mse"), r"instance: Adam\(\)"),
        (lambda: Dense(3, kernel_constraint=abs), "^Dense does not support.*kernel_constraint"),
        (lambda: Dense(3, "relu", "hidden"), "name="),
    ],
)
def test_a_habit_gets_its_fix(slip, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        slip()


def test_a_model_from_a_config_has_layers_of_its_own():
    model = Sequential([Dense(2, "tanh", input_dim=3), Dense(1)], seed=0)
    twin = Sequential.from_config(model.get_config())
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    assert set(twin.parameters()).isdisjoint(model.parameters())
