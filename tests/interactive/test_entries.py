"""The REPL, fed through a pipe."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.cli._repl.syntax import COMMANDS
from dslc.frontend.entries import EntryLoader
from dslc.frontend.languages import DML
from dslc.interactive.help import completions
from dslc.interactive.workspace import Workspace
from dslc.runtime.session import Session


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x = 3\nx + 1\nans * 2", ["4", "8"]),
        ("ans = 1\n5\nans", ["5", "1"]),
        ("x = 2; x", ["2"]),
        ("x = 2\nx;\nsqrt(x);  # hushed", []),
        ("1 +\n2", ["3"]),
        ('"a\nb"', ['"a\\nb"']),
        ("/* a\n ( */ 1e-5", ["1.0E-5"]),
        ("print(1)\nexists(x)\nx = 1\nexists(x)", ["1", "FALSE", "TRUE"]),
        ("if (FALSE) { 1; }", None),
        ('if (FALSE) print("a")\n\nelse print("b")\nif (TRUE) print("c")\n1', ["b", "c", "1"]),
        ("if (FALSE) x = 1 else\nx = 2\nx", ["2"]),
        ("x = 1\nif (FALSE) { x = 2; y = 3 }\nx\nexists(y)", ["1", "FALSE"]),
        ("f = function(int a)\n return (int b, int c)\n{\n b = a\n c = -a\n}\nf(2)", ["b: 2", "c: -2"]),
        ('f = function() { print("hi") }\nf()\nignored = f()', ["hi", "hi"]),
        ("s = 0\nfor (i in 1:4) {\n s = s + i\n}\ns\ni", ["10", "4"]),
        ("1\n:quit\n2", ["1"]),
        ("# a remark\n:quit\n2", []),
        ("1\nexit\n2", ["1"]),
        ('x = 1\nif (x > 0) {\n  y = "}\n(" /* {\n */\n}\nelse {\n  y = 2\n}\ny', ['"}\\n("']),
        ("X = seq(1, 2)\nX[1, 1] = 5\nk = 2\nparfor (i in 2:2) X[i, 1] = k\nsum(X)", ["7.0"]),
        ("x = 2\n?x", ["x is a variable: 2"]),
        ("quit = 4\nquit", ["4"]),
    ],
)
def test_what_entries_show(typed, text, lines):
    outcome = typed(text)
    assert (outcome.status, outcome.out.splitlines()) == ((1, []) if lines is None else (0, lines)), outcome.err


def test_arguments_and_settings_reach_the_prompt(shows):
    assert shows("$n + 1\nas.matrix(1) + 1", "repl", "n=2", "--precision", "float32")[:2] == [
        "3",
        "1x1 matrix, float32, dense, 4 B on the CPU",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 +* 2", ':1:4: error: syntax error: expected a value, found "*"'),
        ("total = 1\ntotl", "did you mean total?"),
        ("x = (1 +", 'this "(" is never closed'),
        ("x = 1; x\ty = 2", "error"),
        (":var", "did you mean :vars?"),
        (":load", "write :load FILE"),
        (":load missing.dml", "cannot read missing.dml"),
        (":time", ":time needs code"),
        (":reset now", "nothing may follow :reset"),
        (":gpu maybe", "takes on or off"),
        (":up", "no failed call is open"),
        (":continue", "no script waits to go on"),
        (":keep", "there is nothing to keep"),
        ("?sqr", "did you mean sqrt?"),
    ],
)
def test_an_error_is_reported_and_reading_goes_on(typed, text, words):
    outcome = typed(f"{text}\n7" if "(" not in text else text)
    assert outcome.status == 1 and words in outcome.err
    assert outcome.out == ("7\n" if "(" not in text else "")


def test_a_function_calls_the_newest_version_of_another(shows):
    helper = "g = function() return (int r) {{ r = {} }}\n".format
    assert shows("f = function() return (int r) { r = g() }\n" + helper(1) + "f()\n" + helper(2) + "f()") == ["1", "2"]


def test_a_function_with_an_error_reports_it_on_every_call(typed):
    outcome = typed('f = function() return (int r) { r = g(oops) }\nf()\nf()\neval("f")\neval("f")')
    assert outcome.err.count("undefined variable oops") == 4


def test_a_matrix_shows_its_corners_with_aligned_points(shows):
    lines = shows("matrix(seq(1, 4000), 200, 20) / 8")
    assert lines[0] == "200x20 matrix, float64, dense, 32 kB on the CPU"
    assert lines[1].split() == ["1", "2", "3", "4", "…", "17", "18", "19", "20"]
    assert lines[2].split() == ["1", "0.125", "0.25", "0.375", "0.5", "…", "2.125", "2.25", "2.375", "2.5"]
    assert lines[8].strip() == "⋮" and lines[-1].split()[::9] == ["200", "500"]
    assert len({line.index(".") for line in lines[2:] if "." in line}) == 1
    assert max(map(len, lines)) <= 80


def test_small_numbers_do_not_look_like_zero_and_rounded_ones_do_not_look_whole(shows):
    assert shows('matrix("1e-5 0.9999999 123456.7 NaN", 1, 4)')[2].split()[1:] == ["1e-05", "1.0", "123456.7", "NaN"]


def test_a_vast_sparse_matrix_shows_where_its_non_zeros_are(shows):
    lines = shows("S = matrix(0, 1000000, 1000000)\nS[70, 500000] = 2.5\nS")
    assert "sparse with 1 non-zeros" in lines[0] and lines[-1] == " non-zeros:  [70, 500000] 2.5"


def test_lists_are_trees_and_frames_are_tables(shows):
    assert shows('list(a=1, b=list("x", matrix(0, 2, 3)))') == [
        "list of 2",
        "├── 1 a: 1",
        "└── 2 b: list of 2",
        '    ├── 1 "x"',
        "    └── 2 2x3 matrix, constant",
    ]
    Path("t.csv").write_text("city,n\n[b]Köln,1\nUlm,22\n")
    assert shows('read("t.csv", data_type="frame", format="csv", header=TRUE, schema="STRING,INT64")') == [
        "2x2 frame",
        "    city         n",
        "    STRING   INT64",
        " 1  [b]Köln      1",
        " 2  Ulm         22",
    ]


def test_a_long_list_of_lists_fits_on_a_screen_or_two(shows):
    text = "L = list()\nfor (i in 1:100) L = append(L, i)\nM = list()\nfor (i in 1:100) M = append(M, L)\nM"
    lines = shows(text)
    assert len(lines) <= 61 and "├── ⋮ 88 more" in lines


def test_a_matrix_on_the_gpu_is_shown_without_fetching_it(stand_in, shows):
    lines = shows(":gpu on\nX = rand(rows=300, cols=300, seed=1) * 2\nX")
    assert lines[:2] == [
        "the GPU is on, for operations from 32,768 cells",
        "300x300 matrix, float64, dense, 720 kB on the GPU",
    ]
    assert max(rows * cols for rows, cols in stand_in.downloads) <= 48


def test_variables_survive_switching_the_gpu_off(gpu, shows):
    lines = shows("X = matrix(seq(1, 90000), 300, 300) * 2\n:gpu off\n:vars\nmax(X + 1)", "repl", "--gpu")
    assert lines == ["the GPU is off", "X  300x300 matrix, float64, dense, 720 kB on the CPU", "180001.0"]


def test_help_for_builtins_modules_and_ones_own_functions(shows):
    Path("own.dml").write_text("# Mine.\n\n# Doubles x.\ntwice = function(int x = 1) return (int y) { y = 2 * x }\n")
    opening = 'source("own.dml") as own\n'
    assert shows(opening + "?own::twice") == ["own::twice(int x = 1) return (int y)", "Doubles x.", "(own.dml:4)"]
    assert shows(opening + "?own") == ["own.dml", "Mine.", "", "twice(int x = 1) return (int y)"]
    assert shows("?rand")[0].startswith("rand(rows=1, cols=1, ")
    assert "Linear regression" in "".join(shows("?lm"))
    assert shows("# Says hi.\nhi = function() { print(1) }\n?hi")[:2] == ["hi()", "Says hi."]


def test_every_command_is_listed_and_documented(shows):
    listing, manual = "\n".join(shows(":help")), (Path(__file__).parents[2] / "docs/repl.md").read_text("utf-8")
    assert [name for name in COMMANDS if f":{name}" not in listing or f"`:{name}" not in manual] == []


def test_vars_time_load_and_reset(shows):
    Path("a script.dml").write_text("n = 2\nf = function(int a) { print(a) }")
    lines = shows(':load "a script.dml"\n:time n + 1\n:vars\n:reset\nexists(n)')
    assert lines[0] == "3" and lines[1].startswith("took ")
    assert lines[2:] == ["ans  int 3", "n    int 2", "f    function(a)", "FALSE"]


def test_explain_shows_the_plan_and_runs_nothing(shows):
    lines = shows('X = rand(rows=500, cols=500)\n:explain Y = exp(X) + 1; write(Y, "y.csv")\nexists(Y)')
    assert "fused loop over 250000" in lines[1] and lines[-1] == "FALSE" and not Path("y.csv").exists()


def test_an_edited_file_is_reloaded_and_a_broken_edit_leaves_the_old_version(dslc, capsys):
    workspace, inner = Workspace(Session(Config()), DML), Path("inner.dml")
    Path("outer.dml").write_text('source("inner.dml") as i\nf = function() return (int r) { r = i::g() }')

    def after(text):
        inner.write_text(f"g = function() return (int r) {{ r = {text} }}")
        return workspace.run(Source("", 'source("outer.dml") as o' if not workspace.scope.imports else "o::f()"))

    after("1")
    assert [after(text)[0].held.value for text in ("1", "2", "3 +", "4")] == [1, 2, 2, 4]
    notes = capsys.readouterr().err
    assert notes.count("reloaded inner.dml") == 2 and "the old version is still in use" in notes


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("1 + wei", ["weights"]),
        ("colSu", ["colSums"]),
        ("as.sc", ["as.scalar"]),
        ("aff", ["affine::"]),
        ("x = affine::", ["affine::forward", "affine::backward", "affine::init"]),
        ("affine::init(D=t(3), ", ["M=", "seed="]),
        ("rand(rows=2, spars", ["sparsity="]),
        ('print("wei', []),
        ("nothing(1, wei", ["weights"]),
        ("model$", ["W", "blocks"]),
        ("1 + model$b", ["blocks"]),
        ("model$blocks[[1]]$", ["bias"]),
        ('model[["blocks"]][[2]]$', []),
        ("weights$", []),
    ],
)
def test_completion(before, expected):
    workspace = Workspace(Session(Config()), DML)
    workspace.run(Source("", 'source("nn/layers/affine.dml") as affine; weights = 1'))
    workspace.run(Source("", "model = list(W=matrix(1, 2, 2), blocks=list(list(bias=1)))"))
    assert [each.text for each in completions(workspace, before)] == expected


@given(
    st.lists(st.sampled_from([*'x1+-()[]{},;=\n"#: ', "if", "else", "f = function", "sum", "a::", "/*"]), max_size=9)
)
def test_any_text_gives_a_result_or_a_script_error(pieces):
    workspace, text = Workspace(Session(Config()), DML), "".join(pieces)
    workspace.run(Source("", "x = 1"))
    completions(workspace, text)
    try:
        workspace.run(Source("", text))
    except ScriptError:
        assert workspace.variables == {"x": 1}
    else:
        assert not workspace.loader.is_unfinished(text)


def test_a_long_entry_from_a_pipe_is_not_parsed_again_at_each_line(shows, monkeypatch):
    asked, parses = [], EntryLoader.is_unfinished
    monkeypatch.setattr(EntryLoader, "is_unfinished", lambda self, text: asked.append(text) or parses(self, text))
    monkeypatch.setattr(type(DML), "open_brackets", lambda self, text: asked.append(text) or [])
    assert shows("x = 0\nfor (i in 1:2) {\n" + "x = x + 1\n" * 100 + "}\nx") == ["200"]
    assert len(asked) < 10


def test_an_entry_is_compiled_over_only_the_variables_that_it_needs():
    workspace = Workspace(Session(Config()), DML)
    workspace.run(Source("", "a = 1; b = 2; c = 3; d = 4"))
    assert workspace.arguments_of(workspace.prepare(Source("", "d = a; if (a > 5) c = 0")).unit.main) == [1, 3]


def test_explain_sees_into_lists_and_follows_small_matrices(shows):
    entries = "L = list(rand(rows=500, cols=500), matrix(1, 500, 500)); n = seq(400, 401)\n"
    entries += ":explain A = as.matrix(L[1]) + as.matrix(L[2]); Y = A[1:as.scalar(n[1]), ] %*% A"
    assert "400x500" in "".join(shows(entries))


def test_what_cannot_be_done_at_the_prompt_is_said(typed):
    Path("a.daph").write_text("print([1, 2](1, 2));")
    assert "a.daph was read as DML" in typed(":load a.daph").err
    assert "nest too deeply" in typed("L = list(); for (i in 1:3000) L = list(L)\n:explain length(L)").err
    assert "--eager runs everything on the CPU" in typed(":gpu on", "-s", "", "-i", "--eager").err
    assert "while failed calls are open" in typed(":gpu on", "-s", 'stop("no")', "--debug").err


def test_a_wrong_cluster_is_refused_before_the_prompt_opens(dslc, monkeypatch):
    monkeypatch.setattr("dslc.cli._repl.sitting._converse", None)
    outcome = dslc.command("repl", "--cluster", "no address")
    assert outcome.status == 1 and "is not the address of a scheduler" in outcome.err


def test_a_deleted_module_stays_in_use(dslc):
    Path("own.dml").write_text("f = function() return (int r) { r = 1 }")
    workspace = Workspace(Session(Config()), DML)
    workspace.run(Source("", 'source("own.dml") as own'))
    Path("own.dml").unlink()
    assert workspace.run(Source("", "own::f()"))[0].held.value == 1


def test_the_non_zeros_of_a_sparse_matrix_keep_to_one_line(shows):
    last = shows("diag(seq(1, 5000))")[-1]
    assert last.startswith(" non-zeros:  [1, 1] 1  [2, 2] 2") and last.endswith(" …") and len(last) <= 80
