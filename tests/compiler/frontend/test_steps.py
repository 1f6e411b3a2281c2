"""A jitted step leaves every Value and optimizer as the same Python does."""

import math
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import micrograd_nn as mn
from micrograd_nn.compiler.llvm import machine
from micrograd_nn.testing import expressions

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 2)), RNG.choice([-1.0, 1.0], 20)


def agree(make, calls, between=lambda leaves: None):
    """`make` gives a step and its leaves. It is run with and without the decorator."""
    stories = []
    for decorate in (lambda f: f), mn.jit:
        step, leaves = make()
        step, story = decorate(step), []
        for arguments in calls:
            result = step(*arguments)
            story += [] if result is None else np.ravel(result).tolist()
            story += [x for leaf in leaves for x in (leaf.data, leaf.grad)]
            between(leaves)
        stories.append(story)
    assert all(type(x) is float for x in stories[1])
    np.testing.assert_allclose(stories[1], stories[0], rtol=1e-8, atol=1e-11)


def test_a_micrograd_loop_is_traced_once(traces):
    def make():
        model = mn.MLP(2, [5, 5, 1], seed=0)

        def step(Xb, yb, k):
            scores = [model(list(map(mn.Value, row))) for row in Xb]
            losses = [(1 + -y * score).relu() for y, score in zip(yb, scores, strict=True)]
            loss = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in model.parameters())
            right = [(y > 0) == (score.data > 0) for y, score in zip(yb, scores, strict=True)]
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= (1.0 - 0.9 * k / 100) * p.grad
            return loss.data, sum(right) / len(right)

        return step, model.parameters()

    agree(make, [(X[k : k + 8], Y[k : k + 8], k) for k in range(6)])
    assert len(traces) == 1


@pytest.mark.parametrize("rows", [3, 600])
def test_several_steps_in_one_call(rows):
    def make():
        w, optimizer = mn.array([0.3, -0.2]), mn.optimizers.Adam(0.1)

        def steps(Xb):
            for _ in range(3):
                w.grad = 0
                np.mean(np.sin(Xb @ w) * w[0]).backward()
                optimizer.step(w)
            return [w[0].data, (w[0] * w[1]).data]

        return steps, w

    agree(make, [(np.resize(X, (rows, 2)),), (np.resize(X[::-1], (rows, 2)),)])


