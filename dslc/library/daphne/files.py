"""Reading and writing files. What the compiler can learn of a file gives the type of what is read from it."""

from __future__ import annotations

import os
from typing import Any

from dslc.base.errors import ScriptError
from dslc.library.daphne import builtin
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import cells_of, column_types, frame_of, matrix_of, needs_data
from dslc.library.daphne.types import Operand, Table, Text, Type, frame, matrix
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix
from dslc.values.value_types import F64, value_type_of

_ANY_FILE = None  # stands for a name that only the run can tell


def _written(call: Call) -> dict[str | None, Type]:
    """What the script writes, so far in its text."""
    return call.memory.setdefault("written", {})


def _foreseen(call: Call, filename: Operand, kind: str) -> Type:
    from dslc.io.typed import store

    name, written = filename.text, _written(call)
    if name is None:
        return Type(kind)
    if (stored := written.get(os.path.abspath(name))) is not None:
        return stored if stored.kind == kind else Type(kind)
    if _ANY_FILE in written:
        return Type(kind)
    try:
        meta = store.describe(name, call.config.data_folder)
    except ScriptError:
        return Type(kind)  # the file may be there when it is read
    if kind == "matrix":
        return matrix(store.matrix_type(meta))
    if meta.column_types is not None:
        return frame(meta.column_types, meta.labels)
    if meta.value_type and meta.cols and meta.labels:
        return frame([meta.value_type] * meta.cols, meta.labels)
    return frame()


def _load(session: Session, name: str, as_frame: bool) -> Any:
    from dslc.io.typed.store import load

    needs_data(session)
    return load(name, as_frame, session.config.data_folder)


def _changed(name: str) -> ScriptError:
    return ScriptError(
        f"cannot read {name}: its types or labels have changed since the script was compiled",
        "keep data of different types in different files",
    )


@primitive()
def _read_matrix(session: Session, name: str, expected: Value) -> Value:
    from dslc.io.cells import is_dense, zeros

    cells, value_type = grid = _load(session, name, as_frame=False)
    if expected not in (None, value_type):
        raise _changed(name)
    if not is_dense(cells):
        if value_type is F64 or (expected and (value_type.is_float or session.config.precision == "float64")):
            return session.matrix(cells)
        cells = cells.toarray(out=zeros(grid.shape)).astype(value_type.dtype)
    return matrix_of(session, cells, known=expected is not None or value_type is F64)


@builtin("readMatrix")
def read_matrix(call: Call, filename: Text) -> Operand:
    """The matrix in a .csv, .mtx, .parquet or .dbdf file, in the value type that the .meta beside it states."""
    gives = _foreseen(call, filename, "matrix")
    return call.run(_read_matrix, filename, gives.value, gives=gives)


@primitive()
def _read_frame(session: Session, name: str, expected: Value) -> Frame:
    table = frame_of(*_load(session, name, as_frame=True))
    if expected and (expected.columns, expected.labels) != (tuple(column_types(table)), table.names):
        raise _changed(name)
    return table


@builtin("readFrame")
def read_frame(call: Call, filename: Text) -> Operand:
    """The frame in a .csv, .mtx, .parquet or .dbdf file, with the labels and types that the .meta beside it states."""
    gives = _foreseen(call, filename, "frame")
    is_known = gives.columns is not None and None not in (*gives.columns, *(gives.labels or ()))
    return call.run(_read_frame, filename, gives if is_known else None, gives=gives)


@primitive()
def _write(session: Session, data: Value, value_type: Value, name: str) -> None:
    from dslc.io.typed.data import Columns, Grid
    from dslc.io.typed.store import save

    needs_data(session)
    if type(data) is Frame:
        save(Columns(data.columns, data.names), name)
    elif type(data) is Matrix and (sparse := session.storage(data).sparse) is not None:
        save(Grid(sparse, value_type or F64), name)
    else:
        cells = cells_of(session, data, value_type)
        save(Grid(cells, value_type_of(cells)), name)


@builtin("write", "writeMatrix", "writeFrame")
def write(call: Call, arg: Table, filename: Text) -> None:
    """Store a matrix or a frame as .csv, .mtx, .parquet or .dbdf, with a .meta. A write that fails changes nothing."""
    from dslc.io.typed.store import stored_type

    written, name, columns = _written(call), filename.text, arg.type.columns
    if name is not None:
        stored = arg.type._replace(
            value=arg.value and stored_type(arg.value),
            columns=columns and tuple(each and stored_type(each) for each in columns),
        )
        written[os.path.abspath(name)] = stored
    else:
        written.clear()
        written[_ANY_FILE] = arg.type
    call.run_for_all(_write, arg, arg.value, filename)
