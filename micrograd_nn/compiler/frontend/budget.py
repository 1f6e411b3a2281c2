"""No cliffs: tracing and compiling are paid for out of the time that they save.

>>> budget = Budget()
>>> budget.traced(ALLOWANCE + 1, succeeded=True)
>>> _ = budget.interpreted(0.5)
>>> budget.allows()
False
>>> budget.save(2.0)
>>> budget.allows()
True
"""

from collections import defaultdict

ALLOWANCE = 0.5  # seconds that may be spent before any have been saved
_DEPOSIT = 0.2  # of a slow trace's time, which a signature must first have cost in Python
_PATIENCE = 50  # calls
_MOST_SIGNATURES = 1000


class Budget:
    """All the calls together may take twice what they would in Python, plus the allowance."""

    def __init__(self) -> None:
        self.signature = 0  # the hash of the latest one that had no machine code
        self._balance = self._last_trace = 0.0
        self._lost: dict[int, float] = defaultdict(float)  # seconds in Python, by signature
        self._traces = self._reused = 0
        self._failures = self._wait = 0
        self._streak = 0  # by how many the calls in Python outnumber the others, of late

    def allows(self) -> bool:
        """Whether to trace now. If traces are slow, a rare signature is not worth one."""
        is_rare = (
            self._last_trace > ALLOWANCE
            and self._lost[self.signature] < _DEPOSIT * self._last_trace
        )
        return self._wait <= 0 and self._balance + ALLOWANCE > 0 and not is_rare

    def traced(self, seconds: float, succeeded: bool) -> None:
        """What failed to compile is tried again, ever more rarely."""
        self._balance, self._last_trace = self._balance - seconds, seconds
        self._traces += 1
        self._failures = 0 if succeeded else self._failures + 1
        self._wait = 2**self._failures - 1

    def save(self, seconds: float, calls: int = 1, is_first: bool = False) -> None:
        """Machine code has run in place of Python, which earns both shares of that time."""
        self._balance += 2 * seconds
        self._reused += is_first
        self._streak = max(self._streak - calls, 0)

    def interpreted(self, seconds: float) -> bool:
        """A call has run as Python. The result is whether that has become the rule.

        It earns less, the more traces have never been used again.
        """
        self._balance += seconds * min((1 + self._reused) / max(self._traces, 1), 1)
        if len(self._lost) > _MOST_SIGNATURES:
            self._lost.clear()
        self._lost[self.signature] += seconds
        self._wait -= 1
        self._streak += 1
        return self._streak > _PATIENCE
