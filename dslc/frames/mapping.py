"""Applies a Java lambda to each cell, row, column or pair of cells of a frame. The results are text."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.frames.categories import categories
from dslc.frames.java import lambdas, values
from dslc.frames.tables import text_frame
from dslc.values import columns
from dslc.values.frames import Frame
from dslc.values.matrix import Array

CELLS, ROWS, COLUMNS = range(3)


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


def _at(place: str, error: ScriptError) -> ScriptError:
    return ScriptError(f"{place}: {error.message}", error.hint)


def _cells(body: lambdas.Node, frame: Frame, j: int) -> Array:
    """Expressions have no effects, so each distinct value is worked out once."""
    column, type_ = frame.columns[j], frame.schema[j]
    found = categories(column)
    words, index = columns.texts(found.values, type_).tolist(), found.index
    if type_ == "STRING" and (empty := column == "").any():
        words, index = [*words, ""], np.where(empty, len(words), index)
    results: list[str | None] = []
    try:
        for word in words:
            results.append(_cell(body((word,))))
    except ScriptError as error:
        raise _at(f"row {np.argmax(index == len(results)) + 1} of column {frame.names[j]}", error) from None
    return columns.objects([*results, None])[index]


def _grid(frame: Frame) -> Array:
    require_memory(frame.shape.cells * 16, f"the text of a {frame.shape} frame")
    grid = np.full(frame.shape, None)
    for j in range(frame.shape.cols):
        grid[:, j] = columns.converted_column(frame, j, "STRING")
    return grid


def _lines(body: lambdas.Node, grid: Array, noun: str) -> Array:
    """Each line of the grid goes in as an array, and is replaced by the array that comes out."""
    results = np.full(grid.shape, None)
    for number, line in enumerate(grid):
        try:
            result = body(([values.GAP if cell is None else cell for cell in line],))
            if type(result) is not list or len(result) != len(line):
                got = f"one of length {len(result)}" if type(result) is list else values.type_name(result)
                raise ScriptError(f"the Java expression must give an array of length {len(line)}, but gave {got}")
            results[number] = list(map(_cell, result))
        except ScriptError as error:
            raise _at(f"{noun} {number + 1}", error) from None
    return results


def _pairs(body: lambdas.Node, frame: Frame) -> Array:
    """Above the diagonal, the result for each pair of rows of the first column. Every other cell is 0."""
    rows = frame.shape.rows
    require_memory(rows * rows * 40, f"the pairs of {plural(rows, 'row')}")
    cells = columns.converted_column(frame, 0, "STRING") if frame.columns else []
    results = np.full((rows, rows), "0.0", object)
    for (i, first), (j, second) in combinations([each for each in enumerate(cells) if each[1] is not None], 2):
        try:
            results[i, j] = _cell(body((first, second)))
        except ScriptError as error:
            raise _at(f"rows {i + 1} and {j + 1}", error) from None
    return results
