"""Real runs judge the machine code, and trying to compile never costs much."""

import bdb
import importlib
import io
import pdb
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize

import micrograd_nn as mn
from micrograd_nn.compiler.frontend import budget, checks, lowering, plain
from micrograd_nn.compiler.frontend.guards.guard import Guard
from micrograd_nn.compiler.llvm import machine

pytestmark = pytest.mark.usefixtures("spot_checks")


@pytest.fixture
def wrong_tanh(monkeypatch):
    """A kernel broken on purpose: tanh is compiled as sin."""
    real = lowering.Program.append
    swap = {mn.ops.tanh: mn.ops.sin}
    monkeypatch.setattr(
        lowering.Program, "append", lambda self, op, *args: real(self, swap.get(op, op), *args)
    )


def test_a_broken_kernel_is_caught_at_the_first_call(wrong_tanh):
    w = mn.Value(1.0)

    @mn.jit
    def step(k):
        w.data = mn.tanh(w.data + 0 * (k + 1))

    with pytest.warns(UserWarning, match="disagreed") as heard:
        for k in range(3):
            step(k)
    assert w.data == pytest.approx(np.tanh(np.tanh(np.tanh(1)))) and len(heard) == 1


def test_where_a_plain_run_would_be_too_slow_a_few_rows_are_checked(wrong_tanh, monkeypatch):
    sizes = []

    def run(self, arguments):
        sizes.append(len(X := arguments[0][0]))
        return np.tanh(X).sum()

    monkeypatch.setattr(plain.Plain, "__call__", run)
    with pytest.warns(UserWarning, match="disagreed"):
        total = mn.jit(lambda X: mn.vmap(mn.tanh)(X).sum())(np.ones(10**6))
    assert total == pytest.approx(np.tanh(1) * 10**6) and sizes[0] < 20


def test_a_broken_guard_is_caught_by_a_later_spot_check(monkeypatch):
    monkeypatch.setattr(Guard, "holds", lambda _: True)
    gain = [1.0]
    f = mn.jit(lambda x: gain[0] * x)
    assert {f(1.0) for _ in range(1000)} == {1}
    gain[0] = 2.0
    with pytest.warns(UserWarning, match="disagreed"):
        assert any(f(1.0) == 2 for _ in range(10**6))
    assert {f(1.0) for _ in range(100)} == {2}


def test_spot_checks_keep_to_their_share_and_grow_rarer():
    schedule, checked = checks.SpotChecks(), []
    for call in range(100_000):
        if schedule.is_due():
            schedule.record(1e-3)
            checked.append(call)
        else:
            schedule.saved += 1e-5
    gaps = np.diff(checked[checks.FIRST_CHECKS - 1 :])
    assert checked[:3] == [0, 1, 2] and (np.diff(gaps) > 0).all() and gaps[0] >= 2000


def test_chaos_is_no_mismatch():
    def logistic_map(x):
        for _ in range(200):
            x = 3.9 * x - 3.9 * x * x
        return x

    assert 0 < mn.jit(logistic_map)(0.3) < 1


@pytest.mark.parametrize(
    "f, arguments",
    [
        (lambda a, b: [a, b], (1, 2)),
        (lambda a, b: [a, b, a + b, a / b], (1, 2)),
        (lambda x: (np.argmax(x), x.sum(), x[0] > 0, x > 0), (np.array([1.0, 3.0]),)),
        (lambda x: {"twice": 2 * x}, (np.ones(2, np.float32),)),
        (lambda x: (x + 1, x / 2), (np.ones(2000, np.int32),)),
        (lambda x: max(range(3), key=lambda i: x[i]), ([1.0, 3.0, 2.0],)),
    ],
)
def test_results_have_the_types_that_python_gives(f, arguments, plain_runs):
    compiled = mn.jit(f)
    results = [repr(compiled(*arguments)) for _ in range(6)]
    assert set(results) == {repr(f(*arguments))} and len(plain_runs) < 6


def test_a_value_comes_back_with_its_data_and_still_suits_scipy():
    target = mn.Value(3.0)
    loss = mn.jit(lambda x: ((x - target) ** 2, mn.array([x]) * target))
    for _ in range(5):
        error, products = loss(1.0)
        assert error == error.data == ((error + error) / 2).data == 4 and products.data == [3]
    with pytest.raises(AttributeError, match="keeps no graph"):
        error.backward()
    f = mn.jit(mn.value_and_grad(lambda x: (x[0] - target) ** 2))
    assert minimize(f, [0.0], jac=True).x == pytest.approx([3])


def test_a_function_may_call_the_methods_of_a_value_on_its_argument():
    f = mn.jit(lambda x: x.relu())
    assert [f(x) for x in (1.0, -1.0, 2.0, -2.0, 3.0)] == [1, 0, 2, 0, 3]


