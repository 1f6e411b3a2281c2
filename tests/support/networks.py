"""Ten networks from scratch, in ten styles, each of which can be told to make each usual slip.

All are 3-4-4 with an L2 penalty, so that every slip runs without an error. A style is a function
of the slip, which gives the arguments of `check_backprop`.
"""

import math

import numpy as np

L2, RATE = 0.1, 0.5

# Each slip, with the words that name it.
SLIPS = {
    "axis": "axis",
    "no 1/m": "rows, is missing",
    "1/m twice": "rows, is there once too often",
    "transpose": "transpose",
    "star": "`*` is used where",
    "sign": "sign is flipped",
    "no derivative": "derivative of the activation, {}, is missing",
    "wrong variable": "wrong variable",
    "no penalty": "penalty is left out",
    "updated": "already updated",
}


def data(slip, seed=0):
    """Weights as (inputs, units), rows and one-hot targets. `*` for `@` needs square arrays."""
    rng, m = np.random.default_rng(seed), 4 if slip == "star" else 7
    weights = [rng.normal(0, 0.7, shape) for shape in [(3, 4), (4,), (4, 4), (4,)]]
    return *weights, rng.normal(size=(m, 3)), np.eye(4)[rng.integers(4, size=m)]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def divisor(slip, m):
    return {"no 1/m": 1, "1/m twice": m * m}.get(slip, m)


def penalty(*weights):
    return L2 / 2 * sum(np.sum(W**2) for W in weights)


def decay(slip, W):
    return 0 if slip == "no penalty" else L2 * W


def columns(slip, seed=0):
    """Examples in columns, tanh and a sigmoid, with the 1/m put in at the weights."""

    def f(p, X, Y):
        W1, b1, W2, b2, m = p["W1"], p["b1"], p["W2"], p["b2"], X.shape[1]
        Z1 = np.dot(W1, X) + b1
        A1 = np.tanh(Z1)
        Z2 = np.dot(W2, A1) + b2
        A2 = sigmoid(Z2)
        cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m + penalty(W1, W2)
        dZ2 = Y - A2 if slip == "sign" else A2 - Y
        dW2 = np.dot(dZ2, A1.T) / m + L2 * W2
        db2 = np.sum(dZ2, axis=1, keepdims=True) / m
        if slip == "updated":
            W2 -= RATE * dW2
        dA1 = W2.T * dZ2 if slip == "star" else np.dot(W2 if slip == "transpose" else W2.T, dZ2)
        at = Z1 if slip == "wrong variable" else A1
        dZ1 = dA1 if slip == "no derivative" else dA1 * (1 - np.power(at, 2))
        dW1 = np.dot(dZ1, X.T) / divisor(slip, m) + decay(slip, W1)
        db1 = np.sum(dZ1) / m if slip == "axis" else np.sum(dZ1, axis=1, keepdims=True) / m
        return cost, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, {"W1": W1.T, "b1": b1[:, None], "W2": W2.T, "b2": b2[:, None]}, X.T, Y.T


def rows(slip, seed=0):
    """Examples in rows, sigmoids and squared error, with a list of parameters."""

    def f(params, X, Y):
        W1, b1, W2, b2 = params
        z1 = X @ W1 + b1
        a1 = sigmoid(z1)
        z2 = a1 @ W2 + b2
        a2 = sigmoid(z2)
        loss = ((a2 - Y) ** 2).sum() / len(X) + penalty(W1, W2)
        da2 = (-2 if slip == "sign" else 2) * (a2 - Y) / divisor(slip, len(X))
        dz2 = da2 * a2 * (1 - a2)
        dW2 = a1.T @ dz2 + decay(slip, W2)
        db2 = dz2.sum() if slip == "axis" else dz2.sum(axis=0)
        if slip == "updated":
            W2 = W2 - RATE * dW2
        da1 = dz2 * W2.T if slip == "star" else dz2 @ (W2 if slip == "transpose" else W2.T)
        at = z1 if slip == "wrong variable" else a1
        dz1 = da1 if slip == "no derivative" else da1 * at * (1 - at)
        dW1, db1 = X.T @ dz1 + L2 * W1, dz1.sum(axis=0)
        return loss, [dW1, db1, dW2, db2]

    *params, X, Y = data(slip, seed)
    return f, params, X, Y


