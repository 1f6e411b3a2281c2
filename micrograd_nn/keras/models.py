"""Keras's Sequential, with its order of arguments and its defaults, and `load_model`.

>>> model = Sequential([layers.Dense(1, input_dim=2)])
>>> model.compile(loss="mse")
>>> model.optimizer, model.input_shape
(RMSprop(learning_rate=0.001), (None, 2))
"""

from collections.abc import Iterable
from typing import Any

from .. import saving
from ..nn import positive
from ..training import History, sequential
from ..training.data import Table
from ..training.metrics import by_name
from . import layers

__all__ = ["Sequential", "load_model"]


class Sequential(sequential.Sequential):
    """Layers in a row. `seed`, which Keras lacks, fixes the weights, shuffles and dropout."""

    def __init__(
        self,
        layers: Iterable[Any] | None = None,
        trainable: bool = True,
        name: str | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(layers or (), name, seed)
        if trainable is not True:
            self.trainable = trainable

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, *, metrics: Any = ()) -> None:  # type: ignore[override]
        """Choose the optimizer, loss and metrics for `fit` and `evaluate`."""
        super().compile(optimizer, loss, metrics)

    def fit(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        **options: Any,
    ) -> History:
        """Train, going on from the last fit. The other options are those of `mn.fit`."""
        batch = 32 if batch_size is None else batch_size
        return super().fit(x, y, batch, epochs, verbose=verbose, callbacks=callbacks, **options)

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: Any = "auto", *, compiled: bool = True
    ) -> Table:
        """The outputs for each row, which are the same at any `batch_size`. It never prints."""
        positive(1 if batch_size is None else batch_size, "batch_size")
        return super().predict(x, compiled=compiled)

    def evaluate(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        *,
        return_dict: bool = False,
        compiled: bool = True,
    ) -> Any:
        """The mean loss, or with metrics the list [loss, metric, ...]. It never prints."""
        positive(1 if batch_size is None else batch_size, "batch_size")
        scores = super().evaluate(x, y, sample_weight=sample_weight, compiled=compiled)
        if not return_dict:
            return scores
        listed = scores if self.metrics else [scores]
        return dict(zip(["loss", *by_name(self.metrics)], listed, strict=True))

    def save(self, filepath: saving.AnyPath) -> None:
        """Write the model and its training state with `mn.save`: as JSON, whatever the suffix."""
        saving.save(self, filepath)


def load_model(filepath: saving.AnyPath) -> Any:
    """The model that `save` wrote, ready to predict or to go on training."""
    return saving.load(filepath)


STAGES = {name: getattr(layers, name) for name in layers.__all__ if "Input" not in name}
STAGES["Sequential"] = Sequential
