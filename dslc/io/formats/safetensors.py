"""safetensors: named tensors, as model hubs and PyTorch store weights.

The format is flat and sorts its tensors. So a nested list is stored under dotted names, and a note in the file's header
keeps its order, its nesting and its strings.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.memory import require_memory
from dslc.io.arrays import matrix_shape, picked_name
from dslc.io.cells import is_dense
from dslc.io.data import Data, Description, description_of
from dslc.io.settings import DEFAULT_DATASET, Settings
from dslc.values.lists import ListValue
from dslc.values.matrix import Array

_LAYOUT_NOTE = "dslc.layout"
_USUAL_TYPES = {"F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL"}
_BYTE_FLOATS = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_LFS_POINTER = b"version https://git-lfs"


def _package(name: str) -> Any:
    return optional_module(name, "models", "the safetensors format")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    library = _package("safetensors")
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ScriptError("it is a Git LFS pointer, not the weights", "fetch them with: git lfs pull")
    try:
        with library.safe_open(path, framework="np") as file:
            yield file
    except library.SafetensorError as error:
        raise ScriptError(f"it is not a whole safetensors file ({error})") from None


def _picked(names: list[str], settings: Settings) -> str | None:
    """The one tensor to read, or None for all of them as a list."""
    if settings.dataset is None and settings.data_type != "matrix":
        return None
    return picked_name(names, settings.dataset, "tensor")


def describe(path: Path, settings: Settings) -> Description:
    with _opened(path) as file:
        if (name := _picked(file.keys(), settings)) is None:
            return description_of(_arranged(file, dict.fromkeys(file.keys())))
        return Description("matrix", *matrix_shape(file.get_slice(name).get_shape()))


def read(path: Path, settings: Settings) -> Data:
    with _opened(path) as file:
        picked = _picked(file.keys(), settings)
        names = sorted(file.keys()) if picked is None else [picked]
        require_memory(8 * sum(matrix_shape(file.get_slice(name).get_shape()).cells for name in names), "its tensors")
        tensor = _tensor_reader(file, path)
        if picked is not None:
            return _matrix(tensor(picked))
        return _arranged(file, {name: _entry(tensor(name)) for name in names})


def _tensor_reader(file: Any, path: Path) -> Callable[[str], Array]:
    # The library makes no NumPy arrays of one-byte floats, and gives bytes only for a whole file at once.
    raw = cache(lambda: dict(_package("safetensors").deserialize(path.read_bytes())))

    def tensor(name: str) -> Array:
        type_ = file.get_slice(name).get_dtype()
        if type_ in _BYTE_FLOATS:
            dtype = getattr(_package("ml_dtypes"), _BYTE_FLOATS[type_])
            return np.frombuffer(raw()[name]["data"], dtype).reshape(raw()[name]["shape"])
        if type_ not in _USUAL_TYPES:
            raise ScriptError(f'the tensor "{name}" is of type {type_}, which a matrix cannot hold')
        if type_ == "BF16":
            _package("ml_dtypes")  # which teaches NumPy the type
        return file.get_tensor(name)

    return tensor


def _matrix(tensor: Array) -> Array:
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.asarray(tensor, float).reshape(matrix_shape(tensor.shape))


def _entry(tensor: Array) -> Data:
    if tensor.ndim:
        return _matrix(tensor)
    return tensor.item() if tensor.dtype.kind in "biu" and tensor.item() < 2**63 else _matrix(tensor).item()


def _arranged(file: Any, entries: dict[str, Data]) -> ListValue:
    """As the note in the header says, unless there is none or another program has changed the tensors since."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        unplaced = dict(entries)
        arranged = _rebuilt(json.loads(file.metadata()[_LAYOUT_NOTE]), unplaced)
        if type(arranged) is ListValue and not unplaced:
            return arranged
    return ListValue(list(entries.values()), list(entries) or None)


def _rebuilt(layout: Any, unplaced: dict[str, Data]) -> Data:
    match layout:
        case str(name):
            return unplaced.pop(name)
        case {"text": str(text)}:
            return text
        case {"entries": list(entries), "names": names} if names is None or len(names) == len(entries):
            return ListValue([_rebuilt(entry, unplaced) for entry in entries], names and list(map(str, names)))
    raise ValueError


def write(data: Data, path: Path, settings: Settings) -> None:
    tensors: dict[str, Array] = {}
    layout = _flattened(data, [] if type(data) is ListValue else [settings.dataset or DEFAULT_DATASET], tensors)
    try:
        _package("safetensors.numpy").save_file(tensors, path, {_LAYOUT_NOTE: json.dumps(layout)})
    except _package("safetensors").SafetensorError as error:
        raise ScriptError(str(error)) from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # the library leaves it private, whatever the umask


def _flattened(data: Data, labels: list[str], tensors: dict[str, Array]) -> Any:
    """Adds the numbers in the data to `tensors`, and gives its layout."""
    if type(data) is ListValue:
        names = data.names or [""] * data.length
        entries = [
            _flattened(entry, [*labels, name or str(position)], tensors)
            for position, (name, entry) in enumerate(zip(names, data.entries, strict=True))
        ]
        return {"entries": entries, "names": data.names and list(data.names)}
    if type(data) is str:
        return {"text": data}
    name, kind = ".".join(labels), description_of(data).data_type
    if kind == "frame":
        raise ScriptError(f'safetensors holds no frames, and the entry "{name}" is one', 'use format="binary"')
    if name in tensors or name == "__metadata__":
        raise ScriptError(f'the name "{name}" is taken', 'give each entry a name of its own, or use format="binary"')
    if kind == "matrix" and not (is_dense(data) and data.flags.c_contiguous):
        require_memory(8 * math.prod(data.shape), f'a dense copy of "{name}"')
        data = data if is_dense(data) else data.toarray()
    tensors[name] = np.asarray(data, order="C")
    return name
