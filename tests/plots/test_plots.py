"""The plots show the model's own numbers, in the user's own units and words."""

from io import BytesIO

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.colors import to_hex
from matplotlib.text import Text
from nbclient import NotebookClient
from PIL import Image
from support.pictures import AWKWARD

import micrograd_nn as mn
from micrograd_nn import Value, plots

X, y = mn.datasets.coffee()
SIZES, TOXIC = mn.datasets.beans()
W1, B1 = np.array([[14.62, 0.18, -11.11], [12.12, 10.38, -0.31]]), np.array([2.0, 12.52, -11.95])
W2, B2 = np.array([[-46.16], [44.21], [-53.99]]), np.array([-13.75])


@pytest.fixture(autouse=True)
def never_blocks(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("a plot called plt.show"))
    yield
    plt.close("all")


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def hidden(rows):
    return sigmoid((rows - X.mean(axis=0)) / X.std(axis=0) @ W1 + B1)


@pytest.fixture(params=["inside", "outside"])
def coffee(request):
    """The published network, and its options, with its Normalization in either place."""
    scale = mn.Normalization()
    scale.adapt(X)
    dense = [mn.Dense(3, "sigmoid", name="layer1"), mn.Dense(1, "sigmoid", name="layer2")]
    inside = request.param == "inside"
    model = mn.Sequential([mn.Input(shape=(2,)), *[scale] * inside, *dense])
    model.set_weights([*scale.get_weights() * inside, W1, B1, W2, B2])
    return model, {} if inside else {"normalization": scale}


class Bump(mn.Module):
    """A network on bare Values, with no neurons to find."""

    def __init__(self):
        self.w = [Value(x) for x in (9.0, -4.0, 7.0, -9.0)]

    def __call__(self, row):
        up = (self.w[0] * row[0] + self.w[1]).sigmoid()
        down = (self.w[2] * row[0] + self.w[3]).sigmoid()
        return (8 * up - 8 * down - 4).sigmoid()


def pixels(ax):
    """The point in the axes' own units, and the number, of each pixel of a map."""
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    heights = np.asarray(image.get_array())
    grid = np.meshgrid(
        np.linspace(left, right, heights.shape[1]), np.linspace(bottom, top, len(heights))
    )
    assert image.origin == "lower" and left < right and bottom < top
    return np.stack(grid, axis=-1).reshape(-1, 2), heights.ravel()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_data_are_marked_by_class_with_a_data_frames_names():
    _, mine = plt.subplots()
    ax = plots.data(pd.DataFrame(X, columns=["heat", "time"]), y, classes=["bad", "good"], ax=mine)
    assert ax is mine and (ax.get_xlabel(), ax.get_ylabel()) == ("heat", "time")
    assert legend(ax) == ["bad", "good"]
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[y[:, 0] == 1])


def test_data_without_classes():
    np.testing.assert_array_equal(plots.data(X, X[:, 0]).collections[0].get_array(), X[:, 0])
    assert plots.data([1, 2], [0.5, 0.7]).collections[0].get_offsets().tolist() == [
        [1, 0.5],
        [2, 0.7],
    ]


def test_loss_shows_training_and_validation():
    options = {"loss": "mse", "optimizer": "sgd", "validation_split": 0.2, "verbose": False}
    history = mn.fit(Bump(), SIZES, TOXIC, epochs=3, **options)
    ax = plots.loss(history)
    assert [list(line.get_ydata()) for line in ax.lines] == list(history.history.values())
    assert legend(ax) == ["training", "validation"]
    assert [plots.loss(xs).get_yscale() for xs in ([1, 1e-3], [1, 0], [2, 1])] == [
        "log",
        "linear",
        "linear",
    ]


def test_curve_finds_the_hidden_units_of_bare_values():
    ax = plots.curve(Bump(), SIZES, TOXIC)
    fit, first, second = (line.get_ydata() for line in ax.lines)
    xs = ax.lines[0].get_xdata()
    up, down = sigmoid(9 * xs - 4), sigmoid(7 * xs - 9)
    np.testing.assert_allclose([first, second, fit], [up, down, sigmoid(8 * up - 8 * down - 4)])
    assert legend(ax)[2:] == ["unit 1", "unit 2", "network"]


def test_curve_with_no_hidden_units_or_many():
    assert len(plots.curve(mn.Neuron(1, seed=0), SIZES, TOXIC).lines) == 1
    assert len(plots.curve(lambda row: row[0] * 2, SIZES, TOXIC).lines) == 1
    assert "20 hidden units" in legend(plots.curve(mn.MLP(1, [20, 1], seed=0), SIZES, TOXIC))


