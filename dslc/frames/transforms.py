"""Encodes a frame as a matrix under a spec, and decodes it again.

The meta frame has a column of text for each column of the data: the entries of its coder, then "impute=CODE" if the
spec fills its gaps. Keeping everything in the cells lets the meta frame pass through any file format.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from dslc.base.errors import ScriptError, ShapeError, did_you_mean, plural
from dslc.base.thresholds import THRESHOLDS
from dslc.frames import blocks
from dslc.frames.blocks import Block
from dslc.frames.categories import categories
from dslc.frames.coders import SEPARATOR, Coder, Recode, coder_for
from dslc.frames.specs import ColumnPlan, TransformSpec
from dslc.frames.tables import positions_by_name, text_frame
from dslc.values import columns, scalars
from dslc.values.columns import CellError
from dslc.values.frames import Frame
from dslc.values.matrix import Array

Caller: TypeAlias = Callable[[str, Any], Array]  # runs the script function of this name on a matrix

_FILL = "impute="
_NO_NAME = re.compile(r"C[0-9]+")
_MANY_COLUMNS = ("bag_of_words", "word_embedding")


def fill_entry(code: float) -> str:
    return _FILL + scalars.double_text(code)


def meta_frame(entries: Sequence[Sequence[str]], names: Sequence[str]) -> Frame:
    rows = max([1, *map(len, entries)])
    return text_frame([columns.objects([*each, *[None] * (rows - len(each))]) for each in entries], names)


def _parsed(frame: Frame, spec: TransformSpec) -> Iterator[tuple[ColumnPlan, Array, str]]:
    """Each column with its plan and type. Text becomes numbers where those are due, so that "NaN" is a gap too."""
    for plan, column, type_ in zip(spec.plans, frame.columns, frame.schema, strict=True):
        if plan.coding not in ("copy", "bin"):
            yield plan, column, type_
            continue
        try:
            numbers = columns.doubles(column, type_)
        except CellError as error:
            hint = "list the column under recode or dummycode; if the word marks a gap, give it to read in naStrings"
            raise error.in_column(plan.name, hint) from None
        yield plan, numbers, "FP64"


def encode(frame: Frame, spec: TransformSpec, call: Caller, on_threads: blocks.Mapper) -> tuple[Any, Frame]:
    """The matrix, dense or sparse, and the meta frame."""

    def learn(parsed: tuple[ColumnPlan, Array, str]) -> tuple[Coder, Block, float | None]:
        plan, column, type_ = parsed
        codes = (coder := coder_for(plan, None)).learn(column, type_)
        fill = _learn_fill(coder, column, type_) if plan.impute else None
        return coder, _expanded(coder, codes, fill), fill

    encoded, entries, gaps, parsed = [], [], [], list(_parsed(frame, spec))
    learnt = (on_threads if frame.shape.rows >= THRESHOLDS.arrow_hashed_cells else map)(learn, parsed)
    for (plan, column, _), (coder, block, fill) in zip(parsed, learnt, strict=True):
        encoded.append(_finished(coder, block, frame.shape.rows, call))
        entries.append(coder.entries() + ([] if fill is None else [fill_entry(fill)]))
        if plan.omit:
            gaps.append(columns.missing(column))
    return _matrix(encoded, gaps, frame.shape.rows, on_threads), meta_frame(entries, frame.names)


def _goes_by_position(frame: Frame, meta: Frame, counts_columns: bool) -> bool:
    """Whether the names say nothing about which column is which. C1, C2 and so on stand in for none."""
    if sorted(frame.names) == sorted(meta.names):
        return False
    if frame.has_default_names or meta.has_default_names:
        return True
    if not counts_columns:
        return False
    agree = (
        a == b or _NO_NAME.fullmatch(a) or _NO_NAME.fullmatch(b)
        for a, b in zip_longest(frame.names, meta.names, fillvalue="")
    )
    return all(agree) or set(map(str.lower, frame.names)).isdisjoint(map(str.lower, meta.names))


def aligned(frame: Frame, meta: Frame, counts_columns: bool) -> Frame:
    """The columns that the encoding was learnt from, in that order. `counts_columns` is the spec's "ids"."""
    if _goes_by_position(frame, meta, counts_columns):
        if frame.shape.cols != meta.shape.cols:
            raise ShapeError(
                f"the frame has {plural(frame.shape.cols, 'column')}, but the encoding is for {meta.shape.cols}",
                "columns without names go by position; to encode only some, take the same ones from the meta frame",
            )
        return frame
    positions = positions_by_name(meta.names, frame.names)
    if -1 in positions:
        name = meta.names[positions.index(-1)]
        raise ScriptError(
            f'the frame lacks the column "{name}", which the encoding was learnt with',
            did_you_mean(name, [each for each in frame.names if each not in meta.names])
            or "to encode without it, leave it out of the meta frame and the spec too",
        )
    return frame.with_columns(positions)


def apply(frame: Frame, spec: TransformSpec, meta: Frame, embedding: Array | None, call: Caller) -> Any:
    """For a frame that is `aligned` with the meta frame."""
    named = [plan.name for plan in spec.plans if plan.coding != "copy" or plan.impute]
    if named and not spec.by_position and frame.names != meta.names:
        hint = "a CSV file keeps the names only with header=TRUE"
        raise ScriptError(f"the {meta.shape} meta frame has no column for {named[0]}", hint)
    encoded, gaps = [], []
    for position, (plan, column, type_) in enumerate(_parsed(frame, spec)):
        coder, fill = _load(plan, meta, position, embedding)
        if plan.impute == "constant" and fill is None:
            fill = _code_of_constant(coder, type_)
        if plan.impute and fill is None:
            raise _foreign_meta(plan, "impute")
        codes = coder.encode(column, type_)
        encoded.append(_finished(coder, _expanded(coder, codes, fill if plan.impute else None), frame.shape.rows, call))
        if plan.omit:
            gaps.append(columns.missing(column))
    return _matrix(encoded, gaps, frame.shape.rows)


