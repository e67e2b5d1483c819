"""The Python API."""

import enum
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dslc as api
from tests.backends.cuda.stand_in import DeviceArray
from tests.pages import blocks


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def test_importing_the_package_loads_nothing_else():
    probe = "import sys, dslc; print(*sys.modules)"
    root = Path(api.__file__).parents[1]
    loaded = subprocess.run([sys.executable, "-c", probe], cwd=root, capture_output=True, text=True).stdout.split()
    assert [name for name in loaded if name.startswith(("dslc", "numpy"))] == ["dslc"]


def test_run_gives_what_the_script_assigns_or_what_is_asked_for(dslc, capsys):
    assert api.run("y = x + $n; print(y)", {"x": 1}, args={"n": 2}) == {"y": 3}
    assert capsys.readouterr().out == "3\n"
    Path("s.dml").write_text("P = matrix(1, 1000000, 1) %*% matrix(1, 1, 1000000); n = nrow(P)")
    assert api.run("s.dml", outputs=["n"]) == api.run(Path("s.dml"), outputs="n") == {"n": 10**6}


def test_a_module_has_the_functions_of_its_file():
    layer = api.source("nn/layers/affine.dml")
    W, b = layer.init(3, 2, seed=1)
    X = np.arange(12.0).reshape(4, 3)
    np.testing.assert_allclose(layer.forward(X, W, b=b + 1), X @ W + 1)
    np.testing.assert_allclose(layer.forward(pd.DataFrame(X), W.tolist(), b), X @ W)
    assert dir(layer) == ["backward", "forward", "init"] and "fully connected" in layer.__doc__
    assert list(inspect.signature(layer.init).parameters) == ["D", "M", "seed"] and "variance" in layer.init.__doc__
    with pytest.raises(AttributeError, match="did you mean forward"):
        layer.froward  # noqa: B018


def test_a_session_is_a_mapping_of_variables_that_last():
    session = api.Session(precision="float32")
    session["v"] = np.arange(3)
    assert (
        session.run("twice = function(int lambda) return (int r) { r = 2 * lambda }; n = sum(v) + k", {"k": 1}) is None
    )
    assert session.run("twice(n)") == 8 == session.function("twice")(lambda_=4)
    assert session["v"].dtype == np.float32 and session["v"].shape == (3, 1)
    del session["k"]
    assert list(session) == ["v", "n"] and "k" not in session and session.get("k") is None
    assert session.function("max")(np.eye(2)) == 1


@pytest.mark.parametrize(
    "value", [3, 2.5, True, "a\nb", [1, ["x", 2.0]], {"a": 1, "b": {"c": False}}, [], np.int32(4), np.float32(0.5)]
)
def test_scalars_lists_and_dicts_come_back_as_they_went(value):
    result = api.run("y = x", {"x": value})["y"]
    assert result == value and type(result) is type(value.item() if isinstance(value, np.generic) else value)


def test_frames_keep_their_types_and_gaps():
    table = pd.DataFrame(
        {
            "city": ["Ulm", None],
            "count": pd.array([2**60 + 1, None], "Int64"),
            "small": np.array([1, 2], np.int32),
            "share": [0.5, np.nan],
            "open": [True, False],
        }
    )
    results = api.run("G = F; total = sum(as.matrix(F[, 3])); F[1, 3] = 9", {"F": table})
    pd.testing.assert_frame_equal(results["G"], table)
    results["G"].iloc[0, 3] = 7
    assert results["total"] == 3 and table["small"][0] == 1 and table["share"][0] == 0.5


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_large_sparse_matrix_stays_sparse_and_the_callers_stays_as_it_was(kind):
    given = kind(sparse.csr_array(([1.0, 2.0, 0.0, 4.0], [5, 1, 2, 1], [0, 4, *[4] * 4999]), (5000, 5000)))
    before = pickle.dumps(given.data)
    results = api.run("T = t(S) * 2; U = S; S[1, 2] = 8; v = S %*% matrix(1, 5000, 1)", {"S": given})
    assert dict(results["T"].todok()) == {(1, 0): 12, (5, 0): 2} and results["v"].sum() == 9
    results["U"].data[:] = 0
    assert pickle.dumps(given.data) == before


STATEMENTS = [
    "X[1, 1] = 9",
    "X[2, ] = X[1, ] * 2",
    "X = X + 1",
    "X = exp(-abs(X))",
    "X = t(X)",
    "X = matrix(X, 6, 6)",
    "X = X[1:6, ]",
    "Y = X",
    "Y = X * 1",
    "L = list(X); X = as.matrix(L[1])",
    "for (i in 1:6) X[i, i] = sum(X)",
    "while (FALSE) {}",
]


