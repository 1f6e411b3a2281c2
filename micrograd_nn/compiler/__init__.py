"""Scalar Python to machine code. It reads the graph, and knows no calculus and no networks.

frontend  runs the code on Values, notices when that run is out of date, and lowers it to a
program   which is the one intermediate form; `print` shows it
passes    rewrite it
schedule  lays out its numbers, and turns its operations into steps
llvm      writes and compiles the kernels that those steps call
runtime   runs them

`planner` takes a program through the middle three, `training_plan` does so for gradient descent,
`row_map` runs a program on the rows of arrays, and `cache` keeps recent results.
"""

from .cache import Recent
from .frontend.effect_log import Descend, EffectLog, effect_log
from .frontend.mapper import Mapper
from .frontend.trainer import Trainer, trace_loss, trace_update
from .frontend.vmap import vmap
from .schedule.update import Update
from .training_plan import updater

# All that training needs. Users come in by `jit` and `vmap`.
__all__ = ["Descend", "EffectLog", "Mapper", "Recent", "Trainer", "Update"]
__all__ += ["effect_log", "trace_loss", "trace_update", "updater", "vmap"]
