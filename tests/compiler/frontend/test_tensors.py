"""Arrays that stay whole, against the same code in plain Python."""

import copy
import pickle
import random
import threading
from functools import partial

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import ops
from micrograd_nn.arrays.store import Store
from micrograd_nn.compiler import Recent
from micrograd_nn.compiler.frontend import batch_tape, checks
from micrograd_nn.compiler.frontend.executable import Executable
from micrograd_nn.compiler.frontend.tensors import batching
from micrograd_nn.compiler.frontend.tensors.runner import ArrayProgram
from micrograd_nn.compiler.llvm import loops, machine
from micrograd_nn.core import containers
from micrograd_nn.graph import view


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """It counts the runs on whole arrays. Small ones are kept whole too."""
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", 1)
    monkeypatch.setattr(batching, "LEAST_WORK", 0)
    heard, bind = [], Executable._bind

    def counting(self, *args):
        call = bind(self, *args)

        def counted(leaves):
            found = call(leaves)
            heard.extend([1] * isinstance(self._arrays, ArrayProgram))
            return found

        return counted

    monkeypatch.setattr(Executable, "_bind", counting)
    return heard


def same(found, expected):
    pairs = zip(containers.flattened([found]), containers.flattened([expected]), strict=True)
    for a, b in pairs:
        assert np.shape(a) == np.shape(b) and np.asarray(a).dtype.kind == np.asarray(b).dtype.kind
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-10)


def normal(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape) for shape in shapes]


def random_program(seed, shapes, joins=True):
    """Each line takes the one before and any earlier one. NumPy says which lines make sense."""
    rng = random.Random(seed)

    def axis(x):
        return rng.choice([None, *range(-x.ndim, x.ndim)])

    def draw(x, y):
        i, j, keep = axis(x), rng.randrange(-x.ndim, x.ndim), rng.random() < 0.6
        cut = tuple(
            rng.choice([slice(None), slice(1, None), slice(None, None, -2), 0, None, [0, -1, 0]])
            for _ in range(rng.randint(1, x.ndim))
        )
        order, flat = rng.sample(range(x.ndim), x.ndim), rng.choice([(-1,), (1, -1), (-1, 1)])
        fixed = normal(x.shape[-1:], seed=seed)[0]
        return rng.choice([
            lambda x, y: x + y, lambda x, y: x * y, lambda x, y: y - x, lambda x, y: x / (2 + y**2),
            lambda x, y: x @ y, lambda x, y: y @ x, lambda x, y: x.T @ y, lambda x, y: x @ y.T,
            lambda x, y: np.dot(x, y), lambda x, y: np.outer(x, y), lambda x, y: x * fixed,
            lambda x, y: np.tanh(x), lambda x, y: mn.sigmoid(x) ** 3, lambda x, y: mn.relu(x),
            lambda x, y: np.log(1 + x**2), lambda x, y: np.arctan(x) % 0.7, lambda x, y: -abs(x),
            lambda x, y: np.maximum(x, y / 3), lambda x, y: np.clip(x, -0.5, 0.6),
            lambda x, y: np.where((x > 0.1) & ~(y < -0.2), x, 2 * y), lambda x, y: (y > 0.1) * x,
            lambda x, y: x * y.sum(), lambda x, y: x - x.mean(i, keepdims=True) / 2,
            lambda x, y: x.sum(i, keepdims=keep), lambda x, y: np.mean(x, axis=i, keepdims=keep),
            lambda x, y: x.max(i, keepdims=keep), lambda x, y: mn.relu(x).min(i, keepdims=keep),
            lambda x, y: np.var(x, i, keepdims=keep), lambda x, y: np.linalg.norm(1 + x**2, axis=j),
            lambda x, y: mn.softmax(x, j), lambda x, y: mn.logsumexp(x, j, keepdims=keep),
            lambda x, y: x[cut], lambda x, y: x.transpose(order), lambda x, y: x.reshape(flat),
            lambda x, y: np.concatenate([x, y], j) if joins else x + y,
            lambda x, y: np.stack([y, x], j) if joins else x * y,
            lambda x, y: np.roll(x, 1, i), lambda x, y: np.swapaxes(x, 0, j),
            lambda x, y: np.sort(x + np.arange(x.size).reshape(x.shape) / 97, j),
        ])  # fmt: skip

    lines, found = [], normal(*shapes)
    while len(lines) < 7:
        other = rng.randrange(len(found))
        line = draw(found[-1], found[other])
        try:
            result = line(found[-1], found[other])
        except (ValueError, IndexError):
            continue
        if np.ndim(result) and 0 < result.size < 400:
            lines.append((line, other))
            found.append(result)

    def program(*arrays):
        found = list(arrays)
        for line, other in lines:
            found.append(line(found[-1], found[other]))
        return found[-1], sum(np.sin(x).mean() for x in found[len(arrays) :: 3])

    return program


