"""Tables with named columns give the right numbers, or an error that names the true cause."""

import copy
import datetime
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import micrograd_nn as mn

COLUMNS = {"a": [1, 3, 0], "b": [2.0, 4.0, 1.0]}
FRAME = pd.DataFrame(COLUMNS)
each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
fit = partial(mn.fit, loss="mse", optimizer="sgd", verbose=False)


@each_library
def test_a_loss_reads_the_numbers_of_a_frame(frame):
    truth, guess = frame({"p": [1, 3], "q": [2, 4]}), frame({"p": [5, 3], "q": [2, 9]})
    assert mn.losses.MeanSquaredError()(truth, guess) == 10.25
    with pytest.raises(ValueError, match=r"y_pred has the columns \['q', 'p'\]"):
        mn.losses.MeanSquaredError()(truth, frame({"q": [2, 9], "p": [5, 3]}))


def test_a_loss_pairs_a_column_with_a_flat_list():
    loss = mn.losses.MeanSquaredError()(np.array([[1], [2]]), [mn.Value(2), mn.Value(5)])
    assert loss.data == 5


@each_library
def test_each_library_gives_the_same_numbers_and_names(frame):
    fit(model := mn.Layer(2, 2, False, seed=0), frame(COLUMNS), frame(COLUMNS))
    assert mn.predict(model, frame(COLUMNS)).tolist() == mn.predict(model, FRAME.values).tolist()
    swapped = frame(dict(reversed(COLUMNS.items())))
    for twin in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        for use in fit, partial(mn.evaluate, loss="mse"):
            for X, y in (swapped, FRAME), (FRAME, swapped):
                with pytest.raises(ValueError, match=r"those fitted were \['a', 'b'\]"):
                    use(twin, X, y)


def test_the_index_that_arrow_keeps_for_pandas_is_no_column():
    table = pa.Table.from_pandas(FRAME.set_axis([7, 2, 5]))
    assert mn.predict(lambda x: x, table).tolist() == FRAME.values.tolist()


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c).to_records(False)]
)
@pytest.mark.parametrize(
    "column, error",
    [
        ([datetime.date(2020, 1, 1)] * 3, "row 0.*is a date"),
        ([datetime.datetime(2020, 1, 1)] * 3, "row 0.*is a date"),
        ([datetime.timedelta(1)] * 3, "row 0.*is a date or a time"),
        (["130", "?", "7"], r"row 1, column 2 \('c'\): '\?'"),
        (["130", "1,5", "7"], "row 1.*'1,5'"),
        ([1, 2, None], "row 2.*missing"),
    ],
)
def test_a_column_that_holds_no_numbers_is_named(frame, column, error):
    with pytest.raises(ValueError, match=error):
        mn.predict(lambda x: x, frame(COLUMNS | {"c": column}))


def test_a_series_as_one_row_must_be_in_the_fitted_order():
    class Own(mn.Module):
        def __init__(self):
            self.net = mn.Neuron(2, False, seed=0)

        def __call__(self, x):
            return self.net(x)

    scale, row, swapped = mn.Normalization(), FRAME.iloc[0], FRAME.iloc[0][["b", "a"]]
    scale.adapt(FRAME)
    np.testing.assert_array_equal(scale(row), scale(FRAME)[0])
    with pytest.raises(ValueError, match="fitted"):
        scale(swapped)
    for model in Own(), mn.MLP(2, [1]), mn.Sequential([mn.Dense(1)]):
        fit(model, FRAME, [1, 2, 3])
        assert model(row).data == pytest.approx(mn.predict(model, [row]).item())
        for use, given in (model, swapped), (partial(mn.predict, model), [swapped]):
            with pytest.raises(ValueError, match="fitted"):
                use(given)
        with pytest.raises(ValueError, match="X is one row"):
            mn.predict(model, row)


def test_a_column_that_was_constant_is_divided_by_one():
    scale = mn.Normalization()
    scale.adapt([[0, 0.1 + 0.2, 1], [0, 0.3, 3]])
    for use in scale, mn.Sequential([scale]).predict:
        np.testing.assert_allclose(use([[1, 1.3, 4]]), [[1, 1, 2]])