def _learn_fill(coder: Coder, column: Array, type_: str) -> float:
    """The code that stands in for missing cells."""
    plan = coder.plan
    if plan.coding in _MANY_COLUMNS or (plan.impute == "global_mean" and plan.coding in ("recode", "hash")):
        hint = None if plan.coding in _MANY_COLUMNS else "categories take global_mode or constant"
        raise ScriptError(
            f"column {plan.name} cannot have both {plan.coding} and the impute method {plan.impute}", hint
        )
    if plan.impute == "constant":
        if isinstance(coder, Recode) and plan.constant and np.isnan(_code_of_constant(coder, type_)):
            coder.admit(plan.constant)
        return _code_of_constant(coder, type_)
    if columns.missing(column).all():
        raise ScriptError(f"column {plan.name} has no values to impute from", "use the method constant")
    if plan.impute == "global_mean":
        return coder.encode(np.nanmean(column, keepdims=True), "FP64").item()
    found = categories(column)
    return coder.encode(found.values[[found.counts().argmax()]], type_).item()


def _code_of_constant(coder: Coder, type_: str) -> float:
    plan = coder.plan
    cell = columns.objects([plan.constant])
    try:
        if plan.coding == "hash":
            return coder.encode(columns.convert(cell, "STRING", type_), type_).item()
        return coder.encode(cell, "STRING").item()
    except CellError as error:
        raise ScriptError(f"the value to impute in column {plan.name}: {error.problem}") from None


def _expanded(coder: Coder, codes: Block, fill: float | None) -> Block:
    if fill is not None:
        codes = np.where(np.isnan(codes), fill, codes)
    return blocks.one_hot(codes, coder.size) if coder.plan.one_hot else codes


def _finished(coder: Coder, block: Block, rows: int, call: Caller) -> Block:
    plan = coder.plan
    if plan.function is None:
        return block
    result = call(plan.function, blocks.assembled([block], rows))
    if result.shape != (rows, coder.width):
        raise ShapeError(
            f"the udf {plan.function} must keep the size of column {plan.name}, {rows}x{coder.width}, "
            f"but gave {result.shape[0]}x{result.shape[1]}"
        )
    return result


def _matrix(encoded: Sequence[Block], gaps: Sequence[Array], rows: int, on_threads: blocks.Mapper = map) -> Any:
    """The blocks side by side, without the rows that any mask in `gaps` picks."""
    matrix = blocks.assembled(encoded, rows, on_threads)
    return matrix[np.flatnonzero(~np.any(gaps, axis=0))] if gaps else matrix


def _foreign_meta(plan: ColumnPlan, step: str) -> ScriptError:
    return ScriptError(
        f"the meta frame does not say how to {step} column {plan.name}",
        "pass the second result of transformencode, with the same spec",
    )


def _load(plan: ColumnPlan, meta: Frame, position: int, embedding: Array | None) -> tuple[Coder, float | None]:
    """The coder and the fill that the meta frame holds at this position."""
    coder = coder_for(plan, embedding)
    if plan.coding == "copy" and not plan.impute:
        return coder, None
    entries = list(filter(None, columns.texts(meta.columns[position], meta.schema[position])))
    has_fill = entries and entries[-1].startswith(_FILL) and SEPARATOR not in entries[-1]
    try:
        fill = float(entries.pop().removeprefix(_FILL)) if has_fill else None
        coder.load(entries)
    except ValueError:
        raise _foreign_meta(plan, plan.coding) from None
    if fill is not None and (plan.coding in _MANY_COLUMNS or (coder.categorical and (fill < 1 or fill > coder.size))):
        raise _foreign_meta(plan, "impute")
    return coder, fill


def coders_of(spec: TransformSpec, meta: Frame) -> list[Coder]:
    """For a spec that was read against the meta frame's own names."""
    return [_load(plan, meta, position, None)[0] for position, plan in enumerate(spec.plans)]


def decode(cells: Any, spec: TransformSpec, meta: Frame) -> Frame:
    """`cells` is dense or sparse."""
    coders = coders_of(spec, meta)
    for coder in coders:
        if coder.plan.coding in _MANY_COLUMNS:
            raise ScriptError(f"{coder.plan.coding} of column {coder.plan.name} cannot be undone")
    width = sum(coder.width for coder in coders)
    if cells.shape[1] != width:
        raise ShapeError(
            f"the matrix has {plural(cells.shape[1], 'column')}, but this encoding gives {width}",
            "to decode only some columns, take the same ones from the meta frame, as in meta[, 2]",
        )
    is_sparse = not isinstance(cells, np.ndarray)
    cells = cells.tocsc() if is_sparse else cells
    decoded, left = [], 0
    for coder in coders:
        block = cells[:, left : left + coder.width]
        left += coder.width
        if coder.plan.one_hot:
            decoded.append(coder.decode(blocks.hot_codes(block)))
        else:
            decoded.append(coder.decode(np.array(block.toarray() if is_sparse else block, float).ravel()))
    return Frame([column for column, _ in decoded], [type_ for _, type_ in decoded], meta.names)
