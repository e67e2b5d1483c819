"""Sizes that `check` and `explain` follow through named axes and vector indices."""

import re

import pytest

# X is 6x12, U is ?x12, V is 6x?, k is an unknown number, and picks has 4 cells.
GIVEN = """X = rand(rows=6, cols=12)
U = removeEmpty(target=X, margin="rows")
V = removeEmpty(target=X, margin="cols")
k = nrow(U)
picks = sample(6, 4)
"""
CASES = {
    'rearrange(X, "b (t d) -> (b t) d", d=4)': "18x4",
    'rearrange(U, "b (t d) -> (b t) d", d=4)': "?x4",
    'rearrange(U, "b (t d) -> t (b d)", d=4)': "3x?",
    'rearrange(X, "b (t d) -> (d t) b", d=k)': "12x6",
    'rearrange(V, "b (t d) -> (b d) t", d=4)': "24x?",
    'reduce(X, "n (c p) -> c 1", "mean", c=3)': "3x1",
    'reduce(U, "n (c 2) -> 1 c", "max")': "1x6",
    'repeat(X, "n c -> n (c p)", p=2)': "6x24",
    'repeat(X, "n c -> n (c p)", p=k)': "6x?",
    'repeat(U, "n c -> n (c 3)")': "?x36",
    'einsum("(b t) d, (b s) d -> (b t) s", X, X, b=2)': "6x3",
    'einsum("(b t) d, (b s) d -> (b t) s", U, X, b=2)': "?x3",
    'einsum("(b t) d, (b s) d -> (b t) s", X, X, b=k)': "6x?",
    'einsum("ij,ik->jk", U, X)': "12x12",
    'einsum("ij,ik->ij", U, X)': "6x12",
    'einsum("ij,j->j", V, colSums(X))': "12x1",
    'matrix(einsum("ij,ij->", U, U), 2, 3)': "2x3",
    "X[picks, ]": "4x12",
    "X[, picks]": "6x4",
    "X[seq(1, 3), picks]": "3x4",
    "U[picks, ]": "4x12",
    "V[picks, ]": "4x?",
    "X[U[, 1], 2:3]": "?x2",
    "X[k, ]": "1x12",
    "X[read($positions), ]": "?x12",
}


def warnings(dslc, text):
    outcome = dslc.script(GIVEN + text, command="check")
    assert outcome.status == 0, outcome.err
    return re.findall(r"warning: (.*)", outcome.err)


@pytest.mark.parametrize(("call", "size"), CASES.items())
def test_check_knows_each_size_that_follows_from_the_script(dslc, call, size):
    script = f"Y = {call}\nA = matrix(0, nrow(Y), 1); a = A[1000, 1]\nB = matrix(0, 1, ncol(Y)); b = B[1, 1000]"
    rows, cols = size.split("x")
    wanted = [f"row 1000 is outside a {rows}x1 matrix"] * (rows != "?")
    wanted += [f"column 1000 is outside a 1x{cols} matrix"] * (cols != "?")
    assert warnings(dslc, script) == wanted


@pytest.mark.parametrize("target", ["X", "U"])
def test_a_write_by_a_vector_keeps_the_size(dslc, target):
    script = f"{target}[picks, ] = matrix(1, 4, 12)\nB = matrix(0, 1, ncol({target})); b = B[1, 1000]"
    assert warnings(dslc, script) == ["column 1000 is outside a 1x12 matrix"]


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ('rearrange(U, "b (t d) -> (b t) d", d=5)', "a size of 12 cannot be split by d=5"),
        ('reduce(U, "n c", "sum")', "there is no ->"),
        ('einsum("ij,jk->ik", U, X)', "a size of 6 is not j=12"),
    ],
)
def test_the_sizes_that_are_known_are_checked(dslc, call, problem):
    (warning,) = warnings(dslc, f"Y = {call}")
    assert warning.endswith(problem)


def test_explain_plans_the_work_after_axes_and_picks_of_unknown_size(dslc):
    script = """X = rand(rows=600, cols=600)
    U = removeEmpty(target=X, margin="rows")
    A = reduce(U, "n (c p) -> c p", "sum", p=2)
    B = U[sample(600, 200), ]
    print(sum(rearrange(B, "n (c p) -> (n p) c", p=2) %*% A))"""
    plans = dslc.script(script, command="explain").out
    assert re.search(r"matmul.*400x2\b|400x2\b.*matmul", plans), plans
