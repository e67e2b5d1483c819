"""Queries, against what Python makes of the same rows."""

import math
import operator
import os
import signal
import threading
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from dslc.frames.sql.engine import connect, execute
from dslc.frames.sql.syntax import parse
from dslc.frames.sql.translation import translate
from dslc.library.daphne.storage import column_types, frame_of

ODD = "x\"; DROP TABLE t0; --'"
VIEWS = {
    "t": frame_of(
        [
            np.array([7, -17, 7, 2**62 + 1]),
            np.array([0.5, math.nan, 2, -1], "f4"),
            np.array(["b", ODD, "", "B"], object),
            np.array([200, 100, 0, 1], "u1"),
        ],
        ["k", "x", "s", "old.u"],
    ),
    "odd": frame_of([np.array([1]), np.array([2]), np.array([True])], ["a", "A", ODD]),
}


def statement_for(text, views=VIEWS):
    schemas = {name: dict(zip(view.names, column_types(view), strict=True)) for name, view in views.items()}
    return translate(parse(text), schemas)


def run(text, views=VIEWS):
    """The labels with their types, and the rows."""
    statement = statement_for(text, views)
    columns = execute(statement, [views[source.view] for source in parse(text).sources], None)
    assert [column.dtype for column in columns] == [each.dtype for each in statement.types]
    heading = " ".join(f"{label}:{each}" for label, each in zip(statement.labels, statement.types, strict=True))
    return heading, [
        tuple("nan" if cell != cell else cell for cell in row)
        for row in zip(*(column.tolist() for column in columns), strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "heading", "rows"),
    [
        ("SELECT t.k / 5, k - -1 AS n FROM t WHERE k < 7;", "t.k/5:si64 n:si64", [(-3, -16)]),
        (
            "select k * x, x * 2.0, k > 1.5, -u from t where s = 'b'",
            "k*x:f32 x*2.0:f64 k>1.5:f64 -u:si64",
            [(3.5, 1, 1, -200)],
        ),
        ("SELECT k FROM t WHERE k > 4611686018427387904", "k:si64", [(2**62 + 1,)]),
        ("SELECT u FROM t WHERE x > 0 OR x = x AND k <> 7", "u:ui8", [(200,), (0,), (1,)]),
        (
            "SELECT x <> x, x >= 0, x / 0 FROM t WHERE k < 7 OR u = 1",
            "x<>x:f32 x>=0:f32 x/0:f32",
            [(1, 0, "nan"), (0, 0, -math.inf)],
        ),
        ("SELECT u FROM t WHERE u BETWEEN 100 AND 1", "u:ui8", [(100,), (1,)]),
        ("SELECT s + \"!\\n\" AS s FROM t WHERE s < 'a' ORDER BY s DESC", "s:str", [("B!\n",), ("!\n",)]),
        ("SELECT u FROM t ORDER BY k DESC", "u:ui8", [(1,), (200,), (0,), (100,)]),
        ("SELECT DISTINCT k < 8 FROM t", "k<8:si64", [(0,), (1,)]),
        ("SELECT DISTINCT k FROM t WHERE k < 8 ORDER BY 1 DESC", "k:si64", [(7,), (-17,)]),
        (
            "SELECT *, Count(*), max(s) FROM t GROUP BY k HAVING avg(u) > 1",
            "t.k:si64 Count(*):si64 max(s):str",
            [(-17, 1, ODD), (7, 2, "b")],
        ),
        (
            "SELECT min(x), max(x), sum(x), min(u) FROM t",
            "min(x):f32 max(x):f32 sum(x):f32 min(u):ui8",
            [("nan", "nan", "nan", 0)],
        ),
        (
            "SELECT min(x) AS a, sum(k) AS b, avg(k) AS c, max(u) AS d FROM t WHERE 0",
            "a:f32 b:si64 c:f64 d:ui8",
            [(math.inf, 0, "nan", 0)],
        ),
        ("SELECT min(x) FROM t WHERE k = 7", "min(x):f32", [(0.5,)]),
        (
            "SELECT a.u, b.u FROM t a INNER JOIN t AS b ON b.k = a.k AND a.u != b.u",
            "a.u:ui8 b.u:ui8",
            [(200, 0), (0, 200)],
        ),
        ("SELECT odd.* FROM odd WHERE a < A", f"odd.a:si64 odd.A:si64 odd.{ODD}:bool", [(1, 2, True)]),
        ("SELECT s, 'a' FROM t WHERE k = 0", "s:str 'a':str", []),
    ],
)
def test_examples(text, heading, rows):
    assert run(text) == (heading, rows)


