"""Workspaces in files. One is a zip archive of workspace.json and a .npy file for each array. Nothing is pickled."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.resources import ROOT
from dslc.base.source import Source
from dslc.frontend.entries import Held
from dslc.interactive.workspace import Workspace
from dslc.io.access import failing_as, local_path, writing
from dslc.io.atomic import current_files
from dslc.io.formats import npy, npz
from dslc.runtime.session import Session
from dslc.values.columns import FLOATS, objects
from dslc.values.frames import DTYPES, Frame
from dslc.values.kinds import Value
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import MAX_SIDE, Array, Matrix, Shape, constant_matrix
from dslc.values.scalars import INT_MAX, INT_MIN
from dslc.values.tensor_forms import Form, remember
from dslc.values.value_types import BY_WORD, UI64, HostMatrix, Wide

FORMAT, VERSION = "dslc workspace", 1
_INDEX = "workspace.json"
_SPARSE_PARTS = ("data", "indices", "indptr")
_TYPED_DTYPES = {each.dtype for each in BY_WORD.values()}


def save(workspace: Workspace, name: str) -> None:
    """Variables are stored whole, functions as the text that defined them, and modules by their paths."""
    modules, sources = (
        workspace.loader.module_files(workspace.scope),
        workspace.loader.function_sources(workspace.scope),
    )
    with failing_as(f"cannot write {name}"):
        if (path := local_path(name)).is_dir():
            raise ScriptError("it is a folder", f"name a file inside it, such as {path / 'work.dslc'}")
    with writing(name) as draft, ZipFile(draft, "w") as archive:
        writer = _Writer(workspace.session, archive)
        index = {
            "format": FORMAT,
            "version": VERSION,
            "dialect": workspace.language.name,
            "modules": {prefix: _module_path(file, path) for prefix, file in modules.items()},
            "functions": [{"names": names, **source._asdict()} for source, names in sources.items()],
            "variables": {name: writer.number(value) for name, value in workspace.variables.items()},
            "value_types": {name: each.word for name, each in workspace.value_types.items()},
            "values": writer.values,
            "tensor_forms": workspace.session.tensor_forms,
        }
        archive.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))


def _module_path(file: Path, snapshot: Path) -> dict[str, str]:
    """Neither moving a project's folder nor installing dslc elsewhere should break it."""
    if file.is_relative_to(ROOT / "scripts"):
        return {"bundled": file.relative_to(ROOT).as_posix()}
    return {"beside": Path(os.path.relpath(file, snapshot.resolve().parent)).as_posix()}


def restore(workspace: Workspace, name: str) -> list[str]:
    """Add what the file holds, in place of anything of the same name. None of its code runs. Gives its variables."""
    try:
        path = local_path(name)
        with ZipFile(current_files(path)[0]) as archive, workspace.transaction():
            require_memory(sum(member.file_size for member in archive.infolist()), "its contents")
            index = _read_index(archive, workspace)
            values: list[Value] = []
            for record in index["values"]:
                values.append(value := _read_value(record, values, archive, workspace.session))
                if type(value) is Matrix:
                    value.absent_zeros = bool(record.get("absent_zeros", value.absent_zeros))
            types = {name: BY_WORD[word] for name, word in index.get("value_types", {}).items()}
            workspace.assign({name: Held(values[at], types.get(name)) for name, at in index["variables"].items()})
            _restore_code(index, workspace, path)
            _restore_forms(index.get("tensor_forms", {}), workspace.session)
            return list(index["variables"])
    except OSError as error:
        raise ScriptError(f"cannot read {name}: {error.strerror or error}") from None
    except npz.ARCHIVE_DAMAGE:
        hint = "it must be a whole file that :save or Session.save wrote"
        raise ScriptError(f"cannot read {name}: it is not a saved workspace, or it is damaged", hint) from None
    except ScriptError as error:
        raise ScriptError(f"cannot read {name}: {error.message}", error.hint) from None


def _read_index(archive: ZipFile, workspace: Workspace) -> dict[str, Any]:
    index = json.loads(archive.read(_INDEX))
    _require(index["format"] == FORMAT)
    if index["version"] > VERSION:
        raise ScriptError(f"it has version {index['version']}, and this dslc reads up to {VERSION}", "upgrade dslc")
    if index["dialect"] != workspace.language.name:
        raise ScriptError("it was saved in another dialect", f"start with --dialect {index['dialect']}")
    return index


def _restore_code(index: dict[str, Any], workspace: Workspace, path: Path) -> None:
    for prefix, where in index["modules"].items():
        try:
            file = ROOT / where["bundled"] if "bundled" in where else path.resolve().parent / where["beside"]
            workspace.adopt(workspace.loader.load_modules({prefix: file}, workspace.known))
        except ScriptError as error:
            workspace.session.note(f"dslc: warning: the module {prefix} is left out: {error.message}")
    for record in index["functions"]:
        source = Source(record["name"], record["text"])
        _require(_are_names([*source], 2) and _are_names(record["names"], len(record["names"])))
        workspace.adopt(workspace.loader.load_functions(source, record["names"], workspace.known))


def _restore_forms(stored: dict[str, Any], session: Session) -> None:
    for name, forms in stored.items():
        for sizes, type_, shape in forms:
            _require(all(type(size) is int and size >= 0 for size in [*sizes, *shape]) and type(type_) is str)
            _require(math.prod(sizes) == Shape(*shape).cells)
            remember(session.tensor_forms, name, Form(tuple(sizes), type_, Shape(*shape)))


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError


