"""safetensors: named tensors, as model hubs and PyTorch store weights.

The format is flat and sorts its tensors. So a nested list is stored under dotted names, and a note in the file's header
keeps its order, its nesting and its strings.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io import shards
from dslc.io.access import failing_as
from dslc.io.arrays import picked_name
from dslc.io.cells import is_dense
from dslc.io.data import Data, Description, description_of
from dslc.io.settings import DEFAULT_DATASET, Settings
from dslc.io.tensors import METADATA, Tensor, contents, package
from dslc.values.lists import ListValue
from dslc.values.matrix import Array

_LAYOUT_NOTE = "dslc.layout"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Tensor], dict[str, str]]]:
    """The tensors of a file or of the shards of an index, sorted by name, and the notes in the header."""
    with ExitStack() as streams:
        if shards.is_index(path.name):
            tensors, notes = _in_shards(path, streams), dict[str, str]()
        else:
            tensors, notes = contents(streams.enter_context(path.open("rb")), path)
        yield dict(sorted(tensors.items())), notes


def _in_shards(index: Path, streams: ExitStack) -> dict[str, Tensor]:
    files, held = shards.files_by_tensor(index), {}
    for file in dict.fromkeys(files.values()):
        with failing_as(f"its shard {file}"):
            path = index.parent / file
            held[file], _ = contents(streams.enter_context(path.open("rb")), path)
    for name, file in files.items():
        if name not in held[file]:
            raise ScriptError(f'its shard {file} lacks the tensor "{name}"')
    return {name: held[file][name] for name, file in files.items()}


def _picked(tensors: Mapping[str, Tensor], settings: Settings) -> Tensor | None:
    """The one tensor to read, or None for all of them as a list."""
    if settings.dataset is None and settings.data_type != "matrix":
        return None
    return tensors[picked_name(list(tensors), settings.dataset, "tensor")]


def describe(path: Path, settings: Settings) -> Description:
    with _opened(path) as (tensors, notes):
        if picked := _picked(tensors, settings):
            return Description("matrix", *picked.shape)
        return description_of(_arranged(dict.fromkeys(tensors), notes))


def read(path: Path, settings: Settings) -> Data:
    with _opened(path) as (tensors, notes):
        picked, precision = _picked(tensors, settings), settings.precision
        cells = sum(each.shape.cells for each in ([picked] if picked else tensors.values()))
        require_memory(np.dtype(precision).itemsize * cells, "its tensors")
        if picked:
            return picked.matrix(precision)
        entries = {name: each.matrix(precision) if each.sizes else each.scalar() for name, each in tensors.items()}
        return _arranged(entries, notes)


def _arranged(entries: dict[str, Data], notes: Mapping[str, str]) -> ListValue:
    """As the note in the header says, unless there is none or another program has changed the tensors since."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        unplaced = dict(entries)
        arranged = _rebuilt(json.loads(notes[_LAYOUT_NOTE]), unplaced)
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
        package("safetensors.numpy").save_file(tensors, path, {_LAYOUT_NOTE: json.dumps(layout)})
    except package("safetensors").SafetensorError as error:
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
    if name in tensors or name == METADATA:
        raise ScriptError(f'the name "{name}" is taken', 'give each entry a name of its own, or use format="binary"')
    if kind == "matrix" and not (is_dense(data) and data.flags.c_contiguous):
        require_memory(8 * math.prod(data.shape), f'a dense copy of "{name}"')
        data = data if is_dense(data) else data.toarray()
    tensors[name] = np.asarray(data, order="C")
    return name
