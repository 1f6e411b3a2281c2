"""The arguments and results of `grad`: numbers and arrays, in nested containers, as one flat list.

>>> blocks = Blocks([{"w": np.ones(2), "b": 3}], "the weights")
>>> blocks.items, blocks.rebuilt([4.0, 5.0, 6.0], as_values=False)
([1.0, 1.0, 3.0], [{'w': array([4., 5.]), 'b': 6.0}])
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.array import from_values, kept_whole
from ..arrays.labelled import with_labels
from ..core import containers
from ..core.reals import NUMBERS, number
from ..engine import Value
from ..graph import view


@dataclass(frozen=True)
class Block:
    """One number or array: where its items are in the flat list, and how it was given."""

    span: slice
    shape: tuple[int, ...]
    given: Any


class Blocks:
    """Each of `trees` that is a plain sequence of numbers counts as one array.

    `nested` is for results. False makes an array of any rectangular sequence, True of none.
    """

    def __init__(self, trees: Sequence[Any], what: str, nested: bool | None = None) -> None:
        self.items: list[Any] = []
        self._what = what
        self._outlines = [
            self._block(tree) if _is_array(tree, nested) else containers.mapped(self._block, tree)
            for tree in trees
        ]
        self.is_one_block = isinstance(self._outlines[0], Block)

    def _block(self, x: Any) -> Block:
        if isinstance(x, np.matrix) or np.any(getattr(x, "_mask", False)):
            raise TypeError(f"{self._what} cannot be a {type(x).__name__}; use a plain array")
        if (whole := kept_whole([x])) is not None:  # one item stands for all its elements
            self.items.append(whole._shaped.node)
            return Block(slice(len(self.items) - 1, len(self.items)), whole.shape, whole)
        start, array = len(self.items), np.array(x, object)
        try:
            self.items += [v if isinstance(v, Value) else number(v) for v in array.flat]
        except TypeError as error:
            raise TypeError(
                f"{self._what} must be a number, an array, or lists, tuples and dicts of them: "
                f"{error}"
            ) from None
        return Block(slice(start, len(self.items)), array.shape, x)

    def mapped(self, f: Callable[[Block], Any]) -> list[Any]:
        """The trees, with f of each block in its place."""
        return containers.mapped(f, self._outlines)  # type: ignore[no-any-return]

    def rebuilt(self, items: Sequence[Any], as_values: bool, as_given: bool = False) -> list[Any]:
        """The trees with other items. `as_given` keeps a plain sequence as what it was."""

        def fill(block: Block) -> Any:
            if as_given and type(block.given) in (list, tuple):
                return type(block.given)(items[block.span])
            if _is_whole(block):
                return block.given._like(*items[block.span])
            array = shaped(items[block.span], block.shape, as_values)
            return with_labels(array, [block.given]) if as_given else array

        return self.mapped(fill)

    def stacked(
        self, rows: Sequence[Sequence[Any]], shape: tuple[int, ...], as_values: bool
    ) -> list[Any]:
        """The trees from many flat lists, with `shape` before each block's own."""

        def fill(block: Block) -> Any:
            items = [x for row in rows for x in row[block.span]]
            if _is_whole(block):
                return block.given._like(*items)
            return shaped(items, shape + block.shape, as_values)

        return self.mapped(fill)


def _is_whole(block: Block) -> bool:
    return hasattr(type(block.given), "_like")


def _is_array(x: Any, nested: bool | None) -> bool:
    if type(x) not in (list, tuple) or nested:
        return False
    if all(isinstance(item, (Value, *NUMBERS)) for item in x):
        return True
    if nested is None or any(isinstance(item, dict) or item is None for item in x):
        return False
    try:
        return all(isinstance(item, (Value, *NUMBERS)) for item in np.array(x, object).flat)
    except ValueError:  # its parts differ in shape
        return False


def shaped(items: Sequence[Any], shape: tuple[int, ...], as_values: bool) -> Any:
    """An array of this shape, or the one item if the shape is ()."""
    array = from_values(items, shape) if as_values else np.reshape(view.plain(items), shape)
    return array if shape else array.item()