@given(st.lists(st.sampled_from(STATEMENTS), max_size=5), st.sampled_from("CF"))
def test_no_script_changes_an_input_and_no_result_shares_memory(compile_everything, thresholds, statements, order):
    thresholds(hot_loop_work=0)
    given = np.arange(36.0).reshape(6, 6).copy(order)
    script = "\n".join(["Y = X", *statements])
    results = api.run(script, {"X": given}, ["X", "Y"])
    for name, expected in api.run(script, {"X": given.copy()}, ["X", "Y"], eager=True).items():
        np.testing.assert_allclose(results[name], expected)
    assert not np.shares_memory(results["X"], results["Y"])
    results["X"][:] = results["Y"][:] = -1
    assert given.flags.writeable and (given == np.arange(36.0).reshape(6, 6)).all()


def test_large_arrays_cross_without_copies():
    import tracemalloc

    given, relu = np.ones((1000, 1000)), api.source("nn/layers/relu.dml")
    api.run("s = sum(X)", {"X": given})
    tracemalloc.start()
    try:
        assert api.run("s = sum(X)", {"X": given}) == {"s": 1e6}
        assert tracemalloc.get_traced_memory()[1] < given.nbytes / 2
        assert relu.forward(given).flags.writeable
        assert tracemalloc.get_traced_memory()[1] < given.nbytes * 1.7
    finally:
        tracemalloc.stop()


def test_a_sessions_variables_and_the_callers_arrays_do_not_change_each_other():
    session, given, frozen = api.Session(), np.zeros((2, 2)), np.ones((2, 2))
    frozen.flags.writeable = False
    session.update(X=given, F=frozen)
    given[0, 0] = 5
    seen = session["X"]
    assert np.shares_memory(session["F"], frozen) and not seen.flags.writeable
    session.run("X[1, 2] = 3; F[1, 1] = 0")
    assert (seen.sum(), session["X"].sum(), frozen.sum()) == (0, 3, 4)


def test_cupy_arrays_stay_on_the_device(stand_in, monkeypatch):
    monkeypatch.setattr(DeviceArray, "__cuda_array_interface__", {}, raising=False)
    given = stand_in.asarray(np.ones((300, 300)))
    session = api.Session(gpu=True)
    layer = session.source("nn/layers/relu.dml")
    stand_in.reset_counts()
    session.run("Y = X + 1", {"X": given})
    results = [layer.forward(given), session.cupy("Y")]
    assert not stand_in.downloads and not stand_in.uploads
    results += api.run("Y = X; X = X * 3; X[1, 1] = 3", {"X": given}).values()
    assert [each.get().mean() for each in [*results, given]] == [1, 2, 3, 1, 1]
    assert results[-1].data.ptr != given.data.ptr
    assert api.run("Y = X + 1", {"X": given}, gpu=False)["Y"].mean() == 2


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_cupy_arrays_of_any_type_and_layout(hardware, dtype):
    import cupy

    whole = cupy.arange(600 * 400).reshape(600, 400).astype(dtype)
    for cells in whole, whole.T, whole[::2, 100:], whole[:, 7]:
        before = cells.get().reshape(len(cells), -1)
        results = api.run("Y = t(X) + 1; X[1, 1] = -1", {"X": cells})
        assert isinstance(results["Y"], cupy.ndarray)
        np.testing.assert_array_equal(results["Y"].get(), before.T + 1)
        np.testing.assert_array_equal(cells.get().ravel(), before.ravel())


