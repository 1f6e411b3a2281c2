"""Notice when anything that traced code could have read has changed.

A `Watch` follows names, closures, attributes, containers and arrays out from a function
or a model, and remembers what it found. Checking it again costs far less than a trace.

>>> scales = [2.0]
>>> watch = Watch(lambda x: x * scales[0])
>>> scales[0] = 3.0
>>> watch.holds()
False
"""

import dis
import random
from collections import deque
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain
from operator import is_
from sys import modules, stdlib_module_names
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine import Value
from ..tracing import is_library

_ATOMS = frozenset({Value, float, int, bool, str, bytes, type(None), np.float64})
_MISSING = object()
_PACKAGE = __name__.partition(".")[0]
# Libraries whose own globals no model depends on.
_SETTLED = {
    _PACKAGE,
    "numpy",
    "scipy",
    "pandas",
    "matplotlib",
    "jax",
    "torch",
    *stdlib_module_names,
}


class Watch:
    """What the roots could reach when this was made. Values' numbers are not its concern."""

    def __init__(self, *roots: Any) -> None:
        self.generators: list[Any] = []
        self.foreign = False  # whether they reach any code that is not this package's
        self._names: list[tuple[Any, str, Any]] = []  # namespace, name, what it meant
        self._slots: list[tuple[Any, str, Any]] = []  # the same, for attributes with no namespace
        self._arrays: list[tuple[Any, Any]] = []
        self._copies: list[tuple[Any, Any]] = []
        self._containers: list[Any] = []
        self._attributes: set[str] = set()  # every attribute that the code mentions
        self._own = {_home(type(root)) for root in roots} - {"builtins", "functools", _PACKAGE}
        seen: dict[int, Any] = {}
        pending = list(roots)
        shared: list[Any] = []  # modules, of which only the mentioned attributes matter
        while pending:
            item = pending.pop()
            if id(item) not in seen and not isinstance(item, Value):
                seen[id(item)] = item
                self.foreign = self.foreign or _is_foreign(item)
                if isinstance(item, ModuleType):
                    shared += [item] * self._is_users(item.__name__)
                elif not _ATOMS.issuperset(map(type, found := self._follow(item))):
                    pending += [x for x in found if type(x) not in _ATOMS]
            if not pending and shared:
                pending += self._bind(vars(shared.pop()), self._attributes)
        self._sizes = list(map(len, self._containers))
        self._items = list(chain.from_iterable(self._containers))

    def holds(self) -> bool:
        """Whether everything is as it was."""
        for namespace, name, meaning in self._names:
            if namespace.get(name) is not meaning:
                return False
        for owner, name, meaning in self._slots:
            if getattr(owner, name, _MISSING) is not meaning:
                return False
        for array, contents in self._arrays:
            if _contents(array) != contents:
                return False
        return not self._containers or (
            list(map(len, self._containers)) == self._sizes
            and all(map(is_, chain.from_iterable(self._containers), self._items))
        )

    def restore(self) -> None:
        """Put back attributes, lists and dicts, so that a failed trace leaves no mark on them."""
        for container, copy in self._copies:
            if isinstance(container, list):
                container[:] = copy
            else:
                for key in container.keys() - copy.keys():
                    del container[key]
                container.update(copy)

    def _is_users(self, module: str) -> bool:
        file = getattr(modules.get(module), "__file__", None)
        if file is None:  # built in, or else typed at a prompt or made on the fly
            return module.partition(".")[0] not in stdlib_module_names
        return module.partition(".")[0] in self._own or not is_library(file)

    def _bind(self, namespace: Any, names: Iterable[str]) -> list[Any]:
        found = [(namespace, name, namespace[name]) for name in names if name in namespace]
        self._names += found
        return [meaning for _, _, meaning in found]

    def _slot(self, owner: Any, name: str) -> Any:
        self._slots.append((owner, name, getattr(owner, name, _MISSING)))
        return self._slots[-1][2]

    def _follow(self, item: Any) -> Iterable[Any]:
        """Remember one object's own state, and give the objects that it leads to."""
        if isinstance(item, (tuple, frozenset)):
            return item
        if isinstance(item, (list, dict)):
            self._copies.append((item, item.copy()))
        if isinstance(item, dict):
            self._containers += item, item.values()
            return item.values()
        if isinstance(item, (list, set, deque)):
            self._containers.append(item)
            return item
        if isinstance(item, (random.Random, np.random.Generator, np.random.RandomState)):
            self.generators.append(item)
        elif isinstance(item, FunctionType):
            return self._follow_function(item)
        elif isinstance(item, partial):
            return item.func, *item.args, *item.keywords.values()
        elif isinstance(item, property):
            return [item.fget]
        elif isinstance(item, (MethodType, staticmethod, classmethod)):
            return item.__func__, getattr(item, "__self__", None)
        elif isinstance(item, type):
            classes = [c for c in item.__mro__ if self._is_users(c.__module__)]
            return [x for c in classes for x in self._bind(vars(c), _members(c))]
        elif isinstance(item, np.ndarray) or _home(type(item)) == "pandas":
            if hasattr(item, "shape") and np.ndim(item):
                self._arrays.append((item, _contents(item)))
                return list(np.asarray(item).flat) if np.asarray(item).dtype == object else ()
            self._arrays += [(item, _contents(item))] * isinstance(item, np.ndarray)
        else:
            return self._follow_object(item)
        return ()

    def _follow_function(self, f: FunctionType) -> list[Any]:
        found = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()]
        found += [self._slot(cell, "cell_contents") for cell in f.__closure__ or () if _full(cell)]
        if not (is_library(f.__code__.co_filename) and _home(f) in _SETTLED):
            names, attributes = _mentions(f.__code__)
            self._attributes |= attributes
            self._own.add(_home(f))
            found += self._bind(f.__globals__, names) + self._bind(vars(f), attributes)
        return found

    def _follow_object(self, item: Any) -> list[Any]:
        kind = type(item)
        if hasattr(kind, "_watched"):  # our own classes say which of their parts a trace can read
            return [self._slot(item, name) for name in kind._watched]
        ours = _home(kind) == _PACKAGE or kind.__name__.endswith("Namespace")
        if not (ours or self._is_users(kind.__module__)):
            return [getattr(item, "__self__", None)] if callable(item) else []
        slots = [name for c in kind.__mro__ for name in vars(c).get("__slots__", ())]
        return [kind, getattr(item, "__dict__", None), *(self._slot(item, s) for s in slots)]


def _home(item: Any) -> str:
    return (item.__module__ or "").partition(".")[0]


def _is_foreign(item: Any) -> bool:
    if isinstance(item, FunctionType):
        return _home(item) != _PACKAGE or not is_library(item.__code__.co_filename)
    return callable(item) and _home(item if isinstance(item, type) else type(item)) != _PACKAGE


def _members(kind: type) -> list[str]:
    return [name for name in vars(kind) if name not in ("__init__", "__dict__", "__weakref__")]


def _full(cell: Any) -> bool:
    try:
        return cell.cell_contents is not _MISSING
    except ValueError:
        return False


def _contents(array: Any) -> Any:
    array = np.asarray(array)
    return array.shape, array.tobytes()


@lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code reads, and all names that it could use as attributes."""
    names = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    attributes = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_names, inner_attributes = _mentions(inner)
            names |= inner_names
            attributes |= inner_attributes
    return frozenset(names), frozenset(attributes)