def _are_names(names: Any, count: int) -> bool:
    return type(names) is list and len(names) == count and all(type(name) is str for name in names)


def _has_type(column: Array, type_: str) -> bool:
    if column.dtype != object or type_ in FLOATS:
        return column.dtype == DTYPES[type_]
    cells = column[np.not_equal(column, None)]  # type: ignore[call-overload]
    wanted = {"STRING": str, "BOOLEAN": bool}.get(type_, int)
    return set(map(type, cells)) <= {wanted} and (wanted is not int or (cells.astype(DTYPES[type_]) == cells).all())


class _Writer:
    """Lists each value once, and the entries of a list before the list."""

    def __init__(self, session: Session, archive: ZipFile) -> None:
        self.values: list[dict[str, Any]] = []
        self._session, self._archive = session, archive
        self._numbers: dict[int, int] = {}

    def number(self, root: Value) -> int:
        waiting = [root]
        while waiting:
            value = waiting[-1]
            is_new_list = type(value) is ListValue and id(value) not in self._numbers
            if is_new_list and (inner := [each for each in value.entries if id(each) not in self._numbers]):
                waiting += reversed(inner)
            elif id(waiting.pop()) not in self._numbers:
                self._numbers[id(value)] = len(self.values)
                self.values.append(self._record(value))
        return self._numbers[id(root)]

    def _record(self, value: Value) -> dict[str, Any]:
        match value:
            case Matrix():
                return {**self._matrix(value), "absent_zeros": value.absent_zeros}
            case HostMatrix():
                return {"kind": "typed", "shape": value.shape, "cells": self._column(value.cells.ravel())}
            case ListValue():
                entries = [self._numbers[id(each)] for each in value.entries]
                return {"kind": "list", "entries": entries, "names": value.names}
            case Frame():
                columns = list(map(self._column, value.columns))
                return {"kind": "frame", "columns": columns, "schema": value.schema, "names": value.names}
            case float():
                return {"kind": "double", "value": repr(value)}  # JSON has no NaN
            case Wide():
                return {"kind": "unsigned", "value": value}
            case bool() | int() | str():
                return {"kind": "scalar", "value": value}
        raise ScriptError(f"a {type(value).__name__} cannot be saved")

    def _matrix(self, matrix: Matrix) -> dict[str, Any]:
        storage = self._session.storage(matrix)
        if storage.constant is not None:
            return {"kind": "constant", "shape": matrix.shape, "value": repr(float(storage.constant))}
        if storage.is_sparse:
            parts = {part: self._array(getattr(storage.sparse, part)) for part in _SPARSE_PARTS}
            return {"kind": "sparse", "shape": matrix.shape, **parts}
        return {"kind": "dense", "cells": self._array(self._session.peek(matrix))}

    def _column(self, cells: Array) -> str | list[Any]:
        return cells.tolist() if cells.dtype == object else self._array(cells)

    def _array(self, cells: Array) -> str:
        name = f"{len(self._archive.filelist)}.npy"
        with self._archive.open(name, "w", force_zip64=True) as stream:
            np.save(stream, cells, allow_pickle=False)
        return name


def _read_value(record: dict[str, Any], earlier: list[Value], archive: ZipFile, session: Session) -> Value:
    def array(name: str, dimensions: int) -> Array:
        with archive.open(name) as stream:
            sizes, dtype = npy.read_header(stream)
            _require(len(sizes) == dimensions and dtype.kind in "biuf")
            return npy.read_array(stream)

    def column(stored: str | list[Any]) -> Array:
        return array(stored, 1) if isinstance(stored, str) else objects(stored)

    match record["kind"]:
        case "typed":
            cells = column(record["cells"])
            _require(cells.dtype.name in _TYPED_DTYPES and (cells.dtype != object or set(map(type, cells)) <= {str}))
            return HostMatrix(cells.reshape(Shape(*record["shape"])))
        case "double":
            return float(record["value"])
        case "scalar":
            _require(type(record["value"]) in (bool, int, str))
            _require(type(record["value"]) is not int or INT_MIN <= record["value"] <= INT_MAX)
            return record["value"]
        case "unsigned":
            _require(type(record["value"]) is int and INT_MAX < record["value"] <= UI64.highest)
            return Wide(record["value"])
        case "dense":
            return session.matrix(array(record["cells"], 2))
        case "constant":
            _require(all(type(size) is int and 0 <= size <= MAX_SIDE for size in record["shape"]))
            return constant_matrix(Shape(*record["shape"]), float(record["value"]))
        case "sparse":
            from scipy.sparse import csr_array

            cells = csr_array(tuple(array(record[part], 1) for part in _SPARSE_PARTS), tuple(record["shape"]))
            cells.check_format(full_check=True)
            return session.matrix(cells)
        case "list":
            _require(record["names"] is None or _are_names(record["names"], len(record["entries"])))
            return list_of([earlier[number] for number in record["entries"]], record["names"])
        case "frame":
            columns = list(map(column, record["columns"]))
            _require(len(set(map(len, columns))) <= 1 and set(record["schema"]) <= DTYPES.keys())
            _require(len(columns) == len(record["schema"]) and _are_names(record["names"], len(columns)))
            _require(all(map(_has_type, columns, record["schema"])))
            return Frame(columns, record["schema"], record["names"])
    raise ValueError
