"""What a user sees of bad patterns and bad vector indices."""

import pytest

from tests.pages import PAGES

_GIVEN = "X = matrix(seq(1, 24), 2, 12); Y = matrix(seq(1, 12), 4, 3); F = as.frame(Y)\n"
_SPLIT = "b (h d) -> (b h) d"
_MANY = " ".join(f"a{number}" for number in range(24))

# The function, the pattern, the other arguments, and the problem.
_BAD_PATTERNS = [
    ("rearrange", _SPLIT, "h=5", "the 12 columns of the 2x12 matrix cannot be split by h=5, to give axis d"),
    ("rearrange", _SPLIT, "h=0", "the 12 columns of the 2x12 matrix cannot be split by h=0, to give axis d"),
    ("rearrange", _SPLIT, "h=2, d=5", "the 12 columns of the 2x12 matrix do not match h=2 x d=5"),
    ("rearrange", _SPLIT, "", "the 12 columns of the 2x12 matrix do not settle the size of h and d"),
    ("rearrange", _SPLIT, "H=2", "there is no axis H"),
    (
        "rearrange",
        _SPLIT,
        "h=12 / 5",
        "the size of axis h must be a whole number of at least 0, but it is the scalar 2.4",
    ),
    ("rearrange", _SPLIT, "h=-1", "the size of axis h must be a whole number of at least 0, but it is the scalar -1"),
    ("rearrange", _SPLIT, "h=NaN", "the size of axis h must be a whole number"),
    ("rearrange", _SPLIT, 'h="2"', "the size of axis h must be a whole number"),
    ("rearrange", _SPLIT, "h=X", "the size of axis h must be a whole number of at least 0, but it is a 2x12 matrix"),
    ("rearrange", "1 b -> b 1", "", "the 2 rows of the 2x12 matrix do not match 1"),
    ("rearrange", "b (h d) -> b h d", "h=2", '"b h d" has 3 items, but a matrix has rows and columns'),
    ("rearrange", "a b => b a", "", "there is no ->"),
    ("rearrange", "a b ->", "", "nothing follows the arrow"),
    ("rearrange", "a b -> b a -> a b", "", '"->" is no name of an axis'),
    ("rearrange", "b ... -> ... b", "", '"..." is no name of an axis'),
    ("rearrange", "b (h, d) -> (b h) d", "h=2", '"," is no name of an axis'),
    ("rearrange", "b (2d h) -> (b h) 2d", "h=2", '"2d" is no name of an axis'),
    ("rearrange", "b (h d -> (b h) d", "h=2", "the parentheses do not pair up"),
    ("rearrange", "a a -> a a", "", 'axis a is twice in "a a"'),
    ("rearrange", "a b -> a 1", "", "axis b is missing from the result"),
    ("rearrange", "a (b 2) -> (a 2) b", "", "axis 2 is in two matrices, so it needs a name"),
    ("rearrange", f"b ({_MANY}) -> b ({_MANY})", "", "there are more than 24 axes"),
    ("reduce", "a b -> a c", '"sum", c=2', "axis c is only in the result"),
    ("reduce", "a (b 5) -> a b", '"max"', "the 12 columns of the 2x12 matrix cannot be split by 5, to give axis b"),
    ("repeat", "a b -> (a r) b", "", "the size of the new axis r is not known"),
    ("repeat", "a b -> (a r) b", "r=2^53", "the result would be 18014398509481984x12"),
    ("einsum", "i j, j k -> i k", "Y", "the 4 rows of the 4x3 matrix do not match j=12"),
    ("einsum", "i j, j k -> i k", "", "there are 2 operands, but the call has 1"),
    ("einsum", "i (j 2), k (j 2) -> i k", "X", "axis 2 is in two matrices, so it needs a name"),
]
_BAD_INDICES = [
    ('Z = Y[matrix("1 5", 2, 1), ]', "row 5 is outside a 4x3 matrix"),
    ('Z = Y[, matrix("1 -2", 1, 2)]', "column -2 is outside a 4x3 matrix"),
    ('Z = Y[matrix("1 NaN", 2, 1), ]', "row NaN is outside a 4x3 matrix"),
    ("Z = Y[Y[, 1] > 4, ]", "picks by a mask"),
    ("Z = Y[as.matrix(7), ]", "row 7 is outside a 4x3 matrix"),
    ("Z = Y[matrix(1, 2, 2), ]", "an index of rows must be a scalar or a vector, but it is a 2x2 matrix"),
    ("Z = F[seq(4, 5), ]", "row 5 is outside a 4x3 frame"),
    ("Z = Y; Z[seq(4, 5), ] = Y[1:2, ]", "row 5 is outside a 4x3 matrix"),
    ("Z = Y; Z[seq(1, 2), ] = Y[1, ]", "cannot write a 1x3 matrix into a 2x3 block of a 4x3 matrix"),
    ("Z = Y; Z[seq(1, 2), ] = F[1:2, ]", "as.matrix(...) converts it"),
]


def report_of(dslc, command, statement):
    outcome = dslc.script(f"{_GIVEN}{statement}\nprint(toString(Z))", command=command)
    assert command == "check" or outcome.status == 1
    assert "main.dml:2:" in outcome.out + outcome.err
    return outcome.out + outcome.err


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(("function", "pattern", "others", "problem"), _BAD_PATTERNS)
def test_an_error_quotes_the_pattern(dslc, command, function, pattern, others, problem):
    arguments = [f'"{pattern}"', "X"] if function == "einsum" else ["X", f'"{pattern}"']
    call = f"Z = {function}({', '.join(filter(None, [*arguments, others]))})"
    assert f'{function}: in "{pattern}": {problem}' in report_of(dslc, command, call)


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(("statement", "problem"), _BAD_INDICES)
def test_a_bad_vector_index_is_refused(dslc, command, statement, problem):
    assert problem in report_of(dslc, command, statement)


def test_a_size_may_be_computed(dslc):
    script = f'{_GIVEN}print(nrow(rearrange(X, "{_SPLIT}", h=sum(X) / 100)))'
    assert dslc.prints(script) == ["6"]
    assert "0 warnings" in "".join(dslc.script(script, command="check")[1:])


def test_equal_numbers_in_one_matrix_are_separate_axes(dslc):
    pooled = 'reduce(matrix(seq(1, 8), 1, 8), "n (h 2 w 2) -> n (h w)", "sum", h=1)'
    assert dslc.prints(f"print(toString({pooled}, decimal=0))")[0] == "14 22"


def test_the_manual_quotes_a_real_error(dslc):
    (quoted,) = [line[2:] for line in PAGES["axes.md"].read_text("utf-8").splitlines() if line.startswith("> ")]
    assert quoted in dslc.refuses(f'{_GIVEN}print(sum(rearrange(X, "b (heads d) -> (b heads) d", heads=5)))')
