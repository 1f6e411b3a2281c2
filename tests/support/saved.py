"""The data and the class with which the models in tests/saved/format_2 were written."""

import numpy as np

import micrograd_nn as mn
from micrograd_nn import keras

X = np.sin(np.arange(18.0) ** 2).reshape(6, 3) * 3
WORDS = np.arange(12).reshape(6, 2) ** 2 % 7 % 5
Y = np.array([0, 1, 2, 0, 1, 2])


class Own(mn.Module):
    """When it was saved, `first` had a slope of 0.01 below 0, and `second` one of 0.2."""

    def __init__(self):
        self.scale, self.drop = mn.Normalization(), mn.Dropout(0.1)
        self.first, self.second = mn.Dense(2, "leaky_relu"), keras.layers.Dense(2, "leaky_relu")
        self.offsets, self.head = mn.Embedding(2, 2), mn.Dense(1)

    def __call__(self, x):
        hidden = self.second(self.drop(self.first(self.scale(x))))
        return self.head(hidden) + self.offsets(1)[0]
