"""What operators, indexing, casts, joins and printing do when they meet a frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from dslc.base.errors import ScriptError
from dslc.ops.cell import CellOp
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.matrix import Array, Matrix
from dslc.values.scalars import Scalar


def _refuse() -> NoReturn:
    raise ScriptError("frames are not supported yet")


def cellwise_on_frames(session: Session, op: CellOp, values: Sequence[Value]) -> Value:
    _refuse()


def read_frame_block(frame: Frame, rows: range, cols: range) -> Frame:
    _refuse()


def write_frame_block(session: Session, frame: Frame, value: Value, rows: range, cols: range) -> Frame:
    _refuse()


def join_frames(session: Session, parts: Sequence[Value], by_columns: bool) -> Frame:
    _refuse()


def frame_cell(frame: Frame) -> Scalar:
    _refuse()


def frame_to_matrix(session: Session, frame: Frame) -> Matrix:
    _refuse()


def frame_text(frame: Frame, rows: int, cols: int, decimals: int, sep: str, linesep: str) -> str:
    _refuse()


def remove_empty_from_frame(frame: Frame, axis: int, marks: Array | None, empty_return: bool) -> Frame:
    """`marks` has one boolean for each row (axis 0) or column (axis 1), true for those to keep."""
    _refuse()


def replace_in_frame(frame: Frame, pattern: Value, replacement: Value) -> Frame:
    _refuse()
