"""Pictures of a graph: `draw/` makes a still one, and `stepper/` one that plays.

They share the rest. A `Scene` gathers the facts, `boxes` chooses what to show, `flow` joins the
boxes up in DOT with the looks from `cards`, and `render` hands that to Graphviz.

>>> from micrograd_nn import Value, draw
>>> draw(Value(2.0, label="a") * 3)
<Picture at level 'op': use .save(path) or .show()>
"""
