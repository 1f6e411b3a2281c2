"""What every model has in common: its parameters, found in whatever holds them.

>>> line = Module()
>>> line.slope, line.rest = Value(2), {"offset": Value(1)}
>>> [p.data for p in line.parameters()]
[2.0, 1.0]
"""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from itertools import filterfalse
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from .core import containers
from .core.origin import is_users_module
from .core.reals import NUMBERS
from .engine import Value, history
from .graph import view, walks
from .graph.tape import InputValue

Path = tuple[Any, ...]
Children = Callable[[Any], Iterable[tuple[Any, Any]]]

_ATOMS = frozenset({float, int, bool, str, type(None), view.Place})
_OURS: set[type] = set()  # our own kinds of Module, which keep everything in their `__dict__`
_PACKAGE = f"{__package__}."
_COLUMNS = ("_columns", "_column_order")  # what columns.py keeps in any model
_NOTES = ("_shapes", "_declared", *_COLUMNS)  # of our own modules, and never Values
# Other libraries act on these. Our own classes refuse those on which they do not.
_SETTINGS = {
    name: advice
    for names, advice in {
        "lr learning_rate": "Give it to the optimizer: SGD(learning_rate=0.1)",
        "frozen requires_grad": "To freeze it, set .trainable = False",
        "kernel bias weight weights": "Assign to each weight's .data, or use set_weights",
        "training dropout rate p": "Use a Dropout layer, which acts only in training",
        "activation nonlin units use_bias": "Choose it when you make the layer",
        "activity_regularizer kernel_constraint": "It is not supported; see kernel_regularizer",
    }.items()
    for name in names.split()
}


class Module:
    """Anything with parameters. Subclass it, keep Values in attributes, and write `__call__`.

    Set `trainable` to False to freeze a module and all within it, or to True to unfreeze them.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.w, self.b = Value(2), Value(1)
    ...     def __call__(self, x):
    ...         return self.w * x[0] + self.b
    >>> [p.data for p in Line().parameters()]
    [2.0, 1.0]
    """

    _settings: tuple[str, ...] = ()
    trainable: Any = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_ours(cls):
            _OURS.add(cls)

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, x) method")

    def parameters(self) -> list[Value]:
        """Each Value in this module's attributes, containers and helper objects, once.

        A stored input, a Value computed from the others, or a frozen one is not a parameter.
        """
        found, parts = _search(self)
        for part in parts:
            if part.trainable is not True:
                return _unfrozen(self, parts, found)
        return found

    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0, ready for the next `backward`."""
        for parameter in self.parameters() if _overrides(self) else _search(self)[0]:
            parameter.grad = 0.0

    def __setattr__(self, name: str, x: Any) -> None:
        ignored = name in _SETTINGS and type(self) in _OURS and name not in self._settings
        if ignored or name == "requires_grad":
            raise AttributeError(
                f"assigning {name} to this {type(self).__name__} would have no effect. "
                f"{_SETTINGS[name]}"
            )
        if name == "trainable" and (x is None or isinstance(x, str)):
            raise TypeError(f"trainable must be True or False, got {x!r}")
        # A model may also keep a list of Values under this name.
        for module in modules(self) if name == "trainable" and isinstance(x, NUMBERS) else ():
            if isinstance(vars(module).get(name, True), NUMBERS):
                vars(module)[name] = x
        super().__setattr__(name, x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(list(self.parameters()))} parameters)"


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith(_PACKAGE) and kind is not Module


def is_model(x: Any) -> bool:
    """Whether it has parameters, as an instance of a Module or of micrograd's classes does."""
    return hasattr(x, "parameters") and not isinstance(x, type)


def attributes(item: Any) -> dict[str, Any]:
    """By name, including those in slots and those that the user's own classes hold."""
    found: dict[str, Any] = {}
    for kind in reversed(type(item).__mro__):
        if not kind.__module__.startswith(("builtins", _PACKAGE)):
            found |= {name: x for name, x in vars(kind).items() if not name.startswith("__")}
    slots = [name for name, x in found.items() if isinstance(x, MemberDescriptorType)]
    found |= {n: getattr(item, n, None) for n in slots} | getattr(item, "__dict__", {})
    return {name: x for name, x in found.items() if name not in _COLUMNS}


def has_parts(item: Any, model: Any) -> bool:
    """Whether its attributes belong to the model. A logger's or a figure's could lead anywhere."""
    if item is model or isinstance(item, (Module, SimpleNamespace, Namespace)):
        return True
    home = type(item).__module__
    if home == "builtins" or is_ours(type(item)) or isinstance(item, (type, Enum, Value)):
        return False
    same_package = home.partition(".")[0] == type(model).__module__.partition(".")[0]
    return same_package or is_users_module(home)


def children(item: Any, model: Any) -> Iterable[tuple[Any, Any]]:
    """What one part of a model holds, by name, key or position."""
    if isinstance(item, Module) and is_ours(type(item)):  # there may be thousands of neurons
        return [(k, x) for k, x in vars(item).items() if type(x) not in _ATOMS and k not in _NOTES]
    if isinstance(item, Module) or item is model:
        return attributes(item).items()
    if (inside := containers.parts(item)) is not None and not hasattr(item, "flat"):
        return inside
    if isinstance(item, Mapping):
        return item.items()
    if isinstance(item, (set, frozenset)):
        return enumerate(sorted((x for x in item if isinstance(x, Value)), key=view.created))
    if getattr(item, "dtype", None) == "O" and not isinstance(item, type):
        return enumerate(item.__array__().flat)
    return attributes(item).items() if has_parts(item, model) else ()


