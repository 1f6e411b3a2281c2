import math

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.graph.tape import Tape

TABLE = np.arange(24.0).reshape(4, 3, 2) / 10


def test_plain_code_gets_the_very_item():
    rows = [[Value(1), Value(2)], [Value(3), Value(4)]]
    table = mn.array(rows)
    for index in 1, np.int64(1), 1.0, Value(1):
        assert mn.take(rows[0], index) is rows[0][1] and mn.take(rows, index) == rows[1]
        assert list(mn.take(table, index)) == rows[1]
    assert rows[Value(1)] is rows[1] and table[Value(1), Value(0)] is rows[1][0]
    assert mn.take([5, 6], 1) == 6 and mn.take([5, 6], Value(1)).data == 6
    assert mn.take(rows, [1, 1, 0]).data.tolist() == [[3, 4], [3, 4], [1, 2]]


@pytest.mark.parametrize("bad", [-1, 3, 0.5, math.nan, math.inf])
def test_a_bad_index_is_an_error(bad):
    items = mn.array([1, 2, 3])
    compiled = mn.jit(lambda i: mn.take(items, i))
    assert compiled(2.0) == 3
    for call in (
        compiled,
        lambda i: mn.take(list(items), i),
        lambda i: items[Value(i - 3 * (i < 0))],
    ):
        with pytest.raises(IndexError, match="from 0 to 2"):
            call(float(bad))


def test_a_negative_index_counts_from_the_end():
    def f(x, i):
        return x[i - 1] + 10 * x[np.argmax(x) - 1] + 100 * (x > 2)[i - 2]

    compiled = mn.jit(mn.value_and_grad(f))
    for x, i in ([3.0, 1.0, 2.0], 0), ([1.0, 2.0, 3.0], 1), ([1.0, 3.0, 2.0], -1):
        x = np.array(x)
        value, gradient = compiled(x, np.array(i))
        assert value == f(x, i) == f(mn.array(x), Value(i)).data
        assert gradient.tolist() == (np.eye(3)[i - 1] + 10 * np.eye(3)[x.argmax() - 1]).tolist()
    with pytest.raises(IndexError):
        compiled(x, np.array(-3))


def test_a_traced_index_into_a_list_points_to_take():
    with pytest.raises(mn.TraceError, match="mn.take"):
        mn.jit(lambda i: [1, 2][i])(1.0)
    with pytest.raises(mn.TraceError, match="mn.take"):
        mn.jit(lambda x: TABLE[x.argmax(axis=0)])(np.eye(2))


@pytest.mark.parametrize(
    "key",
    [
        lambda i: i[0],
        lambda i: i,
        lambda i: (slice(1, None), i[1]),
        lambda i: (..., i[2] * 0),
        lambda i: (np.arange(3), i),
        lambda i: (i[0], i[1]),
        lambda i: (i[:, None], None, i),
        lambda i: (i, slice(None), [0, 1, 1]),
        lambda i: ([i[0], 3], 1),
    ],
)
def test_a_key_with_values_in_it_and_its_derivatives(key):
    def f(table, indices):
        picked = table[key(indices)]
        return np.sum(picked**3 * np.arange(np.size(picked)).reshape(np.shape(picked)))

    slope, bend = mn.jit(mn.value_and_grad(f)), mn.jit(mn.hessian(f))
    for indices in np.array([[2, 0, 2], [1, 2, 0]]):
        places = np.arange(TABLE.size).reshape(TABLE.shape)[key(indices)].ravel()
        shares = np.bincount(places, np.arange(len(places)), TABLE.size).reshape(TABLE.shape)
        for value, slopes in (
            slope(TABLE, 1.0 * indices),
            (
                f(mn.array(TABLE), mn.array(indices)).data,
                mn.grad(f)(TABLE, mn.array(indices)).data,
            ),
        ):
            assert value == pytest.approx(f(TABLE, indices))
            np.testing.assert_allclose(slopes, 3 * shares * TABLE**2)
        bends = bend(TABLE, 1.0 * indices).reshape(TABLE.size, -1)
        np.testing.assert_allclose(bends, np.diag((6 * shares * TABLE).ravel()))


def test_a_tall_jacobian_through_a_look_up():
    slopes = mn.jit(mn.jacobian(lambda w, i: w[i] ** 2))(
        np.array([1.0, 2.0]), np.array([1.0, 0, 1])
    )
    assert slopes.tolist() == [[0, 4], [2, 0], [0, 4]]


def test_a_traced_look_up_costs_one_node_for_each_number():
    rows, indices = mn.array(np.ones((500, 4))).tolist(), [Value(i) for i in range(10)]
    with Tape() as tape:
        picked = [mn.take(rows, index) for index in indices]
    assert len(tape.nodes) == 4 + 10 * 4 and type(picked[0]) is list
