"""Derive the hidden-layer gradients by hand, make each usual slip, and have it caught."""

import micrograd_nn as mn

SLIPS = [
    "none",
    "the other hidden unit's weight",
    "a sigmoid derivative without its (1 - a)",
    "a lost sign",
    "a lost factor 2",
    "a forward pass that never uses one weight",
]


def homework(slip):
    x, y = 0.7, 1.0
    w11_1, b1_1, w21_1, b2_1 = map(mn.Value, [0.31, 0.63, 0.94, 0.27])
    w11_2, w21_2, b1_2 = map(mn.Value, [0.45, 0.77, 0.15])

    Z1_1 = w11_1 * x + b1_1
    a1_1 = mn.sigmoid(Z1_1)
    Z2_1 = w21_1 * x + b2_1
    a2_1 = mn.sigmoid(Z2_1)
    Z1_2 = w11_2 * a1_1 + (w11_2 if slip == 5 else w21_2) * a2_1 + b1_2
    a1_2 = mn.sigmoid(Z1_2)
    e = (y - a1_2) ** 2

    deda1_2 = {3: 2, 4: -1}.get(slip, -2) * (y - a1_2)
    da1_2dZ1_2 = a1_2 * (1 - a1_2)
    dZ1_2da1_1 = w21_2 if slip == 1 else w11_2
    da1_1dZ1_1 = a1_1 if slip == 2 else a1_1 * (1 - a1_1)

    dedw21_2 = deda1_2 * da1_2dZ1_2 * a2_1
    dedw11_1 = deda1_2 * da1_2dZ1_2 * dZ1_2da1_1 * da1_1dZ1_1 * x

    return mn.check_derivation(e, locals())


if __name__ == "__main__":
    for slip, description in enumerate(SLIPS):
        print(f"--- Slip: {description}\n{homework(slip)}\n")
