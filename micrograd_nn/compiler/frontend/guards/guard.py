"""A guard remembers names, containers and arrays, and says quickly whether any has changed.

>>> scales, guard = [2.0], Guard()
>>> guard.add_container("scales", scales)
[2.0]
>>> scales[0] = 3.0
>>> guard.holds(), [change.name for change in guard.changes()]
(False, ['scales'])
"""

import pickle
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, compress, count
from operator import is_, is_not
from typing import Any, NamedTuple

import numpy as np

from ...runtime.objects import change_detector
from ..places import MISSING, Attributes, Place
from .shadows import meaning

_WORTH_COMPILING = 20  # checks


class Change(NamedTuple):
    name: str
    old: Any
    new: Any
    undo: Callable[[], Any]
    place: Place | None = None  # if one name or item was assigned


def _assigned(name: str, place: Place, old: Any, new: Any) -> Change:
    return Change(name, old, new, partial(place.set, old), place)


class Guard:
    """It compares by identity, so it runs none of the user's code.

    Values' numbers are read on each call, so it passes over them, and over the `inputs` too.
    """

    def __init__(self, inputs: Iterable[Place] = ()) -> None:
        self._inputs: dict[int, set[Any]] = defaultdict(set)  # the keys, by their owner's id
        for owner, key in (place.identity for place in inputs):
            self._inputs[owner].add(key)
        self._names: list[tuple[Any, str, Any]] = []  # namespace, name, what it meant
        self._slots: list[tuple[Any, str, Any]] = []  # the same, for attributes with no namespace
        self._contents: list[tuple[str, Any, Any]] = []  # name, array, its bytes
        self._copies: list[tuple[str, Any, Any]] = []  # name, container, a shallow copy
        self._views: list[Any] = []  # of every container, so that one pass checks them all
        self._items: list[list[Any]] = []  # what each of them held
        self.tests: list[Callable[[], Any]] = []  # all else that must stay true
        self.empty: list[dict[str, Any]] = []  # namespaces that only `changes` looks into
        self._checks = 0
        self._any_changed: Callable[[], int] = self._compare_views
        self._variables: dict[int, str] = {}  # by the id of their cells
        self._classes: dict[int, type] = {}  # by the id of their read-only namespaces

    def add_name(self, namespace: Mapping[str, Any], name: str) -> Any:
        """Guard what a name means, and give that. An input gives None."""
        if name in self._inputs.get(id(self._classes.get(id(namespace), namespace)), ()):
            return None
        self._names.append((namespace, name, found := meaning(namespace, name)))
        return found

    def forget(self, namespace: Mapping[str, Any], name: str) -> None:
        self._names = [x for x in self._names if x[0] is not namespace or x[1] != name]

    def add_slot(self, owner: Any, name: str) -> Any:
        if name in self._inputs.get(id(owner), ()):
            return None
        self._slots.append((owner, name, found := getattr(owner, name, MISSING)))
        return found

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

    def add_container(self, name: str, container: Any) -> Any:
        """Guard which items it holds, and give those, less any inputs."""
        inputs, is_dict = self._inputs.get(id(container), ()), isinstance(container, dict)
        copy = dict(container) if is_dict else list(container)
        self._copies.append((name, container, copy))
        if is_dict or not inputs:
            self._add_view(container)
        if not inputs:
            if is_dict:
                self._add_view(container.values())
            return container.values() if is_dict else container
        keys = [key for key in (copy if is_dict else range(len(copy))) if key not in inputs]
        items, get = (
            [copy[key] for key in keys],
            container.get if is_dict else container.__getitem__,
        )
        self.tests.append(
            lambda: len(container) == len(copy) and all(map(is_, map(get, keys), items))
        )
        return items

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
        for namespace, name, old in self._names:
            if namespace.get(name, MISSING) is not old:
                return False
        for owner, name, old in self._slots:
            if getattr(owner, name, MISSING) is not old:
                return False
        if self._contents and not all(_has_contents(x, old) for _, x, old in self._contents):
            return False
        for test in self.tests:
            if not test():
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
        found = [] if self.holds() else list(self._changes())
        for namespace in filter(None, self.empty):
            found += [_assigned(k, Place(namespace, k), MISSING, x) for k, x in namespace.items()]
        return [x for x in found if not (x.place and self._is_input(x.place))]

    def _is_input(self, place: Place) -> bool:
        owner, key = place.identity
        return key in self._inputs.get(owner, ())

    def _changes(self) -> Iterator[Change]:
        for namespace, name, old in self._names:
            yield from self._rebound(namespace, name, old)
        for owner, name, old in self._slots:
            if (new := getattr(owner, name, MISSING)) is not old:
                place = Place(Attributes(owner), name)
                yield _assigned(self._variables.get(id(owner), name), place, old, new)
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
            elif isinstance(container, list) and len(container) == len(copy):
                for i in compress(count(), map(is_not, container, copy)):
                    yield _assigned(name, Place(container, i), copy[i], container[i])
            elif len(container) != len(copy) or not all(map(is_, container, copy)):
                yield Change(name, copy, list(container), partial(_refill, container, copy))

    def _rebound(self, namespace: Any, key: Any, old: Any, name: str = "") -> Iterator[Change]:
        if (new := meaning(namespace, key)) is not old:
            kind = self._classes.get(id(namespace))
            place = Place(Attributes(kind) if kind else namespace, key)
            yield _assigned(name or str(key), place, old, new)


class _Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    data: bytes
    items: Any = None  # of an array of objects: kept alive, so that no address is used again


def _contents(item: Any) -> Any:
    if isinstance(item, np.ndarray) and not hasattr(item, "mask"):
        items = np.array(item) if item.dtype.hasobject else None
        return _Array(item.shape, item.dtype, item.tobytes(), items)
    if not (hasattr(item, "__array__") or isinstance(item, (array, bytearray))):
        return list(map(_outline, getattr(item, "__dict__", {}).values()))
    try:
        return pickle.dumps(item)  # which takes in masks, labels and text
    except Exception:  # a library's __reduce__ may raise anything
        return None


def _has_contents(item: Any, old: Any) -> bool:
    if type(old) is not _Array:
        return bool(_contents(item) == old)
    is_buffer = item.flags.c_contiguous and item.dtype.kind in "fiubO"  # which needs no copy
    return old[:2] == (item.shape, item.dtype) and old.data.startswith(
        item if is_buffer else item.tobytes()
    )


def _outline(x: Any) -> Any:
    if isinstance(x, (int, float, str)):
        return repr(x)
    return id(x), len(x) if isinstance(x, (list, dict, set, deque)) else 0


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _refill_array(array: Any, old: Any) -> None:
    if isinstance(old, _Array) and old[:2] == (array.shape, array.dtype):
        items = np.frombuffer(old.data, old.dtype) if old.items is None else old.items
        np.asarray(array)[...] = items.reshape(old.shape)
