"""SystemDS's binary format: blocks of a matrix or a frame in Hadoop sequence files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.io.data import Cells, Data, Description
from dslc.io.formats.binary import frames, matrices
from dslc.io.formats.binary.sequence_file import value_class
from dslc.io.settings import Settings
from dslc.values.frames import Frame

_DATA_TYPES = {matrices.CLASSES.value: "matrix", frames.CLASSES.value: "frame"}


def describe(path: Path, settings: Settings) -> Description:
    stored = value_class(path)
    if stored not in _DATA_TYPES:
        raise ScriptError(f"it is a Hadoop sequence file of {stored!r}, not of a matrix or a frame")
    data_type = _DATA_TYPES[stored]
    if settings.data_type not in (None, data_type):
        raise ScriptError(f"it holds a {data_type}, not a {settings.data_type}", f'use data_type="{data_type}"')
    return Description(data_type, settings.rows, settings.cols)


def read(path: Path, settings: Settings) -> Data:
    return frames.read(path) if describe(path, settings).data_type == "frame" else matrices.read(path, settings)


def bands(path: Path, settings: Settings) -> Iterator[Cells]:
    """The rows of a matrix, a few at a time."""
    return matrices.bands(path, settings)


def write(data: Data, path: Path, settings: Settings) -> None:
    if type(data) is Frame:
        frames.write(data, path)
    else:
        matrices.write(data, path, settings)
