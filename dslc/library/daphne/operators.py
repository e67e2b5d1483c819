"""Operators, and the functions of two operands that work cell by cell."""

from __future__ import annotations

from functools import cache
from typing import Any

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.library.builtin import Builtin, Effects
from dslc.library.daphne import builtin, numbers, wholes
from dslc.library.daphne.casts import mask, matrix_in, rounded
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import Cells, array_of, cells_of, frame_of, matrix_of, result_shape
from dslc.library.daphne.types import OPAQUE, AnyMatrix, Numbers, Operand, Type, frame, matrix, scalar
from dslc.library.dml.cellwise import operand
from dslc.ops import cell, linalg, rounding
from dslc.ops.cell import CellOp
from dslc.runtime.recorder import Recorder
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix
from dslc.values.strings import LONG_STRING, joined
from dslc.values.value_types import BOOL, F64, SI64, STR, UI64, HostMatrix, ValueType, promoted

_ARITHMETIC = {
    "+": cell.add,
    "-": cell.subtract,
    "*": cell.multiply,
    "/": cell.divide,
    "^": cell.power,
    "%": rounding.remainder,
    "min": cell.minimum,
    "max": cell.maximum,
}
_COMPARISONS = dict(zip(("==", "!=", "<", "<=", ">", ">="), wholes.COMPARISONS, strict=True))
_CONNECTIVES = {"&&": (cell.logical_and, "&"), "||": (cell.logical_or, "|")}
_OUTER = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "Div": "/",
    "Pow": "^",
    "Mod": "%",
    "Log": "log",
    "Min": "min",
    "Max": "max",
    "And": "&&",
    "Or": "||",
    "Eq": "==",
    "Neq": "!=",
    "Lt": "<",
    "Le": "<=",
    "Gt": ">",
    "Ge": ">=",
}


def check_cellwise(call: Call, *operands: Operand, text: bool = False) -> None:
    for each in operands:
        if each.type == OPAQUE:
            cast = "say what it is with as.scalar<f64>(...) or as.matrix<f64>(...)"
            raise ScriptError(f"{call.name} needs to know the type of its operand", cast)
        if each.kind not in ("scalar", "matrix"):
            hint = "as.matrix(...) converts it" if each.kind == "frame" else None
            raise ScriptError(f"{call.name} works on scalars and matrices, not on a {each.kind}", hint)
        if each.value is STR and not text:
            hint = "as.f64(...) reads numbers from text"
            raise ScriptError(f"{call.name} works on numbers, not on {each.type}", hint)


def common_type(*operands: Operand) -> ValueType:
    return promoted(*(each.value or F64 for each in operands))


def _kind_of(*operands: Operand) -> str:
    return "matrix" if any(each.kind == "matrix" for each in operands) else "scalar"


def _check_shapes(left: Any, right: Any, is_outer: bool) -> None:
    if is_outer:
        if left.shape.cols != 1 or right.shape.rows != 1:
            message = f"an outer operation takes a column and a row, but these are {left.shape} and {right.shape}"
            raise ShapeError(message, "transpose one of them with t(...)")
        return
    differ = hasattr(left, "shape") and hasattr(right, "shape") and left.shape != right.shape
    if differ and cell.broadcast(left.shape, right.shape) != left.shape:
        hint = "only the right operand is repeated: put the larger first, or use an outer function such as outerAdd"
        raise ShapeError(f"the sizes do not match: {left.shape} and {right.shape}", hint)


@cache
def _on_matrices(op: CellOp, value_type: ValueType, is_outer: bool) -> Builtin:
    def on_floats(session: Recorder, left: Lazy, right: Lazy) -> Matrix:
        if type(right) is float:
            if op is cell.power and right == 2:
                return session.apply(cell.square, (left,))
            if op is cell.maximum and right == 0:
                return session.apply(cell.relu, (left,))
            return session.apply(op, (left, right))
        _check_shapes(left, right, is_outer)
        return session.apply(op, (operand(left), operand(right)))

    def on_wholes(session: Recorder, left: Lazy, right: Lazy) -> Cells:
        _check_shapes(left, right, is_outer)
        if op is cell.power and right == 2:
            return wholes.apply_exactly(session, cell.square, value_type, (left,))
        return wholes.apply_exactly(session, cell.int_divide if op is cell.divide else op, value_type, (left, right))

    def on_strings(session: Recorder, left: Lazy, right: Lazy) -> Cells:
        _check_shapes(left, right, is_outer)
        shape = result_shape(op, (left, right))
        require_memory(64 * shape.cells, f"a {shape} matrix of strings")
        return matrix_of(session, op.kernel(np, array_of(session, left, STR), array_of(session, right, STR)))

    function = on_floats if value_type.is_float else on_wholes if value_type.is_whole else on_strings
    return Builtin(
        op.name,
        function,
        effects=Effects.REPEATABLE if value_type is STR else Effects.PURE,
        total=value_type.is_float and not is_outer,
    )


