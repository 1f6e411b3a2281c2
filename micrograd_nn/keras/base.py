"""What a Sequential and all its layers share: a name, a config, and weights as arrays.

On a row, which may be lists in lists, a layer gives Values. On a table of numbers it gives an
array. It makes its weights when it first learns the shape of a row.

>>> layer = BaseLayer()
>>> layer.build((None, 2))
>>> layer.output_shape
(None, 2)
"""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import module
from ..columns import check_order
from ..core.tracebacks import filtered
from ..engine import Value
from ..training import predict
from ..training.data import Table, column_names, table
from ..training.dropout import dropping
from ..training.objective import rows_for
from ..training.shapes import Shaped, flat, is_table, row_shape, shaped
from . import activations

Assignment = tuple[Any, str, Any]

_WORTH_COMPILING = 50_000  # weights times rows


class Automatic(str):
    """A layer's name that nobody chose."""


class Input:
    """The shape of a row, which lets a Sequential make its weights before it sees data.

    >>> Input(shape=(28, 28)).shape
    (28, 28)
    """

    @filtered
    def __init__(self, shape: Sequence[int] | int, *, name: str | None = None) -> None:
        self.shape, self.name = row_shape(shape), name

    def __iter__(self) -> Any:
        raise TypeError("a layer cannot be called on an Input; put both in a Sequential")

    def __repr__(self) -> str:
        return f"Input(shape={self.shape})"


class BaseLayer(Shaped):
    """Each layer takes `name` and `trainable`, and as the first `input_shape` or `input_dim`."""

    _settings: Any = property(lambda self: self._config)
    _depth = 0  # how many layers of neurons it has

    def __init__(
        self,
        *unknown: Any,
        name: str | None = None,
        trainable: bool = True,
        input_shape: Sequence[int] | None = None,
        input_dim: int | None = None,
        **unknown_keywords: Any,
    ) -> None:
        for argument in *unknown, *unknown_keywords:
            raise TypeError(f"{type(self).__name__} does not support the argument {argument!r:.60}")
        if not (name is None or isinstance(name, str)):
            raise TypeError(f"name must be text, got {name!r:.60}")
        if hasattr(self, "call"):
            raise TypeError("call() is never used here; subclass mn.Module and write __call__")
        given = [row_shape(x) for x in (input_shape, input_dim) if x is not None]
        if len(set(given)) > 1:
            raise ValueError(f"input_shape={input_shape} and input_dim={input_dim} disagree")
        self.name, self._declared, self._shapes = name, given[0] if given else None, None
        if trainable is not True:
            self.trainable = trainable

    def __setattr__(self, name: str, x: Any) -> None:
        if name in self._config:
            x = self._config[name](x)
            is_fixed = not name.endswith(("activation", "regularizer"))
            if is_fixed and x != vars(self).get(name, x) and self._variables():
                raise AttributeError(f"this layer has its weights; make a new one to change {name}")
        super().__setattr__(name, x)

    def get_config(self) -> dict[str, Any]:
        config = {name: getattr(self, name) for name in [*self._config, "name"]}
        if "activation" in config:
            config["activation"] = activations.serialize(config["activation"])
        return config if self.trainable else config | {"trainable": False}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        layer = cls(**config)
        if re.fullmatch(rf"{cls.__name__.lower()}(_\d+)?_*", layer.name or ""):
            layer.name = Automatic(layer.name)
        return layer

    def _variables(self) -> dict[str, Any]:
        """Its weights, as arrays of Values."""
        return {}

    def _row(self, x: Any) -> Any:
        raise NotImplementedError

    def build(self, input_shape: Sequence[int | None]) -> None:
        """Make the weights for tables of this shape, such as (None, 2)."""
        self._connect(row_shape(tuple(input_shape)[1:] or input_shape))

    @filtered
    def __call__(self, x: Any, training: bool | None = None) -> Any:
        """Values for a row, or an array for a table. `training` turns dropout on or off."""
        if is_table(x):
            return self._table(x, training)
        with nullcontext() if training is None else dropping(training):
            return self._row(x)

    def _table(self, X: Any, training: bool | None) -> Table:
        check_order(column_names(X), self)
        rows, shape = rows_for(self, X), np.shape(X)[1:]
        output = self._connect(shape if len(shape) > 1 else rows.shape[1:])
        work = len(rows) * self._plan(self.input_shape[1:])[1] + rows.size

        def run(row: list[Value]) -> list[Value]:
            return flat(self(shaped(row, self.input_shape[1:]), training))

        compiled = not training and work > _WORTH_COMPILING
        return predict(run, rows, compiled=compiled).reshape(-1, *output)

    def count_params(self) -> int:
        """The number of weights and biases, frozen or not."""
        return len(module.weights(self))

    def get_weights(self) -> list[Table]:
        """Copies of the weights. A kernel is (inputs, units): PyTorch's weight, transposed."""
        numbers = np.vectorize(lambda value: value.data, [float])
        return [numbers(values) for values in self._variables().values()]

    @property
    def weights(self) -> list[Table]:
        """What `get_weights` gives, read-only, since writing to a copy would change nothing."""
        arrays = self.get_weights()
        for array in arrays:
            array.flags.writeable = False
        return arrays

    @property
    def trainable_weights(self) -> list[Table]:
        """Those of `weights` that `fit` updates."""
        layers = [x for x in module.modules(self) if isinstance(x, BaseLayer) and x._variables()]
        return [array for layer in layers if layer.parameters() for array in layer.weights]

    variables, trainable_variables = weights, trainable_weights

    @filtered
    def set_weights(self, weights: Sequence[ArrayLike]) -> None:
        """Set what `get_weights` gives. If any array is wrong, nothing changes."""
        weights, needed = list(weights), len(self.get_weights())
        if weights and not (needed or self.built):
            raise ValueError("there are no weights to set yet; start with Input(shape=...)")
        if len(weights) != needed:
            raise ValueError(f"set_weights needs {needed} arrays, got {len(weights)}")
        for assignment in self._assignments(weights):
            setattr(*assignment)

    def _assignments(self, arrays: list[Any]) -> list[Assignment]:
        found: list[Assignment] = []
        for (kind, values), array in zip(self._variables().items(), arrays, strict=True):
            title = f"the {kind} of {self.name or self!r}"
            numbers = table(array, title)
            if numbers.shape != (*values.shape, 1)[:2]:
                hint = "; it looks transposed, so pass its .T" * (numbers.T.shape == values.shape)
                raise ValueError(
                    f"{title} must have shape {values.shape}, got {np.shape(array)}{hint}"
                )
            pairs = zip(values.flat, numbers.ravel().tolist(), strict=True)
            found += [(value, "data", x) for value, x in pairs]
        return found

    def __repr__(self) -> str:
        config = self.get_config()
        shown = [f"{x}={config[x]!r}" for x in [*self._config][:2] + ["name"] if config[x]]
        return f"{type(self).__name__}({', '.join(shown)})"
