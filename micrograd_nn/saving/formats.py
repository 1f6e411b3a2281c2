"""Read a saved file of any format version, and give it the entries of the present one.

>>> _in_one_family({"kind": "Dense", "activation": "leaky_relu", "inputs": 2})
{'kind': 'Dense', 'activation': 'mn.leaky_relu'}
"""

import json
import os
from pathlib import Path
from typing import Any

from .records import field

FORMAT, VERSION = "micrograd_nn model", 3
MAX_BYTES = 128 * 2**20
_RENAMED = {"count": "input_dim", "width": "output_dim", "initializer": "embeddings_initializer"}


def read(path: Path) -> Any:
    with path.open("rb") as file:
        too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
        if too_large or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is cut short, damaged or not JSON ({error})") from None
    if not (isinstance(content, dict) and content.get("format") == FORMAT):
        raise ValueError("it is not a model that micrograd_nn saved")
    version = field(content, "version", int)
    if not 1 <= version <= VERSION:
        advice = "; it is newer, so upgrade micrograd_nn" * (version > VERSION)
        raise ValueError(
            f"its format version is {version}, and this release reads 1 to {VERSION}{advice}"
        )
    if version == 1:  # it also saved fewer weights, which `weights.parts` allows for
        content |= {"targets": None, "constants": {}, "trainable": {}}
    if version < 3:
        content = _from_version_2(content)
    for name in "weights", "constants", "modules":
        field(content, name, dict)
    for path in content["modules"]:
        field(content["modules"], path, dict)
    return content


def _from_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """It had three sections in place of "modules", and two families of layers."""
    content, plan = {"shapes": {}, "settings": {}} | content, content.get("architecture")
    settings = field(content, "settings", dict)
    modules = {path: field(settings, path, dict) for path in settings}
    if isinstance(plan, dict) and plan.get("kind") not in ("Neuron", "Layer", "MLP"):
        if plan.get("inputs"):
            modules.setdefault("", {})["inputs"] = plan["inputs"]
        content["architecture"] = _in_one_family(plan)
    for section, name in ("trainable", "trainable"), ("shapes", "inputs"):
        for path, x in field(content, section, dict).items():
            modules.setdefault(path, {})[name] = x
    return content | {"modules": modules}


def _in_one_family(plan: Any) -> dict[str, Any]:
    """The config of the Keras layer that computes what this one did."""
    field(plan, "kind", str)
    config = {_RENAMED.get(name, name): x for name, x in plan.items()}
    if not config.pop("keras", False) and config.get("activation") == "leaky_relu":
        config["activation"] = "mn.leaky_relu"
    if "layers" in config:
        config["layers"] = list(map(_in_one_family, field(config, "layers", list)))
    config.pop("inputs", None)
    return config