@primitive(effects=Effects.PURE)
def _joined(session: Recorder, left: str, right: str) -> str:
    return left + right if len(left) + len(right) < LONG_STRING else joined("", (left, right))


def whole_result(call: Call, op: CellOp, value_type: ValueType, *operands: Operand) -> Operand:
    """Of scalars that have this value type."""
    ints = [call.cast(each, SI64) if value_type is BOOL else each for each in operands]
    return call.cast(call.run(numbers.on_ints(op), *ints, gives=scalar(SI64)), value_type)


def _arithmetic(call: Call, symbol: str, left: Operand, right: Operand, is_outer: bool) -> Operand:
    check_cellwise(call, left, right, text=symbol == "+")
    op, value_type = _ARITHMETIC[symbol], common_type(left, right)
    gives = Type(_kind_of(left, right), value_type)
    left, right = call.cast(left, value_type), call.cast(right, value_type)
    if gives.kind == "matrix":
        result = call.run(_on_matrices(op, value_type, is_outer), left, right, gives=gives)
    elif value_type is STR:
        return call.run(_joined, left, right, gives=gives)
    elif value_type.is_whole:
        op = {cell.divide: cell.int_divide, rounding.remainder: cell.modulus}.get(op, op)
        return whole_result(call, op, value_type, left, right)
    else:
        result = call.run(numbers.on_floats(op) if symbol == "%" else shared(symbol), left, right, gives=gives)
    return result if symbol in ("min", "max", "%") else rounded(call, result)


def _as_number(call: Call, truth: Operand, value_type: ValueType) -> Operand:
    """A boolean scalar as 0 or 1."""
    if value_type is BOOL:
        return truth
    number = call.cast(truth, F64 if value_type.is_float else SI64)
    return number._replace(type=scalar(value_type), is_mask=True, truth=truth.atom)


def _comparison(call: Call, symbol: str, left: Operand, right: Operand, is_outer: bool) -> Operand:
    check_cellwise(call, left, right, text=True)
    op, value_type = _COMPARISONS[symbol], common_type(left, right)
    left, right = call.cast(left, value_type), call.cast(right, value_type)
    gives = SI64 if value_type is STR else value_type
    if _kind_of(left, right) == "scalar":
        return _as_number(call, call.run(numbers.comparing(op), left, right, gives=scalar(BOOL)), gives)
    return call.run(_on_matrices(op, value_type, is_outer), left, right, gives=matrix(gives))._replace(is_mask=True)


def _as_truth(call: Call, value: Operand) -> Operand:
    """A float counts as the integer that it truncates to."""
    if (value.value or F64).is_float and not value.is_mask:
        value = call.cast(value, F64)
        value = call.run(numbers.on_floats(rounding.truncate), value, gives=value.type)
    return call.cast(value, BOOL if value.kind == "scalar" else F64)


def _connective(call: Call, symbol: str, left: Operand, right: Operand, is_outer: bool) -> Operand:
    check_cellwise(call, left, right)
    (op, on_booleans), value_type = _CONNECTIVES[symbol], common_type(left, right)
    gives = UI64 if value_type.is_float else value_type
    truths = _as_truth(call, left), _as_truth(call, right)
    if _kind_of(left, right) == "scalar":
        return _as_number(call, call.run(shared(on_booleans), *truths, gives=scalar(BOOL)), gives)
    result = call.run(_on_matrices(op, F64, is_outer), *truths, gives=matrix(F64))
    return call.run(mask, result, gives=matrix(gives))._replace(is_mask=True)


def _logarithm(call: Call, symbol: str, left: Operand, right: Operand, is_outer: bool) -> Operand:
    check_cellwise(call, left, right)
    value_type = common_type(left, right)
    value_type = value_type if value_type.is_float else F64
    left, right = [
        call.run(shared("log"), call.cast(each, value_type), gives=Type(each.kind, value_type))
        for each in (left, right)
    ]
    return _arithmetic(call, "/", left, right, is_outer)


