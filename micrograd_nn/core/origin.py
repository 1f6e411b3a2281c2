"""Whose code is running: the user's, a library's or this package's.

>>> is_library(csv.__file__), is_library("<ipython-input-1>")
(True, False)
"""

import csv
import os
import sys
import sysconfig
from functools import lru_cache
from linecache import getline
from pathlib import Path
from types import FrameType
from typing import Any

OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (OURS, sysconfig.get_path("stdlib") + os.sep, "<frozen ")


@lru_cache(maxsize=1024)
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python or an installed package rather than to the user."""
    if filename.startswith(_LIBRARIES):
        return True
    path = Path(os.path.abspath(filename))
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    # `pip install --target` can put a package anywhere, even beside the user's own files.
    records = (record for folder in path.parents for record in folder.glob("*.dist-info/RECORD"))
    return any(path in _installed(record) for record in records)


@lru_cache(maxsize=1024)
def _installed(record: Path) -> set[Path]:
    """The source files that an installer put down. An editable install lists none of its own."""
    rows = csv.reader(record.read_text("utf-8", "replace").splitlines())
    return {record.parent.parent / row[0] for row in rows if row and row[0].endswith(".py")}


def is_users_module(name: str, module: Any = None) -> bool:
    """Whether the module of this name is the user's own."""
    if file := getattr(module or sys.modules.get(name), "__dict__", {}).get("__file__"):
        return not is_library(file)
    # It is built in, or else typed at a prompt or made on the fly.
    return name.partition(".")[0] not in sys.stdlib_module_names


def locate(filename: str, line: int) -> str:
    text = getline(filename, line).strip()
    return f"{filename}, line {line}" + (f" (`{text}`)" if text else "")


def user_line(frame: FrameType | None) -> str:
    """The innermost line of the user's own code."""
    while frame and frame.f_back and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return locate(frame.f_code.co_filename, frame.f_lineno) if frame else "the code"
