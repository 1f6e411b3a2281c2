"""Layers written as a forward and a backward function, as in course assignments."""

import numpy as np
import pytest

import micrograd_nn as mn


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def affine(slip):
    def forward(x, w, b):
        return x.reshape(len(x), -1) @ w + b, (x, w)

    def backward(dout, cache):
        x, w = cache
        dx = (dout @ w.T).reshape(x.shape)
        dw = x.reshape(len(x), -1).T @ dout
        db = dout.mean(axis=0) if slip else dout.sum(axis=0)
        return dx, dw, db

    return forward, backward, *arrays((5, 2, 3), (6, 4), 4)


def batch_norm(slip):
    def forward(x, gamma, beta, settings):
        mean = x.mean(axis=0)
        centred = x - mean
        std = np.sqrt((centred**2).mean(axis=0) + settings["eps"])
        settings["running"] = 0.9 * settings["running"] + 0.1 * mean
        return gamma * centred / std + beta, (centred, std, gamma)

    def backward(dout, cache):
        centred, std, gamma = cache
        dnormal = dout * gamma
        dcentred = dnormal / std - centred * (dnormal * centred).mean(axis=0) / std**3
        dx = dcentred if slip else dcentred - dcentred.mean(axis=0)
        return dx, (dout * centred / std).sum(axis=0), dout.sum(axis=0)

    return forward, backward, *arrays((6, 3), 3, 3), {"eps": 1e-5, "running": np.zeros(3)}


def convolution(slip):
    def forward(x, w, pad):
        padded = np.pad(x, pad)
        out = np.zeros((len(padded) - 2, len(padded) - 2))
        for i, j in np.ndindex(out.shape):
            out[i, j] = np.sum(padded[i : i + 3, j : j + 3] * w)
        return out, (padded, w, pad)

    def backward(dout, cache):
        padded, w, pad = cache
        dpadded, dw = np.zeros_like(padded), np.zeros_like(w)
        for i, j in np.ndindex(dout.shape):
            dpadded[i : i + 3, j : j + 3] += w * dout[i, j]
            if slip:
                dw = padded[i : i + 3, j : j + 3] * dout[i, j]
            else:
                dw += padded[i : i + 3, j : j + 3] * dout[i, j]
        return dpadded[pad:-pad, pad:-pad], dw

    return forward, backward, *arrays((4, 4), (3, 3)), 1


def attention(slip):
    def forward(q, k, v):
        scores = q @ k.T / np.sqrt(3)
        terms = np.exp(scores - scores.max(axis=1, keepdims=True))
        p = terms / terms.sum(axis=1, keepdims=True)
        return p @ v, (q, k, v, p)

    def backward(dout, cache):
        q, k, v, p = cache
        dp = dout @ v.T
        dscores = dp * p * (1 - p) if slip else p * (dp - (dp * p).sum(axis=1, keepdims=True))
        return dscores @ k / np.sqrt(3), dscores.T @ q / np.sqrt(3), p.T @ dout

    return forward, backward, *arrays((4, 3), (5, 3), (5, 2))


def dropout(slip):
    def forward(x, keep):
        mask = np.random.rand(*x.shape) < keep
        return x * mask / keep, (mask, keep)

    def backward(dout, cache):
        mask, keep = cache
        return dout * mask if slip else dout * mask / keep

    return forward, backward, *arrays((6, 4)), 0.8


@pytest.mark.parametrize(
    ("layer", "wrong", "words"),
    [
        (affine, "db", "a mean is used where a sum belongs"),
        (batch_norm, "dx", "a path is left out: nothing is passed back from `x.mean(axis=0)`"),
        (convolution, "dw", "Mended:  dw += padded"),
        (attention, "dscores", "softmax's Jacobian is taken element by element"),
        (dropout, "dx", "leaves out the forward pass's `/ keep`"),
    ],
)
def test_each_layer_with_and_without_its_slip(layer, wrong, words):
    assert mn.check_layer(*layer(False)).verdict == "right"
    report = mn.check_layer(*layer(True))
    assert (report.verdict, report.first_wrong) == ("wrong", wrong) and words in str(report)


class Dense:
    def __init__(self, sign=1):
        (self.W, self.b), self.sign, self.dW = arrays((3, 2), 2), sign, np.zeros((3, 2))

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW, self.db = self.x.T @ dout, self.sign * dout.sum(axis=0)
        return dout @ self.W.T


def test_an_object_has_its_own_weights_checked_and_is_left_as_it_was():
    layer, (x,) = Dense(), arrays((4, 3))
    assert sorted(mn.check_layer(layer, x).right) == ["dW", "db", "dx"]
    assert not hasattr(layer, "x") and not layer.dW.any()
    assert mn.check_layer(Dense(sign=-1), x).wrong == ["db"]


def test_a_gradient_that_is_not_returned_is_missing():
    forward, backward, *inputs = affine(False)
    report = mn.check_layer(forward, lambda *given: backward(*given)[:2], *inputs)
    assert (report.verdict, report.missing) == ("inconclusive", ["db"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((3, np.ones(2)), "a forward and a backward function"),
        ((np.tanh, np.ones(2)), "a forward and a backward function"),
        ((lambda x: x, lambda d, c: d, np.ones(2)), r"\(out, cache\)"),
        ((lambda x: (x, x), lambda d, c: d, "text"), "numbers or arrays"),
    ],
)
def test_bad_calls(given, message):
    with pytest.raises(TypeError, match=message):
        mn.check_layer(*given)
