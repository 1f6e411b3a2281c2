"""Scalar autograd that a student can read, with gradients that explain themselves.

>>> import micrograd_nn as mn
>>> x = mn.Value(3.0)
>>> (x * x).backward()
>>> x.grad
6.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets, functions
from .arrays.array import array
from .engine import Value
from .functions import *  # noqa: F403
from .graph import pickling as pickling  # registers itself with pickle and deepcopy
from .graph.tape import TraceError
from .nn import MLP, Layer, Module, Neuron

if TYPE_CHECKING:
    from . import keras as keras
    from . import plots as plots
    from . import testing as testing
    from .arrays.indexing import take
    from .calculus.transforms import grad, hessian, jacobian, value_and_grad
    from .checking import check_backprop, check_derivation, check_layer, check_script, gradcheck
    from .compiler.frontend.jit import jit
    from .compiler.frontend.vmap import vmap
    from .derivation import explain, gradients, label, to_python
    from .diagnosis import diagnose
    from .graph.primitives import primitive
    from .keras.layers import Dense, Dropout, Embedding, Input, Normalization
    from .keras.models import Sequential, load
    from .saving import save
    from .training import History, evaluate, fit, losses, metrics, optimizers, predict
    from .visual.draw import draw
    from .visual.stepper import stepper

__version__ = "0.3.1"  # setup.cfg reads this

# fmt: off
__all__ = [
    "Value", "array", "take", "primitive",
    "grad", "value_and_grad", "jacobian", "hessian", "vmap", "jit", "TraceError",
    "Module", "Neuron", "Layer", "MLP",
    "fit", "predict", "evaluate", "History", "save", "load", "losses", "metrics", "optimizers",
    "datasets", "Sequential", "Input", "Dense", "Dropout", "Embedding", "Normalization", "diagnose",
    "label", "gradients", "explain", "to_python", "check_derivation", "gradcheck", "check_backprop",
    "check_script", "check_layer", "draw", "stepper",
]
__all__ += functions.__all__
# These parts load when first used, which keeps the import quick. The rest is in `training`.
_HOMES = {
    **dict.fromkeys(["grad", "value_and_grad", "jacobian", "hessian"], "calculus.transforms"),
    "take": "arrays.indexing", "primitive": "graph.primitives",
    "save": "saving", "load": "keras.models", "Sequential": "keras.models", "diagnose": "diagnosis",
    **dict.fromkeys(["Input", "Dense", "Dropout", "Embedding", "Normalization"], "keras.layers"),
    "jit": "compiler.frontend.jit", "vmap": "compiler.frontend.vmap",
    "draw": "visual.draw", "stepper": "visual.stepper",
    **dict.fromkeys(["label", "gradients", "explain", "to_python"], "derivation"),
    **dict.fromkeys(["gradcheck", "check_derivation", "check_backprop"], "checking"),
    **dict.fromkeys(["check_script", "check_layer"], "checking"),
}
# fmt: on
_EXTRAS = ("keras", "plots", "testing")  # not in __all__, as they need matplotlib and hypothesis
abs = functions.absolute  # not in __all__, as `import *` would hide Python's own
_HINTS = {  # names that users bring from PyTorch and micrograd
    "optim": "; use mn.optimizers",
    "no_grad": "; compute with .data, which records no graph, or use mn.predict",
    "draw_dot": "; use mn.draw",
}


def _load(name: str) -> Any:
    if name in _EXTRAS:
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{_HINTS.get(name, '')}")
    home = import_module(f"{__name__}.{_HOMES.get(name, 'training')}")
    return globals().setdefault(name, getattr(home, name))


if not TYPE_CHECKING:  # a type checker that saw this would accept any name, misspelt or not
    __getattr__ = _load


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext micrograd_nn` calls this, which adds the `%%check` magic."""
    import_module(f"{__name__}.checking.scripts.magic").register(shell)


def __dir__() -> list[str]:
    # Not `testing`: `help` loads every name that is listed, and hypothesis may be absent.
    return sorted({*globals(), *__all__, "keras", "plots"})
