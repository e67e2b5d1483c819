"""Bit operations on scalars and cells."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.cellwise import operand
from dslc.ops import bitwise
from dslc.ops.op import Op
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix

builtin = Family(Effects.RECORDS, any_labels=True)


def _places(count: int) -> int:
    if count < 0:
        raise ScriptError(f"cannot shift by {count} bits", "shift the other way")
    return min(count, 64)


def _define(name: str, op: Op, symbol: str, on_ints: Callable[[int, int], int], help_text: str) -> None:
    def function(session: Session, left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return scalars.checked(on_ints(left, right))
        operands = operand(left), operand(right)
        return session.apply(op, operands) if Matrix in (type(left), type(right)) else float(op.kernel(np, *operands))

    function.__doc__ = help_text
    builtin(name, bit_operator=symbol)(function)


_define(
    "bitwAnd", bitwise.bit_and, "&", operator.and_, "The bits set in both, of scalars or cells cut to 64-bit integers."
)
_define("bitwOr", bitwise.bit_or, "|", operator.or_, "The bits set in either.")
_define("bitwXor", bitwise.bit_xor, "^", operator.xor, "The bits set in exactly one.")
_define("bitwShiftL", bitwise.shift_left, "<<", lambda a, b: a << _places(b), "`left` times 2 to the power `right`.")
_define("bitwShiftR", bitwise.shift_right, ">>", lambda a, b: a >> _places(b), "`left` over 2 ^ `right`, rounded down.")