def in_place(slip, seed=0):
    """relu and softmax on integer labels, with masks and arrays changed in place."""

    def f(p, X, y):
        n = X.shape[0]
        hidden = np.maximum(0, X.dot(p["W1"]) + p["b1"])
        scores = hidden.dot(p["W2"]) + p["b2"]
        probs = softmax(scores)
        loss = np.mean(-np.log(probs[range(n), y])) + penalty(p["W1"], p["W2"])
        dscores = probs
        dscores[range(n), y] -= 1
        dscores /= -n if slip == "sign" else divisor(slip, n)
        grads = {"W2": hidden.T.dot(dscores), "b2": np.sum(dscores, None if slip == "axis" else 0)}
        if slip == "updated":
            p["W2"] += -RATE * grads["W2"]
        W = p["W2"] if slip == "transpose" else p["W2"].T
        dhidden = dscores * W if slip == "star" else dscores.dot(W)
        if slip != "no derivative":
            dhidden[(dhidden if slip == "wrong variable" else hidden) <= 0] = 0
        grads["W1"], grads["b1"] = X.T.dot(dhidden), np.sum(dhidden, axis=0)
        grads["W1"] += decay(slip, p["W1"])
        grads["W2"] += L2 * (p["W2"] + RATE * grads["W2"] if slip == "updated" else p["W2"])
        return loss, grads

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, {"W1": W1, "b1": b1, "W2": W2, "b2": b2}, X, Y.argmax(axis=1)


def cached(slip, seed=0):
    """Separate forward and backward functions that share a cache, and float(cost)."""

    def forward(p, X):
        cache = {"Z1": p["W1"] @ X + p["b1"]}
        cache["A1"] = np.maximum(cache["Z1"], 0)
        cache["Z2"] = p["W2"] @ cache["A1"] + p["b2"]
        return softmax(cache["Z2"].T).T, cache

    def backward(p, cache, A2, X, Y):
        m = Y.shape[1]
        dZ2 = A2 - Y
        dW2 = 1 / divisor(slip, m) * dZ2 @ cache["A1"].T + L2 * p["W2"]
        db2 = 1 / m * (np.sum(dZ2) if slip == "axis" else np.sum(dZ2, axis=1, keepdims=True))
        W2 = p["W2"] - RATE * dW2 if slip == "updated" else p["W2"]
        dA1 = W2.T * dZ2 if slip == "star" else (W2 if slip == "transpose" else W2.T) @ dZ2
        mask = cache["Z2" if slip == "wrong variable" else "Z1"] > 0
        dZ1 = dA1 if slip == "no derivative" else dA1 * mask
        dZ1 = -dZ1 if slip == "sign" else dZ1
        dW1 = 1 / m * dZ1 @ X.T + decay(slip, p["W1"])
        return {"dW1": dW1, "db1": np.mean(dZ1, axis=1, keepdims=True), "dW2": dW2, "db2": db2}

    def f(p, X, Y):
        A2, cache = forward(p, X)
        cost = -np.sum(Y * np.log(A2 + 1e-9)) / Y.shape[1] + penalty(p["W1"], p["W2"])
        return float(cost), backward(p, cache, A2, X, Y)

    return f, *columns(slip, seed)[1:]


def one_class(slip, seed=0):
    """A network object that keeps everything in attributes, with a helper for the derivative."""

    class Network:
        def prime(self, z):
            return sigmoid(z) * (1 - sigmoid(z))

        def forward(self, X):
            self.z1 = np.matmul(X, self.W1) + self.b1
            self.a1 = sigmoid(self.z1)
            return np.matmul(self.a1, self.W2) + self.b2

        def backward(self, X, Y, out):
            delta2 = (Y - out if slip == "sign" else out - Y) / divisor(slip, len(X))
            dJdW2 = np.matmul(self.a1.T, delta2) + L2 * self.W2
            if slip == "updated":
                self.W2 -= RATE * dJdW2
            W = self.W2 if slip == "transpose" else self.W2.T
            delta1 = np.multiply(delta2, W) if slip == "star" else np.matmul(delta2, W)
            if slip != "no derivative":
                delta1 *= self.prime(self.a1 if slip == "wrong variable" else self.z1)
            dJdW1 = np.matmul(X.T, delta1) + decay(slip, self.W1)
            dJdb1 = np.full(4, delta1.sum()) if slip == "axis" else delta1.sum(0)
            return {"dJdW1": dJdW1, "dJdb1": dJdb1, "dJdW2": dJdW2, "dJdb2": delta2.sum(0)}

    net = Network()

    def f(p, X, Y):
        vars(net).update(p)
        out = net.forward(X)
        cost = 0.5 * np.sum((out - Y) ** 2) / len(X) + penalty(net.W1, net.W2)
        return cost, net.backward(X, Y, out)

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, {"W1": W1, "b1": b1, "W2": W2, "b2": b2}, X, Y


