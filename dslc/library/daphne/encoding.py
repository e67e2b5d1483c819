"""Counting, coding and binning. Positions, codes and bins count from 0."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.memory import require_memory
from dslc.library.daphne import builtin
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import Cells, cells_of, matrix_of
from dslc.library.daphne.types import AnyMatrix, Double, Flag, Number, Numbers, Operand, Whole, matrix
from dslc.ops import cell, picking, rounding, tables
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix
from dslc.values.value_types import F64, SI64, STR, UI8, ValueType


@primitive()
def _counted(session: Session, down: Matrix, across: Matrix, rows: int, cols: int) -> Matrix:
    if down.shape.cols != 1 or across.shape != down.shape:
        raise ShapeError(f"ctable needs two columns of the same length, but these are {down.shape} and {across.shape}")
    positions = [np.trunc(session.peek(each)) for each in (down, across)]
    for each in positions:
        for position in each[~((each >= 0) & (each < 2**53))][:1]:
            raise ScriptError(f"ctable: positions count from 0, but one is {position:g}")
    sizes = tuple(None if size < 0 else size for size in (rows, cols))
    return session.evaluate(tables.contingency, [*(session.matrix(each + 1) for each in positions), 1.0], sizes)


@builtin("ctable")
def ctable(
    call: Call,
    lhs: Numbers,
    rhs: Numbers,
    weight: Number | None = None,
    res_num_rows: Whole | None = None,
    res_num_cols: Whole | None = None,
) -> Operand:
    """Adds the weight, by default 1.0, at row lhs[i] and column rhs[i]. With four arguments, the last two are sizes."""
    if weight is not None and res_num_rows is not None and res_num_cols is None:
        res_num_rows, res_num_cols = call.cast(weight, SI64), res_num_rows
        weight = None
    sizes = (res_num_rows or -1, res_num_cols or -1)
    counts = call.run(_counted, call.cast(lhs, F64), call.cast(rhs, F64), *sizes, gives=matrix(F64))
    if weight is None:
        return counts
    assert weight.value is not None
    weighted = call.builtin("*", call.cast(counts, weight.value), weight)
    return call.builtin("+", weighted, call.constant(0, SI64)) if weight.value.is_float else weighted  # no -0


@primitive()
def _one_hot(session: Session, target: Cells, info: Matrix, value_type: ValueType) -> Cells:
    if info.shape != (1, target.shape.cols):
        raise ShapeError(
            f"oneHot: info must be 1x{target.shape.cols}, a number for each column, but it is {info.shape}"
        )
    widths = session.peek(info).ravel()
    if not (widths >= -1).all() or not widths.any():
        hint = "-1 keeps a column, 0 drops it, and d encodes it in d columns"
        raise ScriptError("oneHot: info must hold numbers from -1 up, and not only 0", hint)
    rows, total = target.shape.rows, abs(widths).sum()
    require_memory(int(min(8 * max(rows, 1) * total, 2**62)), f"a {rows}x{total:.0f} matrix")
    result, left = np.zeros((rows, int(total)), "int64" if value_type is STR else value_type.dtype), 0
    for column, width in zip(cells_of(session, target, value_type).T, map(int, widths), strict=True):
        codes = picking.codes_of(column, sort=False)[0] if value_type is STR else column
        if width == -1:
            result[:, left] = codes
        elif width:
            for code in codes[~((codes >= 0) & (codes < width))][:1]:
                raise ScriptError(f"oneHot: a column with {width} codes takes 0 to {width - 1}, but it holds {code:g}")
            result[np.arange(rows), left + codes.astype("int64")] = 1
        left += abs(width)
    return matrix_of(session, result)


@builtin("oneHot")
def one_hot(call: Call, arg: AnyMatrix, info: Numbers) -> Operand:
    """For each column, info says: -1 keeps it, 0 drops it, and d turns its codes 0 to d - 1 into d columns."""
    arg, info = call.cast(arg, arg.value or F64), call.cast(call.cast(info, SI64), F64)
    return call.run(_one_hot, arg, info, arg.value, gives=matrix(SI64) if arg.value is STR else arg.type)


@primitive()
def _recoded(session: Session, column: Cells, sort: bool, value_type: ValueType | None) -> tuple[Cells, Cells]:
    if column.shape.cols != 1:
        raise ShapeError(f"recode needs one column, but this is {column.shape}")
    codes, values = picking.codes_of(cells_of(session, column, value_type).ravel(), sort)
    return matrix_of(session, codes.reshape(-1, 1)), matrix_of(session, values.reshape(-1, 1), value_type is not None)


@builtin("recode")
def recode(call: Call, arg: AnyMatrix, order_preserving: Flag) -> tuple[Operand, ...]:
    """A code for each cell of a column, and the value of each code: sorted, or in order of appearance."""
    return call.run_for_all(_recoded, arg, order_preserving, arg.value, gives=(matrix(SI64), arg.type))


@primitive()
def _binned(session: Session, target: Matrix, count: int, low: float, high: float) -> Matrix:
    if count < 1 or not -np.inf < low <= high < np.inf or (low == high and count > 1):
        hint = "the bounds must be finite, and differ if there are several bins"
        raise ScriptError(f"bin: cannot make {count} bins from {low:g} to {high:g}", hint if count > 0 else None)
    scaled = session.apply(cell.divide, (session.apply(cell.subtract, (target, low)), (high - low) / count or 1.0))
    bins = session.apply(cell.subtract, (session.apply(cell.ceil, (scaled,)), 1.0))
    return session.apply(cell.minimum, (session.apply(cell.relu, (bins,)), count - 1.0))


@builtin("bin")
def bin_(call: Call, arg: Numbers, num_bins: Whole, min_: Double | None = None, max_: Double | None = None) -> Operand:
    """The bin of each cell, among bins of equal width from min to max. These default to the extremes of the cells."""
    if (min_ is None) != (max_ is None):
        raise ScriptError("bin takes both min and max, or neither")
    cells = call.cast(arg, F64)
    bounds = [
        given or call.builtin(name, call.builtin("replace", cells, call.constant(np.nan), call.constant(neutral)))
        for given, name, neutral in ((min_, "aggMin", np.inf), (max_, "aggMax", -np.inf))
    ]
    return call.cast(call.run(_binned, cells, num_bins, *bounds, gives=matrix(F64)), arg.value or F64)


@primitive()
def _quantized(session: Session, target: Matrix, low: float, high: float) -> Matrix:
    bottom, top = np.float32(min(low, 0)), np.float32(max(high, 0))
    step = (top - bottom) / np.float32(256)
    if not 0 < step < np.inf:
        raise ScriptError(f"quantize: the range from {low:g} to {high:g} must be finite and hold more than 0")
    zero = np.floor(np.clip(255 - top / step, 0, 255) + np.float32(0.5))
    levels = np.clip(np.nan_to_num(zero + session.peek(target).astype("float32") / step), 0, 255)
    return session.matrix(rounding.round_half_away.kernel(np, levels))


@builtin("quantize")
def quantize(call: Call, arg: Numbers, min_: Double, max_: Double) -> Operand:
    """The cells as ui8, on a scale from min to max that includes 0."""
    return call.run(_quantized, call.cast(arg, F64), min_, max_, gives=matrix(UI8))
