"""A second trace of a function goes unfollowed only if the first took every line within reach."""

import logging

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.compiler.frontend import budget
from micrograd_nn.compiler.frontend.guards.monitor import Monitor

SOURCES = {
    "straight": "def f(x): return helper(x)",
    "a branch": "def f(x):\n if len(x) < 3: return x.sum()\n return x.sum() * scale",
    "a function not yet called": "def f(x): return x.sum() if len(x) < 3 else helper(x)",
    "a closure not yet called": "def f(x): return x.sum() if len(x) < 3 else closure(x) * 0.5",
    "a logger": "def f(x):\n len(x) > 2 and log.debug('long')\n return helper(x)",
    "a computed name": "def f(x): return helper(getattr(x, 'T'))",
}
SHARED = """
def helper(x): return sum(v * scale for v in x)
closure = (lambda times: lambda x: times[0] * sum(x))(factors)
"""


@pytest.mark.parametrize("name", SOURCES)
def test_what_a_new_length_reads_is_guarded(name, monkeypatch):
    monitors, take_back = [], Monitor.take_back
    monkeypatch.setattr(
        Monitor, "take_back", lambda m, **k: monitors.append(m) or take_back(m, **k)
    )
    names = {"scale": 2.0, "factors": [4.0], "log": logging.getLogger("quiet")}
    exec(compile(SHARED + SOURCES[name], "program.py", "exec"), names)
    f = mn.jit(names["f"])
    f(np.ones(2))
    assert [f(np.ones(3)) for _ in range(8)] == [6] * 8
    assert [x._has_let_go for x in monitors] == [False, name == "straight"]
    names["scale"], names["factors"][0] = 3.0, 6.0
    assert f(np.ones(3)) == 9


def test_a_slow_trace_waits_for_a_signature_that_comes_back(monkeypatch):
    monkeypatch.setattr(budget, "ALLOWANCE", 0.5)
    own = budget.Budget()
    own.traced(1.0, succeeded=True)
    own.save(10.0, is_first=True)
    allowed = []
    for own.signature in 1, 2, 1, 3, 1:
        allowed.append(own.allows())
        own.interpreted(0.11)
    assert allowed == [False, False, False, False, True]
