"""DaphneDSL's files: value types, .meta, and what is inferred without one."""

import json
import math
import os
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from dslc.base.errors import ScriptError
from dslc.io import store as dml_store
from dslc.io.typed.data import Columns, Grid
from dslc.io.typed.store import describe, load, matrix_type, save
from dslc.values.value_types import BOOL, F32, F64, SI8, SI32, SI64, STR, UI8, UI32, UI64
from tests.io.contents import plain_typed

pytestmark = pytest.mark.usefixtures("dslc")

NUMBERS = [SI8, SI32, SI64, UI8, UI32, UI64, F32, F64]
texts = st.text(st.sampled_from(' ,;"\n\r#a1é'), max_size=3) | st.sampled_from(["NA", "nan", "Total"])


def cells(value_type, shape):
    return arrays(value_type.dtype, shape, elements=texts if value_type is STR else None)


def types_in(suffix):
    return {"csv": [*NUMBERS, STR], "parquet": [*NUMBERS, STR], "dbdf": NUMBERS, "mtx": [SI8, UI32, F32, F64]}[suffix]


def put(name, text, **meta):
    Path(name).write_text(text, encoding="utf-8")
    if meta:
        Path(f"{name}.meta").write_text(json.dumps(meta))


def schema(**types):
    return [{"label": label, "valueType": word} for label, word in types.items()]


@pytest.mark.parametrize("suffix", ["csv", "mtx", "parquet", "dbdf"])
@settings(max_examples=40)
@given(data=st.data())
def test_a_matrix_comes_back_exactly(suffix, data):
    value_type = data.draw(st.sampled_from(types_in(suffix)))
    grid = Grid(data.draw(cells(value_type, st.tuples(st.integers(0, 4), st.integers(1, 3)))), value_type)
    save(grid, name := f"a.{suffix}")
    assert plain_typed(load(name, False)) == plain_typed(grid)
    assert matrix_type(describe(name)) is value_type


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dbdf"])
@settings(max_examples=40)
@given(data=st.data(), rows=st.integers(0, 4), labels=st.lists(texts, min_size=1, max_size=3, unique=True))
def test_a_frame_comes_back_exactly(suffix, data, rows, labels):
    table = Columns([data.draw(cells(data.draw(st.sampled_from(types_in(suffix))), rows)) for _ in labels], labels)
    save(table, name := f"a.{suffix}")
    assert plain_typed(load(name, True)) == plain_typed(table)
    if suffix != "csv":
        os.remove(f"{name}.meta")
        assert plain_typed(load(name, True)) == plain_typed(table)


def test_a_first_row_that_equals_the_labels_is_data():
    table = Columns([np.array([1, 5]), np.array(["b", "c"], object)], ["1", "b"])
    save(table, "a.csv")
    assert plain_typed(load("a.csv", True)) == plain_typed(table)


@pytest.mark.parametrize("suffix", ["mtx", "dbdf"])
def test_a_sparse_matrix_stays_sparse(suffix):
    stored = csr_array(([5.0, -7.0], ([0, 90_000], [3, 80_000])), (100_000, 100_000))
    save(Grid(stored, SI32), f"a.{suffix}")
    found = load(f"a.{suffix}", False)
    assert (found.value_type, (found.cells != stored).nnz) == (SI32, 0)


def test_the_bytes_of_the_binary_format():
    def start(kind, code):
        return struct.pack("<BBQQB", 1, kind, 2, 3, code) + struct.pack("<QQIIBB", 0, 0, 2, 3, kind, code)

    save(Grid(np.array([[1, 0, 0], [0, 0, -2]]), SI64), "a.dbdf")
    assert Path("a.dbdf").read_bytes() == start(1, 2) + struct.pack("<6q", 1, 0, 0, 0, 0, -2)
    Path("b.dbdf").write_bytes(start(2, 6) + struct.pack("<Q3Q2Q2f", 2, 0, 1, 2, 0, 2, 1, -2))
    assert plain_typed(load("b.dbdf", False)) == ("f32", [[1, 0, 0], [0, 0, -2]])


@given(st.booleans(), st.integers(0, 69), st.integers(0, 255), st.integers(0, 100))
def test_a_damaged_binary_file_is_read_or_refused(as_frame, position, byte, length):
    save(Columns([np.arange(3), np.ones(3)], ["a", "b"]) if as_frame else Grid(np.ones((2, 2)), F64), "a.dbdf")
    content = bytearray(Path("a.dbdf").read_bytes())
    content[position] = byte
    Path("a.dbdf").write_bytes(content[:length])
    try:
        assert load("a.dbdf", as_frame).shape == ((3, 2) if as_frame else (2, 2))
    except ScriptError as error:
        assert "a.dbdf" in error.message
    else:
        assert length >= len(content)


def test_without_a_meta_the_fields_tell_the_types():
    put("a.csv", "id,zip,mass,name\n9007199254740993,01067,1,Ann\n-2,10115,,\n")
    assert plain_typed(load("a.csv", True)) == {
        "id": ("si64", [2**53 + 1, -2]),
        "zip": ("str", ["01067", "10115"]),
        "mass": ("f64", [1, "NaN"]),
        "name": ("str", ["Ann", ""]),
    }
    put("a.csv", "Ann,1\nBo,2.5\n")
    assert plain_typed(load("a.csv", True)) == {"col_0": ("str", ["Ann", "Bo"]), "col_1": ("f64", [1, 2.5])}
    put("a.csv", "x,y\n1,\n3,4\n")
    assert plain_typed(load("a.csv", False)) == ("f64", [[1, "NaN"], [3, 4]])
    put("a.mtx", "%%MatrixMarket matrix coordinate integer symmetric\n2 2 1\n2 1 7\n")
    assert plain_typed(load("a.mtx", False)) == ("si64", [[0, 7], [7, 0]])


