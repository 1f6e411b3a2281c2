"""Each way in ends in one plan, whose heavy steps are shared among threads."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.compiler import row_pass
from micrograd_nn.compiler.runtime import plan, threads, workspace

RNG = np.random.default_rng(0)


@pytest.fixture
def native_calls(monkeypatch):
    """Each call of machine code by a Workspace that is made from here on."""
    calls, real = [], workspace.Workspace._native

    def counted(self, steps):
        run = real(self, steps)
        return lambda: calls.append(steps) or run()

    monkeypatch.setattr(workspace.Workspace, "_native", counted)
    return calls


@pytest.fixture
def all_shared(monkeypatch, plans):
    monkeypatch.setattr(plan, "HEAVY", 1)
    monkeypatch.setattr(threads, "count", lambda: 3)
    monkeypatch.setattr(threads.team, "_until", 0.0)
    yield
    assert any(step.kernel[0].__name__ == "share" for made in plans for step in made.steps)


def with_two_passes():
    model, optimizer = mn.MLP(3, [40, 30, 1], seed=0), mn.optimizers.Adam()

    def step(X):
        mean = mn.vmap(model)(X).mean()
        model.zero_grad()
        mn.vmap(lambda x: (model(x) - mean.data) ** 2)(X).mean().backward()
        optimizer.step(model.parameters())

    return step, RNG.normal(size=(50, 3)), {"tiles", "_update"}


def with_whole_arrays():
    W = mn.array(RNG.normal(size=(40, 30)))

    def step(X):
        (loss := np.mean(np.tanh(X @ W) ** 2)).backward()
        W.data -= 0.1 * W.grad
        return loss.data

    return step, RNG.normal(size=(50, 40)), {"product", "fused"}


@pytest.mark.parametrize("make", [with_two_passes, with_whole_arrays])
def test_a_step_is_one_call_of_machine_code(make, native_calls):
    step, X, kernels = make()
    mn.jit(step)(X)
    (steps,) = native_calls
    assert kernels <= {step.kernel[0].__name__ for step in steps}


@pytest.mark.parametrize("shape", [(70, 9, 5), (5, 30, 131), (37, 3, 37), (300, 7, 1), (1, 40, 67)])
def test_products_and_loops_in_parts(shape, host, all_shared):
    def f(A, B):
        return np.tanh(A @ B) * 2, A.T + np.arange(len(A)), (B.T @ A.T).sum(axis=0)

    A, B = RNG.normal(size=shape[:2]) / 3, RNG.normal(size=shape[1:])
    padding = np.ones(1000)  # so that the arrays stay whole
    for found, expected in zip(mn.jit(lambda A, B, _: f(A, B))(A, B, padding[None]), f(A, B)):  # noqa: B905
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_nan_in_any_part_leaves_the_call_to_python(all_shared, plain_runs):
    f, X = mn.jit(lambda X: np.log(X)), np.ones((50, 50))
    assert not f(X).any() and not plain_runs
    for row in 0, 25, 49:
        (bad := X.copy())[row, 3] = -1
        assert np.argwhere(np.isnan(f(bad))).tolist() == [[row, 3]]
    assert len(plain_runs) == 3


def test_callers_on_several_threads_get_their_own_results(all_shared):
    f, B = mn.jit(lambda A, B: np.tanh(A @ B)), RNG.normal(size=(60, 60)) / 8
    tables = list(RNG.normal(size=(300, 60, 60)))
    f(B, B)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda A: f(A, B), tables))
    np.testing.assert_allclose(found, np.tanh(np.array(tables) @ B), atol=1e-12)


def test_helpers_stay_for_the_next_call_and_then_leave(all_shared, monkeypatch):
    monkeypatch.setattr(threads, "_TELLING", np.inf)
    f, A = mn.jit(lambda A: A @ A), np.eye(60)
    f(A)
    helpers = set()
    for _ in range(100):
        f(A)
        helpers.update(threads.team._helpers)
    assert 2 <= len(helpers) < 100
    for helper in helpers:
        helper.join(60)
        assert not helper.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")  # other tests leave threads of other libraries
def test_a_forked_child_can_go_on(all_shared):
    f, A = mn.jit(lambda A: A @ A), 2 * np.eye(60)
    f(A)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int(f(A)[0, 0])))
    child.start()
    child.join(60)
    assert child.exitcode == 4


def test_ctrl_c_is_heard_during_a_long_pass(monkeypatch):
    monkeypatch.setattr(row_pass, "_ROUND", 1_000_000)
    endless = np.broadcast_to(0.5, (10**12, 1))
    made = plan.Plan()
    program = mn.compiler.Mapper(lambda x: [mn.sin(x[0])], endless[:2]).trace.program
    over_rows = row_pass.RowPass(made, program, tables=1, summed=1, zero_safe=True)
    made.compile()
    over_rows.give(space := workspace.Workspace(made), [endless])
    (timer := threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])).start()
    with pytest.raises(KeyboardInterrupt):
        space.run()
    timer.join()
    assert space.work[over_rows.sums] > 0
