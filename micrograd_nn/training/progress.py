"""Show how a fit is going: one live bar for a person, or about ten lines for a log file.

>>> _describe({"loss": 0.123456})
'loss 0.1235'
"""

import sys
from time import monotonic
from typing import Any

_FORMAT = "{desc} {percentage:3.0f}%|{bar:12}| {n}/{total} steps [{elapsed}<{remaining}]{postfix}"
_LINES = 10
_QUIET_SECONDS = 60  # a log file hears from a long fit this often


def _describe(logs: dict[str, float]) -> str:
    return ", ".join(f"{name} {x:.4g}" for name, x in logs.items())


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int) -> None:
        from tqdm import tqdm

        self._epochs, self._steps, self._meter = epochs, steps_per_epoch, tqdm.format_meter
        self._began = self._spoke = monotonic()
        self._latest: tuple[int, int, dict[str, float]] | None = None  # not yet shown
        notebook = hasattr(sys.stdout, "parent_header")  # there, stderr looks like an error
        self._file = sys.stdout if notebook else sys.stderr
        self._bar: Any = None
        if notebook or self._file.isatty():
            total = epochs * steps_per_epoch
            self._bar = tqdm(total=total, file=self._file, bar_format=_FORMAT, dynamic_ncols=True)

    def show(self, epoch: int, step: int, logs: dict[str, float]) -> None:
        """`step` steps of `epoch`, which counts from 0, are done."""
        self._latest = epoch, step, logs
        if self._bar is not None:
            due = monotonic() - self._spoke > 0.1
        else:
            due = step == self._steps and (epoch + 1) % -(-self._epochs // _LINES) == 0
            due = due or monotonic() - self._spoke > _QUIET_SECONDS
        if due:
            self._speak()

    def _speak(self) -> None:
        if not self._latest:
            return
        (epoch, step, logs), self._latest, self._spoke = self._latest, None, monotonic()
        done, title = epoch * self._steps + step, f"epoch {epoch + 1}/{self._epochs}"
        if self._bar is not None:
            self._bar.n, self._bar.desc = done, title
            self._bar.set_postfix_str(_describe(logs))
        else:
            style: Any = {"prefix": title, "postfix": _describe(logs), "bar_format": _FORMAT}
            total, elapsed = self._epochs * self._steps, self._spoke - self._began
            print(
                self._meter(done, total, elapsed, ascii=True, **style), file=self._file, flush=True
            )

    def close(self) -> None:
        self._speak()
        if self._bar is not None:
            self._bar.close()
