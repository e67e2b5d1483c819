"""What typed files hold, and how cells get from one value type to another without a silent change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.cells import is_dense
from dslc.io.data import Cells
from dslc.io.fields import typed_column
from dslc.io.parts import quoted
from dslc.values.columns import CellError
from dslc.values.matrix import Array, Shape
from dslc.values.value_types import STR, ValueType

EXACT_INTEGERS = 2**53  # a double that is smaller in size has not been rounded from another integer


class Grid(NamedTuple):
    """A matrix. Dense cells are in the dtype of the value type, and sparse ones are doubles."""

    cells: Cells
    value_type: ValueType

    @property
    def shape(self) -> Shape:
        return Shape(*map(int, self.cells.shape))


class Columns(NamedTuple):
    """A frame."""

    columns: Sequence[Array]
    labels: Sequence[str] | None = None

    @property
    def shape(self) -> Shape:
        return Shape(len(self.columns[0]) if self.columns else 0, len(self.columns))


Typed: TypeAlias = Grid | Columns


class Meta(NamedTuple):
    """What a .meta states, or a file itself. None stands for what it does not."""

    rows: int | None = None
    cols: int | None = None
    value_type: ValueType | None = None  # of all cells
    column_types: tuple[ValueType, ...] | None = None
    labels: tuple[str, ...] | None = None


def as_columns(data: Typed) -> Columns:
    if isinstance(data, Columns):
        return data
    require_memory(data.shape.cells * 8, f"a {data.shape} table")
    cells = data.cells if is_dense(data.cells) else data.cells.toarray()
    return Columns(list(np.ascontiguousarray(cells.T, data.value_type.dtype)))


def converted_column(column: Array, target: ValueType, name: str) -> Array:
    return _converted(column, target, lambda row: f"row {row + 1}, column {name}")


def converted_grid(grid: Grid, target: ValueType) -> Grid:
    cells, cols = grid.cells, grid.shape.cols
    if grid.value_type is target:
        return grid
    if is_dense(cells):
        flat = _converted(cells.ravel(), target, lambda at: f"row {at // cols + 1}, column {at % cols + 1}")
        return Grid(flat.reshape(cells.shape), target)
    if target is STR:
        raise ScriptError("it holds numbers, not strings")
    cells = cells.copy()
    cells.data[:] = _converted(
        cells.data, target, lambda at: f"row {cells.indptr.searchsorted(at, 'right')}, column {cells.indices[at] + 1}"
    )
    return Grid(cells, target)


def _converted(cells: Array, target: ValueType, place: Callable[[int], str]) -> Array:
    if cells.dtype == target.dtype:
        return cells
    if target is STR:
        return cells.astype(str).astype(object)

    def require(fits: Array, problem: str, hint: str | None = None) -> None:
        if not fits.all():
            at = int(np.argmin(fits))
            raise ScriptError(f"{place(at)}: {quoted(str(cells[at]))} {problem}", hint)

    try:
        numbers = typed_column(cells.tolist(), "FP64") if cells.dtype == object else cells
    except CellError as error:
        raise ScriptError(f"{place(error.row)}: {error.problem}") from None
    beyond = f"is beyond the range of {target}", "state a wider valueType in the .meta"
    if target.is_float:
        with np.errstate(over="ignore"):
            narrowed = numbers.astype(target.dtype)
        require(np.isinf(narrowed) == np.isinf(numbers), *beyond)
        return narrowed
    if numbers.dtype.kind == "f":
        is_whole = np.isfinite(numbers) & (numbers == np.trunc(numbers))
        require(is_whole, f"is not of type {target}", 'for fractions or gaps, state "valueType": "f64" in the .meta')
        if (large := np.abs(numbers) >= EXACT_INTEGERS).any():
            numbers = numbers.astype(object)
            numbers[large] = [int(Decimal(cell)) for cell in cells[large].tolist()]
    elif numbers.dtype == bool:
        numbers = numbers.view(np.uint8)
    require((numbers >= target.lowest) & (numbers <= target.highest), *beyond)
    return numbers.astype(target.dtype)
