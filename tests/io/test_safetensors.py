"""safetensors, against files that the library itself writes and reads."""

import json
import os
import stat
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from dslc.base.errors import ScriptError
from dslc.io.data import description_of
from dslc.io.store import describe, load, save
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

FILE = "w.safetensors"
FLOATS = ["f8", "f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, bool])
def test_every_type_is_read_exactly(dtype):
    stored = np.array([[0, 1.5, 96], [-0.375 if dtype in FLOATS else 3, 1, 0]]).astype(dtype)
    save_file({"W": stored}, FILE)
    assert plain(load(FILE, {})) == {"entries": [stored.astype(float).tolist()], "names": ["W"]}


def test_the_first_axis_gives_the_rows_and_no_axis_a_scalar():
    filters = np.arange(24.0).reshape(2, 3, 2, 2)
    scalars = {"d": np.array(2**60 + 1), "e": np.array(0.5, ml_dtypes.bfloat16), "f": np.array(True)}
    save_file({"c": np.zeros((0, 3)), "b": np.ones(2, "f4"), "a": filters, **scalars}, FILE)
    assert plain(load(FILE, {})) == {
        "entries": [filters.reshape(2, 12).tolist(), [[1], [1]], [], plain(2**60 + 1), plain(0.5), plain(True)],
        "names": list("abcdef"),
    }
    assert describe(FILE, {"dataset": "a"}) == ("matrix", 2, 12, None)


def lists_of(entries):
    named = st.dictionaries(st.text("abcé_/", min_size=1, max_size=3), entries, min_size=1, max_size=3)
    return st.lists(entries, max_size=3).map(ListValue) | named.map(lambda d: ListValue(list(d.values()), list(d)))


matrices = arrays(float, st.tuples(st.integers(0, 3), st.integers(0, 3)))
leaves = matrices | matrices.map(np.transpose) | st.floats() | st.integers(-(2**63), 2**63 - 1) | st.booleans()


@given(lists_of(st.recursive(leaves | st.text(max_size=3), lists_of, max_leaves=6)))
def test_a_nested_list_comes_back_as_it_was(data):
    save(data, FILE, {})
    os.remove(f"{FILE}.mtd")
    assert plain(load(FILE, {})) == plain(data)
    assert describe(FILE, {}) == description_of(data)


def test_other_programs_find_nested_entries_under_dotted_names(dslc):
    script = f"""
        write(list(fc=list(weight=t(matrix(seq(1, 6), 2, 3))), stages=list(7, seq(1, 2))), "{FILE}")
        print(sum(read("{FILE}", dataset="stages.1")))"""
    assert dslc.prints(script) == ["3.0"]
    found = {name: tensor.tolist() for name, tensor in load_file(FILE).items()}
    assert found == {"fc.weight": [[1, 4], [2, 5], [3, 6]], "stages.0": 7, "stages.1": [[1], [2]]}
    assert stat.S_IMODE(os.stat(FILE).st_mode) == stat.S_IMODE(os.stat("main.dml").st_mode)


def test_a_layout_that_no_longer_fits_the_tensors_hides_none():
    save(ListValue([ListValue([1.0])], ["old"]), "first.safetensors", {})
    with safe_open("first.safetensors", "np") as file:
        save_file({**load_file("first.safetensors"), "new": np.array(2.0)}, FILE, file.metadata())
    assert load(FILE, {}).names == ["new", "old.0"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ListValue([1.0, 2.0], ["W", "W"]), 'the name "W" is taken'),
        (ListValue([1.0], ["__metadata__"]), "is taken"),
        (ListValue([Frame([np.ones(1)], ["FP64"])], ["F"]), "holds no frames"),
    ],
)
def test_a_refused_write_leaves_the_old_file(data, message):
    save(ListValue([5]), FILE, {})
    with pytest.raises(ScriptError, match=message):
        save(data, FILE, {})
    assert load(FILE, {}).entries == [5]


def test_refusals():
    save_file({"weight": np.ones(2), "wave": np.ones(2, "c8")}, FILE)
    assert '"wave" is of type C64' in refusal(FILE)
    assert "did you mean weight?" in refusal(FILE, dataset="wieght")
    assert "it has 2 tensors" in refusal(FILE, data_type="matrix")
    Path(FILE).write_bytes(Path(FILE).read_bytes()[:-1])
    assert "not a whole safetensors file" in refusal(FILE)
    Path(FILE).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(FILE)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("dtype", FLOATS[:4])
def test_cells_arrive_in_the_precision_of_the_run(thresholds, dtype, precision):
    thresholds(tensor_chunk_cells=4)
    stored = np.array([[1 / 3, -np.inf, np.nan], [-0.0, 1e-7, 7], [255.5, 2, -3]]).astype(dtype)
    save_file({"W": stored}, FILE)
    (cells,) = load(FILE, {}, precision=precision).entries
    np.testing.assert_array_equal(cells, stored.astype(precision), strict=True)


def write_shards(**files):
    Path("net").mkdir(exist_ok=True)
    save_file({"b": np.ones(2, "f4"), "c": np.array(3)}, "net/one.safetensors")
    save_file({"a": np.full((1, 2), 2, ml_dtypes.bfloat16)}, "net/two.safetensors")
    files = {"b": "one.safetensors", "c": "one.safetensors", "a": "two.safetensors"} | files
    Path("net/model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def test_shards_stand_in_for_the_file():
    write_shards()
    whole = {"entries": [[[2, 2]], [[1], [1]], plain(3)], "names": ["a", "b", "c"]}
    assert plain(load("net/model.safetensors", {})) == whole
    assert plain(load("net/model.safetensors.index.json", {"format": "safetensors"})) == whole
    assert load("net/model.safetensors.index.json", {}).names == ["metadata", "weight_map"]
    assert describe("net/model.safetensors", {"dataset": "b"}) == ("matrix", 2, 1, None)
    save_file({"only": np.ones(1)}, "net/model.safetensors")
    assert load("net/model.safetensors", {}).names == ["only"]


@pytest.mark.parametrize("file", ["../w.safetensors", "sub/../../w.safetensors", "..\\w", "{here}/w.safetensors", ""])
def test_a_shard_lies_inside_the_folder_of_its_index(file):
    save_file({"a": np.ones(1)}, FILE)
    write_shards(a=file.format(here=Path.cwd()))
    assert "not a file inside its folder" in refusal("net/model.safetensors")


def test_faults_of_shards():
    assert "there is no such file" in refusal("net/model.safetensors")
    write_shards(a="one.safetensors")
    assert 'its shard one.safetensors lacks the tensor "a"' in refusal("net/model.safetensors")
    write_shards(a="three.safetensors")
    assert "its shard three.safetensors: No such file" in refusal("net/model.safetensors")
    write_shards(a=7)
    assert 'no "weight_map"' in refusal("net/model.safetensors")
