"""Compiled code gives what the Python gives, whatever has changed since it was traced."""

import array
import itertools
import logging
import os
import random
import sys
import time
import warnings
from collections import ChainMap, Counter, OrderedDict, UserDict, deque
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.widgets import Slider
from sklearn.preprocessing import StandardScaler
from support.models import weights

import micrograd_nn as mn
from micrograd_nn.compiler.frontend.guards.reach import Reach

GAIN = 1.0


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


def environment():
    os.environ["MICROGRAD_GAIN"] = "1"
    return lambda: float(os.environ["MICROGRAD_GAIN"])


def config():
    parser = ConfigParser()
    parser.read_dict({"model": {"gain": "1"}})
    return parser


def in_file():
    path = Path("gain.txt")
    path.write_text("1")
    return path


def set_gain(_):
    globals()["GAIN"] += 1


class Helper:
    def __init__(self):
        self.gain = GAIN


@dataclass(slots=True)
class Slotted:
    gain: float = 1.0

    @property
    def twice(self):
        return 2 * self.gain


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Options(UserDict):
    pass


@dataclass
class Pair:
    a: float = 1.0


class Plain:
    a = 1.0


def matched(item):
    match item:
        case Plain(a=a):
            return a


CASES |= {
    "astuple": (Pair, lambda pair: astuple(pair)[0], assign("a", 2.0)),
    "a class": (Plain, lambda p: p.a, assign("__class__", type("Other", (), {"a": 2.0}))),
    "a pattern": (Plain, matched, assign("a", 2.0)),
    "a subclass of UserDict": (lambda: Options(k=1), lambda d: d["k"], put("k", 2)),
    "items as attributes": (lambda: Attributes(k=1), lambda d: d.k, put("k", 2)),
    "a global in __init__": (lambda: Helper, lambda kind: kind().gain, set_gain),
    "a learning rate": (mn.optimizers.SGD, lambda o: o.learning_rate, assign("learning_rate", 2)),
    "slots": (Slotted, lambda s: s.twice, assign("gain", 2.0)),
    "a series": (lambda: pd.Series([1.0, 2]), lambda s: s.std(), put(0, 5.0)),
    "a format": (Slotted, lambda s: float("{0.gain}".format(s)), assign("gain", 2.0)),  # noqa: UP030, UP032
    "a computed attribute": (Slotted, lambda s: getattr(s, "GAIN".lower()), assign("gain", 2.0)),
    "a set": (lambda: {1}, len, lambda s: s.add(2)),
    "an array's type": (lambda: np.ones(1), lambda a: int(a[0] > 1), assign("dtype", np.int64)),
    "Values in an array": (lambda: np.array([with_mask()]), lambda a: a[0], put(0, mn.Value(2))),
    "a default": (lambda: lambda k=1: k, lambda f: f(), assign("__defaults__", (2,))),
}
UNVOUCHED = {
    "the environment": (
        environment,
        lambda f: f(),
        lambda _: os.environ.update(MICROGRAD_GAIN="2"),
    ),
    "a ConfigParser": (config, lambda c: c.getfloat("model", "gain"), put("model", {"gain": "2"})),
    "a file": (in_file, lambda path: float(path.read_text()), lambda path: path.write_text("2")),
    "an array in a file": (in_file, lambda _: np.loadtxt("gain.txt"), lambda p: p.write_text("2")),
    "a widget": (
        lambda: Slider(Figure().gca(), "", 0, 5, valinit=1),
        lambda w: w.val,
        assign("val", 2),
    ),
    "a computed global": (lambda: "GAIN", lambda name: globals()[name], set_gain),
    "a scaler": CASES.pop("a scaler"),
}


@pytest.mark.filterwarnings("ignore:Setting the dtype on a NumPy array:DeprecationWarning")
@pytest.mark.parametrize("make, read, change", CASES.values(), ids=CASES)
@pytest.mark.parametrize("calls", [1, 30])  # a guard that is used often is compiled
def test_a_change_traces_again_and_nothing_else_does(make, read, change, calls, traces):
    item = make()

    def f(x):
        return x * read(item)

    compiled = mn.jit(f)
    before, seen = compiled(3.0), len(traces)
    assert {compiled(3.0) for _ in range(calls)} == {before} and len(traces) == seen > 0
    assert mn.predict(model := lambda row: f(row[0]), [3.0]).item() == before
    change(item)
    assert f(3.0) == compiled(3.0) == mn.predict(model, [3.0]).item() != before


