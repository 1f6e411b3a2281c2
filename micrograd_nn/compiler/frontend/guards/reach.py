"""What code can reach: a guard takes what is on the allow-list, and the rest is unguarded.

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
from functools import cached_property, lru_cache, partial
from io import IOBase
from itertools import chain, filterfalse
from logging import Logger
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ....arrays.array import Array
from ....core import containers, generators
from ....core.operation import Op
from ....engine import Value
from ....module import Module
from ..effect_log import effect_log
from ..places import Place
from . import allowlist
from .guard import Guard
from .shadows import meaning

Found = tuple[str, Any]  # an object, after the name by which the code reaches it

COMPUTED = "which finds things by computed names"
DRAWS = (
    "draws a random number, which compiled code would repeat for ever. "
    "Draw it outside and pass it in as an input."
)
_CLOCK = "reads a clock, which would stand still in compiled code. Pass the time in as an input."
_ITERATOR = "takes from an iterator, which keeps state between calls. Pass its items in as inputs."
_CONTAINERS = (tuple, frozenset, list, dict, set, deque)
_CACHE = type(lru_cache(len))
_SCALARS = frozenset({float, int, bool, str, type(None), np.float64})
_ATOMS = _SCALARS | {Value, object}


class Reach:
    def __init__(self, inputs: Iterable[Place] = ()) -> None:
        self.guard = Guard(inputs)
        self.unguarded: dict[str, str] = {}  # by name: what no guard can vouch for
        self.errors: dict[str, str] = {}  # by name: what rules out any trace
        self.draws: list[str] = []  # the names of random generators, and of their methods
        self._generators: list[tuple[Any, Any]] = []  # each with its state
        self._seen: dict[int, Any] = {}
        self._mentioned: set[str] = set()
        self._namespaces: list[tuple[Any, Mapping[str, Any]]] = []  # with their owners
        self._unmentioned: dict[str, list[Any]] = defaultdict(list)
        self._collections: list[Iterable[Any]] = []  # that hold Values not yet looked into
        self._values: list[Value] = []
        self._caches: list[tuple[str, Any]] = []
        self._models: list[dict[str, Any]] = []  # the attributes of the user's Modules
        self.asks_for_attributes = False  # so it matters which ones a Value lacks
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
                pending += [(name, type(item))] * (type(item) is not Value)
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
        """micrograd's users add methods and settings to Value."""
        own = {name for name, x in vars(Value).items() if name[:2] != "__" and type(x) in _SCALARS}
        own |= {
            x for x, y in vars(Value).items() if type(y) is FunctionType and allowlist.is_users(y)
        }
        self.explore(self._namespace(Value, own) if own else [])

    def enter(self, code: CodeType) -> None:
        """The user's code is about to run, and to read its enclosing functions' variables."""
        if id(code) not in self._entered:
            self._entered[id(code)] = code
            self._nested.update(id(x) for x in code.co_consts if isinstance(x, CodeType))
            if code.co_freevars and not (id(code) in self._functions or id(code) in self._nested):
                self.unguarded[code.co_freevars[0]] = "a variable of a function out of reach"
            self.explore([x for f in self._functions.get(id(code), ()) for x in self._closure(f)])

    def finish(self, imported: list[Found]) -> None:
        """Take in what was not there until its line ran: modules, their parts, cached results."""
        for owner, namespace in self._namespaces:
            if isinstance(owner, ModuleType):
                imported += [(x, meaning(namespace, x)) for x in self._mentioned & namespace.keys()]
        for name, cache in self._caches:
            held = gc.get_referents(cache)  # its keys and results are among these
            self.guard.tests.append(partial(_still_holds, cache, held, set(map(id, held))))
            imported += [(name, x) for x in held if type(x) is not dict]
        self.explore(imported)
        if self.asks_for_attributes:
            self.guard.tests.append(partial(_are_empty, self.guard.empty))
        if self._mentioned & {"parameters", "zero_grad"}:  # which search all of a model
            for attributes in self._models:
                others = [name for name, x in attributes.items() if not _may_hold_values(x)]
                self.guard.tests += [partial(_hold_no_values, attributes, others)] * bool(others)

    def users_code(self) -> list[tuple[CodeType, dict[str, Any]]]:
        """Of each of the user's functions within reach, with its globals."""
        functions = filter(allowlist.is_users, chain.from_iterable(self._functions.values()))
        return [(f.__code__, f.__globals__) for f in functions]

    def has_logging_or_random(self) -> bool:
        """What those two modules do can be judged only as it happens."""
        named = (x for x in self._seen.values() if isinstance(x, (type, ModuleType, FunctionType)))
        has_logger = any(isinstance(x, Logger) for x in self._seen.values())
        return has_logger or not {"logging", "random"}.isdisjoint(map(allowlist.home, named))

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
        if kind is _CACHE:
            self._caches.append((name, item))
            return [(name, item.__wrapped__)]
        if isinstance(item, Logger):  # the monitor sees to what it is asked to do
            return self._namespace(item)
        if (parts := _wrapped(item)) is not None:
            self.draws += [name] * any(map(generators.is_generator, parts))
            return [(name, part) for part in parts]
        if allowlist.is_entropy(item):
            self.errors[name] = DRAWS
        elif generators.is_generator(item):
            self.draws.append(name)
            self._generators.append((item, generators.state(item)))
        elif _is_array(item) and self.guard.add_contents(name, item):
            own = self._namespace(item) if isinstance(item, Array) else []
            items = np.asarray(item).ravel().tolist() if _holds_objects(item) else []
            return own + self._inside(name, items)
        elif isinstance(item, (type, ModuleType, FunctionType)):
            return self._code(name, item)
        elif allowlist.kind_of(kind).is_known:
            return self._object(name, item)
        elif isinstance(item, Iterator) and not isinstance(item, IOBase):
            self.errors[name] = _ITERATOR
        elif hasattr(kind, "__get__") or (callable(item) and hasattr(item, "__name__")):
            return self._code(name, item)
        elif allowlist.is_stateless(kind) and (
            hasattr(item, "__dict__") or hasattr(kind, "__slots__")
        ):
            return self._object(name, item)  # such as a UserDict
        elif not isinstance(item, allowlist.IMMUTABLE) or kind is np.void:  # a record is a view
            self.unguarded[name] = f"a library's object ({kind.__name__})"
            self.guard.add_contents(name, item)  # enough to see whether the run itself changes it
        return []

    def _container(self, name: str, container: Any) -> list[Found]:
        if isinstance(container, (tuple, frozenset)):
            return self._inside(name, container)
        items = self.guard.add_container(name, container)
        if isinstance(container, dict):
            items = [*container, *items]
            items += [container.default_factory] if isinstance(container, defaultdict) else []
        return self._inside(name, list(items))

    def _inside(self, name: str, items: Any) -> list[Found]:
        kinds = set(map(type, items))
        self._collections += [items] * (Value in kinds)
        return [] if kinds <= _ATOMS else [(name, x) for x in items if type(x) not in _ATOMS]

    def _code(self, name: str, item: Any) -> list[Found]:
        users = isinstance(item, (type, ModuleType, FunctionType)) and allowlist.is_users(item)
        # A module's attributes are judged one by one, unless it makes them up when asked.
        is_open = isinstance(item, ModuleType) and "__getattr__" not in vars(item)
        if any(item is clock for clock in allowlist.CLOCKS):
            self.errors[name] = _CLOCK
        elif not (users or is_open or allowlist.is_stateless(item)):
            by_name = getattr(item, "__name__", "") in allowlist.BY_NAME
            self.unguarded[name] = COMPUTED if by_name else "which reaches outside the program"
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
            self._models.append(vars(item))
            holders = (x for x, part in vars(item).items() if x[0] == "_" or _may_hold_values(part))
            return found + self._namespace(item, {"trainable", *holders})
        if kind.unspoken is not None:
            return found + self._namespace(item, kind.unspoken)
        guarded = set(map(id, self.guard.add_container("", vars(item))))
        for key, part in vars(item).items():
            if id(part) not in guarded:
                continue
            if type(part) in _ATOMS or key in self._mentioned or not _is_foreign(part):
                found.append((key, part))
            else:
                self._unmentioned[key].append(part)
        return found

    def _namespace(self, owner: Any, unspoken: Iterable[str] = ()) -> list[Found]:
        namespace = (
            vars(owner) if isinstance(owner, ModuleType) else self.guard.add_namespace(owner)
        )
        self._namespaces.append((owner, namespace))
        return self._attributes(owner, namespace, self._mentioned.union(unspoken))

    def _attributes(self, owner: Any, namespace: Mapping[str, Any], names: set[str]) -> list[Found]:
        present = [name for name in names if name in namespace]
        if isinstance(owner, ModuleType) and allowlist.is_users(owner):
            present = list(names)  # its other names may come and go
        elif isinstance(owner, ModuleType) and allowlist.is_stateless(owner):
            return [(name, meaning(namespace, name)) for name in present]
        return [(name, self.guard.add_name(namespace, name)) for name in present]

    def _follow_values(self) -> Iterator[Found]:
        """A Value's number is read on every call, but it may have other attributes."""
        values = [x for x in chain.from_iterable(self._collections) if isinstance(x, Value)]
        self._collections.clear()
        self._values += values
        self.guard.empty += filterfalse(None, map(vars, values))
        for value in filter(vars, values) if {*map(type, values)} <= {Value} else values:
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                yield from self._namespace(value)
                for name in allowlist.kind_of(type(value)).slots:
                    if not hasattr(Value, name):
                        yield name, self.guard.add_slot(value, name)
        if effect_log():  # which reads gradients on every call
            self._fields.discard("grad")
        for name in self._mentioned & self._fields:
            for value in self._values[self._guarded_values[name] :]:
                self.guard.add_slot(value, name)
            self._guarded_values[name] = len(self._values)


