"""`X[rows, cols]`, read and written. Scripts count from 1 and include both ends."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError, did_you_mean, plural
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.cellwise import operand
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import is_out_of_sight
from dslc.runtime.session import Session
from dslc.values import kinds, scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, describe, settle, stored
from dslc.values.lists import ENTRY, ListValue, list_of
from dslc.values.matrix import ONE_CELL, Matrix, Shape, Storage, untraced

builtin = Family(Effects.RECORDS)

_NAMES_LISTED = 12


def _positions(first: Lazy, last: Lazy, size: int, noun: str, target: Value) -> range:
    if first is None:
        return range(size)
    if type(first) is not int:
        first = kinds.INT.convert(first, "an index")
    if type(last) is not int:
        last = first if last is None else kinds.INT.convert(last, "an index")
    if 1 <= first <= last <= size:
        return range(first - 1, last)
    asked = f"{noun} {first} is" if first == last else f"{noun} range {first}:{last} is"
    if first > last:
        raise ScriptError(f"{asked} backwards, in {describe(target)}", "a range must not end before it starts")
    hint = "indices start at 1" if first < 1 else f"the last {noun} is {size}"
    raise ScriptError(f"{asked} outside {describe(target)}", hint)


def _column_named(target: Matrix | Frame, name: str) -> int:
    if not isinstance(target, Frame):
        if scalars.spelled(name) is not None:
            return kinds.INT.convert(name, "an index")
        raise ScriptError(f"only the columns of a frame have names, but this is {describe(target)}")
    count = target.names.count(name)
    if count > 1:
        raise ScriptError(f'{count} columns of the frame are named "{name}"', "pick one by its position")
    if not count:
        listed = ", ".join(target.names[:_NAMES_LISTED]) + ", ..." * (len(target.names) > _NAMES_LISTED)
        raise ScriptError(f'the frame has no column "{name}"', did_you_mean(name, target.names) or f"it has {listed}")
    return target.names.index(name) + 1


def _is_gathered(session: Session, index: Matrix, target: Matrix | Frame) -> bool:
    """Whether a single position is used like a vector of them, which spares a look at it."""
    if type(target) is not Matrix or not is_out_of_sight(session, untraced(index)):
        return False
    storage = untraced(target).storage
    return storage is None or storage.device is not None or target.shape.cells < session.small_cells


def _side(session: Session, first: Lazy, last: Lazy, target: Matrix | Frame, axis: int) -> Lazy:
    """A range of offsets, or a vector of positions."""
    is_cell = type(first) is Matrix and last is None and first.shape == ONE_CELL
    if is_cell and session.sees_cells(first) and not _is_gathered(session, first, target):
        first = session.peek(untraced(first)).item()
    elif type(first) is Matrix and last is None:
        from dslc.library.dml.vector_indexing import checked_positions

        return checked_positions(session, first, target, axis)
    return _positions(first, last, target.shape[axis], "column" if axis else "row", target)


def _area(session: Session, target: Value, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> tuple[Lazy, Lazy]:
    if type(target) is not Matrix and type(target) is not Frame:
        raise ScriptError(f"only a matrix, a frame or a list can be indexed, but this is {describe(target)}")
    if type(left) is str or type(right) is str:
        left, right = (_column_named(target, end) if type(end) is str else end for end in (left, right))
    if type(top) is str and type(target) is Frame and scalars.spelled(top) is None:
        raise ScriptError("the rows of a frame have no names", f'a column is picked after a comma: [, "{top[:60]}"]')
    return _side(session, top, bottom, target, 0), _side(session, left, right, target, 1)


def _entries(target: ListValue, first: Lazy, last: Lazy, column: Lazy) -> range:
    if column is not None and settle(column) != 1:
        raise ScriptError("a list takes one index, not two")
    first, last = (target.position_of(end) + 1 if type(end) is str else end for end in (first, last))
    return _positions(first, last, target.length, "entry", target)


def _is_cell(target: Lazy, top: Lazy, left: Lazy) -> bool:
    """Whether these are plain indices into a dense matrix on the host, which loops use more than any others."""
    if type(target) is not Matrix or type(top) is not int:
        return False
    storage, (rows, cols) = target.storage, target.shape
    is_plain = storage is not None and storage.host is not None and storage.constant is None and not storage.is_sparse
    return is_plain and 0 < top <= rows and (cols == 1 if left is None else type(left) is int and 0 < left <= cols)


def _read_cell(session: Session, target: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Value:
    if bottom is None and right is None and _is_cell(target, top, left) and not session.watched:
        return target.storage.host.item(top - 1, (left or 1) - 1)
    if type(target) is Frame and bottom is None and right is None and type(top) is int and type(left) is int:
        is_inside = 0 < top <= target.shape.rows and 0 < left <= target.shape.cols
        if is_inside and (cell := target.columns[left - 1].item(top - 1)) is not None:
            return cell
    return read_indexed(session, target, top, bottom, left, right)


@builtin("[]", sizes=sizes.indexed, walks_list=True, giving_cell=_read_cell)
def read_indexed(session: Session, target: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Value:
    if bottom is None and right is None and _is_cell(target, top, left) and not session.watched:
        left = left or 1
        return Matrix(ONE_CELL, Storage(target.storage.host[top - 1 : top, left - 1 : left].copy()))
    if type(target) is ListValue:
        if type(top) is int and bottom is None and left is None and 1 <= top <= target.length:
            return target.sliced(top - 1, top)
        entries = _entries(target, top, bottom, left)
        return target.sliced(entries.start, entries.stop)
    rows, cols = _area(session, target, top, bottom, left, right)
    if type(rows) is Matrix or type(cols) is Matrix:
        from dslc.library.dml.vector_indexing import read_picked

        return read_picked(session, target, (rows, cols))
    if type(target) is Frame:
        from dslc.library.dml.frame_overloads import read_frame_block

        return read_frame_block(target, rows, cols)
    return read_block(session, target, rows.start, cols.start, Shape(len(rows), len(cols)))


def _checked_key(target: Lazy, key: Lazy) -> int | str:
    if type(target) is Frame and type(key) is not str:
        raise ScriptError("[[...]] picks a frame's column by its name", "by position it is F[, 2]")
    if type(target) is not ListValue and type(target) is not Frame:
        hint = "its cells are picked with X[rows, cols]" if type(target) is Matrix else None
        raise ScriptError(f"only a list has entries, but this is {describe(target)}", hint)
    return key if type(key) is str else kinds.INT.convert(key, "the position of an entry")


@builtin("[[]]", walks_list=True)
def read_entry(session: Session, target: Lazy, key: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Lazy:
    if type(target) is ListValue:
        if type(key) is str:
            return target.buffer[target.position_of(key)]
        if type(key) is int and 1 <= key <= target.length:
            return target.buffer[key - 1]
        return target.buffer[_entries(target, _checked_key(target, key), None, None).start]
    return read_indexed(session, target, None, None, _checked_key(target, key), None)


def _write_entry(session: Session, target: Lazy, key: int | str, value: Lazy) -> Value:
    """A new name adds an entry or a column. So does the position after a list's last entry."""
    if key == "":
        raise ScriptError("the name of an entry cannot be empty")
    if type(target) is Frame:
        from dslc.library.dml.frame_overloads import with_new_column

        if key in target.names:
            return write_indexed(session, target, value, None, None, key, None)
        return with_new_column(session, target, str(key), value)
    if type(key) is str and not target.has_name(key):
        return target.appended(value, key)
    if key == target.length + 1:
        return target.appended(value)
    entries = target.entries
    entries[_entries(target, key, None, None).start] = value
    return ListValue(entries, target.names)


