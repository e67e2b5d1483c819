"""Frames: immutable tables with typed, named columns."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.values.matrix import Array, Shape


class Frame:
    __slots__ = ("columns", "names", "schema", "shape")

    def __init__(self, columns: Sequence[Array], schema: Sequence[str], names: Sequence[str] | None = None) -> None:
        self.columns = tuple(columns)
        self.schema = tuple(schema)
        self.names = tuple(names or (f"C{number}" for number in range(1, len(columns) + 1)))
        self.shape = Shape(len(columns[0]) if columns else 0, len(columns))
