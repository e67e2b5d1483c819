"""How values look at the prompt. Of a large matrix only the corners are fetched."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from dslc.base.lazy import np
from dslc.base.memory import byte_count
from dslc.runtime.blocks import read_block
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape

_ROWS, _COLUMNS = 12, 16  # the most that are shown
_DIGITS = 5
_CELL_WIDTH = 30
_LIST_ENTRIES, _LIST_DEPTH, _LIST_LINES = 12, 4, 60
_SPACING = 2
_GAP = None  # stands for the positions that are left out
_SCALAR_KINDS = {float: "double", int: "int", bool: "boolean", str: "string"}


class _Column(NamedTuple):
    heads: Sequence[str]
    cells: Sequence[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        return max(map(cell_len, (*self.heads, *self.cells)), default=0)


def summary(value: Value) -> str:
    """One line: a scalar's value, or what kind of thing it is and how large."""
    match value:
        case Matrix():
            return f"{value.shape} matrix, {_form(value)}"
        case Frame():
            return f"{value.shape} frame"
        case ListValue():
            return f"list of {value.length}"
    return scalar_text(value)


def scalar_kind(value: Value) -> str | None:
    return _SCALAR_KINDS.get(type(value))


def scalar_text(value: scalars.Scalar) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else scalars.text(value)


def _form(matrix: Matrix) -> str:
    storage = matrix.storage
    assert storage is not None
    if storage.constant is not None:
        return "constant"
    if storage.is_sparse:
        cells = storage.at_hand()[0]  # type: ignore[attr-defined]
        size = cells.data.nbytes + cells.indices.nbytes + cells.indptr.nbytes
        return f"{cells.dtype}, sparse with {cells.nnz:,} non-zeros, {byte_count(size)} on the CPU"
    if storage.host is None and storage.device is None:
        return "partitioned on the cluster"
    cells = storage.device if storage.host is None else storage.host
    devices = [name for name, copy in (("CPU", storage.host), ("GPU", storage.device)) if copy is not None]
    return (
        f"{cells.dtype}, dense, {byte_count(matrix.shape.cells * cells.dtype.itemsize)} on the {' and '.join(devices)}"
    )


def picture(session: Session, value: Value, width: int, name: str = "") -> RenderableType:
    title = Text.assemble((f"{name}: " if name else "", "bold"), (summary(value), "" if scalar_kind(value) else "cyan"))
    match value:
        case Matrix() if value.shape.cells:
            table = _table(value.shape, _matrix_columns(session, value), width)
            return Text("\n").join([title, *table, *_first_non_zeros(value, width)])
        case Frame() if value.shape.cols:
            return Text("\n").join([title, *_table(value.shape, _frame_columns(value), width)])
        case ListValue():
            return _grow(Tree(title, guide_style="dim"), value, _LIST_DEPTH, _LIST_LINES)
    return title


