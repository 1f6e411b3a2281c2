"""No cliffs: tracing and compiling are paid for out of the time that they save.

>>> budget = Budget()
>>> budget.spend(ALLOWANCE + 1)
>>> budget.allows()
False
>>> budget.save(2.0)
>>> budget.allows()
True
"""

ALLOWANCE = 0.5  # seconds that may be spent before any have been saved
_SHARE = 0.5  # of the time in Python, which may go into trying to leave it
_PATIENCE = 50  # calls


class Budget:
    def __init__(self) -> None:
        self._balance = 0.0
        self._traces = self._reused = 0
        self._failures = self._wait = 0
        self._streak = 0  # by how many the calls in Python outnumber the others, of late

    def allows(self, compiling: bool = False) -> bool:
        """Whether to trace now, or to compile what has been traced."""
        return self._wait <= 0 and self._balance + ALLOWANCE * (1 + compiling) > 0

    def spend(self, seconds: float) -> None:
        self._balance -= seconds

    def traced(self, succeeded: bool) -> None:
        """What failed to compile is tried again, ever more rarely."""
        self._traces += 1
        self._failures = 0 if succeeded else self._failures + 1
        self._wait = 2**self._failures - 1

    def save(self, seconds: float, calls: int = 1, is_first: bool = False) -> None:
        """Machine code has run in place of Python."""
        self._balance += seconds
        self._reused += is_first
        self._streak = max(self._streak - calls, 0)

    def interpreted(self, seconds: float) -> bool:
        """A call has run as Python. The result is whether that has become the rule."""
        self._balance += seconds * _SHARE * (1 + self._reused) / max(self._traces, 1 + self._reused)
        self._wait -= 1
        self._streak += 1
        return self._streak > _PATIENCE
