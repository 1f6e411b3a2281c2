"""What the user's bytecode says: the names on each line, and which function a frame is calling.

>>> code = compile("rate * model.w", "example", "eval")
>>> line = lines(code, code.co_firstlineno)[1]
>>> sorted(line.globals), line.attributes
(['model', 'rate'], {'w'})
"""

import builtins
import dis
import re
from collections import defaultdict
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

from . import allowlist

_FILLERS = {"EXTENDED_ARG", "PUSH_NULL"}
_EXCEPT = "CHECK_EXC_MATCH"
_VARIABLES = {*dis.haslocal, *dis.hasfree}
_TYPE_TESTS = ("isinstance", "type", *allowlist.BLIND)


class Line(NamedTuple):
    """The names on one line of code."""

    globals: set[str]
    attributes: set[str]
    variables: set[str]  # local ones, and those of enclosing functions
    tested: set[str]  # the variables whose type is asked for
    imports: set[tuple[int, str]]  # each with its number of leading dots
    caught: set[str]  # if it is within a `try`: the names in its function's `except` clauses


@lru_cache(maxsize=1024)
def lines(code: CodeType, _first: int) -> dict[int | None, Line]:
    """Code that differs only in its place compares equal, so the key needs that too."""
    found: dict[int | None, Line] = defaultdict(lambda: Line(*(set() for _ in Line._fields)))
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    for i, step in enumerate(steps):
        line, name = found[step.positions and step.positions.lineno], step.argval
        if step.opcode in _VARIABLES and i and steps[i - 1].argval in _TYPE_TESTS:
            line.tested.add(name if isinstance(name, str) else name[0])  # 3.13 loads two at once
        if step.opname == "IMPORT_NAME":
            line.imports.add((steps[i - 2].argval, name))
        elif step.opname == "MATCH_CLASS":
            line.attributes.update(steps[i - 1].argval)
        elif step.opname.endswith(("_GLOBAL", "_NAME")):
            line.globals.update([name] * name.isidentifier())  # pytest adds others to an assert
        elif step.opcode in dis.hasname:
            line.attributes.add(name)
        elif isinstance(name, str) and step.opcode not in dis.hasconst:
            line.variables.add(name)
        elif isinstance(name, str):  # as in getattr(self, "calls") and "{0.rate}".format(self)
            spelt = [name] * (not allowlist.BY_NAME.isdisjoint(line.globals))
            line.attributes.update(spelt, re.findall(r"\.(\w+)[^{]*}", name))
    clauses = [found[x.positions and x.positions.lineno] for x in steps if x.opname == _EXCEPT]
    for entry in dis.Bytecode(code).exception_entries if clauses else ():  # type: ignore[attr-defined]
        for step in (x for x in steps if entry.start <= x.offset < entry.end):
            found[step.positions and step.positions.lineno].caught.update(
                *(x.globals for x in clauses)
            )
    return found


def calls_sum(frame: FrameType) -> bool:
    """Whether the frame is in the middle of a call of the built-in `sum`."""
    if not {"map", "starmap", "chain"}.isdisjoint(frame.f_code.co_names):
        return False  # `sum` may be driving one of these, which is the one that asks
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    call = steps[-1].positions
    if "CALL" not in steps[-1].opname or not call or call.col_offset is None:
        return False
    names = [  # a call begins where the name of its function does
        step.argval
        for step in steps
        if step.opcode in dis.hasname and step.positions and step.positions[::2] == call[::2]
    ]
    return names == ["sum"] and frame.f_globals.get("sum", builtins.sum) is builtins.sum