def test_decision_is_in_raw_units(coffee):
    model, options = coffee
    left, right = plots.decision(model, X, y, **options).axes[:2]
    rows, chances = pixels(left)
    assert rows[:, 0].min() < 152 and rows[:, 0].max() > 284
    np.testing.assert_allclose(chances, sigmoid(hidden(rows) @ W2 + B2)[:, 0], atol=1e-9)
    np.testing.assert_array_equal(pixels(right)[1], chances > 0.5)


@pytest.mark.parametrize(
    ("gain", "shift", "labels", "cut"),
    [(9, 0, (0, 1), 2), (0.9, 0.5, (0, 1), 0.5), (1, 0, (-1, 1), 0)],
)
def test_decision_on_a_score(gain, shift, labels, cut):
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    targets = np.where(rows[:, 0] > 0, labels[1], labels[0])
    ax = plots.decision(lambda row: gain * row[0] + shift, rows, targets, threshold=cut).axes[1]
    places, chosen = pixels(ax)
    np.testing.assert_array_equal(chosen, gain * places[:, 0] + shift > cut)


@pytest.mark.parametrize("one_hot", [False, True])
def test_decision_among_several_classes(one_hot):
    rows, labels = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3
    model = mn.MLP(2, [3], output="softmax", seed=0)
    figure = plots.decision(model, rows, np.eye(3)[labels] if one_hot else labels)
    places, chosen = pixels(figure.axes[1])
    np.testing.assert_array_equal(chosen, mn.predict(model, places).argmax(axis=1))
    assert len(set(chosen)) == 3


@pytest.mark.parametrize("layer", [1, "layer1"])
def test_units_has_one_map_each(coffee, layer):
    model, options = coffee
    maps = [ax for ax in plots.units(model, X, y, layer=layer, **options).axes if ax.images]
    assert [ax.get_title() for ax in maps] == ["a1_1", "a2_1", "a3_1"]
    for unit, ax in enumerate(maps):
        rows, heights = pixels(ax)
        np.testing.assert_allclose(heights, hidden(rows)[:, unit], atol=1e-9)


def test_output_unit_colours_its_three_inputs(coffee):
    model, options = coffee
    dots = plots.output_unit(model, X, y, **options).collections[0]
    lattice = np.array(dots._offsets3d).T
    assert lattice.min() == 0 and lattice.max() == 1
    np.testing.assert_allclose(dots.get_array(), sigmoid(lattice @ W2 + B2)[:, 0], atol=1e-12)


def test_output_unit_draws_its_plane_only_at_a_known_threshold():
    model, rows = mn.MLP(2, [3, 1], "tanh", seed=0), (X - X.mean(axis=0)) / X.std(axis=0)

    def words(**options):
        (key,) = plots.output_unit(model, rows, y, **options).figure.legends
        return [text.get_text() for text in key.get_texts()][2:]

    assert words() == [] and words(threshold=0) == ["output = 0"]


def test_output_unit_refuses_a_way_round_the_hidden_layer():
    model = mn.MLP(2, [3, 1], seed=0)
    with pytest.raises(ValueError, match="another way"):
        plots.output_unit(lambda row: model(row) + row[0], X, y)


def test_a_model_that_cannot_be_compiled_still_plots():
    with pytest.warns(UserWarning, match="branches"):
        ax = plots.curve(lambda row: row[0] if row[0] > 1 else -row[0], SIZES, TOXIC)
    xs, ys = ax.lines[0].get_data()
    np.testing.assert_array_equal(ys, np.where(xs > 1, xs, -xs))


@pytest.mark.parametrize(
    "label", [*AWKWARD, "_first", "$\\bad{$", "x" * 20_000], ids=lambda x: ascii(x[:9])
)
def test_labels_appear_as_typed(label):
    if label == "权重" and not any("CJK" in f.name for f in font_manager.fontManager.ttflist):
        pytest.skip("matplotlib knows no Chinese font here")
    figure = plots.data(X, y, names=[label, "b"], classes=[label, "c"]).figure
    figure.savefig(BytesIO(), format="png", dpi=30)  # a missing glyph would warn
    typed = label if len(label) < 64 else label[:63] + "…"
    found = [text for text in figure.findobj(Text) if text.get_text() == typed]
    assert len(found) == 2 and not any(text.get_parse_math() for text in found)


