"""Finding, sorting, replacing and dropping cells by their values."""

from __future__ import annotations

from dslc.base.errors import ShapeError
from dslc.frames import tables
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family, frame_overloads
from dslc.library.dml.cellwise import operand
from dslc.library.dml.choices import chosen
from dslc.library.dml.composer import Composer
from dslc.library.dml.positions import require_countable
from dslc.ops import cell, reduce, selection
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Matrix, Shape, constant_matrix
from dslc.values.unknown import Unknown, kind_of, sizes_of

builtin = Family(Effects.PURE)

_MARGINS = {"rows": 0, "cols": 1}
_DIRECTIONS = {"rc": reduce.ALL, "r": reduce.EACH_ROW, "c": reduce.EACH_COLUMN}


@builtin("rowIndexMax", any_labels=True, sizes=sizes.one_per_row)
def row_index_max(session: Recorder, target: Matrix) -> Matrix:
    """For each row, the column of its largest cell. Of equal cells the last wins, and NaN is passed over."""
    return session.apply(selection.column_of_largest, (target,))


@builtin("rowIndexMin", any_labels=True, sizes=sizes.one_per_row)
def row_index_min(session: Recorder, target: Matrix) -> Matrix:
    """For each row, the column of its smallest cell. Of equal cells the last wins, and NaN is passed over."""
    return session.apply(selection.column_of_smallest, (target,))


@builtin("order")
def order(
    session: Recorder, target: Matrix, by: Value = 1, decreasing: bool = False, index__return: bool = False
) -> Matrix:
    """The rows sorted by column `by`, or by a vector of columns of which the first matters most.

    Equal rows keep their order, and NaN counts as the largest value. `index.return` gives the row numbers instead.
    """
    if type(by) is Matrix:
        columns = [scalars.cut(column) for column in session.peek(by).ravel().tolist()]
    else:
        columns = [kinds.INT.convert(by, "order: by")]
    if not columns:
        raise ShapeError(f"order: by names no column, as it is {by.shape}")
    for column in columns:
        if not 1 <= column <= target.shape.cols:
            raise ShapeError(f"order: cannot sort a {target.shape} matrix by column {column}")
    op = selection.sorting_order if index__return else selection.sort_rows
    return session.apply(op, (target,), (tuple(column - 1 for column in columns), decreasing))


def _remaining_sizes(target: Lazy, margin: Lazy, *_: Lazy) -> Unknown:
    rows, cols = sizes_of(target)
    kind = Frame if kind_of(target) is Frame else Matrix
    return Unknown(kind, rows if margin == "cols" else None, cols if margin == "rows" else None)


@builtin("removeEmpty", sizes=_remaining_sizes)
def remove_empty(
    session: Recorder, target: Value, margin: str, select: Matrix | None = None, empty__return: bool = True
) -> Value:
    """A matrix or frame without its empty "rows" or "cols", or without those that the vector `select` marks with 0.

    If nothing is left, the result is one row or column of zeros, or with `empty.return=FALSE` none at all.
    """
    axis = chosen(_MARGINS, margin, "removeEmpty: margin")
    if type(target) is not Frame:
        target = kinds.MATRIX.convert(target, "removeEmpty: target")
    if select is not None and not (select.shape.cells == target.shape[axis] and min(select.shape) <= 1):
        raise ShapeError(
            f"removeEmpty: select must be a vector with one cell for each of the {target.shape[axis]} {margin}, "
            f"but it is {select.shape}"
        )
    if type(target) is Frame:
        marks = None if select is None else session.peek(select).ravel() != 0
        return tables.without_empty(target, axis == 0, marks, empty__return)
    if select is None:
        kept = session.evaluate(selection.drop_empty, (target,), (axis,))
    else:
        kept = session.evaluate(selection.keep_marked, (target, select), (axis,))
    if kept.shape[axis] or not empty__return:
        return kept
    return constant_matrix(Shape(target.shape.rows, 1) if axis else Shape(1, target.shape.cols), 0.0)


