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
from dslc.frontend.entries import Held
from dslc.frontend.languages import Language
from dslc.interactive.workspace import Shown, Workspace
from dslc.runtime.blocks import read_block
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from dslc.values.matrix import Array, Matrix, Shape
from dslc.values.value_types import F64, HostMatrix, value_type_of

_ROWS, _COLUMNS = 12, 16  # the most that are shown
_DIGITS = 5
_CELL_WIDTH = 30
_LIST_ENTRIES, _LIST_DEPTH, _LIST_LINES = 12, 4, 60
_SPACING = 2
_GAP = None  # stands for the positions that are left out
_SCALAR_KINDS = {bool: ("boolean", "bool"), int: ("int", "si64"), float: ("double", "f64"), str: ("string", "str")}


class _Column(NamedTuple):
    heads: Sequence[str]
    cells: Sequence[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        return max(map(cell_len, (*self.heads, *self.cells)), default=0)


def summary(held: Held, language: Language) -> str:
    """One line: a scalar's value, or what kind of thing it is and how large."""
    match value := held.value:
        case Matrix():
            kind = f"matrix<{held.value_type or F64}>" if language.is_typed else "matrix"
            return f"{value.shape} {kind}, {_form(value, language)}"
        case HostMatrix():
            return f"{value.shape} matrix<{value.value_type}>, dense, on the CPU"
        case Frame():
            return f"{value.shape} frame"
        case ListValue():
            return f"list of {value.length}"
    return _scalar_text(value, language)


def scalar_kind(held: Held, language: Language) -> str | None:
    """The name of its type, if it is a scalar."""
    names = next((names for kind, names in _SCALAR_KINDS.items() if isinstance(held.value, kind)), None)
    return names and str(held.value_type or names[language.is_typed])


def _scalar_text(value: scalars.Scalar, language: Language) -> str:
    if isinstance(value, bool):
        return language.truths[value]
    if isinstance(value, float) and language.is_typed:
        return repr(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else scalars.text(value)


def _form(matrix: Matrix, language: Language) -> str:
    def precision(cells: Array) -> str:
        return "" if language.is_typed else f"{cells.dtype}, "

    storage = matrix.storage
    assert storage is not None
    if storage.constant is not None:
        return "constant"
    if storage.is_sparse:
        cells = storage.at_hand()[0]  # type: ignore[attr-defined]
        size = cells.data.nbytes + cells.indices.nbytes + cells.indptr.nbytes
        return f"{precision(cells)}sparse with {cells.nnz:,} non-zeros, {byte_count(size)} on the CPU"
    if storage.host is None and storage.device is None:
        return "partitioned on the cluster"
    cells = storage.device if storage.host is None else storage.host
    devices = [name for name, copy in (("CPU", storage.host), ("GPU", storage.device)) if copy is not None]
    size = matrix.shape.cells * cells.dtype.itemsize
    return f"{precision(cells)}dense, {byte_count(size)} on the {' and '.join(devices)}"


def pictures(workspace: Workspace, shown: Sequence[Shown], width: int) -> list[RenderableType]:
    with workspace.transaction():  # fetching corners records work
        return [_picture(workspace.session, held, workspace.language, width, name) for name, held in shown]


def _picture(session: Session, held: Held, language: Language, width: int, name: str) -> RenderableType:
    title = _title(held, language, name)
    match value := held.value:
        case Matrix() | HostMatrix() if value.shape.cells:
            table = _table(value.shape, _matrix_columns(session, value, language), width, language.first_index)
            non_zeros = _first_non_zeros(value, width, language.first_index) if type(value) is Matrix else []
            return Text("\n").join([title, *table, *non_zeros])
        case Frame() if value.shape.cols:
            table = _table(value.shape, _frame_columns(value, language), width, language.first_index)
            return Text("\n").join([title, *table])
        case ListValue():
            return _grow(Tree(title, guide_style="dim"), held, language, _LIST_DEPTH, _LIST_LINES)
    return title


def _title(held: Held, language: Language, name: str) -> Text:
    style = "" if scalar_kind(held, language) else "cyan"
    return Text.assemble((f"{name}: " if name else "", "bold"), (summary(held, language), style))


def _ends(size: int, most: int) -> list[range]:
    return [range(size)] if size <= most else [range(most // 2), range(size - most // 2, size)]


def _positions(size: int, most: int) -> list[Any]:
    first, *others = _ends(size, most)
    return [*first, *([_GAP, *others[0]] if others else ())]


def _matrix_columns(session: Session, matrix: Matrix | HostMatrix, language: Language) -> dict[int, _Column]:
    row_ends, column_ends = _ends(matrix.shape.rows, _ROWS), _ends(matrix.shape.cols, _COLUMNS)
    positions = [position for cols in column_ends for position in cols]
    if isinstance(matrix, HostMatrix):
        cells = matrix.cells[np.ix_([position for rows in row_ends for position in rows], positions)]
    else:
        corners = [
            [read_block(session, matrix, rows.start, cols.start, Shape(len(rows), len(cols))) for cols in column_ends]
            for rows in row_ends
        ]
        cells = np.block([[session.peek(corner) for corner in side] for side in corners])
    return {
        at: _Column([str(at + language.first_index)], _cell_texts(column, language), cells.dtype == object)
        for at, column in zip(positions, cells.T, strict=True)
    }


def _cell_texts(cells: Array, language: Language) -> list[str]:
    if cells.dtype.kind == "f":
        return _aligned(cells.tolist())
    return [
        "NA" if cell is None else _clipped(cell) if isinstance(cell, str) else _scalar_text(cell, language)
        for cell in cells.tolist()
    ]


def _first_non_zeros(matrix: Matrix, width: int, first: int) -> list[Text]:
    """The corners of a sparse matrix are likely to show none."""
    cells = matrix.storage.sparse if matrix.storage else None
    if cells is None or not cells.nnz:
        return []
    rows = np.searchsorted(cells.indptr, np.arange(min(cells.nnz, _COLUMNS)), "right").tolist()
    line = " non-zeros:"
    for row, column, number in zip(rows, cells.indices, cells.data, strict=False):
        longer = f"{line}  [{row - 1 + first}, {int(column) + first}] {_number_text(float(number))}"
        if len(longer) + _SPACING > width:
            return [Text(f"{line} …")]
        line = longer
    return [Text(line + " …" * (cells.nnz > _COLUMNS))]


def _frame_columns(frame: Frame, language: Language) -> dict[int, _Column]:
    rows = [position for end in _ends(frame.shape.rows, _ROWS) for position in end]
    columns = {}
    for at in (position for end in _ends(frame.shape.cols, _COLUMNS) for position in end):
        cells = frame.columns[at][rows]
        heads = [_clipped(frame.names[at]), str(value_type_of(cells)) if language.is_typed else frame.schema[at]]
        columns[at] = _Column(heads, _cell_texts(cells, language), frame.schema[at] == "STRING")
    return columns


def _clipped(text: str) -> str:
    """On one line, and without characters that a terminal would act on."""
    text = json.dumps(text[: _CELL_WIDTH + 1], ensure_ascii=False)[1:-1].replace('\\"', '"')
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


def _table(shape: Shape, columns: dict[int, _Column], width: int, first: int) -> list[Text]:
    rows = _positions(shape.rows, _ROWS)
    head_count = len(next(iter(columns.values())).heads)
    numbers = _Column([""] * head_count, [str(row + first) for row in rows if row is not _GAP])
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


def _grow(tree: Tree, held: Held, language: Language, depth: int, lines: int) -> Tree:
    """Inner lists share the lines that are left, and are not opened if those are too few."""
    entries = held.value
    positions = _positions(entries.length, _LIST_ENTRIES)
    inner = sum(at is not _GAP and type(entries.buffer[at]) is ListValue for at in positions)
    share = (lines - len(positions)) // max(inner, 1)
    for at in positions:
        if at is _GAP:
            tree.add(Text(f"⋮ {entries.length - _LIST_ENTRIES} more", "dim"))
            continue
        entry, name = entries.buffer[at], entries.names[at] if entries.names else ""
        if isinstance(entry, str) and len(entry) > _CELL_WIDTH:
            entry = entry[:_CELL_WIDTH] + "…"
        child, number = Held(entry, held.value_type), f"{at + language.first_index} "
        branch = tree.add(Text.assemble((number, "dim"), _title(child, language, _clipped(name))))
        if type(entry) is ListValue and depth > 1 and min(entry.length, _LIST_ENTRIES) <= share:
            _grow(branch, child, language, depth - 1, share)
    return tree
