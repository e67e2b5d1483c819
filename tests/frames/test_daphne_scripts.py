"""Frames, queries and files as scripts in DaphneDSL use them."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import dslc as api
from dslc.io.typed.data import Grid
from dslc.io.typed.store import save
from dslc.values.value_types import SI64
from tests.frontend.daphne import support

FRAMES = 'L = {"k": [3, 1, 3, 2], "s": ["c", "a", "d", "b"]}; R = {"j": [3, 2, 3], "v": [10, 7, 5]};\n'


@pytest.fixture
def run(dslc):
    return partial(support.outcome, dslc)


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return " | ".join(outcome.out.splitlines())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'sums, rows = groupJoin(L, R, "k", "j", "v"); print(sums); print(t(rows));',
            "Frame(2x2, [k:int64_t, SUM(v):int64_t]) | 3 15 | 2 7 | DenseMatrix(1x2, uint64_t) | 0 3",
        ),
        (
            'print(setColLabelsPrefix(setColLabels(R[:1, ], "old.a", "b"), "p"));',
            "Frame(1x2, [p.a:int64_t, p.b:int64_t]) | 3 10",
        ),
        ('print(sum(as.matrix(groupSum(R, "j", "v")[, "SUM(v)"]) / 2));', "10"),
        ('print(sum(as.matrix(innerJoin(L, R, "k", "j")[, "v"]) / 2));', "17"),
        ('registerView("r", R); R = L; print(sum(as.matrix(sql("SELECT r.v AS v FROM r")[, "v"]) / 2));', "10"),
        (
            'for (i in 1:2) { registerView("r", R[:i, ]); '
            'print(as.scalar(sql("SELECT sum(v) FROM r WHERE v > " + i))); }',
            "10 | 17",
        ),
        ('registerView("r", R); def n() { return nrow(sql("SELECT DISTINCT j FROM r")); } print(n());', "2"),
        ('write(R, "r.parquet"); print(sum(as.matrix(readFrame("r.parquet")[, "v"]) / 2));', "10"),
        ('write([7], "a.csv"); write([0.5f], "a.csv"); print(readMatrix("a.csv"));', "DenseMatrix(1x1, float) | 0.5"),
        (
            'for (i in 1:2) { name = "a" + i + ".dbdf"; write([9007199254740993], name); print(readMatrix(name)); }',
            " | ".join(["DenseMatrix(1x1, int64_t) | 9007199254740993"] * 2),
        ),
        (
            'for (i in 1:1) { name = "a" + i + ".csv"; write([0.5], name); print(readMatrix(name) * 3); }',
            "DenseMatrix(1x1, double) | 1.5",
        ),
    ],
)
def test_results_keep_their_types(run, text, expected):
    assert printed(run(FRAMES + text)) == expected


def test_a_script_follows_a_file_whose_type_changes_between_runs(run):
    Path("a.csv").write_text("7\n")
    assert printed(run('print(readMatrix("a.csv") / 2);')) == "DenseMatrix(1x1, double) | 3.5"
    save(Grid(np.array([[7]]), SI64), "a.csv")
    assert printed(run('print(readMatrix("a.csv") / 2);')) == "DenseMatrix(1x1, int64_t) | 3"


def test_a_file_whose_type_is_not_the_one_foreseen_is_refused(run):
    for value, other, reader in (("[1]", "[0.5]", "readMatrix"), ('{"a": [1]}', '{"b": [1]}', "readFrame")):
        text = f'write({value}, "a.csv"); if (now() < 0) write({other}, "a.csv"); print({reader}("a.csv"));'
        assert "have changed since the script was compiled" in run(text).err


def test_the_types_of_a_stored_frame_are_known_before_the_run(run):
    printed(run(FRAMES + 'write(R, "r.csv");'))
    assert printed(run('print(as.matrix(readFrame("r.csv")[0, "v"]) / 4);')) == "DenseMatrix(1x1, int64_t) | 2"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("print(F);", "Frame(3x3, [C1:std::string, C2:double, C3:int64_t]) | b 1 1 |  nan 2 | a 3 3"),
        ("print(t(order(F, 0, true, true)));", "DenseMatrix(1x3, uint64_t) | 1 2 0"),
        ("print(t(upper(as.matrix(F[, 0]))));", "DenseMatrix(1x3, std::string) | B  A"),
        ('registerView("f", F); print(as.scalar(sql("SELECT sum(C3) FROM f WHERE C2 > 0")));', "4"),
        ('write(F, "f.csv"); print(readFrame("f.csv")[1, :2]);', "Frame(1x2, [C1:std::string, C2:double]) |  nan"),
    ],
)
def test_a_frame_from_dml_has_no_missing_cells(run, capsys, text, expected):
    Path("gaps.csv").write_text("b,1,1\n,,2\na,3,3\n")
    Path("gaps.csv.mtd").write_text('{"data_type": "frame", "format": "csv", "schema": "STRING,INT64,INT64"}')
    Path("own.dml").write_text('load = function() return (frame[unknown] F) { F = read("gaps.csv") }')
    assert printed(run('F = as.frame(dml.read("gaps.csv"));' + text)) == expected
    assert printed(run('import "own.dml"; F = own.load();' + text)) == expected
    session = api.Session(dialect="daphne")
    session.run('F = dml.read("gaps.csv");')
    session.run(text)
    assert " | ".join(capsys.readouterr().out.splitlines()) == expected


def test_a_sparse_file_is_never_made_dense(run):
    Path("a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n500000 500000 1\n7 9 2.5\n")
    assert printed(run('write(readMatrix("a.mtx"), "b.dbdf"); print(sum(readMatrix("b.dbdf")));')) == "2.5"


@pytest.mark.parametrize(
    ("text", "message", "before_the_run"),
    [
        ('x = innerJoin(L, R, "K", "j");', "did you mean k?", True),
        ("x = cartesian(L, L);", 'both frames have a column "k"', True),
        ('x = setColLabels(L, "a");', "1 label for a frame of 2 columns", True),
        ('x = createFrame([1], [2], "a");', "2 columns and 1 label", True),
        ('registerView("l", L); x = sql("SELECT l.z FROM l");', "there is no column l.z", True),
        ('x = sql("SELECT FROM l");', "needs a value after `SELECT`", True),
        ('x = sql("SELECT l.k FROM l");', 'registerView("l", frame) must come first', False),
        ('x = innerJoin(L, R, "s", "j");', '"s" is str, and "j" is si64', False),
        ('x = groupSum(L, "k", "s");', "cannot be summed", False),
        ("x = createFrame(t([1, 2]));", "must be one column, but it is 1x2", False),
        ('write(L, "l.txt"); x = 1;', "the extension .txt is not supported", False),
        (
            'registerView("v", L); if (now() < 0) registerView("v", R); x = sql("SELECT * FROM v");',
            "different view names",
            False,
        ),
    ],
)
def test_refusals(run, text, message, before_the_run):
    outcome = run(f'print("started"); {FRAMES} {text} print(x);')
    assert outcome.status == 1
    assert message in outcome.err
    assert not (before_the_run and outcome.out)


@pytest.mark.parametrize("command", ["check", "explain"])
def test_only_a_run_writes(run, command):
    assert run(FRAMES + 'write(R, "r.csv"); print(readFrame("r.csv"));', command=command).status == 0
    assert not Path("r.csv").exists()


def test_the_script_in_the_manual_prints_what_it_says(run):
    manual = (Path(__file__).parents[2] / "docs" / "daphne-data.md").read_text(encoding="utf-8")
    script, output = re.findall(r"```\w*\n(.*?)```", manual, re.S)[:2]
    assert run(script).out == output
