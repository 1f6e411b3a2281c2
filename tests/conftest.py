import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from micrograd_nn.compiler.llvm import machine

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(params=["native", 2, 8])
def host(request, monkeypatch):
    """This processor, and then code for other vector widths in its baseline instructions."""
    if request.param != "native":
        other = machine.Host("generic", "", request.param, 4 if request.param == 8 else 3)
        machine.host()
        monkeypatch.setattr(machine, "host", lambda: other)