def walk(
    model: Any, inside: Children | None = None, whole_rows: bool = True
) -> Iterator[tuple[Path, Any]]:
    """Each part, depth first, with its path. A list of nothing but Values is one part."""

    def parts(item: Any) -> containers.Parts:
        if isinstance(item, Value) or type(item) in _ATOMS:
            return None
        if whole_rows and _is_row(item):
            return ()
        return inside(item) if inside else children(item, model)

    return containers.leaves(model, parts, holders=True)


def _is_row(item: Any) -> bool:
    return type(item) is list and {Value}.issuperset(map(type, item))


def modules(model: Any) -> list[Module]:
    """The model and each Module within it, once, in the order of their attributes."""
    return [item for _, item in walk(model) if isinstance(item, Module)]


def _values(parts: Iterable[Any]) -> dict[Value, None]:
    found: dict[Value, None] = {}
    for item in parts:
        if isinstance(item, Value) and not isinstance(item, InputValue):
            found[item] = None
        elif _is_row(item):
            found |= dict.fromkeys(item)
    return found


def _overrides(item: Any) -> bool:
    return isinstance(item, Module) and type(item).parameters is not Module.parameters


def chooses_parameters(model: Any) -> bool:
    """Whether code of the user's own has a say in which Values are the parameters."""
    return not isinstance(model, Module) or any(map(_overrides, modules(model)))


def weights(model: Any) -> list[Value]:
    """The parameters, as they would be if nothing were frozen by `trainable`."""
    return _search(model)[0]


def _search(model: Any) -> tuple[list[Value], Iterable[Module]]:
    """A model's own Values, and the Modules in which they were found."""
    found: dict[Value, None] = {}
    entered = {id(model): model}
    inside = model.__dict__.values() if type(model) in _OURS else _within(model, model)
    _collect(inside, model, found, entered)
    for value in found:
        if value._rule is not None:
            return _underived(found), entered.values()
    return list(found), entered.values()


def _collect(
    items: Iterable[Any], model: Any, found: dict[Value, None], entered: dict[int, Module]
) -> None:
    """A training loop comes here twice a step, so the usual kinds of item come first."""
    for item in items:
        if (kind := type(item)) is Value:
            found[item] = None
        elif kind in _ATOMS:
            pass
        elif kind is list and type(items) is not list:  # `_within` guards against a cycle
            _collect(item, model, found, entered)
        elif kind in _OURS or isinstance(item, Module):
            if (key := id(item)) not in entered:
                entered[key] = item
                if kind.parameters is not Module.parameters:  # it has its own, so ask that
                    inside = item.parameters()
                else:
                    inside = item.__dict__.values() if kind in _OURS else _within(item, model)
                _collect(inside, model, found, entered)
        elif not isinstance(item, Value):
            _collect(_within(item, model), model, found, entered)
        elif not isinstance(item, InputValue):
            found[item] = None


def _within(holder: Any, model: Any) -> tuple[Any, ...]:
    """The Values, lists of Values and Modules that it holds, however deep in other objects."""

    def parts(item: Any) -> containers.Parts:
        if type(item) in _ATOMS or _is_row(item):
            return None
        is_end = item is not holder and isinstance(item, (Value, Module))
        return None if is_end else children(item, model)

    return tuple(item for _, item in containers.leaves(holder, parts))


def _underived(found: dict[Value, None]) -> list[Value]:
    """These Values, less those that were computed from the others or from a row."""
    nodes = history(*(v for v in found if view.inputs(v)))
    starts = [v for v in nodes if v in found or isinstance(v, InputValue)]
    derived = walks.downstream(nodes, starts)
    return [v for v in found if derived.isdisjoint(view.inputs(v))]


def flag(item: Any) -> bool | None:
    """What a module's `trainable` was set to. If it never was, its holder's counts."""
    if not isinstance(item, Module):
        return None
    given = item.trainable
    was_set = "trainable" in vars(item) or given is not True
    return bool(given) if was_set and isinstance(given, NUMBERS) else None


def _unfrozen(model: Any, parts: Iterable[Any], values: Iterable[Value]) -> list[Value]:
    """A Value is frozen if a frozen module leads to it, except through one that was unfrozen."""
    starts = [part for part in parts if flag(part) is False]

    def inside(item: Any) -> Iterable[tuple[Any, Any]]:
        if item is starts:
            return enumerate(starts)
        is_exempt = flag(item) or (item is model and flag(item) is None)
        return () if is_exempt else children(item, model)

    frozen = _values(item for _, item in walk(starts, inside))
    return list(filterfalse(frozen.__contains__, values))


def trainable_parameters(model: Any) -> list[Value]:
    """What `fit` moves: `parameters()`, once each, less the frozen even if it is overridden."""
    if type(model).parameters is Module.parameters and "parameters" not in vars(model):
        return list(model.parameters())
    return _unfrozen(model, modules(model), dict.fromkeys(model.parameters()))


def groups(model: Any, parameters: list[Value]) -> list[int]:
    """A number for each parameter, alike for all in one attribute, kernel or bias."""
    owners: set[Path] = {()}
    homes: dict[Value, Path] = {}
    for path, item in walk(model):
        if isinstance(item, Module):
            owners.add(path)
        elif isinstance(item, Value) or _is_row(item):
            depth = max(i for i in range(len(path)) if path[:i] in owners)
            owner = (
                path[: depth - 1] if path[depth - 2 : depth - 1] == ("neurons",) else path[:depth]
            )
            for value in item if _is_row(item) else [item]:
                homes.setdefault(value, (*owner, path[depth]))
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(homes.get(p), len(numbers)) for p in parameters]
