"""The REPL and the Python API with DaphneDSL, whose compiler must be told the types of the variables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dslc as api

REPL = ("repl", "--dialect", "daphne")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x = 7\nx / 2\nx / 2.0;\nans + 1", ["3", "4"]),
        ("M = [7, 9];\nsum(M / 2)\nb = true\nb", ["7", "true"]),
        ("x = as.ui8(250)\nx + as.ui8(10)", ["4"]),
        ("[1, 22]", ["2x1 matrix<si64>, dense, 16 B on the CPU", "     0", " 0   1", " 1  22"]),
        ('{"n": [1], "s": ["x"]}', ["1x2 frame", "       n  s", "    si64  str", " 0     1  x"]),
        ("x = 1\nif (x > 1) { y = 2; }\nelse { x = 5; y = 3; }\n:vars", ["x  si64 5"]),
        ("def g(a) { return 1; }\ndef f(a) {\n return g(a);\n}\nf(0)\ndef g(a) { return 2.5; }\nf(0)", ["1", "2.5"]),
        ('def h(a:f64) { return 1, 2; }\ndef h(a:str) { return a; }\nh(1.0)\nh("s")', ["1", "2", '"s"']),
        (
            "// Doubles.\ndef twice(a:si64) -> si64 { return 2 * a; }\n?twice",
            ["twice(a:si64) -> si64", "Doubles.", "(<input>:2)"],
        ),
        ('import "nn/layers/relu.dml" as "relu"\nsum(relu.forward([-1.0, 2.0]))', ["2.0"]),
        ('registerView("t", {"a": [1, 2]})\nnrow(sql("SELECT t.a FROM t WHERE t.a > 1;"))', ["1"]),
        ("$n + 1", ["3.5"]),
    ],
)
def test_what_entries_show(shows, text, lines):
    assert shows(text, *REPL, "n=2.5") == lines


def test_a_failed_entry_leaves_types_and_no_check_behind(typed):
    failing = "M = [0.5]; X = sqrt(fill(-1.0, 300, 300) * rand(300, 300, 1.0, 2.0, 1.0, 1)); y = [1][5, 5];"
    outcome = typed(f"M = [7, 9];\n{failing}\nsum(M / 2)", *REPL)
    assert outcome.err.count("error") == 1 and outcome.out == "7\n"


def test_an_edited_import_is_reloaded(dslc):
    session, library = api.Session(dialect="daphne"), Path("lib.daph")
    library.write_text("k = 3; def scaled(x) { return x * 2; }")
    session.run('import "lib.daph" as "l"; def f(x) { return l.scaled(x); }')
    assert session.run("f(l.k)") == 6
    library.write_text("k = 30; def scaled(x) { return x * 10; }")
    assert session.run("f(l.k)") == 30
    assert session.run('import "lib.daph" as "l"; f(l.k)') == 300


def test_types_and_overloads_are_saved(shows):
    Path("lib.daph").write_text("def one() { return 1; }")
    entries = ['import "lib.daph"', "M = [7, 9]", 'S = ["a", "b"]', "big = as.ui64(-1)"]
    entries += ["def h(a:si64) { return 1; } def h(a:str) { return 2; }", "def h(a:si64) { return 30; }"]
    shows("\n".join([*entries, ":save w"]), *REPL)
    lines = shows(':restore w\nsum(M / 2) + h(0) + h("") + lib.one()\nas.scalar(S[1, 0])\nbig', *REPL)
    assert lines[1:] == ["40", '"b"', str(2**64 - 1)]


def test_a_workspace_of_the_other_dialect_is_refused(typed, shows):
    shows(":save w", *REPL)
    assert "start with --dialect daphne" in typed(":restore w").err


def test_the_prompt_after_a_script(typed):
    Path("s.daph").write_text('def f(a) { b = a + 1; if (b > 9) stop("no"); return b; }\nM = [7, 9]; x = f($n);')
    assert typed("sum(M / 2) + f(x)", "run", "-i", "s.daph", "n=1")[:2] == (0, "10\n")
    assert typed("b + f(0)", "run", "--debug", "s.daph", "n=10").out.splitlines()[::2] == ["in f, at s.daph:1", "12"]


@pytest.mark.parametrize(
    "cells", [np.int8([[7]]), np.uint64([[2**64 - 1]]), np.array([[True]]), np.array([["a"]], "O")]
)
def test_arrays_keep_their_value_types(cells):
    given = cells.astype(str) if cells.dtype == object else cells.copy()
    result = api.run("Y = X; Y[0, 0] = X[0, 0];", {"X": given}, dialect="daphne")["Y"]
    assert result.dtype == cells.dtype and result == cells and not np.shares_memory(result, given)


def test_modules_builtins_frames_and_arguments_from_python(dslc):
    Path("lib.daph").write_text("def half(x) { return x / 2; }\ndef pair(a, b:str) { return b, a; }")
    library, session = api.source("lib.daph"), api.Session(dialect="daphne", args={"s": 'a "b" \\n'})
    assert (library.half(7), library.half(7.0), library.pair(1, b="x")) == (3, 3.5, ("x", 1))
    np.testing.assert_array_equal(library.half(np.array([7, 9])), np.array([[3], [4]]), strict=True)
    assert session.function("sum")(np.array([1, 2])) == 3 and session.run("$s") == 'a "b" \\n'
    assert session.source("nn/layers/relu.dml").forward(np.array([-1, 2])).tolist() == [[0], [2]]
    table = pd.DataFrame({"n": [1, 2], "s": ["x", "y"]})
    pd.testing.assert_frame_equal(session.run("F[0:1, ]", {"F": table}), table[:1])
    with pytest.raises(api.Error, match="no definition of pair takes"):
        library.pair(1, 2)


STATEMENTS = [
    "x = x * 3 / 2;",
    "x = as.f32(x);",
    "x = as.ui8(abs(x) % 200);",
    "M = M / 2 + x;",
    "M = M > 3;",
    "x = sum(M);",
]
STATEMENTS += ["M = as.si32(M);", "M[0, 0] = M[1, 0];", "for (i in 1:2) { k = i; M = M + M; }"]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(STATEMENTS), max_size=5))
def test_entries_one_by_one_give_what_a_whole_script_does(statements):
    statements = ["x = 7; M = [5, 8];", *statements]
    session = api.Session(dialect="daphne")
    for statement in statements:
        session.run(statement)
    for name, expected in api.run("\n".join(statements), dialect="daphne").items():
        np.testing.assert_array_equal(session[name], expected, strict=True)


def test_help_lists_every_overload(shows):
    lines = shows("// Any.\ndef f(a) { return 1; }\n// Text.\ndef f(a:str) { return 2; }\n?f", *REPL)
    assert lines == ["f(a)", "f(a:str)", "Any.", "Text."]


def test_a_matrix_of_text_shows_its_corners(shows):
    lines = shows('fill("ab", 100, 2)', *REPL)
    assert lines[0] == "100x2 matrix<str>, dense, on the CPU" and lines[-1].split() == ["99", "ab", "ab"]
