"""The names on each line of the user's code, read from its bytecode.

>>> code = compile("rate * model.w", "example", "eval")
>>> line = lines(code, code.co_firstlineno)[1]
>>> sorted(line.globals), line.attributes
(['model', 'rate'], {'w'})
"""

import dis
import re
from collections import defaultdict
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_FILLERS = {"EXTENDED_ARG", "PUSH_NULL"}


class Line(NamedTuple):
    """The names on one line of code."""

    globals: set[str]
    attributes: set[str]
    variables: set[str]  # local ones, and those of enclosing functions
    imports: set[tuple[int, str]]  # each with its number of leading dots
    identities: set[str]  # it has "is" if the line says that of anything but a constant


@lru_cache(maxsize=1024)
def lines(code: CodeType, _first: int) -> dict[int | None, Line]:
    """Code that differs only in its place compares equal, so the key needs that too."""
    found: dict[int | None, Line] = defaultdict(lambda: Line(*(set() for _ in Line._fields)))
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    for i, step in enumerate(steps):
        line, name = found[step.positions and step.positions.lineno], step.argval
        if step.opname == "IS_OP" and steps[i - 1].opcode not in dis.hasconst:
            line.identities.add("is")
        elif step.opname == "IMPORT_NAME":
            line.imports.add((steps[i - 2].argval, name))
        elif step.opname == "MATCH_CLASS":
            line.attributes.update(steps[i - 1].argval)
        elif step.opname.endswith(("_GLOBAL", "_NAME")):
            line.globals.update([name] * name.isidentifier())  # pytest adds others to an assert
        elif step.opcode in dis.hasname:
            line.attributes.add(name)
        elif isinstance(name, str) and step.opcode not in dis.hasconst:
            line.variables.add(name)
        elif isinstance(name, str):  # as in "{0.rate}".format(self)
            line.attributes.update(re.findall(r"\.(\w+)[^{]*}", name))
    return found
