"""The room for rounding, against a simulation of honest work."""

import math

import numpy as np

from micrograd_nn import Value
from micrograd_nn.checking.rounding import allowance, value_working
from micrograd_nn.engine import history


def test_a_long_chain_gets_about_four_standard_deviations_of_room():
    shares = []
    for factors in np.random.default_rng(0).uniform(1.001, 1.01, (100, 200)).tolist():
        by_hand = 1.0
        for factor in factors:
            by_hand = round(by_hand * round(factor, 3), 3)  # four digits, as all are in [1, 10)
        product = math.prod(map(Value, factors))
        shares.append((by_hand - product.data) / allowance(value_working(history(product)), 4))
    assert max(map(abs, shares)) < 1 and 1 / 5 < np.std(shares) < 1 / 3
