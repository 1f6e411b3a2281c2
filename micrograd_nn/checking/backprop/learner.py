"""A learner's function: run it on copies, and find which gradient answers for which parameter.

>>> learner = Learner(lambda p, x: (p["w"] * x, {"dw": x}), {"w": 2.0, "b": 0.0}, (3.0,))
>>> learner.run({"dw": np.array(5.0)}).loss, learner.missing
(15.0, ['db'])
"""

import math
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ...core import containers, generators
from ...core.containers import Path
from ...core.origin import is_library
from ...core.reals import NUMBERS
from ..claims import numbers_in, splits

Point = Mapping[str, Any]  # each parameter's numbers, under its gradient's name
Frame = dict[str, Any]  # the variables of one call, as it returned
MOST_FRAMES = 200


@dataclass(eq=False)
class Slot:
    """One item among the parameters. `numbers` is None for a setting, such as "relu"."""

    item: Any
    numbers: Any
    name: str = ""
    answer: Path = ()  # where its gradient is

    def filled(self, numbers: Any) -> Any:
        """These numbers, held as the learner held theirs."""
        if isinstance(self.item, np.ndarray) or hasattr(self.item, "iloc"):
            return np.asmatrix(numbers) if isinstance(self.item, np.matrix) else numbers
        places = np.ndindex(numbers.shape)
        plain = type(numbers) is np.ndarray
        items = (numbers.item(place) if plain else numbers[place] for place in places)
        return containers.filled(self.item, items)


class Run(NamedTuple):
    loss: Any
    gradients: dict[str, Any]


class Learner:
    """`point` has the parameters that `f` gives a gradient for, and `missing` names the rest."""

    def __init__(self, f: Callable[..., Any], parameters: Any, args: tuple[Any, ...]) -> None:
        def parts(item: Any) -> containers.Parts:
            whole = isinstance(item, np.ndarray) or (item is not parameters and _is_table(item))
            return None if whole else containers.parts(item)

        self.f, self.args = f, args
        shared = filter(generators.is_generator, getattr(f, "__globals__", {}).values())
        sources = [random, np.random, *(x for x in shared if type(x) is not random.SystemRandom)]
        self._states = [(each, generators.state(each)) for each in sources]
        self._tree = containers.mapped(lambda x: Slot(x, _parameter(x)), parameters, parts)
        slots = {at: x for at, x in containers.leaves(self._tree) if x.numbers is not None}
        if not slots:
            raise TypeError(
                "check_backprop needs parameters that are numbers or arrays, or lists, tuples and "
                f"dicts of them; got {parameters!r:.60}. For an object, pass a dict of its weights"
            )
        given = {slot: deepcopy(slot.item) for _, slot in containers.leaves(self._tree)}
        with variables() as frames:
            loss, gradients = self._call(given.__getitem__)
        if np.size(numbers_in(loss)) != 1 or numbers_in(loss) is None:
            raise TypeError(f"f must return (loss, gradients), with one number first: {loss!r:.60}")
        names = {id(x): name for frame in frames for name, x in reversed(frame.items())}
        found = {at: _answer(gradients, at, given[x], names) for at, x in slots.items()}
        answers = {at: path for at, path in found.items() if path is not None}
        for at, name in zip(answers, _named(gradients, [*answers.values()], names), strict=True):
            slots[at].name, slots[at].answer = name, answers[at]
        self._slots = [slots[at] for at in answers]
        self.point = {slot.name: slot.numbers for slot in self._slots}
        self.missing = [_spelled(at, _prefix(answers)) for at in slots if at not in answers]

    def run(self, point: Point, wrap: Callable[[Any], Any] | None = None) -> Run:
        """`f` on copies of these parameters, and of its arguments. `wrap` is for each array."""

        def fill(slot: Slot) -> Any:
            if slot.name not in point:
                return deepcopy(slot.item)
            numbers = np.asanyarray(point[slot.name]).copy()
            return slot.filled(wrap(numbers) if wrap else numbers)

        loss, gradients = self._call(fill, wrap)
        loss = np.ravel(np.asarray(loss)).item()
        return Run(loss, {slot.name: _at(gradients, slot.answer) for slot in self._slots})

    def loss(self, point: Point) -> float:
        try:
            return float(self.run(point).loss)
        except (ArithmeticError, ValueError):  # outside the domain of a math function
            return math.nan

    def _call(self, fill: Callable[[Slot], Any], wrap: Any = None) -> tuple[Any, Any]:
        args = [wrap(x) if wrap and isinstance(x, np.ndarray) else x for x in deepcopy(self.args)]
        self.rewind()
        result = self.f(containers.mapped(fill, self._tree), *args)
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"f must return (loss, gradients), got {result!r:.60}")
        return result[0], result[1]

    def rewind(self) -> None:
        """Each run draws the same random numbers, so that dropout can be checked too."""
        for generator, state in self._states:
            generators.rewind(generator, state)


@contextmanager
def variables() -> Iterator[list[Frame]]:
    """Collects the variables of the learner's functions, with those in their dicts and objects."""
    frames: list[Frame] = []

    def hear(frame: FrameType, event: str, result: Any) -> None:
        code = frame.f_code  # a lambda or a comprehension has no variables of its own
        if event == "return" and code.co_name.isidentifier() and not is_library(code.co_filename):
            found = dict(frame.f_locals)
            for item in [*found.values()]:
                inside = item if isinstance(item, dict) else getattr(item, "__dict__", {})
                found = {**inside, **found} if len(inside) < 100 else found
            frames.append(
                {k: x for k, x in found.items() if isinstance(k, str) and k.isidentifier()}
            )
            del frames[MOST_FRAMES:-1]  # the last to return is `f` itself

    before = sys.getprofile()
    sys.setprofile(hear)
    try:
        yield frames
    finally:
        sys.setprofile(before)


def subjects(name: str) -> list[str]:
    """What a variable of this name might be the gradient of: `dW`, `dL_dW`, `grad_W`, `W_grad`."""
    found = [name.removeprefix(prefix) for prefix in ("d", "gradient", "grad", "nabla")]
    found += [name.removesuffix("_grad"), *(bottom for _, bottom in splits(name))]
    return [each.removeprefix("_") for each in found if each != name]


def _is_table(item: Any) -> bool:
    """Whether it is a list of plain numbers, or of such lists, which is one parameter."""
    if not isinstance(item, list) or numbers_in(item) is None:
        return False
    return all(isinstance(x, NUMBERS) for _, x in containers.leaves(item))


def _parameter(item: Any) -> Any:
    plain = isinstance(item, (NUMBERS, list)) or getattr(item, "dtype", "O") != "O"
    return numbers_in(item) if plain else None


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
        holders = [names.get(id(_at(gradients, path[:cut]))) for path in paths]
        places = [str([*path[cut:]] or "") if cut else "" for path in paths]
        found = [f"{name}{place}" for name, place in zip(holders, places, strict=True)]
        if all(holders) and len({*found}) == len(paths):
            return found
    return [*map(_spelled, paths)]


def _at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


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
