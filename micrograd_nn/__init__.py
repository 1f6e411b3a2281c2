"""Scalar autograd that a student can read, with gradients that explain themselves.

>>> import micrograd_nn as mn
>>> x = mn.Value(3.0)
>>> (x * x).backward()
>>> x.grad
6.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets
from . import pickling as pickling  # registers itself with pickle and deepcopy
from .calculus import grad, hessian, jacobian, value_and_grad
from .checking import gradcheck
from .compiler.jit import jit
from .derivation import check_derivation, explain, gradients, label, to_python
from .engine import Value
from .functions import (
    cos,
    dot,
    exp,
    leaky_relu,
    log,
    log1p,
    logsumexp,
    maximum,
    minimum,
    relu,
    sigmoid,
    sin,
    softmax,
    softplus,
    sqrt,
    tanh,
    where,
)
from .nn import MLP, Layer, Module, Neuron
from .primitives import primitive
from .tracing import TraceError
from .training import losses, optimizers
from .training.fitting import History, fit
from .training.inference import evaluate, predict
from .training.layers import Dense, Input, Normalization
from .training.saving import load, save
from .training.sequential import Sequential
from .visual import draw, stepper

if TYPE_CHECKING:
    from . import plots as plots
    from . import testing as testing

# fmt: off
__all__ = [
    "Value", "primitive", "exp", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu",
    "leaky_relu", "softplus", "maximum", "minimum", "where", "dot", "logsumexp", "softmax",
    "grad", "value_and_grad", "jacobian", "hessian", "jit", "TraceError",
    "Module", "Neuron", "Layer", "MLP",
    "fit", "predict", "evaluate", "History", "save", "load", "losses", "optimizers", "datasets",
    "Sequential", "Input", "Dense", "Normalization",
    "label", "gradients", "explain", "to_python", "check_derivation", "gradcheck",
    "draw", "stepper",
]
# fmt: on


def __getattr__(name: str) -> Any:
    if name in ("plots", "testing"):  # they need matplotlib and hypothesis, which load slowly
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
