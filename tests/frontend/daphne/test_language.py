"""Functions, scopes and imports, and the errors that the compiler gives."""

import json
from pathlib import Path

import pytest

from tests.frontend.daphne.support import outcome, prints, refuses


def test_a_template_is_specialised_and_the_first_overload_that_fits_wins(dslc):
    script = """def half(x) { return x / 2; }
        def kind(x:f64) { return "float"; }  def kind(x:matrix) { return "matrix"; }  def kind(x) { return "other"; }
        print(half(3)); print(half(3.0)); print(kind(1.0) + kind([1]) + kind(x=1));"""
    assert prints(dslc, script) == ["1", "1.5", "floatmatrixother"]


def test_returns_inside_branches_and_recursion(dslc):
    early = "".join(f"if (n == {each}) return {each * each};" for each in range(150))
    script = f"""def square(n) {{ {early} if (n > 200) {{ if (n > 300) return -2; print("large"); }} return -1; }}
        def fib(n:si64) -> si64 {{ if (n < 2) return n; return fib(n - 1) + fib(n - 2); }}
        def power(X:matrix, n) -> matrix {{ if (n == 1) return X; else return X * power(X, n - 1); }}
        def checked(n) -> si64 {{ if (n > 0) return n; else stop("no"); }}
        print(square(149)); print(square(250)); print(square(350)); print(fib(15)); print(sum(power([2], 5)));
        print(checked(4));"""
    assert prints(dslc, script) == ["22201", "large", "-1", "-2", "610", "32", "4"]


def test_a_size_gives_way_to_a_negative_integer(dslc):
    script = """def find(X) { if (sum(X)) return nrow(X); return -1; }
        P = idxMax([1, 2, 4, 3](2, 2), 0);
        for (i in 1:1) P[i, 0] = [find([0])];
        print(t(P)); print({"a": [1, 2]}[, 0:0]);"""
    assert prints(dslc, script)[1:] == ["1 -1", "Frame(2x0, [])", "", ""]


def test_long_sums_and_chains_of_branches(dslc):
    arms = " else ".join(f"if (n == {each}) r = {each};" for each in range(200))
    script = f"n = sum([170]); r = -1; {arms} print(r); print({' + '.join(['n'] * 1500)});"
    assert prints(dslc, script) == ["170", "255000"]


def test_a_constant_does_not_survive_a_loop_or_a_branch(dslc):
    script = """a = 1; b = 1; n = nrow([1]);
        for (i in 1:3) { print(a); a = a * 2; n = n + 1; }
        if (sum([1])) b = 5;
        do { b = b + 1; } while (b < 8);
        print(b + n);"""
    assert prints(dslc, script) == ["1", "2", "4", "12"]


def test_writes_do_not_reach_other_names(dslc):
    script = """def changed(X) { X[0, 0] = X[1, 0]; return X; }
        A = [1.0, 2.0]; A[1, 0] = [3.0]; B = as.f64(A); L = createList(A); C = changed(A); A[0, 0] = [9.0];
        rest, D = remove(L, 0);
        S = ["a", "b"]; S[0, 0] = ["c"]; T = S; S[1, 0] = ["d"];
        I = [1, 2]; I[0, 0] = [3]; F = as.f64(I); I[0, 0] = [9007199254740993];
        print(sum(A) + " " + sum(B) + " " + sum(C) + " " + sum(D) + " " + sum(F) + " " + sum(I)); print(t(T + S));"""
    assert prints(dslc, script)[::2] == ["12.000000 4.000000 6.000000 4.000000 5.000000 9007199254740995", "cc bd"]


def test_map_takes_the_type_of_its_function(dslc):
    script = 'def name(x) { return x > 1 ? "many" : "one"; } print(map([1, 2](1, 2), name));'
    assert prints(dslc, script) == ["DenseMatrix(1x2, std::string)", "one many"]


def test_a_frame_may_change_its_labels_in_a_loop(dslc):
    script = """F = {"a": [1], "b": [2.5]};
        for (i in 1:2) { print(as.scalar(F[, "a"])); F = {"b": [7], "a": [0.5]}; }"""
    assert prints(dslc, script) == ["1", "0.5"]


