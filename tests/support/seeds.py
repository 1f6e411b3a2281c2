import random

import numpy as np
import pytest

from micrograd_nn.training import randomness


@pytest.fixture(autouse=True)
def global_seeds(monkeypatch):
    """Seed the process for one test, and let no seed that the test sets outlive it."""
    monkeypatch.setattr(randomness, "_source", random.Random(0))
    states = random.getstate(), np.random.get_state()
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])
