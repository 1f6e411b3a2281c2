"""Check whole files: one with `check_script`, a class's with `classroom`, a cell with `magic`."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from numbers import Real
from pathlib import Path

from ...core.tracebacks import filtered
from ..report import Report, inconclusive

SUFFIXES = (".py", ".ipynb")
# No windows, and one thread each, as a class is checked on all cores at once.
_SETTINGS = {
    "MPLBACKEND": "agg",
    "QT_QPA_PLATFORM": "offscreen",
    "SDL_VIDEODRIVER": "dummy",
    "DISPLAY": "",
    "WAYLAND_DISPLAY": "",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONIOENCODING": "utf-8",
}


@filtered
def check_script(path: str | os.PathLike[str], timeout: float = 60) -> Report:
    """Run a `.py` or `.ipynb` file until it has trained for a few steps, and judge its updates.

    The file needs no change. It runs once, in a process of its own and in its own folder, for at
    most `timeout` seconds. This runs the code with your rights, and is no sandbox. The result is
    a report whose `.verdict` is "right", "wrong" or "inconclusive"; print it for the details.

    >>> with tempfile.TemporaryDirectory() as folder:
    ...     script = Path(folder, "line.py")
    ...     _ = script.write_text("w = 0.5\\nfor x in 1.0, 2.0:\\n    w -= 0.1 * (w*x - 3) * x")
    ...     check_script(script).verdict
    'right'
    """
    file = Path(path).absolute()
    if not isinstance(timeout, Real) or not 0 < float(timeout) < math.inf:
        raise ValueError(f"timeout must be a positive number of seconds, got {timeout!r}")
    if not file.exists():
        raise FileNotFoundError(f"there is no file {os.fspath(path)!r}")
    if not file.is_file() or file.suffix.lower() not in SUFFIXES:
        raise ValueError(f"check_script needs a .py or .ipynb file, got {os.fspath(path)!r}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        answer, home = Path(folder, "report.json"), Path(__file__).parents[3]
        start = (
            f"import sys; sys.path.append({str(home)!r}); from {__name__}.child import main; main()"
        )
        process = subprocess.Popen(
            [sys.executable, "-B", "-P", "-c", start, str(file), str(answer), str(timeout)],
            cwd=file.parent,
            env=os.environ | _SETTINGS,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return inconclusive(
                f"the check did not finish in {timeout:g} seconds. Use fewer rows or a smaller "
                "network, or raise the timeout"
            )
        finally:
            if sys.platform != "win32":  # where the child's job object does this
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        if not answer.exists():
            return inconclusive(
                f"Python itself stopped, with exit status {status}, before a step could be judged. "
                "Run the file alone to see why"
            )
        return Report(**json.loads(answer.read_text("utf-8")))
