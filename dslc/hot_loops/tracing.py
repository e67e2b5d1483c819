"""Runs a real builtin on symbols, to learn which ops it applies. Its own checks and shape rules run as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from dslc.backends.cpu.whole_loops.code import Extent
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.symbols import (
    Entries,
    Number,
    Opaque,
    Symbol,
    Unsupported,
    View,
    demand_constants,
    is_number,
    kind_of,
    varies_in_size,
    views_in,
)
from dslc.library.builtin import Builtin
from dslc.ops import structure
from dslc.ops.absence import apply_to_absent, has_absent
from dslc.ops.cell import CellOp
from dslc.ops.op import LOOP, Op
from dslc.runtime.recorder import Recorder
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Matrix, Pending
from dslc.values.sparsity import made_sparse


def _is_only_passed_on(symbol: Symbol) -> bool:
    return isinstance(symbol, Opaque) and not symbol.can_be_fixed


class Tracer:
    """A `Recorder`. To the builtin, a matrix is yet to be computed, and a number is a pending scalar."""

    takes_shortcuts = False
    effects = 0

    def __init__(self, numbers: Numbers, matrices: Matrices) -> None:
        self._numbers = numbers
        self._matrices = matrices
        self._symbols: dict[Any, Symbol] = {}

    @property
    def dtype(self) -> NoReturn:
        raise Unsupported

    def _need_cells(self, of: object) -> NoReturn:
        raise Unsupported

    matrix = storage = peek = array = _need_cells

    @property
    def is_single(self) -> bool:
        return self._matrices.grids.one.cell == "float"

    def require(self, holds: Matrix) -> None:
        """The statement goes to the interpreter unless this one cell is true."""
        self._numbers.require(self._numbers.name(self._symbol(self.scalar(holds)), bool))

    def call(self, builtin: Builtin, arguments: Sequence[Symbol], named: Mapping[str, Symbol]) -> Symbol:
        if builtin.wants_scope or len(builtin.signature.results) != 1:
            raise Unsupported
        signature = builtin.signature
        parameters = [*signature.parameters, *[signature.rest] * len(arguments)]
        # Among scalars a constant goes in disguise too, or the builtin would make a double of an int.
        disguised = any(isinstance(each, Number) for each in arguments) and View not in map(type, arguments)
        values = []
        for symbol, parameter in zip(arguments, parameters, strict=False):
            assert parameter is not None
            value = self._value(symbol, disguised and parameter.kind is None)
            values.append(parameter.kind.convert(value, "") if parameter.kind and value is not None else value)
        if any(isinstance(each, Number | Opaque | View | Entries) for each in named.values()):
            raise demand_constants(*named.values())
        recorder: Recorder = self
        result = builtin.function(recorder, *values, **named)
        if isinstance(result, Extent):
            return Number(int, result.name)
        if type(result) is int and any(varies_in_size(view) for each in arguments for view in views_in(each)):
            raise Unsupported  # it may have been computed from an extent
        if type(result) is Matrix:
            symbol = self._symbol(result)
            return symbol if isinstance(symbol, View) else self._matrices.filled(ONE_CELL, symbol)
        return self._symbol(result)

    def _value(self, symbol: Symbol, disguised: bool) -> Any:
        if isinstance(symbol, Entries):
            entries = [each if _is_only_passed_on(each) else self._value(each, False) for each in symbol.values]
            return ListValue(entries, symbol.names)
        if isinstance(symbol, Opaque):
            raise demand_constants(symbol)
        if isinstance(symbol, View):
            return self._handle(symbol)
        return self._pending(symbol) if isinstance(symbol, Number) or (disguised and is_number(symbol)) else symbol

    def _handle(self, symbol: Symbol) -> Matrix:
        matrix = Matrix(symbol.shape if isinstance(symbol, View) else ONE_CELL, None)
        matrix.absent_zeros = isinstance(symbol, View) and symbol.absent_zeros
        self._symbols[matrix] = symbol
        return matrix

    def _pending(self, symbol: Symbol) -> Pending:
        def fetch(_: Matrix) -> NoReturn:
            raise demand_constants(symbol)

        return Pending(self._handle(symbol), kind_of(symbol) is bool, fetch)

    def _symbol(self, value: Any) -> Symbol:
        if type(value) is Pending:
            return self._symbols[value.cell]
        if type(value) is ListValue:
            return Entries.of(value, map(self._symbol, value.entries))
        if type(value) is not Matrix:
            if not is_number(value) and type(value) not in (str, Opaque):
                raise Unsupported
            return value
        if value.storage is None:
            symbol = self._symbols[value]
            if isinstance(symbol, View) and symbol.absent_zeros != value.absent_zeros:
                return symbol._replace(absent_zeros=value.absent_zeros)
            return symbol
        if value.storage.constant is None:
            raise Unsupported
        return self._matrices.filled(value.shape, value.storage.constant)

    def apply(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...] = ()) -> Matrix:
        if any(map(has_absent, operands)):
            return apply_to_absent(self._apply_plainly, op, operands, params)
        return self._apply_plainly(op, operands, params)

    def _apply_plainly(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Matrix:
        symbols = [self._symbol(operand) for operand in operands]
        if isinstance(op, CellOp) and all(map(is_number, symbols)):
            return self._handle(self._numbers.apply(op, symbols))
        return self._handle(self._matrices.apply(op, symbols, params))

    def evaluate(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...] = ()) -> Matrix:
        if LOOP in op.kernels:
            return self._handle(op.kernels[LOOP](self._matrices, None, *map(self._symbol, operands), *params))
        if op is not structure.diagonal_matrix:
            raise Unsupported
        return made_sparse(self._handle(self._matrices.diagonal_matrix(self._symbol(operands[0]))), 0.0)

    def scalar(self, cell: Matrix, boolean: bool = False) -> Pending:
        symbol = self._symbol(cell)
        symbol = self._matrices.only_cell(symbol) if isinstance(symbol, View) else symbol
        return self._pending(self._numbers.converted(symbol, bool) if boolean else symbol)
