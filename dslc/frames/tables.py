"""Slicing, joining, comparing and editing frames."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from dslc.base.errors import ShapeError
from dslc.base.memory import require_memory
from dslc.values import columns, scalars
from dslc.values.columns import FLOATS, INTEGERS, CellError
from dslc.values.frames import DTYPES, Frame
from dslc.values.matrix import Array, Shape
from dslc.values.scalars import Scalar

COLUMN_BYTES = 200  # for the array object and the name of a column, beside its cells


def text_frame(cells: Sequence[Array], names: Sequence[str] | None = None) -> Frame:
    return Frame(cells, ["STRING"] * len(cells), names)


def text_row(words: Iterable[str]) -> Frame:
    return text_frame([columns.objects([word]) for word in words])


def scalar_frame(value: Scalar) -> Frame:
    type_ = columns.SCALAR_COLUMN_TYPES[type(value)]
    return Frame([np.array([value], DTYPES[type_])], [type_])


def missing_column(rows: int, type_: str) -> Array:
    return np.full(rows, math.nan, DTYPES[type_]) if type_ in FLOATS else np.full(rows, None)


def take_columns(frame: Frame, positions: Iterable[int]) -> Frame:
    """Default names say where a column is, so they are numbered afresh."""
    taken = frame.with_columns(positions)
    return Frame(taken.columns, taken.schema) if frame.has_default_names else taken


def positions_by_name(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted name is among `names`, or -1. Columns that share a name pair up in their order."""
    unused = defaultdict(list)
    for position, name in reversed(list(enumerate(names))):
        unused[name].append(position)
    return [unused[name].pop() if unused[name] else -1 for name in wanted]


def common_type(types: Iterable[str]) -> str:
    """The narrowest type that holds cells of all these types."""
    distinct = set(types)
    if "FP32" in distinct and distinct.intersection(INTEGERS):
        distinct.add("FP64")
    return next(type_ for type_ in DTYPES if type_ in distinct)


def _concatenated(pieces: Sequence[Array], type_: str) -> Array:
    joined = np.concatenate(pieces)
    gaps_are_gone = joined.dtype == object and type_ != "STRING" and not columns.missing(joined).any()
    return joined.astype(DTYPES[type_]) if gaps_are_gone else joined


