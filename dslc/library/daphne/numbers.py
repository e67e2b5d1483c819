"""Primitives for scalars, where DaphneDSL differs from DML: integers wrap round, and their `/` truncates.

An integer is pending only while a hot loop is compiled, or in a walk without data.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from dslc.base.errors import ScriptError
from dslc.library import sizes
from dslc.library.builtin import Builtin, Effects, Inline
from dslc.library.daphne.rules import primitive
from dslc.library.daphne.wholes import division_by_zero
from dslc.library.dml.cellwise import cellwise, on_doubles, operand
from dslc.ops import cell, rounding
from dslc.ops.cell import CellOp
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import is_compiling, leave_unless_within
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Pending
from dslc.values.value_types import SI64, ValueType, to_single, whole

_LOWEST, _HIGHEST = SI64.lowest, SI64.highest


def _quotient(left: int, right: int) -> int:
    if not right:
        raise division_by_zero()
    return abs(left) // abs(right) if (left < 0) == (right < 0) else -(abs(left) // abs(right))


def _power(base: int, exponent: int) -> int:
    if exponent >= 0:
        return pow(base, exponent, 2**64)
    return base ** (-exponent % 2) if abs(base) == 1 else 0


def _wrapping(symbol: str) -> str:
    return f"n if {_LOWEST} <= (n := {{0}} {symbol} {{1}}) <= {_HIGHEST} else (n + {2**63}) % {2**64} - {2**63}"


# For each op: its function on ints, and if there is one, Python's text for it.
_ON_INTS: dict[CellOp, tuple[Callable[..., Any], str | None]] = {
    cell.add: (operator.add, _wrapping("+")),
    cell.subtract: (operator.sub, _wrapping("-")),
    cell.multiply: (operator.mul, _wrapping("*")),
    cell.int_divide: (_quotient, None),
    cell.modulus: (lambda left, right: left - _quotient(left, right) * right, None),
    cell.power: (_power, None),
    cell.minimum: (min, "{0} if {0} < {1} else {1}"),
    cell.maximum: (max, "{0} if {0} > {1} else {1}"),
    cell.negate: (operator.neg, None),
    cell.absolute: (abs, None),
}
_COMPARED = {
    cell.equal: (operator.eq, "=="),
    cell.not_equal: (operator.ne, "!="),
    cell.less: (operator.lt, "<"),
    cell.less_equal: (operator.le, "<="),
    cell.greater: (operator.gt, ">"),
    cell.greater_equal: (operator.ge, ">="),
}


@cache
def on_ints(op: CellOp) -> Builtin:
    """The result is wrapped into si64."""
    compute, text = _ON_INTS[op]
    can_fail = op is cell.int_divide or op is cell.modulus

    @primitive(
        op.name,
        effects=Effects.RECORDS if op is cell.power else Effects.PURE,
        total=not can_fail,
        inline=text and {(int, int): Inline(text, int)},
    )
    def apply(session: Recorder, left: Lazy, right: Lazy = None) -> int:
        values = (left,) if right is None else (left, right)
        if type(left) is Pending or type(right) is Pending:
            return session.scalar(session.apply(op, [operand(each) for each in values]))  # type: ignore[return-value]
        result = compute(*values)
        return int(result) if _LOWEST <= result <= _HIGHEST else SI64.wrapped(result)

    return apply


@cache
def comparing(op: CellOp) -> Builtin:
    """Of two scalars of one type. It gives a boolean."""
    compare, symbol = _COMPARED[op]
    inline: Any = {(kind, kind): Inline(f"{{0}} {symbol} {{1}}", bool) for kind in (int, float, str, bool)}

    @primitive(op.name, effects=Effects.PURE, total=True, inline=inline)
    def apply(session: Recorder, left: Lazy, right: Lazy) -> Lazy:
        if type(left) is Pending or type(right) is Pending:
            return cellwise(session, op, (left, right), compare, boolean=True)
        return compare(left, right)

    return apply


@cache
def on_floats(op: CellOp) -> Builtin:
    """Of scalars or matrices."""
    on_scalars = to_single if op is rounding.to_single else on_doubles(op)

    @primitive(op.name, effects=Effects.PURE, total=True)
    def apply(session: Recorder, *values: Lazy) -> Lazy:
        return cellwise(session, op, values, on_scalars)

    return apply


@cache
def wrapping_into(value_type: ValueType) -> Builtin:
    inline: Any = {(int,): Inline("{0}", int)} if value_type is SI64 else None

    @primitive(f"as.{value_type}", effects=Effects.PURE, total=True, inline=inline)
    def apply(session: Recorder, number: Lazy) -> Lazy:
        if type(number) is not Pending:
            return whole(number, value_type)
        if is_compiling(session) and value_type is not SI64:
            highest = value_type.highest if value_type.highest < _HIGHEST else math.inf
            leave_unless_within(session, number.cell, value_type.lowest, highest)
        return number

    return apply


@primitive("truncated", effects=Effects.PURE, inline={(int,): Inline("{0}", int), (bool,): Inline("+{0}", int)})
def truncated(session: Recorder, number: Value) -> int:
    """Into si64. Floats up to 2^64 wrap round, and any others give the lowest integer, as on x86."""
    if type(number) is float and not _LOWEST <= number < 2**64:
        return _LOWEST
    return SI64.wrapped(int(number))


@primitive(
    "as.double",
    effects=Effects.PURE,
    total=True,
    inline=dict.fromkeys([(int,), (bool,)], Inline("float({0})", float)),
    sizes=sizes.number,
    casts_to=float,
)
def to_double(session: Recorder, number: Lazy) -> Lazy:
    return session.scalar(number.cell) if type(number) is Pending else float(settle(number))


@primitive("seq in a loop", effects=Effects.RECORDS, sized_by_doubles=True)
def stepped_range(session: Recorder, first: int, last: int, step: int) -> range:
    if not step:
        raise ScriptError("the step of a for loop must not be 0", "it is cast to si64, so a step below 1 is 0 too")
    return range(first, last + (1 if step > 0 else -1), step)
