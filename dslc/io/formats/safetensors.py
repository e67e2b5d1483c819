"""safetensors: named tensors, as model hubs and PyTorch store weights.

The format is flat and sorts its tensors. So a nested list is stored under dotted names, and a note in the file's header
keeps its order, its nesting and its strings. A second note has the entries that their tensors would not give back, such
as a row that was written with one axis.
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
from dslc.io.access import failing_as, read_whole
from dslc.io.arrays import matrix_shape, picked_name
from dslc.io.cells import is_dense
from dslc.io.data import Data, Description, description_of
from dslc.io.settings import DEFAULT_DATASET, Settings
from dslc.io.tensor_shapes import Entry, Shaping, forms_for
from dslc.io.tensors import METADATA, Tensor, contents, whole_type
from dslc.values.lists import ListValue
from dslc.values.matrix import MAX_SIDE, Array, Shape
from dslc.values.tensor_forms import Form, Forms, remember

_LAYOUT_NOTE, _ORIGINS_NOTE = "dslc.layout", "dslc.origins"
_NUMBERS = {kind.__name__: kind for kind in (float, int, bool)}


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Tensor], dict[str, str]]]:
    """The tensors of a file or of the shards of an index, sorted by name, and the notes in the header."""
    with ExitStack() as streams:
        if shards.is_index(path.name):
            tensors, notes = _in_shards(path, streams), dict[str, str]()
        else:
            tensors, notes = contents(streams.enter_context(path.open("rb")), path)
        yield dict(sorted((tensors | _with_origins(tensors, notes)).items())), notes


def _with_origins(tensors: Mapping[str, Tensor], notes: Mapping[str, str]) -> dict[str, Tensor]:
    """Those that the note tells of, unless another program has resized them since."""
    found = {}
    with suppress(AttributeError, KeyError, ValueError, RecursionError):
        for name, origin in json.loads(notes[_ORIGINS_NOTE]).items():
            cells = tensors[name].shape.cells if name in tensors else None
            match origin:
                case [int(rows), int(cols)] if (
                    0 <= min(rows, cols) <= max(rows, cols) <= MAX_SIDE and rows * cols == cells
                ):
                    found[name] = tensors[name]._replace(written_from=Shape(int(rows), int(cols)))
                case str(kind) if cells == 1:
                    found[name] = tensors[name]._replace(written_from=_NUMBERS[kind])
    return found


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
        wanted = [picked] if picked else list(tensors.values())
        require_memory(np.dtype(precision).itemsize * sum(each.shape.cells for each in wanted), "its tensors")
        if picked:
            data = picked.matrix(precision)
        else:
            data = _arranged({each.name: each.value(precision) for each in wanted}, notes)
    if settings.shaping:
        for each in wanted:
            remember(settings.shaping.read, each.name, each.form)
    return data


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
    values: dict[str, tuple[Entry, Data]] = {}
    layout = _flattened(data, [] if type(data) is ListValue else [settings.dataset or DEFAULT_DATASET], values)
    shaping = settings.shaping or Shaping({})
    if type(shaping.told) is str:
        shaping = shaping._replace(read=_forms_in(shaping.told, shaping.fallback_folder))
    forms = forms_for([entry for entry, _ in values.values()], shaping)
    tensors = {name: _tensor(value, forms.get(name)) for name, (_, value) in values.items()}
    notes = {"format": "pt", _LAYOUT_NOTE: json.dumps(layout)}  # transformers asks for the first
    if origins := {name: origin for name in forms if (origin := _origin(values[name][1], tensors[name]))}:
        notes[_ORIGINS_NOTE] = json.dumps(origins)
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    try:
        save_file(tensors, path, notes)
    except SafetensorError as error:
        raise ScriptError(str(error)) from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # the library leaves it private, whatever the umask


def _forms_in(name: str, fallback_folder: Path | None) -> Forms:
    def forms(path: Path, _: Path | None) -> Forms:
        with _opened(path) as (tensors, _notes):
            return {each.name: [each.form] for each in tensors.values()}

    name, _ = shards.resolved(name, {"format": "safetensors"}, fallback_folder, may_download=True)
    return read_whole(name, fallback_folder, forms)


def _tensor(value: Data, form: Form | None) -> Array:
    """Integers and booleans get their type back, if it holds them all. Floats keep the digits of the run."""
    cells = np.asarray(value, order="C")
    if form is None:
        return cells
    if (dtype := whole_type(form.type)) is not None:
        with np.errstate(invalid="ignore"):
            whole = cells.astype(dtype)
        cells = whole if np.array_equal(whole, cells) else cells
    return cells.reshape(form.sizes)


def _origin(value: Data, tensor: Array) -> Any:
    """For the note, if reading the tensor would not give the value."""
    if isinstance(value, np.ndarray):
        return None if tensor.ndim and matrix_shape(tensor.shape) == value.shape else value.shape
    return type(value).__name__ if tensor.ndim or type(tensor.item()) is not type(value) else None


def _flattened(data: Data, labels: list[str], values: dict[str, tuple[Entry, Data]]) -> Any:
    """Adds the matrices and numbers in the data to `values`, and gives its layout."""
    if type(data) is ListValue:
        names = data.names or [""] * data.length
        entries = [
            _flattened(entry, [*labels, name or str(position)], values)
            for position, (name, entry) in enumerate(zip(names, data.entries, strict=True))
        ]
        return {"entries": entries, "names": data.names and list(data.names)}
    if type(data) is str:
        return {"text": data}
    name, kind = ".".join(labels), description_of(data).data_type
    if kind == "frame":
        raise ScriptError(f'safetensors holds no frames, and the entry "{name}" is one', 'use format="binary"')
    if name in values or name == METADATA:
        raise ScriptError(f'the name "{name}" is taken', 'give each entry a name of its own, or use format="binary"')
    if kind == "matrix" and not (is_dense(data) and data.flags.c_contiguous):
        require_memory(8 * math.prod(data.shape), f'a dense copy of "{name}"')
        data = data if is_dense(data) else data.toarray()
    values[name] = Entry(tuple(labels), Shape(*data.shape) if kind == "matrix" else None), data
    return name
