"""All that some code can reach: what is on the allow-list goes into a guard, the rest is a doubt.

Of a module or an object, only the attributes that the code mentions are followed.

>>> from types import SimpleNamespace
>>> reach, settings = Reach(), SimpleNamespace(rates=[0.1])
>>> reach.explore([("settings", settings)])
>>> settings.rates.append(0.2)
>>> reach.guard.holds()
False
"""

import gc
import pickle
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from io import IOBase
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ....core import containers, generators
from ....core.operation import Op
from ....engine import Value
from ....module import Module
from ..journal import journal
from . import allowlist
from .guard import Guard

Found = tuple[str, Any]  # an object, after the name by which the code reaches it

COMPUTED = "which finds things by computed names"
DRAWS = (
    "draws a random number, which compiled code would repeat for ever. "
    "Draw it outside and pass it in as an input."
)
_CLOCK = "reads a clock, which would stand still in compiled code. Pass the time in as an input."
_ITERATOR = "takes from an iterator, which keeps state between calls. Pass its items in as inputs."
_CONTAINERS = (tuple, frozenset, list, dict, set, deque)
_ATOMS = frozenset({Value, float, int, bool, str, type(None), np.float64, object})


class Reach:
    def __init__(self) -> None:
        self.guard = Guard()
        self.doubts: dict[str, str] = {}  # by name: what no guard can vouch for
        self.obstacles: dict[str, str] = {}  # by name: what rules out any trace
        self.draws: list[str] = []  # the names of random generators, and of their methods
        self._generators: list[tuple[Any, Any]] = []  # each with its state
        self._seen: dict[int, Any] = {}
        self._mentioned: set[str] = set()
        self._namespaces: list[tuple[Any, Mapping[str, Any]]] = []  # with their owners
        self._unmentioned: dict[str, list[Any]] = defaultdict(list)
        self._collections: list[Iterable[Any]] = []  # that hold Values not yet looked into
        self._values: list[Value] = []
        self._fields = {"label", "grad"}
        self._guarded_values: Counter[str] = Counter()
        self._functions: dict[int, list[FunctionType]] = defaultdict(list)  # by their code's id
        self._entered: dict[int, CodeType] = {}
        self._nested: set[int] = set()

    def explore(self, pending: list[Found]) -> None:
        while pending or (self._mentioned and (pending := list(self._follow_values()))):
            name, item = pending.pop()
            if isinstance(item, Value):
                self._collections.append([item])
            elif type(item) not in _ATOMS and id(item) not in self._seen:
                self._seen[id(item)] = item
                pending += self._follow(name, item)

    def mention(self, attributes: set[str]) -> None:
        """The code is about to use attributes of these names."""
        if fresh := attributes - self._mentioned:
            self._mentioned |= fresh
            found = [(name, item) for name in fresh for item in self._unmentioned.pop(name, ())]
            for owner, namespace in self._namespaces:
                found += self._attributes(owner, namespace, fresh)
            self.explore(found)

    def add_patches(self) -> None:
        """micrograd's users add methods to Value."""
        own = {
            x for x, y in vars(Value).items() if type(y) is FunctionType and allowlist.is_users(y)
        }
        self.explore(self._namespace(Value, own) if own else [])

    def enter(self, code: CodeType) -> None:
        """The user's code is about to run, and to read its enclosing functions' variables."""
        if id(code) not in self._entered:
            self._entered[id(code)] = code
            self._nested.update(id(x) for x in code.co_consts if isinstance(x, CodeType))
            if code.co_freevars and not (id(code) in self._functions or id(code) in self._nested):
                self.doubts[code.co_freevars[0]] = "a variable of a function out of reach"
            self.explore([x for f in self._functions.get(id(code), ()) for x in self._closure(f)])

    def finish(self, imported: list[Found]) -> None:
        """Take in the modules, and the parts of them, that were not loaded until their line ran."""
        for owner, namespace in self._namespaces:
            if isinstance(owner, ModuleType):
                imported += [(name, namespace[name]) for name in self._mentioned & namespace.keys()]
        self.explore(imported)

    def drew(self) -> bool:
        if "spawn" in self._mentioned and any(hasattr(g, "spawn") for g, _ in self._generators):
            return True  # which moves a count that is no part of the state
        states = ((generators.state(g), old) for g, old in self._generators)
        return any(pickle.dumps(new) != pickle.dumps(old) for new, old in states)

    def rewind(self) -> None:
        """Put back the random numbers that were drawn."""
        for generator, state in self._generators:
            generators.rewind(generator, state)

    def _follow(self, name: str, item: Any) -> list[Found]:
        """Guard one object's own state, and give the objects that it leads to."""
        kind = type(item)
        if hasattr(kind, "_guarded") or (
            issubclass(kind, Module) and not isinstance(item, _CONTAINERS)
        ):
            return self._object(name, item)
        if isinstance(item, _CONTAINERS):
            subclassed = allowlist.kind_of(kind).is_users
            return self._container(name, item) + (self._object(name, item) if subclassed else [])
        if (parts := _wrapped(item)) is not None:
            self.draws += [name] * any(map(generators.is_generator, parts))
            return [(name, part) for part in parts]
        if allowlist.is_entropy(item):
            self.obstacles[name] = DRAWS
        elif generators.is_generator(item):
            self.draws.append(name)
            self._generators.append((item, generators.state(item)))
        elif isinstance(item, np.ndarray) and item.dtype == object and item.flags.forc:
            return self._container(name, np.asarray(item).reshape(-1, order="A"))
        elif _is_array(item) and self.guard.add_contents(name, item):
            return self._inside(name, list(item.flat)) if _holds_objects(item) else []
        elif isinstance(item, (type, ModuleType, FunctionType)):
            return self._code(name, item)
        elif allowlist.kind_of(kind).is_known:
            return self._object(name, item)
        elif isinstance(item, Iterator) and not isinstance(item, IOBase):
            self.obstacles[name] = _ITERATOR
        elif hasattr(kind, "__get__") or (callable(item) and hasattr(item, "__name__")):
            return self._code(name, item)
        elif allowlist.is_stateless(kind) and (
            hasattr(item, "__dict__") or hasattr(kind, "__slots__")
        ):
            return self._object(name, item)  # such as a UserDict
        elif not isinstance(item, allowlist.IMMUTABLE) or kind is np.void:  # a record is a view
            self.doubts[name] = f"a library's object ({kind.__name__})"
            self.guard.add_contents(name, item)  # enough to see whether the run itself changes it
        return []

    def _container(self, name: str, container: Any) -> list[Found]:
        if not isinstance(container, (tuple, frozenset)):
            self.guard.add_container(name, container)
        if isinstance(container, dict):
            factory = container.default_factory if isinstance(container, defaultdict) else None
            return self._inside(name, [*container, *container.values(), factory])
        return self._inside(name, container)

    def _inside(self, name: str, items: Any) -> list[Found]:
        kinds = set(map(type, items))
        self._collections += [items] * (Value in kinds)
        return [] if kinds <= _ATOMS else [(name, x) for x in items if type(x) not in _ATOMS]

    def _code(self, name: str, item: Any) -> list[Found]:
        users = isinstance(item, (type, ModuleType, FunctionType)) and allowlist.is_users(item)
        if any(item is clock for clock in allowlist.CLOCKS):
            self.obstacles[name] = _CLOCK
        elif not (users or allowlist.is_stateless(item)):
            by_name = getattr(item, "__name__", "") in allowlist.BY_NAME
            self.doubts[name] = COMPUTED if by_name else "which reaches outside the program"
        if isinstance(item, ModuleType):
            return self._namespace(item)
        if isinstance(item, type) and users:
            # Python calls special methods, and we call a Module's, without a line that names them.
            hooks = (x for x, y in vars(item).items() if callable(y) or hasattr(y, "__get__"))
            unspoken = {x for x in hooks if x.startswith("__") or allowlist.extends_ours(item)}
            bases = [(name or item.__name__, base) for base in item.__bases__]
            return self._namespace(item, unspoken - {"__dict__", "__weakref__"}) + bases
        if isinstance(item, type) and issubclass(item, Module):
            return [(name, self.guard.add_slot(item, "__call__"))]
        if not isinstance(item, FunctionType):
            return []
        self._functions[id(item.__code__)].append(item)
        return self._closure(item) if id(item.__code__) in self._entered or not users else []

    def _closure(self, f: FunctionType) -> list[Found]:
        users = allowlist.is_users(f)
        parameters, defaults = (
            f.__code__.co_varnames[: f.__code__.co_argcount],
            f.__defaults__ or (),
        )
        found: list[Found] = list(zip(reversed(parameters), reversed(defaults), strict=False))
        found.append((f.__name__, f.__kwdefaults__))
        for variable, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            if gc.get_referents(cell):  # or else it has not been assigned yet
                meaning = self.guard.add_cell(cell, variable) if users else cell.cell_contents
                found.append((variable, meaning))
        if users:  # autoreload replaces these in place
            for part in ["__code__", *["__defaults__"] * bool(f.__defaults__)]:
                self.guard.add_slot(f, part)
            found += self._namespace(f) if vars(f) else []
        return found

    def _object(self, name: str, item: Any) -> list[Found]:
        if isinstance(item, Op):  # it is frozen
            return [(name, part) for part in (item.forward, item.partials, item.definition)]
        kind = allowlist.kind_of(type(item))
        found = [(name, type(item)), *((x, self.guard.add_slot(item, x)) for x in kind.slots)]
        if not hasattr(item, "__dict__"):
            return found
        if kind.is_own_model:  # all that we read of one is where its parameters are
            holders = (x for x, part in vars(item).items() if x[0] == "_" or _may_hold_values(part))
            return found + self._namespace(item, {"trainable", *holders})
        if kind.unspoken is not None:
            return found + self._namespace(item, kind.unspoken)
        self.guard.add_container("", vars(item))
        for key, part in vars(item).items():
            if type(part) in _ATOMS or key in self._mentioned or not _is_foreign(part):
                found.append((key, part))
            else:
                self._unmentioned[key].append(part)
        return found

    def _namespace(self, owner: Any, unspoken: Iterable[str] = ()) -> list[Found]:
        namespace = vars(owner) if _is_installed(owner) else self.guard.add_namespace(owner)
        self._namespaces.append((owner, namespace))
        return self._attributes(owner, namespace, self._mentioned.union(unspoken))

    def _attributes(self, owner: Any, namespace: Mapping[str, Any], names: set[str]) -> list[Found]:
        present = [name for name in names if name in namespace]
        if present and not _is_installed(owner):
            return [(name, self.guard.add_name(namespace, name)) for name in present]
        return [(name, namespace[name]) for name in present]

    def _follow_values(self) -> Iterator[Found]:
        """A Value's number is read on every call, but it may have other attributes."""
        values = [x for x in chain.from_iterable(self._collections) if isinstance(x, Value)]
        self._collections.clear()
        self._values += values
        for value in filter(vars, values):
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                yield from self._namespace(value)
        if journal():  # which reads gradients on every call
            self._fields.discard("grad")
        for name in self._mentioned & self._fields:
            for value in self._values[self._guarded_values[name] :]:
                self.guard.add_slot(value, name)
            self._guarded_values[name] = len(self._values)