@pytest.mark.parametrize("seed", range(25))
def test_random_programs(seed, runs):
    a, b, c = random.Random(seed).choices([1, 2, 3, 8, 11], k=3)
    shapes = [(a, b), (b,), (2, c, b), (b, c)]
    program = random_program(seed, shapes)

    def both(*arrays):
        return program(*arrays)[0], mn.grad(lambda xs: program(*xs)[1])(arrays)

    compiled = mn.jit(both)
    for order in "CF"[:: 1 if seed % 2 else -1]:
        arrays = [np.asarray(x, order=order) for x in normal(*shapes, seed=seed + ord(order))]
        same(compiled(*arrays), both(*arrays))
    ends = []
    for wrap in (lambda f: f), mn.jit:
        weights = [mn.array(x) for x in normal(*shapes[1:])]

        @wrap
        def step(X, rate, weights=weights):
            (loss := program(X, *weights)[1]).backward()
            for w in weights:
                w.data -= rate * w.grad
                w.grad *= 0.5
            return loss.data

        losses = [step(normal(shapes[0], seed=k)[0], 0.1 * k) for k in (1, 2, 3)]
        ends.append([losses, [[v.data, v.grad] for w in weights for v in w.flat]])
    same(*ends)
    assert len(runs) == 5


@pytest.mark.parametrize("seed", [1, 2, 3, 5, 7, 8, 9, 10])
def test_random_programs_under_vmap(seed, runs):
    a, b, c = random.Random(seed).choices([1, 2, 3, 5], k=3)
    shapes = [(a, b), (b,), (c, b), (b, c)]
    program = random_program(seed, shapes, joins=False)
    axes = random.Random(seed).sample([0, 0, None, None], 4)

    def both(*arrays):
        loss = mn.grad(lambda xs: np.sum(mn.vmap(program, axes)(*xs)[1] ** 2))
        return mn.vmap(program, axes)(*arrays)[0], loss(arrays)

    arrays = normal(*[(4,) * (i == 0) + shape for i, shape in zip(axes, shapes, strict=True)])
    same(mn.jit(both)(*arrays), both(*arrays))
    assert runs


def test_vmap_with_labels_and_each_example_s_gradient(runs):
    def loss(W, x, label):
        return -np.log(mn.softmax(W[label] * x + W @ x)[label - 1])

    def f(W, X, y):
        guesses = mn.vmap(lambda x: (np.argmax(W @ x), x[0] > 0))(X)
        return mn.vmap(mn.value_and_grad(loss), (None, 0, 0))(W, X, y), guesses

    arguments = *normal((3, 3), (5, 3)), np.array([0, 2, 1, 1, 0])
    same(mn.jit(f)(*arguments), f(*arguments))
    assert runs


def test_labels_that_numpy_needs_become_constants(runs):
    compiled = mn.jit(lambda X, y: X - np.eye(3)[y])
    with pytest.warns(UserWarning, match="mn.take"):
        for y in [0, 2], [1, 1]:
            same(compiled(np.ones((2, 3)), np.array(y)), 1 - np.eye(3)[y])
    assert len(runs) == 2


def test_a_fault_in_a_large_step_is_reported_as_itself():
    A = np.ones((110, 110))
    with pytest.raises(ValueError, match="mismatch"):
        mn.jit(lambda A: A @ A @ A[1:])(A)
    with pytest.raises(mn.TraceError, match="branches"):
        mn.jit(lambda A: A if (A @ A).sum() > 0 else -A)(A)