def side_by_side(frames: Sequence[Frame]) -> Frame:
    frames = [frame for frame in frames if frame.columns]
    for frame in frames:
        if frame.shape.rows != frames[0].shape.rows:
            raise ShapeError(f"frames side by side need the same number of rows: {frames[0].shape} and {frame.shape}")
    cols = sum(frame.shape.cols for frame in frames)
    require_memory(cols * COLUMN_BYTES // 2, f"a frame of {cols} columns")  # the arrays are shared
    named = not all(frame.has_default_names for frame in frames)
    return Frame(
        [column for frame in frames for column in frame.columns],
        [type_ for frame in frames for type_ in frame.schema],
        [name for frame in frames for name in frame.names] if named else None,
    )


def _in_order_of(names: Sequence[str], frame: Frame) -> Frame:
    is_reordered = frame.names != names and sorted(frame.names) == sorted(names)
    return frame.with_columns(positions_by_name(names, frame.names)) if is_reordered else frame


def stacked(frames: Sequence[Frame]) -> Frame:
    """The first frame gives the names. Another that has the same ones is matched by them, and any other by position."""
    frames = [frame for frame in frames if frame.columns] or frames
    first = frames[0]
    for frame in frames:
        if frame.shape.cols != first.shape.cols:
            raise ShapeError(f"stacked frames need the same number of columns: {first.shape} and {frame.shape}")
    frames = [_in_order_of(first.names, frame) for frame in frames if frame.shape.rows] or [first]
    shape = Shape(sum(frame.shape.rows for frame in frames), first.shape.cols)
    require_memory(shape.cells * 8, f"a {shape} frame")
    schema = [common_type(types) for types in zip(*(frame.schema for frame in frames), strict=True)]
    joined = [
        _concatenated([columns.converted_column(frame, j, type_) for frame in frames], type_)
        for j, type_ in enumerate(schema)
    ]
    return Frame(joined, schema, first.names)


def _in_one_type(column: Array, type_: str, cells: Array, cells_type: str) -> tuple[Array, Array, str]:
    """The column keeps its type if the new cells fit it, and widens if they do not."""
    for wider in dict.fromkeys((type_, common_type((type_, cells_type)))):
        with suppress(CellError):
            fitted = columns.convert(cells, cells_type, wider)
            return columns.convert(column, type_, wider), fitted, wider
    raise AssertionError("the common type holds both")


def with_block(frame: Frame, block: Frame, rows: range | Array, cols: Sequence[int]) -> Frame:
    """Of a position that comes several times, the last counts."""
    require_memory(frame.shape.rows * block.shape.cols * 8, f"new columns for a {frame.shape} frame")
    cells, schema = list(frame.columns), list(frame.schema)
    for j, new, new_type in zip(cols, block.columns, block.schema, strict=True):
        old, new, schema[j] = _in_one_type(cells[j], schema[j], new, new_type)
        if isinstance(rows, range):
            cells[j] = _concatenated([old[: rows.start], new, old[rows.stop :]], schema[j])
        else:
            sources = np.arange(len(old))
            np.maximum.at(sources, rows, np.arange(len(old), len(old) + len(new)))
            cells[j] = _concatenated([_concatenated([old, new], schema[j])[sources]], schema[j])
    return Frame(cells, schema, frame.names)


def compare_columns(test: Callable[[Array, Array], Array], pair: Sequence[tuple[Array, str]]) -> Array:
    """Anything compares with text as text. A missing cell equals only a missing cell, and has no order."""
    type_ = common_type(type_ for _, type_ in pair)
    sides = [columns.convert(column, own, type_) for column, own in pair]
    left, right, left_gaps, right_gaps = np.broadcast_arrays(*sides, *map(columns.missing, sides))
    present = ~(left_gaps | right_gaps)
    result = np.full(len(left), bool(test(math.nan, math.nan)))  # true only for !=
    asks_for_equality = test(0, 1) == test(1, 0)
    if asks_for_equality:
        result[left_gaps & right_gaps] = test(0, 0)
    if present.all():
        return np.asarray(test(left, right), bool)
    result[present] = test(left[present], right[present])
    return result


def _matches(column: Array, type_: str, pattern: Scalar) -> Array:
    if pattern == "" or pattern != pattern:
        return columns.missing(column) | (column == "NaN" if type_ == "STRING" and pattern else False)
    word = scalars.text(pattern)
    if type_ == "STRING":
        return column == word
    is_truth_word = word.lower() in ("true", "false")
    if is_truth_word == (type_ == "BOOLEAN"):
        with suppress(CellError):
            wanted = columns.convert(columns.objects([word]), "STRING", type_)
            return columns.missing(column) if columns.missing(wanted)[0] else column == wanted[0]
    return np.zeros(len(column), bool)


def replaced(frame: Frame, pattern: Scalar, replacement: Scalar) -> Frame:
    """Cells that equal `pattern` become `replacement`. NaN and empty text stand for the missing cells."""
    cells, schema = list(frame.columns), list(frame.schema)
    for j, type_ in enumerate(frame.schema):
        hits = _matches(cells[j], type_, pattern)
        if hits.any():
            new = cell_for(replacement, type_)
            old, value, schema[j] = _in_one_type(cells[j], type_, new.columns[0], new.schema[0])
            cells[j] = _concatenated([np.where(hits, value, old)], schema[j])
    return Frame(cells, schema, frame.names)


def cell_for(value: Scalar, type_: str) -> Frame:
    """A scalar that is about to be stored in a column of this type. As text, it reads as it prints."""
    return scalar_frame(scalars.text(value) if type_ == "STRING" and type(value) is bool else value)


def _filled(column: Array, type_: str) -> Array:
    return ~columns.missing(column) & (column != ("0" if type_ == "STRING" else 0))


def _filled_rows(frame: Frame) -> Array:
    """Each column is looked at only in the rows that are still in doubt, and those of text last."""
    empty = np.arange(frame.shape.rows)
    for column, type_ in sorted(zip(frame.columns, frame.schema, strict=True), key=lambda each: each[1] == "STRING"):
        empty = empty[~_filled(column if len(empty) == len(column) else column[empty], type_)]
    keep = np.ones(frame.shape.rows, bool)
    keep[empty] = False
    return keep


def without_empty(frame: Frame, by_rows: bool, keep: Array | None, leave_one: bool) -> Frame:
    """Keeps the rows or columns that the mask `keep` picks, or else those with a cell that is not missing or zero."""
    if keep is None:
        filled = map(_filled, frame.columns, frame.schema)
        keep = _filled_rows(frame) if by_rows else np.array([each.any() for each in filled], bool)
    if keep.all() and len(keep):
        return frame
    if keep.any() or not leave_one:
        return frame.with_rows(keep) if by_rows else take_columns(frame, np.flatnonzero(keep))
    if by_rows:
        return Frame([missing_column(1, type_) for type_ in frame.schema], frame.schema, frame.names)
    return text_frame([missing_column(frame.shape.rows, "STRING")])
