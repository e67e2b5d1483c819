"""Parquet, which states its own labels and types."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dslc.io.formats import parquet
from dslc.io.typed.data import Columns, Meta, Typed, as_columns
from dslc.values.frames import default_labels
from dslc.values.value_types import value_type_of


def describe(path: Path) -> Meta:
    labels, dtypes = parquet.own_types(path)
    return Meta(column_types=tuple(value_type_of(np.empty(0, dtype)) for dtype in dtypes), labels=tuple(labels))


def read(path: Path, meta: Meta, as_frame: bool) -> Columns:
    return Columns(parquet.own_columns(path))


def write(data: Typed, path: Path) -> None:
    table = as_columns(data)
    parquet.write_own_columns(table.columns, table.labels or default_labels(len(table.columns)), path)
