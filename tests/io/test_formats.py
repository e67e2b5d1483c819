"""Files from other programs, damaged files, and settings that disagree."""

import gzip
import os
import threading
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from dslc.base.errors import ScriptError
from dslc.io.settings import FORMATS
from dslc.io.store import describe, load, save
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

BANNER = "%%MatrixMarket matrix "
SIZED = {"rows": 2, "cols": 2}
SAMPLE = np.array([[1.5, 0, 0], [0, -2, 3], [0, 0, 4]])


@pytest.mark.parametrize(
    ("name", "content", "options", "rows"),
    [
        ("x", "2 1 5\r\n\n1\t2  NaN\n2 1 5\n", SIZED, [[0, "NaN"], [5, 0]]),
        ("x", BANNER + "array real symmetric\n2 2\n1\n2\n3\n", {}, [[1, 2], [2, 3]]),
        ("x", BANNER + "array real skew-symmetric\n2 2\n4\n", {}, [[0, -4], [4, 0]]),
        ("x.svm", "+1 2:.5 # a note\n\n-1\n", {}, [[0, 0.5, 1], [0, 0, -1]]),
        ("x.svm", "1,1=2\n", {"sep": ",", "indSep": "="}, [[2, 1]]),
        ("x.svm", "3 qid:12 1:2 # a note\n1 qid:12\n", {}, [[2, 3], [0, 1]]),
        ("x.svm", "# Made by a tool\n# Column indices are zero-based\n#\n7 1:2\n", {}, [[0, 2, 7]]),
        ("x.tsv", "1\t2\n", {}, [[1, 2]]),
        ("x", "% no cells\n", SIZED, [[0, 0], [0, 0]]),
        ("x.svm", "# no rows\n", {"rows": 0}, []),
    ],
)
def test_text_values(name, content, options, rows):
    Path(name).write_text(content)
    assert plain(load(name, options)) == rows


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("x", "1,2\n", {}, ["rows=", 'format="csv"']),
        ("x", "1 1 1\n\n3 1 1\n", SIZED, ['line 3: "3 1 1"', "2x2"]),
        ("x", "0 1 1\n", SIZED, ["count from 1"]),
        ("x", "1.5 1 1\n", SIZED, ["line 1"]),
        ("x", "1 1 1\n2 2\n", SIZED, ['line 2: "2 2"']),
        ("x", "1 1 1\n1 1 2\n", SIZED, ["[1, 1] is given twice, as 1.0 and as 2.0"]),
        ("x", "1 1 1\n", SIZED | {"nnz": 2}, ["stated as 2", "only 1"]),
        ("x", BANNER + "coordinate real general\n2 2 3\n1 1 1\n", {}, ["3 entries", "has 1"]),
        ("x", BANNER + "coordinate real general\n%\n2 2 1\n1 1 a\n", {}, ['line 4: "1 1 a"']),
        ("x", BANNER + "coordinate complex general\n", {}, ["real numbers"]),
        ("x.svm", "1 1:2\n1 qid:x\n", {}, ['line 2: "qid:x"']),
        ("x", BANNER + "array real general\n% a note\n", {}, ["ends before the line with its sizes"]),
        ("x", BANNER + "array real symmetric\n2 3\n", {}, ["2x3 matrix cannot be symmetric"]),
        ("x", "3 1 oak\n", SIZED | {"data_type": "frame"}, ["line 1", "no cell of a 2x2 frame"]),
        ("x", "1 2 oak\n1 2 elm\n", SIZED | {"data_type": "frame"}, ["line 2: the cell [1, 2] is given twice"]),
        ("x", "1", {"data_type": "list"}, ["a list is stored as a folder"]),
        ("x.csv", "1", {"sep": '"'}, ["sep must be one or more characters, with no quote"]),
        ("x.json", '{"a": [1,\n]}', {}, ["comma"]),
        pytest.param("x.json", "[" * 100_000, {}, ["nested too deeply"], id="deep"),
        ("x.svm", "", {}, ["it is empty"]),
        ("x.svm", "1 0:2\n", {}, ["count from 1"]),
        ("x.svm", "1 1:2\n1 5:2\n", {"cols": 3}, ["line 2 has the index 5", "3 features"]),
        ("x", "1.5", {"data_type": "scalar", "value_type": "int"}, ['"1.5"']),
        ("x", "yes", {"data_type": "scalar", "value_type": "boolean"}, ['"yes"']),
        ("x", "1", {"format": "cvs"}, ["format must be one of csv"]),
        ("x.mtx", "1", {"data_type": "frame"}, ["cannot hold a frame"]),
        ("x.csv.gz", "1,2\n", {}, ["gzip"]),
        *((f"x.{suffix}", "1,2\n" * 9, {}, []) for suffix in ("bin", "h5", "parquet", "npy", "npz")),
    ],
)
def test_refusals(name, content, options, words):
    Path(name).write_text(content)
    message = refusal(name, **options)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("mtd", "options", "words"),
    [
        ('{"rows" = 1}', {}, """column 9: expecting ':' delimiter at "= 1}\""""),
        ("", {}, "expecting value at its end"),
        ('{"sep": 5}', {}, "sep in its .mtd must be one or more characters"),
        ("[]", {}, "not a JSON object"),
        ('{"rows": 1.5}', {}, "rows in its .mtd must be a whole number"),
        ('{"rows": 1}', {"rows": 2}, "the call says rows=2, but its .mtd says 1"),
        ('{"format": "csv"}', {"format": "binary"}, 'its .mtd says "csv"'),
    ],
)
def test_faulty_metadata(mtd, options, words):
    Path("x.csv").write_text("1,2\n")
    Path("x.csv.mtd").write_text(mtd)
    assert words in refusal("x.csv", **options)


