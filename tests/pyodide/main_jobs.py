"""The package's main jobs on Pyodide, which has no llvmlite, Graphviz, threads or processes.

`make test-pyodide` runs these. Plots are left out: PyPI has no wheel of matplotlib for Pyodide.
"""

import json
import math
import statistics
import sys

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.core.origin import is_library

pytestmark = pytest.mark.filterwarnings("ignore:.*llvmlite")


def squared_error():
    w, b = mn.Value(0.5, label="w"), mn.Value(-1.0, label="b")
    return (3 - (w * 2 + b)) ** 2, w, b


def test_this_is_pyodide_and_its_zipped_library_is_not_the_users_code():
    assert sys.platform == "emscripten" and ".zip" in json.__file__
    assert is_library(json.dumps.__code__.co_filename)
    assert is_library(statistics.mean.__code__.co_filename) and not is_library(__file__)


def test_gradients_and_their_formulas():
    e, w, b = squared_error()
    e.backward()
    assert (w.grad, b.grad) == (-12, -6)
    assert str(mn.explain(e, w)).endswith("= -12")
    assert mn.check_derivation(e, {"dedw": -12, "dedb": -6}).ok
    assert not mn.check_derivation(e, {"dedw": 12}).ok
    assert mn.hessian(lambda p: p[0] ** 2 * p[1])([3.0, 5.0]).tolist() == [[10, 6], [6, 0]]
    assert mn.gradcheck(mn.tanh, 0.3).ok


def test_edge_values_need_no_floating_point_exceptions():
    assert (mn.Value(1) / 0).data == math.inf and math.isnan(mn.log(mn.Value(-1)).data)
    assert mn.sigmoid(mn.Value(-1000)).data == 0


@pytest.mark.parametrize("factor, right", [(2, True), (-2, False)])
def test_checking_a_backward_pass(factor, right):
    def backprop(p, X):
        A = np.tanh(X @ p["W"])
        return np.sum(A**2), {"W": X.T @ (factor * A * (1 - A**2))}

    W, X = np.random.default_rng(0).normal(size=(2, 2, 2))
    assert mn.check_backprop(backprop, {"W": W}, X).ok == right


def test_a_jitted_step_runs_as_plain_python():
    W, X = mn.array([1.0, 1.0]), np.eye(2)

    @mn.jit
    def step():
        W.grad = 0
        np.sum((X @ W) ** 2).backward()
        W.data = W.data - 0.25 * W.grad

    for _ in range(3):
        step()
    assert W.data.tolist() == [0.125, 0.125]


def test_fitting_saving_and_loading(tmp_path):
    model = mn.Sequential([mn.Input((1,)), mn.Dense(1)], seed=0)
    model.compile(mn.optimizers.SGD(0.2), "mse")
    model.fit([[-1.0], [0.0], [1.0]], [-1.0, 1.0, 3.0], epochs=100)
    mn.save(model, tmp_path / "line.json")
    assert mn.load(tmp_path / "line.json").predict([[2.0]]).item() == pytest.approx(5)


def test_drawing_gives_its_source_and_says_why_it_cannot_render(tmp_path):
    picture = mn.draw(squared_error()[0])
    assert picture.source.startswith("digraph")
    with pytest.raises(RuntimeError, match="cannot run on Pyodide"):
        picture.save(tmp_path / "graph.svg")
