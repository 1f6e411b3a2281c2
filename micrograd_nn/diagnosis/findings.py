"""Judge a survey: one function for each fault, which gives the evidence and a remedy.

The limits lie between what healthy networks show at their start and what stops them learning.

>>> print(Finding("dead", "layer 1", "All is 0.", "Start again."))
Dead: All is 0. Start again.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..training.data import Table
from .survey import LayerSurvey, Survey

_STEEPEST = {"sigmoid": 0.25}  # an activation's largest derivative; 1 for the others
_UNBOUNDED = ("linear", "relu", "leaky_relu", "softplus", "softmax")
_ENOUGH_ROWS = 20  # for a mean or a spread to say anything
_FLAT = 0.05  # of the largest derivative
_VANISHING, _EXPLODING = 1e-3, 100.0  # an early layer's gradient over the last one's
_LARGE, _TINY = 10.0, 3e-3  # for an input


class Finding(NamedTuple):
    """`kind` is "dead", "saturated", "vanishing", "exploding", "unscaled" or "symmetric"."""

    kind: str
    layer: str | None
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.evidence} {self.remedy}"


def _called(name: str) -> str:
    return name if name.startswith("layer") else f"layer {name!r}"


def size(numbers: Table) -> float:
    """The root of the mean square, which does not overflow."""
    top = float(np.abs(numbers).max())
    return top * float(np.sqrt(np.mean((numbers / top) ** 2))) if 0 < top < np.inf else top


def gradient_size(layer: LayerSurvey) -> float:
    """The usual length of a row's gradient with respect to the layer's sums, at any width."""
    return size(layer.gradients) * float(np.sqrt(layer.gradients.shape[1]))


def judge(seen: Survey) -> list[Finding]:
    """Causes come before their effects."""
    with np.errstate(all="ignore"):
        # A network that has learnt is often saturated or sparse, and none the worse for it.
        # Huge weights that point roughly the right way beat chance by luck, but not a constant.
        guess = np.minimum(0.25 * seen.chance, 0.5 * seen.constant)
        has_learnt = seen.rows >= _ENOUGH_ROWS and 0 <= seen.loss < guess < np.inf
        found = [] if has_learnt else list(_unscaled(seen.inputs))
        scaled = not found
        for layer in seen.layers:
            if not layer.is_last:
                found += _symmetric(layer)
            if not (has_learnt and seen.penalised):  # a penalty turns off units that are not needed
                found += _dead(layer, bool(has_learnt))
            harmless = layer.is_last and seen.exact_output and len(seen.layers) > 1
            if not (has_learnt or harmless):
                found += _saturated(layer, scaled)
        blocked = any(finding.kind in ("dead", "saturated") for finding in found)
        return found if has_learnt else [*found, *_depth(seen.layers, blocked)]


def _unscaled(inputs: dict[str, Table]) -> Iterator[Finding]:
    varying = {title: x for title, x in inputs.items() if np.ptp(x) > 0}
    all_small = all(abs(x).max() < 30 * _TINY for x in varying.values())

    def is_off(title: str, x: Table) -> bool:
        is_tiny = size(x) < _TINY and np.mean(x != 0) > 0.5  # an image's border is mostly 0
        is_offset = abs(x.mean()) > 100 * x.std()
        return bool(size(x) > _LARGE or (title in varying and (all_small or is_tiny or is_offset)))

    if bad := [title for title, x in inputs.items() if is_off(title, x)]:
        worst = max(bad, key=lambda title: abs(np.log(size(inputs[title]))))
        x, others = inputs[worst], len(bad) - 1
        evidence = (
            f"{worst} reaches the first weights with a mean of {x.mean():.4g} and a deviation of "
            f"{x.std():.3g}, where about 0 and 1 suit them"
        )
        if others:
            evidence += f"; {others} more input{'s are' if others > 1 else ' is'} off too"
        yield Finding(
            "unscaled",
            None,
            f"{evidence}. No one learning rate then fits all the weights.",
            "Put a Normalization layer first, and call its adapt(X).",
        )


def _symmetric(layer: LayerSurvey) -> Iterator[Finding]:
    rows = layer.sums.T if layer.parameters is None else layer.parameters
    width = len(rows)
    if layer.parameters is None and np.ptp(rows) > 0:  # a sum that never moves tells nothing
        rows = rows[np.ptp(rows, axis=1) > 0]
    fractions, exponents = np.frexp(rows)  # training can part copies by a rounding error
    alike = Counter(row.tobytes() for row in np.ldexp(fractions.round(8), exponents) + 0.0)
    copies = sum(count for count in alike.values() if count > 1)
    if copies and layer.trains:
        yield Finding(
            "symmetric",
            layer.name,
            f"{copies} of the {width} neurons in {_called(layer.name)} are copies of another, so "
            f"the layer does the work of {width - len(rows) + len(alike)}.",
            "Start from random weights, not equal ones: copies with equal gradients never part.",
        )


def _dead(layer: LayerSurvey, has_learnt: bool) -> Iterator[Finding]:
    if layer.activation in ("sigmoid", "tanh", "softmax"):
        return
    dead = ((layer.derivatives == 0) & (layer.outputs == 0)).all(axis=0)
    # Chance leaves some units of a healthy layer just below 0, and training can revive them.
    highest = layer.sums.max(axis=0)
    far = dead & (highest < -2 * np.maximum(layer.sums.std(axis=0), 0.1))
    biases = 0.0 if layer.parameters is None else layer.parameters[:, -1]
    held = dead & (biases < -1)  # which is lower than any usual start
    count, width = int(dead.sum()), len(dead)
    telling = not has_learnt and len(layer.sums) >= _ENOUGH_ROWS
    lost = (far | held).sum() >= max(2, 0.2 * width) or (held & (highest < -3)).any()
    if count >= min(width, 0.6 * width + 2) or (telling and lost):
        yield Finding(
            "dead",
            layer.name,
            f"{count} of the {width} {layer.activation} units in {_called(layer.name)} give 0 on "
            f"every row (their sums average {layer.sums[:, dead].mean():.3g}), so no gradient "
            "passes them.",
            "Start again with biases of 0, scaled inputs and a lower learning rate, "
            "or use leaky_relu.",
        )


def _saturated(layer: LayerSurvey, scaled: bool) -> Iterator[Finding]:
    if layer.activation in _UNBOUNDED:
        return
    flat = abs(layer.derivatives) < _FLAT * _STEEPEST.get(layer.activation, 1.0)
    if layer.activation not in ("sigmoid", "tanh"):
        flat &= layer.outputs != 0  # which is a relu that is off
    stuck = (flat.mean(axis=0) >= 0.99).mean()
    most = 0.55 if layer.activation == "sigmoid" else 0.7  # a tanh goes flat at half the sum
    if flat.mean() >= 0.9 or (not layer.is_last and (flat.mean() >= most or stuck >= 0.4)):
        yield Finding(
            "saturated",
            layer.name,
            f"{flat.mean():.0%} of the {layer.activation} outputs of {_called(layer.name)} lie "
            f"where the curve is flat, as their sums are about ±{size(layer.sums[flat]):.3g}. Next "
            f"to no gradient passes there, so little is learnt.",
            "Start from smaller weights and biases, as Dense does, or use relu."
            if scaled
            else "Scaling the inputs with Normalization should cure this too.",
        )


def _depth(layers: list[LayerSurvey], blocked: bool) -> Iterator[Finding]:
    sizes = [(gradient_size(layer), layer.name) for layer in layers if layer.trains]
    smaller = "Start from smaller weights, as Dense does; clipnorm or fewer layers also help."
    if broken := [name for x, name in sizes if not np.isfinite(x)]:
        yield Finding(
            "exploding",
            broken[-1],
            f"the gradient at {_called(broken[-1])} is inf or nan.",
            smaller,
        )
    if broken or len(sizes) < 2 or not sizes[-1][0]:
        return
    *early, (last, end) = sizes
    (low, weakest), (high, strongest) = min(early), max(early)
    limit = _VANISHING * (10 if len(early) >= 6 else 1)  # a steady loss is no chance
    explained = blocked and (len(early) < 3 or not low)  # then depth is not the cause
    if low < limit * last and not explained:
        yield Finding(
            "vanishing",
            weakest,
            f"the gradient shrinks from {last:.2g} at {_called(end)} to {low:.2g} at "
            f"{_called(weakest)}, so the early layers hardly learn.",
            "Use relu or tanh in place of sigmoid, larger starting weights such as 'he_normal', "
            "or fewer layers.",
        )
    if high > _EXPLODING * last:
        yield Finding(
            "exploding",
            strongest,
            f"the gradient grows from {last:.2g} at {_called(end)} to {high:.2g} at "
            f"{_called(strongest)}, so a step that suits one layer wrecks another.",
            smaller,
        )