def test_an_error_carries_the_scripts_place_and_stack():
    layer = api.source("nn/layers/affine.dml")
    script = 'source("nn/layers/affine.dml") as affine\nY = affine::forward(X, X, X)'
    with pytest.raises(api.ShapeError) as caught:
        api.run(script, {"X": np.ones((2, 3))})
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, api.Error) and error.file.endswith("affine.dml") and (error.line, error.column) == (5, 9)
    assert error.stack == ("in affine::forward, called at <script>:2",) and "is 2x3" in str(error)
    for _ in range(2):
        with pytest.raises(api.ShapeError):
            layer.forward(np.ones((2, 3)), np.ones((2, 3)), np.ones((1, 3)))


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: api.run("y = x", {"x": None}), "x: a script cannot take None"),
        (lambda: api.run("y = x", {"x": np.ones((2, 2, 2))}), "this array is 2x2x2"),
        (lambda: api.run("y = x", {"x": np.ones(2, complex)}), "holds complex128"),
        (lambda: api.run("y = x", {"x": 2**70}), "does not fit in 64 bits"),
        (lambda: api.run("y = 1", {"a b": 1}), "cannot be the name"),
        (lambda: api.run("y = 1", [1]), "must be a dict"),
        (lambda: api.run("total = 1", outputs=["totl"]), "there is no variable totl"),
        (lambda: api.run("y = X", X=1), "variables go in a dict"),
        (lambda: api.run("y = 1", precision="half"), "precision must be"),
        (lambda: api.run("y = 1", dialect="r"), "unknown dialect"),
        (lambda: api.run("missing.dml"), "cannot read missing.dml"),
        (lambda: api.source("nn/layers/afine.dml"), "did you mean affine.dml?"),
        (lambda: api.source("nn/layers/affine.dml").init(3), "missing argument M"),
        (lambda: api.source("nn/layers/affine.dml").init(3, "a"), "M must be an integer"),
        (lambda: api.source("nn/layers/relu.dml").forward(pd.DataFrame({"a": ["x"]})), "the column a holds"),
        (lambda: api.run("y = x", {"x": np.datetime64(1, "ns")}), "cannot take a datetime64[ns]"),
        (lambda: api.run("y = x", {"x": {1: 2}}), "keys of a dict must be strings"),
        (lambda: api.run("y = x", {"x": nested(101)}), "nest too deeply"),
        (lambda: api.run("y = x", {"x": pd.DataFrame({"a": [2**63]})}), "the column a holds an integer that"),
        (lambda: api.run("y = list(); for (i in 1:3000) y = list(y)"), "nest too deeply for Python"),
        (lambda: api.run("y = 1", outputs=[1]), "must be names of variables"),
        (lambda: api.run("y = 1", threads=True), "threads must be a whole number"),
        (lambda: api.run("y = 1", libraries=["nowhere"]), "folders that exist"),
        (lambda: api.run("y = $x", args={"x": [1]}), "$x must be a scalar"),
        (lambda: api.run(b"y = 1"), "this is a bytes"),
        (lambda: api.Session().function("t")([[1, 2], [3]]), "must have the same length"),
        (lambda: api.Session().save("."), "it is a folder"),
        (lambda: api.Session().cupy("X"), "does not use a GPU"),
    ],
)
def test_bad_input_is_an_error_of_the_family(attempt, words):
    with pytest.raises(api.Error) as caught:
        attempt()
    assert words in str(caught.value)


def test_the_examples_of_the_manual_run(capsys):
    examples = [block.text for block in blocks("python.md") if block.language == "python"]
    exec("\n".join(each for each in examples if "import torch" not in each), {})  # test_pytorch.py runs the others
    assert capsys.readouterr().out.startswith("cannot multiply 100x3 by 100x3")


def test_settings_may_be_numpy_values():
    script = "X = rand(rows=2, cols=2)"
    given = api.run(script, seed=np.int64(1), threads=np.int32(1), precision=np.dtype("float32"))["X"]
    assert given.dtype == np.float32 and (given == api.run(script, seed=1, precision="float32")["X"]).all()


def test_masked_cells_are_nan_and_a_series_is_a_column():
    inputs = {"M": np.ma.array([1, 2], mask=[False, True]), "m": np.ma.array(3, mask=True), "S": pd.Series([4, 5])}
    results = api.run("", inputs | {"T": pd.Series(["a"], name="word")}, ["M", "m", "S", "T"])
    np.testing.assert_equal(results["M"], [[1], [np.nan]])
    assert np.isnan(results["m"]) and results["S"].tolist() == [[4], [5]]
    assert results["T"].to_dict("list") == {"word": ["a"]}


def test_a_member_of_an_enum_passes_as_its_value():
    mode = enum.Enum("Mode", {"TRAIN": "train"}, type=str).TRAIN
    assert api.run("y = x", {"x": mode}) == {"y": "train"}


def test_gaps_in_a_column_of_integers_make_it_floats_in_daphnedsl():
    table = pd.DataFrame({"n": pd.array([1, None], "Int64")})
    np.testing.assert_equal(api.run("G = F;", {"F": table}, dialect="daphne")["G"]["n"].to_numpy(), [1.0, np.nan])


def test_a_vast_matrix_of_zeros_comes_back_sparse():
    zeros = api.run("Z = matrix(0, 100000, 100000)")["Z"]
    assert sparse.issparse(zeros) and (zeros.shape, zeros.nnz) == ((100_000, 100_000), 0)


def test_objects_say_what_they_are():
    session = api.Session()
    session["x"] = 1
    layer = session.source("nn/layers/affine.dml")
    assert (repr(session), repr(layer.init)) == ("<dslc session with x>", "<dslc function init(D, M, seed=...)>")
    assert repr(layer).endswith("affine.dml>")
    session.clear()
    assert repr(session) == "<dslc session with no variables>"
