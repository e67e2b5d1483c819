"""Exact arithmetic on matrices of integers.

It is done in floats, and so recorded and fused, whenever the ranges of the operands show that floats are exact and that
nothing wraps round. Otherwise it is done at once in NumPy's integers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.library.daphne.storage import Cells, array_of, exact_limit, is_sparse, matrix_of, result_shape
from dslc.library.dml.cellwise import operand
from dslc.ops import cell, linalg, reduce, rounding, scans
from dslc.ops.op import Op
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import is_compiling, leave_unless_within
from dslc.values.matrix import Array, Matrix, Pending
from dslc.values.value_types import BOOL, HostMatrix, ValueType

Range: TypeAlias = tuple[float, float]

# What is known of matrices that have not been computed yet.
_RANGES: WeakKeyDictionary[Matrix, Range] = WeakKeyDictionary()

COMPARISONS = (cell.equal, cell.not_equal, cell.less, cell.less_equal, cell.greater, cell.greater_equal)
_MAY_GIVE_MINUS_ZERO = (cell.multiply, cell.negate, cell.int_divide, rounding.remainder)  # which truncating undoes


def noted(matrix: Cells, low: float, high: float) -> Cells:
    if type(matrix) is Matrix and (matrix.storage is None or matrix.storage.host is None):
        _RANGES[matrix] = low, high
    return matrix


def inheriting(result: Cells, *sources: Cells) -> Cells:
    """For a result whose cells are all among those of the sources."""
    if _RANGES and all(type(each) is Matrix and each in _RANGES and each.storage is None for each in sources):
        return noted(result, min(_RANGES[each][0] for each in sources), max(_RANGES[each][1] for each in sources))
    return result


def range_of(session: Recorder, value: Any) -> Range:
    """Bounds on the cells of a Matrix, or on a number. They are NaN if a cell is."""
    if type(value) is Pending:
        value = value.value()
    if type(value) is not Matrix:
        return value, value
    if (value.storage is None or value.storage.host is None) and value in _RANGES:
        session.effects += 1  # the key of a call memo holds no ranges
        return _RANGES[value]
    storage = session.storage(value)
    if storage.constant is not None:
        return storage.constant, storage.constant
    if storage.is_sparse:
        return float(storage.sparse.data.min(initial=0)), float(storage.sparse.data.max(initial=0))
    cells = session.peek(value)
    if cells.size <= 1:
        return (cells.item(),) * 2 if cells.size else (0, 0)
    return float(cells.min()), float(cells.max())


def fits(session: Recorder, bounds: Range, value_type: ValueType) -> bool:
    limit = exact_limit(session) - 1
    return max(value_type.lowest, -limit) <= bounds[0] and bounds[1] <= min(value_type.highest, limit)


def kept_exact(session: Any, result: Matrix, value_type: ValueType) -> Matrix:
    """A hot loop has no ranges to go by, so it checks its integers, and leaves them to the interpreter if they grow."""
    if value_type.is_whole and is_compiling(session):
        limit = 2**24 - 1 if session.is_single else 2**53 - 1
        leave_unless_within(session, result, max(value_type.lowest, -limit), min(value_type.highest, limit))
    return result


def _products(left: Range, right: Range) -> Range:
    corners = [one * other for one in left for other in right]
    return min(corners), max(corners)


def _divided(left: Range, right: Range) -> Range | None:
    if right[0] <= 0 <= right[1]:
        return None
    largest = max(-left[0], left[1])
    return (0 if left[0] >= 0 and right[0] > 0 else -largest), largest


def _terms(first: Any, count: int) -> Range:
    """How many of so many of its cells may be other than 0."""
    return 0, min(count, first.storage.sparse.nnz) if is_sparse(first) else count


def _reach(op: Op, ranges: Sequence[Range], first: Any, params: tuple[Any, ...]) -> Range | None:
    """Bounds on the result and on all that leads to it, if any are known. `first` is the first operand."""
    left, right = ranges[0], ranges[-1]
    if op is reduce.total:
        return _products(left, _terms(first, params[0].count(first.shape)))
    if op is scans.running_sum:
        return _products(left, _terms(first, first.shape.rows))
    if op is linalg.matmul:
        return _products(_products(left, right), _terms(first, first.shape.cols))
    if op in COMPARISONS:
        return 0, 1
    return _REACH[op](left, right) if op in _REACH else None


_REACH: dict[Op, Callable[[Range, Range], Range | None]] = {
    cell.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    cell.subtract: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    cell.multiply: _products,
    cell.square: lambda a, _: (0, _products(a, a)[1]),
    cell.int_divide: _divided,
    rounding.remainder: _divided,
    cell.minimum: lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    cell.maximum: lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    cell.negate: lambda a, _: (-a[1], -a[0]),
    cell.absolute: lambda a, _: (0, max(-a[0], a[1])),
    cell.sign: lambda a, _: (-1 if a[0] < 0 else 0, 1),
}


def division_by_zero() -> ScriptError:
    return ScriptError("integer division by 0", "cast an operand with as.f64(...) to get inf or nan")


def _remainder(left: Array, right: Array) -> Array:
    if not right.all():
        raise division_by_zero()
    return np.fmod(left, right)


def _power(base: Array, exponent: Array) -> Array:
    """Of the negative powers, only those of 1 and -1 do not truncate to 0."""
    is_negative = exponent < 0
    return np.where(is_negative & (np.abs(base) != 1), 0, base ** np.where(is_negative, exponent % 2, exponent))


# The other ops have reference kernels that work on integers as they are.
_ON_INTEGERS: dict[Op, Callable[..., Array]] = {
    cell.int_divide: lambda left, right: (left - _remainder(left, right)) // right,
    rounding.remainder: _remainder,
    cell.power: _power,
    cell.sign: lambda cells: np.sign(cells),
}


def apply_exactly(
    session: Recorder, op: Op, value_type: ValueType, operands: Sequence[Any], params: tuple[Any, ...] = ()
) -> Cells:
    """The operands are matrices and ints of this value type, which the result has too."""
    if is_compiling(session) and (op in _REACH or op in COMPARISONS or op is reduce.total or op is scans.running_sum):
        result = _in_floats(session, op, operands, params)
        return result if op in COMPARISONS else kept_exact(session, result, value_type)
    shape, limit = result_shape(op, operands, params), exact_limit(session)
    if HostMatrix not in map(type, operands):
        if op in COMPARISONS and all(abs(each) <= limit for each in operands if isinstance(each, int)):
            return noted(_in_floats(session, op, operands, params), 0, 1)
        ranges = [range_of(session, each) for each in operands]
        reach = _reach(op, ranges, operands[0], params)
        if reach is not None and all(fits(session, each, value_type) for each in (*ranges, reach)):
            return noted(_in_floats(session, op, operands, params), *reach)
        if reach is not None and (estimated := [each for each in operands if is_sparse(each) and each in _RANGES]):
            # Estimates grow with each op. Looking at the cells costs far less than making them dense.
            for each in estimated:
                _RANGES.pop(each, None)
            return apply_exactly(session, op, value_type, operands, params)

    require_memory(8 * shape.cells, f"a {shape} matrix")
    dtype = "int64" if value_type is BOOL else value_type.dtype
    arrays = [array_of(session, each, value_type).astype(dtype, copy=False) for each in operands]
    cells = _ON_INTEGERS[op](*arrays) if op in _ON_INTEGERS else op.kernel(np, *arrays, *params)
    return matrix_of(session, cells.astype(value_type.dtype, copy=False))


def _in_floats(session: Recorder, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Matrix:
    result = session.apply(op, [float(each) if isinstance(each, int) else operand(each) for each in operands], params)
    return session.apply(rounding.truncate, (result,)) if op in _MAY_GIVE_MINUS_ZERO else result
