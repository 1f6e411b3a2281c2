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
import gc
import pickle
import random
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import chain
from numbers import Real
from operator import is_, setitem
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
} | stdlib_module_names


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
        self._loose: list[Any] = []  # namespaces in which only those attributes matter
        self._values: list[Iterable[Any]] = []  # collections that hold Values
        self._bound: dict[int, set[str]] = {}  # the names already taken from each of `_loose`
        self._seen: dict[int, Any] = {}
        self._cells: list[Any] = []  # of object arrays, kept so that no address is reused
        pending = list(roots)
        while pending:
            self._explore(pending)
            pending = self._follow_mentions() if self._attributes else []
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
        for item, contents in self._arrays:
            if _contents(item) != contents:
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

    def moved_numbers(self) -> list[tuple[Callable[[Any], None], Any]]:
        """A setter and the present number, for each plain number that has been replaced."""
        entries: list[Any] = [e for e in self._names if type(e[0]) is dict and e[1] in e[0]]
        for container, copy in self._copies:
            if isinstance(copy, dict):
                entries += [(container, key, x) for key, x in copy.items() if key in container]
            else:
                entries += [(container, i, x) for i, x in enumerate(copy[: len(container)])]
        places = [(partial(setitem, c, key), old, c[key]) for c, key, old in entries]
        places += [(partial(setattr, o, n), old, getattr(o, n, None)) for o, n, old in self._slots]
        return [
            (put, new)
            for put, old, new in places
            if old is not new and isinstance(old, Real) and isinstance(new, Real) and old != new
        ]

    def _explore(self, pending: list[Any]) -> None:
        while pending:
            item = pending.pop()
            if isinstance(item, Value):
                self._values.append([item])
            elif id(item) not in self._seen:
                self._seen[id(item)] = item
                self.foreign = self.foreign or (callable(item) and _is_foreign(item))
                kinds = set(map(type, found := self._follow(item)))
                self._values += [found] * (Value in kinds)
                if not _ATOMS.issuperset(kinds):
                    pending += [x for x in found if type(x) not in _ATOMS]

    def _follow_mentions(self) -> list[Any]:
        """What the code may read from modules, from libraries' objects, and from Values."""
        values = [x for x in chain.from_iterable(self._values) if isinstance(x, Value)]
        self._values.clear()
        self._loose += filter(None, map(vars, values))
        found = [self._slot(v, "grad") for v in values] if "grad" in self._attributes else []
        for namespace in self._loose:
            done = self._bound.setdefault(id(namespace), set())
            found += self._bind(namespace, names := self._attributes.intersection(namespace) - done)
            done |= names
        return [x for x in found if type(x) is not float]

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
        if type(item) is tuple:
            return item
        if hasattr(kind := type(item), "_watched"):  # our classes say what a trace can read of them
            return [self._slot(item, name) for name in kind._watched]
        if isinstance(item, (tuple, frozenset, list, dict, set, deque)):
            contents = item.values() if isinstance(item, dict) else item
            if isinstance(item, (list, dict)):
                self._copies.append((item, dict(item) if isinstance(item, dict) else list(item)))
            if not isinstance(item, (tuple, frozenset)):
                self._containers += [item] if contents is item else [item, contents]
            subclassed = _home(kind) not in ("builtins", _PACKAGE)
            return [*contents, *self._follow_object(item)] if subclassed else contents
        if isinstance(item, (random.Random, np.random.Generator, np.random.RandomState)):
            self.generators.append(item)
        elif isinstance(item, ModuleType):
            self._loose += [vars(item)] * self._is_users(item.__name__)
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
            self._containers += map(vars, classes)  # to notice a new method
            return [x for c in classes for x in self._bind(vars(c), _members(c))]
        elif isinstance(item, (np.ndarray, array, bytearray)) or (
            hasattr(kind, "__array__") and not self._is_users(kind.__module__)
        ):
            self._arrays.append((item, _contents(item)))
            if isinstance(item, np.ndarray) and item.dtype == object:
                self._cells += (cells := list(item.flat))
                return cells
        else:
            return self._follow_object(item)
        return ()

    def _follow_function(self, f: FunctionType) -> list[Any]:
        found = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()]
        found += [self._slot(cell, "cell_contents") for cell in f.__closure__ or () if _full(cell)]
        if not (is_library(f.__code__.co_filename) and _home(f) in _SETTLED):
            names, attributes, imports = _mentions(self._slot(f, "__code__"))
            found += map(modules.get, imports)
            self._attributes |= attributes
            self._own.add(_home(f))
            found += self._bind(f.__globals__, names) + self._bind(vars(f), attributes)
        return found

    def _follow_object(self, item: Any) -> list[Any]:
        kind = type(item)
        plain = _home(kind) in (_PACKAGE, "collections") or kind.__name__.endswith("Namespace")
        if not (plain or self._is_users(kind.__module__)):
            own = getattr(item, "__dict__", None) or {}
            self._loose.append(own)
            inside = [*gc.get_referents(item), *own.values()] if callable(item) else []
            return [getattr(item, "__self__", None), *filter(callable, inside)] if inside else []
        slots = [name for c in kind.__mro__ for name in vars(c).get("__slots__", ())]
        return [kind, getattr(item, "__dict__", None), *(self._slot(item, s) for s in slots)]


def _home(item: Any) -> str:
    return (item.__module__ or "").partition(".")[0]


def _is_foreign(item: Any) -> bool:
    if isinstance(item, FunctionType):
        return _home(item) != _PACKAGE or not is_library(item.__code__.co_filename)
    return _home(item if isinstance(item, type) else type(item)) != _PACKAGE


def _members(kind: type) -> list[str]:
    return [name for name in vars(kind) if name not in ("__init__", "__dict__", "__weakref__")]


def _full(cell: Any) -> bool:
    try:
        return cell.cell_contents is not _MISSING
    except ValueError:
        return False


def _contents(item: Any) -> Any:
    if type(item) is np.ndarray:
        return item.shape, item.tobytes()
    try:
        return pickle.dumps(item)  # which takes in masks, labels and text
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()  # equal to nothing, so every call traces again


@lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals that some code reads, the names it could use as attributes, and its imports."""
    steps = list(dis.get_instructions(code))
    names, imports = (
        {step.argval for step in steps if step.opname == kind}
        for kind in ("LOAD_GLOBAL", "IMPORT_NAME")
    )
    found = names, set(code.co_names), imports
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for own, more in zip(found, _mentions(inner), strict=True):
                own |= more
    return found
