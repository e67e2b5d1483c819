"""Compiled calls of builtins. Most are traced; those here look at the values of ints, which a trace cannot do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence

from dslc import ir
from dslc.backends.cpu.whole_loops import draws
from dslc.backends.cpu.whole_loops.code import Code, Extent
from dslc.backends.cpu.whole_loops.grids import Grid
from dslc.hot_loops.matrices import MAX_COSTLY_CELLS, Matrices
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.state import State
from dslc.hot_loops.symbols import (
    Entries,
    Growing,
    Number,
    Symbol,
    Turns,
    Unsupported,
    View,
    demand_constants,
    form_of,
    is_number,
    kind_of,
    varies_in_size,
    weighted_sum,
)
from dslc.hot_loops.tracing import Tracer
from dslc.library.builtin import Builtin, Effects
from dslc.library.dml import random as dml_random
from dslc.ops import cell, rounding
from dslc.ops.random import BLOCK_SIDE
from dslc.values.matrix import MAX_SIDE, ONE_CELL, Shape

_MAX_EXTENT = 16_384


def _place(target: View, bounds: Sequence[Symbol]) -> Hashable:
    """Likely to be equal for the same cells."""
    return target.buffer, *(frozenset(form_of(each).items()) if is_number(each) else None for each in bounds)


class Calls:
    def __init__(self, code: Code, numbers: Numbers, matrices: Matrices, state: State, may_fix_sizes: bool) -> None:
        self._may_fix_sizes = may_fix_sizes
        self._code, self._numbers, self._matrices, self._state = code, numbers, matrices, state
        self._special: dict[str, Callable[..., Symbol]] = {
            "[]": self._read_indexed,
            "from:to": self._inclusive_range,
            "seq in a loop": self._stepped_range,
            "truncated": self._truncated,
            **dict.fromkeys(("&&", "||"), lambda side: numbers.converted(side, bool)),
            "stopIfAny": self._require_none,
            "assert": lambda condition: numbers.require(numbers.name(condition, bool)),
        }

    def result_of(self, builtin: Builtin, arguments: Sequence[Symbol], named: Mapping[str, Symbol]) -> Symbol:
        indexes_list = builtin.name in ir.INDEXING and isinstance(arguments[0], Entries)
        if builtin.name in self._special and not indexes_list:
            return self._special[builtin.name](*arguments)
        if builtin.function is dml_random.rand:
            return self._rand(*arguments)
        if builtin.casts_to:
            return self._cast(builtin.casts_to, *arguments)
        if builtin.bit_operator:
            return self._on_bits(builtin.bit_operator, *arguments)
        if not (builtin.effects is Effects.PURE or indexes_list):
            raise Unsupported
        return Tracer(self._numbers, self._matrices).call(builtin, arguments, named)

    def _cast(self, kind: type, value: Symbol) -> Symbol:
        while isinstance(value, Entries) and len(value.values) == 1:
            value = value.values[0]
        if isinstance(value, View) and value.shape == ONE_CELL:
            value = self._matrices.only_cell(value)
        return self._numbers.converted(value, kind)

    def _rand(self, *arguments: Symbol) -> View:
        """A dense matrix of one block. Every check comes before the draw of a seed, which cannot be taken back."""
        rows, cols, low, high, sparsity, seed, pdf, rate = arguments
        if not all(type(each) in (int, float, str) for each in (rows, cols, sparsity, pdf)):
            raise demand_constants(rows, cols, sparsity, pdf)
        sides = range(1, BLOCK_SIDE + 1)
        if not (rows in sides and cols in sides and sparsity == 1 and pdf in ("uniform", "normal") and is_number(rate)):
            raise Unsupported
        if pdf == "normal" and rows * cols > MAX_COSTLY_CELLS:
            raise Unsupported
        code, numbers, grids = self._code, self._numbers, self._matrices.grids
        result = self._matrices.new(Shape(int(rows), int(cols)))
        limits = [numbers.name(each, float) for each in (low, high)]
        row = self._matrices.grid(View(result.buffer, Shape(1, result.shape.cells)))
        if pdf == "uniform":
            numbers.require(code.doubles.emit("!=", limits))
        code.put(start := code.slot(int), numbers.name(numbers.converted_exactly(seed, int)))
        if isinstance(seed, Number) or seed == -1:
            with code.when(code.integer("==", code.get(start), -1)):
                code.put(start, code.fresh_seed())
        name = code.get(start)
        if pdf == "uniform":
            draws.fill_uniform(code, grids, row, name, *limits)
        else:
            draws.fill_normal(code, grids, row, name)
        return result

    def _require_none(self, condition: Symbol, _: Symbol, values: Symbol) -> None:
        if not (isinstance(condition, View) and isinstance(values, View)) or varies_in_size(condition):
            raise Unsupported
        if condition.shape != values.shape:
            raise Unsupported
        self._matrices.require_all(self._matrices.apply(cell.equal, [condition, 0.0]))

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
        code, first, last = self._code, self._bound(first), self._bound(last)
        if type(first) is type(last) is int:
            return Turns(first, last + (way := 1 if first <= last else -1), way)
        start, stop = self._numbers.name(first), self._numbers.name(last)
        step = Number(int, code.select(code.integer("<=", start, stop), int, 1, -1))
        step.limit = 1
        return Turns(first, Number(int, code.integer("+", stop, step.name)), step)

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
        if isinstance(first, View) and first.shape == ONE_CELL and last is None:
            first = self._matrices.only_cell(first)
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
        self._numbers.require_within(first := self._numbers.converted(first, int), 1, size - length + 1)
        start = self._numbers.name(first)
        if last is not None:
            end = self._numbers.name(self._numbers.converted(last, int))
            self._numbers.require(code.integer("==", end, code.integer("+", start, length - 1)))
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
        if (strip := self._numbers.strip) and block.shape == ONE_CELL and any(map(strip.moves, bounds)):
            strip.cells_read.add(_place(target, bounds))
        return block._replace(absent_zeros=target.absent_zeros and block.shape != ONE_CELL)

    def _room_of(self, growing: Growing) -> View:
        """As a matrix without an end."""
        shape = Shape(growing.across, MAX_SIDE) if growing.axis else Shape(MAX_SIDE, growing.across)
        return View(growing.buffer, shape)

    def _block_of(self, growing: Growing, top: str | int, left: str | int, shape: Shape) -> Grid:
        steps = (1, growing.across) if growing.axis else (growing.across, 1)
        return self._matrices.grids.block(Grid(growing.buffer.address or "", *shape, *steps), top, left, *shape)

    def grow(self, growing: Growing, *parts: Symbol) -> Growing:
        """Once the room is full, the interpreter doubles it."""
        code, axis = self._code, growing.axis
        for part in parts:
            if not isinstance(part, View) or varies_in_size(part) or part.absent_zeros:
                raise Unsupported
            if part.shape[1 - axis] != growing.across or not part.shape.cells:
                raise Unsupported
        start = growing.length.name
        length = code.integer("+", start, sum(part.shape[axis] for part in parts))
        self._numbers.require(code.integer("<=", length, growing.capacity))
        for part in parts:
            block = self._block_of(growing, 0 if axis else start, start if axis else 0, part.shape)
            self._matrices.grids.copy(block, self._matrices.grid(part))
            start = code.integer("+", start, part.shape[axis])
        return growing._replace(length=Number(int, length))

    def look_at_growing(self, builtin: Builtin, growing: Growing, *bounds: Symbol) -> Symbol:
        axis = growing.axis
        if len(builtin.measures) == 1:
            return growing.length if axis in builtin.measures else growing.across
        if builtin.name != "[]" or bounds[2 * axis] is None:
            raise Unsupported
        top, left, shape = self._area(self._room_of(growing), bounds)
        end = self._code.integer("+", (top, left)[axis], shape[axis])
        self._numbers.require(self._code.integer("<=", end, growing.length.name))
        result = self._matrices.new(shape)
        self._matrices.grids.copy(self._matrices.grid(result), self._block_of(growing, top, left, shape))
        return result

    def write_cell_if(self, truth: str, variable: str, target: Symbol, value: Symbol, *bounds: Symbol) -> View:
        """Otherwise the cell gets its own value again. That beats a branch only if the turn has read it anyway."""
        strip = self._numbers.strip
        if not (strip and isinstance(target, View) and _place(target, bounds) in strip.cells_read):
            raise Unsupported
        if self._state.is_shared(target.buffer, variable) or isinstance(value, Entries):
            raise Unsupported
        new, old = (self._cast(float, each) for each in (value, self._read_indexed(target, *bounds)))
        picked = Number(float, self._code.select(truth, float, self._numbers.name(new), old.name))
        return self.write_indexed(variable, target, picked, *bounds)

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
