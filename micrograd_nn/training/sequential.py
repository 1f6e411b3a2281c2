"""A stack of layers, whose methods call `fit`, `predict` and `evaluate`.

>>> from micrograd_nn import Dense
>>> model = Sequential([Input(shape=(2,)), Dense(3, "sigmoid"), Dense(1, "sigmoid")], seed=0)
>>> model.count_params(), model.predict([[0, 0]]).shape
(13, (1, 1))
"""

import math
from collections.abc import Iterable
from itertools import count
from typing import Any

from ..activation import activation_name
from ..nn import check_count
from . import fitting, inference, losses, optimizers
from .data import Table
from .epochs import History
from .layers import Input
from .metrics import by_name
from .randomness import checked_seed
from .shapes import Shape, nested, shape_of, shaped
from .stage import Assignment, Stage


class Automatic(str):
    """A layer's name that nobody chose."""


class Sequential(Stage):
    """Layers in a row, usually after an `Input`.

    `seed` fixes the weights that it makes, the shuffles and the dropout. Without an `Input`, the
    weights are made when the model first sees data. `history` is that of the latest fit.
    """

    _config = ("seed",)

    def __init__(
        self, layers: Iterable[Any] = (), name: str | None = None, seed: int | None = None
    ) -> None:
        super().__init__(Automatic("sequential") if name is None else name)
        self.layers: list[Any] = []
        self.seed = checked_seed(seed)
        self.loss: Any = None
        self.optimizer: Any = None
        self.metrics: list[Any] = []
        self.history: History | None = None
        for layer in layers:
            self._append(layer)
        self._connect_if_known()

    @property
    def _columns(self) -> list[str] | None:
        return getattr(self.layers[0], "_columns", None) if self.layers else None

    @property
    def _depth(self) -> int:  # type: ignore[override]
        return sum(layer._depth for layer in self.layers)

    def add(self, layer: Input | Stage) -> None:
        """Put one more layer on the end."""
        if self._declared and isinstance(layer, Stage):
            output, weights = self._plan(self._declared)
            check_count(weights + layer._plan(output)[1])
        self._append(layer)
        self._connect_if_known()

    def _append(self, layer: Any) -> None:
        if isinstance(layer, Input) and not (self.layers or self._declared):
            self._declared = layer.shape
            return
        if not isinstance(layer, Stage):
            raise TypeError(
                f"Sequential takes an Input, then layers such as Dense; got {layer!r}. "
                "For anything else, subclass mn.Module and use mn.fit"
            )
        self._name(layer)
        if not (self.layers or self._declared):
            has_weights = layer._depth and layer._shapes
            self._declared = layer._shapes[0] if has_weights else layer._declared  # type: ignore[index]
        self.layers.append(layer)

    def _name(self, layer: Stage) -> None:
        others = {other.name: other for other in self.layers if other is not layer}
        if twin := others.get(layer.name):
            renamed = layer if isinstance(layer.name, Automatic) else twin
            if not isinstance(renamed.name, Automatic):
                raise ValueError(f"two layers are named {layer.name!r}; names must differ")
            while renamed.name in others:
                renamed.name = Automatic(f"{renamed.name}_")
        elif not layer.name:
            kind = type(layer).__name__.lower()
            names = (f"{kind}_{i}" if i else kind for i in count())
            layer.name = Automatic(next(name for name in names if name not in others))

    def _connect_if_known(self) -> None:
        if self._declared:
            self._connect(self._declared)

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        total = 0
        for layer in self.layers:
            shape, weights = layer._plan(shape)
            total += weights
        return shape, total

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        first = shape
        for layer in self.layers:
            shape = layer._connect(shape, seed if self.seed is None else self.seed, depth)
            depth += layer._depth
        self._declared = self._declared or first

    def _row(self, x: Any) -> Any:
        x = nested(x, self)
        if not self._declared:
            self._connect(shape_of(x))
        assert self._declared
        if shape_of(x) != self._declared:
            if shape_of(x) != (size := math.prod(self._declared),):
                raise ValueError(f"this model takes {size} inputs, got {math.prod(shape_of(x))}")
            x = shaped(x, self._declared)
        for layer in self.layers:
            x = layer(x)
        return x

    def _table(self, X: Any, training: bool | None) -> Table:
        return super()._table(X, training) if training else inference.predict(self, X)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer with this name, or at this index."""
        if (name is None) == (index is None):
            raise ValueError("get_layer takes either a name or an index")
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

    def get_weights(self) -> list[Table]:
        """Copies of the layers' weights: [kernel, bias, kernel, bias, ...]."""
        return [array for layer in self.layers for array in layer.get_weights()]

    def _assignments(self, arrays: list[Any]) -> list[Assignment]:
        rest = iter(arrays)
        shares = [(layer, [next(rest) for _ in layer.get_weights()]) for layer in self.layers]
        return [each for layer, share in shares for each in layer._assignments(share)]

    def summary(self) -> None:
        """Print each layer's name, activation, output shape and number of parameters."""
        rows = [("Layer (type)", "Activation", "Output shape", "Params")]
        for layer in self.layers:
            title = f"{layer.name} ({type(layer).__name__})"
            activation = activation_name(getattr(layer, "activation", ""))
            shape = str(getattr(layer, "output_shape", "?"))
            rows.append((title, activation, shape, f"{layer.count_params():,}"))
        sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
        head, *body = ("   ".join(map(str.ljust, row, sizes)).rstrip() for row in rows)
        total = f"{self.count_params():,}" if self.built else "unknown until the model sees data"
        if frozen := self.count_params() - len(self.parameters()):
            total += f", of which {frozen:,} are frozen"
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

    def fit(self, X: Any, y: Any, batch_size: int = 32, epochs: int = 1, **options: Any) -> History:
        """Train with what `compile` chose, going on from the last fit. Options are `mn.fit`'s."""
        options = {"seed": self.seed, "epochs": epochs, "batch_size": batch_size} | options
        return fitting.fit(self, X, y, optimizer=self.optimizer, **self._objective(), **options)

    def predict(self, X: Any, *, verbose: Any = False, compiled: bool = True) -> Table:
        """The outputs for each row, as a (rows, outputs) array. It never prints."""
        return inference.predict(self, X, compiled=compiled)

    def evaluate(self, X: Any, y: Any, *, verbose: Any = False, **options: Any) -> Any:
        """The mean loss, or the list [loss, metric, ...] if there are metrics. It never prints."""
        return inference.evaluate(self, X, y, **self._objective(), **options)

    def __repr__(self) -> str:
        layers = [Input(self._declared), *self.layers] if self._declared else self.layers
        return f"Sequential({layers})"