@builtin("[]=", sizes=sizes.written, stores=True, walks_list=True)
def write_indexed(
    session: Session, target: Lazy, value: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy
) -> Value:
    if type(value) in (float, int) and bottom is None and right is None and _is_cell(target, top, left):
        return write_block(session, target, float(value), top - 1, (left or 1) - 1)
    if type(value) is ListValue and value.length == 1 and value.has_name(ENTRY):
        return _write_entry(session, target, _checked_key(target, top), value.buffer[0])
    if type(target) is ListValue:
        return _write_entries(target, stored(value), _entries(target, top, bottom, left))
    rows, cols = _area(session, target, top, bottom, left, right)
    if type(rows) is Matrix or type(cols) is Matrix:
        from dslc.library.dml.vector_indexing import write_picked

        return write_picked(session, target, settle(value), (rows, cols))
    if type(target) is Frame:
        from dslc.library.dml.frame_overloads import write_frame_block

        return write_frame_block(session, target, settle(value), rows, cols)
    block, area = operand(value), Shape(len(rows), len(cols))
    if (block.shape if type(block) is Matrix else ONE_CELL) != area:
        hint = None if type(value) is Matrix else f"fill it with matrix(..., rows={area.rows}, cols={area.cols})"
        raise ShapeError(f"cannot write {describe(value)} into a {area} block of {describe(target)}", hint)
    return write_block(session, target, block, rows.start, cols.start)


@builtin("[]= names", effects=Effects.PURE, sizes=sizes.like_first, stores=True)
def write_names(session: Recorder, target: ListValue, value: ListValue, first: Lazy, last: Lazy) -> ListValue:
    """Follows `L[i] = list(name=v)`. A write by name keeps that name, and a list without names gets none."""
    if type(first) is str or not target.names or not value.names:
        return target
    names, positions = list(target.names), _entries(target, first, last, None)
    if len(positions) == value.length:
        names[positions.start : positions.stop] = value.names
    return ListValue(target.entries, names)


def _write_entries(target: ListValue, value: Value, positions: range) -> ListValue:
    """A list of the right length gives its entries, so that `L[i] = K[j]` copies one. Anything else is one entry."""
    fits = type(value) is ListValue and value.length == len(positions)
    if not fits and len(positions) != 1:
        raise ScriptError(f"cannot write {describe(value)} into {plural(len(positions), 'position')} of a list")
    entries = target.entries
    entries[positions.start : positions.stop] = list_of(value.entries if fits else [value]).buffer
    return ListValue(entries, target.names)