OPTIMIZERS = [
    lambda: mn.optimizers.SGD(0.1),
    lambda: mn.optimizers.SGD(0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
    lambda: mn.optimizers.Adam(0.05, global_clipnorm=0.3),
    lambda: mn.optimizers.RMSprop(0.05, momentum=0.5, clipvalue=0.2),
]


@pytest.mark.parametrize("new", OPTIMIZERS)
def test_an_optimizer_is_shared_with_plain_steps_and_its_settings_are_followed(new, traces):
    made = []

    def make():
        model, optimizer = mn.MLP(2, [3, 1], "tanh", seed=0), new()
        made.append(optimizer)

        def step(x, y):
            model.zero_grad()
            ((model(x) - y) ** 2).backward()
            optimizer.step(model.parameters())
            optimizer.learning_rate *= 0.9

        return step, model.parameters()

    def between(leaves):
        made[-1].step(leaves)
        made[-1].learning_rate += 0.01

    agree(make, list(zip(X[:4], Y[:4], strict=True)), between)
    assert len(traces) == 1 and made[0].learning_rate == pytest.approx(made[1].learning_rate)
    agree(make, [(X[0], 1.0)] * 3, lambda _: setattr(made[-1], "weight_decay", 0.5))


def test_a_schedule_may_be_an_argument(traces):
    w, optimizer = mn.Value(0.0), mn.optimizers.SGD()

    @mn.jit
    def step(rate):
        w.backward()
        optimizer.learning_rate = rate
        optimizer.step([w])

    for rate in 1.0, 0.5, 0.25:
        step(rate)
    with pytest.raises(ValueError, match="learning_rate must be"):
        step(-1.0)
    assert (w.data, w.grad, optimizer.learning_rate, len(traces)) == (-2.75, 4, 0.25, 1)


def test_weights_may_be_arguments(traces):
    @mn.jit
    def step(weights, more, x):
        loss = mn.dot(weights, more["w"]) * x
        loss.backward()
        weights[0].data -= 1
        return loss.data

    a, b, more = mn.Value(5.0), mn.Value(1.0), {"w": mn.array([2.0, 3.0])}
    assert [step([a, b], more, x) for x in (1.0, 2.0)] == [13, 22] and len(traces) == 1
    assert step([b, a], more, 1.0) == 11 and (a.data, b.data, a.grad, b.grad) == (3, 0, 9, 11)


def test_given_values_a_function_that_returns_a_graph_runs_as_python():
    @mn.jit
    def loss(w):
        w.grad = 0.0
        return w * w

    w = mn.Value(3.0)
    for _ in range(2):
        loss(w).backward()
        assert w.grad == 6


def test_a_written_out_sum_that_the_rows_share_in_part():
    def make():
        w = mn.array([1.0, 2.0, 3.0, 4.0])

        def square(row):
            return sum(a * b for a, b in zip(w, [w[1], 1.0, *row], strict=True)) ** 2

        return lambda rows: mn.vmap(square)(rows).mean().backward(), w

    agree(make, [(X,)])


def test_arrays_of_values():
    def make():
        W, b, velocity = mn.array(X[:2]), mn.array([0.1, 0.2]), mn.array(np.zeros((2, 2)))

        def step(Xb):
            loss = np.mean(np.tanh(Xb @ W + b) ** 2)
            W.grad = 0
            loss.backward()
            velocity.data = 0.9 * velocity.data - 0.1 * W.grad
            W.data += velocity.data
            b.data[0] -= 0.1 * b.grad[0]
            return loss.data

        return step, [*W.flat, *b, *velocity.flat]

    agree(make, [(X,), (X[::-1] * 2,), (np.tile(X, (40, 1)),), (np.tile(X, (40, 1)) / 2,)])


def set_data(node, x):
    node.data = x


def set_grad(node, x):
    node.grad = x


def descend(node):
    node.data -= 0.1 * mn.tanh(node.grad)


def input_slope(p, x):
    inputs = mn.array([x, p.data * x])
    (np.sum(inputs**2) * p * x).backward()
    return inputs.grad.sum()


def through_a_copy(p, x):
    (mn.sin(twin := deepcopy(p)) * x).backward()
    return twin.grad


def inner_descent(p, x):
    w, optimizer = mn.Value(p.data), mn.optimizers.Adam(0.1)
    for _ in range(2):
        ((w - x) ** 2).backward()
        optimizer.step([w])
    return w.data


def momentum(state, gradient):
    state["steps"] += 1
    state["velocity"] = 0.5 * state["velocity"] + math.tanh(gradient) / state["steps"]
    return state["velocity"]


ACTIONS = {
    "forward": lambda s, p, x: s.graphs.append(mn.tanh(s.program([w * x for w in s.leaves]))),
    "extend": lambda s, p, x: s.graphs.append(s.graphs[-1] * p + s.graphs[0]),
    "backward": lambda s, p, x: s.graphs[-1].backward(),
    "backward from the first": lambda s, p, x: s.graphs[0].backward(),
    "backward from a leaf": lambda s, p, x: p.backward(),
    "descend": lambda s, p, x: set_data(p, p.data - 0.1 * mn.tanh(p.grad)),
    "set": lambda s, p, x: set_data(p, 0.37),
    "clear": lambda s, p, x: set_grad(p, 0),
    "scale": lambda s, p, x: set_grad(p, p.grad * x),
    "use a gradient": lambda s, p, x: s.graphs.append(p * p.grad + s.graphs[0].grad),
    "a new leaf": lambda s, p, x: s.graphs.append(mn.Value(p.data * x) * p),
    "look up": lambda s, p, x: s.graphs.append(mn.take(s.leaves, s.index) * p),
    "move what was looked up": lambda s, p, x: descend(mn.take(s.leaves, s.index)),
    "clear what was looked up": lambda s, p, x: set_grad(mn.take(s.leaves, s.index), 0.0),
    "the slope by an input": lambda s, p, x: s.graphs.append(p * input_slope(p, x)),
    "differentiate": lambda s, p, x: s.graphs.append(mn.grad(lambda t: mn.sin(t * p))(x) * p),
    "map": lambda s, p, x: s.graphs.append(mn.vmap(lambda r: mn.sin(r * p + x))(Y).mean()),
    "map a written-out sum": lambda s, p, x: s.graphs.append(
        mn.vmap(lambda r: mn.sin(sum(p * v for v in [p, x, r, p, r])))(Y).mean()
    ),
    "a written-out sum": lambda s, p, x: s.graphs.append(sum(p * v for v in [p, x, *s.graphs[:3]])),
    "copy": lambda s, p, x: s.graphs.append(through_a_copy(p, x) * p),
    "an inner optimizer": lambda s, p, x: s.graphs.append(inner_descent(p, x) * p),
    "plain state": lambda s, p, x: set_data(p, p.data - 0.1 * momentum(s.state, p.grad)),
    "integers": lambda s, p, x: s.graphs.append(p * ((s.index + 7) // 2 % 3 - s.state["steps"])),
    "booleans": lambda s, p, x: s.graphs.append(p * np.sum(np.diff(x * Y > s.index / 4))),
    "max and math": lambda s, p, x: s.graphs.append(max(s.leaves) * math.sqrt(max(p.grad, x))),
    "optimize": lambda s, p, x: s.optimizer.step(s.leaves),
}


class Scene:
    def __init__(self, program, leaves, optimizer, index, state):
        self.state = state
        self.program, self.leaves, self.optimizer, self.index = program, leaves, optimizer, index
        self.graphs = [leaves[0] * leaves[-1]]


@settings(max_examples=80)
@given(
    expressions(),
    st.lists(
        st.tuples(st.sampled_from(sorted(ACTIONS)), st.integers(0, 3)), min_size=3, max_size=12
    ),
    st.booleans(),
)
def test_random_steps_with_changes_in_between(plain_runs, program, script, moves):
    count = len(program.inputs)

    def make():
        leaves = [mn.Value(x + 0.01234 * i) for i, x in enumerate(program.inputs, 1)]
        optimizer = mn.optimizers.SGD(0.01, momentum=0.5, clipvalue=1)
        state = {"steps": 0, "velocity": 0.0}

        def step(x, index):
            scene = Scene(program, leaves, optimizer, index, state)
            for name, k in [*script, *[("descend", 0), ("extend", 0), ("backward", 0)] * moves]:
                ACTIONS[name](scene, leaves[k % count], x)
            return [scene.graphs[-1].data, scene.graphs[0].grad, leaves[0].data]

        return step, leaves

    def between(leaves):
        leaves[0].data += 0.0731
        leaves[-1].grad -= 0.5

    agree(make, [(1.013, 0), (0.911, count - 1), (1.107, count // 2)], between)
    assert not plain_runs


@pytest.mark.parametrize("index", [3, -1, 0.5, float("nan")])
def test_a_bad_index_changes_nothing(index):
    table, optimizer = mn.array([1.0, 2.0, 3.0]), mn.optimizers.Adam()

    @mn.jit
    def step(i):
        mn.take(table, i).backward()
        optimizer.step(table)

    def state():
        return [*table.data, *table.grad, *optimizer.state_for(table).averages.flat]

    step(type(index)(1))
    before = state()
    with pytest.raises(IndexError, match="from 0 to 2"):
        step(index)
    assert state() == before and before[4] == 1


def test_minibatches_by_index_are_traced_once(traces):
    def make():
        w = mn.array([0.1, 0.2])

        def step(rows):
            w.grad = 0
            loss = sum((mn.dot(w, mn.take(X, i)) - mn.take(Y, i)) ** 2 for i in rows)
            loss.backward()
            w.data -= 0.01 * w.grad
            return loss.data

        return step, w

    agree(make, [(RNG.integers(0, 20, 4),) for _ in range(5)])
    assert len(traces) == 1


def test_a_minibatch_of_a_large_argument_is_looked_up_before_the_call(traces):
    pick = mn.jit(lambda table, rows, row: table[rows].sum() + table[row][0])
    table = np.arange(4_000_000.0).reshape(-1, 2)
    for rows, row in ([1, -1], 5), ([7, 7], -2):
        assert pick(table, np.array(rows), row) == table[rows].sum() + table[row][0]
    with pytest.raises(IndexError):
        pick(table, np.array([0, 2_000_000]), 0)
    assert len(traces) == 1


def test_a_look_up_is_not_used_after_its_table_has_changed():
    table = mn.array([1.0, 2.0])

    def step(i):
        item = table[i]
        table.data = table.data + 1
        return (item * item).data

    with pytest.raises(mn.TraceError, match="looked up before its table changed"):
        mn.jit(step)(1.0)


def test_a_graph_from_before_the_call_is_refused():
    w = mn.Value(2.0)
    square = w * w
    with pytest.raises(mn.TraceError, match="computed before the call"):
        mn.jit(lambda x: (square * x).backward())(1.0)


def test_a_step_runs_without_a_compiler(monkeypatch):
    monkeypatch.setattr(machine, "host", lambda: (_ for _ in ()).throw(machine.NoCompiler("None.")))

    def make():
        w = mn.Value(1.0)

        def step(x):
            (w * w * x).backward()
            w.data -= 0.1 * w.grad
            return (w * x).data

        return step, [w]

    with pytest.warns(UserWarning, match="plain Python"):
        agree(make, [(1.0,), (2.0,)])


def clear_a_gradient(w, optimizer):
    w[3].grad = 0.0
    return 0.0


def assign_a_weight(w, optimizer):
    w[3].data = 0.5
    return 0.0


LARGE = {
    "adam": lambda: mn.optimizers.Adam(0.01, weight_decay=0.1, global_clipnorm=0.5),
    "rmsprop": lambda: mn.optimizers.RMSprop(0.01, momentum=0.5, clipvalue=0.1),
    "sgd": lambda: mn.optimizers.SGD(0.01),
}
AFTERWARDS = {  # and whether the step can still be taken on arrays
    "nothing": (lambda w, optimizer: 0.0, True),
    "reads a gradient": (lambda w, optimizer: w[3].grad, True),
    "clears a gradient": (clear_a_gradient, True),
    "reads a weight": (lambda w, optimizer: w[3].data, False),
    "uses a weight": (lambda w, optimizer: (w[3] * 2).data, False),
    "looks one up": (lambda w, optimizer: mn.take(w, w[0].grad > 0).data, False),
    "assigns a weight": (assign_a_weight, False),
    "steps again": (lambda w, optimizer: optimizer.step(w) or 0.0, False),
}


@pytest.mark.parametrize(
    "kind, after", [*((x, "nothing") for x in LARGE), *(("sgd", x) for x in list(AFTERWARDS)[1:])]
)
def test_a_large_step_is_taken_on_arrays_unless_its_weights_are_used(kind, after, plans):
    optimizers = []

    def make():
        w, optimizer = list(map(mn.Value, np.linspace(-1, 2, 1003))), LARGE[kind]()
        shift, then = mn.Value(0.1), AFTERWARDS[after][0]
        optimizers.append(optimizer)

        def step(x, rate):
            (loss := (mn.dot(w, w) * x / 1000 + shift - 1) ** 2).backward()
            shift.data -= 0.01 * shift.grad
            optimizer.learning_rate = rate
            optimizer.step(w)
            return loss.data + then(w, optimizer)

        return step, [*w, shift]

    def between(leaves):
        optimizers[-1].step(leaves[:-1])
        leaves[5].data += 0.25

    agree(make, [(0.5, 0.01), (0.7, 0.02), (0.2, 0.005)], between)
    kernels = [step.kernel[0].__name__ for step in plans[0].steps]
    assert kernels.count("_update") == AFTERWARDS[after][1]


def test_the_parts_of_a_written_out_sum_keep_their_gradients():
    def make():
        w = list(map(mn.Value, [0.5, -1.0, 2.0, 0.25, 1.5, -0.75]))

        def step(x):
            products, totals = [], [w[0]]
            for weight in w:
                products.append(weight * x)
                totals.append(totals[-1] + products[-1])
            seen = []
            for root in totals[-1] ** 2 + totals[3] ** 3, 2 * totals[4], totals[-1]:
                root.backward()
                seen += [v.grad for v in products + totals]
            return seen

        return step, w

    agree(make, [(0.5,), (-2.0,)])


@pytest.mark.parametrize("rows", [3, 600])
def test_a_large_step_with_look_ups_rows_and_sums_that_feed_themselves(rows):
    def make():
        rng, optimizer = np.random.default_rng(1), mn.optimizers.Adam(0.01)
        table, w = mn.array(rng.normal(size=(250, 4))), mn.array(rng.normal(size=4))

        def step(Xb, i):
            w[0].data *= 0.9
            scale = sum(a * b for a, b in zip(mn.take(table, i), w, strict=True))
            for v in w:
                scale = scale + scale * v
            loss = mn.vmap(lambda x: (sum(v * x[0] for v in w) + scale * x[1]) ** 2)(Xb).mean()
            loss.backward()
            w[1].data -= 0.001 * w[1].grad
            optimizer.step(table.flat)
            return loss.data, w[1].data

        return step, [*table.flat, *w]

    agree(make, [(np.resize(X, (rows, 2)) * k, k) for k in (1, 7, 1)])
