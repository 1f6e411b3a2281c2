"""What a Sequential and all its layers share: a name, shapes, weights as arrays, and two calls.

On a row, which may be lists in lists, a stage gives Values. On a table of numbers it gives an
array. It makes its weights when it first learns the shape of a row.

>>> stage = Stage()
>>> stage.build((None, 2))
>>> stage.output_shape
(None, 2)
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import module
from ..engine import Value
from ..nn import Module, check_count, check_order
from .data import Table, check_names, column_names, table
from .dropout import dropping
from .shapes import Shape, flat, is_table, rank_of, row_shape, shaped

Assignment = tuple[Any, str, Any]

_WORTH_COMPILING = 50_000  # weights times rows


class Stage(Module):
    """`input_shape=(n,)` or `input_dim=n` on the first layer does the job of an `Input`."""

    _config: tuple[str, ...] = ()  # the arguments, besides the name, that make another like it
    _fixed: tuple[str, ...] = ()  # the attributes from which its weights were made
    _depth = 0  # how many layers of neurons it has

    def __init__(
        self,
        name: str | None = None,
        trainable: bool = True,
        input_shape: Any = None,
        input_dim: int | None = None,
    ) -> None:
        if not (name is None or isinstance(name, str)):
            raise TypeError(f"name must be text, got {name!r:.60}")
        if hasattr(self, "call"):
            raise TypeError("call() is never used here; subclass mn.Module and write __call__")
        given = [row_shape(x) for x in (input_shape, input_dim) if x is not None]
        if len(set(given)) > 1:
            raise ValueError(f"input_shape={input_shape} and input_dim={input_dim} disagree")
        self.name = name
        self._declared: Shape | None = given[0] if given else None
        self._shapes: tuple[Shape, Shape] | None = None  # of a row, going in and coming out
        if trainable is not True:
            self.trainable = trainable

    def __setattr__(self, name: str, x: Any) -> None:
        if name in self._fixed and x != vars(self).get(name, x) and self._variables():
            raise AttributeError(f"this layer has its weights; for another {name}, make a new one")
        super().__setattr__(name, x)

    # What each kind of stage fills in.

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        """For rows of this shape: the shape of an output, and the number of weights."""
        return shape, 0

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        """Make any weights that are missing. `depth` is the next layer of neurons' number."""

    def _variables(self) -> dict[str, Any]:
        """Its weights, as arrays of Values."""
        return {}

    def _row(self, x: Any) -> Any:
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._config}

    def _connect(self, shape: Shape, seed: int | None = None, depth: int = 1) -> Shape:
        if self._declared not in (None, shape):
            raise ValueError(f"{self!r} takes rows of shape {self._declared}, not {shape}")
        output, count = self._plan(shape)
        check_count(count)
        self._make(shape, seed, depth)
        if self._shapes != (shape, output):
            self._shapes = shape, output
        return output

    def build(self, input_shape: Sequence[int | None]) -> None:
        """Make the weights for tables of this shape, such as (None, 2)."""
        self._connect(row_shape(tuple(input_shape)[1:] or input_shape))

    def __call__(self, x: Any, training: bool | None = None) -> Any:
        """Values for a row, or an array for a table. `training` turns dropout on or off."""
        is_plain_row = type(x) is list and x and isinstance(x[0], Value)
        if not is_plain_row and is_table(x):
            return self._table(x, training)
        if training is None:
            return self._row(x)
        with dropping(training):
            return self._row(x)

    def _table(self, X: Any, training: bool | None) -> Table:
        from .inference import predict  # which is built on this module

        check_names(self, X)
        check_order(column_names(X), self)
        rows = self._flattened(X)
        shape = np.shape(X)[1:] if rank_of(X) > 2 else rows.shape[1:]
        output = self._connect(shape)
        compiled = not training and len(rows) * self._plan(shape)[1] + rows.size > _WORTH_COMPILING
        outputs = predict(lambda x: flat(self(shaped(x, shape), training)), rows, compiled=compiled)
        return outputs.reshape(-1, *output)

    def _flattened(self, X: Any, name: str = "X") -> Table:
        """The data with flat rows, even if they are images."""
        if rank_of(X) <= 2 or not (cells := np.asanyarray(X)).size:
            return table(X, name)
        self._connect(cells.shape[1:])
        return table(cells.reshape(len(cells), -1), name)

    @property
    def built(self) -> bool:
        """Whether it knows the shape of a row, and so has its weights."""
        return self._shapes is not None

    def _shape(self, side: int) -> tuple[int | None, ...]:
        if self._shapes is None:
            raise AttributeError(f"{self!r} has no shape until it has an Input or has seen data")
        return None, *self._shapes[side]

    input_shape = property(lambda self: self._shape(0), doc="(None, inputs): None is any rows.")
    output_shape = property(lambda self: self._shape(1), doc="(None, outputs).")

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
        """Those of `weights` that `fit` moves."""
        stages = [x for x in module.modules(self) if isinstance(x, Stage) and x._variables()]
        return [array for stage in stages if stage.parameters() for array in stage.weights]

    variables, trainable_variables = weights, trainable_weights

    def set_weights(self, weights: Sequence[Any]) -> None:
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
        shown = [repr(getattr(self, name)) for name in self._config[:1]]
        shown += [f"name={self.name!r}"] * bool(self.name)
        return f"{type(self).__name__}({', '.join(shown)})"
