"""The least that a scalar autograd can be, and programs that run on it or on any Value."""

import math
import random
from operator import getitem


class Value:
    """Four slots, slopes worked out in the forward pass, and a recursive walk."""

    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data, inputs=(), slopes=()):
        self.data = data
        self.grad = 0
        self.inputs = inputs
        self.slopes = slopes

    def __add__(self, other):
        if not isinstance(other, Value):
            other = Value(other)
        return Value(self.data + other.data, (self, other), (1, 1))

    def __mul__(self, other):
        if not isinstance(other, Value):
            other = Value(other)
        return Value(self.data * other.data, (self, other), (other.data, self.data))

    def __pow__(self, n):
        return Value(self.data**n, (self,), (n * self.data ** (n - 1),))

    def exp(self):
        out = math.exp(self.data)
        return Value(out, (self,), (out,))

    def log(self):
        return Value(math.log(self.data), (self,), (1 / self.data,))

    def tanh(self):
        out = math.tanh(self.data)
        return Value(out, (self,), (1 - out * out,))

    def relu(self):
        return Value(max(0, self.data), (self,), (float(self.data > 0),))

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1

    __radd__, __rmul__ = __add__, __mul__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for source in node.inputs:
                    visit(source)
                order.append(node)

        visit(self)
        self.grad = 1
        for node in reversed(order):
            for source, slope in zip(node.inputs, node.slopes):  # noqa: B905, as strict is slower
                source.grad += slope * node.grad


def linear(rows, x):
    return [sum(w * v for w, v in zip(row, x, strict=True)) for row in rows]


def softmax(scores):
    top = max(score.data for score in scores)
    lifted = [(score - top).exp() for score in scores]
    whole = sum(lifted)
    return [e / whole for e in lifted]


def rms_norm(x):
    scale = (sum(v * v for v in x) / len(x) + 1e-5) ** -0.5
    return [v * scale for v in x]


def add(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


class SmallGPT:
    """27 tokens, 16 positions, width 16, 4 heads and one block: 4,192 weights."""

    def __init__(self, Value, seed=0):
        draw = random.Random(seed).gauss
        shapes = {"token": (27, 16), "position": (16, 16), "up": (64, 16), "down": (16, 64)}
        shapes |= dict.fromkeys(["query", "key", "value", "mix"], (16, 16)) | {"head": (27, 16)}
        self.weights = {
            name: [[Value(draw(0, 0.08)) for _ in range(columns)] for _ in range(rows)]
            for name, (rows, columns) in shapes.items()
        }
        self.parameters = [w for table in self.weights.values() for row in table for w in row]


def gpt_loss(w, tokens, take=getitem):
    """The mean cross-entropy of each token, given those before it."""
    keys, values, losses = [], [], []
    for position, token in enumerate(tokens[:-1]):
        x = rms_norm(add(take(w["token"], token), w["position"][position]))
        normed = rms_norm(x)
        query = linear(w["query"], normed)
        keys.append(linear(w["key"], normed))
        values.append(linear(w["value"], normed))
        attended = []
        for start in range(0, 16, 4):
            head = slice(start, start + 4)
            scores = linear([key[head] for key in keys], query[head])
            shares = softmax([score / 2 for score in scores])
            attended += linear(zip(*(value[head] for value in values), strict=True), shares)
        x = add(x, linear(w["mix"], attended))
        x = add(x, linear(w["down"], [h.relu() for h in linear(w["up"], rms_norm(x))]))
        chances = softmax(linear(w["head"], x))
        losses.append(-take(chances, tokens[position + 1]).log())
    return sum(losses) / len(losses)


def gpt_step(Value):
    """A function that takes one step of Adam on one name, by default of six letters."""
    model, names = SmallGPT(Value), random.Random(1)
    means, squares = ([0.0] * len(model.parameters) for _ in range(2))
    steps, loss = 0, None  # as in a plain loop, a graph lives until the next one is built

    def step(tokens=None):
        nonlocal steps, loss
        steps += 1
        loss = gpt_loss(model.weights, tokens or [26, *names.choices(range(26), k=6), 26])
        loss.backward()
        for i, p in enumerate(model.parameters):
            means[i] = 0.85 * means[i] + 0.15 * p.grad
            squares[i] = 0.99 * squares[i] + 0.01 * p.grad**2
            size = (squares[i] / (1 - 0.99**steps)) ** 0.5 + 1e-8
            p.data -= 0.01 * means[i] / (1 - 0.85**steps) / size
            p.grad = 0
        return loss.data

    return step


def hinge_step(model, Value):
    def step(X, y):
        scores = [model(list(map(Value, row))) for row in X]
        losses = [(1 + -target * score).relu() for target, score in zip(y, scores, strict=True)]
        loss = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
        return loss.data

    return step
