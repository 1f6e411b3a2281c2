import math

import pytest

from micrograd_nn.compiler.cache import Recent
from micrograd_nn.compiler.frontend import budget, checks, dispatch, plain, tracer, vmap
from micrograd_nn.compiler.runtime import plan


@pytest.fixture(autouse=True)
def no_budget(monkeypatch):
    """What is compiled must not depend on how busy the machine is."""
    monkeypatch.setattr(budget, "ALLOWANCE", math.inf)


@pytest.fixture(autouse=True)
def no_spot_checks(monkeypatch, request):
    """Every result comes from machine code, unless the call is unusual."""
    if "spot_checks" not in request.fixturenames:
        monkeypatch.setattr(checks.SpotChecks, "is_due", lambda _: False)
        monkeypatch.setattr(dispatch.Dispatcher, "_agrees_on_a_few_rows", lambda *_: True)


@pytest.fixture(autouse=True)
def small_maps_go_by_rows(monkeypatch):
    monkeypatch.setattr(vmap, "_WORTH_A_PASS", 0)


@pytest.fixture
def spot_checks():
    """Ask for this to leave them on."""


@pytest.fixture
def plans(monkeypatch):
    """Every plan that is compiled from here on. None of the earlier ones is used again."""
    found, real = [], plan.Plan.compile
    monkeypatch.setattr(plan, "_recent", Recent(16))
    monkeypatch.setattr(plan.Plan, "compile", lambda self: found.append(self) or real(self))
    return found


@pytest.fixture
def traces(monkeypatch):
    """Every call that `jit` traces from here on."""
    found, real = [], tracer.Tracer.trace
    monkeypatch.setattr(tracer.Tracer, "trace", lambda self: found.append(self) or real(self))
    return found


@pytest.fixture
def plain_runs(monkeypatch):
    """Every call that `jit` runs as plain Python from here on."""
    found, real = [], plain.Plain.__call__
    monkeypatch.setattr(plain.Plain, "__call__", lambda *args: found.append(args) or real(*args))
    return found
