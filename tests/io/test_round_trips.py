"""What is saved comes back exactly, in every format."""

import math
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from dslc.io import numerals
from dslc.io.bands import Banded
from dslc.io.data import description_of
from dslc.io.formats.csv import frames as csv_frames
from dslc.io.settings import FORMATS, Settings
from dslc.io.store import describe, load, save
from dslc.values import columns
from dslc.values.columns import objects
from dslc.values.frames import DTYPES, Frame
from dslc.values.lists import ListValue
from dslc.values.matrix import Shape
from tests.io.contents import plain

pytestmark = pytest.mark.usefixtures("dslc")

doubles = st.one_of(st.just(0.0), st.floats(), st.floats(-1e8, 1e8), st.integers(-99, 99).map(float))
matrices = arrays(float, st.tuples(st.integers(0, 6), st.integers(1, 5)), elements=doubles)
texts = st.text(st.one_of(st.sampled_from(' ,;"\n\r\0#\ufeff😀'), st.characters(codec="utf-8")), min_size=1, max_size=5)
CELLS = {
    "STRING": texts,
    "FP64": st.floats(),
    "FP32": st.floats(width=32),
    "INT64": st.integers(-(2**63), 2**63 - 1),
    "INT32": st.integers(-(2**31), 2**31 - 1),
    "BOOLEAN": st.booleans(),
}


@st.composite
def frames(draw, cells=CELLS):
    rows = draw(st.integers(0, 4))
    schema = draw(st.lists(st.sampled_from(list(cells)), min_size=1, max_size=4))
    filled = []
    for type_ in schema:
        values = np.array(draw(st.lists(cells[type_], min_size=rows, max_size=rows)), DTYPES[type_])
        filled.append(columns.with_gaps(values, draw(arrays(bool, rows))))
    return Frame(filled, schema, draw(st.lists(texts, min_size=len(schema), max_size=len(schema), unique=True)))


def assert_survives(data, name="data", **options):
    save(data, name, options)
    assert plain(load(name, {})) == plain(data)
    assert describe(name, {}) == description_of(data)


@pytest.mark.parametrize("format_", [name for name, each in FORMATS.items() if each.writable and each.exact])
@settings(max_examples=25)
@given(cells=matrices, as_sparse=st.booleans())
def test_matrices(format_, cells, as_sparse):
    assert_survives(sparse.csr_array(cells) if as_sparse else cells, format=format_)


@given(matrices, st.sampled_from([",", ";", "\t", " ", "::", "§"]), st.booleans(), st.booleans())
def test_csv_options(cells, sep, header, without_zeros):
    assert_survives(cells, "data.csv.gz", sep=sep, header=header, sparse=without_zeros)


@given(st.integers(1, 9), st.sampled_from([0.02, 0.2, 0.9]), st.booleans())
@settings(max_examples=25)
def test_binary_blocks_of_every_kind(side, density, as_sparse):
    cells = sparse.csr_array(sparse.random(19, 11, density, random_state=side))
    assert_survives(cells if as_sparse else cells.toarray(), format="binary", rows_in_block=side)


@pytest.mark.parametrize("format_", ["csv", "binary", "parquet"])
@given(frame=frames())
def test_frames(format_, frame):
    assert_survives(frame, format=format_, header=True)


@given(frames(CELLS | {"STRING": st.text("ab ,é", min_size=1)}))
def test_frames_as_listed_cells(frame):
    assert_survives(Frame(frame.columns, frame.schema), format="text")


def test_frame_of_several_blocks():
    gappy = columns.with_gaps(np.arange(2500), np.arange(2500) == 1700)
    assert_survives(Frame([gappy, columns.texts(gappy, "INT64")], ["INT64", "STRING"]), format="binary")


@given(st.one_of(st.floats(), CELLS["INT64"], st.booleans(), st.text("a \n\ré")))
def test_scalars(value):
    assert_survives(value)


def lists(entries):
    names = st.one_of(st.sampled_from(["null", "", "a_b", "../up", "w.mtd", "w.gz", "%41"]), texts)
    return st.lists(st.tuples(entries, names), max_size=3).map(
        lambda pairs: ListValue(
            [entry for entry, _ in pairs], [n for _, n in pairs] if any(n for _, n in pairs) else None
        )
    )


