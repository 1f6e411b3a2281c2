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
from .calculus import grad, hessian, jacobian, value_and_grad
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

# derivation imports

# visual imports

# training imports
