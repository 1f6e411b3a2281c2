"""Scalar Python to machine code. It reads the graph, and knows no calculus and no networks.

frontend  runs the code on Values, notices when that run is out of date, and lowers it to a
program   which is the one intermediate form; `print` shows it
passes    rewrite it
schedule  lays out its numbers, and turns its operations into steps
llvm      writes and compiles the kernels that those steps call
runtime   runs them

Every way in ends in one plan: a prologue, loops over rows, an epilogue and an update. `jit` runs
its plan once, `predict` has only a `row_pass`, and a `training_plan` repeats its loop and update.
"""

from .cache import Recent
from .frontend.effect_log import Descent, EffectLog, effect_log
from .frontend.mapper import Mapper
from .frontend.trainer import Trainer, trace_loss, trace_update
from .frontend.vmap import vmap
from .schedule.update import Update

# All that training needs. Users come in by `jit` and `vmap`.
__all__ = ["Descent", "EffectLog", "Mapper", "Recent", "Trainer", "Update"]
__all__ += ["effect_log", "trace_loss", "trace_update", "vmap"]
