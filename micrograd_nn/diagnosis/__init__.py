"""Say what stands in the way of a network's learning.

`survey` measures its layers, and `findings` judges.
"""

import textwrap
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ..core.tracebacks import filtered
from ..module import Module, is_model
from ..training.data import column_names
from ..training.losses import LossLike
from ..training.objective import Objective, examples_for
from .findings import Finding, judge
from .survey import Survey, survey


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`findings` is empty for a healthy network. Print it, or call `plot`."""

    findings: list[Finding]
    survey: Survey

    def plot(self) -> Any:
        """A matplotlib Figure of each layer's activations and the size of its gradients."""
        from .plot import plot

        return plot(self.survey, self.findings)

    def __repr__(self) -> str:
        count, seen = len(self.findings), self.survey
        verdict = f"{count} finding{'s' * (count > 1)}" if count else "Nothing stands in the way"
        if not (count or seen.layers):
            verdict = "The inputs are fine, but there are no neurons or activations to look at"
        layers = f"{len(seen.layers)} layer{'s' * (len(seen.layers) != 1)}"
        rows = f"{seen.rows:,} row{'s' * (seen.rows != 1)}"
        head = f"{verdict} ({layers}, {rows}, loss {seen.loss:.4g})."
        wrap = textwrap.TextWrapper(88, subsequent_indent="  ").fill
        return "\n".join([head, *(wrap(str(finding)) for finding in self.findings)])


@filtered
def diagnose(model: Module, X: ArrayLike, y: ArrayLike, loss: LossLike | None = None) -> Diagnosis:
    """Look for dead or saturated units, gradients that vanish or explode with depth, unscaled
    inputs, and neurons that are copies of each other. No weight or gradient changes.

    The arguments are those of `fit`. `loss` defaults to that of a compiled Sequential.

    >>> from micrograd_nn import MLP, datasets
    >>> report = diagnose(MLP(2, [3, 1], "sigmoid", seed=0), *datasets.coffee(), loss="mse")
    >>> [finding.kind for finding in report.findings]
    ['unscaled', 'saturated']
    """
    if not (callable(model) and is_model(model)):
        raise TypeError(f"diagnose needs an instance of an mn.Module, got {model!r:.60}")
    if (loss := getattr(model, "loss", None) if loss is None else loss) is None:
        raise ValueError("diagnose needs the loss that you train with, such as loss='mse'")
    data = examples_for(model, X, y)
    seen = survey(Objective(model, loss, (), data), data, column_names(X))
    return Diagnosis(judge(seen), seen)
