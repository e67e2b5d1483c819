"""Making frames, and asking about or repairing their names and types."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.memory import require_memory
from dslc.frames import schemas, tables
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.frame_overloads import matrix_to_frame
from dslc.runtime.session import Session
from dslc.values import columns, kinds
from dslc.values.columns import CellError
from dslc.values.frames import Frame
from dslc.values.kinds import Value, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape

builtin = Family(Effects.REPEATABLE)


def _words(values: Value, role: str) -> list[str]:
    """The text of a scalar, or of each in brackets or in a list."""
    entries = values.entries if type(values) is ListValue else values if type(values) is tuple else [values]
    return [kinds.STRING.convert(entry, role) for entry in entries]


@builtin("frame")
def frame(session: Session, data: Value, rows: int, cols: int, schema: Value = "STRING") -> Frame:
    """A frame from values in brackets, in row order. One row of values, or one value, is repeated.

    `schema` gives each column's type, as in ["STRING", "FP64"]. Without it every column holds text.
    """
    shape = Shape(rows, cols)
    if min(shape) < 0:
        raise ShapeError(f"a frame cannot be {shape}: sizes must not be negative")
    require_memory(shape.cells * 8 + cols * tables.COLUMN_BYTES, f"a {shape} frame")
    types = [columns.column_type(word) for word in _words(schema, "frame: each type")]
    if len(types) not in (1, cols):
        raise ShapeError(f"frame: the schema has {plural(len(types), 'type')} for {plural(cols, 'column')}")
    words = columns.objects(_words(data, "frame: each value"))
    if len(words) not in (1, cols, shape.cells):
        raise ShapeError(
            f"frame: the data has {plural(len(words), 'value')}, but {shape} needs {shape.cells}",
            f"give all of them, one row of {cols}, or one value",
        )
    grid = np.broadcast_to(words, (1, cols)) if len(words) in (1, cols) else words.reshape(shape)
    types = types * cols if len(types) == 1 else types
    cells = []
    for j, type_ in enumerate(types):
        try:
            cells.append(columns.convert(grid[:, j], "STRING", type_).repeat(rows if len(grid) == 1 else 1))
        except CellError as error:
            raise error.in_column(str(j + 1)) from None
    return Frame(cells, types)


@builtin("as.frame", unwraps=True)
def as_frame(session: Session, target: Value, names: Value = None) -> Frame:
    """A frame from a matrix, a scalar or a list with one entry. A list of `names` names the columns."""
    while type(target) is ListValue and target.length == 1:
        target = settle(target.buffer[0])
    if type(target) is Matrix:
        target = matrix_to_frame(session, target)
    elif type(target) in kinds.SCALAR_TYPES:
        target = tables.scalar_frame(target)
    elif type(target) is not Frame:
        raise ScriptError(f"as.frame cannot convert {describe(target)}", "pick one entry first, as in L[1]")
    if names is None:
        return target
    labels = _words(names, "as.frame: each name")
    if len(labels) != target.shape.cols:
        raise ShapeError(f"as.frame: {plural(len(labels), 'name')} for {plural(target.shape.cols, 'column')}")
    return Frame(target.columns, target.schema, labels)


@builtin("colnames")
def colnames(session: Session, target: Frame) -> Frame:
    """The names of the columns, as a frame of one row."""
    return tables.text_row(target.names)


@builtin("typeof")
def typeof(session: Session, target: Frame) -> Frame:
    """The types of the columns, as a frame of one row."""
    return tables.text_row(target.schema)


@builtin("detectSchema")
def detect_schema(session: Session, target: Frame) -> Frame:
    """The narrowest type that keeps each column's cells, as a frame of one row. "·n" marks a column with gaps."""
    return tables.text_row(map(schemas.detected_type, target.columns, target.schema))


def _check_row(name: str, role: str, row: Value, target: Frame) -> None:
    if row.shape != (1, target.shape.cols):
        raise ShapeError(f"{name}: {role} must be 1x{target.shape.cols} for {describe(target)}, but it is {row.shape}")


def _schema_words(name: str, schema: Frame, target: Frame) -> list[str]:
    _check_row(name, "the schema", schema, target)
    return [str(column[0] or "") for column in schema.columns]


@builtin("applySchema")
def apply_schema(session: Session, target: Frame, schema: Frame) -> Frame:
    """The frame with the types in a frame of one row, such as detectSchema gives."""
    types = [columns.column_type(word) for word in _schema_words("applySchema", schema, target)]
    hint = "dropInvalidType(...) makes such cells missing"
    return Frame([columns.converted_column(target, j, new, hint) for j, new in enumerate(types)], types, target.names)


@builtin("dropInvalidType")
def drop_invalid_type(session: Session, target: Frame, schema: Frame) -> Frame:
    """The frame with those cells missing that do not have their column's type in `schema`, a frame of one row."""
    return schemas.without_wrong_types(target, _schema_words("dropInvalidType", schema, target))


@builtin("dropInvalidLength")
def drop_invalid_length(session: Session, target: Frame, lengths: Matrix) -> Frame:
    """The frame with those cells missing that are longer than their column's entry in the row `lengths`, unless -1."""
    _check_row("dropInvalidLength", "the lengths", lengths, target)
    return schemas.without_long_cells(target, session.peek(lengths)[0].tolist())


@builtin("valueSwap")
def value_swap(session: Session, target: Frame, schema: Frame) -> Frame:
    """The frame with two cells of a row exchanged wherever that gives both the types in `schema`."""
    return schemas.with_swaps_undone(target, _schema_words("valueSwap", schema, target))


@builtin("freplicate")
def replicate_row(session: Session, target: Frame, row: Frame) -> Frame:
    """The frame with every row replaced by `row`."""
    _check_row("freplicate", "the row", row, target)
    return tables.with_block(target, row.with_rows(np.zeros(target.shape.rows, int)), *map(range, target.shape))
