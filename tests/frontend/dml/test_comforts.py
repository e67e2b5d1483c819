"""&&, ||, ifdef in an expression, and columns by name."""

from itertools import product

import pytest

NOISY = 'noisy = function(boolean value) return (boolean same) { print("asked"); same = value }\n'
FRAME = """F = as.frame(matrix("1 2 3 4 5 6", 2, 3), list("age", "height", "weight"))\n"""


@pytest.mark.parametrize("flags", [[], ["--eager"]])
def test_short_circuits_follow_pythons(dslc, flags):
    cases = list(product([True, False], repeat=3))
    forms = {"{} && {} || {}": "{} and {} or {}", "{} || {} && !{}": "{} or {} and not {}"}
    for dml, python in forms.items():
        lines = [f"print({dml.format(*(f'noisy({str(each).upper()})' for each in case))})" for case in cases]
        expected = []
        for case in cases:
            scope = {"noisy": lambda value, log=expected: log.append("asked") or value}
            expected.append(str(eval(python.format(*(f"noisy({each})" for each in case)), scope)).upper())
        assert dslc.prints(NOISY + "\n".join(lines), *flags) == expected


def test_the_right_side_may_be_one_that_would_fail(dslc):
    script = "X = seq(1, 3); i = 1; while (i <= nrow(X) && as.scalar(X[i]) > 0) i += 1\nprint(i); print(exists(y) && y)"
    assert dslc.prints(script) == ["4", "FALSE"]


def test_numbers_and_pending_sums_give_booleans(dslc):
    script = "X = matrix(1, 300, 300); x = 2; x = x && sum(X * 2) > 1; print(x); print(0 || 0.5); print(1 + (1 && 0))"
    assert dslc.prints(script) == ["TRUE", "TRUE", "1.0"]


def test_a_chain_may_be_long_and_stand_in_a_default(dslc):
    chain = " && ".join(["n > 0"] * 500)
    assert dslc.prints(f"f = function(int n, boolean b = {chain}) {{ print(b) }}\nf(1); f(0)") == ["TRUE", "FALSE"]


def test_a_side_must_be_a_scalar(dslc):
    error = dslc.refuses("X = seq(1, 3); x = TRUE && X > 1")
    assert "1:28: error: each side of && must be a scalar, but this is a 3x1 matrix" in error
    assert "& works cell by cell" in error
    assert "each side of || must be a boolean or number" in dslc.refuses('x = "yes" || TRUE')


def test_ifdef_stands_anywhere(dslc):
    assert dslc.prints('print(ifdef($a, 1) + ifdef($b, ifdef($c, 10)) * 2 + "")', "c=3") == ["7"]


def test_columns_go_by_name(dslc):
    script = """
    print(sum(as.matrix(F[, "height"])))
    name = "weight"; print(as.scalar(F[2, name]))
    print(sum(as.matrix(F[1, "height":name])) + sum(as.matrix(F[1, 1:"height"])))
    F[, "age"] = matrix(9, 2, 1); F[1, "weight"] = 0
    print(sum(as.matrix(F)))"""
    assert dslc.prints(FRAME + script) == ["7.0", "6.0", "8.0", "31.0"]
    assert "0 errors, 0 warnings" in dslc.script(FRAME + script, command="check").err


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ('F[, "hieght"]', "did you mean height?"),
        ('F[, "x"]', "it has age, height, weight"),
        ('F["age"]', 'after a comma: [, "age"]'),
        ('F[, "weight":"age"]', "backwards"),
        ('X[, "age"]', "only the columns of a frame have names"),
    ],
)
def test_names_that_pick_nothing(dslc, expression, message):
    assert message in dslc.refuses(f"{FRAME}X = as.matrix(F); print({expression})")
