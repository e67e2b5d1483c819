"""Sizes, and sums, extremes and moments over all cells, rows or columns."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.base.errors import ScriptError
from dslc.library import sizes
from dslc.library.builtin import Effects, Inline
from dslc.library.dml import Family
from dslc.library.dml.operators import Binary, binary
from dslc.ops import cell, reduce
from dslc.ops.op import Op
from dslc.ops.reduce import Scope
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, describe
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape
from dslc.values.unknown import Unknown

builtin = Family(Effects.PURE, any_labels=True)


def _shape(name: str, target: Value) -> Shape:
    if isinstance(target, Matrix | Frame):
        return target.shape
    if isinstance(target, ListValue):
        return Shape(target.length, 1)
    raise ScriptError(f"{name} needs a matrix, a frame or a list, got {describe(target)}")


@builtin("nrow", inline={(Matrix,): Inline("{0}.shape[0]", int)}, measures=(0,))
def nrow(session: Recorder, target: Value) -> int:
    """The number of rows."""
    return _shape("nrow", target).rows


@builtin("ncol", inline={(Matrix,): Inline("{0}.shape[1]", int)}, measures=(1,))
def ncol(session: Recorder, target: Value) -> int:
    """The number of columns."""
    return _shape("ncol", target).cols


@builtin("length", measures=(0, 1))
def length(session: Recorder, target: Value) -> int:
    """The number of cells, or of a list's entries."""
    shape = _shape("length", target)
    if shape.cells > scalars.INT_MAX:
        hint = "as.double(nrow(X)) * ncol(X) gives it as a double"
        raise ScriptError(f"integer overflow: the length of {describe(target)} does not fit in 64 bits", hint)
    return shape.cells


def _aggregate(session: Recorder, op: Op, target: Matrix, scope: Scope, root: bool) -> Matrix:
    result = session.apply(op, (target,), (scope,))
    return session.apply(cell.sqrt, (result,)) if root else result


def _over_all(session: Recorder, name: str, op: Op, target: Lazy, root: bool = False) -> Lazy:
    if type(target) is not Matrix:
        if (type(target) is int or kinds.is_double(target)) and op is not reduce.variance:
            return target
        target = kinds.MATRIX.convert(target, f"{name}: the argument")
    return session.scalar(_aggregate(session, op, target, reduce.ALL, root))


def _define_over_all(name: str, op: Op, noun: str, root: bool = False) -> None:
    def function(session: Recorder, target: Lazy) -> Lazy:
        return _over_all(session, name, op, target, root)

    function.__doc__ = f"The {noun} of all cells."
    builtin(name, sizes=sizes.number)(function)


def _define_along(name: str, op: Op, scope: Scope, help_text: str, root: bool) -> None:
    def function(session: Recorder, target: Matrix) -> Matrix:
        return _aggregate(session, op, target, scope, root)

    function.__doc__ = help_text
    builtin(name, sizes=sizes.one_per_row if scope is reduce.EACH_ROW else sizes.one_per_column)(function)


def _define_by_row_and_column(suffix: str, op: Op, noun: str, root: bool = False) -> None:
    _define_along(f"row{suffix}", op, reduce.EACH_ROW, f"The {noun} of each row, as a column.", root)
    _define_along(f"col{suffix}", op, reduce.EACH_COLUMN, f"The {noun} of each column, as a row.", root)


_define_over_all("sum", reduce.total, "sum")
_define_over_all("prod", reduce.product, "product")
_define_over_all("var", reduce.variance, "sample variance")
_define_over_all("sd", reduce.variance, "sample standard deviation", root=True)
_define_by_row_and_column("Sums", reduce.total, "sum")
_define_by_row_and_column("Prods", reduce.product, "product")
_define_by_row_and_column("Means", reduce.mean, "mean")
_define_by_row_and_column("Mins", reduce.smallest, "smallest cell")
_define_by_row_and_column("Maxs", reduce.largest, "largest cell")
_define_by_row_and_column("Vars", reduce.variance, "sample variance")
_define_by_row_and_column("Sds", reduce.variance, "sample standard deviation", root=True)


@builtin("mean", "avg", sizes=sizes.number)
def mean(session: Recorder, target: Lazy, weights: Matrix | None = None) -> Lazy:
    """The mean of all cells, or the weighted mean of a vector."""
    if weights is None:
        return _over_all(session, "mean", reduce.mean, target)
    from dslc.library.dml.moments import weighted_mean

    return weighted_mean(session, kinds.MATRIX.convert(target, "mean: target"), weights)


_smaller = binary(cell.minimum, scalars.minimum)
_larger = binary(cell.maximum, scalars.maximum)


def _fold(session: Recorder, pick: Binary, first: Lazy, rest: Sequence[Lazy]) -> Lazy:
    for value in rest:
        first = pick(session, first, value)
    return first


def _extreme_sizes(target: Lazy, *others: Lazy) -> Unknown:
    return sizes.cellwise(target, *others) if others else Unknown(float)


@builtin("min", "pmin", inline={(int, int): Inline("{0} if {0} < {1} else {1}", int)}, total=True, sizes=_extreme_sizes)
def minimum(session: Recorder, target: Lazy, *others: Lazy) -> Lazy:
    """The smallest cell of one matrix, or the smallest of several values, cell by cell."""
    return _fold(session, _smaller, target, others) if others else _over_all(session, "min", reduce.smallest, target)


@builtin("max", "pmax", inline={(int, int): Inline("{0} if {0} > {1} else {1}", int)}, total=True, sizes=_extreme_sizes)
def maximum(session: Recorder, target: Lazy, *others: Lazy) -> Lazy:
    """The largest cell of one matrix, or the largest of several values, cell by cell."""
    if len(others) == 1:
        cells, bound = (target, others[0]) if type(target) is Matrix else (others[0], target)
        if type(cells) is Matrix and bound == 0:
            return session.apply(cell.relu, (cells,))
    return _fold(session, _larger, target, others) if others else _over_all(session, "max", reduce.largest, target)
