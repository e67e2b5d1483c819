"""Parquet as pandas, Dask, Spark and databases write it."""

from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dslc.base.errors import ScriptError
from dslc.io.formats.parquet.meanings import meaning_of
from dslc.io.store import describe, load
from dslc.io.typed import store as typed
from tests.io.contents import plain, plain_typed, refusal

pytestmark = pytest.mark.usefixtures("dslc")


def frame():
    return plain(load("x.parquet", {"data_type": "frame"}))


def test_parquet_columns():
    stored = {
        "kind": pa.array(["a", None]).dictionary_encode(),
        "count": pa.array([None, 3], pa.uint8()),
        "price": pa.array([Decimal("0.30"), None]),
        "day": pa.array([0, 31], pa.date32()),
        "__index_level_0__": [7, 9],
    }
    pq.write_table(pa.table(stored), "x.parquet")
    assert plain(load("x.parquet", {"data_type": "frame"})) == {
        "columns": [["a", None], [None, 3], [0.3, "NaN"], ["1970-01-01", "1970-02-01"]],
        "names": ("kind", "count", "price", "day"),
        "schema": ("STRING", "INT32", "FP64", "STRING"),
    }
    assert 'data_type="frame"' in refusal("x.parquet")


def test_columns_that_no_frame_holds():
    pq.write_table(pa.table({"a": [[1, 2]]}), "x.parquet")
    assert "column a is a list" in refusal("x.parquet", data_type="frame")
    duckdb.sql("COPY (SELECT INTERVAL 3 DAY AS a) TO 'x.parquet'")
    assert "column a is an interval" in refusal("x.parquet", data_type="frame")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 9, 4], name="id"),
        pd.Index(["a", "b", "c"]),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")], names=["year", None]),
        pd.interval_range(0, 3, name="range"),
    ],
)
def test_the_index_of_pandas_is_dropped(index):
    pd.DataFrame({"a": [1, 2, 3]}, index).to_parquet("x.parquet")
    assert plain(load("x.parquet", {})) == [[1], [2], [3]]
    assert describe("x.parquet", {})[1:3] == (3, 1)
    assert plain_typed(typed.load("x.parquet", True)) == {"a": ("si64", [1, 2, 3])}


def test_a_table_of_nothing_but_an_index():
    pd.DataFrame(index=["a", "b"]).to_parquet("x.parquet")
    assert plain(load("x.parquet", {})) == [[], []]


def test_parts_are_matched_by_name_and_take_a_common_type():
    Path("x.parquet").mkdir()
    pq.write_table(pa.table({"a": [1], "b": [None], "__null_dask_index__": [5]}), "x.parquet/part.2.parquet")
    pq.write_table(pa.table({"b": ["oak"], "a": [0.5]}), "x.parquet/part.10.parquet")
    assert frame() == {"columns": [[1, 0.5], [None, "oak"]], "names": ("a", "b"), "schema": ("FP64", "STRING")}
    pq.write_table(pa.table({"a": ["elm"], "b": ["oak"]}), "x.parquet/part.11.parquet")
    assert "its column a is of type string" in refusal("x.parquet")


@pytest.mark.parametrize(
    ("moments", "words"),
    [
        (
            pa.array([datetime(9999, 12, 31, 1, 2, 3, 4), None, datetime(1600, 1, 1)]),
            ["9999-12-31 01:02:03.000004000", None, "1600-01-01 00:00:00.000000000"],
        ),
        (
            pa.array([1_000_007, -1], pa.timestamp("ns")),
            ["1970-01-01 00:00:00.001000007", "1969-12-31 23:59:59.999999999"],
        ),
    ],
)
@pytest.mark.parametrize("store_schema", [False, True])
def test_timestamps_of_96_bits(moments, words, store_schema):
    pq.write_table(
        pa.table({"a": moments}), "x.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    assert frame()["columns"] == [words]
    assert plain_typed(typed.load("x.parquet", True)) == {"a": ("str", [word or "" for word in words])}


def test_periods_read_as_pandas_prints_them():
    spans = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms", "us", "ns"]
    days = ["1969-03-05 07:08:09", None, "2024-12-31 23:59:59.123456789"]
    table = pd.DataFrame({span: pd.PeriodIndex(days, freq=span) for span in spans})
    table.to_parquet("x.parquet")
    wanted = [[None if cell is pd.NaT else str(cell) for cell in table[span]] for span in spans]
    assert frame()["columns"] == wanted
    assert 'data_type="frame"' in refusal("x.parquet")


def test_periods_need_no_pandas():
    def field(frequency):
        metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": f'{{"freq": "{frequency}"}}'}
        return pa.field("a", pa.int64(), metadata=metadata)

    meaning = meaning_of(field("B"), "NONE")
    assert meaning.decode(pa.array([1, 2, -4])).to_pylist() == ["1970-01-02", "1970-01-05", "1969-12-26"]
    with pytest.raises(ScriptError, match="periods of an unknown length"):
        meaning_of(field("fortnight"), "NONE")


def test_uuids():
    key = str(UUID(bytes=b"all ASCII, sadly"))
    duckdb.sql(f"COPY (SELECT unnest(['{key}', NULL])::UUID AS a) TO 'x.parquet'")
    assert frame()["columns"] == [[key, None]]


def test_endless_dates():
    duckdb.sql("COPY (SELECT 'infinity'::DATE AS a, '-infinity'::TIMESTAMP AS b) TO 'x.parquet'")
    assert frame()["columns"] == [["infinity"], ["-infinity"]]


def test_durations_are_seconds_in_any_unit():
    spans = [timedelta(seconds=1.5), None]
    pq.write_table(pa.table({unit: pa.array(spans, pa.duration(unit)) for unit in ("ms", "ns")}), "x.parquet")
    assert plain(load("x.parquet", {})) == [[1.5, 1.5], ["NaN", "NaN"]]


def test_long_ids_keep_every_digit():
    stored = {
        "unsigned": pa.array([2**64 - 1, 1], pa.uint64()),
        "wide": pa.array([10**19 + 1, None], pa.decimal128(38)),
        "fitting": pa.array([2**53 + 1, 1], pa.decimal128(38)),
        "gaps": [2**53 + 1, None],
    }
    pq.write_table(pa.table(stored), "x.parquet")
    assert frame()["columns"] == [[str(2**64 - 1), "1"], [str(10**19 + 1), None], [2**53 + 1, 1], [2**53 + 1, None]]
    assert plain_typed(typed.load("x.parquet", True)) == {
        "unsigned": ("ui64", [2**64 - 1, 1]),
        "wide": ("str", [str(10**19 + 1), ""]),
        "fitting": ("si64", [2**53 + 1, 1]),
        "gaps": ("str", [str(2**53 + 1), ""]),
    }
    assert plain(load("x.parquet", {}))[0] == [2.0**64, 1e19, 2.0**53, 2.0**53]
