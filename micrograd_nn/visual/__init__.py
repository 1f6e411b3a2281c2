"""Pictures of a graph: `draw` for a still one, `stepper` for one that plays.

>>> from micrograd_nn import Value
>>> draw(Value(2.0, label="a") * 3)
<Picture at level 'op': use .save(path) or .show()>

A `Scene` gathers the facts. `operations`, `neurons` and `layers` each turn it into DOT,
with the looks from `cards`, and `render` hands that to Graphviz.
"""

from .page import Stepper, stepper
from .picture import Picture, draw

__all__ = ["Picture", "Stepper", "draw", "stepper"]
