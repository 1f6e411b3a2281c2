"""Training scripts in the styles that learners write. Each is right as it stands."""

XOR = """\
import numpy as np
X = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 1]])
y = np.array([[0], [1], [1], [0], [1]])
def sigmoid(x):
    return 1 / (1 + np.exp(-x))
def slope(x):
    return x * (1 - x)
"""

TOP_LEVEL = f"""{XOR}\
w0, w1 = np.random.randn(2, 3), np.random.randn(3, 1)
for i in range(100000):
    z = np.dot(X, w0)
    hidden = sigmoid(z)
    out = sigmoid(np.dot(hidden, w1))
    out_delta = (y - out) * slope(out)
    hidden_error = out_delta.dot(w1.T)
    hidden_delta = hidden_error * slope(hidden)
    w1 += hidden.T.dot(out_delta)
    w0 += X.T.dot(hidden_delta)
"""

BEANS = """\
import math, random
xs = sorted(2 * random.random() for _ in range(100))
ys = [1 if 0.8 < 0.7 * x + 0.5 < 1.4 else 0 for x in xs]
def sigmoid(x):
    return 1 / (1 + math.exp(-x))
w11_1, b1_1, w21_1, b2_1, w11_2, w21_2, b1_2 = (random.random() for _ in range(7))
alpha = 0.03
for _ in range(5000):
    for x, y in zip(xs, ys):
        z1_1 = w11_1 * x + b1_1
        a1_1 = sigmoid(z1_1)
        z2_1 = w21_1 * x + b2_1
        a2_1 = sigmoid(z2_1)
        z1_2 = w11_2 * a1_1 + w21_2 * a2_1 + b1_2
        a1_2 = sigmoid(z1_2)
        e = (y - a1_2) ** 2
        deda1_2 = -2 * (y - a1_2)
        da1_2dz1_2 = a1_2 * (1 - a1_2)
        dedz1_2 = deda1_2 * da1_2dz1_2
        dedz1_1 = dedz1_2 * w11_2 * a1_1 * (1 - a1_1)
        dedz2_1 = dedz1_2 * w21_2 * a2_1 * (1 - a2_1)
        w11_2 = w11_2 - alpha * dedz1_2 * a1_1
        w21_2 = w21_2 - alpha * dedz1_2 * a2_1
        b1_2 = b1_2 - alpha * dedz1_2
        w11_1 = w11_1 - alpha * dedz1_1 * x
        b1_1 = b1_1 - alpha * dedz1_1
        w21_1 = w21_1 - alpha * dedz2_1 * x
        b2_1 = b2_1 - alpha * dedz2_1
"""

LINE = """\
xs, ys = [1, 2, 3, 4, 5], [3.1, 4.9, 7.2, 9.0, 10.8]
m, c = 0, 0
for epoch in range(1000):
    dm = dc = 0
    for x, y in zip(xs, ys):
        miss = m * x + c - y
        dm += 2 * miss * x
        dc += 2 * miss
    m -= 0.01 * dm / len(xs)
    c -= 0.01 * dc / len(xs)
"""

DATA = """\
import numpy as np
rng = np.random.default_rng()
X, labels = rng.normal(size=(60, 3)), rng.integers(4, size=60)
Y = np.eye(4)[labels]
def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
"""

DICTS = f"""{DATA}\
import copy
def forward(p, X):
    Z1 = X @ p["W1"] + p["b1"]
    A1 = np.maximum(0, Z1)
    Z2 = A1 @ p["W2"] + p["b2"]
    return softmax(Z2), {{"Z1": Z1, "A1": A1}}
def backward(p, cache, A2, X, Y):
    m = len(X)
    dZ2 = A2 - Y
    dW2 = cache["A1"].T @ dZ2 / m
    db2 = np.sum(dZ2, axis=0) / m
    dA1 = dZ2 @ p["W2"].T
    dZ1 = dA1 * (cache["Z1"] > 0)
    dW1 = X.T @ dZ1 / m
    db1 = np.sum(dZ1, axis=0) / m
    return {{"W1": dW1, "b1": db1, "W2": dW2, "b2": db2}}
def update(p, grads):
    p = copy.deepcopy(p)
    for name in p:
        p[name] = p[name] - 0.1 * grads[name]
    return p
p = {{"W1": rng.normal(size=(3, 4)), "b1": np.zeros(4), "W2": rng.normal(size=(4, 4)), "b2": np.zeros(4)}}
state = {{name: [0, 0] for name in p}}
for t in range(1, 1000):
    batch = rng.choice(60, 16)
    A2, cache = forward(p, X[batch])
    cost = -np.mean(np.sum(Y[batch] * np.log(A2 + 1e-8), axis=1))
    p = update(p, backward(p, cache, A2, X[batch], Y[batch]))
"""  # noqa: E501

