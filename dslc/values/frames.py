"""Frames: immutable tables with typed, named columns. `dslc.values.columns` converts cells between the types.

A column is a one-dimensional NumPy array of its type's dtype, which frames share and never change. A missing cell is
NaN in a column of doubles or floats, and None in any other. So an integer or boolean column with gaps has dtype object.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from dslc.values.matrix import Array, Shape

DTYPES = {"STRING": "O", "FP64": "f8", "FP32": "f4", "INT64": "i8", "INT32": "i4", "BOOLEAN": "?"}


@lru_cache(64)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"C{number}" for number in range(1, count + 1))


def default_labels(count: int) -> list[str]:
    """DaphneDSL's."""
    return [f"col_{position}" for position in range(count)]


def prefixed(prefix: str, label: str) -> str:
    """A label has one prefix at most, so this one replaces any other."""
    return f"{prefix}.{label.split('.', 1)[-1]}"


class Frame:
    __slots__ = ("columns", "names", "schema", "shape")

    def __init__(self, columns: Sequence[Array], schema: Sequence[str], names: Sequence[str] | None = None) -> None:
        """`schema` has a key of `DTYPES` for each column."""
        self.columns = tuple(columns)
        self.schema = tuple(schema)
        self.names = tuple(names) if names else default_names(len(columns))
        self.shape = Shape(len(self.columns[0]) if self.columns else 0, len(self.columns))

    @property
    def has_default_names(self) -> bool:
        return self.names == default_names(self.shape.cols)

    def with_rows(self, rows: slice | Array) -> Frame:
        """The rows that a slice, a mask or an array of positions picks."""
        return Frame([column[rows] for column in self.columns], self.schema, self.names)

    def with_columns(self, positions: Iterable[int]) -> Frame:
        kept = list(positions)
        return Frame([self.columns[j] for j in kept], [self.schema[j] for j in kept], [self.names[j] for j in kept])