def _wrapped(item: Any) -> list[Any] | None:
    """What a wrapper with no state of its own calls, or None for any other object."""
    if isinstance(item, partial):
        is_ours = allowlist.home(item.func).startswith(allowlist.PACKAGE) and not item.keywords
        return [item.func, *item.args, None if is_ours else item.keywords]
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


def _still_holds(cache: Any, _kept: list[Any], addresses: set[int]) -> bool:
    return addresses.issubset(map(id, gc.get_referents(cache)))


def _are_empty(namespaces: list[dict[str, Any]]) -> bool:
    return not any(namespaces)


def _hold_no_values(attributes: dict[str, Any], names: list[str]) -> bool:
    for item in map(attributes.get, names):
        kinds = map(type, item) if type(item) is list else [type(item)]
        if not _SCALARS.issuperset(kinds) and _may_hold_values(item):
            return False
    return True


def _may_hold_values(item: Any) -> bool:
    return any(allowlist.kind_of(type(x)).is_known for _, x in containers.leaves(item))


def _is_foreign(item: Any) -> bool:
    """Whether this package's own code would make nothing of it, as of a logger or a generator."""
    plain = isinstance(item, (tuple, list, dict, deque, np.ndarray)) or callable(item)
    return not (plain or allowlist.kind_of(type(item)).is_known)