def assigned(X, y):
    Z = X * 2
    Z[np.arange(len(y)), y] -= 1
    Z[Z < -1] = 0.5
    Z[1:, 0] = X[:-1, 1]
    Z += X[0]
    return Z


def filled(X, y):
    Z, flat = X.copy(), X.flatten()
    Z.fill(X.sum())
    flat[:] = X.ravel()[::-1] * X[:1, :1].item()
    return Z, flat, X


def aliased(X, y):
    row = (Z := X * 2)[0]
    Z += 1
    return row


WHOLE = {
    "standardised": lambda X, y: (X - X.mean(0)) / X.std(0, ddof=1),
    "labels": lambda X, y: -mn.softmax(X, axis=1)[np.arange(len(y)), y].mean(),
    "accuracy": lambda X, y: (X.argmax(axis=1) == y).mean(),
    "indices": lambda X, y: (np.argmax(X, axis=0), X[y - 1], mn.take(X, y), 2 * y - 1),
    "masks": lambda X, y: ((X > 0) + (X < -1), (X > 0).sum(0), (X > 2).any(1), (y > 0) * 1.0),
    "medians": lambda X, y: (np.median(X), np.median(X[1:], axis=0)),
    "the same twice": lambda X, y: (X, X, X.T, X[0, 1], np.zeros_like(X)),
    "assigned": assigned,
    "a loop": lambda X, y: sum(row * k for k, row in enumerate(X)),
    "einsum": lambda X, y: (np.einsum("ij,ik->kj", X, X**2), np.einsum("ij,ij->i", X, X)),
    "taken": lambda X, y: (np.take(X, y, axis=1), X.take([4, -1]), np.take(X, 2, 0)),
    "cast": lambda X, y: (y.astype(float), (X > 0).astype(int) + y[:, None], y.astype(bool)),
    "of integers": lambda X, y: (np.var(y), y.std(), y.mean(), y.max(), np.sort(y), sum(X)),
    "norms": lambda X, y: (np.linalg.norm(X), np.linalg.norm(X, 1, axis=0), np.nansum(X, 1)),
    "filled": filled,
    "padded": lambda X, y: (np.pad(X, ((1, 0), (2, 2))), np.pad(y, 1, "edge"), np.triu(X)),
    "split": lambda X, y: (np.split(X, 2), np.hsplit(X, [1]), np.diag(X), np.diag(X[0], 1)),
    "clipped": lambda X, y: (X.clip(None, 0.5), np.clip(Z := 2 * X, -1, 1, out=Z), Z),
    "labels that were floats": lambda X, y: X[(y + 0.5).astype(int)],
    "rounded": lambda X, y: X.round(1),
    "a list of Values": lambda X, y: X @ [X[0, 0], 2.0, X.sum()],
}
BY_ELEMENTS = {
    "a view of what changes": aliased,
    "unknown": lambda X, y: np.cumsum(X, 0),
    "padded with ones": lambda X, y: np.pad(X, 1, constant_values=1),
    "memory order": lambda X, y: np.ravel(X.T, "F"),
    "other options": lambda X, y: X.sum(initial=1.0),
    "a Jacobian": lambda X, y: mn.jacobian(lambda w: np.tanh(X @ w))(X[0]),
    "a second derivative": lambda X, y: mn.grad(mn.grad(lambda w: np.sin(w * X).sum()))(0.5),
}


@pytest.mark.parametrize("name", WHOLE | BY_ELEMENTS)
def test_it_equals_plain_python(name, runs):
    compiled = mn.jit(f := (WHOLE | BY_ELEMENTS)[name])
    for seed in range(3):
        X, y = normal((10, 3), seed=seed)[0], np.random.default_rng(seed).integers(0, 3, 10)
        same(compiled(X, y), f(X, y))
    assert len(runs) == 3 * (name in WHOLE)


@pytest.mark.parametrize(
    "name", ["standardised", "labels", "assigned", "medians", "padded", "split"]
)
def test_its_gradient_equals_finite_differences(name, runs):
    def f(X, y):
        return sum(np.sum(np.sin(x)) for x in containers.flattened([WHOLE[name](X, y)]))

    (X, step), y = normal((10, 3), (10, 3)), np.arange(10) % 3
    change = (f(X + 1e-6 * step, y) - f(X - 1e-6 * step, y)) / 2e-6
    assert np.sum(mn.jit(mn.grad(f))(X, y) * step) == pytest.approx(change, 1e-6) and runs


