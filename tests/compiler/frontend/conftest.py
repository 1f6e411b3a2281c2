from unittest.mock import Mock

import pytest

from micrograd_nn.compiler.frontend import specialization


@pytest.fixture
def traces(monkeypatch):
    """Every trace that `jit` begins from here on."""
    monkeypatch.setattr(specialization, "trace", spy := Mock(wraps=specialization.trace))
    return spy.call_args_list
