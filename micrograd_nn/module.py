"""What every model has in common: its parameters, found in whatever holds them.

>>> line = Module()
>>> line.slope, line.rest = Value(2), {"offset": Value(1)}
>>> [p.data for p in line.parameters()]
[2.0, 1.0]
"""

from collections import deque
from collections.abc import Container, Sequence
from types import MemberDescriptorType
from typing import Any

from .engine import Value
from .tracing import Given


class Module:
    """Anything with parameters. Subclass it, keep Values in attributes, and write `__call__`."""

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, x) method")

    def parameters(self) -> list[Value]:
        """Each Value in this module's attributes, containers and sub-modules, once.

        A stored input, or a Value computed from the others, is not a parameter.
        """
        found: dict[Value, None] = {}
        seen = {id(self)}
        pending = list(attributes(self).values())[::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, Value):
                if not isinstance(item, Given):
                    found[item] = None
            elif id(item) not in seen:
                seen.add(id(item))
                contents = _contents(item)
                if {Value}.issuperset(map(type, contents)):  # such as a neuron's weights
                    found |= dict.fromkeys(contents)
                else:
                    pending += reversed(contents)
        apart: set[Value] = set()
        return [v for v in found if not (v._inputs and _comes_from(v, found, apart))]

    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0, ready for the next `backward`."""
        for parameter in self.parameters():
            parameter.grad = 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(list(self.parameters()))} parameters)"


def _comes_from(node: Value, others: Container[Value], apart: set[Value]) -> bool:
    """Whether it was computed from them or from a row. `apart` gathers nodes that were not."""
    pending, seen = [node], set()
    while pending:
        for source in pending.pop()._inputs:
            if source in others or isinstance(source, Given):
                return True
            if type(source) is not float and source not in seen and source not in apart:
                seen.add(source)
                pending.append(source)
    apart |= seen
    return False


def attributes(module: Any) -> dict[str, Any]:
    """By name, including those in slots and those that the user's own classes hold."""
    found: dict[str, Any] = {}
    for kind in reversed(type(module).__mro__):
        if not kind.__module__.startswith(("builtins", f"{__package__}.")):
            found |= {name: x for name, x in vars(kind).items() if not name.startswith("__")}
    slots = [name for name, x in found.items() if isinstance(x, MemberDescriptorType)]
    return {**found, **{name: getattr(module, name, None) for name in slots}, **vars(module)}


def _contents(item: Any) -> Sequence[Any]:
    if isinstance(item, Module):
        overrides = type(item).parameters is not Module.parameters
        return list(item.parameters() if overrides else attributes(item).values())
    if isinstance(item, (list, tuple, deque)):
        return item
    if isinstance(item, dict):
        return list(item.values())
    if getattr(item, "dtype", None) == "O" and hasattr(item, "flat"):
        return list(item.flat)
    return ()
