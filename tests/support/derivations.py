"""Graphs that the derivation tests share."""

import math

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.engine import history
from micrograd_nn.graph import view

FUNCTIONS = {name: getattr(mn, name) for name in dir(mn.functions) if name in vars(mn)}
FUNCTIONS |= {"inf": math.inf, "nan": math.nan}


def hidden_layer(forward_slip=False):
    x, y = Value(0.7), Value(1.0)
    w11_1, b1_1, w21_1, b2_1 = Value(0.31), Value(0.63), Value(0.94), Value(0.27)
    w11_2, w21_2, b1_2 = Value(0.45), Value(0.77), Value(0.15)
    Z1_1 = w11_1 * x + b1_1
    a1_1 = Z1_1.sigmoid()
    Z2_1 = w21_1 * x + b2_1
    a2_1 = Z2_1.sigmoid()
    Z1_2 = w11_2 * a1_1 + (w11_2 if forward_slip else w21_2) * a2_1 + b1_2
    a1_2 = Z1_2.sigmoid()
    e = (y - a1_2) ** 2
    mn.label(locals())
    return dict(locals())


def labelled(program, inputs, mask):
    """A program's result and leaves. The bits of the mask say which other nodes get names."""
    leaves = [Value(x, label=f"x{i}") for i, x in enumerate(inputs)]
    e = program(leaves)
    for i, node in enumerate(history(e)[:-1]):
        if view.inputs(node) and mask >> i % 60 & 1:
            node.label = f"n{i}"
    return e, leaves
