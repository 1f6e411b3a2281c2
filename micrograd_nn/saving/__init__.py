"""One JSON file for a model. Reading it runs no code, and writing it never leaves half a file.

Its entries come from `blueprints` (the shape), `state` (weights), `options` (settings),
`constants` (plain data) and `resuming` (the optimizer). Each checks what it reads with `records`,
once `formats` has brought an older file up to date.

>>> import tempfile
>>> from micrograd_nn import MLP
>>> with tempfile.TemporaryDirectory() as folder:
...     save(MLP(2, [3, 1]), f"{folder}/model.json")
...     load(f"{folder}/model.json")
MLP(2, [3, 1], activation='relu')
"""

import json
import os
import shutil
from collections import deque
from copy import deepcopy
from itertools import starmap
from operator import call
from pathlib import Path
from typing import Any

from .. import columns, module
from ..training.sequential import Sequential
from . import blueprints, constants, options, resuming, state
from .formats import FORMAT, MAX_BYTES, VERSION, read
from .records import field, names

AnyPath = str | os.PathLike[str]


def save(model: Any, path: AnyPath) -> None:
    """Write a Module's architecture, exact weights and plain data to a JSON file.

    A compiled Sequential also keeps its loss, metrics and optimizer state. Code is never
    saved: a Module or activation of your own is read back with `load(path, into=...)`.
    """
    if not module.is_model(model):
        raise TypeError(f"save needs a Module and then a path, got {model!r:.60}")
    weights = state.numbers(state.parts(model))
    content = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": _architecture(model, weights),
        "columns": columns.fitted(model).X,
        "targets": columns.fitted(model).y,
        "weights": weights,
        "constants": constants.saved(model),
        "trainable": options.flags(model),
        "shapes": options.shapes(model),
        "settings": options.settings(model),
        "training": resuming.saved(model),
    }
    data = (_text(content) + "\n").encode()
    if len(data) > MAX_BYTES:
        raise ValueError(f"this model needs {len(data):,} bytes; the limit is {MAX_BYTES:,}")
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {target.parent} does not exist")
    if target.exists():
        # A rename asks only the folder's leave, and an administrator's access() is always yes.
        if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise PermissionError(f"cannot save {path}: the file is read-only")
        if not target.is_file():
            raise FileExistsError(f"cannot save {path}: it is a folder or a device, not a file")
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _architecture(model: Any, weights: dict[str, Any]) -> Any:
    """The blueprint, if it gives this very model back. Edited layers or tied weights may not."""
    plan = blueprints.blueprint(model)
    try:
        twin = blueprints.rebuild(plan, _count(weights))
        state.changes(state.parts(twin), weights)
        options.setting_changes(twin, options.settings(model))
    except ValueError:
        return None
    return plan if len(module.weights(twin)) == len(module.weights(model)) else None


def _count(weights: dict[str, Any]) -> int:
    return sum(len(x) if isinstance(x, list) else 1 for x in weights.values())


def _text(x: Any, indent: str = "") -> str:
    """JSON with a line for each entry, not for each number."""
    if not (isinstance(x, dict) and x):
        return json.dumps(x, allow_nan=False)
    lines = (f"{indent}  {json.dumps(key)}: {_text(x[key], indent + '  ')}" for key in x)
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def load(path: AnyPath, into: Any = None) -> Any:
    """The model that `save` wrote. With `into`, fill that Module, of the same shape, instead.

    A damaged or mismatched file raises ValueError and leaves `into` as it was.
    """
    if not (into is None or module.is_model(into)):
        raise TypeError(f"into must be an instance of a Module, got {into!r:.60}")
    try:
        content = read(Path(path).expanduser())
        plan, limit = field(content, "architecture", dict, None), _count(content["weights"])
        if into is None and plan is None:
            raise ValueError(
                "it was saved from a model with code or a shape of its own. "
                "Make that model again, and call load(path, into=model)"
            )
        if into is not None and any(options.waiting(into, content["shapes"])):
            _fill(deepcopy(into), content)  # so that a mismatch shows before any layer is built
        return _fill(blueprints.rebuild(plan, limit) if into is None else into, content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _fill(model: Any, content: dict[str, Any]) -> Any:
    """Check every entry against the model, and only then change it."""
    weights = content["weights"]
    for layer, shape in options.waiting(model, content["shapes"]):
        blueprints.connect(layer, shape, _count(weights))
    found = state.parts(model, content["version"])
    if content["version"] == 1 and "parameters()" not in weights:
        found.pop("parameters()", None)  # those in helper objects were not saved
    changes = [
        *state.changes(found, weights),
        *constants.changes(model, content["constants"]),
        *options.flag_changes(model, content["trainable"]),
        *options.setting_changes(model, content["settings"]),
    ]
    fitted = columns.Names(names(content), names(content, "targets"))
    training, resume = field(content, "training", dict, None), None
    if training and isinstance(model, Sequential):
        resume = resuming.resumption(model, training)
    deque(starmap(call, changes), maxlen=0)
    columns.remember(model, fitted)
    if resume:
        resume()
    return model