def test_animation_replays_the_weights_and_puts_them_back(tmp_path):
    model = mn.MLP(1, [2, 1], "sigmoid", seed=0)
    film, weight, seen = plots.Animation(model, frames=4), model.parameters()[0], []
    truth = [weight.data]
    callbacks = [film, lambda *_: truth.append(weight.data)]
    mn.fit(
        model,
        SIZES,
        TOXIC,
        loss="mse",
        optimizer="adam",
        epochs=9,
        callbacks=callbacks,
        verbose=False,
    )

    def plot(model, *data):
        seen.append(weight.data)
        return plots.curve(model, *data)

    with Image.open(film.save(tmp_path / "a.gif", plot, SIZES, TOXIC)) as gif:
        assert gif.n_frames == 4
    assert seen == [truth[epoch] for epoch in (9, 4, 1, 0)]
    with pytest.raises(ValueError, match="2 column"):
        film.save(tmp_path / "a.gif", plots.decision, SIZES, TOXIC)
    assert weight.data == truth[-1] and not plt.get_fignums()


@pytest.mark.parametrize("plot", [plots.decision, plots.units, plots.output_unit])
def test_every_map_animates_even_for_a_model_built_by_fit(plot, tmp_path):
    model = mn.Sequential([mn.Dense(3, "tanh"), mn.Dense(1, "sigmoid")], seed=0)
    model.compile("adam", "binary_crossentropy")
    film, rows = plots.Animation(model), X / X.max(axis=0)
    model.fit(rows, y, epochs=2, callbacks=[film], verbose=False)
    with Image.open(film.save(tmp_path / "a.gif", plot, rows, y)) as gif:
        assert gif.n_frames == 2


