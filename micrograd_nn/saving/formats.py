"""Read a saved file of any format version, and give it the entries of the present one.

>>> _upgraded({"version": 1, "architecture": {"inputs": 2}})["shapes"]
{'': 2}
"""

import json
import os
from pathlib import Path
from typing import Any

from .records import field

FORMAT, VERSION = "micrograd_nn model", 2
MAX_BYTES = 128 * 2**20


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
    content = _upgraded(content)
    for name in "weights", "constants", "trainable", "settings", "shapes":
        field(content, name, dict)
    return content


def _upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 also saved fewer weights, which `state.parts` allows for."""
    content = {"shapes": {}, "settings": {}} | content
    if content["version"] == 1:
        content |= {"targets": None, "constants": {}, "trainable": {}}
        if inputs := (field(content, "architecture", dict, None) or {}).get("inputs"):
            content["shapes"] = {"": inputs}
    return content