def _ends(size: int, most: int) -> list[range]:
    return [range(size)] if size <= most else [range(most // 2), range(size - most // 2, size)]


def _positions(size: int, most: int) -> list[Any]:
    first, *others = _ends(size, most)
    return [*first, *([_GAP, *others[0]] if others else ())]


def _matrix_columns(session: Session, matrix: Matrix) -> dict[int, _Column]:
    row_ends, column_ends = _ends(matrix.shape.rows, _ROWS), _ends(matrix.shape.cols, _COLUMNS)
    corners = [
        [read_block(session, matrix, rows.start, cols.start, Shape(len(rows), len(cols))) for cols in column_ends]
        for rows in row_ends
    ]
    cells = np.block([[session.peek(corner) for corner in side] for side in corners]).T.tolist()
    positions = [position for cols in column_ends for position in cols]
    return {at: _Column([str(at + 1)], _aligned(each)) for at, each in zip(positions, cells, strict=True)}


def _first_non_zeros(matrix: Matrix, width: int) -> list[Text]:
    """The corners of a sparse matrix are likely to show none."""
    cells = matrix.storage.sparse if matrix.storage else None
    if cells is None or not cells.nnz:
        return []
    rows = np.searchsorted(cells.indptr, np.arange(min(cells.nnz, _COLUMNS)), "right").tolist()
    line = " non-zeros:"
    for row, column, number in zip(
        rows, cells.indices[:_COLUMNS].tolist(), cells.data[:_COLUMNS].tolist(), strict=True
    ):
        if len(longer := f"{line}  [{row}, {column + 1}] {_number_text(number)}") + _SPACING > width:
            return [Text(f"{line} …")]
        line = longer
    return [Text(line + " …" * (cells.nnz > _COLUMNS))]


def _frame_columns(frame: Frame) -> dict[int, _Column]:
    rows = [position for end in _ends(frame.shape.rows, _ROWS) for position in end]
    columns = {}
    for at in (position for end in _ends(frame.shape.cols, _COLUMNS) for position in end):
        cells, type_ = frame.columns[at][rows].tolist(), frame.schema[at]
        texts = _aligned(cells) if type_.startswith("FP") else ["NA" if x is None else _clipped(x) for x in cells]
        columns[at] = _Column([_clipped(frame.names[at]), type_], texts, type_ == "STRING")
    return columns


def _clipped(cell: scalars.Scalar) -> str:
    text = (
        scalar_text(cell[: _CELL_WIDTH + 1])[1:-1].replace('\\"', '"') if isinstance(cell, str) else scalar_text(cell)
    )
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"


def _number_text(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Inf" if number > 0 else "-Inf"
    if number == int(number) and abs(number) < 1e15:
        return str(int(number))
    text = f"{number:.1f}" if 10 ** (_DIGITS - 1) <= abs(number) < 1e9 else f"{number:.{_DIGITS}g}"
    return text if "." in text or "e" in text else text + ".0"  # rounding must not make it look whole


def _aligned(numbers: Sequence[float]) -> list[str]:
    """With their points below each other."""
    parts = [_number_text(float(number)).partition(".") for number in numbers]
    widest = max((len(point + after) for _, point, after in parts), default=0)
    return [before + (point + after).ljust(widest) for before, point, after in parts]


def _table(shape: Shape, columns: dict[int, _Column], width: int) -> list[Text]:
    rows = _positions(shape.rows, _ROWS)
    head_count = len(next(iter(columns.values())).heads)
    numbers = _Column([""] * head_count, [str(row + 1) for row in rows if row is not _GAP])
    gap = _Column(["…"] + [""] * (head_count - 1), ["…"] * len(numbers.cells))

    for most in range(_COLUMNS, 0, -2):
        shown = [numbers, *(columns.get(at, gap) for at in _positions(shape.cols, most))]
        if sum(column.width + _SPACING for column in shown) <= width:
            break

    def line(texts: Sequence[str], style: str) -> Text:
        padded = []
        for column, text in zip(shown, texts, strict=True):
            padding = " " * (column.width - cell_len(text))
            padded.append(" " * _SPACING + (text + padding if column.is_text else padding + text))
        return Text.assemble((padded[0][1:], "dim"), ("".join(padded[1:]).rstrip(), style))

    body = [line(cells, "") for cells in zip(*(column.cells for column in shown), strict=True)]
    if _GAP in rows:
        body.insert(rows.index(_GAP), line(["⋮", *[""] * (len(shown) - 1)], "dim"))
    return [*(line(heads, "dim") for heads in zip(*(column.heads for column in shown), strict=True)), *body]


def _grow(tree: Tree, entries: ListValue, depth: int, lines: int) -> Tree:
    """Inner lists share the lines that are left, and are not opened if those are too few."""
    positions = _positions(entries.length, _LIST_ENTRIES)
    inner = sum(at is not _GAP and type(entries.buffer[at]) is ListValue for at in positions)
    share = (lines - len(positions)) // max(inner, 1)
    for at in positions:
        if at is _GAP:
            tree.add(Text(f"⋮ {entries.length - _LIST_ENTRIES} more", "dim"))
            continue
        entry, name = entries.buffer[at], entries.names[at] if entries.names else ""
        text = _clipped(entry).join('""') if isinstance(entry, str) else summary(entry)
        label = Text.assemble((f"{at + 1} ", "dim"), (f"{_clipped(name)}: " if name else "", "bold"))
        branch = tree.add(label.append(text, "" if scalar_kind(entry) else "cyan"))
        if type(entry) is ListValue and depth > 1 and min(entry.length, _LIST_ENTRIES) <= share:
            _grow(branch, entry, depth - 1, share)
    return tree
