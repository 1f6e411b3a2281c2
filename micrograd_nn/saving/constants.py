"""The plain data that a model keeps beside its weights, such as random features, as JSON.

>>> decode(encode({"mask": (1, 0.5)}))
{'mask': (1, 0.5)}
"""

import base64
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, MutableMapping
from functools import partial
from operator import setitem
from typing import Any

import numpy as np

from ..engine import Value
from ..module import Module, Path, children, has_parts, is_ours, walk
from ..nn import Neuron
from ..training import regularizers
from ..training.shapes import Shaped
from .records import Change, dotted, field
from .weights import is_computed

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
_SEQUENCES = (list, tuple, deque, dict)
_ARRAY_KINDS = "biufcmMSU"
_ELSEWHERE = ("trainable", "stop_training", *regularizers.SLOTS)


class _NotPlain(Exception):
    pass


def encode(x: Any) -> Any:
    if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in _ARRAY_KINDS:
        shape = list(x.shape) if isinstance(x, np.ndarray) else None
        text = base64.b64encode(x.tobytes()).decode()
        return {"array": text, "dtype": x.dtype.str, "shape": shape}
    if type(x) is float and not math.isfinite(x):
        return {"float": repr(x)}
    if x is None or type(x) in (bool, int, float, str):
        return x
    if type(x) is list:
        return list(map(encode, x))
    if type(x) is dict:
        return {"dict": [[encode(key), encode(item)] for key, item in x.items()]}
    if type(x) in _COLLECTIONS.values() and getattr(x, "maxlen", None) is None:
        return {type(x).__name__: list(map(encode, x))}
    raise _NotPlain


def decode(x: Any) -> Any:
    if not isinstance(x, dict):
        return list(map(decode, x)) if isinstance(x, list) else x
    if "array" in x:
        if (dtype := np.dtype(field(x, "dtype", str))).kind not in _ARRAY_KINDS:
            raise ValueError(f"an array cannot hold {dtype}")
        array = np.frombuffer(base64.b64decode(field(x, "array", str), validate=True), dtype)
        return array[0] if (shape := x["shape"]) is None else array.reshape(shape).copy()
    ((kind, content),) = x.items()
    return (_COLLECTIONS | {"float": float, "dict": dict})[kind](decode(content))


def _record(x: Any) -> Any:
    """Plain data in full. Of a library's object, which we cannot make, just its arrays."""
    try:
        return encode(x)
    except (_NotPlain, RecursionError):
        return {"foreign": list(map(encode, arrays))} if (arrays := _foreign_arrays(x)) else ...


def _foreign_arrays(x: Any) -> list[Any]:
    if isinstance(x, (Value, type)) or is_ours(type(x)) or type(x).__module__ == "builtins":
        return []
    own = [x for name, x in getattr(x, "__dict__", {}).items() if not name.startswith("_")]
    if hasattr(x, "__array__"):
        own = [np.asarray(x.detach() if hasattr(x, "detach") else x)]
    return [x for x in own if isinstance(x, np.ndarray) and x.dtype.kind in "biuf"]


def saved(model: Any) -> dict[str, dict[str, Any]]:
    """The records, by the path of their holder and then by their name in it."""
    records: dict[int, dict[str, Any]] = {}

    def inside(item: Any) -> Iterator[tuple[Any, Any]]:
        found = dict(children(item, model))
        is_trail = not has_parts(item, model) and any(map(is_computed, found.values()))
        for key, x in found.items():
            if _is_setting(item, key):
                yield from [(key, x)] * (key in ("layers", "neurons", "table"))
            elif is_trail or has_parts(x, model) or (record := _record(x)) is ...:
                yield key, x
            else:
                records.setdefault(id(item), {})[str(key)] = record

    holders = list(walk(model, inside))
    return {dotted(path): records[id(item)] for path, item in holders if id(item) in records}


def _is_setting(holder: Any, key: Any) -> bool:
    """Whether another part of the file speaks for it."""
    if not isinstance(holder, Module):
        return False
    # In a subclass, the attributes that our own class does not keep are its author's.
    kept: Iterable[str] = ("activation", "place") if isinstance(holder, Neuron) else ()
    if isinstance(holder, Shaped):
        kept = "name", "_declared", "_shapes", *holder._config, *holder._state
    return is_ours(type(holder)) or key in (*_ELSEWHERE, *kept)


def changes(model: Any, records: dict[str, Any]) -> list[Change]:
    """What would give the model the saved data. It checks everything and changes nothing."""
    holders = dict(walk(model))
    if lost := records.keys() - set(map(dotted, holders)):
        raise ValueError(f"the shapes differ: only the file has {min(lost)!r:.80}")
    updates: dict[Path, dict[Any, Any]] = defaultdict(dict)
    todo: list[Change] = []
    for path, holder in reversed(holders.items()):  # a tuple is remade, which changes its holder
        named, new = has_parts(holder, model) and not isinstance(holder, _SEQUENCES), updates[path]
        if dotted(path) in records:
            new |= _differences(holder, model, path, field(records, dotted(path), dict), named)
        if new and isinstance(holder, tuple):
            remake = getattr(holder, "_make", tuple)
            updates[path[:-1]][path[-1]] = remake(new.get(i, x) for i, x in enumerate(holder))
        elif new and not (named or isinstance(holder, (*_SEQUENCES, MutableMapping))):
            raise ValueError(f"{dotted(path)} differs from the saved one, and cannot be assigned")
        else:
            todo += [(object.__setattr__ if named else setitem, holder, *x) for x in new.items()]
    return todo


def _differences(holder: Any, model: Any, path: Path, records: Any, named: bool) -> dict[Any, Any]:
    present = {str(key): (key, x) for key, x in children(holder, model)}
    new = {}
    for name, record in records.items():
        title, (key, own) = dotted((*path, name)), present.get(name, (name, None))
        is_free = named and not hasattr(holder, name)
        if _is_setting(holder, key) or not (name in present or is_free):
            raise ValueError(f"the shapes differ: only the file has {title!r:.80}")
        current = _record(own)
        if current == record and name in present:
            continue
        try:
            x = decode(record["foreign"] if _is_foreign(record) else record)
            alike = _is_foreign(record) and _close(x, _foreign_arrays(own))
        except (KeyError, IndexError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"the data of {title} are damaged ({error!r:.80})") from None
        if not (_is_foreign(record) or _is_foreign(current) or current is ...):
            new[key] = x
        elif not (alike or record in (None, [])):  # None or [] was a place not yet filled
            raise ValueError(
                f"{title}, a {type(own).__name__}, differs from the saved model's and cannot be "
                "filled in. Give this model the same one, or keep its numbers in NumPy arrays"
            )
    return new


def _is_foreign(record: Any) -> bool:
    return isinstance(record, dict) and "foreign" in record


def _close(saved: list[Any], own: list[Any]) -> bool:
    """Equal to rounding, as another machine may have computed them."""
    is_close = partial(np.allclose, rtol=1e-9, atol=0, equal_nan=True)
    return list(map(np.shape, saved)) == list(map(np.shape, own)) and all(map(is_close, saved, own))