def test_metadata_may_have_a_comma_after_its_last_entry():
    Path("x.csv").write_text('1,"a"",}",b\n')
    Path("x.csv.mtd").write_text('{"naStrings": ["a\\",}", "b",], "schema": "NULL",\n}')
    assert plain(load("x.csv", {})) == [[1, "NaN", "NaN"]]


@pytest.mark.parametrize(
    ("data", "name", "options", "message"),
    [
        (SAMPLE, "x.csv", {"sep": "."}, 'sep="." could not be told from the numbers'),
        (SAMPLE, "x.svm", {"indSep": "-"}, "could not be told from the numbers or from each other"),
        (SAMPLE, "x.svm", {"sep": ":"}, "could not be told from the numbers or from each other"),
        (np.ones((2, 0)), "x.svm", {}, "has no columns"),
        (np.ones((2, 0)), "x.parquet", {}, "with no columns"),
        (ListValue([1, 2], ["a", "a"]), "x.npz", {}, "distinct names"),
        (Frame([np.array(["é" * 40_000], object)], ["STRING"]), "x.bin", {}, "80000 bytes is over"),
        (SAMPLE, "s3://bucket/x.csv", {}, "only local files"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(data, name, options, message):
    with pytest.raises(ScriptError, match=message):
        save(data, name, options)
    assert os.listdir() == []


def test_folders_that_are_not_parts_of_one_table():
    Path("x.parquet").mkdir()
    assert "no data files" in refusal("x.parquet")
    for name in "ab":
        pq.write_table(pa.table({name: [1]}), f"x.parquet/{name}")
    assert "the columns of b differ" in refusal("x.parquet")
    Path("x.parquet/year=2020").mkdir()
    assert "holds the folder year=2020" in refusal("x.parquet")


@pytest.mark.parametrize("format_", ["csv", "libsvm", "parquet"])
def test_parts_come_in_the_order_of_their_numbers(format_):
    Path("x").mkdir()
    for number in range(12):
        save(np.array([[1.0, number]]), "part", {"format": format_})
        Path("part").rename(f"x/part.{number // 11}.{number}")
    assert plain(load("x", {"format": format_})) == [[1, number] for number in range(12)]


def test_a_script_may_count_on_the_default_format():
    save(SAMPLE, "x.csv", {})
    assert plain(load("x.csv", {"format": "text", "rows": 3, "cols": 3})) == plain(SAMPLE)


def test_where_files_are_looked_for():
    save(1, "bundled/x", {})
    assert load("x", {}, Path("bundled")) == 1
    save(2, "x", {})
    assert load("x", {}, Path("bundled")) == 2
    save(3, "train", {})
    assert "did you mean train?" in refusal("trian")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_neither_replaced_nor_read_twice():
    os.mkfifo("pipe")
    writer = threading.Thread(target=save, args=(SAMPLE, "pipe", {"format": "mm"}))
    writer.start()
    assert plain(load("pipe", {})) == plain(SAMPLE)
    writer.join()
    assert os.listdir() == ["pipe"]


def test_a_cut_gzip_file():
    Path("x.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 99)[:-9])
    assert "cut short" in refusal("x.csv.gz")


def test_binary_data_needs_no_metadata():
    save(SAMPLE, "x", {"format": "binary"})
    Path("x.mtd").unlink()
    assert plain(load("x", {})) == plain(SAMPLE)
    assert "has 4 blocks, but the data has 1" in refusal("x", rows=6, cols=6, rows_in_block=3)
    assert "does not fit a 2x3 matrix" in refusal("x", rows=2, cols=3)


@pytest.mark.parametrize("lost", [["1_b"], ["1_b.mtd"], ["1_b", "1_b.mtd"], ["2_c", "2_c.mtd"]])
def test_a_list_that_lost_an_item(lost):
    save(ListValue([1, 2, 3], list("abc")), "state", {})
    for name in lost:
        Path("state", name).unlink()
    assert "cannot read state" in refusal("state")


def test_numpy_arrays_of_other_shapes_and_types():
    np.save("vector.npy", np.array([1, 2], ">i2"))
    np.save("images.npy", np.asfortranarray(np.arange(8).reshape(2, 2, 2)))
    np.save("complex.npy", np.array([1j]))
    assert plain(load("vector.npy", {})) == [[1], [2]]
    assert plain(load("images.npy", {})) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert "complex128" in refusal("complex.npy")


class MakesFolderWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled():
    objects = np.array([MakesFolderWhenUnpickled()])
    np.save("x.npy", objects)
    np.savez("x.npz", a=objects, b=SAMPLE)
    np.savez("sparse.npz", format=objects, shape=objects, data=objects)
    for name in ("x.npy", "x.npz", "sparse.npz"):
        assert "pickle" in refusal(name)
    assert not Path("unpickled").exists()


def test_numpy_archives():
    np.savez_compressed("two.npz", X=SAMPLE, y=np.ones(2))
    assert plain(load("two.npz", {})) == {"entries": [plain(SAMPLE), [[1], [1]]], "names": ["X", "y"]}
    assert plain(load("two.npz", {"dataset": "X"})) == plain(SAMPLE)
    assert "X, y" in refusal("two.npz", data_type="matrix")
    sparse.save_npz("csc.npz", sparse.csc_array(SAMPLE))
    assert plain(load("csc.npz", {})) == plain(SAMPLE)
    np.savez("bad.npz", format="csr", shape=[1, 2], data=[1.0], indices=[99], indptr=[0, 1])
    assert "indices" in refusal("bad.npz")


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
@pytest.mark.parametrize(
    "options", [{"dataset": "W"}, {"data_type": "matrix"}, {"dataset": "W", "data_type": "matrix", "rows": 3}]
)
def test_one_array_of_a_stored_list(name, options):
    save(ListValue([SAMPLE], ["W"]), name, {})
    assert plain(load(name, options)) == plain(SAMPLE)
    assert describe(name, options)[:3] == ("matrix", 3, 3)


def test_a_sparse_matrix_comes_back_under_its_name():
    save(sparse.csr_array(SAMPLE), "x.npz", {"dataset": "W"})
    assert plain(load("x.npz", {"dataset": "W"})) == plain(SAMPLE)


def test_sparse_arrays_of_other_layouts_and_types():
    sparse.save_npz("x.npz", sparse.coo_array(([1, 2], ([0, 0], [1, 1])), shape=(1, 2)))
    assert plain(load("x.npz", {})) == [[0, 3]]
    sparse.save_npz("x.npz", sparse.csr_array(SAMPLE * 1j))
    assert "not a real matrix" in refusal("x.npz")


def test_hdf5_datasets():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("net/W", data=SAMPLE.astype("f4"), compression="gzip")
        file["label"] = "text"
    assert plain(load("x.h5", {"dataset": "net/W"})) == plain(SAMPLE)
    assert "label, net/W" in refusal("x.h5")
    assert "real numbers" in refusal("x.h5", dataset="label")
    assert "did you mean net/W?" in refusal("x.h5", dataset="net/w")
    with h5py.File("x.h5", "a") as file:
        del file["label"]
    assert plain(load("x.h5", {})) == plain(SAMPLE)


def test_describing_reads_no_cells():
    Path("x.csv").write_text("not numbers")
    Path("x.csv.mtd").write_text('{"rows": 70, "cols": 8}')
    Path("x.mtx").write_text(BANNER + "coordinate real general\n70 8 99\n")
    assert describe("x.csv", {})[:3] == describe("x.mtx", {})[:3] == ("matrix", 70, 8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("format_", "data"),
    [
        *((format_, SAMPLE) for format_ in FORMATS if format_ not in ("hdf5", "image") and FORMATS[format_].writable),
        *(
            (format_, Frame([SAMPLE[0], np.array(["é", None, "b"])], ["FP64", "STRING"]))
            for format_ in ("binary", "text")
        ),
    ],
)
@settings(max_examples=40)
@given(choices=st.data())
def test_damage_never_gives_a_python_error(format_, data, choices):
    save(data, "x", {"format": format_})
    content = bytearray(Path("x").read_bytes())
    at = choices.draw(st.integers(0, len(content) - 1))
    content[at : choices.draw(st.sampled_from([at + 1, None]))] = choices.draw(st.binary(max_size=1))
    Path("x").write_bytes(content)
    with suppress(ScriptError):
        assert len(load("x", {"format": format_}).shape) == 2


def test_a_percentage_in_a_listing_is_no_comment(dslc):
    script = 'print(sum(read("cells.txt", format="text", rows=2, cols=2)))'
    Path("cells.txt").write_text("% 5% of it\n1 1 50 % half, or 50%\n2 2 1\n")
    assert dslc.prints(script) == ["51.0"]
    Path("cells.txt").write_text("1 1 1\n2 2 50%\n")
    assert 'line 2: "2 2 50%" is not of the form' in dslc.refuses(script)
