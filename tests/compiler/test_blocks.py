"""Weights that stay whole under fit and predict, against the same work on plain Values."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import SHAPES
from test_training_plans import Words, agree

import micrograd_nn as mn
from micrograd_nn.compiler.frontend import blocks
from micrograd_nn.compiler.frontend.lowering import Lowering
from micrograd_nn.compiler.program import BLOCK

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-1, 1, (11, 5)), RNG.random(11)
BATCHES = [1, 7]


@pytest.fixture
def programs(monkeypatch, plans):
    """Every program that is lowered from here on."""
    found, real = [], Lowering.__init__
    monkeypatch.setattr(Lowering, "__init__", lambda *args: real(*args) or found.append(args[0]))
    return lambda: [lowering.program for lowering in found]


@pytest.fixture
def whole(monkeypatch, programs):
    """Even short sums become blocks, and the test must have made some."""
    monkeypatch.setattr(blocks, "MANY", 1)
    monkeypatch.setattr(blocks, "LONG", 4)
    yield
    assert any(program.blocks for program in programs())


def fits(model, batch, X=X):
    agree(model, X, Y, mn.optimizers.Adam(0.01), X, loss="mse", batch_size=batch)


@pytest.mark.parametrize("batch", BATCHES)
def test_layers(whole, host, batch):
    fits(mn.MLP(5, [9, 6, 1], "tanh", seed=0), batch)


@pytest.mark.parametrize("batch", BATCHES)
def test_modules_of_any_shape(whole, batch):
    for shape in SHAPES:
        fits(shape(5, 4), batch)


@pytest.mark.parametrize("batch", BATCHES)
def test_look_ups_and_a_frozen_layer(whole, batch):
    fits(Words(), batch, RNG.integers(0, 5, (11, 3)) * 1.0)


class Tangled(mn.Module):
    """One matrix is used by rows, by columns, as a table, in a penalty and by one element."""

    def __init__(self):
        self.W = mn.array(np.random.default_rng(1).normal(0, 0.5, (5, 5)))

    def __call__(self, x):
        h = np.tanh(self.W @ np.tanh(mn.array(x) @ self.W))
        picked = mn.take(self.W, 1.0 * (x[0] > 0))
        return (
            h @ picked + mn.dot([x[0] ** 0] * 5, self.W[2]) + self.W[0] @ self.W[0] * self.W[1, 1]
        )


class SideBySide(mn.Module):
    """A sum's inputs are some that come from blocks, and later ones that do not."""

    def __init__(self):
        self.wide, self.narrow = mn.Layer(5, 3, "tanh", seed=0), mn.Layer(1, 2, "tanh", seed=1)
        self.last = mn.Layer(5, 2, "tanh", seed=2)

    def __call__(self, x):
        return sum(self.last([*self.wide(x), *self.narrow([x[0] * x[1]])]))


class PartlyFrozen(Tangled):
    def parameters(self):
        return list(self.W.flat[::2])


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("model", [Tangled, SideBySide, PartlyFrozen])
def test_weights_that_are_used_in_many_ways(whole, model, batch):
    fits(model(), batch)


class Wired(mn.Module):
    """Each layer or look-up reads any of the Values before it, with any run of the weights."""

    def __init__(self, seed):
        self.seed, self.w = seed, [mn.Value(math.sin(i * i) / 2) for i in range(60)]

    def __call__(self, x):
        draw, pool = random.Random(self.seed), list(x)

        def weights(count):
            return self.w[draw.randrange(60 - 2 * count) :: draw.choice([1, 2])][:count]

        for width in 5, *draw.choices([2, 3, 4, 5, 7], k=draw.randint(1, 5)):
            inputs = draw.choice([pool[-width:], draw.choices(pool, k=width)])
            for _ in range(draw.randint(1, 4)):
                sides = draw.sample([weights(len(inputs)), inputs], 2)
                pool.append(mn.tanh(mn.dot(*sides) + draw.choice([0, *self.w[:3], *pool])))
            if draw.random() < 0.4:
                table = draw.choice([weights(5), pool[-5:]])
                pool.append(mn.take(table, 3 * (draw.choice(pool) > 0)) * draw.choice(pool))
        return mn.dot(weights(len(pool[-9:])), pool[-9:])


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from(BATCHES))
def test_random_wirings(whole, seed, batch):
    agree(Wired(seed), X, Y, mn.optimizers.SGD(0.1), X, loss="mse", batch_size=batch)


def test_models_that_differ_only_in_which_weights_they_use_share_no_plan(whole):
    class Picky(Tangled):
        def __call__(self, x):
            return mn.dot(list(self.W[self.row]), x)

    for Picky.row in 0, 1:
        fits(Picky(), 7)


def test_a_graph_that_the_model_keeps_is_the_one_that_it_made(whole):
    class Keeper(mn.Module):
        def __init__(self):
            self.neuron, self.last = mn.Neuron(5, False, seed=0), mn.Value(0.0)

        def __call__(self, x):
            vars(self)["last"] = self.neuron(x)
            return self.last

    mn.predict(model := Keeper(), X[:1])
    model.last.backward()
    assert [w.grad for w in model.neuron.w] == X[0].tolist()


def test_a_program_grows_with_the_neurons_and_not_the_weights(programs):
    model, rows = mn.MLP(200, [100, 100, 1], seed=0), RNG.normal(size=(4, 200))
    mn.fit(model, rows, rows[:, 0], loss="mse", optimizer="sgd", verbose=False)
    program = max(programs(), key=lambda program: len(program.nodes))
    assert sum(op is BLOCK for op, _ in program.nodes) > 200
    assert sum(len(args) for _, args in program.nodes) + len(program.sums.a) < 5000
