"""`X[rows, cols]`, read and written, and `X[[rows, cols]]`.

Scripts count from 0 and leave out the end of a range. The core's "[]" takes the first and last position counted from 1,
so the rules add 1 to the start of each range.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import wholes
from dslc.library.daphne.rules import Call, accepted, primitive
from dslc.library.daphne.storage import Cells, cells_of, frame_of, host_arrays, is_sparse, label_position
from dslc.library.daphne.types import Operand, Type, frame, interchangeable
from dslc.ops import cell, gather
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Matrix, Shape
from dslc.values.value_types import F64, STR, HostMatrix

_NOUNS = ("row", "column")


class Span(NamedTuple):
    start: Operand | None
    stop: Operand | None


Index: TypeAlias = Operand | Span | None


def _described(target: Value) -> str:
    return f"a {target.shape} {'frame' if type(target) is Frame else 'matrix'}"


def _outside(asked: str, target: Value, axis: int) -> ScriptError:
    size = target.shape[axis]
    hint = f"{_NOUNS[axis]}s count from 0 to {size - 1}, and a range leaves out its end" if size else None
    return ScriptError(f"{_NOUNS[axis]} {asked} is outside {_described(target)}", hint)


def _range(first: Lazy, last: Lazy, target: Value, axis: int) -> slice:
    size = target.shape[axis]
    if first is None:
        return slice(0, size)
    first, last = settle(first) - 1, settle(last)
    start = first + size if first < 0 else first
    stop = start + 1 if last is None else last + size if last < 0 else last
    if 0 <= start <= stop <= size:
        return slice(start, stop)
    if last is not None and 0 <= stop < start <= size:
        raise ScriptError(f"{_NOUNS[axis]} range {first}:{last} ends before it starts, in {_described(target)}")
    raise _outside(str(first) if last is None else f"range {first}:{last}", target, axis)


def _area(rows: slice, cols: slice) -> Shape:
    return Shape(rows.stop - rows.start, cols.stop - cols.start)


@primitive("[]", effects=Effects.RECORDS, sizes=sizes.indexed)
def _read(session: Session, target: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Value:
    rows, cols = _range(top, bottom, target, 0), _range(left, right, target, 1)
    if type(target) is Matrix:
        block = read_block(session, target, rows.start, cols.start, _area(rows, cols))
        return block if target.storage else wholes.inheriting(block, target)
    if type(target) is HostMatrix:
        return target.block(rows, cols)
    return _frame_part(_frame_part(target, range(cols.start, cols.stop), 1), rows, 0)


@primitive("[]=", effects=Effects.RECORDS, sizes=sizes.like_first)
def _write(session: Session, target: Lazy, block: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Value:
    rows, cols = _range(top, bottom, target, 0), _range(left, right, target, 1)
    area = _area(rows, cols)
    if block.shape != area:
        hint = "transpose it with t(...)" if block.shape == area[::-1] else None
        raise ShapeError(f"cannot write {_described(block)} into a {area} block of {_described(target)}", hint)
    if type(target) is Matrix and type(block) is Matrix:
        return write_block(session, target, block, rows.start, cols.start)
    if type(target) is Matrix:
        target = HostMatrix(host_arrays(session, (target, block))[0])
    return target.with_block(rows, cols, cells_of(session, block, target.value_type))


def _require_column(vector: Cells, noun: str) -> None:
    if vector.shape.cols != 1:
        hint = "transpose it with t(...)" if vector.shape.rows == 1 else None
        raise ShapeError(f"the {noun} must be one column, but this is {vector.shape}", hint)


def _frame_part(target: Frame, positions: Any, axis: int) -> Frame:
    if axis:
        part = frame_of([target.columns[each] for each in positions], [target.names[each] for each in positions])
    else:
        part = target.with_rows(positions)
    if not part.columns:  # it has no column to tell its height by
        rows = np.arange(target.shape.rows)
        part.shape = Shape(len(rows if axis else rows[positions]), 0)
    return part


@primitive(effects=Effects.RECORDS)
def _at_positions(session: Session, target: Value, positions: Cells, axis: int) -> Value:
    _require_column(positions, f"{_NOUNS[axis]} positions")
    size = target.shape[axis]
    sparse = target.storage.sparse if is_sparse(target) else None
    if type(target) is type(positions) is Matrix and sparse is None:
        low, high = wholes.range_of(session, positions)
        if 0 <= low <= high < size:
            return session.apply(gather.take, (target, session.apply(cell.add, (positions, 1.0))), (axis,))
    cells = cells_of(session, positions, None).ravel()
    for position in cells[~((cells > -size - 1.0) & (cells < size))][:1]:
        raise _outside(f"{position:.16g}", target, axis)
    chosen = cells.astype("int64")
    if type(target) is Frame:
        return _frame_part(target, chosen, axis)
    if sparse is not None:
        return session.matrix(sparse[:, chosen] if axis else sparse[chosen])
    wanted = f"{plural(len(chosen), _NOUNS[axis])} of {_described(target)}"
    require_memory(8 * len(chosen) * target.shape[1 - axis], wanted)
    picked = cells_of(session, target, None).take(chosen, axis)
    return HostMatrix(picked) if type(target) is HostMatrix else session.matrix(picked)


@primitive(effects=Effects.RECORDS)
def _where_marked(session: Session, target: Value, marks: Matrix, axis: int) -> Value:
    _require_column(marks, f"{_NOUNS[axis]} marks")
    if marks.shape.rows != target.shape[axis]:
        needs = plural(target.shape[axis], "mark")
        raise ShapeError(
            f"{_described(target)} needs {needs}, one for each {_NOUNS[axis]}, but gets {marks.shape.rows}"
        )
    if type(target) is Matrix:
        from dslc.ops.selection import keep_marked  # it loads NumPy

        return session.evaluate(keep_marked, (target, marks), (axis,))
    positions = np.flatnonzero(session.peek(marks))
    if type(target) is Frame:
        return _frame_part(target, positions, axis)
    return HostMatrix(target.cells.take(positions, axis))


@primitive(effects=Effects.RECORDS)
def _labelled(session: Session, target: Frame, label: str) -> Frame:
    return target.with_columns([label_position(target.names, label)])


def _require_table(target: Operand) -> None:
    if target.kind not in ("matrix", "frame"):
        hint = "remove(list, position) takes an entry out" if target.kind == "list" else None
        raise ScriptError(f"only a matrix or a frame can be indexed, but this is {target.type}", hint)


def _bounds(call: Call, target: Operand, index: Index, axis: int) -> tuple[Operand | None, Operand | None]:
    def position(value: Operand) -> Operand:
        return accepted(call, value, "Whole", f"a {_NOUNS[axis]} position")

    if index is None or index == (None, None):
        return None, None
    one = call.constant(1)
    if not isinstance(index, Span):
        return call.builtin("+", position(index), one), None
    first = one if index.start is None else call.builtin("+", position(index.start), one)
    return first, position(index.stop or call.builtin("ncol" if axis else "nrow", target))


def _some_columns(table: Type, picked: slice | None) -> Type:
    """The type of those columns of a frame, or of any of them."""
    if table.kind != "frame" or table.columns is None or table.labels is None:
        return table
    if picked is not None:
        return frame(table.columns[picked], table.labels[picked])
    return Type("frame", table.columns[0] if len(set(table.columns)) == 1 else None)


def _constant_slice(first: Operand | None, last: Operand | None) -> slice | None:
    if first is None:
        return slice(None)
    if not isinstance(first.constant, int) or (last is not None and last.constant is None):
        return None
    return slice(first.constant - 1, last.constant if last else first.constant or None)


def _is_matrix(index: Index) -> bool:
    return isinstance(index, Operand) and index.kind == "matrix"


def _is_label(index: Index) -> bool:
    return isinstance(index, Operand) and index.type == Type("scalar", STR)


def _refuse_label(target: Operand, rows: Index, cols: Index) -> None:
    if _is_label(rows) or (_is_label(cols) and target.kind != "frame"):
        raise ScriptError("only the columns of a frame have labels", "give a position, counted from 0")


def read(call: Call, target: Operand, rows: Index, cols: Index) -> Operand:
    _require_table(target)
    _refuse_label(target, rows, cols)
    if isinstance(cols, Operand) and _is_label(cols):
        labels = target.type.labels or ()
        at = labels.index(cols.text) if cols.text is not None and cols.text in labels else None
        gives = _some_columns(target.type, None if at is None else slice(at, at + 1))
        target, cols = call.run(_labelled, target, cols, gives=gives), None
    ranged = [None if _is_matrix(index) else index for index in (rows, cols)]
    if ranged != [None, None]:
        down, across = (_bounds(call, target, index, axis) for axis, index in enumerate(ranged))
        target = call.run(_read, target, *down, *across, gives=_some_columns(target.type, _constant_slice(*across)))
    for axis, index in enumerate((rows, cols)):
        if isinstance(index, Operand) and _is_matrix(index):
            positions = accepted(call, index, "Numbers", f"the {_NOUNS[axis]} positions")
            gives = _some_columns(target.type, None) if axis else target.type
            target = call.run(_at_positions, target, positions, axis, gives=gives)
    return target


def filtered(call: Call, target: Operand, rows: Operand | None, cols: Operand | None) -> Operand:
    _require_table(target)
    for axis, marks in enumerate((rows, cols)):
        if marks is not None:
            marks = call.cast(accepted(call, marks, "Numbers", f"the {_NOUNS[axis]} marks"), F64)
            gives = _some_columns(target.type, None) if axis else target.type
            target = call.run(_where_marked, target, marks, axis, gives=gives)
    return target


def written(call: Call, target: Operand, rows: Index, cols: Index, block: Operand) -> Operand:
    """The value type of a matrix to write into must be known. The last thing that this runs is the write."""
    if target.kind != "matrix":
        raise ScriptError(f"only a matrix can be written by index, but this is {target.type}")
    _refuse_label(target, rows, cols)
    if _is_matrix(rows) or _is_matrix(cols):
        hint = "as.scalar(...) makes a position of a single cell"
        raise ScriptError("a write takes single positions and ranges, not a matrix of positions", hint)
    if block.kind != "matrix":
        hint = (
            "write [x] for one cell, or fill(x, rows, cols)" if block.kind == "scalar" else "as.matrix(...) converts it"
        )
        raise ScriptError(f"only a matrix can be written into a matrix, but this is {block.type}", hint)
    assert target.value is not None
    if block.value and not interchangeable(block.value, target.value):
        raise ScriptError(f"cannot write {block.type} into {target.type}", f"cast it with as.{target.value}(...)")
    block = call.cast(block, target.value)
    bounds = [*_bounds(call, target, rows, 0), *_bounds(call, target, cols, 1)]
    return call.run(_write, target, block, *bounds, gives=target.type)
