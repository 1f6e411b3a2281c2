"""Nested arguments are numbers too, and results keep their form."""

from collections import namedtuple

import numpy as np
import pytest

import micrograd_nn as mn

Batch = namedtuple("Batch", "X y")


def test_fresh_containers_are_traced_once(traces):
    def loss(weights, batch, options):
        X, y = batch
        error = np.tanh(X @ weights["layers"][0]) @ weights["layers"][1] + weights["b"] - y
        assert options["name"] == "net" and batch.y is y
        return np.mean(error**2) + options["l2"] * weights["b"] ** 2, {"error": error}

    f = mn.value_and_grad(loss, has_aux=True)
    compiled, rng = mn.jit(f), np.random.default_rng(0)
    for l2 in 0.1, 0.2, 0.3:
        weights = {"layers": [rng.normal(size=(2, 2)), rng.normal(size=2)], "b": rng.normal()}
        given = weights, Batch(rng.normal(size=(5, 2)), rng.random(5)), {"l2": l2, "name": "net"}
        ((value, extra), slopes), ((plain, plain_extra), expected) = compiled(*given), f(*given)
        assert value == pytest.approx(plain) and slopes["b"] == pytest.approx(expected["b"])
        np.testing.assert_allclose(extra["error"], plain_extra["error"])
        assert type(slopes["layers"]) is list
        for a, b in zip(slopes["layers"], expected["layers"], strict=True):
            np.testing.assert_allclose(a, b)
    assert len(traces) == 1


def test_only_the_whole_number_that_counts_is_built_in(traces):
    f = mn.jit(lambda i, n: sum(mn.take([1.0, 2.0, 3.0], i) for _ in range(n)))
    assert f(0, 2) == 2
    traces.clear()
    assert (f(1, 2), f(2, 2), len(traces)) == (4, 6, 0) and f(2, 3) == 9


def test_a_mask_is_an_input_unless_it_selects(traces):
    masks = np.array([[True, False, True], [False, True, False]])
    weigh = mn.jit(lambda x, mask: (np.sum(x * mask), ~mask))
    for mask, total in zip(masks, [2, 1], strict=True):
        found, flipped = weigh(np.arange(3.0), mask)
        assert found == total and flipped.dtype == bool and (flipped == ~mask).all()
    assert len(traces) == 1
    select = mn.jit(lambda x, mask: x[mask])
    assert [select(np.arange(3.0), mask).tolist() for mask in masks] == [[0, 2], [1]]


def test_what_is_no_number_comes_back_as_it_is():
    assert mn.jit(lambda x: Batch(None, ("text", 3, x)))(2.0) == Batch(None, ("text", 3, 2.0))


def test_keywords_are_not_confused_with_one_another():
    f = mn.jit(lambda a=1.0, b=2.0: a - b)
    assert (f(a=5.0), f(b=5.0), f(5.0), f(b=1.0, a=0.0), f(a=1.0, b=0.0)) == (3, -4, 3, -1, 1)


def test_a_container_changed_in_place_is_refused():
    def descend(weights):
        weights["w"] = weights["w"] - 1

    with pytest.raises(mn.TraceError, match="changes an argument in place"):
        mn.jit(descend)(weights := {"w": 1.0})
    assert weights == {"w": 1.0}