def test_a_long_training_keeps_few_snapshots():
    film = plots.Animation(Bump())
    for epoch in range(20_000):
        film(epoch, {"loss": 1.0})
    assert len(film._moments) < 400 and film._moments[-1].epoch == 20_000


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: plots.curve(Bump(), X, y), ValueError, "got 2; use plots.decision"),
        (lambda: plots.units(Bump(), SIZES, TOXIC), ValueError, "got 1; use plots.curve"),
        (lambda: plots.curve(SIZES, SIZES, TOXIC), TypeError, "model first"),
        (lambda: plots.curve(mn.MLP(2, [1]), SIZES, TOXIC), ValueError, "2 inputs, got 1"),
        (lambda: plots.data(X, y[:5]), ValueError, "200 rows"),
        (lambda: plots.data(X, X), ValueError, "one-hot"),
        (lambda: plots.data(X, y, names=["a"]), ValueError, "1 item.*2 columns"),
        (lambda: plots.data(X, y, ax=plt.figure()), TypeError, "Axes"),
        (lambda: plots.loss("mse"), TypeError, "what fit returned"),
        (lambda: plots.loss(0.5), TypeError, "what fit returned"),
        (lambda: plots.decision(mn.MLP(2, [1]), X, X[:, 0]), ValueError, "classes"),
        (lambda: plots.decision(mn.MLP(2, [2]), X, y, threshold=1), ValueError, "largest wins"),
        (lambda: plots.decision(mn.MLP(2, [1]), X, y, threshold=np.nan), ValueError, "finite"),
        (lambda: plots.units(mn.MLP(2, [3, 1]), X, y, layer=0), ValueError, "1 to 2"),
        (lambda: plots.units(mn.MLP(2, [37, 1]), X, y), ValueError, "37 units"),
        (lambda: plots.units(lambda row: row[0], X, y), ValueError, "no units"),
        (lambda: plots.output_unit(mn.MLP(2, [4, 1]), X, y), ValueError, r"\[4\]"),
        (lambda: plots.output_unit(mn.MLP(2, [3, 1]), X, y, ax=plt.gca()), TypeError, "3d"),
        (lambda: plots.Animation(mn.MLP), TypeError, "Module"),
        (lambda: plots.Animation(Bump()).save("a.mp4", plots.curve), ValueError, "gif"),
        (lambda: plots.Animation(Bump()).save("a.gif", plots.curve), ValueError, "callbacks"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_run_that_diverged_says_so():
    ax = mn.plots.loss([1, 100, np.inf, np.nan])
    assert ax.get_legend().get_texts()[-1].get_text() == "nan or inf at epoch 3"
    assert ax.get_yscale() == "log" and ax.get_xlim()[1] >= 3


def test_nan_decides_nothing():
    model = mn.MLP(2, [1], output="sigmoid", seed=0)
    model.parameters()[0].data = np.nan
    figure = mn.plots.decision(model, [[0, 0], [1, 1]], [0, 1])
    assert figure.axes[1].images[0].get_array().mask.all()


def test_runs_on_one_axes_get_their_own_colours_and_labels():
    ax = plots.loss({"loss": [2, 1], "val_loss": [3, 2]}, label="$adam")
    assert legend(ax) == ["$adam", "$adam, validation"] and ax.get_yscale() == "linear"
    plots.loss([1, 0.01], label="_sgd", ax=ax)
    assert ax.get_yscale() == "log"
    for _ in range(10):
        plots.loss([1, 0], ax=ax)
    assert legend(ax)[2:5] == ["_sgd", "run 3", "run 4"] and ax.get_yscale() == "linear"
    first, *others = (to_hex(line.get_color()) for line in ax.lines)
    assert first == others[0] and len(set(others)) == 12
    assert legend(plots.loss([1], label="alone")) == ["alone"]


@pytest.mark.parametrize(
    ("output", "loss", "labels", "cut"),
    [
        ("sigmoid", "mse", (-1, 1), 0.5),
        (None, mn.losses.BinaryCrossentropy(from_logits=True), (0, 1), 0),
        (None, "binary_crossentropy", (0, 1), 0.5),
    ],
)
def test_decision_cuts_where_the_model_means_it_to(output, loss, labels, cut):
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    model = mn.Sequential([mn.Input(2), mn.Dense(1, output)])
    model.compile("sgd", loss)
    model.set_weights([[[0.4], [0.0]], [np.mean(labels)]])
    figure = plots.decision(model, rows, np.where(rows[:, 0] > 0, labels[1], labels[0]))
    assert figure.axes[1].get_title() == f"Network decision at {cut}"
    assert ("probability" in figure.axes[0].get_title()) == (output == "sigmoid")


@pytest.mark.parametrize("shift", [-3, 0, 3])
@pytest.mark.parametrize(
    ("output", "loss", "labels", "cut"),
    [("tanh", "hinge", [1], 0), ("sigmoid", "mse", [0], 0.5), (None, "hinge", [0, 1], 0)],
)
def test_a_compiled_models_cut_ignores_the_rows_at_hand(output, loss, labels, cut, shift):
    model = mn.Sequential([mn.Input(2), mn.Dense(1, output)])
    model.compile("sgd", loss)
    model.set_weights([[[0.1], [0.0]], [shift]])
    figure = plots.decision(model, [[0, 1], [1, 0]], np.resize(labels, 2))
    assert figure.axes[1].get_title() == f"Network decision at {cut}"


def test_a_sigmoid_that_is_written_out_is_cut_at_a_half():
    figure = plots.decision(lambda x: 1 / (1 + mn.exp(-(x[0] + x[1]))), [[0, 1], [1, 0]], [0, 1])
    titles = [ax.get_title() for ax in figure.axes[:2]]
    assert titles == ["Network probability", "Network decision at 0.5"]


@pytest.mark.parametrize("output", [None, "tanh"])
@pytest.mark.parametrize("labels", [[1, 1, 1], [0, 1, 1], [-1, 1, 1], [0, 1, 2]])
def test_a_cut_is_never_guessed_from_the_labels(labels, output):
    model, rows = mn.MLP(2, [1], output=output, seed=0), [[0, 1], [1, 0], [1, 1]]
    with pytest.raises(ValueError, match="Pass threshold="):
        plots.decision(model, rows, labels)
    assert plots.decision(model, rows, labels, threshold=2).axes[1].get_title().endswith("at 2")


def test_plots_and_diagnose_find_the_same_units_in_a_sigmoid_that_is_written_out():
    class Bare(mn.Module):
        def __init__(self):
            self.w = [mn.Value(x) for x in (0.5, -1.5, 2.0)]

        def __call__(self, x):
            return sum(1 / (1 + mn.exp(-(w * x[0]))) for w in self.w)

    X, y = mn.datasets.beans()
    lines = [line for line in mn.plots.curve(Bare(), X, y).lines if line.get_linestyle() == "--"]
    (layer,) = mn.diagnose(Bare(), X, y, loss="mse").survey.layers
    assert layer.activation == "sigmoid" and layer.outputs.shape[1] == 3
    for line, w in zip(lines, (0.5, -1.5, 2.0), strict=True):
        assert line.get_ydata() == pytest.approx(1 / (1 + np.exp(-w * line.get_xdata())))


def test_a_figure_that_was_displayed_can_still_be_saved(tmp_path):
    cells = [
        "%matplotlib inline\nimport micrograd_nn as mn, matplotlib.pyplot as plt",
        "display(mn.plots.loss([3, 2, 1]).figure)\nplt.savefig('a.png')",
        "mn.plots.loss([3, 2, 1]).figure",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    with Image.open(tmp_path / "a.png") as saved:
        assert saved.convert("L").getextrema()[0] < 100
    assert sum("image/png" in each.get("data", {}) for each in notebook.cells[2].outputs) == 1