def test_a_zero_gradient_beats_infinity_in_a_product():
    def loss(W, X):
        return np.where(X[:, :1] < 9, X @ W, 0.0).sum()

    W, X = normal((3, 2), (5, 3))
    cleaned = mn.jit(lambda W, X: np.where((g := mn.grad(loss)(W, X)) > -99, g, 0.0))
    cleaned(W, X)
    X[2, 0] = np.inf
    same(cleaned(W, X), np.tile(np.delete(X, 2, 0).sum(0)[:, None], 2))


def test_integers_stay_exact_and_bad_indices_raise():
    compiled = mn.jit(lambda t: (t - t[::-1]) * 1.0)
    same(compiled(np.array([5, 2])), np.array([3.0, -3.0]))
    same(compiled(np.array([2**60 + 1, 2**60])), np.array([1.0, -1.0]))
    for f, bad in (lambda X, i: X[i], 3), (mn.take, -1):
        compiled = mn.jit(f)
        same(compiled(np.eye(3), np.array([2])), np.eye(3)[[2]])
        with pytest.raises(IndexError):
            compiled(np.eye(3), np.array([bad]))


def test_an_array_that_the_loss_does_not_use_stays_whole(runs):
    W, unused = mn.array(np.ones(3)), mn.array(np.ones(3))

    @mn.jit
    def step(x):
        W.grad = unused.grad = 0
        (W @ x).backward()
        W.data, unused.data = W.data - W.grad, unused.data - unused.grad

    step(np.arange(3.0))
    assert (W.data.tolist(), unused.data.tolist(), len(runs)) == ([1, 0, -1], [1, 1, 1], 1)


def test_results_that_are_kept_are_never_overwritten():
    double = mn.jit(lambda X: 2 * X)
    kept = [double(np.full((100, 100), float(k)))[3] for k in range(6)]
    assert [row[0] for row in kept] == [0, 2, 4, 6, 8, 10]


def descent(W, wrap=mn.jit):
    @wrap
    def step(X):
        W.grad = 0
        np.sum(np.tanh(X @ W.T)).backward()
        W.data -= 0.1 * W.grad

    return step


def scalar_code(W):
    v = W[0, 0]

    def double():
        v.data *= 2

    return double


BETWEEN_STEPS = {
    "an element": lambda W: lambda: setattr(W[1, 1], "data", W[0, 0].data + W[0, 1].grad),
    "the whole": lambda W: lambda: setattr(W, "data", W.data * 2 + W.grad),
    "a row": lambda W: lambda: W.data.__setitem__(0, 1.0),
    "a new Value": lambda W: lambda: W.__setitem__((0, 0), mn.Value(3.0)),
    "a swap": lambda W: lambda: np.asarray(W).__setitem__([0, 1], np.asarray(W)[[1, 0]]),
    "plain arithmetic": lambda W: lambda: (W * W).sum().backward(),
    "compiled scalar code": scalar_code,
    "a step on a part": lambda W: (lambda step: lambda: step(np.ones((1, 3))))(descent(W[1:])),
}


@pytest.mark.parametrize("name", BETWEEN_STEPS)
def test_each_element_is_still_a_value(name, runs):
    ends = []
    for wrap in (lambda f: f), mn.jit:
        start, X = normal((4, 3), (5, 3))
        step, between = descent(W := mn.array(start), wrap), BETWEEN_STEPS[name](W)
        between = wrap(between) if "compiled" in name else between
        for _ in range(3):
            between()
            step(X)
        ends.append([W.data, W.grad, [v.data for v in W.flat]])
    same(*ends)
    assert len(runs) >= 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_have_the_latest_numbers(duplicate):
    descent(W := mn.array(np.ones((2, 3))))(np.zeros((1, 3)) + 0.1)
    expected = W.data.copy()
    assert Store.in_use(W) and expected[0, 0] < 1
    twin = duplicate(W)
    assert {type(v) for v in twin.flat} == {mn.Value} and (twin.data == expected).all()
    assert min(map(view.created, twin.flat)) > max(map(view.created, W.flat))


