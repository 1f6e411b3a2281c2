"""Python's own functions, made to work on traced numbers, as torch.fx does for `math`.

`max(a, b)` would branch, `math.sqrt(x)` would ask for a float, and `isinstance(x, float)` would say
no. So while a line that names one is traced, the name means a stand-in. The stand-in does what the
original does unless it is given a traced number, so other threads notice nothing.

>>> with Tape():
...     larger = STAND_INS[max]([Value(1.0), Value(3.0)])
>>> view.name(larger), larger.data
('take', 3.0)
"""

import builtins
import io
import math
import sys
import threading
from collections.abc import Callable
from functools import partial, wraps
from itertools import chain
from typing import Any

import numpy as np

from .... import ops
from ....arrays.array import array
from ....arrays.indexing import take
from ....calculus.transforms import is_differentiating
from ....core.clock import listener
from ....core.reals import NUMBERS
from ....engine import Value, apply
from ....graph import view as view
from ....graph.tape import Computed
from ....graph.tape import Tape as Tape
from ....protocols import is_truth
from ..effect_log import EffectLog, effect_log
from ..places import MISSING, Place
from . import allowlist

_PLAIN_VALUES, _FEWEST_PRODUCTS = (Value, Computed), 4
_lock = threading.Lock()
_covered: dict[tuple[int, str], tuple[Any, int]] = {}  # what each name meant, and for how many


def meaning(namespace: Any, name: str) -> Any:
    """What the name means when it is not covered by a stand-in."""
    found = namespace.get(name, MISSING)
    if id(found) in _IS_STAND_IN and (entry := _covered.get((id(namespace), name))):
        return entry[0]
    return found


def cover(place: Place) -> bool:
    """Put a stand-in in this place, if there is one for what it means. `uncover` must follow."""
    with _lock:
        original = meaning(*place)
        function = getattr(builtins, place.key, None) if original is MISSING else original
        if (stand_in := _BY_ID.get(id(function))) is None:
            return False
        _covered[place.identity] = original, _covered.get(place.identity, (None, 0))[1] + 1
        place.set(stand_in)
        return True


def uncover(place: Place) -> None:
    with _lock:
        original, users = _covered[place.identity]
        if users > 1:
            _covered[place.identity] = original, users - 1
            return
        if id(place.get()) in _IS_STAND_IN:  # or else the code has assigned the name
            place.set(original)
        del _covered[place.identity]


def _tracing(*xs: Any) -> EffectLog | None:
    """The tape, if these would all be plain numbers without it, and some are traced."""
    traced = [x for x in xs if not isinstance(x, NUMBERS)]
    tape = effect_log() if traced else None
    return (
        tape if tape and all(isinstance(x, Value) and tape.is_number(x) for x in traced) else None
    )


def _extreme(original: Any, beats: ops.Op, *args: Any, key: Any = None, **options: Any) -> Any:
    """`max` or `min`: the first item that no later one beats, picked with no branch."""
    if not (args and listener()):
        return original(*args, key=key, **options)
    items = list(args[0] if len(args) == 1 else args)
    keys = items if key is None else list(map(key, items))
    is_traced = any(isinstance(x, Value) for x in keys)
    if not (is_traced and all(isinstance(x, (Value, *NUMBERS)) for x in items + keys)):
        places = range(len(items))
        return items[original(places, key=keys.__getitem__)] if items else original([], **options)
    # Of Values, Python gives the very item, whose `.data` and `.grad` the code may go on to use.
    by_place = all(isinstance(x, Value) for x in items) and not _tracing(*items)
    choices = list(range(len(items))) if by_place else items
    best, chosen = keys[0], choices[0]
    for candidate, choice in zip(keys[1:], choices[1:], strict=True):
        wins = beats(candidate, best)
        best, chosen = ops.where(wins, candidate, best), ops.where(wins, choice, chosen)
    return take(items, chosen) if by_place else chosen


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    """`sum(w * x for ...)` as one `dot`, so that no later stage has to visit each product."""
    if hasattr(type(iterable), "_adds_as_floats") and iterable._adds_as_floats():  # a traced array
        return start + iterable.sum(axis=0)
    tape, products, rest = listener(), list[Value](), iter(iterable)
    for item in rest:
        if type(item) not in _PLAIN_VALUES or item._rule is not ops.mul:
            return sum(chain(products, [item], rest), start)
        products.append(item)
    # The dot bypasses the products, so nothing may have been assigned since they were made, and
    # nobody may be waiting for their gradients, as `grad` does for its arguments.
    recent = tape.nodes[tape.barrier : tape.barrier + 1] if tape else []
    if (
        len({*map(id, products)}) < max(len(products), _FEWEST_PRODUCTS)
        or not (recent and min(map(view.created, products)) >= view.created(recent[0]))
        or any(map(view.place, products))
        or type(start) not in (*_PLAIN_VALUES, int, float)
        or allowlist.is_users(Value.__add__)
    ):
        return sum(products, start)
    weights, values = zip(*map(view.inputs, products), strict=True)
    node = apply(ops.dot, (*weights, *values, start))
    if isinstance(tape, EffectLog):
        tape.joined[id(node)] = products
    return node