def test_a_file_that_is_named_only_in_the_run_keeps_its_value_type(dslc):
    script = """write([9007199254740993], "x1.csv");
        for (i in 1:1) { X = readMatrix("x" + i + ".csv"); print(X); print(as.si64(X) + 1); }"""
    assert prints(dslc, script)[1::2] == ["9007199254740993", "9007199254740994"]


def test_a_variable_may_get_its_value_type_from_such_a_file_in_one_branch(dslc):
    script = """write([7], "x.csv"); name = now() > 0 ? "x.csv" : "";
        def either(name, n) { if (n) return readMatrix(name); return [2.5f]; }
        X = [9007199254740993]; if (now() < 0) X = readMatrix(name);
        Y = readMatrix(name); Y[0, 0] = [3];
        print(X); print(Y / 2); print(either(name, 0)); print(either(name, 1));"""
    assert prints(dslc, script) == [
        *("DenseMatrix(1x1, int64_t)", "9007199254740993", "DenseMatrix(1x1, int64_t)", "1"),
        *("DenseMatrix(1x1, float)", "2.5", "DenseMatrix(1x1, int64_t)", "7"),
    ]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("x = 1\ny = 2;", 'expected ";", found "y"'),
        ("X = [1]; Y = X %*% X;", "the matrix product is @"),
        ("x = 1; x += 1;", "write x = x + ..."),
        ("if (!true) print(1);", "for not, write x == 0"),
        ("X = [1]; print(X[0]);", "an index needs its comma"),
        ("X = [1]; print(X[, [0]]);", "put a space"),
        ("print(.5);", "a digit before its point"),
        ("print(99999999999999999999);", "does not fit in si64"),
        (r'print("\q");', "unknown escape"),
        ("def f(x:double) {}", "did you mean f64?"),
        ("print(TRUE);", "write true"),
        ("print(rowSums([1]));", "write sum(X, 0)"),
        ("print(cholesky([1]));", "dml.cholesky"),
        ("print(f(1)); def f(x) { return x; }", "defined before"),
        ("x = 1; def f() { return x; } print(f());", "sees only its parameters"),
        ("def f(x:f64) {} f(3);", "arguments are not cast"),
        ("def f(n) { return f(n); } print(f(1));", "must declare the types of its results"),
        ("def f(n) { if (n) return 1; } print(f(1));", "may reach its end"),
        ("def f(n) { if (n) return 1; return 1.5; } print(f(1));", "elsewhere returns si64"),
        ("def f() { while (true) return 1; } f();", "inside a loop"),
        ("s = 0; for (i in 1:2) s = s + 0.5;", "s is si64 before this loop, but f64 after a turn"),
        ("x = 1; if (x) x = 2.0;", "x may be f64 or si64"),
        ("X = [1.0]; X[0, 0] = 2.0;", "write [x] for one cell"),
        ("X = [1.0]; X[0, 0] = [2];", "cast it with as.f64"),
        ("print([1, 2] + [1, 2](1, 2));", "outerAdd"),
        ("print([1, 2][2, ]);", "rows count from 0 to 1"),
        ("print(sum([1], 2));", "the axis must be 0 or 1"),
        ("print(1, err=true);", "newline cannot be left out"),
        ("for (i in 1:2:0.5) print(i);", "must not be 0"),
        ('print(as.f64(["x"]));', 'cannot cast "x" to f64'),
        ("def f(n) { if (n > 0) f(n - 1); return 1; } print(f(2));", "must declare the types of its results"),
        ("def f() -> f64, f64 { return 1.0; } f();", "has 2 results, but this returns 1"),
        ("def f(a, a) {}", "two parameters named a"),
        ("def f(a:frame) {}", "cannot declare the type frame"),
        ("def f() {} f::_f();", "takes no kernel hint"),
        ("sum::sum([1]);", "there is no kernel sum"),
        ("sum::_minAll([1]);", "belongs to another operation"),
        ("if (true) { def f() {} }", "only at the top level"),
        ("return 1;", "only inside a function"),
        ("X = [1]; print(X(0));", "index it with square brackets"),
        ("def f() {} x = f;", "f is a function"),
        ("lib.nothing(1);", 'as "lib"; gives such a prefix'),
        ("dml.choleski([1]);", "did you mean cholesky?"),
        ("print(true ? 1 : 2.0);", "must have one type"),
        ("print(as.f64<f32>(1));", "f64 is no data type"),
        ("print(newline=true, 1);", "an argument without a name follows"),
        ("if (true) { print(1) }\nprint(2);", '1:22: error: syntax error: expected ";", found "}"'),
        ("{ print(1) }", 'end a statement with ";"'),
        ('print("a);', "string is never closed"),
        ("/* a", "comment is never closed"),
        ("map([1]);", "takes a matrix and a function"),
        ("def twice(x) { return 2 * x; } map([1], twise);", "did you mean twice?"),
        ("def f(x) { return [x]; } map([1], f);", "must give one scalar, but it gives matrix<si64>"),
        ("X = [1, 2]; X[0:2, ] = [1, 2](1, 2);", "cannot write a 1x2 matrix into a 2x1 block"),
        ("X = [1, 2]; X[ [0], ] = [1];", "not a matrix of positions"),
        ('F = {"a": [1]}; F[0, 0] = [1];', "only a matrix can be written by index"),
        ("print($n);", "pass it with n=VALUE"),
        ("print(" + "-(" * 3000 + "1" + ")" * 3000 + ");", "nests too deeply"),
        ("for (i in 1:1) " * 30 + "print(1);", "blocks nest too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_error(dslc, script, words):
    assert words in refuses(dslc, script)


def test_an_error_in_a_template_names_the_call(dslc):
    error = refuses(dslc, 'def twice(x) {\n  return x * 2;\n}\nprint(twice("a"));')
    assert error.startswith("main.daph:2:12: error: * works on numbers, not on str")
    assert error.endswith("in twice, called at main.daph:4\n")


def test_a_prefix_names_one_import(dslc):
    Path("sub").mkdir()
    for name, text in {"a.daph": "x = 1;", "sub/a.daph": "x = 2; def f() {}", "bad.daph": "x = y;"}.items():
        Path(name).write_text(text)
    assert prints(dslc, 'import "a.daph"; import "sub/a.daph"; print(a.x + sub.a.x);') == ["3"]
    assert "prefix a is already in use" in refuses(dslc, 'import "a.daph"; import "sub/a.daph" as "a";')
    assert "prefix a is already in use" in refuses(dslc, 'import "a.daph"; import "nn/layers/relu.dml" as "a";')
    assert "imported twice" in refuses(dslc, 'import "a.daph"; import "a.daph" as "b";')
    assert "did you mean a.f?" in refuses(dslc, 'import "sub/a.daph"; f();')
    assert refuses(dslc, 'import "bad.daph";').endswith("imported at main.daph:1\n")


def test_imports_follow_the_paths_of_a_configuration(dslc):
    for name, text in {
        "lib/a.daph": "x = 1;",
        "pack/b.daph": "def f() { return 2; }",
        "c.daph": 'import "c.daph";',
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("user.json").write_text(json.dumps({"daphnedsl_import_paths": {"default_dirs": ["lib"], "tools": ["pack"]}}))
    assert prints(dslc, 'import "a.daph"; import "tools"; print(a.x + tools.b.f());', "--config", "user.json") == ["3"]
    assert "cannot find a.daph" in refuses(dslc, 'import "a.daph";')
    assert "imports itself" in refuses(dslc, 'import "c.daph";')
    Path("a.daph").write_text("")
    assert "ambiguous" in refuses(dslc, 'import "a.daph";', "--config", "user.json")
    Path("user.json").write_text('{"daphnedsl_import_paths": ["lib"]}')
    assert "lists of folders" in outcome(dslc, "", "--config", "user.json").err