@pytest.mark.parametrize("make, read, change", UNVOUCHED.values(), ids=UNVOUCHED)
def test_what_no_guard_vouches_for_is_read_on_every_call(make, read, change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item, X = make(), np.arange(1.0, 9)

    def f(x):
        return x * read(item)

    def model(row):
        return f(row[0])

    compiled = mn.jit(f)
    with pytest.warns(UserWarning, match=r"test_staleness.py, line \d+.*pass it in as an argument"):
        before = compiled(3.0)
    assert mn.predict(model, X)[2, 0] == before
    assert compiled(3.0) == before
    change(item)
    assert f(3.0) == compiled(3.0) == mn.predict(model, X)[2, 0] != before
    assert mn.predict(model, [3.0])[0, 0] == f(3.0)


def test_what_the_run_does_not_touch_is_no_concern(traces):
    class Model(mn.Module):
        def __init__(self):
            self.w, self.loud, self.losses = mn.Value(2), False, []
            self.rng, self.logger = np.random.default_rng(), logging.getLogger()

        def __call__(self, x):
            if self.loud:
                print(os.environ, time.time(), random.random(), history)
            return self.w * x

    compiled, history = mn.jit(model := Model()), []
    assert compiled(1.0) == 2
    traces.clear()
    model.rng.random()
    model.losses.append(1.0)
    assert compiled(2.0) == 4 and not traces


def test_a_method_added_to_value(monkeypatch):
    compiled = mn.jit(lambda x: x.swish())
    for method, expected in (lambda v: 2 * v, 2), (lambda v: 3 * v, 3):
        monkeypatch.setattr(mn.Value, "swish", method, raising=False)
        assert compiled(1.0) == expected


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
        (lambda s: s.std(), pd.Series([1.0, 2, 3])),
        (lambda mask: (mask + mask).sum() + (~mask).sum(), np.array([True, False, False])),
        (lambda mask: (np.array(mask) + np.array(mask)).sum(), [True, False]),
        (lambda pair: len(pair + (1.0,)), (1.0, 2.0)),
        (lambda df: df["b"].iloc[0], frame()),
        (lambda flag: 2 if flag is True else 1, True),
        (lambda n: {1: 5.0}.get(n, 0.0), 1),
        (lambda counts: len(range(counts[0])), [1]),
    ],
)
def test_an_argument_means_what_it_does_in_python(f, argument):
    assert mn.jit(lambda x, argument: x * f(argument))(2.0, argument) == 2 * f(argument)


def test_numbers_are_compared_but_are_no_keys():
    equal = mn.jit(lambda a, b: mn.where(a == b, 1, 0))
    assert (equal(3.0, 3.0), equal(3.0, 2.0)) == (1, 0)
    with pytest.raises(mn.TraceError, match="identity.*a - b == 0"):
        mn.jit(lambda a, b: a in {b, 3})(3.0, 3.0)


def test_a_rule_that_compares_with_its_output():
    larger = mn.primitive("larger", max, lambda out, a, b: (1.0 * (out == a), 1.0 * (out == b)))
    slope = mn.jit(mn.grad(lambda p: larger(*p)))
    assert (slope([1.0, 2.0]).tolist(), slope([2.0, 1.0]).tolist()) == ([0, 1], [1, 0])
    assert mn.grad(lambda x: larger(x, 1))(mn.Value(2)).data == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: x if isinstance(n, int) else -x,
        lambda x, n: x[n],
    ],
)
def test_whole_numbers_keep_their_meaning(f):
    compiled, x = mn.jit(f), np.array([1.0, 2.0, 3.0])
    for n in 1, -1, 2:
        np.testing.assert_array_equal(compiled(x, n), f(x, n))


def test_an_argument_changed_in_place_is_refused():
    def double(xs):
        xs *= 2
        return xs

    with pytest.raises(mn.TraceError, match="changes an argument in place"):
        mn.jit(double)(np.ones(2))


def by_attribute(state):
    state.calls += 1
    return state.calls


def by_class(state):
    type(state).calls += 1
    return state.calls


def by_item(state):
    state[0] += 1
    return state[0]


def by_length(log):
    log.append(None)
    return len(log)


