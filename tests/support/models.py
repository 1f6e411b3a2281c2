"""Modules of many shapes, for comparing compiled training with eager training."""

import math
import random

import micrograd_nn as mn


def values(rng, *shape):
    if not shape:
        return mn.Value(rng.uniform(-0.7, 0.7))
    return [values(rng, *shape[1:]) for _ in range(shape[0])]


class Recurrent(mn.Module):
    def __init__(self, width, units):
        rng = random.Random(0)
        self.w, self.b, self.out = (
            values(rng, units, units + 1),
            values(rng, units),
            values(rng, units),
        )

    def __call__(self, xs):
        h = [0.0] * len(self.b)
        for x in xs:
            h = [mn.tanh(mn.dot(w, [*h, x], b)) for w, b in zip(self.w, self.b, strict=True)]
        return mn.dot(self.out, h)


class Skip(mn.Module):
    def __init__(self, width, units):
        self.up = mn.Layer(width, units + 1, "tanh", seed=0)
        self.again = mn.Layer(units + 1, units + 1, "sigmoid", seed=1)
        self.down = mn.Neuron(units + 1 + width, False, seed=2)

    def __call__(self, x):
        h = self.up(x)
        for _ in range(2):
            h = [a + b for a, b in zip(h, self.again(h), strict=True)]
        return self.down(h + x)


class Tied(mn.Module):
    """An autoencoder that uses one matrix both ways, written with sum and not dot."""

    def __init__(self, width, units):
        self.w = values(random.Random(0), units, width)

    def __call__(self, x):
        h = [mn.softplus(sum(w * v for w, v in zip(row, x, strict=True))) for row in self.w]
        back = [sum(v * row[i] for row, v in zip(self.w, h, strict=True)) for i in range(len(x))]
        return mn.logsumexp(back)


class Convolution(mn.Module):
    def __init__(self, width, units):
        rng = random.Random(0)
        self.kernels, self.bias = values(rng, units, 3), values(rng)

    def __call__(self, x):
        x = [0.0, *x, 0.0]
        spots = range(len(x) - 2)
        return sum(mn.sin(mn.dot(k, x[i : i + 3], self.bias)) for k in self.kernels for i in spots)


class Attention(mn.Module):
    def __init__(self, width, units):
        self.q, self.k = (mn.Layer(1, units + 1, False, seed=seed) for seed in (0, 1))

    def __call__(self, x):
        queries, keys = [self.q(v) for v in x], [self.k(v) for v in x]
        return sum(mn.dot(mn.softmax([mn.dot(q, k) for k in keys]), x) for q in queries)


class Spring(mn.Module):
    """Parameters that are transformed before they meet the data, and one that is never used."""

    def __init__(self, width, units):
        self.stiffness, self.drag, self.unused = values(random.Random(0), 3)
        self.steps = units

    def __call__(self, x):
        place, speed = x[0], x[-1]
        for _ in range(self.steps):
            speed -= 0.1 * (mn.exp(self.stiffness) * place + self.drag**2 * speed)
            place += 0.1 * speed
        return place + self.drag


class Gated(mn.Module):
    """Branches not taken hold nan, which must not reach the gradient."""

    def __init__(self, width, units):
        self.layer = mn.Layer(width, units + 1, False, seed=0)

    def __call__(self, x):
        zs = self.layer(x)
        return sum(mn.where(z > 0.1, mn.log(z), z) + mn.sqrt(mn.relu(z - 0.5)) for z in zs)


atan = mn.primitive("atan", math.atan, lambda out, x: (1 / (1 + x * x),))
erf = mn.primitive("erf", math.erf, lambda out, x: (2 / math.sqrt(math.pi) * math.exp(-x * x),))


class Primitives(mn.Module):
    def __init__(self, width, units):
        self.net = mn.MLP(width, [units, 1], activation=atan, output=erf, seed=0)

    def __call__(self, x):
        return self.net(x)


class Slope(mn.Module):
    """The model's output is itself a derivative."""

    def __init__(self, width, units):
        self.net = mn.MLP(width, [units, 1], activation="tanh", seed=0)

    def __call__(self, x):
        return mn.grad(self.net)(x)[0]


SHAPES = [Recurrent, Skip, Tied, Convolution, Attention, Spring, Gated, Primitives, Slope]


def weights(model):
    return [p.data for p in model.parameters()]


def classifier(optimizer=None, seed=0):
    """A compiled Sequential for the coffee data, with its scaling inside."""
    scale = mn.Normalization()
    scale.adapt(mn.datasets.coffee()[0])
    layers = [mn.Input((2,)), scale, mn.Dense(3, "tanh", name="hidden"), mn.Dense(1, "sigmoid")]
    model = mn.Sequential(layers, seed=seed)
    model.compile(optimizer or mn.optimizers.Adam(0.03), "binary_crossentropy", ["accuracy"])
    return model
