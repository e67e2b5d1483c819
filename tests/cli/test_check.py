import re
from pathlib import Path

import pytest

from dslc.base import resources
from dslc.library.dml import all_builtins
from dslc.values.unknown import Unknown


def findings(dslc, text, *options):
    """Each error and warning as "LINE severity: message"."""
    outcome = dslc.script(text, *options, command="check")
    found = [" ".join(each) for each in re.findall(r"^\S+:(\d+):\d+: (.*)", outcome.err, re.M)]
    assert outcome.out == ""
    assert outcome.status == int(any(" error: " in each for each in found))
    return found


def test_all_errors_are_reported_in_order_even_in_functions_that_nobody_calls(dslc):
    script = """unused = function(int n) return (int r) {
      r = m + 1
    }
    x = summ(1)
    y = unused(1, 2)
    print($rate)"""
    assert findings(dslc, script) == [
        "2 error: undefined variable m",
        "4 error: unknown function summ",
        "5 error: unused takes 1 argument, but gets 2",
    ]


def test_several_syntax_errors_are_reported(dslc):
    script = "x = 1 + * 2\nif (x > 0) {\n  y = (x +)\nz = 2\n}\nprint(x,)\n"
    assert [each.split()[0] for each in findings(dslc, script)] == ["1", "3", "6"]


def test_a_fault_that_two_files_share_is_reported_once(dslc):
    Path("lib.dml").write_text("f = function() { print(1 +) }")
    for name in "ab":
        Path(f"{name}.dml").write_text('source("lib.dml") as lib\nlib::f()')
    outcome = dslc.command("check", "a.dml", "b.dml")
    assert outcome.status == 1
    assert outcome.err.endswith("checked 2 files: 1 error, 0 warnings\n")


def test_library_supplies_builtins(dslc):
    Path("lib").mkdir()
    Path("lib/twice.dml").write_text("m_twice = function(int n) return (int r) { r = 2 * n }")
    assert findings(dslc, "print(twice(2))") == ["1 error: unknown function twice"]
    assert findings(dslc, "print(twice(2))", "--library", "lib") == []


def test_nothing_runs(dslc):
    script = 'X = rand(rows=1e6, cols=1e6)\nprint(sum(X %*% X))\nwrite(X, "out")\nwhile (TRUE) X = X + 1'
    assert findings(dslc, script) == []
    assert [file.name for file in Path().iterdir()] == ["main.dml"]


@pytest.mark.parametrize(
    "script",
    [
        "if (sum(X) > 0) Y = X else Y = X %*% X",
        "if (sum(X) > 0) Y = X + 1 else Y = X * $scale; Y = Y %*% Y",
        "for (i in 1:$turns) X = X * i; Y = X %*% X",
        "while (sum(X) > 1) X = X / sum(X); Y = X %*% X",
        "n = 0; for (i in 1:3) n = n + 1; Y = matrix(1, 2, n) %*% X",
        "L = list(); for (i in 1:50) L = append(L, X); Y = as.matrix(L[50]) %*% X",
        "Y = solve(X %*% t(X), X) %*% X",
        "Y = X[as.scalar(X[1, 1]):2, ]; Y = matrix(1, 2, ncol(Y)) %*% X",
        'f = function(matrix[double] A) return (matrix[double] B) { B = A }; Y = eval("f", X) %*% X',
        "f = function(double v) return (matrix[double] B) { B = matrix(v, 2, 3) %*% matrix(v, 2, 3) }",
    ],
)
def test_sizes_are_followed_without_data(dslc, script):
    expected = ["2 warning: cannot multiply 2x3 by 2x3: 3 columns meet 2 rows"]
    assert findings(dslc, "X = rand(rows=2, cols=3)\n" + script) == expected


@pytest.mark.parametrize(
    "script",
    [
        "if (sum(X) > 0) Y = t(X) else Y = matrix(1, 5, 2); Z = Y %*% X",
        "for (i in 1:5000) X = rbind(X, X[1, ]); Y = X[4000, ]",
        "n = 0; while (sum(X) > n) n = n + 1; Y = matrix(1, 2, n) %*% t(X)",
        "n = 2; for (i in 1:100) { X = X + 1; if (i == 70) n = 3 }; Y = matrix(1, 2, n) %*% t(X)",
        'Y = removeEmpty(target=X, margin="cols"); Z = Y %*% Y',
        'if (ncol(X) != 2) stop("not square"); Y = X %*% X',
        "f = function(double n) return (double r) { if (n < 1) r = 1 else r = f(n - 1) + f(n - 2) }; y = f(sum(X))",
        "Y = matrix($fill, $rows, 2) %*% X",
    ],
)
def test_what_depends_on_data_gives_no_warning(dslc, script):
    assert findings(dslc, "X = rand(rows=2, cols=3)\n" + script) == []


def test_a_warning_has_the_sizes_and_the_call_stack(dslc):
    script = "f = function(matrix[double] A) return (matrix[double] B) {\n  B = A + t(A)\n}\nY = f(matrix(1, 2, 3))"
    error = dslc.script(script, command="check").err
    assert "is 2x3" in error and "is 3x2" in error and "in f, called at main.dml:4" in error


def test_the_bundled_layers_are_clean(dslc):
    outcome = dslc.command("check", *sorted((resources.ROOT / "scripts/nn/layers").glob("*.dml")))
    assert outcome.err.endswith(": 0 errors, 0 warnings\n"), outcome.err


def test_every_size_rule_fits_the_parameters_of_its_builtin():
    rules = {name: (each.sizes, each.signature) for name, each in all_builtins().items() if each.sizes}
    assert len(rules) > 50
    for name, (rule, signature) in rules.items():
        result = rule(*[Unknown()] * len(signature.parameters))
        assert len(result if isinstance(result, tuple) else [result]) == len(signature.results), name


def test_an_unknown_entry_does_not_shift_the_others_of_a_flattened_list(dslc):
    script = """model = list(read($file), matrix(1, 2, 3), matrix(1, 4, 5))
        weights = flatten(model)
        print(sum(as.matrix(weights[2]) + matrix(1, 2, 3)))"""
    assert findings(dslc, script) == []
