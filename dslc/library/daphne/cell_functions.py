"""Functions of one operand that work on a scalar, or on every cell of a matrix."""

from __future__ import annotations

import math
from typing import NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.base.source import Place
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin, numbers, wholes
from dslc.library.daphne.casts import rounded
from dslc.library.daphne.operators import check_cellwise, whole_result
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import Cells
from dslc.library.daphne.types import Operand
from dslc.library.dml.cellwise import is_waiting
from dslc.ops import cell, rounding
from dslc.ops.cell import CellOp
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import require_within
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Matrix
from dslc.values.value_types import F64, SI64, STR, HostMatrix, ValueType


class _Domain(NamedTuple):
    function: str
    low: float
    high: float
    place: Place

    def refusal(self, value: float) -> ScriptError:
        wanted = "of at least 0" if self.high == math.inf else f"from {self.low:g} to {self.high:g}"
        hint = "if rounding is to blame, clip the operand with max(x, 0.0)" if self.high == math.inf else None
        return ScriptError(f"{self.function} takes numbers {wanted}, but gets {value:g}", hint, self.place)


@primitive(effects=Effects.PURE)
def _within(session: Recorder, value: Lazy, domain: _Domain) -> Lazy:
    if type(value) is Matrix or is_waiting(value):
        require_within(session, value if type(value) is Matrix else value.cell, domain.low, domain.high, domain.refusal)
    elif (number := settle(value)) < domain.low or number > domain.high:
        raise domain.refusal(number)
    return value


def _define_real(name: str, help_text: str, domain: tuple[float, float] | None = None) -> None:
    def rule(call: Call, arg: Operand) -> Operand:
        check_cellwise(call, arg)
        arg = arg if arg.value and arg.value.is_float else call.cast(arg, F64)
        if domain:
            arg = call.run(_within, arg, _Domain(name, *domain, call.place), gives=arg.type)
        return rounded(call, call.run(shared("log" if name == "ln" else name), arg, gives=arg.type))

    rule.__doc__ = help_text
    builtin(name)(rule)


_define_real("sqrt", "The square root. A negative operand is an error.", (0, math.inf))
_define_real("ln", "The natural logarithm. A negative operand is an error.", (0, math.inf))
_define_real("exp", "e to the given power.")
_define_real("asin", "The inverse sine, of a number from -1 to 1.", (-1, 1))
_define_real("acos", "The inverse cosine, of a number from -1 to 1.", (-1, 1))
_define_real("atan", "The inverse tangent.")
for _name, _noun in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent")):
    _define_real(_name, f"The {_noun} of an angle in radians.")
    _define_real(f"{_name}h", f"The hyperbolic {_noun}.")


@primitive(effects=Effects.PURE)
def _on_wholes(session: Recorder, target: Cells, op: CellOp, value_type: ValueType) -> Cells:
    return wholes.apply_exactly(session, op, value_type, (target,))


def _define_keeping_type(name: str, op: CellOp, help_text: str) -> None:
    def rule(call: Call, arg: Operand) -> Operand:
        check_cellwise(call, arg)
        arg = call.cast(arg, value_type := arg.value or F64)
        if value_type.is_float:
            return call.run(shared("unary -") if op is cell.negate else numbers.on_floats(op), arg, gives=arg.type)
        if op is cell.is_nan:
            return call.builtin("!=", arg, arg)
        if op not in (cell.negate, cell.absolute, cell.sign):
            return arg
        if arg.kind == "matrix":
            return call.run(_on_wholes, arg, op, value_type, gives=arg.type)
        if op is cell.sign:
            above, below = (call.builtin(way, arg, call.constant(0, value_type)) for way in "><")
            return call.cast(call.builtin("-", call.cast(above, SI64), call.cast(below, SI64)), value_type)
        return whole_result(call, op, value_type, arg)

    rule.__doc__ = help_text
    builtin(name)(rule)


_define_keeping_type("minus", cell.negate, "The negation, as with -x.")
_define_keeping_type("abs", cell.absolute, "The absolute value.")
_define_keeping_type("sign", cell.sign, "-1, 0 or 1.")
_define_keeping_type("floor", cell.floor, "Round down.")
_define_keeping_type("ceil", cell.ceil, "Round up.")
_define_keeping_type("round", rounding.round_half_away, "Round to a whole number; halves go away from zero.")
_define_keeping_type("isNan", cell.is_nan, "1 where a value is nan, and 0 elsewhere.")


@primitive(effects=Effects.PURE)
def _in_case(session: Recorder, text: Value, case: str) -> Lazy:
    def convert(word: str) -> str:
        return getattr(word.encode(errors="surrogatepass"), case)().decode(errors="surrogatepass")  # only A to Z

    return convert(text) if type(text) is str else HostMatrix(np.frompyfunc(convert, 1, 1)(text.cells))


def _define_case(case: str) -> None:
    def rule(call: Call, arg: Operand) -> Operand:
        check_cellwise(call, arg, text=True)
        if arg.value not in (STR, None):
            raise ScriptError(f"{case} works on strings, not on {arg.type}")
        arg = call.cast(arg, STR)
        return call.run(_in_case, arg, case, gives=arg.type)

    rule.__doc__ = f"Text with the letters A to Z in {case} case."
    builtin(case)(rule)


_define_case("lower")
_define_case("upper")