def test_a_meta_overrules_the_file():
    put("a.csv", "a,b\n1,2\n", numRows=1, valueType="ui8", schema=schema(a="", b="str"))
    assert plain_typed(load("a.csv", True)) == {"a": ("ui8", [1]), "b": ("str", ["2"])}
    pq.write_table(pa.table({"n": pa.array([1, None], pa.int16()), "u": pa.array([3, 4], pa.uint32())}), "a.parquet")
    assert plain_typed(load("a.parquet", True)) == {"n": ("f64", [1, "NaN"]), "u": ("ui32", [3, 4])}
    Path("a.parquet.meta").write_text('{"valueType": "f32"}')
    assert plain_typed(load("a.parquet", False)) == ("f32", [[1, 3], ["NaN", 4]])


@pytest.mark.parametrize(
    ("text", "meta", "message"),
    [
        ("1,2\n", {"numRows": 2}, "its .meta states 2 rows, but the data has 1"),
        ("1,2\n", {"numCols": 1}, "its .meta states 1 column, but the data has 2"),
        ("1,2.5\n", {"valueType": "si64"}, '"2.5" is not of type si64'),
        ("1,256\n", {"valueType": "ui8"}, "is beyond the range of ui8"),
        ("9223372036854775808\n", {"valueType": "si64"}, "is beyond the range of si64"),
        ("1e39\n", {"valueType": "f32"}, "is beyond the range of f32"),
        ("1,\n2,3\n", {"schema": schema(a="si64", b="si64")}, "is not of type si64"),
        ("1,2\n", {"valueType": "double"}, '"double" in its .meta is not a value type'),
        ("1,2\n", {"valuetype": "si64"}, "did you mean valueType?"),
        ("1,2\n", {"numRows": "1"}, "must be a whole number"),
        ("1,2\n", {"schema": schema(a="f64", b="")}, 'no valueType for the column "b"'),
        ("1,2\n", {"schema": ["a", "b"]}, "an object with a label for each column"),
        ("1,2\n", {"numCols": 2, "schema": schema(a="f64")}, "its schema has 1"),
        ("1,2\n3,#DIV/0!\n5,6\n", {}, '"#DIV/0!"'),
        ("kg,b\nkg,m\n1,2\n3,4\n5,6\n", {}, '"kg"'),
        ("1;2\n3;4\n", {}, "separated by commas"),
        ("1,2,\n3,4,\n", {}, "field 3 of 3 is empty on every line"),
    ],
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_refusals(text, meta, message, as_frame):
    put("a.csv", text, **meta)
    with pytest.raises(ScriptError) as caught:
        load("a.csv", as_frame)
    assert message in f"{caught.value.message}; {caught.value.hint}"


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("a.dbdf", Grid(np.array([["x"]], object), STR), "holds no strings"),
        ("a.mtx", Grid(np.array([[2**53 + 1]]), SI64), "would be rounded"),
    ],
)
def test_a_refused_write_leaves_the_old_pair(name, grid, message):
    save(Grid(np.array([[True]]), BOOL), name)
    with pytest.raises(ScriptError, match=message):
        save(grid, name)
    assert plain_typed(load(name, False)) == ("ui8", [[1]])
    assert sorted(os.listdir()) == [name, f"{name}.meta"]


@pytest.mark.parametrize(
    ("text", "message"), [('{"numRows": 1,}', "a comma comes before"), ("[]", "not a JSON object")]
)
def test_a_meta_must_be_a_json_object(text, message):
    put("a.csv", "1\n")
    Path("a.csv.meta").write_text(text)
    with pytest.raises(ScriptError, match=message):
        load("a.csv", False)


def test_a_matrix_is_not_read_from_a_mixed_frame_nor_a_frame_from_equal_labels():
    put("a.csv", "x,1\n", schema=schema(a="str", b="si64"))
    with pytest.raises(ScriptError, match="columns of strings and of numbers"):
        load("a.csv", False)
    put("b.csv", "a,a\n1,2\n")
    with pytest.raises(ScriptError, match='two of its columns are labelled "a"'):
        load("b.csv", True)


def test_integers_that_doubles_would_round_stay_exact_in_a_sparse_block():
    header = struct.pack("<BBQQB", 1, 2, 1, 2, 2) + struct.pack("<QQIIBB", 0, 0, 1, 2, 2, 2)
    Path("a.dbdf").write_bytes(header + struct.pack("<Q2QQq", 1, 0, 1, 1, 2**53 + 1))
    assert plain_typed(load("a.dbdf", False)) == ("si64", [[0, 2**53 + 1]])
    Path("a.dbdf").write_bytes(header + struct.pack("<Q2QQq", 1, 0, 1, 2, 5))
    with pytest.raises(ScriptError, match="do not lie in order in a 1x2 matrix"):
        load("a.dbdf", False)


def test_a_write_that_was_killed_counts_and_either_language_finishes_it():
    save(Grid(np.array([[math.pi]]), F64), "a.csv")
    save(Grid(np.array([[7]]), SI64), ".a.csv.writing/ready/a.csv")
    assert plain_typed(load("a.csv", False)) == ("si64", [[7]])
    dml_store.save(np.ones((1, 1)), "a.csv", {})
    assert plain_typed(load("a.csv", False)) == ("si64", [[1]])


def test_codes_that_a_number_would_change_are_strings():
    put("a.csv", "-007,9007199254740993,+4930123456,12345678901234567890\n1,,+12025550123,1\n")
    assert [word for word, _ in plain_typed(load("a.csv", True)).values()] == ["str"] * 4
