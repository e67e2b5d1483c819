"""Loads, saves and describes typed files. The extension picks the format, and the .meta overrules the file."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.io.access import failing_as, find, read_whole, writing, written_name
from dslc.io.atomic import META, current_files, mtd_of
from dslc.io.parts import plain_suffix
from dslc.io.typed import meta as meta_file
from dslc.io.typed.data import Columns, Grid, Meta, Typed, as_columns, converted_column, converted_grid
from dslc.values.frames import default_labels
from dslc.values.value_types import BOOL, F64, SIZE, STR, UI8, UI64, ValueType, promoted, value_type_of

_TEXT_FORMATS = {".csv": "csv", ".mtx": "matrix_market"}  # which may be compressed
_BINARY_FORMATS = {".parquet": "parquet", ".dbdf": "dbdf"}


def _format(path: Path) -> ModuleType:
    if (name := _TEXT_FORMATS.get(plain_suffix(path)) or _BINARY_FORMATS.get(path.suffix.lower())) is None:
        problem = f"the extension {path.suffix} is not supported" if path.suffix else "it has no extension"
        raise ScriptError(problem, f"the extension picks the format: {', '.join(_TEXT_FORMATS | _BINARY_FORMATS)}")
    return import_module(f"dslc.io.typed.{name}")


def _known(path: Path, meta_path: Path | None) -> Meta:
    module, stated = _format(path), meta_file.read(meta_path)
    own = module.describe(path)
    typed = stated if stated.value_type or stated.column_types is not None else own
    return Meta(stated.rows, stated.cols, typed.value_type, typed.column_types, stated.labels or own.labels)


def describe(name: str, fallback_folder: Path | None = None) -> Meta:
    """What is known of the data before its cells are read."""
    with failing_as(f"cannot read {name}"):
        return _known(*current_files(find(name, fallback_folder, may_download=False), META))


def matrix_type(meta: Meta) -> ValueType:
    """The value type that the data has as a matrix."""
    return meta.value_type or promoted(*meta.column_types or [F64])


def stored_type(value_type: ValueType) -> ValueType:
    """The value type in which a written one comes back, as a .meta has no name for two of them."""
    return {BOOL: UI8, SIZE: UI64}.get(value_type, value_type)


def load(name: str, as_frame: bool, fallback_folder: Path | None = None) -> Typed:
    """Columns with labels if `as_frame`, and else a Grid."""
    return read_whole(name, fallback_folder, lambda path, meta: _read(path, _known(path, meta), as_frame), META)


def _read(path: Path, meta: Meta, as_frame: bool) -> Typed:
    data = _format(path).read(path, meta, as_frame)
    for key, noun, stated, found in zip(("numRows", "numCols"), ("row", "column"), meta[:2], data.shape, strict=True):
        if stated not in (None, found):
            hint = f"if the data is complete, correct {key} in the .meta"
            raise ScriptError(f"its .meta states {plural(stated, noun)}, but the data has {found}", hint)
    return _frame(as_columns(data), meta) if as_frame else _matrix(data, meta)


def _frame(table: Columns, meta: Meta) -> Columns:
    labels = meta.labels or table.labels or default_labels(table.shape.cols)
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise ScriptError(f'two of its columns are labelled "{repeated}"', "a schema in a .meta can rename them")
    types = meta.column_types or [meta.value_type or value_type_of(column) for column in table.columns]
    return Columns(list(map(converted_column, table.columns, types, labels)), labels)


def _matrix(data: Typed, meta: Meta) -> Grid:
    value_type = matrix_type(meta)
    if value_type is STR and meta.column_types and set(meta.column_types) != {STR}:
        raise ScriptError("it has columns of strings and of numbers, but a matrix has one value type", "use readFrame")
    if isinstance(data, Grid):
        return converted_grid(data, value_type)
    require_memory(data.shape.cells * 8, f"a dense {data.shape} matrix")
    cells = np.empty(data.shape, value_type.dtype)
    for position, column in enumerate(data.columns):
        cells[:, position] = converted_column(column, value_type, str(position + 1))
    return Grid(cells, value_type)


def save(data: Typed, name: str) -> None:
    """Replace whatever is at `name`, together with its .meta, or else leave both as they were."""
    with failing_as(f"cannot write {name}"):
        module = _format(written_name(name))
        if isinstance(data, Grid):
            data = converted_grid(data, stored_type(data.value_type))
        else:
            types = [stored_type(value_type_of(column)) for column in data.columns]
            data = _frame(data, Meta(column_types=tuple(types)))
    with writing(name, META) as draft:
        module.write(data, draft)
        author = module.author_of(data) if hasattr(module, "author_of") else None
        mtd_of(draft, META).write_text(meta_file.text(data, author), encoding="utf-8")
