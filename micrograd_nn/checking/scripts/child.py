"""What the process of one script does: set its limits, run it, and write down the report."""

import ctypes
import faulthandler
import json
import os
import re
import sys
import tokenize
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

from ..backprop.training import judge_training
from ..report import Report, inconclusive

MEMORY = 4 * 2**30  # bytes


def main() -> None:
    file, answer = map(Path, sys.argv[1:3])
    faulthandler.dump_traceback_later(float(sys.argv[3]) + 5, exit=True)  # if the parent is gone
    _limit_memory()
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__, sys.argv = str(file), [str(file)]
    sys.path.insert(0, str(file.parent))
    sys.modules["_tkinter"] = None  # type: ignore[assignment]  # so that no window can open
    try:
        report = _judge(file, module)
    except Exception as error:
        report = inconclusive(
            f"the check itself failed, with {type(error).__name__}: {error}. Give the function "
            "that computes the gradients to check_backprop"
        )
    answer.write_text(json.dumps(asdict(report)), "utf-8")
    os._exit(0)  # the script's threads and exit handlers were meant for a finished run


def _judge(file: Path, module: ModuleType) -> Report:
    is_notebook = file.suffix.lower() == ".ipynb"
    try:
        if is_notebook:
            cells = _cells(file, module)
        else:
            with tokenize.open(file) as opened:
                cells = [(file.name, opened.read())]
    except ImportError:
        return inconclusive("notebooks need IPython and nbformat: pip install ipython nbformat")
    except (ValueError, SyntaxError, OSError, AttributeError) as error:
        kind = "a notebook" if is_notebook else "Python source"
        return inconclusive(
            f"{file.name} cannot be read as {kind} ({error}). Save it again, as UTF-8"
        )
    return judge_training(cells, vars(module), "" if is_notebook else str(file))


def _cells(file: Path, module: ModuleType) -> list[tuple[str, str]]:
    """The code cells as Python. Magics and shell commands are passed over, but not timed code."""
    import nbformat
    from IPython.core.inputtransformer2 import TransformerManager

    cells = nbformat.reads(file.read_text("utf-8-sig"), as_version=4).cells  # type: ignore[no-untyped-call]
    vars(module).update(get_ipython=_Shell, display=print)
    found = []
    for number, cell in enumerate(cells, 1):
        text = cell.source if cell.cell_type == "code" else ""
        if text.lstrip().startswith(("%%time", "%%capture", "%%check")):
            text = text.replace("%%", "# ", 1)
        text = re.sub(r"(?m)^(\s*)%time ", r"\1", text)
        blank = "\n" * (text[: len(text) - len(text.lstrip())].count("\n"))  # which IPython drops
        found.append((f"cell {number}", blank + TransformerManager().transform_cell(text)))  # type: ignore[no-untyped-call]
    return found


class _Shell:
    def __getattr__(self, name: str) -> object:
        return lambda *args, **options: None


def _limit_memory() -> None:
    if sys.platform == "win32":
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with a limit for each process, and ending them all.
        kernel, limits = ctypes.windll.kernel32, (ctypes.c_uint64 * 18)()
        limits[2], limits[14] = 0x100 | 0x2000, MEMORY
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
    else:
        import resource

        with suppress(ValueError):  # there is a lower limit already
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
