"""Save a picture to a file, or show it: in the notebook that is running, or else in a browser."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any


def checked(path: str | PathLike[str], suffixes: tuple[str, ...]) -> Path:
    """The path, if its name ends in one of the suffixes."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot save as {path.name!r}: end it with {' or '.join(suffixes)}")
    return path


def write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def notebook() -> Any:
    """The shell of the notebook that is running this code, or None."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell if hasattr(shell, "kernel") else None


def show(thing: Any, suffix: str) -> None:
    """Display `thing`, which has a `save` method that accepts this suffix. It never waits."""
    if notebook():
        sys.modules["IPython.display"].display(thing)
        return
    import tempfile
    import webbrowser

    # The file stays, because the browser reads it after this process may have ended.
    path = Path(tempfile.mkdtemp(prefix="micrograd_nn_")) / f"graph{suffix}"
    thing.save(path)
    if not webbrowser.open(path.as_uri()):
        print(f"No browser opened. The file is {path}")
