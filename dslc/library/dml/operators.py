"""Operators. Their names cannot be written as calls, so no script can hide them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from dslc.library.builtin import Effects, Inline
from dslc.library.dml import Family
from dslc.library.dml.cellwise import cellwise, is_waiting, on_doubles
from dslc.ops import cell, linalg
from dslc.ops.cell import CellOp
from dslc.ops.powers import CONSTANT_POWERS
from dslc.runtime.recorder import Recorder
from dslc.values import scalars
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown, sizes_of

builtin = Family(Effects.PURE)

Binary = Callable[[Recorder, Lazy, Lazy], Lazy]

_NUMBERS = (float, int)
_WITH_A_DOUBLE = ((float, float), (int, float), (float, int))


def binary(op: CellOp, on_scalars: Callable[[Any, Any], Any], boolean: bool = False) -> Binary:
    """`cellwise` for two operands, with the commonest cases first."""

    def apply(session: Recorder, left: Lazy, right: Lazy) -> Lazy:
        left_type, right_type = type(left), type(right)
        if left_type is Matrix:
            if right_type is Matrix:
                return session.apply(op, (left, right))
            if right_type in _NUMBERS:
                return session.apply(op, (left, float(right)))
        elif left_type in _NUMBERS:
            if right_type in _NUMBERS:
                return on_scalars(left, right)
            if right_type is Matrix:
                return session.apply(op, (float(left), right))
        elif left_type is str and (right_type is str or right_type in _NUMBERS):
            return on_scalars(left, right)
        return cellwise(session, op, (left, right), on_scalars, boolean)

    return apply


def _define_arithmetic(symbol: str, op: CellOp, on_scalars: Callable[[Any, Any], Any]) -> None:
    inline: dict[Any, Inline] = dict.fromkeys(_WITH_A_DOUBLE, Inline(f"{{0}} {symbol} {{1}}", float))
    in_range = f"{scalars.INT_MIN} <= (n := {{0}} {symbol} {{1}}) <= {scalars.INT_MAX}"
    inline[int, int] = Inline(f"n if {in_range} else overflow()", int)
    builtin(symbol, inline=inline, total=True, joins_text=op is cell.add)(binary(op, on_scalars))


def _define_comparison(symbol: str, op: CellOp, compare: Callable[[Any, Any], bool]) -> None:
    inline = dict.fromkeys([*_WITH_A_DOUBLE, (int, int), (str, str)], Inline(f"{{0}} {symbol} {{1}}", bool))
    builtin(symbol, inline=inline, total=True)(binary(op, scalars.comparison(compare), boolean=True))


def _define_connective(symbol: str, op: CellOp, deciding: bool) -> None:
    on_scalars = on_doubles(op, bool)

    @builtin(symbol, inline={(bool, bool): Inline(f"{{0}} {symbol} {{1}}", bool)}, total=True)
    def connect(session: Recorder, left: Lazy, right: Lazy) -> Lazy:
        if type(left) is bool and type(right) is bool:
            return deciding if deciding in (left, right) else not deciding
        if (left is deciding and is_waiting(right)) or (right is deciding and is_waiting(left)):
            return deciding
        return cellwise(session, op, (left, right), on_scalars, boolean=True)


_define_arithmetic("+", cell.add, scalars.add)
_define_arithmetic("-", cell.subtract, scalars.subtract)
_define_arithmetic("*", cell.multiply, scalars.multiply)
_quotient = Inline("{0} / {1} if {1} else divide({0}, {1})", float)
builtin("/", inline=dict.fromkeys(_WITH_A_DOUBLE, _quotient), total=True)(binary(cell.divide, scalars.divide))
builtin("%/%", total=True)(binary(cell.int_divide, scalars.int_divide))
builtin("%%", total=True)(binary(cell.modulus, scalars.modulus))
_define_comparison("==", cell.equal, operator.eq)
_define_comparison("!=", cell.not_equal, operator.ne)
_define_comparison("<", cell.less, operator.lt)
_define_comparison("<=", cell.less_equal, operator.le)
_define_comparison(">", cell.greater, operator.gt)
_define_comparison(">=", cell.greater_equal, operator.ge)
_define_connective("&", cell.logical_and, deciding=False)
_define_connective("|", cell.logical_or, deciding=True)

_raise_to = binary(cell.power, scalars.power)


@builtin("^", total=True)
def power(session: Recorder, base: Lazy, exponent: Lazy) -> Lazy:
    if type(base) is Matrix and type(exponent) in _NUMBERS and exponent in CONSTANT_POWERS:
        return session.apply(CONSTANT_POWERS[exponent], (base,))
    return _raise_to(session, base, exponent)


@builtin("unary -", inline={(float,): Inline("-{0}", float)}, total=True)
def negate(session: Recorder, value: Lazy) -> Lazy:
    if type(value) is Matrix:
        return session.apply(cell.negate, (value,))
    return cellwise(session, cell.negate, (value,), scalars.negate)


@builtin("!", inline={(bool,): Inline("not {0}", bool)}, total=True)
def logical_not(session: Recorder, value: Lazy) -> Lazy:
    if type(value) is bool:
        return not value
    return cellwise(session, cell.logical_not, (value,), lambda scalar: not scalars.truth(scalar), boolean=True)


@builtin("%*%", sizes=lambda left, right: Unknown(Matrix, sizes_of(left)[0], sizes_of(right)[1]))
def matrix_product(session: Recorder, left: Matrix, right: Matrix) -> Matrix:
    return session.apply(linalg.matmul, (left, right))
