"""Note where a random generator stands, and put it back there, whichever library it is from.

>>> generator = random.Random(0)
>>> before, first = state(generator), generator.random()
>>> rewind(generator, before)
>>> generator.random() == first
True
"""

import random
from typing import Any

import numpy as np


def is_generator(item: Any) -> bool:
    return isinstance(item, (random.Random, np.random.Generator, np.random.RandomState))


def state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return (getattr(generator, "getstate", None) or generator.get_state)()


def rewind(generator: Any, before: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = before
    else:
        (getattr(generator, "setstate", None) or generator.set_state)(before)
