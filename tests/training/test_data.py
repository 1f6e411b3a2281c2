"""Data as people hold it gives one result, or an error before any weight changes."""

import copy

import numpy as np
import pandas as pd
import pytest
from support.models import weights

import micrograd_nn as mn

X = np.array([[0, 1], [2, 5], [3, 1], [1, 4], [7, 0]], float)
Y = np.array([[0], [1], [1], [0], [1]], float)


def train(X, y, model=None, **options):
    model = model or mn.MLP(2, [3, 1], "tanh", "sigmoid", seed=0)
    defaults = {"loss": "binary_crossentropy", "optimizer": "adam", "batch_size": 2, "seed": 0}
    mn.fit(model, X, y, verbose=False, **defaults | options)
    return model


def read_only(table):
    table = table.copy()
    table.flags.writeable = False
    return table


FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda t: tuple(map(tuple, t.tolist())),
    "a list of arrays": list,
    **{kind: lambda t, kind=kind: t.astype(kind) for kind in "u1 >i4 f2 f4 >f8 g O".split()},  # noqa: SIM905
    "columns first": np.asfortranarray,
    "strided": lambda t: np.repeat(t, 2, axis=0)[::2],
    "backwards": lambda t: t[::-1].copy()[::-1],
    "read-only": read_only,
    "masked nowhere": np.ma.array,
    "frame": lambda t: pd.DataFrame(t, index=[9, 3, 5, 1, 0]).add_prefix("c"),
    "nullable frame": lambda t: pd.DataFrame(t).astype("Int64"),
    "records": lambda t: pd.DataFrame(t).to_records(index=False),
}


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_result_and_is_left_alone(form, compiled):
    given = form(X), form(Y)
    kept = copy.deepcopy(given)
    model, clean = train(*given, compiled=compiled), train(X, Y, compiled=compiled)
    assert weights(model) == weights(clean)
    assert mn.predict(model, given[0]).tolist() == mn.predict(clean, X).tolist()
    assert all(np.array_equal(a, b) for a, b in zip(given, kept, strict=True))


@pytest.mark.parametrize("form", [np.ravel, lambda t: pd.Series(t[:, 0]), lambda t: list(t[:, 0])])
def test_flat_columns_and_booleans(form):
    flat = train(form(X[:, :1]), form(Y == 1), mn.Neuron(1, "sigmoid", seed=0))
    assert weights(flat) == weights(train(X[:, :1], Y, mn.Neuron(1, "sigmoid", seed=0)))


def spoilt(table, cell):
    rows = table.tolist()
    rows[3][-1] = cell
    return rows


SOFTMAX = {"widths": [3], "output": "softmax", "loss": "sparse_categorical_crossentropy"}


@pytest.mark.parametrize(
    "change, error",
    [
        ({"X": spoilt(X, np.nan)}, "X at row 3, column 1: nan"),
        ({"y": spoilt(Y, np.inf)}, "y at row 3, column 0: inf"),
        ({"X": spoilt(X, None)}, "row 3, column 1: None is missing"),
        ({"X": spoilt(X, "4")}, "row 3, column 1: '4' is text"),
        ({"X": spoilt(X, 1j)}, "row 3, column 1.*not a real number"),
        ({"X": pd.DataFrame(spoilt(X, pd.NA), columns=["a", "b"])}, r"row 3, column 1 \('b'\)"),
        ({"X": np.ma.masked_equal(X, 4)}, "row 3, column 1.*masked"),
        ({"X": [], "y": []}, "X has no rows"),
        ({"y": Y[:4]}, "X has 5 rows but y has 4"),
        ({"X": [*X[:4], [1]]}, "row 0 has 2 and row 4 has 1"),
        ({"X": np.ones((5, 3))}, "takes 2 inputs, got 3"),
        ({"X": np.ones((5, 2, 1))}, r"one row per example, got shape \(5, 2, 1\)"),
        ({"y": X / 7}, "y has 2 and the model gives 1"),
        ({"y": spoilt(Y, 2)}, r"row 3, column 0: 2.0 is outside \[0, 1\]"),
        ({"y": spoilt(Y, -1), "loss": "hinge"}, "no hinge target"),
        (SOFTMAX | {"y": spoilt(Y, 3)}, "row 3.*class labels are 0 to 2"),
        (SOFTMAX | {"y": spoilt(Y, -1)}, "row 3.*out of range"),
        (SOFTMAX | {"y": spoilt(Y, 0.5)}, "row 3.*fractional"),
        (SOFTMAX | {"y": np.ones((5, 3)), "loss": "categorical_crossentropy"}, "must sum to 1"),
        (SOFTMAX | {"output": None}, "needs a probability for each class"),
        (SOFTMAX | {"output": "sigmoid"}, "needs a probability for each class"),
        ({"output": None}, "needs a probability.*from_logits=True"),
        ({"output": "tanh"}, "needs a probability"),
        ({"loss": mn.losses.BinaryCrossentropy(from_logits=True)}, "ends in sigmoid"),
        ({"validation_data": (X, spoilt(Y, 2))}, "validation y at row 3"),
        ({"validation_data": (X[:, :1], Y)}, "validation X has 1 columns"),
        ({"validation_split": 0.95}, "no rows"),
        ({"batch_size": 0}, "batch_size must be an integer"),
        ({"epochs": 2.5}, "epochs must be an integer"),
        ({"loss": "msee"}, "unknown loss 'msee'"),
        ({"optimizer": "adm"}, "unknown optimizer 'adm'"),
        ({"metrics": ["f1"]}, "unknown metric 'f1'"),
    ],
)
def test_bad_input_is_named_before_any_weight_changes(change, error):
    options = {"X": X, "y": Y} | change
    model = mn.MLP(2, options.pop("widths", [1]), output=options.pop("output", "sigmoid"), seed=0)
    before = weights(model)
    with pytest.raises(ValueError, match=error):
        train(model=model, **options)
    assert weights(model) == before


@pytest.mark.parametrize("rate", [0, -0.1, np.nan, np.inf, "0.1", None, True])
def test_a_bad_rate(rate):
    with pytest.raises(ValueError, match="learning_rate must be"):
        mn.optimizers.Adam(rate)


def test_hinge_reads_0_as_minus_1():
    assert weights(train(X, Y, loss="hinge")) == weights(train(X, 2 * Y - 1, loss="hinge"))


@pytest.mark.parametrize("columns", [["b", "a"], ["a", "c"]])
def test_a_frame_must_keep_its_columns(columns):
    fitted, other = (pd.DataFrame(X, columns=names) for names in (["a", "b"], columns))
    model, scale = train(fitted, Y), mn.Normalization()
    scale.adapt(fitted)
    uses = [scale, mn.Sequential([scale]).predict, lambda X: mn.predict(model, X)]
    uses += [lambda X: train(X, Y, model), lambda X: train(fitted, Y, validation_data=(X, Y))]
    for use in *uses, lambda X: mn.evaluate(model, X, Y, loss="mse"):
        with pytest.raises(ValueError, match=r"those fitted were \['a', 'b'\]"):
            use(other)
