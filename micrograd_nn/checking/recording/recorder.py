"""The methods that rewritten code calls. Each does what the code said, and adds it to the graph.

>>> recorder, scope = Recorder(), {}
>>> with recorder:
...     recorder.run("net.py", "w = 0.5\\nz = w * 3", scope)
>>> [(node.name, node.label) for node in recorder.memory.nodes], scope["z"]
([('leaf', 'w'), ('multiply', 'z')], 1.5)
"""

import ast
import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from . import operations
from .functions import Functions
from .graph import Call, Function, Node, same
from .memory import MOST_ITEMS, Memory, address, kind, plain
from .operations import name_of, repeater
from .source import Site

MOST_LABELLED = 20  # items of a list or dict that get its name
_DECISIONS = (int, np.integer, np.bool_)  # what a branch or an index may be chosen by


class Recorder:
    """Records inside its `with` block. `on_turn` is called at the start of each turn of a loop."""

    def __init__(self, on_turn: Callable[[Site], None] = lambda site: None) -> None:
        self.memory, self.functions, self.on_turn = Memory(), Functions(self), on_turn
        self.sites, self.on = self.functions.sites, False
        self.call: Call | None = None
        self.variables: dict[tuple[Any, str], Node] = {}

    def __enter__(self) -> "Recorder":
        self.on = True
        return self

    def __exit__(self, *error: object) -> None:
        self.on = False
        self.functions.restore()

    def run(self, title: str, text: str, scope: dict[str, Any], filename: str = "") -> None:
        exec(self.functions.compiled(title, text, filename or title), scope)

    def rewritten(self, function: Any) -> Any:
        """One of the learner's functions, made ready to be recorded if recording is on."""
        if self.on:
            self.functions.rewrite(function)
        return function

    def lend(self, x: Any) -> Any:
        """An argument for such a function."""
        return x

    def turn(self, site: int) -> None:
        if self.on:
            self.on_turn(self.sites[site])

    @staticmethod
    def fresh(x: Any) -> Any:
        return x * 1

    def operate(self, site: int, name: str, *operands: Any) -> Any:
        function = getattr(operator, name)
        # Data is often read and scaled number by number, which would be slow to record.
        is_data = name == "truediv" and type(operands[0]) is float and type(operands[1]) is int
        is_data = is_data and not self.memory.known(operands[0])
        if self.on and not is_data and (kind(operands[0]) or kind(operands[-1])):
            return self.record(self.sites[site], function, operands)
        result = function(*operands)
        if name == "mul" and type(result) is list:  # the items of `[0.0] * n` are one object
            return [self.fresh(x) if type(x) is float else x for x in result]
        return result

    def in_place(self, site: int, name: str, target: Any, other: Any) -> Any:
        function = getattr(operator, f"i{name.strip('_')}")
        if not self.on or not (kind(target) or kind(other)):
            return function(target, other)
        if isinstance(target, list):
            return function(target, self.items(site, other))
        changes = 0 if kind(target) not in ("", "float") else None
        pure = getattr(operator, name)
        result = self.record(self.sites[site], function, (target, other), (), changes, pure)
        self._label(self.sites[site].operands[0], result)
        return result

    def attribute(self, site: int, owner: Any, name: str) -> Any:
        if not (self.on and kind(owner)):
            return getattr(owner, name)
        return self.record(self.sites[site], operator.attrgetter(name), (owner,), name=name)

    def holder(self, site: int, owner: Any) -> Any:
        if self.on and (owner is np.r_ or owner is np.c_):
            return _Stacker(partial(self.record, self.sites[site], owner.__getitem__, name="stack"))
        stores = isinstance(self.sites[site].tree.ctx, ast.Store) and type(owner) in (list, dict)
        return _Holder(self, site, owner) if self.on and (stores or kind(owner)) else owner

    def item(self, site: int, name: str, owner: Any) -> Any:
        """`owner[key] += other` is rewritten as `item(site, "add", owner)[key](other)`."""
        return _Holder(self, site, owner, name)

    def items(self, site: int, things: Any) -> Any:
        """Rows share an array's memory, but its single numbers must be followed one by one."""
        if not (self.on and type(things) is np.ndarray and things.ndim == 1):
            return things
        return map(_Holder(self, site, things).__getitem__, range(len(things)))

    def assigned(self, number: int, value: Any) -> Any:
        if not self.on:
            return value
        site, source = self.sites[number], self.memory.known(value)
        if source and (source.label or isinstance(site.tree, ast.Name)):
            # `dZ = dA` gets a node, as the slip may be in what that line leaves out.
            value = self.fresh(value) if kind(value) == "float" else value
            self._result(value, Node(None, "same", same, (source,), site, self.call))
        target = getattr(site.statement, "targets", [getattr(site.statement, "target", None)])[0]
        if isinstance(target, (ast.Tuple, ast.List)) and type(value) in (tuple, list, np.ndarray):
            value = list(self.items(number, value))
            for part, x in zip(target.elts, value, strict=False):
                self._label(part, x)
        elif target:
            self._label(target, value)
        return value

    def _label(self, target: Any, value: Any) -> None:
        if isinstance(target, (ast.Name, ast.Attribute)):
            self.label(self.functions.text(target), value)

    def label(self, text: str, value: Any) -> None:
        before = self.variables.pop((self.call, text), None)
        if plain(value) is not None:
            node = self.variables[self.call, text] = self.memory.node(value)
            node.label, node.replaced = node.label or text, node.replaced or before
        elif type(value) in (list, dict) and len(value) <= MOST_LABELLED:
            self.memory.containers.setdefault(id(value), (value, text))
            for key, x in value.items() if type(value) is dict else enumerate(value):
                if plain(x) is not None and not (node := self.memory.node(x)).label:
                    node.label = f"{text}[{key!r}]"

    def callee(self, site: int, function: Any) -> Any:
        if not self.on:
            return function
        if function is float or function is int:
            return partial(self._library, self.sites[site], function)
        if self.functions.rewrite(function):
            is_function = isinstance(function, (FunctionType, MethodType))
            return partial(self._enter, self.sites[site], function) if is_function else function
        if any(function is each for each in operations.ITERATING):
            return partial(self._iterate, site, function)
        if function is copy.deepcopy or function is copy.copy:
            return partial(self._copy, self.sites[site], function)
        is_builtin = getattr(function, "__module__", "builtins") in ("builtins", None)
        if operations.is_pure(function) or name_of(function) == "shuffle":
            return partial(self._library, self.sites[site], function)
        return function if is_builtin else partial(self._unknown, self.sites[site], function)

    def _enter(self, site: Site, function: Any, /, *args: Any, **options: Any) -> Any:
        outer = self.call
        given = [self.memory.node(x) if kind(x) else None for x in args]
        self.call = call = Call((*(outer.path if outer else ()), site), given, outer)
        try:
            result = function(*args, **options)
        finally:
            self.call = outer
        call.result = self.memory.known(result)
        return result

    def _iterate(self, site: int, function: Any, /, *args: Any, **options: Any) -> Any:
        given = [self.callee(site, x) if callable(x) else self.items(site, x) for x in args]
        return function(*given, **options)

    def _copy(self, site: Site, function: Any, x: Any, *memo: Any) -> Any:
        copies = memo[0] if memo else {}
        result = function(x, copies) if function is copy.deepcopy else function(x)
        pairs = [(old, copies.get(id(old))) for old in copies.get(id(copies), [])] or [(x, result)]
        for old, new in pairs:
            if new is not old and plain(new) is not None:
                self._result(new, Node(None, "same", same, (self.memory.node(old),), site))
        return result

    def _library(self, site: Site, function: Any, /, *args: Any, **options: Any) -> Any:
        if args and type(args[0]) is str and type(function) is type:
            return function(*args, **options)
        name, original = name_of(function), function
        if kind(owner := getattr(function, "__self__", None)):
            function, args = operations.method(function.__name__), (owner, *args)
        elif function in (sum, max, min) and args and isinstance(args[0], Iterator):
            args = (list(args[0]), *args[1:])
        if (function is max or function is min) and len(args) > 1:
            name += "imum"
        operands = (*args, *options.values())
        changes = operations.written(original, operands, options)
        return self.record(site, function, operands, tuple(options), changes, name=name)

    def _unknown(self, site: Site, function: Any, /, *args: Any, **options: Any) -> Any:
        """A function that may not be called again. All is well unless weights go through it."""
        inputs = tuple(filter(None, map(self.memory.known, (*args, *options.values()))))
        result = function(*args, **options)
        if inputs and plain(result) is not None and not self.memory.known(result):
            refuse = operations.unfollowed(f"{name_of(function)} ({site.where})")
            self._result(result, Node(None, "unknown", refuse, inputs, site, self.call))
        return result

    def record(
        self,
        site: Site,
        function: Function,
        operands: Sequence[Any],
        keywords: Sequence[str] = (),
        changes: int | None = None,
        pure: Function | None = None,
        name: str = "",
        cell: tuple[int, Node] | None = None,
    ) -> Any:
        """Call the function, and add its node. It `changes` the operand at that position."""
        memory, count = self.memory, len(operands) - len(keywords)
        inputs = tuple(map(memory.node, operands))
        changes = None if changes is None or plain(operands[changes]) is None else changes
        if changes is not None:
            memory.before_write(operands[changes])
        # The library may call back, as np.vectorize does. But the learner's own operators, as in
        # an autograd class of hers, are recorded as any of her code is.
        is_hers = any(
            self.functions.rewrite(x) for x in operands if not kind(x) and not callable(x)
        )
        is_numeric = not is_hers and any(x.inputs or kind(x.value) for x in inputs)
        self.on = not is_numeric
        try:
            result = function(
                *operands[:count], **dict(zip(keywords, operands[count:], strict=True))
            )
        finally:
            self.on = True
        name = operations.SYNONYMS.get(name, name) or name_of(pure or function)
        if name == "multiply" and not keywords and function is not np.multiply:
            matrices = any(isinstance(x, np.matrix) for x in operands)
            name = "matmul" if matrices and all(x.shape for x in inputs) else name
        again = repeater(pure or function, operands, keywords, None if pure else changes)
        node = Node(None, name, again, inputs, site, self.call)
        if changes is not None:
            node.value = plain(operands[changes])
            if name == "shuffle":
                node = Node(node.value)
            memory.after_write(operands[changes], memory.add(node), cell)
        elif is_numeric and not name.endswith("_like"):
            if kind(result) == "float" and memory.known(result):  # as from max(z, 0.0)
                result = self.fresh(result)
            self._result(result, node)
        return result

    def _result(self, result: Any, node: Node) -> None:
        if (numbers := plain(result)) is not None:
            node.value = numbers
            if node.name == "same" and node.is_float and node.function is not same:
                node.function = operations.cast(node.shape)
            self.memory.bind(result, self.memory.add(node))
        elif isinstance(result, _DECISIONS):
            node.value, node.name = result, "decision"
            self.memory.add(node)
        elif (
            isinstance(result, (list, tuple)) and len(result) * node.inputs[0].size < MOST_ITEMS**2
        ):
            node.value = copy.copy(result)
            self.memory.add(node)
            for k, x in enumerate(result):
                self._result(x, Node(None, "getitem", partial(_part, k), (node,), node.site))