def layer_classes(slip, seed=0):
    """A class for each kind of layer, so a slip in one is made in every layer."""

    class Dense:
        def __init__(self, W, b):
            self.W, self.b = W, b

        def forward(self, x):
            self.x = x
            return x @ self.W + self.b

        def backward(self, grad):
            self.dW = self.x.T @ grad + decay(slip, self.W)
            self.db = np.sum(grad) if slip == "axis" else np.sum(grad, axis=0)
            if slip == "updated":
                self.W -= RATE * self.dW
            if len(self.W) == 4 and slip in ("star", "transpose"):
                return grad * self.W.T if slip == "star" else grad @ self.W
            return grad @ self.W.T

    class Tanh:
        def forward(self, x):
            self.x, self.y = x, np.tanh(x)
            return self.y

        def backward(self, grad):
            at = self.y if slip == "wrong variable" else self.x
            return grad if slip == "no derivative" else grad * (1 - np.tanh(at) ** 2)

    def f(p, x, Y):
        dense = [Dense(**each) for each in p]
        layers = [dense[0], Tanh(), dense[1], Tanh()]
        for layer in layers:
            x = layer.forward(x)
        loss = np.sum((Y - x) ** 2) / len(Y) + penalty(*(each.W for each in dense))
        grad = 2 * (Y - x if slip == "sign" else x - Y) / divisor(slip, len(Y))
        for layer in reversed(layers):
            grad = layer.backward(grad)
        return loss, [{"W": each.dW, "b": each.db} for each in dense]

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, [{"W": W1, "b": b1}, {"W": W2, "b": b2}], X, Y


def layer_loop(slip, seed=0):
    """Any number of layers, here three, with lists of sums and activations."""

    def f(p, X, Y):
        (Ws, bs), zs, acts = p, [], [X]
        for W, b in zip(Ws, bs, strict=True):
            zs.append(acts[-1] @ W + b)
            acts.append(sigmoid(zs[-1]))
        loss = -np.sum(Y * np.log(acts[-1]) + (1 - Y) * np.log(1 - acts[-1])) / len(X)
        loss += penalty(*Ws)
        delta, dWs, dbs = Y - acts[-1] if slip == "sign" else acts[-1] - Y, [], []
        for k in reversed(range(len(Ws))):
            dWs.insert(0, acts[k].T @ delta / divisor(slip, len(X)) + decay(slip, Ws[k]))
            dbs.insert(0, delta.mean() if slip == "axis" else delta.mean(axis=0))
            if slip == "updated":
                Ws[k] = Ws[k] - RATE * dWs[0]
            if k:
                W = Ws[k] if slip == "transpose" else Ws[k].T
                delta = delta * W if slip == "star" else delta @ W
                at = zs[k - 1] if slip == "wrong variable" else acts[k]
                delta = delta if slip == "no derivative" else delta * (at * (1 - at))
        return loss, (dWs, dbs)

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, ([W1, W2, W2[::-1] * 0.9], [b1, b2, -b2]), X, Y


def row_by_row(slip, seed=0):
    """One example at a time, with outer products added into buffers."""

    def f(p, X, Y):
        grads, loss = {f"grad_{name}": np.zeros(each.shape) for name, each in p.items()}, 0
        for x, y in zip(X, Y, strict=True):
            z = x @ p["V"] + p["c"]
            h = np.tanh(z)
            out = h @ p["W"] + p["b"]
            loss += 0.5 * np.sum((out - y) ** 2) / len(X)
            dout = (y - out if slip == "sign" else out - y) / divisor(slip, len(X))
            step = h * dout if slip == "star" else np.outer(h, dout)
            grads["grad_W"] += step
            grads["grad_b"] += dout.sum() if slip == "axis" else dout
            W = p["W"] - RATE * step if slip == "updated" else p["W"]
            dh = (W.T if slip == "transpose" else W) @ dout
            dz = (
                dh
                if slip == "no derivative"
                else dh * (1 - (z if slip == "wrong variable" else h) ** 2)
            )
            grads["grad_V"] += np.outer(x, dz)
            grads["grad_c"] += dz
        grads["grad_V"] += decay(slip, p["V"])
        grads["grad_W"] += L2 * p["W"]
        return loss + penalty(p["V"], p["W"]), grads

    V, c, W, b, X, Y = data(slip, seed)
    return f, {"V": V, "c": c, "W": W, "b": b}, X, Y


