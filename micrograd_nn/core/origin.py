"""Whose code is running: the user's, a library's or this package's.

>>> is_library(csv.__file__), is_library("<ipython-input-1>")
(True, False)
"""

import csv
import linecache
import os
import sys
import warnings
from functools import lru_cache, partial
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Any

OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
# A module knows where the standard library is, even where that is a zip file, as on Pyodide.
_STANDARD = (os.path.dirname(linecache.__file__) + os.sep, "<frozen ")
_SITES = {"site-packages", "dist-packages"}
_adopted: set[Path] = set()


def is_standard(filename: str) -> bool:
    """Whether a file belongs to Python's standard library."""
    return filename.startswith(_STANDARD) and _SITES.isdisjoint(Path(filename).parts)


@lru_cache(maxsize=1024)
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python or an installed package rather than to the user."""
    path = Path(os.path.abspath(filename))
    if not _adopted.isdisjoint([path, *path.parents]):
        return False
    if filename.startswith((OURS, *_STANDARD)) or not _SITES.isdisjoint(path.parts):
        return True
    # `pip install --target` can put a package anywhere, even beside the user's own files.
    records = (record for folder in path.parents for record in folder.glob("*.dist-info/RECORD"))
    return any(path in _installed(record) for record in records)


@lru_cache(maxsize=1024)
def _installed(record: Path) -> set[Path]:
    """The source files that an installer put down. An editable install lists none of its own."""
    rows = csv.reader(record.read_text("utf-8", "replace").splitlines())
    return {record.parent.parent / row[0] for row in rows if row and row[0].endswith(".py")}


def adopt(filename: str) -> None:
    """From now on, count the installed package that holds this file as the user's own code."""
    if is_library(filename) and not (is_standard(filename) or filename.startswith(OURS)):
        top = Path(os.path.abspath(filename))
        while (top.parent / "__init__.py").exists():
            top = top.parent
        _adopted.add(top)
        is_library.cache_clear()


def is_users_module(name: str, module: Any = None) -> bool:
    """Whether the module of this name is the user's own."""
    if file := getattr(module or sys.modules.get(name), "__dict__", {}).get("__file__"):
        return not is_library(file)
    # It is built in, or else typed at a prompt or made on the fly.
    return name.partition(".")[0] not in sys.stdlib_module_names


def source_name(filename: str) -> str:
    """What the user calls a file: its path, or a name such as `Cell In[3]` in a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name_cell = shell and getattr(shell.compile, "format_code_name", None)  # Colab's is too old
    return " ".join(name_cell and name_cell(filename) or [filename])


def locate(filename: str, line: int) -> str:
    """A line of code for a message: its place, and its text if that can be read."""
    text = linecache.getline(filename, line).strip()
    return f"{source_name(filename)}, line {line}" + (f" (`{text}`)" if text else "")


def user_line(frame: FrameType | None) -> str:
    """The innermost line of the user's own code."""
    if frame is None:
        return "the code"
    frame = user_frame(frame)
    return locate(frame.f_code.co_filename, frame.f_lineno)


def user_frame(frame: FrameType) -> FrameType:
    """This frame, or the nearest of its callers that is the user's."""
    return _stack_to_user(frame)[-1]


def error_line(error: BaseException) -> str:
    """The innermost line of the user's own code that an error has passed through, if any."""
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    theirs = [place for place in places if not is_library(place[0])]
    return locate(*theirs[-1]) if theirs else ""


def unwrapped(f: Any) -> Any:
    """The function inside any partials, such as the f of `grad(f)`."""
    while isinstance(f, partial):
        f = next(filter(callable, f.args), f.func)
    return f


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the innermost line of the user's own code."""
    warnings.warn(message, category, stacklevel=len(_stack_to_user(sys._getframe())))


def _stack_to_user(frame: FrameType) -> list[FrameType]:
    """This frame and its callers, as far as the first that is the user's."""
    stack = [frame]
    while is_library(frame.f_code.co_filename) and frame.f_back:
        stack.append(frame := frame.f_back)
    return stack