PLAIN_UPDATE = "p[name] = p[name] - 0.1 * grads[name]"
OPTIMIZERS = {
    "momentum": "state[name][0] = 0.9 * state[name][0] - 0.1 * grads[name]; p[name] += state[name][0]",  # noqa: E501
    "adam": (
        "g = grads[name]; m, v = state[name]; m = 0.9 * m + 0.1 * g; v = 0.999 * v + 0.001 * g**2; "
        "state[name] = m, v; "
        "p[name] -= 0.01 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)"
    ),
    "rmsprop": (
        "state[name][1] = 0.9 * state[name][1] + 0.1 * grads[name] * grads[name]; "
        "p[name] -= 0.01 / (state[name][1] + 1e-8) ** 0.5 * grads[name]"
    ),
    "clipping": "p[name] -= 0.1 * np.clip(grads[name], -0.01, 0.01)",
    "norm": "p[name] -= 0.1 * grads[name] * min(1, 0.01 / np.linalg.norm(grads[name]))",
    "decay": "p[name] -= 0.1 * (grads[name] + 0.01 * p[name])",
    "lasso": "p[name] -= 0.1 * (grads[name] + 0.01 * np.sign(p[name]))",
    "shrinking": "p[name] = (1 - 0.1 * 0.01) * p[name] - 0.1 * grads[name]",
    "schedule": "p[name] += -0.1 / (1 + t) * grads[name]",
}

LAYERS = f"""{DATA}\
class Dense:
    def __init__(self, n, k):
        self.W, self.b = rng.normal(size=(n, k)) / 2, np.zeros((1, k))
    def __call__(self, x):
        self.x = x
        return x @ self.W + self.b
    def backward(self, grad):
        back = grad @ self.W.T
        self.W -= 0.1 * self.x.T @ grad
        self.b -= 0.1 * grad.sum(axis=0, keepdims=True)
        return back
class Tanh:
    def __call__(self, x):
        self.x, self.y = x, np.tanh(x)
        return self.y
    def backward(self, grad):
        return grad * (1 - self.y**2)
class Dropout:
    def __call__(self, x):
        self.keep = 0.8
        self.mask = rng.random(x.shape) < self.keep
        return x * self.mask / self.keep
    def backward(self, grad):
        return grad * self.mask / self.keep
class Network:
    layers = [Dense(3, 5), Tanh(), Dropout(), Dense(5, 5), Tanh(), Dense(5, 4)]
    def fit(self, X, Y):
        while True:
            out = X
            for layer in self.layers:
                out = layer(out)
            print(np.mean((out - Y) ** 2))
            grad = 2 * (out - Y) / Y.size
            for layer in reversed(self.layers):
                grad = layer.backward(grad)
Network().fit(X, Y)
"""

COMPREHENSIONS = f"""{XOR}\
sizes = [2, 3, 3, 1]
weights = [np.random.randn(k, n) for n, k in zip(sizes, sizes[1:])]
biases = [np.random.randn(k, 1) for k in sizes[1:]]
def backprop(x, target):
    acts, zs = [x], []
    for w, b in zip(weights, biases):
        zs.append(w @ acts[-1] + b)
        acts.append(sigmoid(zs[-1]))
    delta = (acts[-1] - target) * slope(acts[-1])
    dws, dbs = [delta @ acts[-2].T], [delta]
    for k in range(2, len(sizes)):
        delta = (weights[-k + 1].T @ delta) * slope(acts[-k])
        dws, dbs = [delta @ acts[-k - 1].T] + dws, [delta] + dbs
    return dws, dbs
for epoch in range(1000):
    total_w, total_b = [np.zeros(w.shape) for w in weights], [np.zeros(b.shape) for b in biases]
    for x, target in zip(X, y):
        dws, dbs = backprop(x.reshape(2, 1), target)
        total_w = [total + dw for total, dw in zip(total_w, dws)]
        total_b = [total + db for total, db in zip(total_b, dbs)]
    weights = [w - 0.5 / len(X) * dw for w, dw in zip(weights, total_w)]
    biases = [b - 0.5 / len(X) * db for b, db in zip(biases, total_b)]
"""

