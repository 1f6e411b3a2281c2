"""The manual's sweep, on a cluster of local processes."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "training.md"
CHECK = """
here = [train(seed) for seed in range(8)]
assert [r[0] for r in results] == [r[0] for r in here] and len({r[0] for r in here}) == 8
assert mn.evaluate(best, *mn.datasets.beans(), loss="mse") < 0.05
"""


def test_a_sweep_over_seeds_gives_what_one_process_does(tmp_path):
    (code,) = re.findall(r"```py\n(from distributed.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    code = code.replace("Client(", "Client(host='127.0.0.1', dashboard_address=None, ")
    script = 'import micrograd_nn as mn\nif __name__ == "__main__":\n'
    (tmp_path / "sweep.py").write_text(script + textwrap.indent(code + CHECK, "    "))
    done = subprocess.run([sys.executable, tmp_path / "sweep.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