def _math(original: Any, operation: Any, *xs: Any, **options: Any) -> Any:
    """Where `math` would raise an error, the operation gives inf or nan, so Python takes over."""
    if options or not (tape := _tracing(*xs)):
        return original(*xs, **options)
    tape.watch(result := operation(*xs))
    return result


def _finiteness(original: Any, x: Any) -> Any:
    """Machine code only ever sees the finite case."""
    if not (tape := _tracing(x)):
        return original(x)
    tape.watch(x)
    return original(0.0)


def _ask(question: Callable[[Any], Any], x: Any) -> Any:
    """A question about a type, put to each kind of number that x could be in plain code."""
    if isinstance(x, np.ndarray) and (tape := effect_log()) and not is_differentiating():
        is_whole = hasattr(type(x), "_map_cells")
        if tape.is_number(vars(x).get("cell", x) if is_whole else x):
            return question(np.zeros(1))
        return question(array([0.0]) if is_whole else x)
    if not (tape := _tracing(x)):
        return question(x)
    kinds = {bool, np.bool_} if is_truth(x) else tape.types_of(x)
    examples = [kind(1) for kind in kinds] + [x] * is_differentiating()
    if len(answers := set(map(question, examples))) > 1:
        tape.peek(x, "type")
    return answers.pop()


def _isinstance(x: Any, kinds: Any) -> Any:
    return _ask(lambda example: isinstance(example, kinds), x)


def _by_name(original: Any, owner: Any, name: str, *rest: Any) -> Any:
    """`getattr` and its relatives. The name is now known, so it can be guarded."""
    if hasattr(monitor := getattr(sys.gettrace(), "__self__", None), "look_up"):
        monitor.look_up(name)  # type: ignore[union-attr]
    may_lack = original is hasattr or (original is getattr and rest)
    if may_lack and not _ask(lambda example: hasattr(example, name), owner):
        return rest[0] if rest else False
    return original(owner, name, *rest)


def _print(*args: Any, file: Any = None, **options: Any) -> None:
    """Text with no traced number in it is the same on every call, so each call can print it."""
    if (tape := effect_log()) and file is None:
        print(*args, file=(text := io.StringIO()), **options)
        tape.show(text.getvalue())
    else:
        print(*args, file=file, **options)


class _Like(type):
    """The stand-in for a class must also pass for it in `isinstance`, in `==` and as a dtype."""

    original: type
    convert: Callable[..., Any]

    def __call__(cls, *args: Any, **options: Any) -> Any:
        if len(args) == 1 and not options:
            return cls.convert(*args)
        return cls.original(*args, **options)

    def __instancecheck__(cls, x: Any) -> bool:
        return bool(_isinstance(x, cls.original))

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, cls.original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.original

    def __hash__(cls) -> int:
        return hash(cls.original)


def _like(original: type, convert: Callable[[Any], Any]) -> type:
    fields = {"original": original, "convert": convert, "dtype": np.dtype(original)}
    return _Like(original.__name__, (original,), fields)


def _function(original: Any, body: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    return wraps(original)(partial(body, original, *first))


def _type(x: Any) -> Any:
    kind = _ask(type, x)
    return STAND_INS.get(kind, kind)


def _log(x: Any, base: Any = None) -> Any:
    return ops.log(x) if base is None else ops.log(x) / ops.log(base)


def _truncated(x: Any) -> Any:
    return np.trunc(x * 1.0)


CLASSES = ("float", "int", "type")  # covered together, so that `type(x) is float` holds
_MATH: dict[str, Any] = {op.libm: op for op in ops.TABLE.values() if op.libm}
_MATH |= {"tanh": ops.tanh, "fabs": ops.abs_, "log": _log, "pow": ops.pow_, "trunc": _truncated}
_TESTS = math.isnan, math.isinf, math.isfinite
STAND_INS: dict[Any, Any] = {
    max: _function(max, _extreme, ops.gt),
    min: _function(min, _extreme, ops.lt),
    sum: _sum,
    isinstance: _isinstance,
    print: _print,
    float: _like(float, partial(_math, float, lambda x: x * 1.0)),
    int: _like(int, partial(_math, int, _truncated)),
    type: _like(type, _type),
    **{f: _function(f, _by_name) for f in (getattr, hasattr, setattr)},
    **{f: _function(f, _finiteness) for f in _TESTS},
    **{f: _function(f, _math, _MATH[name]) for name, f in vars(math).items() if name in _MATH},
}
_BY_ID = {id(original): stand_in for original, stand_in in STAND_INS.items()}
_IS_STAND_IN = set(map(id, STAND_INS.values()))
