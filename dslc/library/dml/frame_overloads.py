"""What operators, indexing, casts, joins and printing do when they meet a frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.memory import require_memory
from dslc.frames import tables
from dslc.ops import cell
from dslc.ops.cell import CellOp
from dslc.runtime.recorder import Recorder
from dslc.values import columns, formatting, kinds
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Value, describe
from dslc.values.matrix import Array, Matrix, Shape
from dslc.values.scalars import Scalar

_COMPARISONS = (cell.equal, cell.not_equal, cell.less, cell.less_equal, cell.greater, cell.greater_equal)


def _booleans(masks: Sequence[Array]) -> Frame:
    return Frame(masks, ["BOOLEAN"] * len(masks))


def cellwise_on_frames(op: CellOp, values: Sequence[Value]) -> Value:
    if op is cell.is_nan:
        return _booleans([columns.missing(column) for column in values[0].columns])
    if op not in _COMPARISONS or any(type(value) not in (Frame, *SCALAR_TYPES) for value in values):
        raise ScriptError(
            "a frame can only be compared with a frame or a scalar",
            "as.matrix(...) gives its numbers, and toString(...) its text",
        )
    first, *others = [value for value in values if type(value) is Frame]
    if others and others[0].shape != first.shape:
        raise ShapeError(f"the sizes of the frames do not match: {first.shape} and {others[0].shape}")

    def side(value: Value, j: int) -> tuple[Array, str]:
        frame, j = (value, j) if type(value) is Frame else (tables.cell_for(value, first.schema[j]), 0)
        return frame.columns[j], frame.schema[j]

    test = partial(op.formula, np)
    return _booleans([tables.compare_columns(test, [side(v, j) for v in values]) for j in range(first.shape.cols)])


def read_frame_block(frame: Frame, rows: range, cols: range) -> Frame:
    picked = frame if len(cols) == frame.shape.cols else tables.take_columns(frame, cols)
    return picked.with_rows(slice(rows.start, rows.stop))


def matrix_to_frame(session: Recorder, matrix: Matrix, names: Sequence[str] | None = None) -> Frame:
    require_memory(matrix.shape.cells * 8 + matrix.shape.cols * tables.COLUMN_BYTES, f"a {matrix.shape} frame")
    by_column = np.ascontiguousarray(session.array(matrix).T, float)
    return Frame(list(by_column), ["FP64"] * matrix.shape.cols, names)


def write_frame_block(session: Recorder, frame: Frame, value: Value, rows: range | Array, cols: Sequence[int]) -> Frame:
    area = Shape(len(rows), len(cols))
    block = matrix_to_frame(session, value) if type(value) is Matrix else value
    if type(value) in SCALAR_TYPES and area.cells == 1:
        block = tables.cell_for(value, frame.schema[cols[0]])
    if type(block) is not Frame or block.shape != area:
        hint = f"fill it with frame(..., rows={area.rows}, cols={area.cols})" if type(value) in SCALAR_TYPES else None
        raise ShapeError(f"cannot write {describe(value)} into a {area} block of {describe(frame)}", hint)
    return tables.with_block(frame, block, rows, cols)


def with_new_column(session: Recorder, frame: Frame, name: str, value: Value) -> Frame:
    column = matrix_to_frame(session, value) if type(value) is Matrix else value
    if type(column) is not Frame or column.shape != Shape(frame.shape.rows, 1):
        raise ShapeError(f'the new column "{name}" must be {frame.shape.rows}x1, but it is {describe(value)}')
    return Frame([*frame.columns, *column.columns], [*frame.schema, *column.schema], [*frame.names, name])


def join_frames(parts: Sequence[Value], by_columns: bool) -> Frame:
    role = f"{'cbind' if by_columns else 'rbind'}: each part that is joined to a frame"
    frames = [kinds.FRAME.convert(part, role) for part in parts]
    return tables.side_by_side(frames) if by_columns else tables.stacked(frames)


def frame_cell(frame: Frame) -> Scalar:
    value = frame.columns[0].item()
    if value is None:
        return "null" if frame.schema[0] == "STRING" else math.nan
    return value


def frame_to_matrix(session: Recorder, frame: Frame) -> Matrix:
    require_memory(frame.shape.cells * 8, f"a dense {frame.shape} matrix")
    hint = "transformencode turns text into numbers; if the word marks a gap, give it to read in naStrings"
    if frame.schema == ("STRING",):  # its numbers are a new array already
        return session.matrix(columns.converted_column(frame, 0, "FP64", hint)[:, None])
    cells = np.empty(frame.shape, order="F")
    for j in range(frame.shape.cols):
        cells[:, j] = columns.converted_column(frame, j, "FP64", hint)
    return session.matrix(cells)


def _printed(column: Array, type_: str, decimals: int) -> list[str]:
    if type_ == "FP64":
        return [formatting.cell_text(value, decimals) for value in column.tolist()]
    words = columns.texts(column, type_)
    gap = "NaN" if type_ == "FP32" else "null"
    return [gap if word is None else word.upper() if type_ == "BOOLEAN" else word for word in words]


def frame_text(frame: Frame, rows: int, cols: int, decimals: int, sep: str, linesep: str) -> str:
    shown = frame.with_columns(range(frame.shape.cols)[: cols if cols >= 0 else None])
    shown = shown.with_rows(slice(rows if rows >= 0 else None))
    cells = map(partial(_printed, decimals=max(decimals, 0)), shown.columns, shown.schema)
    lines = [
        f"# FRAME: nrow = {frame.shape.rows}, ncol = {frame.shape.cols}",
        f"#{sep}{sep.join(shown.names)}",
        f"#{sep}{sep.join(shown.schema)}",
        *map(sep.join, zip(*cells, strict=True)),
    ]
    return "".join(line + linesep for line in lines)


def replace_in_frame(frame: Frame, pattern: Value, replacement: Value) -> Frame:
    old = kinds.SCALAR.convert(pattern, "replace: pattern")
    return tables.replaced(frame, old, kinds.SCALAR.convert(replacement, "replace: replacement"))