LISTS = """\
from math import tanh
from random import uniform
rows = [([0.5, 1, 1], [0, 1]), ([1, 0.2, 1], [1, 0]), ([-1, 1, 1], [1, 1])]
V = [[uniform(-1, 1) for _ in range(3)] for _ in range(3)]
W = [[uniform(-1, 1) for _ in range(3)] for _ in range(2)]
for epoch in range(1000):
    for x, target in rows:
        z = [sum(v * xi for v, xi in zip(row, x)) for row in V]
        h = list(map(tanh, z))
        out = [sum(W[k][j] * h[j] for j in range(3)) for k in range(2)]
        miss = [target[k] - out[k] for k in range(2)]
        back = [0.0] * 3
        for j in range(3):
            for k in range(2):
                back[j] += miss[k] * W[k][j]
            back[j] = back[j] * (1 - h[j] ** 2)
        for k in range(2):
            for j in range(3):
                W[k][j] += 0.1 * miss[k] * h[j]
        for j in range(3):
            for i in range(3):
                V[j][i] += 0.1 * back[j] * x[i]
"""
ELEMENTS = (
    LISTS.replace("for epoch", "import numpy as np; V, W = np.array(V), np.array(W)\nfor epoch")
    .replace("[0.0] * 3", "np.zeros(3)")
    .replace("W[k][j]", "W[k, j]")
)

RECURRENT = """\
import numpy as np
U, W, V = np.random.randn(4, 2) / 2, np.random.randn(4, 4) / 2, np.random.randn(1, 4)
b = np.zeros((4, 1))
for epoch in range(1000):
    xs, ys = np.random.randn(5, 2, 1), np.random.randn(5, 1, 1)
    hs, outs, loss = {-1: np.zeros((4, 1))}, {}, 0
    for t in range(5):
        hs[t] = np.tanh(U @ xs[t] + W @ hs[t - 1] + b)
        outs[t] = V @ hs[t]
        loss += 0.5 * np.sum((outs[t] - ys[t]) ** 2)
    dU, dW, dV, db = (np.zeros_like(each) for each in (U, W, V, b))
    later = np.zeros((4, 1))
    for t in reversed(range(5)):
        dout = outs[t] - ys[t]
        dV += dout @ hs[t].T
        dh = V.T @ dout + later
        draw = dh * (1 - hs[t] ** 2)
        db += draw
        dU += draw @ xs[t].T
        dW += draw @ hs[t - 1].T
        later = W.T @ draw
    for each, gradient in zip([U, W, V, b], [dU, dW, dV, db]):
        np.clip(gradient, -1, 1, out=gradient)
        each -= 0.01 * gradient
"""

FLAT = f"""{XOR}\
theta = np.random.randn(9).astype(np.float32)
X = X.astype(np.float32)
for i in range(1000):
    A, B = theta[:6].reshape(2, 3), theta[6:].reshape(3, 1)
    h = np.tanh(X @ A)
    p = sigmoid(h @ B)
    d = p - y
    gradient = np.concatenate([(X.T @ (d @ B.T * (1 - h * h))).ravel(), (h.T @ d).ravel()])
    theta -= 0.1 * gradient
"""

NO_LOOP = """\
import math
x, target, rate = 0.5, 0.5, 0.5
w1 = 0.5
w2 = 0.5
h = math.tanh(w1 * x)
out = w2 * h
error = 0.5 * (target - out) ** 2
new_w2 = w2 - rate * (out - target) * h
new_w1 = w1 - rate * (out - target) * w2 * (1 - h * h) * x
"""

