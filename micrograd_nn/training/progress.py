"""Show how a fit is going: one live line for a person, or about ten lines for a log file.

>>> progress = Progress(epochs=1, steps_per_epoch=4)
>>> progress.close()
>>> progress._line(0, 4, {"loss": 0.123456}, width=30)
'epoch 1/1 100%, loss 0.1235'
"""

import shutil
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

_FULL = "{desc} {percentage:3.0f}%|{bar:12}| {n}/{total} steps [{elapsed}<{remaining}]"
_SHORTER = "{desc} {percentage:3.0f}% [{elapsed}<{remaining}]", "{desc} {percentage:3.0f}%"
_LINES = 10
_QUIET_SECONDS = 60  # a log file hears from a long fit this often


class _Shared:
    """Stands in for stdout or stderr, so that the live line makes way for what others print."""

    def __init__(self, stream: Any, make_way: Callable[[Any, str], None]) -> None:
        self._stream, self._make_way = stream, make_way

    def write(self, text: str) -> Any:
        self._make_way(self._stream, text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int) -> None:
        from tqdm import tqdm

        self._epochs, self._steps, self._meter = epochs, steps_per_epoch, tqdm.format_meter
        self._began = self._spoke = monotonic()
        self._latest: tuple[int, int, dict[str, float]] | None = None
        self._notebook = hasattr(sys.stdout, "parent_header")  # there, stderr looks like an error
        self._file = sys.stdout if self._notebook else sys.stderr
        self._live = self._notebook or self._file.isatty()
        self._drawn = 0  # the length of the live line on the screen
        self._unfinished: Any = None  # the stream on which somebody has printed half a line
        self._shared = {
            name: _Shared(stream, self._make_way)
            for name in ("stdout", "stderr")
            if self._live and (stream := getattr(sys, name))
            if stream is self._file or stream.isatty()
        }
        vars(sys).update(self._shared)

    def show(self, epoch: int, step: int, logs: dict[str, float]) -> None:
        """`step` steps of `epoch`, which counts from 0, are done."""
        self._latest, quiet = (epoch, step, logs), monotonic() - self._spoke
        if self._live and quiet > 0.1:
            # A terminal cannot redraw a line that has wrapped. A notebook can, at any width.
            self._draw(None if self._notebook else shutil.get_terminal_size().columns - 1)
        elif not self._live:
            tenth = step == self._steps and (epoch + 1) % -(-self._epochs // _LINES) == 0
            if tenth or quiet > _QUIET_SECONDS:
                self._finish_line()

    def close(self) -> None:
        for name, shared in self._shared.items():
            if getattr(sys, name) is shared:  # a fit on another thread may have come since
                setattr(sys, name, shared._stream)
        self._finish_line()

    def _line(self, epoch: int, step: int, logs: dict[str, float], width: int | None) -> str:
        """The fullest line that fits. A number is left out whole, since a cut one would lie."""
        numbers = [f"{name} {x:.4g}" for name, x in logs.items()]
        counts = epoch * self._steps + step, self._epochs * self._steps, monotonic() - self._began
        plain = not self._live or "utf" not in str(self._file.encoding).lower()
        for form in _FULL, *_SHORTER:
            title = f"epoch {epoch + 1}/{self._epochs}"
            parts = [self._meter(*counts, prefix=title, ascii=plain, bar_format=form), *numbers]
            if width is None or len(", ".join(parts)) <= width:
                break
        while width is not None and len(", ".join(parts)) > width and parts:
            parts.pop()
        return ", ".join(parts)

    def _draw(self, width: int | None) -> None:
        assert self._latest
        line, start = self._line(*self._latest, width), "\r" * self._live
        if self._unfinished:
            self._unfinished.flush()
            start = "\n"
        print(start + line.ljust(self._drawn), end="", file=self._file, flush=True)
        self._drawn, self._unfinished, self._spoke = len(line), None, monotonic()

    def _finish_line(self) -> None:
        if self._latest:
            self._draw(None)
            print(file=self._file, flush=True)
        self._latest, self._drawn = None, 0

    def _make_way(self, stream: Any, text: str) -> None:
        if text and self._drawn:
            print(f"\r{' ' * self._drawn}\r", end="", file=self._file, flush=True)
            self._drawn = 0
        if text:
            self._unfinished = None if text.endswith("\n") else stream