def by_name(state):
    setattr(state, "calls", getattr(state, "calls") + 1)  # noqa: B009, B010
    return state.calls


def counter():
    return type("Counted", (), {"calls": 0})()


COUNTS = {
    "an attribute": (counter, by_attribute),
    "a class's attribute": (counter, by_class),
    "a computed name": (counter, by_name),
    "a list's length": (list, by_length),
    "a deque's length": (deque, by_length),
    "a Counter": (Counter, by_item),
    "an OrderedDict": (lambda: OrderedDict({0: 0}), by_item),
    "an array": (lambda: np.zeros(1), by_item),
}


@pytest.mark.parametrize("make, count", COUNTS.values(), ids=COUNTS)
def test_a_warm_up_ends_where_it_does_in_python(make, count):
    def predictions(compiled):
        state = make()
        return mn.predict(lambda x: x[0] * (count(state) > 20), np.ones(40), compiled=compiled)

    with pytest.warns(UserWarning, match="keeps state"):
        found = predictions(True)
    assert found.tolist() == predictions(False).tolist() and found[[0, -1], 0].tolist() == [0, 1]
    state = make()
    compiled = mn.jit(lambda x: x * count(state))
    if isinstance(state, (list, deque, np.ndarray)):
        with pytest.raises(mn.TraceError, match="keeps state"):
            compiled(1.0)
        assert count(state) == 1
    else:
        assert [compiled(2.0) for _ in range(4)] == [2, 4, 6, 8] and repr(count(state)) == "5"


def test_an_iterator_is_state():
    calls = itertools.count()
    with pytest.warns(UserWarning, match="iterator"):
        assert mn.predict(lambda x: x[0] * (next(calls) > 900), np.ones(999))[-1, 0] == 1


def test_a_counter_that_a_loss_reads_is_untouched():
    counts = Counter([0, 0, 0, 1])

    def loss(y, out):
        return (y - out) ** 2 / counts[1 if y > 0.5 else 0]

    with pytest.warns(UserWarning, match="branches"):
        assert mn.evaluate(lambda x: x[0], [3, 3], [0, 1], loss=loss) == (9 / 3 + 4) / 2
    assert counts == {0: 3, 1: 1}


def test_a_cache_may_fill_but_jit_leaves_no_placeholder_in_it():
    squares, log = {}, []
    assert mn.jit(lambda x: x * squares.setdefault(3, 9.0))(2.0) == 18 and squares == {3: 9}
    with pytest.raises(mn.TraceError, match="changes `log`"):
        mn.jit(lambda x: log or log.append(x) or x)(2.0)
    assert log == []


def test_a_model_that_keeps_its_output_keeps_the_last():
    class Keeper(mn.Module):
        def __call__(self, x):
            self.out = [2 * x[0]]
            return self.out

    model = Keeper()
    for top in 9, 20:
        assert mn.predict(model, range(top))[-1, 0] == model.out[0].data == 2 * (top - 1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().random(),
        lambda: np.random.RandomState().rand(),
        lambda: random.Random().random(),
        lambda rng=np.random.default_rng(0): rng.spawn(1)[0].random(),  # noqa: B008
        lambda: random.SystemRandom().random(),
        lambda: os.urandom(1)[0] / 256,
        lambda: pd.Series([0.0] + [1.0] * 999).sample(1).item(),
    ],
)
def test_a_draw_is_seen_even_if_it_changes_nothing(draw):
    with pytest.warns(UserWarning, match="test_staleness.py.*draws a random number"):
        mn.predict(lambda x: x[0] * (draw() > 1e-9), np.ones(8))


def test_a_draw_by_another_thread_is_not_the_models(monkeypatch):
    with ThreadPoolExecutor(1) as other:
        draws = iter([lambda: other.submit(random.random).result()])
        finish = Reach.finish
        monkeypatch.setattr(Reach, "finish", lambda *args: (next(draws, int)(), finish(*args)))
        assert mn.jit(lambda x: 2 * x)(1.0) == 2
    assert next(draws, None) is None


class Net(mn.Module):
    def __init__(self, activation=mn.tanh):
        self.hidden, self.out = mn.Layer(2, 3, False, seed=0), mn.Neuron(3, False, seed=1)
        self.activation, self.detached, self.gains = activation, False, [1.0]

    def __call__(self, x):
        h = [self.activation(z) * self.gains[0] for z in self.hidden(x)]
        h = [v.detach() for v in h] if self.detached else h
        return (
            self.out(h) * float(os.environ.get("MICROGRAD_GAIN", 1))
            if self.gains[1:]
            else self.out(h)
        )