TABLES = """\
import numpy as np, pandas as pd
data = pd.DataFrame(np.random.randn(20, 3), columns=["a", "b", "y"])
data = (data - data.mean()) / data.std()
X, y = data[["a", "b"]], data["y"]
w, b = np.zeros(2), 0.0
for i in range(1000):
    miss = X.dot(w) + b - y
    w = w - 0.1 * X.T.dot(miss) / len(X)
    b = b - 0.1 * miss.mean()
"""

MATRICES = f"""{XOR}\
X, y = np.matrix(X), np.matrix(y)
A, B = np.matrix(np.random.randn(2, 3)), np.matrix(np.random.randn(3, 1))
for i in range(1000):
    h = sigmoid(X * A)
    d = h * B - y
    back = np.multiply(d * B.T, np.multiply(h, 1 - h))
    A, B = A - 0.1 * X.T * back, B - 0.1 * h.T * d
"""

TENSORS = """\
import torch
x, y = torch.randn(8, 3), torch.randn(8, 2)
w1, w2 = torch.randn(3, 4), torch.randn(4, 2)
for t in range(500):
    h = torch.tanh(x.mm(w1))
    out = h @ w2
    loss = (out - y).pow(2).sum().item()
    dout = 2 * (out - y)
    dh = dout.mm(w2.t()) * (1 - h * h)
    w2.sub_(0.01 * h.t().mm(dout))
    w1 -= 0.01 * x.t() @ dh
"""

BRANCHES = """\
import random
rows = [([1.0, 2.0], 1.0), ([-1.0, 0.5], 0.0), ([0.3, -2.0], 2.0), ([2.0, 2.0], 1.5)]
W = [[random.uniform(-1, 1) for _ in range(2)] for _ in range(4)]
V, c = [random.uniform(-1, 1) for _ in range(4)], 0
for epoch in range(1000):
    for x, y in rows:
        z = [W[j][0] * x[0] + W[j][1] * x[1] for j in range(4)]
        h = [each if each > 0 else 0 for each in z]
        d = sum(V[j] * h[j] for j in range(4)) + c - y
        for j in range(4):
            back = d * V[j] * (1 if z[j] > 0 else 0)
            V[j] -= 0.01 * d * h[j]
            for i in range(2):
                W[j][i] -= 0.01 * back * x[i]
        c -= 0.01 * d
"""

NORMALISED = """\
import numpy as np
X, A, B = np.random.rand(20, 4), np.random.randn(4, 2), np.random.randn(2, 4)
bias, running = np.zeros(2), np.zeros(2)
for i in range(1000):
    z = X @ A + bias
    n = (z - z.mean(0)) / np.sqrt(z.var(0) + 1e-5)
    running += 0.1 * (z.mean(0) - running)
    h = n + np.tanh(n)
    miss = h @ B - X
    dn = miss @ B.T * (2 - np.tanh(n) ** 2)
    dz = (dn - dn.mean(0) - n * (dn * n).mean(0)) / np.sqrt(z.var(0) + 1e-5)
    B -= 0.01 * h.T @ miss
    A -= 0.01 * X.T @ dz
    bias -= 0.01 * dz.sum(0)
"""

AUTOGRAD = """\
import random
class Number:
    def __init__(self, data, links=()):
        self.data, self.grad, self.links = data, 0.0, links
    def __add__(self, other):
        other = other if isinstance(other, Number) else Number(other)
        return Number(self.data + other.data, [(self, 1.0), (other, 1.0)])
    def __mul__(self, other):
        other = other if isinstance(other, Number) else Number(other)
        return Number(self.data * other.data, [(self, other.data), (other, self.data)])
    def back(self, upstream):
        self.grad += upstream
        for source, local in self.links:
            source.back(upstream * local)
weights = [Number(random.random()) for _ in range(3)]
for i in range(100):
    misses = [(weights[0] * x + weights[1]) * weights[2] + -y for x, y in [(1.5, 0.5), (-1.0, 0.2)]]
    loss = sum((miss * miss for miss in misses), Number(0.0))
    loss.back(1.0)
    for weight in weights:
        weight.data -= 0.05 * weight.grad
        weight.grad = 0.0
"""

