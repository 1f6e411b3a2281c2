"""The allow-list: the library code whose result depends on its arguments alone.

>>> import math
>>> is_stateless(math.exp), is_stateless(np.sum), is_stateless(np.load), is_stateless(open)
(True, True, False, False)
"""

import datetime
import operator
import os
import random
import re
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import lru_cache
from numbers import Number
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ....core.origin import adopt, is_library, is_users_module, unwrapped
from ....module import Module

PACKAGE = __name__.partition(".")[0]

# fmt: off
IMMUTABLE = (Number, str, bytes, range, slice, type(None), type(...), type(NotImplemented),
             np.generic, np.dtype, re.Pattern, datetime.date, datetime.timedelta,
             operator.itemgetter)
CLOCKS = (time.time, time.time_ns, time.perf_counter, time.perf_counter_ns, time.monotonic,
          time.monotonic_ns, time.process_time, time.process_time_ns)
BY_NAME = {"getattr", "setattr", "hasattr", "delattr", "globals", "vars", "eval", "exec"}

_STATELESS = {
    PACKAGE, "builtins", "abc", "bisect", "cmath", "collections", "contextlib", "copy",
    "dataclasses", "enum", "fractions", "functools", "heapq", "itertools", "logging", "math",
    "numbers", "operator", "random", "re", "reprlib", "statistics", "string", "types", "typing",
    "numpy", "scipy.special", "scipy.linalg",
}
_EXCEPTIONS = {
    "builtins": {"open", "input", "print", "breakpoint", "__import__", "dir", "id", *BY_NAME},
    "functools": {"singledispatch", "singledispatchmethod"},  # they would test a traced type
    "operator": {"attrgetter", "methodcaller"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "datetime64",
              "save", "savez", "savez_compressed", "savetxt", "geterr", "get_printoptions",
              "isscalar"},
    PACKAGE: {"load", "save"},
}
# fmt: on
QUIET_LOGGING = {"debug", "info", "warning", "log", "isEnabledFor", "getLogger"}
_ENTROPY = {vars(random.SystemRandom)[x].__code__ for x in ("random", "getrandbits", "randbytes")}


def home(item: Any) -> str:
    """The name of the module that a function, class or module comes from."""
    if isinstance(item, ModuleType):
        return item.__name__
    if isinstance(item, FunctionType):  # a wrapper borrows the `__module__` of what it wraps
        return str(item.__globals__.get("__name__"))
    return getattr(item, "__module__", None) or type(item).__module__


def is_users(item: Any) -> bool:
    """Whether a function, class or module is the user's own."""
    if isinstance(item, FunctionType):
        return not is_library(item.__code__.co_filename) or _adopted(item.__globals__)
    module = item if isinstance(item, ModuleType) else sys.modules.get(home(item))
    return is_users_module(home(item), module) or _adopted(getattr(module, "__dict__", {}))


def _adopted(namespace: dict[str, Any]) -> bool:
    """An installed module that has imported this package is a program, and no mere library."""
    if _is_listed(str(namespace.get("__name__"))) or not (file := namespace.get("__file__")):
        return False
    imported = (x for x in list(namespace.values()) if type(x) in (ModuleType, FunctionType, type))
    if any(str(home(x)).partition(".")[0] == PACKAGE for x in imported):
        adopt(file)
    return not is_library(file)


def adopt_function(f: Any) -> None:
    """What the user compiles is the user's code, wherever it is installed."""
    f = unwrapped(f)
    if (code := getattr(f, "__code__", None)) and not _is_listed(home(f)):
        adopt(code.co_filename)


def _is_listed(module: str) -> bool:
    top, *rest = module.lstrip("_").split(".")
    return top in _STATELESS or ".".join([top, *rest[:1]]) in _STATELESS


def is_stateless(item: Any) -> bool:
    """Whether a library's function, class or module is on the allow-list."""
    exceptions = _EXCEPTIONS.get(home(item).lstrip("_").partition(".")[0], ())
    if item is Namespace or (isinstance(item, ModuleType) and item.__name__ == "scipy"):
        return True
    return _is_listed(home(item)) and getattr(item, "__name__", "") not in exceptions


def extends_ours(kind: type) -> bool:
    """Whether this package's own code may read any attribute of the class's instances."""
    return any(home(base).partition(".")[0] == PACKAGE for base in kind.__mro__)


class Kind(NamedTuple):
    """How to guard the instances of a class."""

    is_users: bool
    is_known: bool  # whether it is the user's or ours
    is_own_model: bool  # a Module that has nothing else of ours
    slots: list[str]
    unspoken: tuple[str, ...] | None  # what is read without a line that names it; None for all


def _kind_of(kind: Any) -> Kind:
    users = is_users(kind)
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    slots = [x for x, y in members if type(y) is MemberDescriptorType and x[:2] != "__"]
    others = [
        x for x in kind.__mro__ if not (is_users(x) or home(x) in ("builtins", "abc", "typing"))
    ]
    # A library's code may read anything, as `astuple` or a UserDict does. Our classes may say less.
    is_open = others or is_dataclass(kind) or hasattr(kind, "__match_args__")
    unspoken = getattr(kind, "_guarded", None if is_open or not users else ())
    own_model = users and others == [Module] and not is_dataclass(kind)
    known = users or extends_ours(kind)
    return Kind(users, known, own_model, slots + ["__class__"] * users, unspoken)


kind_of: Callable[[type], Kind] = lru_cache(maxsize=256)(_kind_of)


def is_entropy(item: Any) -> bool:
    return item is os.urandom or isinstance(item, random.SystemRandom)


def draws_entropy(frame: Any) -> bool:
    """Whether this call takes a seed from the system, as a generator made without one does."""
    code = frame.f_code
    if not (code in _ENTROPY or code is random.Random.seed.__code__):
        return False
    if frame.f_locals.get("a") is not None:
        return False
    while frame and "importlib" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is None  # a library may seed itself while it is imported
