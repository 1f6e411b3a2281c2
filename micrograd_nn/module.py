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

from . import columns
from .core import containers
from .core.origin import is_users_module
from .core.reals import NUMBERS
from .engine import Value, history
from .graph import view, walks
from .graph.tape import Given

Path = tuple[Any, ...]
Children = Callable[[Any], Iterable[tuple[Any, Any]]]

_ATOMS = frozenset({float, int, bool, str, type(None)})
_PACKAGE = f"{__package__}."
_NOTES = ("place", "_labels", "_shapes", "_declared")  # of our own modules, and never Values
# Other libraries act on these. Our own classes refuse those on which they do not.
_SETTINGS = frozenset(
    {"activation", "nonlin", "units", "use_bias", "kernel", "bias", "weight", "weights", "frozen"}
    | {"learning_rate", "lr", "training", "dropout", "activity_regularizer", "kernel_constraint"}
    | {"rate", "p"}
)


class Module:
    """Anything with parameters. Subclass it, keep Values in attributes, and write `__call__`."""

    _settings: tuple[str, ...] = ()

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, x) method")

    def parameters(self) -> list[Value]:
        """Each Value in this module's attributes, containers and helper objects, once.

        A stored input, a Value computed from the others, or a frozen one is not a parameter.
        """
        if found := _known(self):
            return found
        parts = _parts(self)
        found = _own(parts)
        return _unfrozen(self, parts, found) if any(map(_may_freeze, parts)) else found

    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0, ready for the next `backward`."""
        for parameter in self.parameters() if _overrides(self) else weights(self):
            parameter.grad = 0.0

    def _as_built(self) -> list[Any] | None:
        """All that a search of this module would find, if it can tell without one."""
        return None

    @property
    def trainable(self) -> Any:
        """Assign False to freeze this module and all within it, or True to thaw them."""
        return vars(self).get("trainable", True)

    @trainable.setter
    def trainable(self, flag: Any) -> None:
        if flag is None or isinstance(flag, str):
            raise TypeError(f"trainable must be True or False, got {flag!r}")
        # A model may also keep a list of Values under this name.
        for module in modules(self) if isinstance(flag, NUMBERS) else [self]:
            if module is self or isinstance(vars(module).get("trainable", True), NUMBERS):
                vars(module)["trainable"] = flag

    def __setattr__(self, name: str, x: Any) -> None:
        ignored = name in _SETTINGS and is_ours(type(self)) and name not in self._settings
        if ignored or name == "requires_grad":
            raise AttributeError(
                f"assigning {name} to a {type(self).__name__} would have no effect. "
                "To freeze it, set .trainable = False"
            )
        super().__setattr__(name, x)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return columns.carried(self, super().__reduce_ex__(protocol))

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
    return found | {n: getattr(item, n, None) for n in slots} | getattr(item, "__dict__", {})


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
        return enumerate(sorted((x for x in item if isinstance(x, Value)), key=view.birth))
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
        if isinstance(item, Value) and not isinstance(item, Given):
            found[item] = None
        elif _is_row(item):
            found |= dict.fromkeys(item)
    return found


def _overrides(item: Any) -> bool:
    return isinstance(item, Module) and type(item).parameters is not Module.parameters


def chooses_parameters(model: Any) -> bool:
    """Whether code of the user's own has a say in which Values are the parameters."""
    return not isinstance(model, Module) or any(map(_overrides, modules(model)))


def _parts(model: Any) -> list[Any]:
    """All within the model, except that a module with a `parameters` of its own is asked."""

    def inside(item: Any) -> Iterable[tuple[Any, Any]]:
        if row := _known(item):
            return [(0, row)]
        asked = _overrides(item) and item is not model
        return enumerate(item.parameters()) if asked else children(item, model)

    return [item for _, item in walk(model, inside)]


def _known(item: Any) -> list[Value] | None:
    """The weights of a module that needs no search."""
    row = item._as_built() if isinstance(item, Module) else None
    return list(dict.fromkeys(row)) if row and _is_row(row) and view.rules(row) == {None} else None


def _may_freeze(part: Any) -> bool:
    return isinstance(part, Module) and part.trainable is not True


def weights(model: Any) -> list[Value]:
    """The parameters, as they would be if nothing were frozen by `trainable`."""
    return _known(model) or _own(_parts(model))


def _own(parts: list[Any]) -> list[Value]:
    """The Values among these, less those that were computed from the others or from a row."""
    found = _values(parts)
    if view.rules(found) <= {None}:
        return list(found)
    nodes = history(*(v for v in found if view.inputs(v)))
    starts = [v for v in nodes if v in found or isinstance(v, Given)]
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
    """A Value is frozen if a frozen module leads to it, except through one that was thawed."""
    starts = [part for part in parts if flag(part) is False]

    def inside(item: Any) -> Iterable[tuple[Any, Any]]:
        if item is starts:
            return enumerate(starts)
        thawed = flag(item) or (item is model and flag(item) is None)
        return () if thawed else children(item, model)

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
