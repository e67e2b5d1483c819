"""The parts of a Parquet table as one: its columns of data, matched by name, and their cells in batches."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dslc.base.errors import ScriptError
from dslc.frames.tables import positions_by_name
from dslc.io.formats.parquet.meanings import Meaning, int96_text, meaning_of
from dslc.io.parts import part_files
from dslc.values.matrix import Shape

GROUP_CELLS = 1 << 23
_UNNAMED_INDEX = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")


class _Stored(NamedTuple):
    """A column of one part."""

    name: str
    position: int
    meaning: Meaning
    is_int96: bool
    has_gaps: bool  # as far as the statistics tell


def _index_names(schema: Any) -> list[Any]:
    """The columns that hold the row labels of pandas."""
    with suppress(ValueError, LookupError, TypeError):
        return list(json.loads(schema.metadata[b"pandas"])["index_columns"])
    return []


def _open(part: Path, int96_unit: str = "us") -> Any:
    # Buffering would keep every group that has been read.
    return pq.ParquetFile(part, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit)


def _leaf_count(type_: Any) -> int:
    """How many columns of the file a field takes."""
    type_ = getattr(type_, "storage_type", type_)
    return sum(_leaf_count(type_.field(at).type) for at in range(type_.num_fields)) or 1


def _data_columns(file: Any, count_gaps: bool) -> Iterator[_Stored]:
    schema, leaf = file.schema_arrow, 0
    index = _index_names(schema)
    groups = list(map(file.metadata.row_group, range(file.num_row_groups))) if count_gaps else []
    for position, field in enumerate(schema):
        if field.name not in index and not _UNNAMED_INDEX.fullmatch(field.name):
            own = file.schema.column(leaf)
            counted = (group.column(leaf).statistics for group in groups)
            has_gaps = pa.types.is_null(field.type) or any(known and known.null_count for known in counted)
            meaning = meaning_of(field, str(own.logical_type))
            yield _Stored(field.name, position, meaning, own.physical_type == "INT96", has_gaps)
        leaf += _leaf_count(field.type)


class Table:
    def __init__(self, path: Path, count_gaps: bool = False) -> None:
        self._parts: dict[Path, list[_Stored]] = {}
        self.names: list[str] = []
        self.types: list[Any] = []
        rows = 0
        for part in part_files(path):
            with _open(part) as file:
                self._add(part, list(_data_columns(file, count_gaps)))
                rows += file.metadata.num_rows
        self.shape = Shape(rows, len(self.names))

    def _add(self, part: Path, stored: list[_Stored]) -> None:
        names = [column.name for column in stored]
        if not self._parts:
            self.names, self.types = names, [column.meaning.type for column in stored]
        problem = f"the columns of {part.name} differ from those of the parts before it"
        if sorted(names) != sorted(self.names):
            raise ScriptError(problem, f"it has {', '.join(names[:20])}, and they have {', '.join(self.names[:20])}")
        self._parts[part] = [stored[at] for at in positions_by_name(self.names, names)]
        for at, column in enumerate(self._parts[part]):
            if column.meaning.type != self.types[at]:  # pandas stores integers as doubles in a part that has gaps
                both = [pa.schema([("", each)]) for each in (self.types[at], column.meaning.type)]
                try:
                    self.types[at] = pa.unify_schemas(both, promote_options="permissive")[0].type
                except pa.ArrowException:
                    hint = f"its column {column.name} is of type {column.meaning.type}, and theirs {self.types[at]}"
                    raise ScriptError(problem, hint) from None

    def has_gaps(self, position: int) -> bool:
        """Needs `count_gaps`."""
        return any(stored[position].has_gaps for stored in self._parts.values())

    def batches(self, cells: int = GROUP_CELLS) -> Iterator[list[Any]]:
        """Some rows at a time, as an Arrow array for each column. A timestamp of 96 bits comes as text."""
        size = max(1, cells // max(self.shape.cols, 1))
        for part, stored in self._parts.items():
            with ExitStack() as files:
                units = ("us", "ns") if any(column.is_int96 for column in stored) else ("us",)
                readings = [files.enter_context(_open(part, unit)).iter_batches(size) for unit in units]
                for batch in zip(*readings, strict=True):
                    yield [_cells(batch, column, type_) for column, type_ in zip(stored, self.types, strict=True)]

    def largest_whole(self, position: int) -> int:
        """The greatest magnitude in a column of whole numbers, for which that column alone is read."""
        import pyarrow.compute as pc

        ends = [0]
        for part, stored in self._parts.items():
            with _open(part) as file:
                for batch in file.iter_batches(columns=[self.names[position]]):
                    for cells in batch.columns if stored[position].meaning.type != pa.null() else ():
                        ends += filter(None, pc.min_max(stored[position].meaning.decode(cells)).as_py().values())
        return max(abs(int(end)) for end in ends)


def _cells(readings: Sequence[Any], column: _Stored, type_: Any) -> Any:
    stored = [batch.column(column.position) for batch in readings]
    return int96_text(*stored) if column.is_int96 else column.meaning.decode(stored[0]).cast(type_)