def view_then_update(W, X):
    rows = W[1:]
    W.data *= 2
    return (rows * X[0]).sum().data


def element_and_whole(W, X):
    ((X @ W.T).sum() * W[0, 0]).backward()
    W.data -= W.grad


def element_of_a_view(W, X):
    (X @ W.T).sum().backward()
    W[1:][0, 0].data = 5.0


def through_a_name(W, X):
    (X @ W.T).sum().backward()
    numbers = W.data
    numbers -= W.grad
    W.grad[0] = 7.0
    W.T.data = W.T.data * X[0, :, None]
    return (X @ W.T).data


def detached(W, X):
    H = X @ W.T
    (H * H.detach() * H.data + (W.detach() * W.astype(float)).sum()).sum(keepdims=True).backward()


def overlapping(W, X):
    (np.sum(W * X[0]) + np.sum(W.ravel()[::2] ** 2) + np.sum(W.flatten() ** 3)).backward()


@pytest.mark.parametrize(
    "f",
    [view_then_update, element_and_whole, element_of_a_view, through_a_name, detached, overlapping],
)
def test_two_ways_to_one_value(f):
    ends = []
    for wrap in (lambda f: f), mn.jit:
        start, X = normal((4, 3), (5, 3))
        step = wrap(partial(f, W := mn.array(start)))
        ends.append([[np.zeros(0) if (x := step(X)) is None else x for _ in "ab"], W.data, W.grad])
    same(*ends)


def test_reading_from_another_thread_loses_no_update(runs):
    W, done = mn.array(np.zeros((3, 3))), threading.Event()

    @mn.jit
    def step(X):
        W.data += X

    step(np.ones((3, 3)))

    def read():
        while not done.is_set():
            assert W[1, 1].data >= 1

    (reader := threading.Thread(target=read)).start()
    for _ in range(2000):
        step(np.ones((3, 3)))
    done.set()
    reader.join()
    assert (W.data == 2001).all() and runs


class Network(mn.Module):
    def __init__(self):
        self.W, self.b, self.V = map(mn.array, normal((3, 4), 4, (2, 4)))

    def __call__(self, X):
        return np.mean((np.tanh(X @ self.W + self.b) @ self.V.T - X[:, :2]) ** 2)


def with_optimizer(model):
    optimizer = mn.optimizers.Adam(0.1)

    def step(X):
        model.zero_grad()
        model(X).backward()
        optimizer.step(model.parameters())
        return model(X).data

    return step


def with_momentum(model):
    velocity, count = {name: np.zeros(x.shape) for name, x in vars(model).items()}, [0]

    def step(X):
        (loss := model(X)).backward()
        count[0] += 1
        for name, w in ("W", model.W), ("b", model.b), ("V", model.V):
            velocity[name] = 0.9 * velocity[name] + w.grad
            w.data -= velocity[name] / count[0]
        model.zero_grad()
        return loss.data

    return step


def with_data_as_values(model):
    def step(X):
        (loss := model(mn.array(mn.array(X) / 2))).backward()
        model.W.data -= model.W.grad
        return loss.data

    return step


def with_arguments(model):
    def step(W, b, X):
        np.sum(np.sin(X @ W + b)).backward()
        W.data -= 0.1 * W.grad
        return b.grad.sum()

    return step


@pytest.mark.parametrize(
    "make", [with_optimizer, with_momentum, with_data_as_values, with_arguments]
)
@pytest.mark.parametrize("is_checked", [False, True])
def test_ways_to_write_a_step(make, is_checked, runs, monkeypatch):
    monkeypatch.setattr(checks.SpotChecks, "is_due", lambda self: is_checked)
    ends = []
    for wrap in (lambda f: f), mn.jit:
        step = wrap(make(model := Network()))
        weights = (model.W, model.b) * (make is with_arguments)
        losses = [step(*weights, X) for X in normal(*[(5, 3)] * 4)]
        ends.append([losses, [(p.data, p.grad) for p in model.parameters()]])
    same(*ends)
    assert len(runs) == 4