TESTS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">=": operator.ge}
tables = st.lists(st.tuples(st.integers(-2, 2), st.sampled_from([0.0, 1.0, 1.5, math.nan])), max_size=6)


@settings(max_examples=20)
@given(tables, tables, st.sampled_from(list(TESTS)), st.integers(0, 1), st.integers(0, 1))
def test_joins_keep_the_order_of_their_sides_and_groups_are_sorted(left, right, test, i, j):
    def view(rows):
        return frame_of([np.array([k for k, _ in rows], int), np.array([x for _, x in rows]), np.arange(len(rows))])

    views, join = {"l": view(left), "r": view(right)}, f"FROM l JOIN r ON l.col_{i} {test} r.col_{j}"
    pairs = [(a, b) for a, b in product(range(len(left)), range(len(right))) if TESTS[test](left[a][i], right[b][j])]
    assert run(f"SELECT l.col_2, r.col_2 {join}", views)[1] == pairs
    sums = [(k, sum(b for a, b in pairs if left[a][0] == k)) for k in sorted({left[a][0] for a, _ in pairs})]
    assert run(f"SELECT l.col_0, sum(r.col_2) {join} GROUP BY l.col_0", views)[1] == sums


def test_ctrl_c_ends_a_query_that_would_take_days():
    views = {"n": frame_of([np.arange(100_000)], ["k"])}
    assert run("SELECT max(k) FROM n", views)[1] == [(99_999,)]  # and so the signal meets no import
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run("SELECT count(*) FROM n a, n b, n c WHERE a.k * b.k + c.k <> b.k * c.k", views)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_no_text_of_the_script_reaches_the_statement():
    text = "SELECT odd.*, k AS secret FROM odd, t WHERE s = '" + ODD.replace("'", "\\'") + "'"
    assert run(text)[1] == [(1, 2, True, -17)]
    assert not any(word in statement_for(text).text for word in ("DROP", "odd", "secret"))


@pytest.mark.parametrize(
    "command", ["FROM 'rows.csv'", "COPY (SELECT 1) TO 'out.csv'", "SET enable_external_access=true"]
)
def test_the_database_reaches_no_files(command, dslc):
    Path("rows.csv").write_text("a\n1\n")
    with connect(1) as connection, pytest.raises(duckdb.Error, match=r"disabled|locked|Cannot change"):
        connection.execute(command)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DROP TABLE t", "needs SELECT at the start, but it has DROP"),
        ("SELECT k FROM t; SELECT 1", "needs to end after"),
        ("SELECT * FROM 'rows.csv'", "needs the name of a view"),
        ("SELECT read_text('rows.csv') FROM t", "no function read_text"),
        ("SELECT k FROM t LEFT JOIN odd ON k = a", "no outer joins"),
        ("SELECT k FROM t LIMIT 3", "index the result"),
        ("SELECT k FROM t WHERE s = 'a", "never closed"),
        ("SELECT k FROM t WHERE", "needs a value after `SELECT k FROM t WHERE`, but it ends"),
        ("SELECT k FROM od", "did you mean odd?"),
        ("SELECT t.K FROM t", "did you mean k?"),
        ("SELECT v.k FROM t", "FROM has no v"),
        ("SELECT k FROM t, t", "give one an alias"),
        ("SELECT k FROM t a, t b", "write a.k or b.k"),
        ("SELECT k, k FROM t", 'labelled "k"'),
        ("SELECT k, sum(x) FROM t", "k must be in GROUP BY"),
        ("SELECT k FROM t WHERE sum(k) > 1", "HAVING filters groups"),
        ("SELECT sum(s) FROM t", "needs numbers"),
        ("SELECT s * s FROM t", "* needs numbers"),
        ("SELECT k FROM t WHERE s", "this one is a string"),
        ("SELECT * + 1 FROM t", "only by itself"),
        ("SELECT *, sum(k) FROM t", "stands for no column"),
        ("SELECT k FROM t ORDER BY 2", "from 1 to 1"),
        ("SELECT k FROM t WHERE k = '7'", "a string on one side"),
        ("SELECT DISTINCT k FROM t ORDER BY x", "only what is selected"),
        ("SELECT sum(k / u) FROM t", "divided by zero"),
        ("SELECT k * 4 FROM t", "does not fit its type"),
        ("SELECT sum(u) FROM t", "does not fit its type"),
        ("SELECT 99999999999999999999 FROM t", "does not fit 64 bits"),
        pytest.param("SELECT " + "(" * 999, "nested too deeply", id="deep"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ScriptError) as caught:
        run(text)
    assert message in f"{caught.value.message}; {caught.value.hint}"
