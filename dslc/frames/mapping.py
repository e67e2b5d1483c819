"""Applies a Java lambda to each cell, row, column or pair of cells of a frame. The results are text."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.frames.categories import categories, is_mostly_distinct
from dslc.frames.java import lambdas, values
from dslc.frames.tables import text_frame
from dslc.values import columns
from dslc.values.frames import Frame
from dslc.values.matrix import Array

CELLS, ROWS, COLUMNS = range(3)
_BATCH = 1024  # cases


def mapped(frame: Frame, source: str, margin: int) -> Frame:
    try:
        arity, body = lambdas.parse(source)
        if arity > 2 or (arity == 2 and margin != CELLS):
            raise ScriptError(f"the Java expression takes {arity} arguments, but it is given one")
        if margin == ROWS:
            return text_frame(_lines(body, _grid(frame), "row").T)
        if margin == COLUMNS:
            return text_frame(_lines(body, _grid(frame).T, "column"))
        if arity == 2:
            return text_frame(_pairs(body, frame).T)
        return text_frame([_cells(body, frame, j) for j in range(frame.shape.cols)])
    except RecursionError:
        raise ScriptError("the Java expression is too long or nested too deeply") from None


def _cell(result: Any) -> str | None:
    return None if result is None or result is values.GAP else values.text(result)


def _texts(results: list[Any]) -> list[Any]:
    types = set(map(type, results))
    return results if types == {str} else list(map(str if types == {int} else _cell, results))


def _results(
    body: lambdas.Node,
    arguments: list[list[Any]],
    finish: Callable[[list[Any]], list[Any]],
    place: Callable[[int], str],
) -> list[Any]:
    """A batch of cases that fails is done again one by one, to find the first at fault."""
    results: list[Any] = []
    size = _BATCH
    while (start := len(results)) < len(arguments[0]):
        try:
            results += finish(body([each[start : start + size] for each in arguments]))
        except ScriptError as error:
            if size == 1:
                raise ScriptError(f"{place(start)}: {error.message}", error.hint) from None
            size = 1
    return results


def _cells(body: lambdas.Node, frame: Frame, j: int) -> Array:
    """Expressions have no effects, so each distinct value is worked out once."""
    column, type_ = frame.columns[j], frame.schema[j]
    if type_ == "STRING" and is_mostly_distinct(column):
        rows, result = np.flatnonzero(columns.bits(column) != id(None)), np.empty(len(column), object)
        cells = (column if len(rows) == len(column) else column[rows]).tolist()
        results = _results(body, [cells], _texts, lambda at: f"row {rows[at] + 1} of column {frame.names[j]}")
        result[rows] = columns.objects(results)
        return result
    found = categories(column)
    words, index = columns.texts(found.values, type_).tolist(), found.index
    if type_ == "STRING" and (empty := column == "").any():
        words, index = [*words, ""], np.where(empty, len(words), index)
    results = _results(body, [words], _texts, lambda at: f"row {np.argmax(index == at) + 1} of column {frame.names[j]}")
    return columns.objects([*results, None])[index]


def _grid(frame: Frame) -> Array:
    require_memory(frame.shape.cells * 16, f"the text of a {frame.shape} frame")
    grid = np.full(frame.shape, None)
    for j in range(frame.shape.cols):
        grid[:, j] = columns.converted_column(frame, j, "STRING")
    return grid


def _lines(body: lambdas.Node, grid: Array, noun: str) -> Array:
    """Each line of the grid goes in as an array, and is replaced by the array that comes out."""
    results, length = np.full(grid.shape, None), grid.shape[1]

    def as_line(result: Any) -> list[Any]:
        if type(result) is not list or len(result) != length:
            got = f"one of length {len(result)}" if type(result) is list else values.type_name(result)
            raise ScriptError(f"the Java expression must give an array of length {length}, but gave {got}")
        return _texts(result)

    lines = [[values.GAP if cell is None else cell for cell in line] for line in grid]
    for at, line in enumerate(
        _results(body, [lines], lambda some: [*map(as_line, some)], lambda at: f"{noun} {at + 1}")
    ):
        results[at] = line
    return results


def _pairs(body: lambdas.Node, frame: Frame) -> Array:
    """Above the diagonal, the result for each pair of rows of the first column. Every other cell is 0."""
    rows = frame.shape.rows
    require_memory(rows * rows * 40, f"the pairs of {plural(rows, 'row')}")
    cells = columns.converted_column(frame, 0, "STRING") if frame.columns else columns.objects([])
    results, present = np.full((rows, rows), "0.0", object), np.flatnonzero(np.not_equal(cells, None))  # type: ignore[call-overload]
    for position, first in enumerate(present.tolist()):
        later = present[position + 1 :]
        arguments = [[cells[first]] * len(later), cells[later].tolist()]
        results[first, later] = _results(body, arguments, _texts, partial(_pair_at, first, later))
    return results


def _pair_at(first: int, later: Array, at: int) -> str:
    return f"rows {first + 1} and {later[at] + 1}"
