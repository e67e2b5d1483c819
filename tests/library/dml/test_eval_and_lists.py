from pathlib import Path


def test_a_list_of_one_is_appended_as_its_entry(dslc):
    script = """
        options = list(rate=0.5, epochs=3)
        kept = append(list(), options["epochs"])
        print(as.scalar(kept["epochs"]) + " " + length(as.list(kept[1])))"""
    assert dslc.prints(script) == ["3 1"]


def test_eval_list_names_the_results(dslc):
    script = """
        both = function(int n) return (int half, int twice) { half = n / 2; twice = 2 * n }
        results = evalList("both", 8)
        print(as.scalar(results["twice"]))"""
    assert dslc.prints(script) == ["16"]


def test_eval_in_a_module_finds_the_functions_and_prefixes_of_the_script(dslc):
    Path("apply.dml").write_text("to = function(string f, double x) return (double y) { y = as.scalar(eval(f, x)) }")
    Path("maths.dml").write_text("cube = function(double x) return (double y) { y = x ^ 3 }")
    script = """
        source("apply.dml") as apply
        source("maths.dml") as maths
        twice = function(double x) return (double y) { y = 2 * x }
        print(apply::to("twice", 4) + " " + apply::to("maths::cube", 2))"""
    assert dslc.prints(script) == ["8.0 8.0"]


def test_a_builtin_refuses_bad_arguments_at_the_call(dslc):
    error = dslc.refuses("X = rand(rows=3, cols=2)\nB = lm(X=X, y=X[1:2, 1])")
    assert error.startswith("main.dml:2:5: error:")
    assert "builtins" not in error


def test_a_list_keeps_the_order_of_named_and_unnamed_entries(dslc):
    script = """
        L = list(1, b=2, 3, d=4, 5)
        print(toString(t(as.matrix(L)), decimal=0) + as.scalar(L["d"]))
        digits = function(int a, int b, int c, int d, int e) { print("" + a + b + c + d + e) }
        eval("digits", L)"""
    assert dslc.prints(script) == ["1 2 3 4 5", "4", "12345"]
