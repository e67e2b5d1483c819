from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

START = 'source("nn/layers/relu.dml") as relu; X = matrix(1, 2, 2); x = 1; L = list(a=1)\n'

MISTAKES = {
    "y = True": "did you mean TRUE?",
    "y = c(1, 2)": 'write matrix("1 2 3"',
    "y = 1:5": "write seq(from, to)",
    "y = X[:, 1]": "give both ends of a range",
    "y = L $a": "with no blank",
    "y = L$1": "L[[2]]",
    "y = X(1, 1)": "square brackets",
    "y = X @ X": "%*%",
    "y = X.T": "t(X)",
    "y = X'": "t(X)",
    "y = x % 2": "the remainder is %%",
    "y = x ** 2": "^",
    "y = x // why": "a comment starts with #",
    "y = x > 0 ? 1 : 2": "ifelse",
    "y = x − 2": "plain minus sign",
    "y = “a”": "straight quotes",
    "y = 1\u200b": "zero width space",
    "y = relu.forward(X)": "prefix::name",
    "y = forward(X)": "did you mean relu::forward?",
    "x -= 1": "write x = x - ...",
    "x++": "x = x + 1",
    "x": "print(...) shows a value",
    "my.name = 1": "letters, digits and _",
    "TRUE = 1": "TRUE cannot be assigned",
    "a, b = eigen(X)": "[a, b] = f(...)",
    "if x > 0 { }": "parentheses",
    "if (x = 1) { }": "use == to compare",
    "if (x<-1) { }": "write < -",
    "if (x > 0 and x < 2) { }": "&, | and !",
    "if (x > 0) { } elif (x < 0) { }": "write else if",
    "if (x > 0) {\n print(x)\n": 'this "{" is never closed',
    "while (TRUE) { next }": "write continue",
    "for (i = 1; i < 3; i++) { }": "for (i in 1:n)",
    "parfor (i in 1:2, chek=0) { }": "did you mean check?",
    "def f(n):": "name = function(",
    "f = function(float v) { }": "did you mean double?",
    "f = function(int n) return (int r) { return(n) }": "assign the results",
    "f = function() { g = function() { } }": "at the top level",
    'print("a" x)': "join text with +",
    'source("nn/layers/tanh.dml")': "as name",
    'source("nn/layers/tanh") as t': "did you mean tanh.dml?",
    "y = exists(X[1, 1])": "a variable, or its name in quotes",
    "[a, b] = exists(X)": "only a function call",
    "for (i in X) { }": "from:to or seq(from, to, step)",
    "f = function(array[double] v) { }": "unknown type array",
    "f = function(int n, int n) { }": "n is declared twice",
    "f = function() return (int r = 1) { }": "cannot have a default",
    "f[1] = function() { }": "a plain name",
    "f = function() { }; f = function() { }": "already defined, on line 2",
    "f = function() { }; y = f": "pass it in quotes",
    'f = externalFunction(int n) return (int r) implemented in (classname="F")': "write it in DML",
    "y = 9223372036854775808": "add .0",
    'source("nn/layers/tanh.dml") as relu': "already names",
    "y = rand(rows=1, rows=2)": "rows is given twice",
    "y = X %*% X  #@ gpu\nz = 1": "a line above a statement",
    "if (x > 0) { #@ gpu\n}": "a line above a statement",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_common_mistake_gets_its_fix(dslc, mistake):
    error = dslc.script(START + mistake, command="check").err
    assert "main.dml:2:" in error and MISTAKES[mistake] in error


def test_an_error_on_a_later_line_names_the_line_that_caused_it(dslc):
    assert 'the "(" on line 1 is still open' in dslc.refuses("x = sum(seq(1, 3)\ny = 2")
    assert "the string that starts on line 1" in dslc.refuses('print("one)\nprint("two")')


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_scripts_as_editors_save_them(dslc, line_end, mark):
    lines = ["#!/usr/bin/env dslc", "x =\u00a01 + # größe", "\t2", 'print("σ" + x)', "stop('end')"]
    Path("a b.dml").write_bytes((mark + line_end.join(lines)).encode())
    outcome = dslc.command("run", "a b.dml")
    assert outcome.out == "σ3\n" and outcome.err.startswith("a b.dml:5:1: error: end")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_refused(dslc, encoding):
    Path("a.dml").write_bytes('print("größe")'.encode(encoding))
    outcome = dslc.command("run", "a.dml")
    assert outcome.status == 1 and "save it as UTF-8" in outcome.err


def test_a_bracket_opens_targets_only_if_an_assignment_follows_it(dslc):
    script = """
        L = list(a=1); K = list(0, 0); S = diag(seq(1, 2))
        F = as.frame(S, list("]=", "b")); G = F[, "]="]
        x = S
        [K[1], L["a"]]  # the values and the vectors
          = eigen(x)
        print(ncol(G) + " " + sum(as.matrix(K[1])))"""
    assert dslc.prints(script) == ["1 3.0"]


def test_the_slips_that_systemds_lets_pass(dslc):
    assert dslc.prints("x = max(1, abs(-2););\nprint(x).\n") == ["2"]


SAMPLE_TEXT = """f = function ( int n = 2 , matrix [ double ] M ) return ( double r ) { r = n + sum ( M [ 1 : n , ] ) }
X = matrix ( 1 , 2 , 2 ) ; [ s ] = f ( M = X ) ; k = ifdef ( $k , 2 )
parfor ( i in 1 : k , check = 1 ) { if ( exists ( s ) & ! FALSE ) X [ i , 1 ] += i else print ( "no" ) }
while ( s > 0 ) s = s - 1"""
SAMPLE = SAMPLE_TEXT.split()


@settings(max_examples=100)
@given(st.integers(0, len(SAMPLE) - 1), st.integers(0, 2), st.lists(st.sampled_from(SAMPLE), max_size=2))
def test_a_damaged_script_gets_errors_with_places(dslc, start, removed, inserted):
    outcome = dslc.script(" ".join([*SAMPLE[:start], *inserted, *SAMPLE[start + removed :]]), command="check")
    assert outcome.status == 0 or outcome.err.startswith("main.dml:1:")
