"""What `dslc check` finds, and leaves alone, when it walks a script without data."""

from pathlib import Path

import pytest

from dslc.dry_run.walker import Walker

START = """f = function(int a) return (matrix[double] M) { M = matrix(0, a, 1) }
X = matrix(1, 2, 3); n = as.integer(time()); """

FOUND = {
    "if (X) print(1)": "a condition must be a scalar",
    "g = function() return (matrix[double] M) { M = 1 }": "result M must be a matrix",
    'Y = eval("f", list(a=4)) + X': "4x1 and 2x3",
    'Y = eval("f", append(list(a=2), list(a=4))) + X': "4x1 and 2x3",
    "Y = as.matrix(n) %*% X": "1x1",
    "Y = table(X, X * n, 4, 5) + X": "4x5 and 2x3",
    "if (n > 0) Y = f(4) else stop('no'); Z = Y + X": "4x1 and 2x3",
    "Y = f(4); if (n > 0) Z = 1; Z = Y + X": "4x1 and 2x3",
}
FINE = [
    "if (n > 0) stop('one') else stop('other'); Y = X %*% X",
    "if (n > 0) X = t(X); Y = X %*% f(2)",
    "for (i in 1:5) { if (n > i) break }; Y = X %*% f(i)",
    "for (i in 1:9000000000000000000) { X = X + 1 }",
    'L = list(); for (i in 1:n) L = append(L, i); Y = eval("f", L)',
    "L = list(n); Y = X %*% f(as.scalar(L[1]))",
]


@pytest.mark.parametrize("script", FOUND)
def test_a_fault_is_found(dslc, script):
    assert FOUND[script] in dslc.script(START + script, command="check").err


@pytest.mark.parametrize("script", FINE)
def test_what_may_run_passes(dslc, script):
    assert dslc.script(START + script, command="check").err.endswith("0 errors, 0 warnings\n")


def test_a_function_that_only_eval_reaches_is_checked(dslc):
    report = dslc.script('g = function() { print(absent) }\neval("g")', command="check").err
    assert report.count("undefined variable absent") == 1


def test_eval_finds_a_function_beside_one_that_is_in_use(dslc):
    Path("lib.dml").write_text("used = function() { }\nbeside = function() { print(1) }")
    script = 'source("lib.dml") as lib; lib::used(); eval("beside")'
    assert dslc.prints(script) == ["1"]
    assert dslc.script(script, command="check").err.endswith("0 errors, 0 warnings\n")


def test_a_list_that_doubles_is_not_followed_to_the_end(dslc, thresholds):
    thresholds(dry_max_entries_copied=1000)
    assert dslc.script("L = list(1); for (i in 1:60) L = list(L, L); print(length(L))", command="check").status == 0


@pytest.mark.parametrize(
    "loop", ["for (i in 1:900) X = X * 2 + i", "for (i in 1:900) for (j in 1:900) s = i * j"], ids=["unsized", "scalar"]
)
def test_check_does_not_follow_a_loop_that_teaches_it_nothing(dslc, monkeypatch, loop):
    assignments, assign = [], Walker._assign
    monkeypatch.setattr(Walker, "_assign", lambda *arguments: assignments.append(assign(*arguments)))
    assert dslc.script(f"X = rand(rows=$n, cols=2); {loop}", command="check").status == 0
    assert len(assignments) < (20 if "X" in loop else 9000)