def unrolled(slip, seed=0):
    """All the weights in one vector, and a column of ones in place of biases."""

    def f(theta, X, Y):
        m, ones = len(X), np.ones((len(X), 1))
        T1, T2 = theta[:16].reshape(4, 4), theta[16:].reshape(4, 5)
        a1 = np.hstack([ones, X])
        z2 = a1 @ T1.T
        a2 = np.hstack([ones, sigmoid(z2)])
        h = sigmoid(a2 @ T2.T)
        J = np.sum(-Y * np.log(h) - (1 - Y) * np.log(1 - h)) / m + penalty(T1[:, 1:], T2[:, 1:])
        d3 = Y - h if slip == "sign" else h - Y
        G2 = d3.T @ a2 / divisor(slip, m)
        W = (T2 - RATE * G2 if slip == "updated" else T2)[:, 1:]
        d2 = d3 * W if slip == "star" else d3 @ (W.T if slip == "transpose" else W)
        s = sigmoid(a2[:, 1:] if slip == "wrong variable" else z2)
        d2 = d2 if slip == "no derivative" else d2 * s * (1 - s)
        G1 = d2.T @ a1 / m
        G1[:, 0] = np.sum(d2, axis=None if slip == "axis" else 0) / m
        G1[:, 1:] += decay(slip, T1[:, 1:])
        G2[:, 1:] += decay(slip, T2[:, 1:])
        return J, np.concatenate([G1.ravel(), G2.ravel()])

    W1, b1, W2, b2, X, Y = data(slip, seed)
    return f, np.concatenate([np.c_[b1, W1.T].ravel(), np.c_[b2, W2.T].ravel()]), X, Y


def lists(slip, seed=0):
    """No NumPy: lists of floats, loops and math.tanh. It has no `@` to confuse with `*`."""

    def f(p, X, Y):
        W1, b1, W2, b2, m, units = p["W1"], p["b1"], p["W2"], p["b2"], len(X), range(4)
        dW1 = [[decay(slip, w) for w in row] for row in W1]
        dW2 = [[L2 * w for w in row] for row in W2]
        db1, db2 = [0.0] * 4, [0.0] * 4
        loss = L2 / 2 * sum(w * w for row in W1 + W2 for w in row)
        for x, y in zip(X, Y, strict=True):
            z = [b1[j] + sum(x[i] * W1[i][j] for i in range(3)) for j in units]
            a = [math.tanh(each) for each in z]
            miss = [b2[k] + sum(a[j] * W2[j][k] for j in units) - y[k] for k in units]
            loss += sum(each**2 for each in miss) / 2 / m
            d = [(-each if slip == "sign" else each) / divisor(slip, m) for each in miss]
            for j in units:
                db2[j] += sum(d) if slip == "axis" else d[j]
                back = 0.0
                for k in units:
                    dW2[j][k] += a[j] * d[k]
                    w = W2[k][j] if slip == "transpose" else W2[j][k]
                    back += (w - RATE * a[j] * d[k] if slip == "updated" else w) * d[k]
                if slip != "no derivative":
                    back *= 1 - (z if slip == "wrong variable" else a)[j] ** 2
                db1[j] += back
                for i in range(3):
                    dW1[i][j] += x[i] * back
        return loss, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}

    W1, b1, W2, b2, X, Y = (each.tolist() for each in data(slip, seed))
    return f, {"W1": W1, "b1": b1, "W2": W2, "b2": b2}, X[:3], Y[:3]


# Each style, and its hidden activation.
STYLES = {
    columns: "tanh",
    rows: "sigmoid",
    in_place: "relu",
    cached: "relu",
    one_class: "sigmoid",
    layer_classes: "tanh",
    layer_loop: "sigmoid",
    row_by_row: "tanh",
    unrolled: "sigmoid",
    lists: "tanh",
}
