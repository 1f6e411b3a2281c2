"""Plots of data, of training, and of what a network has learnt, on matplotlib.

Each returns what it drew on, the Axes of one panel or the Figure of several, and none
blocks: call `plt.show()` or `.figure.savefig(path)` yourself.

>>> from micrograd_nn import MLP, datasets
>>> ax = curve(MLP(1, [2, 1], "sigmoid", seed=0), *datasets.beans())
>>> [text.get_text() for text in ax.get_legend().get_texts()]
['y = 0', 'y = 1', 'a1_1', 'a2_1', 'network']
>>> import matplotlib.pyplot as plt; plt.close(ax.figure)

The plots of a model share three options. `names` labels the inputs, and `classes` the values
of y, lowest first. If the model was fitted to `normalization(X)`, pass the raw X and that
`normalization`, and the axes stay in raw units.
"""

from .animation import Animation
from .lines import curve, loss
from .maps import decision, units
from .points import data
from .space import output_unit

__all__ = ["Animation", "curve", "data", "decision", "loss", "output_unit", "units"]
