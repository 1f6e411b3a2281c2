"""Judge a recorded backward pass, and find its first slip. One checker serves every entry point.

A `problem` pairs weights with their gradients and with the losses that might be meant. For a
script, `steps` and `losses` work those out; `functions` is told them. The `exam` compares each
gradient with finite differences. If one is wrong, the `inquiry` has a `search` try `repairs` until
the numbers come right, and `wording` writes the report.
"""
