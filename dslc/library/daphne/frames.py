"""Making, labelling, joining and grouping frames."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.frames.relations import all_pairs, equal_pairs, group_sums, groups, matched_rows, matched_sums
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin
from dslc.library.daphne.constructors import frame_literal
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import Cells, frame_of, label_position, matrix_of
from dslc.library.daphne.types import AnyFrame, Operand, Text, Type, Whole, frame, matrix
from dslc.runtime.session import Session
from dslc.values.frames import Frame, default_labels, prefixed
from dslc.values.kinds import Value
from dslc.values.matrix import Array
from dslc.values.value_types import BOOL, SI64, SIZE, STR, ValueType, value_type_of

_RENAME = "setColLabels or setColLabelsPrefix renames the columns of a frame"


def _column(table: Frame, label: str) -> Array:
    return table.columns[label_position(table.names, label)]


def _column_type(table: Operand, label: Operand) -> ValueType | None:
    """Also refuses a label that the frame is known not to have."""
    name, labels, columns = label.text, table.type.labels, table.type.columns
    if name is None or labels is None or columns is None or (name not in labels and None in labels):
        return None
    return columns[label_position([each or "" for each in labels], name)]


def _require_distinct(left: Sequence[str | None], right: Sequence[str | None]) -> None:
    if shared := sorted(set(filter(None, left)) & set(filter(None, right))):
        raise ScriptError(f'both frames have a column "{shared[0]}"', _RENAME)


def _both_types(lhs: Operand, rhs: Operand) -> Type:
    left, right = lhs.type, rhs.type
    if left.columns is None or right.columns is None:
        return frame()
    _require_distinct(left.labels or (), right.labels or ())
    return frame(left.columns + right.columns, (left.labels or ()) + (right.labels or ()))


def _both(left: Frame, right: Frame) -> Frame:
    _require_distinct(left.names, right.names)
    return frame_of(left.columns + right.columns, left.names + right.names)


def _positions(session: Session, rows: Array) -> Cells:
    return matrix_of(session, rows.astype(SIZE.dtype).reshape(-1, 1))


@builtin("createFrame")
def create_frame(call: Call, column: Operand, *more: Operand) -> Operand:
    """A frame of one-column matrices. As many labels may follow them; without any, they are col_0, col_1 and so on."""
    arguments = [column, *more]
    count = next((at for at, each in enumerate(arguments) if at and each.kind == "scalar"), len(arguments))
    columns, labels = arguments[:count], arguments[count:]
    if labels and len(labels) != count:
        raise ScriptError(f"{call.name} is given {plural(count, 'column')} and {plural(len(labels), 'label')}")
    return frame_literal(call, labels or [call.constant(each) for each in default_labels(count)], columns)


def _require_label_count(labels: int, cols: int) -> None:
    if labels != cols:
        raise ShapeError(f"setColLabels is given {plural(labels, 'label')} for a frame of {plural(cols, 'column')}")


@primitive(effects=Effects.REPEATABLE)
def _labelled(session: Session, table: Frame, *labels: str) -> Frame:
    _require_label_count(len(labels), table.shape.cols)
    return frame_of(table.columns, labels)


@builtin("setColLabels")
def set_col_labels(call: Call, arg: AnyFrame, *labels: Text) -> Operand:
    """The frame with new labels, one for each column."""
    columns = (None,) * len(labels) if arg.type.columns is None else arg.type.columns
    _require_label_count(len(labels), len(columns))
    return call.run(_labelled, arg, *labels, gives=frame(columns, [each.text for each in labels]))


@primitive(effects=Effects.REPEATABLE)
def _prefixed(session: Session, table: Frame, prefix: str) -> Frame:
    return frame_of(table.columns, [prefixed(prefix, label) for label in table.names])


@builtin("setColLabelsPrefix")
def set_col_labels_prefix(call: Call, arg: AnyFrame, prefix: Text) -> Operand:
    """The frame with the prefix and a dot before each label, in place of any prefix that it had."""
    known = prefix.text
    labels = [None if known is None or each is None else prefixed(known, each) for each in arg.type.labels or ()]
    return call.run(_prefixed, arg, prefix, gives=frame(arg.type.columns, labels))


@primitive(effects=Effects.REPEATABLE)
def _product(session: Session, left: Frame, right: Frame) -> Frame:
    left_rows, right_rows = all_pairs(left.shape.rows, right.shape.rows, left.shape.cols + right.shape.cols)
    return _both(left.with_rows(left_rows), right.with_rows(right_rows))


@builtin("cartesian")
def cartesian(call: Call, lhs: AnyFrame, rhs: AnyFrame) -> Operand:
    """Each row of lhs beside each row of rhs."""
    return call.run(_product, lhs, rhs, gives=_both_types(lhs, rhs))


def _keys(left: Frame, right: Frame, left_on: str, right_on: str) -> tuple[Array, Array]:
    keys = _column(left, left_on), _column(right, right_on)
    left_type, right_type = map(value_type_of, keys)
    if (left_type is STR) != (right_type is STR):
        raise ScriptError(f'the keys cannot be equal: "{left_on}" is {left_type}, and "{right_on}" is {right_type}')
    return keys


@primitive(effects=Effects.REPEATABLE)
def _joined(session: Session, left: Frame, right: Frame, left_on: str, right_on: str) -> Frame:
    left_rows, right_rows = equal_pairs(*_keys(left, right, left_on, right_on), left.shape.cols + right.shape.cols)
    return _both(left.with_rows(left_rows), right.with_rows(right_rows))


@builtin("innerJoin")
def inner_join(
    call: Call, lhs: AnyFrame, rhs: AnyFrame, lhs_on: Text, rhs_on: Text, num_row_res: Whole | None = None
) -> Operand:
    """The rows of lhs, in their order, beside each row of rhs with an equal key. numRowRes is not needed."""
    _column_type(lhs, lhs_on)
    _column_type(rhs, rhs_on)
    return call.run(_joined, lhs, rhs, lhs_on, rhs_on, gives=_both_types(lhs, rhs))


@primitive(effects=Effects.REPEATABLE)
def _matched(session: Session, left: Frame, right: Frame, left_on: str, right_on: str) -> tuple[Frame, Value]:
    rows = matched_rows(*_keys(left, right, left_on, right_on))
    return frame_of([_column(left, left_on)[rows]], [left_on]), _positions(session, rows)


@builtin("semiJoin")
def semi_join(
    call: Call, lhs: AnyFrame, rhs: AnyFrame, lhs_on: Text, rhs_on: Text, num_row_res: Whole | None = None
) -> tuple[Operand, ...]:
    """The keys of lhs that rhs has too, as a frame, and the positions of their rows. numRowRes is not needed."""
    _column_type(rhs, rhs_on)
    keys = frame([_column_type(lhs, lhs_on)], [lhs_on.text])
    return call.run_for_all(_matched, lhs, rhs, lhs_on, rhs_on, gives=(keys, matrix(SIZE)))


def _summed_column(table: Frame, label: str) -> Array:
    if value_type_of(column := _column(table, label)) is STR:
        raise ScriptError(f'the column "{label}" holds strings, which cannot be summed')
    return column


def _sum_label(label: str) -> str:
    return f"SUM({label})"


def _sums_type(keyed: Operand, keys: Sequence[Operand], table: Operand, summed: Operand) -> Type:
    value_type = _column_type(table, summed)
    columns = [*(_column_type(keyed, key) for key in keys), SI64 if value_type is BOOL else value_type]
    return frame(columns, [*(key.text for key in keys), None if summed.text is None else _sum_label(summed.text)])


@primitive(effects=Effects.REPEATABLE)
def _matched_sums(
    session: Session, left: Frame, right: Frame, left_on: str, right_on: str, summed: str
) -> tuple[Frame, Value]:
    rows, sums = matched_sums(*_keys(left, right, left_on, right_on), _summed_column(right, summed))
    return frame_of([_column(left, left_on)[rows], sums], [left_on, _sum_label(summed)]), _positions(session, rows)


@builtin("groupJoin")
def group_join(
    call: Call, lhs: AnyFrame, rhs: AnyFrame, lhs_on: Text, rhs_on: Text, rhs_agg: Text
) -> tuple[Operand, ...]:
    """Each key that both frames have, with the sum of rhsAgg over its rows, and where lhs first has it."""
    _column_type(rhs, rhs_on)
    gives = _sums_type(lhs, [lhs_on], rhs, rhs_agg), matrix(SIZE)
    return call.run_for_all(_matched_sums, lhs, rhs, lhs_on, rhs_on, rhs_agg, gives=gives)


@primitive(effects=Effects.REPEATABLE)
def _group_sums(session: Session, table: Frame, summed: str, *key_labels: str) -> Frame:
    keys = [_column(table, label) for label in key_labels]
    group, first = groups(keys)
    sums = group_sums(_summed_column(table, summed), group, len(first))
    return frame_of([*(key[first] for key in keys), sums], [*key_labels, _sum_label(summed)])


@builtin("groupSum")
def group_sum(call: Call, arg: AnyFrame, *labels: Text) -> Operand:
    """The sum of the column with the last label, for each group of the others' values, in the order of those."""
    if len(labels) < 2:
        raise ScriptError("groupSum needs the labels of one or more keys, and then that of the column to sum")
    *keys, summed = labels
    return call.run(_group_sums, arg, summed, *keys, gives=_sums_type(arg, keys, arg, summed))
