"""Where a seed comes from when none is given: the system, unless one was set for the process.

>>> fresh_seed() != fresh_seed()
True
"""

import random
from numbers import Integral
from typing import Any

_source: random.Random = random.SystemRandom()


def fresh_seed() -> int:
    return _source.getrandbits(51)


def fix_seeds(seed: int) -> None:
    global _source
    _source = random.Random(seed)


def checked_seed(seed: Any) -> int | None:
    if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise ValueError(f"seed must be an integer of at least 0, or None; got {seed!r}")
    return None if seed is None else int(seed)