@builtin("nonZeros", sizes=lambda target: Unknown(Matrix, None, 3))
def non_zeros(session: Recorder, target: Matrix) -> Matrix:
    """A row for each cell that is not 0, in row order: its row, its column and its value. `table` undoes it."""
    require_countable(session, max(target.shape), "nonZeros")
    return session.evaluate(selection.non_zero_cells, (target,))


def _number(value: Lazy, role: str) -> Lazy:
    """A number, which may come as text: scripts write `pattern="NaN"`."""
    if type(value) is str and (parsed := scalars.parse_number(value)) is not None:
        return float(parsed)
    return operand(kinds.LAZY_DOUBLE.convert(value, role))


@builtin("replace", sizes=sizes.like_first, skips_unknown=True)
def replace(session: Recorder, target: Value, pattern: Lazy, replacement: Lazy) -> Value:
    """A matrix or frame with `replacement` in every cell that equals `pattern`, which may be NaN."""
    if type(target) is Frame:
        return frame_overloads.replace_in_frame(target, settle(pattern), settle(replacement))
    cells = kinds.MATRIX.convert(target, "replace: target")
    old, new = _number(pattern, "replace: pattern"), _number(replacement, "replace: replacement")
    return session.apply(cell.replace, (cells, old, new))


@builtin("contains", skips_unknown=True)
def contains(session: Recorder, target: Matrix, pattern: Value) -> Lazy:
    """Whether any cell equals the scalar `pattern`, which may be NaN, or any row equals the row `pattern`."""
    compose = Composer(session)
    if type(pattern) is Matrix and pattern.shape.cells != 1:
        if pattern.shape != (1, target.shape.cols):
            raise ShapeError(f"contains: the pattern must be a row of the {target.shape} target, not {pattern.shape}")
        matches = compose(cell.logical_not, compose.sum(compose(cell.not_equal, target, pattern), reduce.EACH_ROW))
    else:
        wanted = session.peek(pattern).item() if type(pattern) is Matrix else _number(pattern, "contains: pattern")
        is_nan = wanted != wanted
        matches = compose(cell.is_nan, target) if is_nan else compose(cell.equal, target, wanted)
    return session.scalar(compose(cell.greater, compose.sum(matches), 0.0), boolean=True)


@builtin("unique")
def unique(session: Recorder, data: Matrix, dir: str = "rc") -> Matrix:
    """The distinct values in ascending order, as a column.

    With `dir="r"` or `dir="c"` they are found for each row or column, and padded with zeros.
    """
    return session.evaluate(selection.distinct, (data,), (chosen(_DIRECTIONS, dir, "unique: dir"),))


@builtin("countDistinct")
def count_distinct(session: Recorder, data: Matrix, dir: str = "rc") -> Value:
    """The number of distinct values, or with `dir="r"` or `dir="c"` that of each row or column."""
    scope = chosen(_DIRECTIONS, dir, "countDistinct: dir")
    counts = session.apply(selection.distinct_count, (data,), (scope,))
    return int(session.peek(counts).item()) if scope == reduce.ALL else counts


@builtin("countDistinctApprox")
def count_distinct_approx(session: Recorder, data: Matrix, dir: str = "rc", type: str = "KMV") -> Value:
    """As countDistinct: the count is exact, whichever sketch `type` names."""
    return count_distinct(session, data, dir)


@builtin("rowCountDistinct", "rowCountDistinctApprox")
def row_count_distinct(session: Recorder, data: Matrix, type: str = "KMV") -> Matrix:
    """The exact number of distinct values in each row, whichever sketch `type` names."""
    return count_distinct(session, data, "r")


@builtin("colCountDistinct", "colCountDistinctApprox")
def col_count_distinct(session: Recorder, data: Matrix, type: str = "KMV") -> Matrix:
    """The exact number of distinct values in each column, whichever sketch `type` names."""
    return count_distinct(session, data, "c")
