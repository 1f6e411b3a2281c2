"""Pictures of a graph: `draw/` makes a still one, and `stepper/` one that plays.

They share the rest. A `Scene` gathers the facts, and `levels` chooses the `boxes` to show. `flow`
gives them the looks from `cards`, `layout` writes that as DOT, and `render` hands it to Graphviz.
"""
