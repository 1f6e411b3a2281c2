"""Plots of data, of training, and of what a network has learnt, on matplotlib.

Each returns what it drew on: the Axes of one panel, or the Figure of several. None of them
opens a window, so call `plt.show()` or `.figure.savefig(path)` yourself.

>>> import matplotlib.pyplot as plt
>>> ax = loss([0.9, 0.5, 0.4])
>>> plt.close(ax.figure)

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
