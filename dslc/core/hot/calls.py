"""Compiled calls of builtins. Most are traced; those here look at the values of ints, which a trace cannot do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from dslc.backends.cpu.whole_loops.code import Code, Extent
from dslc.core.hot.matrices import Matrices
from dslc.core.hot.numbers import Numbers
from dslc.core.hot.state import State
from dslc.core.hot.symbols import (
    Entries,
    Number,
    Symbol,
    Turns,
    Unsupported,
    View,
    demand_constants,
    is_number,
    kind_of,
    varies_in_size,
    weighted_sum,
)
from dslc.core.hot.tracing import Tracer
from dslc.library.builtin import Builtin
from dslc.ops import rounding
from dslc.values.matrix import ONE_CELL, Shape

_MAX_EXTENT = 16_384


class Calls:
    def __init__(self, code: Code, numbers: Numbers, matrices: Matrices, state: State, may_fix_sizes: bool) -> None:
        self._may_fix_sizes = may_fix_sizes
        self._code, self._numbers, self._matrices, self._state = code, numbers, matrices, state
        bit_symbols = {"bitwAnd": "&", "bitwOr": "|", "bitwXor": "^", "bitwShiftL": "<<", "bitwShiftR": ">>"}
        self._special: dict[str, Callable[..., Symbol]] = {
            "[]": self._read_indexed,
            "from:to": self._inclusive_range,
            "seq in a loop": self._stepped_range,
            "as.integer": partial(self._cast, int),
            "truncated": self._truncated,
            "as.double": partial(self._cast, float),
            "as.logical": partial(self._cast, bool),
            **dict.fromkeys(("&&", "||"), lambda side: numbers.converted(side, bool)),
            "assert": lambda condition: numbers.require(numbers.name(condition, bool)),
            **{name: partial(self._on_bits, symbol) for name, symbol in bit_symbols.items()},
        }

    def result_of(self, builtin: Builtin, arguments: Sequence[Symbol]) -> Symbol:
        indexes_list = builtin.name in ("[]", "[]=") and isinstance(arguments[0], Entries)
        if builtin.name in self._special and not indexes_list:
            return self._special[builtin.name](*arguments)
        if not (builtin.pure or indexes_list):
            raise Unsupported
        return Tracer(self._numbers, self._matrices).call(builtin, arguments)

    def _cast(self, kind: type, value: Symbol) -> Symbol:
        while isinstance(value, Entries) and len(value.values) == 1:
            value = value.values[0]
        if isinstance(value, View) and value.shape == ONE_CELL:
            value = self._matrices.only_cell(value)
        return self._numbers.converted(value, kind)

    def _truncated(self, value: Symbol) -> Symbol:
        return self._cast(int, self._numbers.apply(rounding.truncate, [value]) if kind_of(value) is float else value)

    def _on_bits(self, symbol: str, left: Symbol, right: Symbol) -> Number:
        if kind_of(left) is not int or kind_of(right) is not int:
            raise Unsupported
        code = self._code
        bits, other = self._numbers.name(left), self._numbers.name(right)
        if symbol in ("<<", ">>"):
            self._numbers.require(code.within(other, 0, 63))
        result = code.integer(symbol, bits, other)
        if symbol == "<<":
            self._numbers.require(code.integer("==", code.integer(">>", result, other), bits))
        return Number(int, result, [left, right])

    def _bound(self, value: Symbol) -> Symbol:
        """An int that leaves room for a step beyond it."""
        bound = self._numbers.converted(value, int)
        self._numbers.require_exact(bound)
        return bound

    def _inclusive_range(self, first: Symbol, last: Symbol) -> Turns:
        code, first = self._code, self._bound(first)
        start, stop = self._numbers.name(first), self._numbers.name(self._bound(last))
        step = code.select(code.integer("<=", start, stop), int, 1, -1)
        return Turns(first, Number(int, code.integer("+", stop, step)), Number(int, step))

    def _stepped_range(self, first: Symbol, last: Symbol, step: Symbol) -> Turns:
        code, name = self._code, self._numbers.name
        if step is None:
            rising = code.doubles.emit("<=", [name(first, float), name(last, float)])
            step = Number(int, code.select(rising, int, 1, -1))
        if type(step) is float and not step.is_integer():
            raise Unsupported
        start, stop, stride = (name(self._bound(each)) for each in (first, last, step))
        is_whole = code.doubles.emit("==", [name(step, float), code.convert(stride, int, float)])
        self._numbers.require(code.all_of(is_whole, code.integer("!=", stride, 0)))
        distance = code.integer("-", stop, start)
        beyond = code.integer("+", code.integer("-", stop, code.integer("%", distance, stride)), stride)
        is_empty = code.select(code.integer(">", stride, 0), bool, *(code.integer(way, distance, 0) for way in "<>"))
        return Turns(*(Number(int, each) for each in (start, code.select(is_empty, int, start, beyond), stride)))

    def _positions(self, first: Symbol, last: Symbol, size: int) -> tuple[str, int]:
        """Where a range of indices starts, counted from 0, and its length."""
        if first is None:
            return "0", size
        if not is_number(first) or not (last is None or is_number(last)):
            raise Unsupported
        span = {} if last is None else weighted_sum((1, last), (-1, first))
        # Unless all terms but the constant one cancel, as they do in `i:i + 3`, the length is not known yet.
        if terms := [term for term in span if term]:
            if self._may_fix_sizes and not any(term.varies for term in terms):
                raise demand_constants(*terms)
            return self._varying_positions(first, last, size)
        if not 0 <= span.get(None, 0) < size:
            raise Unsupported
        code, length = self._code, int(span.get(None, 0)) + 1
        start = self._numbers.name(self._numbers.converted(first, int))
        holds = code.within(start, 1, size - length + 1)
        if last is not None:
            end = self._numbers.name(self._numbers.converted(last, int))
            holds = code.all_of(holds, code.integer("==", end, code.integer("+", start, length - 1)))
        self._numbers.require(holds)
        return code.integer("-", start, 1), length

    def _varying_positions(self, first: Symbol, last: Symbol, size: int) -> tuple[str, Extent]:
        code, limit = self._code, min(size, _MAX_EXTENT)
        start, end = (self._numbers.name(self._numbers.converted(each, int)) for each in (first, last))
        skipped = code.integer("-", start, 1)
        length = code.integer("-", end, skipped)
        self._numbers.require(
            code.all_of(code.within(start, 1, size), code.within(end, 1, size), code.within(length, 1, limit))
        )
        return skipped, Extent(length, limit)

    def _area(self, target: Symbol, bounds: Sequence[Symbol]) -> tuple[str, str, Shape]:
        if not isinstance(target, View) or not target.shape.cells or varies_in_size(target):
            raise Unsupported
        top, rows = self._positions(bounds[0], bounds[1], target.shape.rows)
        left, cols = self._positions(bounds[2], bounds[3], target.shape.cols)
        return top, left, Shape(rows, cols)

    def _read_indexed(self, target: Symbol, *bounds: Symbol) -> View:
        block = self._matrices.read_block(target, *self._area(target, bounds))
        return block._replace(absent_zeros=target.absent_zeros and block.shape != ONE_CELL)

    def write_indexed(self, variable: str, target: Symbol, value: Symbol, *bounds: Symbol) -> View:
        top, left, area = self._area(target, bounds)
        if (value.shape if isinstance(value, View) else ONE_CELL) != area:
            raise Unsupported
        if isinstance(value, View):
            self._matrices.require_equal(*zip(area, value.shape, strict=True))
        if self._state.is_shared(target.buffer, variable):
            target = self._matrices.filled(target.shape, target)._replace(absent_zeros=target.absent_zeros)
        self._matrices.write_block(target, top, left, value)
        return target