def fitted(model, compiled, **options):
    X = np.random.default_rng(0).normal(size=(12, 2))
    options = {"optimizer": mn.optimizers.SGD(0.05), "epochs": 2, "batch_size": 5} | options
    mn.fit(model, X, X[:, 0], loss="mse", seed=0, verbose=False, compiled=compiled, **options)
    return weights(model)


def test_the_gradient_is_part_of_the_key():
    def net(detached=False, slope=1.0):
        model = Net(
            mn.primitive("same", lambda x: x, lambda out, x: (slope,)) if slope != 1 else mn.tanh
        )
        model.detached = detached
        return model

    for options in {"detached": True}, {}, {"slope": 0.5}, {"slope": 2.0}, {"detached": True}:
        np.testing.assert_allclose(fitted(net(**options), True), fitted(net(**options), False))
    slope = [0.5]
    same = mn.primitive("same", lambda x: x, lambda out, x: (slope[0],))
    for slope[0] in 0.5, 2.0:
        np.testing.assert_allclose(fitted(Net(same), True), fitted(Net(same), False))


@pytest.mark.parametrize("optimizer", [mn.optimizers.SGD, mn.optimizers.Adam])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_callback_sees_the_last_gradient(compiled, optimizer):
    model, seen = mn.Neuron(1, False, seed=0), []
    model.b.grad, line = 7.0, [model.w[0].data, 0.0]

    def look(epoch, logs):
        seen.append((model.b.grad, 2 * (line[0] * 3 + line[1] - 1)))
        line[:] = weights(model)

    options = {"epochs": 3, "callbacks": [look], "verbose": False, "compiled": compiled}
    mn.fit(model, [3], [1], loss="mse", optimizer=optimizer(0.01), **options)
    np.testing.assert_allclose(*np.transpose(seen))
    assert len(seen) == 3 and model.b.grad == 7


CHANGES = [
    lambda model, optimizer: None,
    lambda model, optimizer: setattr(model, "detached", not model.detached),
    lambda model, optimizer: setattr(model, "activation", mn.sin),
    lambda model, optimizer: setattr(model, "activation", lambda z: z if z > 0 else 0.1 * z),
    lambda model, optimizer: model.gains.insert(0, model.gains[0] * 0.9),
    lambda model, optimizer: model.gains.__setitem__(0, mn.Value(0.7)),
    lambda model, optimizer: model.out.w.reverse(),
    lambda model, optimizer: setattr(model.out.b, "data", 0.3),
    lambda model, optimizer: setattr(optimizer, "momentum", 0.5 - optimizer.momentum),
    lambda model, optimizer: setattr(optimizer, "learning_rate", optimizer.learning_rate / 2),
    lambda model, optimizer: os.environ.update(MICROGRAD_GAIN=str(len(model.gains) / 4)),
]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(CHANGES), st.integers(0, 2)), min_size=2, max_size=6))
def test_any_sequence_of_fits_predictions_and_changes(story):
    twins = [(Net(), mn.optimizers.SGD(0.05)) for _ in range(2)]
    X = np.random.default_rng(1).normal(size=(6, 2))
    for change, when in story:
        results, gain = [], os.environ.get("MICROGRAD_GAIN", "1")
        for compiled, (model, optimizer) in zip([True, False], twins, strict=True):
            os.environ["MICROGRAD_GAIN"] = gain
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*branches on a Value")
                callbacks = [lambda *_: change(model, optimizer)] * (when == 0)  # noqa: B023
                if when < 2:
                    fitted(model, compiled, optimizer=optimizer, callbacks=callbacks)
                if when:
                    change(model, optimizer)
                results.append([*weights(model), *mn.predict(model, X, compiled=compiled).flat])
        np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_derivative_at_a_plain_number_still_trains(compiled):
    class Boundary(mn.Module):
        w = mn.Value(1.0)

        def __call__(self, x):
            return mn.grad(lambda t: self.w * t)(0.0)

    options = {"optimizer": mn.optimizers.SGD(0.5), "verbose": False, "compiled": compiled}
    mn.fit(Boundary(), [0], [3], loss="mse", **options)
    assert weights(Boundary()) == [3]