def test_a_jitted_function_inside_another_keeps_its_gradient():
    w = mn.Value(2.0)
    inner = mn.jit(lambda x: w * x)
    step = mn.jit(lambda x: (inner(x) ** 2).backward())
    for _ in range(5):
        step(1.0)
    assert w.grad == 20


def test_new_constants_are_not_compiled_beyond_the_budget(monkeypatch, traces):
    monkeypatch.setattr(budget, "ALLOWANCE", 1e-9)
    items = list(range(1000))
    f = mn.jit(lambda i, x: items[i] * x)
    with pytest.warns(UserWarning, match=r"items\[i\].*mn.take") as heard:
        assert [f(i, 2.0) for i in items] == [2 * i for i in items]
    assert len(traces) < 100 and len(heard) == 1


def test_shapes_that_keep_changing_are_named(monkeypatch):
    monkeypatch.setattr(budget, "ALLOWANCE", 1e-9)
    f = mn.jit(lambda x: x.sum())
    with pytest.warns(UserWarning, match="keep changing in shape"):
        assert [f(np.ones(n)) for n in range(1, 200)] == list(range(1, 200))


def test_what_is_unguarded_is_rarely_traced_and_has_its_effect_once(traces):
    file = io.StringIO()
    f = mn.jit(lambda x: file.write("a") * x)
    with pytest.warns(UserWarning, match="plain Python"):
        assert [f(2.0) for _ in range(1000)] == [2] * 1000
    assert file.getvalue() == "a" * 1000 and len(traces) < 12


def test_without_a_compiler_nothing_is_traced(monkeypatch, traces):
    def missing():
        raise machine.NoCompiler("llvmlite is not installed.")

    monkeypatch.setattr(machine, "host", missing)
    with pytest.warns(UserWarning, match="llvmlite"):
        assert mn.jit(lambda x: 2 * x)(1.0) == 2 and not traces


def test_a_step_in_an_installed_package_compiles(tmp_path, monkeypatch, plain_runs):
    (package := tmp_path / "site-packages" / "course").mkdir(parents=True)
    (package / "helpers.py").write_text("GAIN = [2.0]\ndef scaled(x):\n    return GAIN[0] * x\n")
    (package / "__init__.py").write_text("from . import helpers\nf = lambda x: helpers.scaled(x)\n")
    monkeypatch.syspath_prepend(package.parent)
    course = importlib.import_module("course")
    f = mn.jit(course.f)
    assert f(1.0) == 2
    course.helpers.GAIN[0] = 3.0
    assert {f(1.0) for _ in range(20)} == {3} and len(plain_runs) < 10


class Recorder(bdb.Bdb):
    def user_line(self, frame):
        if self.break_here(frame):
            self.seen.append(repr(frame.f_locals["x"]))
        self.set_continue()


def doubled(x):
    y = 2 * x
    return y


def test_a_breakpoint_fires_on_every_call_and_shows_plain_numbers():
    f, debugger, before = mn.jit(doubled), Recorder(), sys.gettrace()
    debugger.seen = []
    for _ in range(20):
        f(0.0)
    debugger.set_break(debugger.canonic(__file__), doubled.__code__.co_firstlineno + 1)
    try:
        debugger.runcall(lambda: [f(1.0), f(2.0)])
    finally:
        debugger.clear_all_breaks()
        sys.settrace(before)
    assert debugger.seen == ["1.0", "2.0"]


def test_a_first_call_at_a_debuggers_prompt_leaves_no_stale_code():
    gain, output, before = [1.0], io.StringIO(), sys.gettrace()
    f = mn.jit(lambda x: gain[0] * x)
    debugger = pdb.Pdb(stdin=io.StringIO("p f(21.0)\nc\n"), stdout=output, nosigint=True)
    try:
        debugger.run("pass", {"f": f})
    finally:
        sys.settrace(before)
    gain[0] = 2.0
    assert "21.0" in output.getvalue() and f(21.0) == 42


COVERED = """
import micrograd_nn as mn
def work():
    w = mn.Value(1.0)
    mn.fit(mn.Neuron(1), [1, 2], [1, 2], loss="mse", optimizer="sgd", verbose=False)
    after_fit = mn.predict(lambda x: 2 * x[0], range(50))
    mn.jit(lambda x: mn.vmap(lambda v: v * w)(x).sum().backward())([1.0, 2.0])
    return after_fit
work()
print("done")
"""


def test_coverage_loses_no_line(tmp_path):
    (tmp_path / "script.py").write_text(COVERED)
    for command in "run script.py", "report --fail-under=100 --include=script.py":
        arguments = [sys.executable, "-m", "coverage", *command.split()]
        run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0 and not run.stderr, run.stdout + run.stderr
