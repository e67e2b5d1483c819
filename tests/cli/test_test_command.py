"""dslc test, and assertClose."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from tests.running import Module

SUITE = """\
twice = function(matrix[double] X) return (matrix[double] Y) {
  Y = 2 * X
  assertClose(Y, X + X)
  assertClose(sum(Y), 12)
}
test_good = function() {
  print("quiet")
  Y = twice(seq(1, 3))
}
test_bad = function() {
  print("loud")
  Y = twice(seq(1, 4))
}
test_last = function(int n = 2) { assert(n == 2) }
stop("the top level does not run")
"""


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_a_failure_shows_its_output_line_and_stack_and_the_rest_still_run(dslc):
    write("suite.dml", SUITE)
    status, out, _ = dslc.command("test", "suite.dml")
    lines = [line.strip() for line in out.splitlines()]
    assert status == 1
    assert lines[:3] == ["ok    suite.dml::test_good", "FAIL  suite.dml::test_bad", "loud"]
    assert lines[3].startswith("suite.dml:4:3: error: assertClose failed: got 20.0, expected 12.0 (off by 8;")
    assert lines[-3:] == ["in twice, called at suite.dml:12", "ok    suite.dml::test_last", "2 passed, 1 failed"]


def test_tests_can_be_chosen_and_cut_short(dslc):
    write("suite.dml", SUITE)
    assert dslc.command("test", "suite.dml", "-sk", "good")[:2] == (
        0,
        "ok    suite.dml::test_good\n      quiet\n1 passed\n",
    )
    assert dslc.command("test", "suite.dml", "-x").out.endswith("1 passed, 1 failed\n")
    assert 'no test matches "absent"' in dslc.command("test", "suite.dml", "-k", "absent").err


def test_folders_are_searched_and_a_file_that_does_not_parse_fails_alone(dslc):
    for name in ("a/test_one.dml", "b/two_test.dml", "b/helper.dml", ".hidden/test_three.dml"):
        write(name, 'test_it = function() { assertClose(read("n.csv"), 7) }')
        write(Path(name).parent / "n.csv", "7\n")
    write("a/test_broken.dml", "test_it = function( {")
    status, out, _ = dslc.command("test", ".", "a")
    assert status == 1
    assert [line for line in out.splitlines() if not line.startswith(" ")] == [
        "FAIL  a/test_broken.dml",
        "ok    a/test_one.dml::test_it",
        "ok    b/two_test.dml::test_it",
        "2 passed, 1 failed",
    ]


def test_finding_no_tests_is_a_failure(dslc):
    status, _, err = dslc.command("test")
    assert status == 1 and "no tests found" in err


def test_each_test_starts_from_the_same_seed(dslc):
    write("t.dml", "".join(f"test_{name} = function() {{ print(sum(rand(rows=2, cols=2))) }}\n" for name in "ab"))
    first, other = (dslc.command("test", "t.dml", "-s", *flags).out.splitlines() for flags in ([], ["--seed", 5]))
    assert first[1] == first[3] != other[1]


def test_a_faulty_test_does_not_spoil_the_next(dslc):
    write("t.dml", "test_a = function() { f(1) }\ntest_b = function(int n) { }\ntest_c = function() { }")
    out = dslc.command("test", "t.dml").out
    assert "unknown function f" in out and "n needs one" in out and out.endswith("1 passed, 2 failed\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "0.1 + 0.2, 0.3",
        "matrix(1e-10, 2, 3), 0",
        "1.05, 1, rtol=0.1",
        "list(NaN, Inf, list('a', TRUE)), list(NaN, Inf, list('a', 1))",
        "matrix(0, 0, 2), matrix(1, 0, 2)",
    ],
)
def test_close_values_pass(dslc, arguments):
    assert dslc.prints(f"assertClose({arguments})") == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("matrix('1 2 3 9', 2, 2), matrix('1 2.5 3 4', 2, 2)", "2 of 4 cells are off; at the worst, [2, 2], got 9.0"),
        ("matrix('9 NaN', 1, 2), 0", "[1, 2], got NaN, expected 0.0"),
        ("seq(1, 2), t(seq(1, 2))", "got a 2x1 matrix, expected a 1x2 matrix"),
        ("1, matrix(1, 2, 2)", "got the scalar 1, expected a 2x2 matrix"),
        ("Inf, -Inf", "got Infinity, expected -Infinity"),
        ("list(1, list(2, 3)), list(1, list(2, 4)), message='weights'", "weights: in entry [2][2], got 3.0"),
        ("list(1), list(1, 2)", "got a list of 1, expected a list of 2"),
        ("'a', 'b'", 'got the string "a", expected the string "b"'),
        ("1, 1, rtol=-1", "must be 0 or more"),
        ("as.frame(seq(1, 2)), 1", "cannot compare a 2x1 frame"),
    ],
)
def test_other_values_fail(dslc, arguments, said):
    assert said in dslc.refuses(f"assertClose({arguments})")


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1), st.floats(1e-6, 1), st.sampled_from([-1.1, -0.9, 0.9, 1.1]))
def test_the_bound_is_atol_plus_rtol_times_the_expected_value(expected, rtol, atol, reach):
    actual = np.array([[expected, expected + reach * (atol + rtol * abs(expected))]])
    if abs(reach) < 1:
        Module().call("assertClose", actual, expected, rtol, atol)
    else:
        with pytest.raises(ScriptError, match="1 of 2 cells"):
            Module().call("assertClose", actual, expected, rtol, atol)
