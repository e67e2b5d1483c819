"""Tables of all pairs: of the values that two matrices hold side by side, or of a column and a row."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.cellwise import operand
from dslc.library.dml.choices import chosen
from dslc.library.dml.constructors import checked_shape
from dslc.ops import bitwise, cell, reorg, tables
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.device_tables import recorded_table
from dslc.runtime.picks import picking_table
from dslc.runtime.recorder import Recorder
from dslc.values import kinds
from dslc.values.kinds import Lazy, Stored, Value
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown

builtin = Family(Effects.PURE, any_labels=True)

_COMPARISONS = {
    "==": cell.equal,
    "!=": cell.not_equal,
    "<": cell.less,
    "<=": cell.less_equal,
    ">": cell.greater,
    ">=": cell.greater_equal,
}
_OPERATORS: dict[str, Op] = {
    **_COMPARISONS,
    "+": cell.add,
    "-": cell.subtract,
    "*": cell.multiply,
    "/": cell.divide,
    "%%": cell.modulus,
    "%/%": cell.int_divide,
    "^": cell.power,
    "min": cell.minimum,
    "max": cell.maximum,
    "&": cell.logical_and,
    "|": cell.logical_or,
    "xor": cell.logical_xor,
    "bitwand": bitwise.bit_and,
    "bitwor": bitwise.bit_or,
    "bitwxor": bitwise.bit_xor,
    "bitwshiftl": bitwise.shift_left,
    "bitwshiftr": bitwise.shift_right,
}


def _table_sizes(first: Lazy, second: Lazy, weights: Lazy, rows: Lazy, cols: Lazy, *_: Lazy) -> Unknown:
    if cols is None and rows is not None:  # table(A, B, rows, cols)
        rows, cols = weights, rows
    return sizes.stated(rows, cols)


def _side_by_side(session: Recorder, values: list[Lazy]) -> list[Operand]:
    """The operands in one shape. A row goes with a column of its length."""
    shapes = [each.shape for each in values if type(each) is Matrix]
    for position, each in enumerate(values):
        if type(each) is Matrix and each.shape != shapes[0]:
            if not (each.shape.is_vector and each.shape == shapes[0][::-1]):
                raise cell.sizes_differ(shapes[0], each.shape)
            values[position] = session.apply(reorg.transpose, (each,))
    return list(map(operand, values))


@builtin("table", "ctable", sizes=_table_sizes)
def table(
    session: Recorder,
    A: Value,
    B: Value,
    weights: Stored = None,
    odim1: int | None = None,
    odim2: int | None = None,
    outputEmptyBlocks: bool = True,
) -> Matrix:
    """Cell `[i, j]` counts the places where A is i and B is j, or adds up their weights. B and weights may be scalars.

    A row pairs with a column of its length.
    The size follows the largest values, unless it is given: `table(A, B, rows, cols)` or
    `table(A, B, weights, rows, cols)`. Pairs beyond it, and pairs with NaN, are dropped. Values below 1 are an error.
    """
    if odim1 is not None and odim2 is None:
        if weights is None or type(weights) is Matrix:
            raise ScriptError("table: the size needs both rows and columns", "write table(A, B, weights, rows, cols)")
        weights, odim1, odim2 = None, kinds.INT.convert(weights, "table: the number of rows"), odim1
    operands = _side_by_side(session, [A, B, 1.0 if weights is None else weights])
    height, width = (None if size == -1 else size for size in (odim1, odim2))
    checked_shape(height or 0, width or 0)
    size = height, width
    recorded = recorded_table(session, operands, size) or picking_table(session, operands, size)
    return recorded or session.evaluate(tables.contingency, operands, size)


@builtin("outer")
def outer(session: Recorder, column: Matrix, row: Matrix, op: str) -> Matrix:
    """Every cell of a column combined with every cell of a row, by an operator such as "*", "<" or "min"."""
    if column.shape != row.shape and (column.shape.cols != 1 or row.shape.rows != 1):
        hint = "transpose with t(...)" if column.shape.is_vector and row.shape.is_vector else None
        raise ShapeError(f"outer needs a column and a row, but they are {column.shape} and {row.shape}", hint)
    return session.apply(chosen(_OPERATORS, op, "outer: the operator"), (column, row))


@builtin("ppred")
def ppred(session: Recorder, left: Lazy, right: Lazy, op: str) -> Matrix:
    """An old way to compare cells: `ppred(X, 0, ">")` is `X > 0`."""
    if Matrix not in (type(left), type(right)):
        raise ScriptError("ppred needs a matrix", "compare scalars with the operator itself")
    return session.apply(chosen(_COMPARISONS, op, "ppred: the operator"), (operand(left), operand(right)))
