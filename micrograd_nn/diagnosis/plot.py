"""A diagnosis as a picture: what each layer gives, and how much gradient reaches it."""

import numpy as np
from matplotlib.figure import Figure

from ..plots.canvas import COLOURS, new_figure, write
from ..training.data import Table
from .findings import Finding, gradient_size
from .survey import Survey


def _edges(numbers: Table) -> Table:
    """Bins that have some width even if all the numbers are the same."""
    margin = 0.01 * max(float(np.ptp(numbers)), float(abs(numbers).max()), 1e-9)
    return np.linspace(numbers.min() - margin, numbers.max() + margin, 41)


def plot(seen: Survey, findings: list[Finding]) -> Figure:
    if not seen.layers:
        raise ValueError("this model has no neurons or activations, so there are no layers to plot")
    figure = new_figure(9, min(1.6 + 0.5 * len(seen.layers), 14))
    left, right = figure.subplots(1, 2, sharey=True)
    titles = []
    for row, layer in enumerate(seen.layers):
        kinds = [finding.kind for finding in findings if finding.layer == layer.name]
        titles.append(f"{layer.name} ({layer.activation})" + f"\n{', '.join(kinds)}" * bool(kinds))
        colour, outputs = COLOURS[bool(kinds)], layer.outputs[np.isfinite(layer.outputs)]
        if outputs.size:
            counts, edges = np.histogram(outputs, _edges(outputs))
            tops = row + 0.4 - 0.8 * np.sqrt(counts / counts.max())  # so that rare values show
            left.stairs(tops, edges, baseline=row + 0.4, fill=True, color=colour, ec=colour, lw=1)
        if 0 < (length := gradient_size(layer)) < np.inf:
            right.plot(length, row, "o", color=colour)
        right.text(1.02, row, f"{length:.2g}", transform=right.get_yaxis_transform(), va="center")
    if right.lines:
        right.set_xscale("log")
        low, high = right.get_xlim()
        right.set_xlim(low / 10, high * 10)  # or a factor of 2 would look like a cliff
    if np.abs(left.get_xlim()).max() > 100:
        left.set_xscale("symlog")
    left.set(yticks=range(len(titles)), ylim=(len(titles) - 0.4, -0.6))
    for text, title in zip(left.set_yticklabels(titles), titles, strict=True):
        write(text, title)
    left.set(title="Activations", xlabel="outputs of all units on all rows")
    right.set(title="Gradient size", xlabel="length of a row's gradient at the sums")
    right.grid(axis="y", color="0.9")
    for ax in left, right:
        ax.spines[["top", "right"]].set_visible(False)
    return figure
