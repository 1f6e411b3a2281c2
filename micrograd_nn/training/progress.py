"""Show how a fit is going: one live line for a person, or about ten lines for a log file.

>>> Progress(epochs=1, steps_per_epoch=4)._line(0, 4, {"loss": 0.123456}, width=30)
'epoch 1/1 100%, loss 0.1235'
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_FULL = "{desc} {percentage:3.0f}%|{bar:12}| {n}/{total} steps [{elapsed}<{remaining}]"
_SHORT = "{desc} {percentage:3.0f}%"
_LINES = 10
_QUIET_SECONDS = 60  # a log file hears from a long fit this often


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int) -> None:
        self._epochs, self._steps = epochs, steps_per_epoch
        self._began = self._spoke = monotonic()
        self._latest: tuple[int, int, dict[str, float]] | None = None
        self._notebook = hasattr(sys.stdout, "parent_header")  # there, stderr looks like an error
        self._file = sys.stdout if self._notebook else sys.stderr
        self._live = self._notebook or self._file.isatty()
        self._drawn = ""  # the live line on the screen

    def show(self, epoch: int, step: int, logs: dict[str, float]) -> None:
        """`step` steps of `epoch`, which counts from 0, are done."""
        self._latest, quiet = (epoch, step, logs), monotonic() - self._spoke
        tenth = step == self._steps and (epoch + 1) % -(-self._epochs // _LINES) == 0
        if self._live and quiet > 0.1:
            # A terminal cannot redraw a line that has wrapped. A notebook can, at any width.
            self._draw(None if self._notebook else shutil.get_terminal_size().columns - 1, end="")
        elif not self._live and (tenth or quiet > _QUIET_SECONDS):
            self.finish_line()

    def finish_line(self) -> None:
        self._draw(None, end="\n")
        self._latest, self._drawn = None, ""

    @contextmanager
    def making_way(self) -> Iterator[None]:
        """Meanwhile the live line is erased, so that what others print has a line of its own."""
        line, self._drawn = self._drawn, ""
        if line:
            self._file.write(f"\r{' ' * len(line)}\r")
        yield
        # A notebook holds output back for longer than we take to draw again, so it needs no help.
        if line and not self._notebook:
            print(line, end="", file=self._file, flush=True)
            self._drawn = line

    def _draw(self, width: int | None, end: str) -> None:
        if self._latest:
            line = self._line(*self._latest, width)
            print("\r" * self._live + line.ljust(len(self._drawn)), end=end, file=self._file)
            self._file.flush()
            self._drawn, self._spoke = line * self._live, monotonic()

    def _line(self, epoch: int, step: int, logs: dict[str, float], width: int | None) -> str:
        """The fullest line that fits. A number is left out whole, since a cut one would lie."""
        from tqdm import tqdm

        counts = epoch * self._steps + step, self._epochs * self._steps, monotonic() - self._began
        plain = not self._live or "utf" not in str(self._file.encoding).lower()
        title = f"epoch {epoch + 1}/{self._epochs}"
        numbers = [f"{name} {x:.4g}" for name, x in logs.items()]
        full, short = (
            tqdm.format_meter(*counts, prefix=title, ascii=plain, bar_format=form)
            for form in (_FULL, _SHORT)
        )
        choices = [[full, *numbers], *([short, *numbers[:n]] for n in range(len(numbers), -1, -1))]
        return next((x for x in map(", ".join, choices) if not width or len(x) <= width), "")
