"""Compiled scalars. They follow `values.scalars`, and leave to the interpreter whatever fails or changes kind there."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from dslc.backends.cpu.whole_loops.code import Code
from dslc.hot_loops.strips import Strip
from dslc.hot_loops.symbols import (
    MODEST,
    Form,
    Number,
    Symbol,
    Unsupported,
    is_number,
    kind_of,
    likeliest_form,
    weighted_sum,
)
from dslc.ops import cell
from dslc.ops.cell import CellOp
from dslc.values import scalars
from dslc.values.scalars import EXACT_IN_A_DOUBLE

_CHECKED = {cell.add: "+", cell.subtract: "-", cell.multiply: "*"}
_MONOTONE = {*_CHECKED, cell.negate}  # in each operand
_DIVISIONS = {cell.int_divide: "/", cell.modulus: "%"}
_PICKS = {cell.minimum: "<", cell.maximum: ">"}
_COMPARISONS = {
    cell.equal: "==",
    cell.not_equal: "!=",
    cell.less: "<",
    cell.less_equal: "<=",
    cell.greater: ">",
    cell.greater_equal: ">=",
}


def _form(op: CellOp, operands: Sequence[Symbol]) -> Form | None:
    if op is cell.add or op is cell.subtract:
        return weighted_sum((1, operands[0]), (1 if op is cell.add else -1, operands[1]))
    if op is cell.multiply:
        factor, other = sorted(operands, key=lambda each: isinstance(each, Number))
        return None if isinstance(factor, Number) else weighted_sum((factor, other))
    return likeliest_form(*operands) if op in _PICKS else None


class Numbers:
    def __init__(self, code: Code, require: Callable[[str], None]) -> None:
        """`require` takes a truth value, without which the present statement goes to the interpreter."""
        self._code = code
        self.require = require
        self.strip: Strip | None = None

    @contextmanager
    def within(self, strip: Strip | None) -> Iterator[None]:
        """The code inside runs in every turn of the strip. With None, it need not."""
        before, self.strip = self.strip, strip
        try:
            yield
        finally:
            self.strip = before

    def _computed(self, compute: Callable[..., Symbol], operands: Sequence[Symbol], monotone: bool = True) -> Symbol:
        """Its checks are made ahead of the strip if they can be. If it is monotone, they must pass on one interval."""
        strip, require = self.strip, self.require
        if strip is None:
            return compute(*operands)
        try:
            self.strip, self.require = None, strip.require
            with strip.ahead():
                if all(map(strip.is_steady, operands)):
                    strip.note_steady(result := compute(*operands))
                    return result
                ends = [compute(*each) for each in strip.at_both_ends(operands) if monotone]
            self.require = self._code.assume if ends else require
            strip.note_ends(result := compute(*operands), ends)
            return result
        finally:
            self.strip, self.require = strip, require

    def name(self, symbol: Symbol, kind: type | None = None) -> str:
        """Its text in the code, as a double or a boolean if asked."""
        if not is_number(symbol):
            raise Unsupported
        kind = kind or kind_of(symbol)
        if isinstance(symbol, Number):
            return self._code.convert(symbol.name, symbol.kind, kind)
        return self._code.literal(kind(symbol))

    def converted(self, symbol: Symbol, kind: type) -> Symbol:
        if not is_number(symbol):
            raise Unsupported
        if kind_of(symbol) is kind:
            return symbol
        if not isinstance(symbol, Number):
            return scalars.cut(float(symbol)) if kind is int else kind(symbol)
        return self._computed(lambda number: self._converted(number, kind), [symbol], monotone=kind is not bool)

    def _converted(self, symbol: Number, kind: type) -> Number:
        name = self._cut(symbol.name) if (symbol.kind, kind) == (float, int) else self.name(symbol, kind)
        number = Number(kind, name, [symbol], None if kind is bool else symbol.form)
        number.limit = MODEST
        return number

    def converted_exactly(self, symbol: Symbol, kind: type) -> Symbol:
        """A number that the conversion would change is left to the interpreter."""
        converted = self.converted(symbol, kind)
        if kind_of(symbol) not in (kind, bool):
            self.require(self._code.doubles.emit("==", [self.name(each, float) for each in (symbol, converted)]))
        return converted

    def _cut(self, double: str) -> str:
        emit, constant = self._code.doubles.emit, self._code.doubles.constant
        self.require(emit("<", [emit("fabs", [double]), constant(float(MODEST))]))
        slack = emit("copysign", [constant(scalars.ROUNDING_SLACK), double])
        return self._code.convert(emit("+", [double, slack]), float, int)

    def apply(self, op: CellOp, operands: Sequence[Symbol]) -> Number:
        """A comparison gives 1.0 or 0.0, as it does in a cell."""
        return self._computed(lambda *each: self._apply(op, each), operands, op in _MONOTONE)

    def _apply(self, op: CellOp, operands: Sequence[Symbol]) -> Number:
        if all(kind_of(each) is int for each in operands):
            names = [self.name(each) for each in operands]
            if op in _COMPARISONS:
                truth = self._code.integer(_COMPARISONS[op], *names)
                return Number(float, self._code.convert(truth, bool, float), operands)
            limits = [each.limit if isinstance(each, Number) else abs(each) for each in operands]
            if op in _CHECKED and (limit := math.prod(limits) if op is cell.multiply else sum(limits)) < 2**63:
                number = Number(int, self._code.integer(_CHECKED[op], *names), operands, _form(op, operands))
                number.limit = limit
                return number
            if name := self._on_ints(op, *names):
                return Number(int, name, operands, _form(op, operands))
        for operand in operands:
            if (op in _COMPARISONS or op in _DIVISIONS) and kind_of(operand) is int:  # Python would not round it
                self.require_exact(operand)
        name = self._on_doubles(op, [self.name(each, float) for each in operands])
        return Number(float, name, operands, _form(op, operands))

    def require_exact(self, integer: Symbol) -> None:
        if isinstance(integer, Number) or abs(integer) > EXACT_IN_A_DOUBLE:
            self.require_within(integer, -EXACT_IN_A_DOUBLE, EXACT_IN_A_DOUBLE)

    def require_within(self, integer: Symbol, lowest: int, highest: int) -> None:
        self._computed(lambda each: self.require(self._code.within(self.name(each), lowest, highest)), [integer])

    def _on_doubles(self, op: CellOp, names: Sequence[str]) -> str:
        doubles = self._code.doubles
        result = doubles.apply(op, names)
        return doubles.emit("+", [result, doubles.constant(0.0)]) if op is cell.int_divide else result  # never -0.0

    def _on_ints(self, op: CellOp, left: str, right: str = "") -> str | None:
        """None if the op makes doubles of ints."""
        code = self._code
        if op in _CHECKED:
            return self._checked(_CHECKED[op], left, right)
        if op in _PICKS:
            return code.select(code.integer(_PICKS[op], left, right), int, left, right)
        if op in _DIVISIONS:
            self.require(code.all_of(code.integer("!=", right, 0), code.integer("!=", left, scalars.INT_MIN)))
            return code.integer(_DIVISIONS[op], left, right)
        if op is cell.negate:
            return self._checked("-", "0", left)
        if op is cell.absolute:
            return code.select(code.integer("<", left, 0), int, self._checked("-", "0", left), left)
        return None

    def _checked(self, symbol: str, left: str, right: str) -> str:
        value, fits = self._code.checked(symbol, left, right)
        self.require(fits)
        return value
