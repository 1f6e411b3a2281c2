"""Machine code on this system: linking, threads, and an llvmlite that does not work."""

import copy
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.compiler.runtime import objects, threads


def python(code, *paths):
    path = os.pathsep.join([*map(str, paths), *sys.path])
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


FAR_APART = """
import ctypes, math, mmap, micrograd_nn as mn
mn.jit(mn.exp)(1.0)
# Leave free only single pages that lie 3 GB apart, for code and constants to fall into.
gap, libc = 3 << 30, ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
def reserve(size):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_size_t(0))
start = reserve(40 * gap)
for hole in range(start, start + 40 * gap, gap):
    libc.munmap(ctypes.c_size_t(hole), ctypes.c_size_t(mmap.PAGESIZE))
for _ in range(100_000):
    if start <= reserve(mmap.PAGESIZE) < start + 40 * gap:
        break
for n in range(1, 10):
    f = mn.jit(lambda x: sum(mn.log(x + k) for k in range(n)))
    assert math.isclose(f(2.0), math.lgamma(n + 2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts a mapping")
def test_compiling_among_arrays_of_gigabytes_does_not_abort():
    python(FAR_APART)


INTERRUPTED = """
import gc, llvmlite.binding as llvm, micrograd_nn as mn
mn.jit(mn.exp)(1.0)
parse = llvm.parse_assembly
def interrupted(*args):
    module = parse(*args)
    raise KeyboardInterrupt
for n in range(1, 10):
    f = mn.jit(lambda x: sum(x * k for k in range(n + 1)))
    llvm.parse_assembly = interrupted
    try:
        f(2.0)
    except KeyboardInterrupt:
        print("interrupted")
    llvm.parse_assembly = parse
    gc.collect()
    assert [f(2.0) for _ in range(5)] == [n * (n + 1)] * 5
"""


def test_ctrl_c_while_llvm_parses_does_not_crash():
    assert "interrupted" in python(INTERRUPTED)


def test_without_a_gil_slots_are_reached_by_name(monkeypatch):
    monkeypatch.setattr(objects, "HAS_GIL", False)
    monkeypatch.setattr(objects, "_bound", lambda *_: pytest.fail("it used machine code"))
    v, w, numbers = mn.Value(1.0), mn.Value(2.0), np.full(4, 9.0)
    objects.slot_reader([v, w], [w], numbers)()
    assert numbers.tolist() == [1, 2, 0, 9]
    objects.slot_writer([w], [v], numbers)()
    assert (v.data, v.grad, w.data, w.grad) == (1, 2, 1, 0)


EVERY_WAY_IN = """
import warnings, micrograd_nn as mn
model = mn.Neuron(1, False, seed=0)
jobs = [
    lambda: list(map(mn.jit(mn.grad(lambda x: x**3)), [2.0, 1.0])) == [12, 3],
    lambda: mn.predict(lambda x: 2 * x[0], [1.0] * 5000).sum() == 10_000,
    lambda: mn.fit(model, [1, 2] * 500, [2, 4] * 500, loss="mse", optimizer="sgd", epochs=2,
                   validation_split=0.5, verbose=False).history["val_loss"][-1] < 0.5,
]
for job in jobs:
    with warnings.catch_warnings(record=True, action="always") as heard:
        assert job()
    assert len(heard) == 1, heard
    print(heard[0].message)
"""
BROKEN = {
    "No module named": "raise ModuleNotFoundError('No module named llvmlite')",
    "Could not load": "raise OSError('Could not load shared object file')",
    "older than 0.44": "llvm_version_info = (14, 0, 6)",
    "has no attribute": "llvm_version_info = (99, 0, 0)",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_any_llvmlite_that_cannot_compile_gives_one_message_and_right_results(cause, tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "__init__.py").touch()
    (tmp_path / "llvmlite" / "binding.py").write_text(BROKEN[cause])
    messages = python(EVERY_WAY_IN, tmp_path).splitlines()
    assert len(messages) == 3
    assert all("working llvmlite" in message and cause in message for message in messages)


def test_heavy_steps_start_threads_on_any_system(monkeypatch):
    if threads.count() == 1:
        pytest.skip("only one core may be used")
    threads.team.dismiss()
    monkeypatch.setattr(threads.team, "_until", 0.0)
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(self), start(self)))
    model, X = mn.Layer(150, 150, False, seed=0), np.random.default_rng(0).random((500, 150))
    W = np.array([p.data for p in model.parameters()]).reshape(150, 151)
    np.testing.assert_allclose(mn.predict(model, X), X @ W[:, :-1].T + W[:, -1], atol=1e-12)
    assert started


class Gains(mn.Module):
    """Its sums are found in another order once the chain rule is zero_safe against 0 * inf."""

    def __init__(self):
        self.first, self.second = mn.Layer(4, 4, "relu", seed=0), mn.Layer(4, 4, "tanh", seed=1)
        self.gains, self.last = [mn.Value(k) for k in (1, 2, 3, 4)], mn.Neuron(8, False, seed=2)

    def __call__(self, x):
        h = [v * a * b for v, a, b in zip(x, self.first(x), self.second(x), strict=True)]
        return self.last([(v - x[0]) * g for v, g in zip(h, self.gains, strict=True)] + h)


@pytest.mark.parametrize("optimizer", [mn.optimizers.SGD(1e-9), mn.optimizers.Adam(1e-3)])
def test_a_model_keeps_its_weights_when_the_zero_safe_plan_takes_over(optimizer):
    def loss(t, p):
        return mn.sqrt(mn.relu(abs(t - p) - 0.5))

    X, ends = np.random.default_rng(0).normal(size=(32, 4)), []
    for compiled in False, True:
        model, options = Gains(), {"optimizer": copy.deepcopy(optimizer), "compiled": compiled}
        mn.fit(model, X, X[:, 0], loss=loss, epochs=20, seed=0, verbose=False, **options)
        ends.append([p.data for p in model.parameters()])
        np.testing.assert_allclose([g.data for g in model.gains], [1, 2, 3, 4], atol=0.1)
    np.testing.assert_allclose(*ends, rtol=1e-7, atol=1e-12)
