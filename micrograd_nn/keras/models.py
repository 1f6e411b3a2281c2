"""A stack of layers, whose methods call `fit`, `predict`, `evaluate` and `save`.

>>> model = Sequential([Input(shape=(2,)), Embedding(10, 4)])
"""

import math
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, Self

from numpy.typing import ArrayLike

from ..activation import activation_name
from ..arguments import check_count, positive
from ..arrays.array import array
from ..core.tracebacks import filtered
from ..module import modules
from ..saving import AnyPath, load, save  # `load` can make our layers once they are imported
from ..training import History, evaluate, fit, losses, optimizers, predict
from ..training.data import Table
from ..training.metrics import by_name
from ..training.randomness import checked_seed
from ..training.shapes import Shape, flat, nested, shape_of, shaped
from .base import Assignment, Automatic, BaseLayer, Input
from .layers import Embedding

__all__ = ["Sequential", "load", "load_model"]


class Sequential(BaseLayer):
    """A model whose `layers` run one after another, as in Keras.

    With an `Input` first, it makes its weights at once, and otherwise when it first sees data.
    `seed`, which Keras lacks, fixes those weights, the shuffles and the dropout.

    >>> from micrograd_nn import Dense
    >>> model = Sequential([Input(shape=(2,)), Dense(3, "tanh"), Dense(1)], seed=0)
    >>> model.compile("adam", "mse")
    >>> history = model.fit([[0, 0], [1, 1]], [0, 1], epochs=5, verbose=0)
    >>> model.count_params(), model.predict([[0, 1]]).shape
    (13, (1, 1))
    """

    _config = {"seed": checked_seed}
    _state = ("layers", "loss", "optimizer", "metrics", "history")

    def __init__(
        self,
        layers: Iterable[Input | BaseLayer] | None = None,
        trainable: bool = True,
        name: str | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        if isinstance(layers, (Input, BaseLayer)):
            raise TypeError("Sequential takes its layers in one list: Sequential([first, second])")
        super().__init__(name=Automatic("sequential") if name is None else name)
        self.layers: list[Any] = []
        self.seed = seed
        self.loss: Any = None
        self.optimizer: Any = None
        self.metrics: list[Any] = []
        self.history: History | None = None  # of the latest fit
        for layer in layers or ():
            self._append(layer)
        if self._declared:
            self._connect(self._declared)
        if trainable is not True:
            self.trainable = trainable

    @property
    def _adapted_columns(self) -> list[str] | None:
        return getattr(self.layers[0], "_adapted_columns", None) if self.layers else None

    @property
    def _depth(self) -> int:  # type: ignore[override]
        return sum(layer._depth for layer in self.layers)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"layers": [*self.layers]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        copies = [type(layer).from_config(layer.get_config()) for layer in config["layers"]]
        return super().from_config(config | {"layers": copies})

    @filtered
    def add(self, layer: Input | BaseLayer) -> None:
        """Put one more layer on the end."""
        if self._declared and isinstance(layer, BaseLayer):
            output, weights = self._plan(self._declared)
            check_count(weights + layer._plan(output)[1])
        self._append(layer)
        if self._declared:
            self._connect(self._declared)

    def _append(self, layer: Any) -> None:
        if isinstance(layer, Input) and not (self.layers or self._declared):
            self._declared = layer.shape
            return
        if not isinstance(layer, BaseLayer):
            raise TypeError(
                f"Sequential takes an Input, then layers such as Dense; got {layer!r}. "
                "For anything else, subclass mn.Module and use mn.fit"
            )
        self._name(layer)
        if not (self.layers or self._declared):
            self._declared = layer._shapes[0] if layer._depth and layer._shapes else layer._declared
        for part in modules(layer):
            if isinstance(part, Embedding) and self.seed is not None:
                part._adopt_seed(self.seed, self._depth + 1)
        self.layers.append(layer)

    def _name(self, layer: BaseLayer) -> None:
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
        if shape_of(x)[1:] == self._declared:  # a table of Values, as under `grad`
            return array([flat(self._row(row)) for row in x]).reshape(-1, *self.output_shape[1:])
        if shape_of(x) != self._declared:
            if shape_of(x) != (size := math.prod(self._declared),):
                raise ValueError(f"this model takes {size} inputs, got {math.prod(shape_of(x))}")
            x = shaped(x, self._declared)
        for layer in self.layers:
            x = layer(x)
        return x

    def _table(self, X: Any, training: bool | None) -> Table:
        return super()._table(X, training) if training else predict(self, X)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer with this name, or at this index."""
        if (name is None) == (index is None):
            raise ValueError("get_layer takes either a name or an index")
        if index is not None:
            return self.layers[index]
        # Another stack that shares a layer may have added underscores to an automatic name.
        found = {x.name.rstrip("_"): x for x in self.layers[::-1] if type(x.name) is Automatic}
        if name not in (found := found | {x.name: x for x in self.layers}):
            raise ValueError(
                f"no layer is named {name!r}; there are {[x.name for x in self.layers]}"
            )
        return found[str(name)]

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

    @filtered
    def compile(
        self,
        optimizer: optimizers.Optimizer | str = "rmsprop",
        loss: losses.LossLike | None = None,
        metrics: Sequence[losses.LossLike] = (),
    ) -> None:
        """Choose the optimizer, loss and metrics for `fit` and `evaluate`; see `mn.fit`."""
        chosen = optimizers.get(optimizer), losses.get(loss), list(by_name(metrics).values())
        self.optimizer, self.loss, self.metrics = chosen

    def _objective(self) -> dict[str, Any]:
        if self.loss is None:
            raise ValueError("the model has no loss; call compile(loss=..., optimizer=...) first")
        return {"loss": self.loss, "metrics": self.metrics}

    @filtered
    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        **options: Any,
    ) -> History:
        """Train as `compile` chose, going on from the last fit. The options are `mn.fit`'s."""
        options |= {"batch_size": 32 if batch_size is None else batch_size, "epochs": epochs}
        options = {"seed": self.seed, "verbose": bool(verbose), "callbacks": callbacks} | options
        return fit(self, x, y, optimizer=self.optimizer, **self._objective(), **options)

    @filtered
    def predict(
        self,
        x: ArrayLike,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        compiled: bool = True,
    ) -> Table:
        """The outputs for each row, which are the same at any `batch_size`. It never prints."""
        positive(1 if batch_size is None else batch_size, "batch_size")
        return predict(self, x, compiled=compiled)

    @filtered
    def evaluate(
        self,
        x: ArrayLike,
        y: ArrayLike,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: ArrayLike | None = None,
        *,
        return_dict: bool = False,
        compiled: bool = True,
    ) -> Any:
        """The mean loss, or with metrics the list [loss, metric, ...]. It never prints."""
        positive(1 if batch_size is None else batch_size, "batch_size")
        options: Any = self._objective() | {"sample_weight": sample_weight, "compiled": compiled}
        scores, names = evaluate(self, x, y, **options), ["loss", *by_name(self.metrics)]
        listed = scores if self.metrics else [scores]
        return dict(zip(names, listed, strict=True)) if return_dict else scores

    def save(self, filepath: AnyPath) -> None:
        """Write the model and its training state with `mn.save`: as JSON, whatever the suffix."""
        save(self, filepath)

    def __repr__(self) -> str:
        layers = [Input(self._declared), *self.layers] if self._declared else self.layers
        return f"Sequential({layers})"


def load_model(filepath: AnyPath) -> Any:
    """The model that `save` wrote, ready to predict or to go on training.

    >>> model = load_model("model.json")  # doctest: +SKIP
    """
    return load(filepath)
