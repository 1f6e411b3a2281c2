"""Programs in micrograd's idioms, which must give its numbers with only the import changed."""

import math
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.engine import Value
from micrograd_nn.nn import MLP, Layer

OURS = SimpleNamespace(Value=Value, MLP=MLP, Layer=Layer)


def hinge_loop(lib):
    random.seed(1)
    model, X = lib.MLP(2, [6, 6, 1]), np.random.default_rng(1).normal(size=(20, 2))
    y = np.sign(X[:, 0] * X[:, 1])
    for step in range(10):
        scores = [model(list(map(lib.Value, row))) for row in X]
        margins = [(1 + -label * score).relu() for label, score in zip(y, scores, strict=True)]
        loss = sum(margins) * (1 / len(X)) + np.float64(1e-3) * sum(
            p * p for p in model.parameters()
        )
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.5 / (1 + step) * p.grad
    return loss.data


def adam_on_the_values(lib):
    random.seed(2)
    model = lib.MLP(1, [4, 1])
    for p in model.parameters():
        p.m = p.v = 0.0
    for t in range(1, 16):
        loss = sum((model([x]) - x * x) ** 2 for x in (-1.0, 0.5, 2.0))
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.m, p.v = 0.9 * p.m + 0.1 * p.grad, 0.99 * p.v + 0.01 * p.grad**2
            p.data -= 0.05 * p.m / (1 - 0.9**t) / (math.sqrt(p.v / (1 - 0.99**t)) + 1e-8)
    return loss.data


def own_exp(lib, x):
    out = lib.Value(math.exp(x.data), (x,), "exp")

    def step():
        x.grad += out.data * out.grad

    out._backward = step
    return out


def attention(lib):
    random.seed(3)
    maps = [lib.Layer(3, 3, nonlin=False) for _ in range(3)]
    tokens = [[random.gauss(0, 1) for _ in range(3)] for _ in range(4)]
    queries, keys, values = ([layer(token) for token in tokens] for layer in maps)
    loss = 0
    for query, token in zip(queries, tokens, strict=True):
        scores = [sum(q * k for q, k in zip(query, key, strict=True)) / 3**0.5 for key in keys]
        lifted = [own_exp(lib, s - max(s.data for s in scores)) for s in scores]
        for i, target in enumerate(token):
            mixed = sum(e * v[i] for e, v in zip(lifted, values, strict=True)) / sum(lifted)
            loss += (mixed - target) ** 2
    loss.backward()
    return sum(k * p.grad for k, p in enumerate(p for m in maps for p in m.parameters()))


# The numbers are what micrograd 0.1.0 gives for the same functions.
@pytest.mark.parametrize(
    "program, expected",
    [
        (hinge_loop, 0.6229601842420578),
        (adam_on_the_values, 0.6567587532971719),
        (attention, 636.5602214072908),
    ],
)
def test_the_same_numbers(program, expected):
    assert program(OURS) == pytest.approx(expected, rel=1e-10)


def test_a_home_made_walker_and_backward():
    def walk(node, order):
        if node not in order:
            for child in node._prev:
                walk(child, order)
            order.append(node)
        return order

    a, b = Value(2.0), Value(-3.0)
    root = (a * b + a * a + 5).relu()
    order = walk(root, [])
    assert [node._op for node in order] == ["", "", "*", "*", "+", "", "+", "relu"]
    assert order[5].data == 5 and order[2]._prev == {a, b}
    root.grad = 1.0
    for node in reversed(order):
        node._backward()  # on the leaves too
    assert (a.grad, b.grad) == (1, 2)


def test_a_subclass_may_add_methods():
    class Mine(Value):
        def exp2(self):
            return own_exp(OURS, self * math.log(2))

    x = Mine(3.0)
    x.exp2().backward()
    assert x.grad == pytest.approx(8 * math.log(2))


def test_a_node_with_children_and_no_backward_is_an_error():
    with pytest.raises(TypeError, match="no _backward"):
        Value(1.0, (Value(2.0),), "mine").backward()


def test_a_hand_made_node_trains_eagerly_and_says_so_once():
    model = mn.Neuron(1, activation=lambda z: own_exp(OURS, z), seed=0)
    options = {"loss": "mse", "optimizer": mn.optimizers.SGD(0.05), "epochs": 300, "verbose": False}
    with pytest.warns(
        UserWarning, match=r"test_micrograd_programs.py, line \d+.*lib.Value"
    ) as said:
        mn.fit(model, [0, 1], [1, 2], **options)
    assert len(said) == 1 and model.w[0].data == pytest.approx(math.log(2), abs=1e-2)


def test_a_subclass_may_define_its_own_step():
    class Doubled(Value):
        def _backward(self):
            for child in self._prev:
                child.grad += 2 * self.grad

    x = Value(3.0)
    (Doubled(6.0, [x]) * 5).backward()
    assert x.grad == 10


def test_a_step_may_be_wrapped():
    x, seen = Value(3.0), []
    y = x * x
    step = y._backward
    y._backward = lambda: (seen.append(y.grad), step())
    (y * 2).backward()
    assert (seen, x.grad) == ([2], 12)


def test_a_graph_cut_loose_leaves_its_weights_adding_up():
    w = Value(3.0)
    for _ in range(2):
        loss = w * w
        loss.backward()
        for node in loss, w:
            node._prev, node._backward = set(), lambda: None
    assert w.grad == 12


def times(a, b):
    """A node in microgpt's manner: its number, its children and its local gradients."""
    return Value(a.data * b.data, (a, b), (b.data, a.data))


def test_a_node_may_be_given_its_local_gradients():
    x, y = Value(3.0), Value(2.0)
    e = times(times(x, x), y) + Value(max(0, y.data), (y,), (int(y.data > 0),))
    x.data = 100.0
    e.backward()
    assert (e.data, x.grad, y.grad) == (20, 12, 10)
    assert times(x, y)._prev == {x, y}
    twin, x_twin = pickle.loads(pickle.dumps((e, x)))
    twin.backward()
    assert (x.grad, x_twin.grad) == (12, 24)


def test_given_gradients_are_first_derivatives_only():
    assert mn.grad(lambda x: times(x, x))(3.0) == 6
    with pytest.raises(TypeError, match="first derivatives only"):
        mn.hessian(lambda x: times(x, x))(3.0)


def test_each_child_needs_a_local_gradient():
    with pytest.raises(ValueError, match="got 1 for 2"):
        Value(6.0, (Value(2), Value(3)), (3.0,))


def test_children_may_be_given_after_the_step():
    x, out = Value(3.0), Value(6.0)
    out._backward = lambda: setattr(x, "grad", x.grad + 2 * out.grad)
    out._prev = {x}
    (out * 5).backward()
    assert x.grad == 10


def test_a_backward_of_your_own_may_read_the_local_gradients():
    x, w = Value(3.0), mn.array([1.0, 2.0])
    e = times(x, 2 * x) + w @ [x, 5.0] - 1
    e.grad = 1.0
    for node in reversed(mn.engine.history(e)):
        for child, local_grad in zip(node._children, node._local_grads, strict=True):
            child.grad += local_grad * node.grad
    assert (x.grad, w.grad.tolist()) == (13, [3, 5])
