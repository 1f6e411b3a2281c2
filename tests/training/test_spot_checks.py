"""Plain Python judges the machine code of fit, predict and evaluate."""

import sys
import warnings
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn
from micrograd_nn import ops
from micrograd_nn.compiler import Mapper, Recent, Trainer
from micrograd_nn.compiler.frontend import lowering
from micrograd_nn.compiler.frontend.trace import Trace
from micrograd_nn.compiler.llvm import machine
from micrograd_nn.training import descent, rows

X = np.random.default_rng(0).normal(size=(50, 2))
Y = X[:, 0] * X[:, 1]
fit = partial(mn.fit, loss="mse", verbose=False, seed=0, batch_size=8)


@pytest.fixture(autouse=True)
def no_earlier_checks(monkeypatch):
    monkeypatch.setattr(descent, "_checks", Recent(4))
    monkeypatch.setattr(rows, "_runners", Recent(4))


class Scaled(mn.Module):
    def __init__(self):
        self.net, self.scale = mn.MLP(2, [3, 1], "tanh", seed=0), 1.0

    def __call__(self, x):
        return self.net(x) * self.scale


def train(model, **options):
    history = fit(model, X, Y, **{"optimizer": "adam", "epochs": 3} | options).history
    return [*history["loss"], *weights(model)]


USES = {
    "fit": train,
    "predict": lambda model, **options: mn.predict(model, X, **options),
    "evaluate": lambda model, **options: mn.evaluate(model, X, Y, loss="mae", **options),
}


def caught(use):
    with pytest.warns(UserWarning, match="disagreed") as said:
        result = use()
    assert len(said) == 1 and said[0].filename == __file__
    return result


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_broken_guard_is_caught(use, monkeypatch):
    model, twin = Scaled(), Scaled()
    use(model), use(twin, compiled=False)
    monkeypatch.setattr(Trace, "holds", lambda self: True)
    model.scale = twin.scale = 2.0
    np.testing.assert_allclose(caught(lambda: use(model)), use(twin, compiled=False), 1e-9)
    np.testing.assert_allclose(use(model), use(twin, compiled=False), 1e-9)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_broken_kernel_is_caught(use, monkeypatch):
    """The graph says one function, and the machine code computes another."""
    real = lowering.Lowering.add

    def odd(z):
        return mn.sin(z * 1.23456)  # no other test has this graph, whose plan stays in a cache

    def add(self, *args, **options):
        result = real(self, *args, **options)
        nodes = self.program.nodes
        nodes[:] = [(ops.cos, *n[1:]) if n[0] is ops.sin else n for n in nodes]
        return result

    expected = use(mn.MLP(2, [3, 1], odd, seed=0), compiled=False)
    monkeypatch.setattr(lowering.Lowering, "add", add)
    found = caught(lambda: use(mn.MLP(2, [3, 1], odd, seed=0)))
    np.testing.assert_allclose(found, expected, 1e-9)


@pytest.mark.parametrize("part", ["weights", "averages", "clocks"])
def test_each_part_of_the_update_is_judged(part, monkeypatch):
    def result(self, real=Trainer.result):
        state, shared = real(self)
        state[{"weights": 0, "averages": 2, "clocks": slice(0)}[part]] *= 1.0001
        return state, [x * (1.0001 if part == "clocks" else 1) for x in shared]

    monkeypatch.setattr(Trainer, "result", result)
    assert caught(lambda: train(Scaled())) == train(Scaled(), compiled=False)


def test_a_fault_that_comes_late_is_caught_and_checks_grow_rare(monkeypatch):
    model, calls = Scaled(), 0
    monkeypatch.setattr(rows, "_agree", checks := Mock(wraps=rows._agree))
    for _ in range(500):
        mn.predict(model, X[:1])
    assert 3 <= checks.call_count < 50
    monkeypatch.setattr(Trace, "holds", lambda self: True)
    model.scale = 0.0
    with pytest.warns(UserWarning, match="disagreed"):
        while mn.predict(model, X).any() and (calls := calls + 1) < 10**6:
            pass


def test_a_long_fit_is_checked_again(monkeypatch):
    model = Scaled()
    monkeypatch.setattr(Trace, "holds", lambda self: True)

    def meddle(epoch, logs):
        model.scale = 2.0
        return bool(said)

    with warnings.catch_warnings(record=True, action="always") as said:
        fit(
            model,
            np.tile(X, (200, 1)),
            np.tile(Y, 200),
            optimizer="sgd",
            epochs=10**5,
            callbacks=meddle,
        )
    assert len(said) == 1 and "disagreed" in str(said[0].message)


@pytest.mark.parametrize("seed", range(5))
def test_rounding_at_a_minimum_is_no_mismatch(seed):
    """There the gradient is all rounding error, and Adam makes a whole step of it."""
    data, model = (
        np.random.default_rng(seed).normal(size=(16, 9)) * 1e4,
        mn.Neuron(9, False, seed=1),
    )
    fit(model, data, data @ weights(model)[:9], optimizer=mn.optimizers.Adam(0.1))


def test_under_a_debugger_the_users_code_runs_as_python(monkeypatch):
    lines = []

    def debugger(frame, event, argument):
        lines.extend([event] * (frame.f_code is Scaled.__call__.__code__))

    monkeypatch.setattr(rows, "Mapper", compiles := Mock(wraps=Mapper))
    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        for use in USES.values():
            use(Scaled())
            assert len(lines) >= len(X) and not compiles.called
            lines.clear()
        mn.predict(mn.MLP(2, [1]), X)  # it has no line of the user's to stop at
    finally:
        sys.settrace(before)
    assert compiles.called


def test_tracing_stops_once_it_does_not_pay(monkeypatch):
    monkeypatch.setattr(rows, "_SPARE_SECONDS", 0.01)
    monkeypatch.setattr(rows, "Mapper", compiles := Mock(wraps=Mapper))
    for k in range(300):
        assert mn.predict(lambda x: x[0] + 1, [k]).item() == k + 1
    assert 2 <= compiles.call_count < 100


def test_evaluate_keeps_its_machine_code(monkeypatch):
    monkeypatch.setattr(rows, "Mapper", compiles := Mock(wraps=Mapper))
    model = Scaled()
    for loss, power in ("mse", 2), ("mse", 2), ("mae", 1):
        model.net.layers[1].neurons[0].b.data += 1
        misses = abs(mn.predict(model, X, compiled=False).ravel() - Y)
        assert mn.evaluate(model, X, Y, loss=loss) == pytest.approx((misses**power).mean())
    assert compiles.call_count == 2


def test_functions_with_the_same_code_keep_their_own_machine_code(monkeypatch):
    """Another thread may come between one call's trace and its run."""

    def scaled(k):
        return lambda x: k * x[0]

    def run(self, *args, real=rows.Runner.run):
        monkeypatch.setattr(rows.Runner, "run", real)
        assert mn.predict(scaled(3), [1]).item() == 3
        return real(self, *args)

    monkeypatch.setattr(rows.Runner, "run", run)
    assert mn.predict(scaled(2), [1]).item() == 2


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_without_llvm_it_runs_as_python(use, monkeypatch):
    monkeypatch.setattr(machine, "host", Mock(side_effect=machine.NoCompiler("No llvmlite.")))
    with pytest.warns(UserWarning, match="No llvmlite.*plain Values") as said:
        np.testing.assert_array_equal(use(Scaled()), use(Scaled(), compiled=False))
    assert len(said) == 1
