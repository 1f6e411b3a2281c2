"""A guard remembers names, containers and arrays, and says quickly whether any has changed.

>>> scales, guard = [2.0], Guard()
>>> guard.add_container("scales", scales)
>>> scales[0] = 3.0
>>> guard.holds(), [change.name for change in guard.changes()]
(False, ['scales'])
"""

import pickle
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from ...runtime.objects import change_detector

MISSING: Any = object()
_WORTH_COMPILING = 20  # checks


class Change(NamedTuple):
    name: str
    old: Any
    new: Any
    undo: Callable[[], Any] = lambda: None


class Guard:
    """It compares by identity, so it runs none of the user's code. Values' numbers are inputs."""

    def __init__(self) -> None:
        self._names: list[tuple[Any, str, Any]] = []  # namespace, name, what it meant
        self._slots: list[tuple[Any, str, Any]] = []  # the same, for attributes with no namespace
        self._contents: list[tuple[str, Any, Any]] = []  # name, array, its bytes
        self._copies: list[tuple[str, Any, Any]] = []  # name, container, a shallow copy
        self._views: list[Any] = []  # of every container, so that one pass checks them all
        self._items: list[list[Any]] = []  # what each of them held
        self._checks = 0
        self._any_changed: Callable[[], int] = self._compare_views
        self._variables: dict[int, str] = {}  # by the id of their cells
        self._classes: dict[int, type] = {}  # by the id of their read-only namespaces

    def add_name(self, namespace: Mapping[str, Any], name: str) -> Any:
        self._names.append((namespace, name, meaning := namespace.get(name, MISSING)))
        return meaning

    def forget(self, namespace: Mapping[str, Any], name: str) -> None:
        self._names = [x for x in self._names if x[0] is not namespace or x[1] != name]

    def add_slot(self, owner: Any, name: str) -> Any:
        self._slots.append((owner, name, meaning := getattr(owner, name, MISSING)))
        return meaning

    def add_cell(self, cell: Any, variable: str) -> Any:
        self._variables[id(cell)] = variable
        return self.add_slot(cell, "cell_contents")

    def add_namespace(self, owner: Any) -> Mapping[str, Any]:
        """Guard which attributes there are. `add_name` guards what one of them means."""
        namespace: Mapping[str, Any] = vars(owner)
        if isinstance(owner, type):
            self._classes[id(namespace)] = owner
        self._copies.append(("", namespace, namespace.keys() - ()))
        self._add_view(namespace)
        return namespace

    def add_container(self, name: str, container: Any) -> None:
        self._add_view(container)
        if isinstance(container, dict):
            self._add_view(container.values())
        copy = dict(container) if isinstance(container, dict) else list(container)
        self._copies.append((name, container, copy))

    def _add_view(self, view: Any) -> None:
        self._views.append(view)
        self._items.append(list(view))

    def add_contents(self, name: str, item: Any) -> bool:
        """Guard an array's contents, or another object's outline. False means that it has none."""
        if (contents := _contents(item)) is not None:
            self._contents.append((name, item, contents))
        return contents is not None

    def holds(self) -> bool:
        """Whether everything is as it was."""
        for namespace, name, meaning in self._names:
            if namespace.get(name, MISSING) is not meaning:
                return False
        for owner, name, meaning in self._slots:
            if getattr(owner, name, MISSING) is not meaning:
                return False
        if self._contents and not all(_has_contents(x, old) for _, x, old in self._contents):
            return False
        return not (self._views and self._any_changed())

    def _compare_views(self) -> int:
        self._checks += 1
        if self._checks == _WORTH_COMPILING:
            self._any_changed = change_detector(self._views, self._items)
        same = list(map(len, self._views)) == list(map(len, self._items))
        return not (same and all(map(is_, chain(*self._views), chain(*self._items))))

    def changes(self) -> list[Change]:
        """Each thing that is not as it was."""
        return [] if self.holds() else list(self._changes())

    def _changes(self) -> Iterator[Change]:
        for namespace, name, old in self._names:
            yield from self._rebound(namespace, name, old)
        for owner, name, old in self._slots:
            if (new := getattr(owner, name, MISSING)) is not old:
                undo = partial(_assign, owner, name, old)
                yield Change(self._variables.get(id(owner), name), old, new, undo)
        for name, item, old in self._contents:
            if not _has_contents(item, old):
                yield Change(name, old, item, partial(_refill_array, item, old))
        for name, container, copy in self._copies:
            if isinstance(copy, set):  # of a namespace's names
                for key in container.keys() - copy:
                    yield from self._rebound(container, key, MISSING)
            elif isinstance(copy, dict):
                for key in {**copy, **container}:
                    yield from self._rebound(container, key, copy.get(key, MISSING), name)
            elif len(container) != len(copy) or not all(map(is_, container, copy)):
                yield Change(name, copy, list(container), partial(_refill, container, copy))

    def _rebound(self, namespace: Any, key: Any, old: Any, name: str = "") -> Iterator[Change]:
        if (new := namespace.get(key, MISSING)) is not old:
            owner = self._classes.get(id(namespace))
            undo = partial(_assign, owner) if owner else partial(_put, namespace)
            yield Change(name or str(key), old, new, partial(undo, key, old))


class _Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    data: bytes


def _contents(item: Any) -> Any:
    if isinstance(item, np.ndarray) and not hasattr(item, "mask"):
        return _Array(item.shape, item.dtype, item.tobytes())
    if not (hasattr(item, "__array__") or isinstance(item, (array, bytearray))):
        return list(map(_outline, getattr(item, "__dict__", {}).values()))
    try:
        return pickle.dumps(item)  # which takes in masks, labels and text
    except Exception:  # a library's __reduce__ may raise anything
        return None


def _has_contents(item: Any, old: Any) -> bool:
    if type(old) is _Array and item.flags.c_contiguous and item.dtype.kind in "fiub":
        return old[:2] == (item.shape, item.dtype) and old.data.startswith(item)  # with no copy
    return bool(_contents(item) == old)


def _outline(x: Any) -> Any:
    if isinstance(x, (int, float, str)):
        return repr(x)
    return id(x), len(x) if isinstance(x, (list, dict, set, deque)) else 0


def _put(namespace: Any, key: Any, old: Any) -> None:
    if old is MISSING:
        namespace.pop(key, None)
    else:
        namespace[key] = old


def _assign(owner: Any, name: str, old: Any) -> None:
    if old is not MISSING:
        setattr(owner, name, old)
    elif hasattr(owner, name):
        delattr(owner, name)


def _refill(container: Any, items: list[Any]) -> None:
    if isinstance(container, np.ndarray):
        container[:] = np.fromiter(items, object, len(items))
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)


def _refill_array(array: Any, old: Any) -> None:
    if isinstance(old, _Array) and old[:2] == (array.shape, array.dtype) and old.dtype != object:
        array[...] = np.frombuffer(old.data, old.dtype).reshape(old.shape)