STYLES = {
    "autograd": AUTOGRAD,
    "branches": BRANCHES,
    "normalised": NORMALISED,
    "top level": TOP_LEVEL,
    "beans": BEANS,
    "line": LINE,
    "dicts": DICTS,
    **{name: DICTS.replace(PLAIN_UPDATE, update) for name, update in OPTIMIZERS.items()},
    "layers": LAYERS,
    "comprehensions": COMPREHENSIONS,
    "lists": LISTS,
    "elements": ELEMENTS,
    "recurrent": RECURRENT,
    "flat": FLAT,
    "no loop": NO_LOOP,
    "tables": TABLES,
    "matrices": MATRICES,
    "tensors": TENSORS,
}

# The style, the right text, what is written in its place, and words that name the slip.
SLIPS = [
    ("autograd", "self.grad += up", "self.grad = up", "`+=` belongs"),
    ("normalised", "dn - dn.mean(0) -", "dn -", "from `z.mean(0)` (net.py, line 6)"),
    ("top level", "slope(hidden)", "slope(z)", "its input, not its output"),
    ("top level", "hidden_error * slope(hidden)", "hidden_error", "sigmoid, is missing"),
    ("top level", "(y - out)", "(out - y)", "sign is flipped"),
    ("top level", "w0 += X", "w0 -= X", "sign is flipped"),
    ("top level", "return x * (1 - x)", "return sigmoid(x) * (1 - sigmoid(x))", "applied twice"),
    ("top level", "return x * (1 - x)", "return 1 - x**2", "tanh is used for sigmoid"),
    ("beans", "dedz1_2 * w21_2", "dedz1_2 * w11_2", "w21_2 belongs where w11_2 is"),
    ("beans", "a1_1 * (1 - a1_1)", "a1_1", "stands in for its own derivative"),
    ("beans", "-2 * (y - a1_2)", "2 * (y - a1_2)", "sign is flipped"),
    ("beans", "+ w21_2 * a2_1", "+ w11_2 * a2_1", "never uses w21_2"),
    ("beans", "dedz2_1 * x", "dedz2_1 * a2_1", "x belongs where a2_1 is"),
    ("line", "dc += 2 * miss", "dc += miss", "factor 2 is missing"),
    ("line", "dm += 2", "dm = 2", "`+=` belongs"),
    ("line", "0.01 * dm / len(xs)", "0.01 * dm", "m = 5 rows, is missing"),
    ("dicts", "np.sum(dZ1, axis=0)", "np.sum(dZ1)", "no axis"),
    ("dicts", 'dZ2 @ p["W2"].T', 'dZ2 @ p["W2"]', "transpose"),
    ("dicts", "X.T @ dZ1 / m", "X.T @ dZ1", "m = 16 rows, is missing"),
    ("dicts", 'cache["A1"].T', 'cache["Z1"].T', "wrong variable"),
    ("dicts", 'dA1 * (cache["Z1"] > 0)', "dA1", "relu, is missing"),
    ("dicts", "Z2 = A1 @", "Z2 = Z1 @", "never uses A1"),
    *((name, 'dZ2 @ p["W2"].T', 'dZ2 @ p["W2"]', "transpose") for name in OPTIMIZERS),
    ("layers", "grad * self.mask / self.keep", "grad * self.mask", "`/ self.keep`"),
    ("layers", "1 - self.y**2", "1 - self.x**2", "its input, not its output"),
    ("layers", "return back", "return grad @ self.W.T", "already updated"),
    ("comprehensions", "slope(acts[-k])", "slope(zs[-k])", "its input, not its output"),
    ("lists", "back[j] += miss", "back[j] = miss", "`+=` belongs"),
    ("lists", "h[j] ** 2", "z[j] ** 2", "its input, not its output"),
    ("lists", "back[j] * (1 - h[j] ** 2)", "back[j]", "tanh, is missing"),
    ("elements", "h[j] ** 2", "z[j] ** 2", "its input, not its output"),
    ("recurrent", "dW += draw", "dW = draw", "`+=` belongs"),
    ("recurrent", "V.T @ dout + later", "V.T @ dout", "a path is left out"),
    ("flat", "1 - h * h", "1 - h", "not the derivative of the activation, tanh"),
    ("no loop", "w2 * (1 - h * h)", "new_w2 * (1 - h * h)", "already updated"),
    ("tables", "miss.mean()", "miss.sum()", "m = 20 rows, is missing"),
    ("tensors", "(1 - h * h)", "h * (1 - h)", "sigmoid is used for tanh"),
]
