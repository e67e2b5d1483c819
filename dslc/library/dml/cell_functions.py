"""Functions that work on a scalar, or on every cell of a matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.cellwise import cellwise, is_waiting, on_doubles
from dslc.library.dml.operators import binary
from dslc.ops import cell
from dslc.ops.cell import CellOp
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, scalars
from dslc.values.kinds import Lazy, is_double, settle
from dslc.values.matrix import Matrix

builtin = Family(Effects.PURE, any_labels=True)


def _define(names: str, op: CellOp, help_text: str, on_scalar: Callable[[Any], Any] | None = None) -> None:
    boolean = op in (cell.is_nan, cell.is_infinite)
    scalar_form = on_scalar or on_doubles(op, bool if boolean else float)

    def function(session: Recorder, target: Lazy) -> Lazy:
        if type(target) is float:
            return scalar_form(target)
        return cellwise(session, op, (target,), scalar_form, boolean)

    function.__doc__ = help_text
    builtin(*names.split(), total=True)(function)


_define("abs", cell.absolute, "The absolute value.", scalars.absolute)
_define("sign", cell.sign, "-1, 0 or 1.")
_define("floor", cell.floor, "Round down.")
_define("ceil ceiling", cell.ceil, "Round up.")
_define("round", cell.round_half_up, "Round to the nearest whole number; halves go up.")
_define("sqrt", cell.sqrt, "The square root.")
_define("exp", cell.exp, "e to the given power.")
_define("sin", cell.sin, "The sine of an angle in radians.")
_define("cos", cell.cos, "The cosine of an angle in radians.")
_define("tan", cell.tan, "The tangent of an angle in radians.")
_define("asin", cell.asin, "The inverse sine.")
_define("acos", cell.acos, "The inverse cosine.")
_define("atan", cell.atan, "The inverse tangent.")
_define("sinh", cell.sinh, "The hyperbolic sine.")
_define("cosh", cell.cosh, "The hyperbolic cosine.")
_define("tanh", cell.tanh, "The hyperbolic tangent.")
_define("erf", cell.erf, "The error function. pnorm(x) is (1 + erf(x / sqrt(2))) / 2.")
_define("is.nan isNaN", cell.is_nan, "Whether a value is NaN.")
_define("is.na isNA", cell.is_nan, "Whether a value is missing, which in a matrix is NaN.")
_define("is.infinite isInf", cell.is_infinite, "Whether a value is Inf or -Inf.")

_divide = binary(cell.divide, scalars.divide)
_scalar_log = on_doubles(cell.log)


@builtin("log", total=True)
def log(session: Recorder, target: Lazy, base: Lazy = None) -> Lazy:
    """The logarithm, natural unless a base is given."""
    natural = cellwise(session, cell.log, (target,), _scalar_log)
    return natural if base is None else _divide(session, natural, log(session, base))


@builtin("xor", total=True)
def xor(session: Recorder, left: Lazy, right: Lazy) -> Lazy:
    """Whether exactly one of the two is non-zero."""
    return cellwise(session, cell.logical_xor, (left, right), on_doubles(cell.logical_xor, bool), boolean=True)


@builtin("ifelse")
def ifelse(session: Recorder, test: Lazy, yes: Lazy, no: Lazy) -> Lazy:
    """`yes` where `test` is non-zero and `no` elsewhere: one scalar, or cell by cell."""
    if Matrix in (type(test), type(yes), type(no)) or (is_waiting(test) and is_double(yes) and is_double(no)):
        return cellwise(session, cell.select, (test, yes, no), on_doubles(cell.select))
    return yes if kinds.BOOLEAN.convert(settle(test), "ifelse: the test") else no
