"""Between the values of a run and NumPy arrays of their value type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from dslc.base.errors import ScriptError, ShapeError, did_you_mean
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.ops.op import Op
from dslc.runtime.recorder import Recorder
from dslc.values.frames import Frame, default_labels
from dslc.values.matrix import ONE_CELL, Array, Matrix, Shape
from dslc.values.value_types import F64, HostMatrix, ValueType, value_type_of

Cells: TypeAlias = Any  # a Matrix or a HostMatrix

# The nearest of the types that a Frame's schema can name.
_SCHEMA = {"bool": "BOOLEAN", "float32": "FP32", "float64": "FP64", "object": "STRING", "int32": "INT32"}
_NOTHING = Op("data", None, lambda xp: xp.zeros((1, 1)))


def exact_limit(session: Recorder) -> int:
    """The session's floats hold every integer up to this."""
    return 2**53 if session.dtype == "float64" else 2**24


def is_exact(session: Recorder, number: int) -> bool:
    return abs(number) <= 2**24 or abs(number) <= exact_limit(session)  # a loop's compiler can be asked only the first


def is_sparse(value: Any) -> bool:
    """Whether it is a matrix that is held as a SciPy array."""
    storage = value.storage if type(value) is Matrix else None
    return storage is not None and storage.is_sparse and storage.constant is None


def cells_of(session: Recorder, matrix: Cells, value_type: ValueType | None) -> Array:
    """A dense array in the dtype of the matrix's value type, which the caller must not change."""
    if type(matrix) is HostMatrix:
        return matrix.cells
    return session.array(matrix).astype(value_type.dtype if value_type else "float64", copy=False)


def array_of(session: Recorder, value: Any, value_type: ValueType) -> Array:
    """As `cells_of`, with a scalar as one cell."""
    return cells_of(session, value, value_type) if hasattr(value, "shape") else np.array([[value]], value_type.dtype)


def matrix_of(session: Recorder, cells: Array, known: bool = True) -> Cells:
    """Wrap a two-dimensional array in the dtype of its value type. `known` says whether the compiler knew that type."""
    if not known or cells.dtype == object:
        return HostMatrix(cells)
    if cells.dtype.kind in "iu" and cells.size and max(int(cells.max()), -int(cells.min())) > exact_limit(session):
        return HostMatrix(cells)
    return session.matrix(cells)


def host_arrays(session: Recorder, operands: Sequence[Any]) -> list[Any]:
    """The cells of matrices of one value type, of which at least one is a HostMatrix. Numbers stay as they are."""
    value_type = next(each.value_type for each in operands if type(each) is HostMatrix)
    return [cells_of(session, each, value_type) if hasattr(each, "shape") else each for each in operands]


def result_shape(op: Op, operands: Sequence[Any], params: tuple[Any, ...] = ()) -> Shape:
    assert op.shape_rule is not None
    return op.shape_rule(*[getattr(each, "shape", ONE_CELL) for each in operands], *params)


def rearranged(session: Recorder, op: Op, operands: Sequence[Any], params: tuple[Any, ...] = ()) -> Cells:
    """Apply an op that only moves or picks cells, to matrices of one value type in either form."""
    if HostMatrix not in map(type, operands):
        return session.apply(op, operands, params) if op.shape_rule else session.evaluate(op, operands, params)
    if op.shape_rule:
        require_memory(8 * (shape := result_shape(op, operands, params)).cells, f"a {shape} matrix")
    return HostMatrix(op.kernel(np, *host_arrays(session, operands), *params))


def needs_data(session: Recorder) -> None:
    """Call this before reading a file, so that `dslc check` and `dslc explain` go no further."""
    session.evaluate(_NOTHING, ())


def frame_of(columns: Sequence[Array], labels: Sequence[str] | None = None) -> Frame:
    """From one-dimensional arrays, each in the dtype of its value type."""
    labels = default_labels(len(columns)) if labels is None else labels
    for label, count in Counter(labels).items():
        if count > 1:
            raise ScriptError(f'the labels of a frame must differ, but "{label}" comes {count} times')
    for label, column in zip(labels, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ShapeError(
                f'the columns of a frame must be equally long, but "{labels[0]}" has {len(columns[0])} rows'
                f' and "{label}" has {len(column)}'
            )
    return Frame(columns, [_SCHEMA.get(column.dtype.name, "INT64") for column in columns], labels)


def column_types(table: Frame) -> list[ValueType]:
    """Those that it has `without_gaps`."""
    return [
        F64 if column.dtype == object and stated != "STRING" else value_type_of(column)
        for column, stated in zip(table.columns, table.schema, strict=True)
    ]


def without_gaps(table: Frame) -> Frame:
    """A frame of DML may lack cells. Strings are then empty, and other such columns become f64 with NaN."""
    columns, schema = list(table.columns), list(table.schema)
    for position, column in enumerate(table.columns):
        if column.dtype == object and schema[position] != "STRING":
            columns[position], schema[position] = column.astype("float64"), "FP64"
        elif column.dtype == object and (gaps := np.equal(column, None)).any():  # type: ignore[call-overload]
            columns[position] = np.where(gaps, "", column)
    return Frame(columns, schema, table.names) if columns else table


def label_position(labels: Sequence[str], label: str) -> int:
    if label not in labels:
        hint = did_you_mean(label, labels) or f"its labels are {', '.join(labels[:20])}"
        raise ScriptError(f'the frame has no column "{label}"', hint)
    return labels.index(label)