@pytest.mark.parametrize("format_", ["binary", "csv", "mm"])
@settings(max_examples=20)
@given(data=lists(st.recursive(st.one_of(matrices, frames(), st.integers(0, 9)), lists, max_leaves=4)))
def test_nested_lists(format_, data):
    assert_survives(data, format=format_)


def test_a_long_list_keeps_its_order():
    assert_survives(ListValue(list(range(12)), list("lkjihgfedcba")))


def test_a_list_as_a_numpy_archive():
    assert_survives(ListValue([np.eye(2), 3, "adam", 0.5, True], ["W", "epoch", "", "rate", "done"]), "model.npz")
    with np.load("model.npz") as archive:
        assert archive["W"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("name", ["x.ijv", "x.mtx", "x.bin", "x.npz", "x.svm"])
def test_a_huge_sparse_matrix_stays_sparse(name):
    size = 100_000
    cells = sparse.csr_array(([1.5, -2, 3], ([0, 1234, size - 1], [size - 1, 7, 0])), shape=(size, size))
    save(cells, name, {})
    assert (load(name, {}) != cells).nnz == 0


@pytest.mark.parametrize("worth_arrow", [0, math.inf])
def test_numbers_are_exact_and_spelled_as_in_java(thresholds, worth_arrow):
    thresholds(arrow_formatting_numbers=worth_arrow)
    words = ["0.0", "-2.0", "0.001", "9.9E-4", "9999999.0", "1.0E7", "-1.2345E10", "1.0E300", "NaN", "-Infinity"]
    assert numerals.double_words(np.array(words, float)) == words
    random = np.random.default_rng(1)
    values = np.append(2.0 ** np.arange(-1074, 1024), random.normal(size=2000) * 10.0 ** random.integers(-9, 20, 2000))
    assert list(map(float, numerals.double_words(values))) == values.tolist()


@pytest.mark.parametrize("format_", ["csv", "text", "libsvm", "binary"])
def test_a_matrix_of_many_chunks(format_):
    assert_survives(np.random.default_rng(1).integers(-3, 4, (1001, 300)) / 4, format=format_)


def test_scripts_store_what_they_have_not_computed_yet(dslc):
    printed = dslc.prints("""
        X = matrix(seq(1, 90000), 300, 300) * 2
        write(list(total=sum(X), X=t(X), none=matrix(0, 1000000, 1000000)), "new/state", format="binary")
        state = read("new/state")
        print(as.scalar(state["total"]) == sum(X))
        print(sum(as.matrix(state["X"]) != t(X)))
        print(nrow(as.matrix(state["none"])))
    """)
    assert printed == ["TRUE", "0.0", "1000000"]


def test_hdf5_names_its_extra(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "dslc[hdf5]" in dslc.refuses('write(seq(1, 3), "x.h5")')


@pytest.mark.parametrize("as_sparse", [False, True])
def test_a_partitioned_matrix_of_very_many_blocks(as_sparse):
    cells = np.arange(10_100.0).reshape(101, 100) % 3
    stored = sparse.csr_array(cells) if as_sparse else cells
    banded = Banded(Shape(*cells.shape), lambda rows: stored[rows.start : rows.stop], 7, whole=None)
    save(banded, "x.bin", {"rows_in_block": 1})
    assert plain(load("x.bin", {})) == plain(cells)


@pytest.mark.parametrize("sep", [",", ".", "¦"])
def test_a_frame_is_written_the_same_by_arrow(tmp_path, thresholds, sep):
    numbers = np.array([1.5, -0.0, np.nan, np.inf, 3.0, 1e-9, 12345678.0])
    texts = objects(["a", None, "=1+1", 'say "hi"', " é", "x,y\nz", ""])
    parts = [numbers, texts, np.arange(7) * -(2**60), objects([1, None] * 3 + [2]), numbers > 2, numbers.astype("f4")]
    frame = Frame(parts, ["FP64", "STRING", "INT64", "INT32", "BOOLEAN", "FP32"])
    for name, least in (("plain", 10**9), ("arrow", 0)):
        thresholds(arrow_formatting_numbers=least)
        csv_frames.write(frame, tmp_path / name, Settings(sep=sep, header=True))
    assert (tmp_path / "arrow").read_bytes() == (tmp_path / "plain").read_bytes()
    assert b"1.0E-9" in (tmp_path / "arrow").read_bytes()
