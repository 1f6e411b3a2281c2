import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn


class Pairs(mn.Module):
    def __init__(self):
        self.table = mn.Embedding(5, 3, seed=0)

    def __call__(self, x):
        return mn.dot(*self.table(x))


def test_an_index_gives_its_row():
    table = mn.Embedding(5, 3)
    assert table(2) == table(mn.Value(2)) == table(np.int64(2)) == table.parameters()[6:9]
    assert table([2, 0]) == [table(2), table(0)]
    assert table([[4, 1]]).tolist() == [table.get_weights()[0][[4, 1]].tolist()]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_step_moves_only_the_rows_that_were_read(compiled):
    model, options = Pairs(), {"verbose": False, "compiled": compiled}
    E = np.reshape(weights(model), (5, 3))
    optimizer = mn.optimizers.SGD(2)
    mn.fit(model, [[0, 1], [3, 3]], [0, 0], loss=lambda y, p: p, optimizer=optimizer, **options)
    np.testing.assert_allclose(
        weights(model), np.ravel([E[0] - E[1], E[1] - E[0], E[2], -E[3], E[4]])
    )


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("index", [5, -1, 0.5])
def test_a_bad_index_is_an_error(index, compiled):
    X, options = [[0, 1], [index, 0], [2, 2]], {"verbose": False, "compiled": compiled}
    with pytest.raises((IndexError, ValueError), match=str(index)):
        mn.fit(Pairs(), X, [0, 0, 0], loss="mse", optimizer="sgd", **options)
    with pytest.raises((IndexError, ValueError), match=str(index)):
        mn.predict(Pairs(), X, compiled=compiled)


def test_a_seeded_model_leaves_alone_the_table_that_another_model_uses():
    shared = mn.Embedding(5, 2)
    first = mn.Sequential([shared])
    before = first.predict([[1, 4]])
    mn.Sequential([shared], seed=1)
    assert (first.predict([[1, 4]]) == before).all()


def test_a_penalty_that_is_assigned_later_counts():
    table = mn.Embedding(2, 1, "ones")
    model = mn.Sequential([table, mn.keras.layers.Flatten()])
    table.embeddings_regularizer = mn.keras.regularizers.L2(0.25)
    assert mn.evaluate(model, [[0]], [1], loss="mse") == 0.5


def test_an_array_of_indices_gives_an_array_of_the_tables_own_values():
    table = mn.Embedding(5, 2)
    assert table(np.array([3, 1])).tolist() == [table(3), table(1)]
