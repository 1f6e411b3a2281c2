"""Find the parameters that were given to `check_backprop`, and which gradient answers for each.

>>> tree, slots = find_slots({"w": 2.0, "activation": "relu"})
>>> list(slots)
[('w',)]
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import containers
from ...core.containers import Path
from ...core.reals import NUMBERS
from ..claims import numbers_in
from ..recording.memory import Memory
from .problem import subjects


@dataclass(eq=False)
class Slot:
    """One item among the parameters. `numbers` is None for a setting, such as "relu"."""

    item: Any
    numbers: Any

    def filled(self, numbers: Any) -> Any:
        """A copy of these numbers, held as the learner held hers."""
        numbers = np.array(numbers, float)
        if isinstance(self.item, np.ndarray) or hasattr(self.item, "iloc"):
            return numbers.view(np.matrix) if isinstance(self.item, np.matrix) else numbers
        return containers.filled(self.item, numbers.ravel().tolist())


def find_slots(parameters: Any) -> tuple[Any, dict[Path, Slot]]:
    """The parameters with a slot in place of each item, and the slots that hold numbers."""

    def parts(item: Any) -> containers.Parts:
        whole = isinstance(item, np.ndarray) or (item is not parameters and _is_table(item))
        return None if whole else containers.parts(item)

    def slot(item: Any) -> Slot:
        plain = isinstance(item, (NUMBERS, list)) or getattr(item, "dtype", "O") != "O"
        return Slot(item, numbers_in(item) if plain else None)

    tree = containers.mapped(slot, parameters, parts)
    slots = {path: x for path, x in containers.leaves(tree) if x.numbers is not None}
    if not slots:
        raise TypeError(
            "the check needs parameters that are numbers or arrays, or lists, tuples and dicts of "
            f"them; got {parameters!r:.60}. For an object, pass a dict of its weights"
        )
    return tree, slots


def _is_table(item: Any) -> bool:
    """Whether it is a list of plain numbers, or of such lists, which is one parameter."""
    if not isinstance(item, list) or numbers_in(item) is None:
        return False
    return all(isinstance(x, NUMBERS) for _, x in containers.leaves(item))


def pair(
    slots: dict[Path, Slot],
    given: dict[Slot, Any],
    gradients: Any,
    memory: Memory,
    optional: Container[Any],
) -> tuple[dict[Slot, Path], list[str], list[str]]:
    """Where each slot's gradient is, what the learner calls it, and the names of those missing."""
    things = [*given.values(), *(x for _, x in containers.leaves(gradients))]
    names = {id(x): node.label for x in things if (node := memory.known(x)) and node.label}
    names |= {key: text for key, (_, text) in memory.containers.items()}
    found = {at: _answer(gradients, at, given[slot], names) for at, slot in slots.items()}
    answers = {at: path for at, path in found.items() if path is not None}
    spelled = _named(gradients, [*answers.values()], names)
    missing = [
        _spelled(at, _prefix(answers))
        for at in slots
        if at not in answers and not (at and at[0] in optional)
    ]
    return {slots[at]: path for at, path in answers.items()}, spelled, missing


def item_at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def _answer(gradients: Any, path: Path, parameter: Any, names: Mapping[int, str]) -> Path | None:
    """Where a parameter's gradient is: in the same place, or under a key made from its name.

    `names` has the learner's variables, by id. They stand in for keys, as in `return dW, db`.
    """
    last = path[-1] if path and isinstance(path[-1], str) else names.get(id(parameter))
    for keys in (path, [last]):
        item, found = gradients, []
        for key in keys:
            indexed = isinstance(item, (list, tuple)) or np.ndim(item) > 0
            inside = [*item] if isinstance(item, dict) else range(len(item) if indexed else 0)
            fits: list[Any] = [k for k in inside if isinstance(k, str) and key in subjects(k)]
            fits += [k for k in inside if k == key]
            fits += [k for k in inside if str(key).lower() in subjects(str(k).lower())]
            if isinstance(item, (list, tuple)):
                fits += [k for k in inside if key in subjects(names.get(id(item[k]), ""))]
            if not fits:
                break
            item = item[fits[0]]
            found.append(fits[0])
        else:
            if numbers_in(item) is not None:
                return tuple(found)
    return None


def _named(gradients: Any, paths: list[Path], names: Mapping[int, str]) -> list[str]:
    """Each gradient by its key, or else by the variable that holds it or its list."""
    keyed = any(isinstance(key, str) for path in paths for key in path)
    for cut in () if keyed else (None, -1):
        holders = [names.get(id(item_at(gradients, path[:cut]))) for path in paths]
        places = [str([*path[cut:]] or "") if cut else "" for path in paths]
        found = [f"{name}{place}" for name, place in zip(holders, places, strict=True)]
        if all(holders) and len({*found}) == len(paths):
            return found
    return [*map(_spelled, paths)]


def _prefix(answers: Mapping[Path, Path]) -> str:
    """What the learner puts before a parameter's name, such as "d"."""
    for path, answer in answers.items():
        if path and isinstance(path[-1], str) and str(answer[-1]).endswith(path[-1]):
            return str(answer[-1]).removesuffix(path[-1])
    return ""


def _spelled(path: Path, prefix: str = "") -> str:
    if path and isinstance(path[-1], str):
        path = *path[:-1], prefix + path[-1]
    text = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
    return text[1:] if text.startswith(".") else f"gradients{text}"
