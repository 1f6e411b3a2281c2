"""Train a network that is written in NumPy, with `backward()` and one decorator.

Take `@mn.jit` away and the program does the same, on a graph of ordinary Values, far more slowly.

The 8 x 8 images are scikit-learn's copy of the UCI "Optical Recognition of Handwritten
Digits" data, by E. Alpaydin and C. Kaynak.
"""

from time import perf_counter

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import micrograd_nn as mn

pixels, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(pixels / 16, digits, stratify=digits, random_state=0)

rng = np.random.default_rng(0)
W1, b1 = mn.array(rng.normal(0, 0.1, (64, 128))), mn.array(np.zeros(128))
W2, b2 = mn.array(rng.normal(0, 0.1, (128, 10))), mn.array(np.zeros(10))


def scores(images):
    return np.maximum(images @ W1 + b1, 0) @ W2 + b2


@mn.jit
def step(images, labels):
    Z = scores(images)
    E = np.exp(Z - Z.max(axis=1, keepdims=True))
    P = E / E.sum(axis=1, keepdims=True)
    loss = -np.log(P[np.arange(len(labels)), labels]).mean()
    loss.backward()
    for weights in W1, b1, W2, b2:
        weights.data -= 0.3 * weights.grad
        weights.grad = 0
    return loss.data


start = perf_counter()
for count in range(1, 5001):
    batch = rng.choice(len(X), 64, replace=False)
    loss = step(X[batch], y[batch])
    if count % 1000 == 0:
        print(f"step {count}: loss {loss:.4f}")
guesses = mn.jit(scores)(X_test).argmax(axis=1)
seconds = perf_counter() - start
print(f"{(guesses == y_test).mean():.1%} of {len(y_test)} held-out digits, in {seconds:.2f} s")
print(f"Each weight is still a Value: W2[0, 0] is {W2[0, 0]}")