def _part(k: int, parts: Any) -> Any:
    return parts[k] if plain(parts[k]) is None else plain(parts[k])


class _Stacker(partial[Any]):
    def __getitem__(self, parts: Any) -> Any:
        return self([parts])


class _Holder:
    """Stands in for an array, a list or a dict while it is indexed."""

    def __init__(self, recorder: Recorder, site: int, owner: Any, operation: str = "") -> None:
        self.recorder, self.number, self.owner, self.operation = recorder, site, owner, operation
        self.site, self.memory = recorder.sites[site], recorder.memory
        self.is_followed = recorder.on and plain(owner) is not None

    def __getitem__(self, key: Any) -> Any:
        value, recorder = self._get(key), self.recorder
        if not self.operation:
            return value
        change = partial(recorder.in_place, self.number, self.operation, value)
        return lambda other: self.__setitem__(key, change(other))

    def _get(self, key: Any) -> Any:
        if not self.is_followed:
            return self.owner[key]
        at = address(self.owner, key)
        if at and (node := self.memory.buffer(self.owner).cells.get(at)):
            self.memory.bind(value := self.owner[key], node)
            return value
        return self.recorder.record(self.site, operator.getitem, (self.owner, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        owner, memory = self.owner, self.memory
        target = self.site.operands[0] if self.operation else self.site.tree
        if self.recorder.on and (node := memory.known(value)) and not node.label:
            index = repr(key).strip("()") if type(key) in (int, str, tuple) else "..."
            node.label = f"{self.recorder.functions.text(target.value)}[{index}]"
            if type(owner) in (list, dict) and type(key) is not slice:
                node.replaced = memory.known(owner.get(key) if type(owner) is dict else owner[key])
            elif at := address(owner, key):
                node.replaced = memory.buffer(owner).cells.get(at)
        if not self.is_followed:
            owner[key] = value
            return
        at = address(owner, key) if kind(value) == "float" else None
        cell = (at, memory.node(value)) if at else None
        self.recorder.record(self.site, operator.setitem, (owner, key, value), (), 0, cell=cell)

    def __delitem__(self, key: Any) -> None:
        del self.owner[key]