def _wrapped(item: Any) -> list[Any] | None:
    """What a wrapper with no state of its own calls, or None for any other object."""
    if isinstance(item, partial):
        return [item.func, *item.args, *item.keywords.values()]
    if isinstance(item, property):
        return [item.fget, item.fset]
    if isinstance(item, (cached_property, np.vectorize)):
        return [item.func if isinstance(item, cached_property) else item.pyfunc]
    if isinstance(item, np.ufunc):  # np.frompyfunc makes one of the user's function
        return [x for x in gc.get_referents(item) if callable(x)]
    if type(item).__module__ == "builtins" and not isinstance(item, (type, ModuleType)):
        owner, function = getattr(item, "__self__", None), getattr(item, "__func__", None)
        if function or not (owner is None or isinstance(owner, ModuleType)):
            return [owner, None if generators.is_generator(owner) else function]
    return None


def _is_array(item: Any) -> bool:
    if isinstance(item, (np.ndarray, array, bytearray)):
        return True
    return hasattr(type(item), "__array__") and not (
        isinstance(item, np.generic) or allowlist.is_users(type(item))
    )


def _holds_objects(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == object


def _is_installed(owner: Any) -> bool:
    return isinstance(owner, ModuleType) and not allowlist.is_users(owner)


def _may_hold_values(item: Any) -> bool:
    return any(allowlist.kind_of(type(x)).is_known for _, x in containers.leaves(item))


def _is_foreign(item: Any) -> bool:
    """Whether this package's own code would make nothing of it, as of a logger or a generator."""
    plain = isinstance(item, (tuple, list, dict, deque, np.ndarray)) or callable(item)
    return not (plain or allowlist.kind_of(type(item)).is_known)
