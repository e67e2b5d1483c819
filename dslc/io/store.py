"""Loads, saves and describes data files. `options` are the named arguments of DML's read and write."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.io import list_folder, mtd, shards
from dslc.io.access import failing_as, find, read_whole, writing, written_name
from dslc.io.atomic import MTD, current_files, mtd_of
from dslc.io.bands import Banded
from dslc.io.cells import Listed
from dslc.io.data import Data, Description, description_of
from dslc.io.extensions import refuse_pytorch
from dslc.io.parts import chunks, open_bytes, require_room_for_text
from dslc.io.settings import FORMATS, Settings, for_reading, for_writing
from dslc.io.streams import is_stream
from dslc.io.tensor_shapes import Shaping
from dslc.runtime.context import Context
from dslc.values.lists import ListValue
from dslc.values.tensor_forms import Forms

_SIGNATURES = {b"%%matrixmarket": "mm", b"seq\x06": "binary"}
_WRITTEN_IN_BANDS = ("csv", "text", "mm", "libsvm", "binary", "hdf5", "parquet", "npy")

# Gets the first try at a file, with its format's module. Gives a partitioned matrix, or None.
Reader = Callable[[ModuleType, Path, Settings], Data]


def load(
    name: str,
    options: Mapping[str, Any],
    fallback_folder: Path | None = None,
    if_large: Reader | None = None,
    precision: str = "float64",
    tensor_forms: Forms | None = None,
) -> Data:
    """The data at `name`, which is looked for in the working folder and then in `fallback_folder`.

    The shapes of tensors are noted in `tensor_forms`.
    """
    name, options = shards.resolved(name, options, fallback_folder, may_download=True)
    read = partial(_read, options=options, if_large=if_large, precision=precision, tensor_forms=tensor_forms)
    return read_whole(name, fallback_folder, read)


def load_text(name: str, fallback_folder: Path | None = None) -> str:
    """All of a file, whatever its extension and its .mtd say."""
    return read_whole(name, fallback_folder, lambda path, _: _text(path))


def save(data: Data, name: str, options: Mapping[str, Any], run: Context | None = None) -> None:
    """Replace whatever is at `name`, together with its .mtd, or else leave both as they were."""
    data_type = description_of(data).data_type
    with failing_as(f"cannot write {name}"):
        settings = for_writing(written_name(name), options, data_type)
    with writing(name, MTD) as draft:
        _write(data, draft, settings._replace(shaping=Shaping.for_writing(options.get("shapes"), run)))
        if settings.format in ("mm", "image") and data_type == "matrix":
            mtd_of(draft).unlink()  # its first bytes say it all


def describe(name: str, options: Mapping[str, Any], fallback_folder: Path | None = None) -> Description:
    """The kind and size of what `load` would give, from metadata or the start of the file. It checks no cells."""
    name, options = shards.resolved(name, options, fallback_folder, may_download=False)
    with failing_as(f"cannot read {name}"):
        target = find(name, fallback_folder, may_download=False)
        if is_stream(target):
            return _stated(for_reading(target, {}, options))
        path, mtd_path = current_files(target)
        settings = _reading_settings(path, mtd_path, options)
        if settings.data_type in ("scalar", "list") or not hasattr(module := _module(settings), "describe"):
            return _stated(settings)
        return module.describe(path, settings)


def _stated(settings: Settings) -> Description:
    if settings.data_type == "scalar":
        return Description("scalar", value_type=settings.value_type or "double")
    return Description(settings.data_type or FORMATS[settings.format].holds[0], settings.rows, settings.cols)


def _module(settings: Settings) -> ModuleType:
    if settings.data_type == "scalar":
        return import_module("dslc.io.formats.scalar")
    if settings.data_type not in (None, *FORMATS[settings.format].holds):
        fitting = ", ".join(
            name for name, each in FORMATS.items() if settings.data_type in each.holds and each.writable
        )
        raise ScriptError(f"the format {settings.format} cannot hold a {settings.data_type}", f"these can: {fitting}")
    return import_module(f"dslc.io.formats.{FORMATS[settings.format].module}")


def _is_list_folder(settings: Settings) -> bool:
    return settings.data_type == "list" and "list" not in FORMATS[settings.format].holds


def _reading_settings(path: Path, mtd_path: Path | None, options: Mapping[str, Any]) -> Settings:
    settings = for_reading(path, mtd.read(mtd_path), options)
    if settings.data_type is None and path.is_dir() and list_folder.looks_like_one(path):
        return settings._replace(data_type="list")
    if settings.format == "text" and settings.data_type != "scalar" and path.is_file():
        with open_bytes(path) as stream:
            start = stream.read(max(map(len, _SIGNATURES))).lower()
        for signature, format_ in _SIGNATURES.items():
            if start.startswith(signature):
                return settings._replace(format=format_)
    if settings.format in ("text", "binary") and settings.data_type != "scalar":
        refuse_pytorch(path, is_described=settings.format == "binary" or settings.rows is not None)
    return settings


def _read(
    path: Path,
    mtd_path: Path | None,
    options: Mapping[str, Any],
    if_large: Reader | None = None,
    precision: str = "float64",
    tensor_forms: Forms | None = None,
) -> Data:
    shaping = None if tensor_forms is None else Shaping(tensor_forms)
    settings = _reading_settings(path, mtd_path, options)._replace(precision=precision, shaping=shaping)
    data: Data
    if _is_list_folder(settings):
        data = _read_list(path, settings.rows if mtd_path else None)
    else:
        module = _module(settings)
        data = (if_large and if_large(module, path, settings)) or module.read(path, settings)
        if FORMATS[settings.format].lists_cells and type(data) is np.ndarray:
            data = data.view(Listed)
    _require_stated_size(description_of(data), settings, options)
    return data


def _text(path: Path) -> str:
    if path.is_dir():
        raise ScriptError("it is a folder")
    require_room_for_text(path)
    text = "".join(chunk.text() for chunk in chunks(path))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _require_stated_size(found: Description, settings: Settings, options: Mapping[str, Any]) -> None:
    sizes = [("rows", "item" if found.data_type == "list" else "row", settings.rows, found.rows)]
    if found.data_type != "list" and settings.format != "libsvm":
        sizes.append(("cols", "column", settings.cols, found.cols))
    for key, noun, stated, actual in sizes:
        if stated is not None and actual is not None and stated != actual:
            origin = "the call" if options.get(key) == stated else "its .mtd"
            raise ScriptError(
                f"{origin} states {plural(stated, noun)}, but the data has {actual}",
                f"if the data is complete, correct {key} in {origin} or leave it out",
            )


def _read_list(folder: Path, stated_length: int | None) -> ListValue:
    items, names = list_folder.items(folder, stated_length)
    entries = []
    for item in items:
        with failing_as(f"item {item.name}"):
            entries.append(_read(item, mtd_of(item), {}))
    return ListValue(entries, names)


def _held_whole(data: Data) -> Data:
    if type(data) is ListValue:
        return ListValue([_held_whole(entry) for entry in data.entries], data.names)
    return data.whole() if type(data) is Banded else data


def _write(data: Data, path: Path, settings: Settings) -> None:
    settings = settings._replace(data_type=description_of(data).data_type)
    if _is_list_folder(settings):
        path.mkdir()
        for entry, name in zip(data.entries, list_folder.item_names(data), strict=True):
            # Only the binary format keeps all that is in a frame.
            format_ = "binary" if description_of(entry).data_type == "frame" else settings.format
            with failing_as(f"item {name}"):
                _write(entry, path / name, settings._replace(format=format_, description=None))
    else:
        data = data if settings.format in _WRITTEN_IN_BANDS else _held_whole(data)
        module = _module(settings)
        module.write(data, path, settings)
        if hasattr(module, "author_of"):
            settings = settings._replace(author=module.author_of(data, settings))
    mtd_of(path).write_text(mtd.text(data, settings), encoding="utf-8")
