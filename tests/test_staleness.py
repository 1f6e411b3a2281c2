"""Compiled code gives what the Python gives, whatever has changed since it was traced."""

import array
import sys
from collections import ChainMap, UserDict
from functools import lru_cache
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from models import weights
from sklearn.preprocessing import StandardScaler

import micrograd_nn as mn


class Settings(dict):
    k = 1.0

    def gain(self):
        return self.k


def with_mask():
    w = mn.Value(1.0)
    w.mask = [1.0]
    return w


def frame():
    return pd.DataFrame({"a": [1.0], "b": [2.0], "note": ["text"]})


def subclass():
    return type("Child", (Settings,), {"__module__": __name__})()


def wrapped(wrap):
    box = [1.0]
    return box, wrap(lambda x: x * box[0])


def put(key, x):
    return lambda owner: owner.__setitem__(key, x)


def assign(name, x):
    return lambda owner: setattr(owner, name, x)


CASES = {  # an object, how a function reads it, and a change to it
    "a Value's attribute": (with_mask, lambda w: w.mask[0], lambda w: w.mask.insert(0, 2.0)),
    "a Value's grad": (with_mask, lambda w: w.grad, assign("grad", 2.0)),
    "a dict's attribute": (Settings, lambda s: s.gain(), assign("k", 2.0)),
    "a new method": (subclass, lambda s: s.gain(), lambda s: setattr(type(s), "gain", lambda _: 2)),
    "reloaded code": (lambda: lambda: 1, lambda f: f(), assign("__code__", (lambda: 2).__code__)),
    "columns": (frame, lambda df: df["a"].sum(), assign("columns", ["b", "a", "note"])),
    "a mask": (lambda: np.ma.array([1.0, 2.0]), lambda a: a.sum(), put(0, np.ma.masked)),
    "array": (lambda: array.array("d", [1]), lambda a: a[0], put(0, 2)),
    "UserDict": (lambda: UserDict(k=1), lambda d: d["k"], put("k", 2)),
    "ChainMap": (lambda: ChainMap({}, {"k": 1}), lambda d: d["k"], put("k", 2)),
    "a scaler": (
        lambda: StandardScaler().fit([[0], [2]]),
        lambda s: s.mean_[0],
        lambda s: s.fit([[0], [4]]),
    ),
    **{
        name: (lambda wrap=wrap: wrapped(wrap), lambda p: p[1](1.0), lambda p: p[0].insert(0, 2.0))
        for name, wrap in [
            ("vectorize", np.vectorize),
            ("frompyfunc", lambda f: np.frompyfunc(f, 1, 1)),
            ("lru_cache", lru_cache(0)),
        ]
    },
}


@pytest.mark.parametrize("make, read, change", CASES.values(), ids=CASES)
def test_a_change_traces_again_and_nothing_else_does(make, read, change):
    item, traces = make(), 0

    def f(x):
        nonlocal traces
        traces += 1
        return x * read(item)

    compiled = mn.jit(f)
    before, seen = compiled(3.0), traces
    assert (compiled(3.0), traces) == (before, seen)
    change(item)
    assert compiled(3.0) == f(3.0) != before


def test_a_module_imported_inside_the_function(monkeypatch):
    monkeypatch.setitem(sys.modules, "own_settings", module := ModuleType("own_settings"))

    def f(x):
        import own_settings

        return x * own_settings.k

    compiled = mn.jit(f)
    for module.k in 2.0, 3.0:
        assert compiled(1.0) == module.k


@pytest.mark.parametrize(
    "f, argument",
    [
        (lambda a: a.sum(), np.ma.array([1.0, 2, 400], mask=[0, 0, 1])),
        (lambda s: s[0], pd.Series([1.0, 4.0]).sort_values(ascending=False)),
        (lambda df: df["b"].iloc[0], frame()),
        (lambda flag: 2 if flag is True else 1, True),
        (lambda n: {1: 5.0}.get(n, 0.0), 1),
        (lambda indices: [3.0, 4.0][indices[0]], [1]),
    ],
)
def test_an_argument_means_what_it_does_in_python(f, argument):
    assert mn.jit(lambda x, argument: x * f(argument))(2.0, argument) == 2 * f(argument)


@pytest.mark.parametrize("f", [lambda a, b: mn.where(a == b, 1, 0), lambda a, b: a in {b, 3}])
def test_matching_by_identity_is_refused(f):
    with pytest.raises(mn.TraceError, match="identity.*a - b == 0"):
        mn.jit(f)(3.0, 3.0)


def test_a_rule_that_compares_with_its_output():
    larger = mn.primitive("larger", max, lambda out, a, b: (1.0 * (out == a), 1.0 * (out == b)))
    slope = mn.jit(mn.grad(lambda p: larger(*p)))
    assert (slope([1.0, 2.0]).tolist(), slope([2.0, 1.0]).tolist()) == ([0, 1], [1, 0])
    assert mn.grad(lambda x: larger(x, 1))(mn.Value(2)).data == 1


def test_a_counter_that_has_a_say_is_state():
    class WarmUp(mn.Module):
        def __init__(self):
            self.calls = 0

        def __call__(self, x):
            self.calls += 1
            return x[0] * (0.1 if self.calls < 20 else 1)

    with pytest.warns(UserWarning, match="keeps state"):
        assert mn.predict(WarmUp(), np.ones(40))[[0, -1], 0].tolist() == [0.1, 1]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_derivative_at_a_plain_number_still_trains(compiled):
    class Boundary(mn.Module):
        w = mn.Value(1.0)

        def __call__(self, x):
            return mn.grad(lambda t: self.w * t)(0.0)

    options = {"optimizer": mn.optimizers.SGD(0.5), "verbose": False, "compiled": compiled}
    mn.fit(Boundary(), [0], [3], loss="mse", **options)
    assert weights(Boundary()) == [3]