@pytest.mark.parametrize("options", [{}, {"global_clipnorm": 0.1}])
def test_an_optimizer_s_settings_are_heeded(options, runs):
    ends = []
    for wrap in (lambda f: f), mn.jit:
        W, optimizer = mn.array(normal((3, 2))[0]), mn.optimizers.Adam(0.1, **options)

        @wrap
        def step(X, W=W, optimizer=optimizer):
            np.sin(X @ W).sum().backward()
            optimizer.step(W.flat)

        for X in normal(*[(5, 3)] * 4):
            step(X)
            optimizer.learning_rate /= 2
        ends.append(W.data)
    same(*ends)
    assert len(runs) == 4


def test_the_elements_of_a_filter_leave_the_image_whole(runs):
    ends = []
    for wrap in (lambda f: f), mn.jit:
        K, W = map(mn.array, normal((2, 2), (9, 9)))

        @wrap
        def step(X, K=K, W=W):
            K.grad = W.grad = 0
            H = X @ W
            windows = (H[i : i + 8, j : j + 8] * K[i, j] for i, j in np.ndindex(2, 2))
            np.tanh(sum(windows)).mean().backward()
            for p in K, W:
                p.data -= p.grad

        for X in normal(*[(9, 9)] * 3):
            step(X)
        ends.append([K.data, W.data, K.grad])
    same(*ends)
    assert len(runs) == 3


