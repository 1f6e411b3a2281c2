"""Go through nested lists, tuples, deques, dicts and arrays of objects.

>>> weights = {"layer": [1.0, (2.0, 3.0)]}
>>> list(leaves(weights))
[(('layer', 0), 1.0), (('layer', 1, 0), 2.0), (('layer', 1, 1), 3.0)]
>>> mapped(lambda x: -x, weights)
{'layer': [-1.0, (-2.0, -3.0)]}
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np

Path = tuple[Any, ...]
Parts = Iterable[tuple[Any, Any]] | None


def parts(item: Any) -> Parts:
    """A container's items, each with its key or index. Anything else, such as floats, is None."""
    if isinstance(item, (list, tuple, deque)):
        return enumerate(item)
    if isinstance(item, dict):
        return item.items()
    if isinstance(item, np.ndarray) and item.dtype == object:
        return enumerate(np.asarray(item)) if item.ndim else [(0, item.item())]
    return None


def leaves(
    tree: Any, parts: Callable[[Any], Parts] = parts, holders: bool = False
) -> Iterator[tuple[Path, Any]]:
    """All that is no container, in written order, with the keys that lead to it.

    A container is entered once, however often it is met; with `holders`, it comes before its
    items. Give your own `parts` to enter more kinds, such as a Module by its attributes, or fewer.
    """
    entered = {}  # it keeps them alive, so that no id is used again
    stack: list[tuple[Path, Iterator[tuple[Any, Any]]]] = [((), iter([(None, tree)]))]
    while stack:
        path, rest = stack[-1]
        for key, item in rest:
            if (inside := parts(item)) is None:
                yield (*path, key)[1:], item
            elif id(item) not in entered:
                entered[id(item)] = item
                if holders:
                    yield (*path, key)[1:], item
                stack.append(((*path, key), iter(inside)))
                break
        else:
            stack.pop()


def flattened(tree: Any, parts: Callable[[Any], Parts] = parts) -> list[Any]:
    """The leaves that `mapped` meets. Unlike `leaves`, it enters a container each time."""
    found: list[Any] = []
    mapped(found.append, tree, parts)
    return found


def filled(tree: Any, items: Iterable[Any], parts: Callable[[Any], Parts] = parts) -> Any:
    """The reverse of `flattened`: the same containers around these items."""
    rest = iter(items)
    return mapped(lambda _: next(rest), tree, parts)


def mapped(f: Callable[[Any], Any], tree: Any, parts: Callable[[Any], Parts] = parts) -> Any:
    """New containers of the same kinds, with `f` of each leaf. An array counts as one leaf."""
    if isinstance(tree, np.ndarray) or (inside := parts(tree)) is None:
        return f(tree)
    items = {key: mapped(f, item, parts) for key, item in inside}
    if isinstance(tree, tuple):
        return getattr(tree, "_make", type(tree))(items.values())
    twin = copy(tree)  # which keeps a defaultdict's factory, or a deque's limit
    for key, item in items.items():
        twin[key] = item
    return twin
