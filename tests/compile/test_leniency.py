"""What SystemDS lets pass, beyond the cases in conformance/leniency."""

from pathlib import Path

import pytest

from dslc.base.source import Source
from dslc.frontend.dml.loader import DmlLoader
from dslc.ir.checker import Checker
from dslc.ir.inference import Inferences

RELAYS = """
    whole = function(double x) return (int r) { r = x }
    truth = function(double x) return (boolean r) { r = x }
    relay = function(boolean x = 7) return (string r) { r = x }
    X = matrix("1 2 3 4", rows=2, cols=2)
"""


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        ("whole(3) + ' ' + whole(-2.5) * 2 + ' ' + whole(NaN)", "3 -5.0 NaN"),
        ("truth(1) + ' ' + truth(2.5) + ' ' + (truth(2.5) & TRUE)", "TRUE 2.5 TRUE"),
        ("relay(0) + ' ' + relay(4) + ' ' + relay() + ' ' + relay('true')", "FALSE 4 7 TRUE"),
        ("as.scalar(eval('whole', 0.5))", "0.5"),
        ("sum(X * '2') + sum(X == ' 3')", "21.0"),
        ("'3' * 2 + ' ' + ('3' + 2) + ' ' + !'false'", "6.0 32 TRUE"),
        ("as.scalar(X['2', '1']) + whole('4')", "7.0"),
        ("sum(rand(rows='2', cols=1, min='0.5', max='.5'))", "1.0"),
        ("nrow(sample(2, 5, 'TRUE'))", "5"),
        ("sum(table(X[1, ], X[, 1], X[2, ])[, 3])", "4.0"),
        ("sum(colVars(matrix(0, rows=0, cols=2)))", "NaN"),
    ],
)
def test_a_value_is_taken_for_what_it_holds(dslc, expression, printed):
    assert dslc.prints(f"{RELAYS} print({expression})") == [printed]


def test_text_that_spells_nothing_is_refused(dslc):
    assert 'the string "2x"' in dslc.refuses('print(sum(matrix(1, 1, 1) * "2x"))')
    assert 'the string "yes"' in dslc.refuses('if ("yes") print(1)')


def test_a_kept_fraction_keeps_its_gradient(dslc):
    script = """half = function(matrix[double] W) return (int r) { r = sum(W) / 2 }
        loss = function(matrix[double] W) return (double r) { r = 4 * half(W) }
        [value, slope] = grad("loss", as.matrix(3)); print(value + " " + as.scalar(slope))"""
    assert dslc.prints(script) == ["6.0 2.0"]


def test_declared_types_stay_certain_where_the_bodies_bear_them_out():
    script = """fib = function(int n, boolean on) return (int r) { r = n; if (n > 1 & on) r = fib(n - 1, TRUE) + 1 }
        even = function(int n) return (int r) { r = 0; if (n > 0) r = odd(n - 1) }
        odd = function(int n) return (int r) { r = 0.5; if (n > 0) r = even(n - 1) }
        a = fib(5, TRUE); b = even(3)"""
    loader = DmlLoader()
    unit, checker = loader.load_text(Source("main.dml", script)), Checker(loader, {})
    assert checker.check(unit.main) == []
    inferences = Inferences(checker.bindings)
    assert inferences.of(unit.main).at_exit == {"a": int, "b": None}
    assert inferences.of(unit.routines["fib"]).at_exit["on"] is bool


def test_daphnedsl_gets_the_declared_type(dslc):
    Path("half.dml").write_text("half = function(int n) return (int r) { r = n / 2 }")
    Path("main.daph").write_text('import "half.dml" as "h"; print(h.half(5) * 2);')
    assert dslc.command("run", "main.daph").out == "4\n"


def test_an_ignored_argument_is_warned_of_once(dslc):
    script = "for (i in 1:2) print(sum(replace(target=matrix(1, 1, 1), pattern=1, replacement=2, patern=3)))"
    for command in ("run", "check"):
        outcome = dslc.script(script, command=command)
        assert outcome.status == 0
        assert outcome.err.count("main.dml:1:26: warning: replace has no parameter patern, so that") == 1
    assert "no parameter patern" in dslc.refuses("Y = replace(target=matrix(1, 1, 1), patern=1, replacement=2)")
    assert "no parameter sed" in dslc.refuses("Y = rand(rows=1, cols=1, sed=1)")


def test_only_a_written_out_name_renames_an_entry(dslc):
    script = """L = list(a=1, b=2, c=3); K = list(x=7)
        L[1] = K[1]; L["b"] = list(y=8); L[3] = list(z=9); v = ["p", "q"]
        print(as.scalar(L["a"]) + as.scalar(L["b"]) + as.scalar(L["z"]) + as.scalar(v[2]))"""
    assert dslc.prints(script) == ["24q"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_as_people_type_it(dslc, encoding):
    Path("x").write_text("a#b\n1#2\n")
    typed = "/* it's\n mine */ {format: csv, 'sep': '#', header: True, description: \"a // b\", rows: 1, # last\n}"
    Path("x.mtd").write_text(typed, encoding=encoding)
    assert dslc.prints('print(sum(read("x")))') == ["3.0"]


def test_a_library_replaces_builtins_but_for_core_ones_and_those_that_bundled_ones_call(dslc):
    Path("lib").mkdir()
    for name, body in {"img_rotate": "r = 10 + rmse()", "rmse": "r = 1", "img_transform_linearized": "r = 2"}.items():
        Path(f"lib/{name}.dml").write_text(f"m_{name} = function() return (double r) {{ {body} }}")
    script = """X = matrix(3, 1, 1)
        print(img_rotate() + " " + sum(rmse(X, X + 2)) + " " + sum(img_translate_linearized(X, 0, 0, 1, 1, 0, 1, 1)))"""
    assert dslc.prints(script, "--library", "lib") == ["11.0 2.0 3.0"]


@pytest.mark.parametrize("name", ["tensor", "sql"])
def test_what_is_not_supported_says_so(dslc, name):
    assert f"{name} is not supported" in dslc.refuses(f"x = {name}(data=1)")