@pytest.mark.parametrize("large", [1, 1000])
def test_a_hidden_state_is_carried_in_plain_numbers(large, spot_checks, plain_runs, monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", large)
    monkeypatch.setattr(checks.SpotChecks, "is_due", lambda self: not self.count)
    ends = []
    for wrap in (lambda f: f), mn.jit:
        W, state = mn.array(normal((3, 3))[0]), {"h": np.zeros(3)}

        @wrap
        def step(x, W=W, state=state):
            (h := np.tanh(W @ state["h"] + x)).sum().backward()
            state["h"] = h.data

        for x in normal(*[3] * 5):
            step(x)
        ends.append([W.grad, state["h"]])
    same(*ends)
    assert len(plain_runs) == 1


@pytest.mark.parametrize("large", [1, 1000])
def test_grad_may_update_plain_arrays(large, monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", large)
    state = {"w": np.ones(3)}

    @mn.jit
    def step(x):
        state["w"] = state["w"] - 0.25 * mn.grad(lambda w: np.sum((w - x) ** 2))(state["w"])

    step(np.zeros(3)), step(np.arange(3.0))
    same(state["w"], [np.array([0.25, 0.75, 1.25])])


@pytest.mark.parametrize("large", [1, 1000])
def test_float32_is_compared_as_numpy_does(large, monkeypatch, plain_runs):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", large)
    compiled = mn.jit(lambda x: x >= 0.7)
    assert compiled(np.float32([0.6, 0.8])).tolist() == [False, True] and not plain_runs
    assert compiled(np.float32([0.6, 0.7])).tolist() == [False, True]


@pytest.mark.parametrize("large", [1, 1000])
def test_the_rounding_of_float32_is_no_mismatch(large, spot_checks, monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", large)

    def centred(pixels):
        x = pixels.astype(np.float32) / 255
        return x - x.mean()

    pixels = np.arange(201, dtype=np.uint8)
    np.testing.assert_allclose(mn.jit(centred)(pixels), (pixels - 100.0) / 255, atol=1e-6)


def test_pixels_that_are_cast_to_floats_may_be_negative(monkeypatch, plain_runs):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", 1000)
    assert mn.jit(lambda x: x.astype(float) - 128)(np.uint8([1, 200])).tolist() == [-127, 72]
    assert not plain_runs


@pytest.mark.parametrize("large", [1, 1000])
def test_an_array_says_whether_it_holds_values(large, monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", large)
    W = mn.array(np.ones((2, 2)))

    def f(X):
        arrays = X, X @ W, (X @ W).data
        return [(isinstance(x, type(W)), hasattr(x, "detach")) for x in arrays]

    assert mn.jit(f)(np.eye(2)) == [(False, False), (True, True), (False, False)]


def test_a_product_of_long_masks_is_a_mask(monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", 1000)
    for f in lambda X: (X[:, 0] > 0) @ (X[:, 1] > 0), lambda X: (X > 0).T @ (X < 0):
        same(mn.jit(f)(*normal((2000, 2))), f(*normal((2000, 2))))


def test_a_wrong_kernel_is_caught_on_a_few_rows(spot_checks, monkeypatch):
    monkeypatch.setattr(checks, "TOO_SLOW", 0.02)
    monkeypatch.setitem(loops._IDENTITY, ops.add, 1.0)
    monkeypatch.setattr(machine, "_cache", Recent(512))
    w, X = normal(20, (5000, 20))
    with pytest.warns(UserWarning, match="disagreed"):
        found = mn.jit(mn.value_and_grad(lambda w, X: np.tanh(X @ w).sum()))(w, X)[0]
    assert found == pytest.approx(np.tanh(X @ w).sum())


def test_the_work_of_compiling_does_not_grow_with_the_weights(monkeypatch):
    counts, init = [], ArrayProgram.__init__
    monkeypatch.setattr(
        ArrayProgram, "__init__", lambda *args: counts.append(len(args[1].nodes)) or init(*args)
    )
    for size in 2, 200:
        descent(mn.array(np.ones((size, size))))(np.ones((size, size)))
    assert len(counts) == 2 and counts[0] == counts[1]


@pytest.mark.parametrize("size", [(3, 70), (70, 3), (13, 37), (250, 250)])
def test_products_of_any_size_and_layout(size, runs):
    A, B = normal(size, size)
    for f in lambda A, B: A @ B.T, lambda A, B: A.T @ B, lambda A, B: A[::-1, 1:] @ B.T[1:, ::2]:
        same(mn.jit(f)(A, B), f(A, B))
    assert len(runs) == 3


def test_what_would_take_long_to_unroll_runs_as_python():
    def product(A):
        A = np.cumsum(A[:1], 0) + A
        return A @ A

    for f, shape in (product, (2, 90, 90)), (lambda x: np.median(np.cumsum(x)), 2000):
        with pytest.warns(UserWarning, match=r"np\.cumsum.*one by one.*plain Python"):
            same(mn.jit(f)(np.ones(shape)), f(np.ones(shape)))


def test_a_tall_table_goes_by_rows_if_it_can(runs, monkeypatch):
    monkeypatch.setattr(batch_tape, "MANY_NUMBERS", 1000)
    (X,) = normal((2000, 3))
    for f, is_whole in (lambda X: np.sin(X).sum(), False), (lambda X: X / X.std(0), True):
        same(mn.jit(f)(X), f(X))
        assert len(runs) == is_whole


def test_a_large_array_that_is_used_weight_by_weight_runs_as_python():
    W = mn.array(np.ones((250, 250)))

    @mn.jit
    def step(x):
        (x @ W)[0].backward()
        W[0, 0].data -= W[0, 0].grad

    with pytest.warns(UserWarning, match="one by one"):
        step(np.full(250, 3.0))
    assert W[0, 0].data == -2


@pytest.mark.parametrize("is_local", [False, True])
def test_an_optimizer_s_second_step_in_a_call_goes_on_from_the_first(is_local, runs):
    def train(decorator):
        W, kept = mn.array(normal((3, 2))[0]), mn.optimizers.Adam(0.1)

        @decorator
        def steps(X):
            optimizer = mn.optimizers.Adam(0.1) if is_local else kept
            for _ in range(2):
                W.grad = 0
                np.sum(np.tanh(X @ W) ** 2).backward()
                optimizer.step([W])

        for X in normal((4, 3), (4, 3), seed=1):
            steps(X)
        return W.data

    same(train(mn.jit), train(lambda f: f))
    assert len(runs) == 2


@pytest.mark.parametrize("kind", [mn.optimizers.SGD, mn.optimizers.Adam])
def test_an_optimizer_moves_single_values_beside_whole_arrays(kind, runs):
    def train(decorator):
        a, b, optimizer = mn.Value(0.5), mn.Value(0.0), kind(0.1)

        @decorator
        def step(X):
            np.mean((a * X + b - X.T) ** 2).backward()
            optimizer.step([a, b])

        for X in normal((40, 40), (40, 40)):
            step(X)
        return a.data, b.data

    same(train(mn.jit), train(lambda f: f))
    assert len(runs) == 2
