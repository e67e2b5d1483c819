"""Weights in several safetensors files. NAME.safetensors.index.json says which file has each tensor."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from dslc.base.errors import ScriptError
from dslc.io import hub
from dslc.io.access import failing_as, find
from dslc.io.parts import json_fault, quoted, require_room_for_text

_WEIGHTS, _INDEX = ".safetensors", ".index.json"


def is_index(name: str) -> bool:
    return name.endswith(_WEIGHTS + _INDEX)


def resolved(
    name: str, options: Mapping[str, Any], fallback_folder: Path | None, may_download: bool
) -> tuple[str, Mapping[str, Any]]:
    """What to read and how: the index, if it stands in for the file that is named. Its shards then lie beside it."""
    if str(options.get("format") or Path(name).suffix[1:]).lower() != "safetensors":
        return name, options
    with failing_as(f"cannot read {name}"):
        try:
            path = find(name, fallback_folder, may_download)
        except ScriptError as absent:
            if not name.endswith(_WEIGHTS):
                raise
            name, options = name + _INDEX, {**options, "format": "safetensors"}
            try:
                path = find(name, fallback_folder, may_download)
            except ScriptError:
                raise absent from None
    if is_index(name) and name.startswith(hub.SCHEME):
        with failing_as(f"cannot read {name}"):
            hub.fetch_beside(name, path, dict.fromkeys(files_by_tensor(path).values()), may_download)
    return name, options


def files_by_tensor(index: Path) -> dict[str, str]:
    require_room_for_text(index)
    try:
        content = json.loads(index.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"it is not valid JSON: {json_fault(error)}") from None
    files = content.get("weight_map") if isinstance(content, dict) else None
    if not isinstance(files, dict) or not all(isinstance(file, str) for file in files.values()):
        raise ScriptError('it has no "weight_map" from the names of tensors to those of files')
    for file in dict.fromkeys(files.values()):
        # By the name alone, as the hub's cache is made of links. Windows has all the separators and roots of others.
        path = PureWindowsPath(file)
        if path.anchor or ".." in path.parts or not path.parts or "\0" in file:
            raise ScriptError(f"it names the shard {quoted(file)}, which is not a file inside its folder")
    return files