_FAMILIES = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys(_CONNECTIVES, _connective),
    "log": _logarithm,
}
_NAMED = {
    "^": ("pow", "lhs to the power of rhs."),
    "%": ("mod", "The remainder, with the sign of lhs."),
    "min": (None, "The smaller of two values, cell by cell. aggMin gives the smallest cell."),
    "max": (None, "The larger of two values, cell by cell. aggMax gives the largest cell."),
    "log": (None, "The logarithm of lhs to the base rhs."),
}


def _general_type(table: Type) -> ValueType:
    """The columns of a frame are computed together, in one type."""
    return promoted(*(each or F64 for each in table.columns or [table.value]))


@primitive()
def _labelled_like(session: Recorder, table: Frame, cells: Cells, value_type: ValueType) -> Frame:
    return frame_of(list(cells_of(session, cells, value_type).T), table.names)


def _define(symbol: str) -> None:
    def rule(call: Call, lhs: Operand, rhs: Operand) -> Operand:
        if lhs.kind == "frame" and rhs.kind == "scalar":
            cells = _FAMILIES[symbol](call, symbol, matrix_in(call, lhs, _general_type(lhs.type)), rhs, False)
            columns = lhs.type.columns
            gives = frame([cells.value] * len(columns), lhs.type.labels) if columns else Type("frame", cells.value)
            return call.run(_labelled_like, lhs, cells, cells.value, gives=gives)
        return _FAMILIES[symbol](call, symbol, lhs, rhs, False)

    alias, rule.__doc__ = _NAMED.get(symbol, (None, None))
    builtin(*filter(None, (alias, symbol)))(rule)


def _define_outer(suffix: str, symbol: str) -> None:
    def rule(call: Call, lhs: AnyMatrix, rhs: AnyMatrix) -> Operand:
        return _FAMILIES[symbol](call, symbol, lhs, rhs, True)

    rule.__doc__ = f"{symbol} of each cell of a column with each cell of a row."
    builtin(f"outer{suffix}")(rule)


for _symbol in _FAMILIES:
    _define(_symbol)
for _suffix, _symbol in _OUTER.items():
    _define_outer(_suffix, _symbol)


@builtin("concat")
def concat(call: Call, lhs: Operand, rhs: Operand) -> Operand:
    """Join as text, cell by cell."""
    check_cellwise(call, lhs, rhs, text=True)
    return _arithmetic(call, "+", call.cast(lhs, STR), rhs, False)


@primitive(effects=Effects.PURE)
def _whole_product(session: Recorder, left: Cells, right: Cells, value_type: ValueType) -> Cells:
    return wholes.apply_exactly(session, linalg.matmul, value_type, (left, right))


@builtin("@")
def matrix_product(call: Call, lhs: Numbers, rhs: Numbers) -> Operand:
    value_type = common_type(lhs, rhs)
    lhs, rhs = call.cast(lhs, value_type), call.cast(rhs, value_type)
    if value_type.is_whole:
        return call.run(_whole_product, lhs, rhs, value_type, gives=matrix(value_type))
    return rounded(call, call.run(shared("%*%"), lhs, rhs, gives=matrix(value_type)))


@primitive(effects=Effects.PURE)
def _selected(session: Recorder, test: Matrix, yes: Lazy, no: Lazy, value_type: ValueType) -> Cells:
    for role, each in (("then", yes), ("else", no)):
        if getattr(each, "shape", test.shape) != test.shape:
            raise ShapeError(f"the condition is {test.shape}, but the {role}-value is {each.shape}")
    if any(type(each) in (HostMatrix, str) or (isinstance(each, int) and abs(each) > 2**24) for each in (yes, no)):
        arms = [array_of(session, each, value_type) for each in (yes, no)]
        return matrix_of(session, np.where(session.peek(test) != 0, *arms))
    return wholes.kept_exact(session, session.apply(cell.select, (test, operand(yes), operand(no))), value_type)


@builtin("?:")
def select(call: Call, condition: Numbers, then_value: Operand, else_value: Operand) -> Operand:
    """With a matrix as the condition."""
    check_cellwise(call, then_value, else_value, text=True)
    value_type = common_type(then_value, else_value)
    arms = [call.cast(each, value_type) for each in (then_value, else_value)]
    return call.run(_selected, call.cast(condition, F64), *arms, value_type, gives=matrix(value_type))
