"""A stack of layers in Keras's spelling. Its methods call `fit`, `predict` and `evaluate`.

>>> model = Sequential([Input(shape=(2,)), Dense(3, "sigmoid"), Dense(1, "sigmoid")], seed=0)
>>> model.count_params(), model.predict([[0, 0]]).shape
(13, (1, 1))
"""

import random
from collections.abc import Iterable, Sequence
from typing import Any

from .. import module
from ..nn import Module, activation_name, as_row, check_size
from . import fitting, inference, losses, optimizers
from .data import Table
from .layers import Automatic, Dense, Input, Normalization, set_weights
from .metrics import by_name


class Sequential(Module):
    """Dense and Normalization layers in a row, usually after an `Input`.

    `seed` fixes the starting weights and the shuffles. Without an `Input`, the weights are
    made when the model first sees data.
    """

    def __init__(
        self, layers: Iterable[Any] = (), name: str = "sequential", seed: int | None = None
    ) -> None:
        self.layers: list[Any] = []
        self.name, self.seed = name, fitting.checked_seed(seed)
        self.width: int | None = None  # of a row
        self.loss: Any = None
        self.optimizer: Any = None
        self.metrics: list[Any] = []
        layers = list(layers)
        if layers and isinstance(layers[0], Input):
            _check_size(layers[0].shape[0], layers)
        for layer in layers:
            self.add(layer)

    @property
    def _columns(self) -> list[str] | None:
        first = self.layers[0] if self.layers else None
        return getattr(first, "_columns", None)

    def add(self, layer: Input | Dense | Normalization) -> None:
        """Put one more layer on the end."""
        if isinstance(layer, Input) and not self.layers:
            self.width = layer.shape[0]
            return
        if not isinstance(layer, (Dense, Normalization)):
            raise TypeError(
                f"Sequential takes an Input, then Dense and Normalization layers; got {layer!r}. "
                "For anything else, subclass mn.Module and use mn.fit"
            )
        others = {other.name: other for other in self.layers if other is not layer}
        twin = others.get(layer.name)
        if twin and not any(isinstance(x.name, Automatic) for x in (layer, twin)):
            raise ValueError(f"two layers are named {layer.name!r}; names must differ")
        if twin:
            renamed = layer if isinstance(layer.name, Automatic) else twin
            while renamed.name in others:
                renamed.name = Automatic(f"{renamed.name}_")
        elif not layer.name:
            kind = type(layer).__name__.lower()
            names = (f"{kind}_{i}" if i else kind for i in range(len(others) + 1))
            layer.name = Automatic(next(name for name in names if name not in others))
        self.layers.append(layer)
        self._build()

    def _dense(self) -> list[Dense]:
        return [layer for layer in self.layers if isinstance(layer, Dense)]

    def _build(self) -> None:
        width = self.width
        _check_size(width or 0, self.layers if width else [])
        for position, layer in enumerate(self._dense() if width else (), 1):
            if width and not layer.neurons:
                seed = None if self.seed is None else f"{self.seed} {position}"
                layer.build(width, random.Random(seed), position)
            if (takes := len(layer.neurons[0].w)) != width:
                raise ValueError(f"{layer!r} takes {takes} inputs, but would get {width} here")
            width = layer.units

    def __call__(self, x: Any) -> Any:
        x = as_row(x, self)
        if self.width is None:
            self.width = len(x)
            self._build()
        if len(x) != self.width:
            raise ValueError(f"this model takes {self.width} inputs, got {len(x)}")
        for layer in self.layers:
            x = layer(x)
        return x

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer with this name, or at this index."""
        if index is not None:
            return self.layers[index]
        found = [x for x in self.layers if x.name == name]
        # Another stack that shares a layer may have added underscores to an automatic name.
        found += [
            x for x in self.layers if type(x.name) is Automatic and x.name.rstrip("_") == name
        ]
        if found:
            return found[0]
        raise ValueError(f"no layer is named {name!r}; there are {[x.name for x in self.layers]}")

    def count_params(self) -> int:
        """The number of weights and biases."""
        return len(module.weights(self))

    def get_weights(self) -> list[Table]:
        """Copies of [kernel, bias, kernel, bias, ...] for the Dense layers."""
        return [array for layer in self._dense() for array in layer.get_weights()]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Set what `get_weights` gives. If any array is wrong, nothing changes."""
        set_weights(self._dense(), weights)

    def summary(self) -> None:
        """Print each layer's name, activation, output width and number of parameters."""
        rows, width = [("Layer (type)", "Activation", "Output shape", "Params")], self.width
        for layer in self.layers:
            width = getattr(layer, "units", width)
            title = f"{layer.name} ({type(layer).__name__})"
            activation = activation_name(getattr(layer, "activation", ""))
            rows.append((title, activation, f"(None, {width})", f"{len(module.weights(layer)):,}"))
        sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
        head, *body = ("   ".join(map(str.ljust, row, sizes)).rstrip() for row in rows)
        total = f"{self.count_params():,}" if self.width else "unknown until the model sees data"
        rule = "-" * len(head)
        print(f'Model: "{self.name}"', head, rule, *body, rule, f"Total params: {total}", sep="\n")

    def compile(self, optimizer: Any = "adam", loss: Any = None, metrics: Any = ()) -> None:
        """Choose the optimizer, loss and metrics for `fit` and `evaluate`; see `mn.fit`."""
        chosen = optimizers.get(optimizer), losses.get(loss), list(by_name(metrics).values())
        self.optimizer, self.loss, self.metrics = chosen

    def _objective(self) -> dict[str, Any]:
        if self.loss is None:
            raise ValueError("the model has no loss; call compile(loss=..., optimizer=...) first")
        return {"loss": self.loss, "metrics": self.metrics}

    def fit(
        self, X: Any, y: Any, batch_size: int = 32, epochs: int = 1, **options: Any
    ) -> fitting.History:
        """Train with what `compile` chose, going on from the last fit. Options are `mn.fit`'s."""
        options = {"seed": self.seed, "epochs": epochs, "batch_size": batch_size} | options
        return fitting.fit(self, X, y, optimizer=self.optimizer, **self._objective(), **options)

    def predict(self, X: Any, *, verbose: Any = False, compiled: bool = True) -> Table:
        """The outputs for each row, as a (rows, outputs) array. It never prints."""
        return inference.predict(self, X, compiled=compiled)

    def evaluate(self, X: Any, y: Any, *, verbose: Any = False, compiled: bool = True) -> Any:
        """The mean loss, or the list [loss, metric, ...] if there are metrics. It never prints."""
        return inference.evaluate(self, X, y, compiled=compiled, **self._objective())

    def __repr__(self) -> str:
        layers = [Input(self.width), *self.layers] if self.width else self.layers
        return f"Sequential({layers})"


def _check_size(width: int, layers: Iterable[Any]) -> None:
    check_size([width, *(layer.units for layer in layers if isinstance(layer, Dense))])
