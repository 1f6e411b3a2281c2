"""One JSON file for a model. Reading it runs no code, and writing it never leaves half a file.

Its entries come from `architecture`, `modules` (settings), `weights`, `constants` (plain data) and
`resuming` (the optimizer). Each checks what it reads with `records`, once `formats` has brought an
older file up to date. Layers are known only by their `get_config` and `from_config`.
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

from .. import columns, functions, module
from ..activation import activation_name
from ..arguments import MAX_WEIGHTS
from ..core.tracebacks import filtered
from ..training.shapes import Shaped, is_stack
from . import architecture, constants, modules, resuming, weights
from .formats import FORMAT, MAX_BYTES, VERSION, read
from .records import field, names

AnyPath = str | os.PathLike[str]


@filtered
def save(model: module.Module, path: AnyPath) -> None:
    """Write a Module's architecture, exact weights and plain data to the JSON file at `path`.

    A compiled Sequential also keeps its loss, metrics and optimizer state. Code is never
    saved: a Module or activation of your own is read back with `load(path, into=...)`.

    >>> from micrograd_nn import MLP
    >>> save(MLP(2, [3, 1]), "model.json")  # doctest: +SKIP
    """
    if not module.is_model(model):
        raise TypeError(f"save needs a Module and then a path, got {model!r:.60}")
    content = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": architecture.described(model),
        "columns": columns.fitted(model).X,
        "targets": columns.fitted(model).y,
        "modules": modules.saved(model),
        "weights": weights.numbers(weights.parts(model, VERSION)),
        "constants": constants.saved(model),
        "training": resuming.saved(model),
    }
    if not _can_be_rebuilt(model, content):
        content["architecture"] = None
    data = (_text(content) + "\n").encode()
    if len(data) > MAX_BYTES:
        raise ValueError(f"this model needs {len(data):,} bytes; the limit is {MAX_BYTES:,}")
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {target.parent} does not exist")
    if target.exists():
        # A rename needs only the folder's permission, and access() is always true for root.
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


def _can_be_rebuilt(model: Any, content: dict[str, Any]) -> bool:
    """Edited layers, tied weights and the user's code do not come back from a description."""
    try:
        twin = _rebuilt(content | {"training": None})
    except ValueError:
        return False
    return len(module.weights(twin)) == len(module.weights(model))


def _text(x: Any, indent: str = "") -> str:
    """JSON with a line for each entry, not for each number."""
    if not (isinstance(x, dict) and x):
        return json.dumps(x, allow_nan=False)
    lines = (f"{indent}  {json.dumps(key)}: {_text(x[key], indent + '  ')}" for key in x)
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


@filtered
def load(path: AnyPath, into: module.Module | None = None) -> Any:
    """The model that `save` wrote. With `into`, fill and return that Module, of the same shape.

    A damaged or mismatched file raises ValueError and leaves `into` as it was.

    >>> import tempfile
    >>> from micrograd_nn import MLP
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(MLP(2, [3, 1]), f"{folder}/model.json")
    ...     load(f"{folder}/model.json")
    MLP(2, [3, 1], activation='relu')
    """
    if not (into is None or module.is_model(into)):
        raise TypeError(f"into must be an instance of a Module, got {into!r:.60}")
    try:
        content = read(Path(path).expanduser())
        if into is None:
            return _rebuilt(content)
        if any(modules.unbuilt(into, content["modules"])) or _with_other_slope(into, content):
            _fill(deepcopy(into), content)  # so that a mismatch shows before any layer changes
        return _fill(into, content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _count(content: Any) -> int:
    return sum(len(x) if isinstance(x, list) else 1 for x in content["weights"].values())


def _rebuilt(content: Any) -> Any:
    if (plan := field(content, "architecture", dict, None)) is None:
        raise ValueError(
            "it was saved from a model with code or a shape of its own. "
            "Make that model again, and call load(path, into=model)"
        )
    # In format 2, an Embedding could be saved before it had weights.
    waits = content["version"] == 2 and "inputs" not in content["modules"].get("", ())
    limit = MAX_WEIGHTS if waits and "inputs" not in plan else _count(content)
    if not module.is_model(model := architecture.rebuild(plan, limit)):
        raise ValueError("its architecture is no model")
    return _fill(model, content)


def _with_other_slope(model: Any, content: Any) -> list[Any]:
    """The layers with Keras's leaky relu whose weights were trained with our slope of 0.01."""
    return [
        part
        for path, part in modules.by_path(model).items()
        if isinstance(part, Shaped)
        and activation_name(getattr(part, "activation", "")) == "leaky_relu"
        and content["weights"].get(f"{path}.neurons.0.activation".lstrip(".")) == "leaky_relu"
    ]


def _fill(model: Any, content: Any) -> Any:
    """Build what waits for a shape, check every entry against the model, and then assign."""
    saved = content["weights"]
    for layer, shape in modules.unbuilt(model, content["modules"]):
        # The room to spare is for tied layers, and lets a mismatch be named by its widths below.
        architecture.check_size(layer._plan(shape)[1], 2 * _count(content) + 100_000)
        layer._connect(shape)
    for part in _with_other_slope(model, content):
        part.activation = functions.leaky_relu
    found = weights.parts(model, content["version"])
    if content["version"] == 1 and "parameters()" not in saved:
        found.pop("parameters()", None)  # those in helper objects were not saved
    for path, part in modules.by_path(model).items() if content["version"] == 2 else ():
        table = f"{path}.table.".lstrip(".")
        if hasattr(part, "embeddings_initializer") and f"{table}0" not in saved:  # it had none yet
            found = {key: x for key, x in found.items() if not key.startswith(table)}
    changes = [
        *weights.changes(found, saved),
        *constants.changes(model, content["constants"]),
        *modules.changes(model, content["modules"]),
    ]
    fitted = columns.Names(names(content), names(content, "targets"))
    if (training := field(content, "training", dict, None)) and is_stack(model):
        changes += resuming.changes(model, training)
    deque(starmap(call, changes), maxlen=0)
    columns.remember(model, fitted)
    return model
