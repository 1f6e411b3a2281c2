"""What all optimizers share: settings, clipping and decay around one weight's step."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np

from .. import ops
from ..compiler import Descent, EffectLog, Recent, Update, effect_log, trace_update
from ..engine import Value
from ..graph import view
from .config import bounded
from .data import Table
from .optimizer_state import OptimizerState
from .traced import ever

_CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")
_SHARES = ("momentum", "beta_1", "beta_2", "rho")
_updates: Recent[Update] = Recent(32)


class Optimizer:
    """An update rule for one weight, and its state. For your own, subclass it and write `descend`.

    weight_decay: first shrinks each weight by `learning_rate * weight_decay` of itself.
    clipvalue, clipnorm, global_clipnorm: a limit on each gradient, on the norm of each kernel's
        or bias's gradients, or on the norm of them all.

    >>> class Halving(Optimizer):
    ...     def descend(self, w, g, averages, clocks):
    ...         return w - g / 2, [], []
    >>> w = Value(3.0)
    >>> w.backward()
    >>> Halving().step([w])
    >>> w.data
    2.5
    """

    weight_decay: float
    setting_names: tuple[str, ...] = ()  # numbers of its own, which change with no new compiling
    flag_names: tuple[str, ...] = ()
    average_count = clock_count = 0
    _guarded = ()  # no model's output depends on its optimizer

    def __init__(
        self,
        learning_rate: float = 0.01,
        *,
        weight_decay: float | None = 0,
        clipvalue: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
        **unknown: Any,
    ) -> None:
        kind = type(self).__name__
        if isinstance(learning_rate, Iterable) and not isinstance(learning_rate, (str, np.ndarray)):
            raise TypeError(
                f"{kind} takes the learning rate first, and no parameters: write "
                f"optimizer = {kind}(0.1), and after backward(), optimizer.step(model.parameters())"
            )
        for name in unknown:
            hint = "; write learning_rate" * (name == "lr")
            raise TypeError(f"{kind} does not support the argument {name!r}{hint}")
        if tape := effect_log():
            tape.adopt(self)
            vars(self)["learning_rate"] = 0.0  # so that the next line may assign a traced number
        self.learning_rate, self.weight_decay = learning_rate, weight_decay or 0.0
        if ever(learning_rate == 0):  # a schedule may reach 0, but starting there is a slip
            raise ValueError("learning_rate must be above 0, got 0")
        self.clipvalue, self.clipnorm, self.global_clipnorm = clipvalue, clipnorm, global_clipnorm
        self._states: dict[tuple[Value, ...], OptimizerState] = {}

    @property
    def learning_rate(self) -> Any:
        """The size of a step. A jitted function reads and assigns it like any other state."""
        learning_rate = vars(self)["learning_rate"]
        tape = effect_log() if type(learning_rate) is float else None
        return tape.load(self, "learning_rate") if tape else learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float) -> None:
        vars(self)["learning_rate"] = learning_rate

    def __setattr__(self, name: str, x: Any) -> None:
        if name == "learning_rate" and name in vars(self) and (tape := effect_log()):
            tape.expect(x >= 0)  # or else Python refuses it
            tape.store(self, name, x * 1.0)
            return
        if name in self.flag_names:
            if x not in (True, False):
                raise ValueError(f"{name} must be True or False, got {x!r:.60}")
            x = bool(x)
        elif name in self._names() and not (name in _CLIPS and x is None):
            x = bounded(x, name, 1.0 if name in _SHARES else math.inf)
            others = [other for other in _CLIPS if other != name and getattr(self, other, None)]
            if name in _CLIPS and (others or not x):
                raise ValueError(f"{name} must be above 0, and the only one of {_CLIPS} in use")
        elif name == "lr" or (self._is_built_in() and name[0] != "_" and name not in _CLIPS):
            names = ", ".join([*self._names(), *self.flag_names])
            raise AttributeError(f"{name} is no setting here; there are {names}")
        super().__setattr__(name, x)

    def _names(self) -> tuple[str, ...]:
        return "learning_rate", *self.setting_names, "weight_decay", *_CLIPS

    def _is_built_in(self) -> bool:
        return type(self).__module__ == f"{__package__}.optimizers"

    def settings(self) -> dict[str, float]:
        """The numbers that may change between steps, by name. One that is not in use is 0."""
        others = {name: getattr(self, name) or 0.0 for name in self._names()[1:]}
        return {"learning_rate": self.learning_rate} | others

    def signature(self) -> tuple[Any, ...] | None:
        """All else that the code of an update depends on, or None if a subclass may read more."""
        used = [x != 0 for name, x in self.settings().items() if name != "learning_rate"]
        flags = [getattr(self, name) for name in self.flag_names]
        return (type(self), *used, *flags) if self._is_built_in() else None

    def state_for(self, parameters: Iterable[Value]) -> OptimizerState:
        """The optimizer state for exactly these parameters."""
        key = tuple(parameters)
        if (found := self._states.get(key)) is None:
            averages = np.zeros((self.average_count, len(key)))
            found = self._states[key] = OptimizerState(averages, [1.0] * self.clock_count)
        return found

    def averages_used(self) -> int:
        """How many running averages the present settings need."""
        return self.average_count

    def descend(self, w: Any, g: Any, averages: Any, clocks: Any) -> tuple[Any, Any, Any]:
        """One weight's step, given its gradient: the new weight, averages and clocks.

        `averages` are `average_count` numbers of this weight's own, which start at 0. `clocks`
        are `clock_count` numbers that all weights share, which start at 1.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a descend method")

    def update(
        self, g: Any, w: Any, averages: Any, clocks: Any, settings: Any, squares: Any = None
    ) -> tuple[list[Any], list[Any]]:
        """Clip, decay and descend. `squares` is the squared norm that clipping looks at."""
        own, maths = self, cast(Any, np)
        if isinstance(settings["learning_rate"], Value):  # traced; a setting of 0 stays plain
            own, maths = copy(self), ops
            used = (name for name in settings if name == "learning_rate" or getattr(self, name))
            vars(own).update({name: settings[name] for name in used})
        if self.clipvalue:
            g = maths.minimum(maths.maximum(g, -settings["clipvalue"]), settings["clipvalue"])
        elif self.clipnorm or self.global_clipnorm:
            limit = settings["clipnorm" if self.clipnorm else "global_clipnorm"]
            g = g * (limit / maths.maximum(maths.sqrt(squares), limit))
        if self.weight_decay:
            w = w - w * (own.weight_decay * own.learning_rate)
        before = dict(vars(own))
        result = own.descend(w, g, list(averages[: self.averages_used()]), list(clocks))
        if not self._is_built_in():
            self._check(result, [k for k, x in vars(own).items() if before.get(k) is not x])
        return [result[0], *result[1]], list(result[2])

    def _check(self, result: Any, changed: list[str]) -> None:
        counts = self.averages_used(), self.clock_count
        if changed:
            raise ValueError(
                f"descend runs once for each weight, so it cannot assign {changed[0]}; "
                "keep such state in the averages or the clocks"
            )
        if not (isinstance(result, tuple) and tuple(map(len, result[1:])) == counts):
            raise TypeError(
                f"descend must return (w, averages, clocks), with lists of {counts[0]} and "
                f"{counts[1]}; got {result!r:.80}"
            )

    def propose(
        self, parameters: Sequence[Value], gradients: Table, groups: Any = None
    ) -> tuple[Any, list[float]]:
        """The arguments for `OptimizerState.commit` that would take one step.

        `groups` numbers the parameters so that those of one kernel or bias are alike.
        """
        state, weights = self.state_for(parameters), np.array(list(map(view.data, parameters)))
        squares = self._squares([gradients], groups)
        return self._next(weights, gradients, state.averages, state.clocks, squares)

    def _squares(self, gradients: Sequence[Any], groups: Any = None) -> Any:
        """The squared norm that clipping looks at, for the gradients in these arrays."""
        if self.global_clipnorm:
            return sum(g @ g for g in gradients)
        if self.clipnorm and groups is None:
            raise ValueError("clipnorm needs the model's layers; with step(), use global_clipnorm")
        return np.bincount(groups, gradients[0] ** 2)[groups] if self.clipnorm else 0.0

    def _next(
        self, weights: Any, gradients: Any, averages: Any, clocks: Any, squares: Any
    ) -> tuple[Any, list[Any]]:
        """`update` for many weights, on arrays of numbers or of Values."""
        settings = self.settings()
        if self._is_built_in():
            return self.update(gradients, weights, averages, clocks, settings, squares)
        squares = np.zeros(len(weights)) + squares
        each = zip(*(x.tolist() for x in (gradients, weights, squares, *averages)), strict=True)
        steps = [self.update(g, w, own, clocks, settings, s) for g, w, s, *own in each]
        return np.array([moved for moved, _ in steps]).T, steps[0][1]

    def step(self, parameters: Iterable[Any] | None = None) -> None:
        """Move each Value, or each in an array, against its `.grad`. Then call `zero_grad`."""
        if not isinstance(parameters, Iterable):
            raise TypeError("step needs the Values to move: optimizer.step(model.parameters())")
        items: list[Any] = list(parameters)
        if any(issubclass(kind, np.ndarray) for kind in set(map(type, items))):  # as in [W, b]
            items = [x for item in items for x in np.ravel(np.asarray(item))]
        if not (unique := tuple(dict.fromkeys(items))):
            return
        if tape := effect_log():
            tape.build_in(self, [*self._names()[1:], *self.flag_names])
            state = self.state_for(unique)
            if tape.is_local(self) or any(map(tape.is_local, unique)):  # each call starts afresh
                tape.adopt(state)
            elif self._is_built_in() and not self.clipnorm:
                groups = [0] * len(unique) if self.global_clipnorm else []
                _, *settings = self.settings().values()
                descent = Descent(partial(copy(self).traced, groups), state, settings)
                if tape.postpone(unique, self.learning_rate, descent):
                    return
            blocks = tape.arrays_of(unique)
            with tape.unwatched() if self._is_built_in() else nullcontext():
                moved = self._traced_step(tape, state, blocks)
            for block, numbers in zip(blocks, moved, strict=True):
                block.data = numbers
        else:
            gradients = np.array([p.grad for p in unique], float)
            self.state_for(unique).commit(unique, *self.propose(unique, gradients))

    def traced(self, groups: Sequence[int], keeps_gradients: bool = False) -> Update:
        """The step for one weight, for the compiler. Its shared numbers are clocks and settings."""
        signature, settings = self.signature(), self.settings()
        averages, clocks = self.averages_used(), self.clock_count
        columns = averages + keeps_gradients  # callbacks read the gradient, which updating clears

        def body(inputs: list[Value]) -> list[Any]:
            g, w, *rest = inputs
            squares = rest.pop() if groups else None
            given = dict(zip(settings, rest[columns + clocks :], strict=True))
            moved, ticks = self.update(
                g, w, rest[:averages], rest[columns:][:clocks], given, squares
            )
            return [*moved, *[g] * keeps_gradients, *ticks]

        key = signature, keeps_gradients, tuple(groups)
        update = _updates.get(key) or trace_update(body, columns, clocks + len(settings), groups)
        return _updates.put(key, update) if signature else update

    def _traced_step(self, tape: EffectLog, state: OptimizerState, blocks: list[Any]) -> list[Any]:
        """The new weights of each array. The optimizer state goes through the effect log."""
        used, gradients = self.averages_used(), [block.grad for block in blocks]
        averages = tape.load(state, "averages") if used else []
        clocks = np.asarray(tape.load(state, "clocks")).tolist() if self.clock_count else []
        squares, stop, found = self._squares(gradients), 0, []
        for block, gradient in zip(blocks, gradients, strict=True):
            start, stop = stop, stop + len(block)
            own = [row[start:stop] for row in averages]
            rows, ticks = self._next(block.data, gradient, own, clocks, squares)
            found.append([*rows, *own[used:]])
        moved, *new = zip(*found, strict=True)
        if used:
            tape.store(state, "averages", np.concatenate([*chain(*new)]).reshape(len(new), -1))
        if self.clock_count:
            tape.store(state, "clocks", ticks)
        return list(moved)

    def __repr__(self) -> str:
        usual = vars(type(self)()) if self._is_built_in() else {}
        names = [*self._names()[1:], *self.flag_names]
        chosen = [x for x in names if (getattr(self, x) or 0) != (usual.get(x) or 0)]
        shown = (f"{name}={getattr(self, name)}" for name in ["learning_rate", *chosen])
        return f"{type(self).__name__}({', '.join(shown)})"
