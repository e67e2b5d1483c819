import gc
import sys
import tracemalloc
from pathlib import Path

import pytest

from dslc.base.config import Config
from dslc.base.source import Source
from dslc.frontend.assembly import standard_program
from dslc.frontend.dml.loader import DmlLoader
from dslc.frontend.dml.statements import MAX_BLOCKS, MAX_LOOPS, MAX_PARENTHESES
from dslc.runtime.session import Session
from tests.running import Module


def many_variables(count, statement):
    names = [f"x{number}" for number in range(count)]
    return "".join(f"{name} = 1\n{statement.format(name)}\n" for name in names) + "y = " + " + ".join(names)


def nested_loops(depth):
    return "".join(f"s{n} = 0; for (i in 1:1) {{ s{n} = s{n} + 0.5;" for n in range(depth)) + "}" * depth


def cost(text):
    """The function calls and the peak memory of checking, compiling and running."""
    loader, calls = DmlLoader(), 0
    unit = loader.load_text(Source("test.dml", text))

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        standard_program(Session(Config()), loader, {}).run(unit)
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


@pytest.mark.parametrize("statement", ["if ({0} > 0) {0} = 2", "for (i in 1:2) {0} = {0} / 2"])
def test_compiling_is_linear_in_the_size_of_the_script(statement):
    cost(many_variables(1, statement))
    small, large = (cost(many_variables(count, statement)) for count in (50, 200))
    assert large[0] < 5 * small[0] and large[1] < 6 * small[1]


def chain_of_functions(count):
    functions = [f"f{n} = function(int n) return (int r) {{ r = f{n + 1}(n) }}\n" for n in range(count)]
    return "".join(functions) + f"f{count} = function(int n) return (int r) {{ r = n }}\nx = f0(1)"


def shift_register(count):
    start, shifts = "".join(f"x{n} = 0\n" for n in range(count)), "".join(f"x{n} = x{n + 1}\n" for n in range(count))
    return f"{start}x{count} = 0.5\nfor (i in 1:2) {{ {shifts} }}"


def strided_writes(count):
    writes = "".join(f"R[(i - 1) * {count} + {n}, 1] = i\n" for n in range(1, count + 1))
    return f"R = matrix(0, 2 * {count}, 1)\nparfor (i in 1:2) {{ {writes} }}"


@pytest.mark.parametrize("script", [chain_of_functions, shift_register, strided_writes])
def test_three_times_the_statements_take_three_times_the_work(thresholds, script):
    thresholds(dependency_pairs_tried=30)
    cost(script(1))
    assert cost(script(90))[0] < 3.5 * cost(script(30))[0]


def test_a_double_reaches_the_end_of_a_long_chain_of_ints(dslc):
    script = shift_register(20).replace("1:2", "1:20") + "print(x0 * 2)"
    assert dslc.prints(script) == ["1.0"]


def test_nested_ifdefs_need_none_of_their_arguments(dslc):
    assert dslc.prints("print(ifdef($a, ifdef($b, $c) + $d))", "a=1") == ["1"]
    assert dslc.prints("print(ifdef($a, ifdef($b, $c) + $d))", "b=2", "d=3") == ["5"]
    assert "$d was not given" in dslc.refuses("print(ifdef($a, ifdef($b, $c) + $d))", "b=2")
    assert "$d was not given" in dslc.script("print(0); print($d + ifdef($a, 1))").err


def test_a_script_full_of_mistakes_gets_suggestions_for_the_first(dslc):
    report = dslc.script("total = 1\n" + "".join(f"print(total{n})\n" for n in range(30)), command="check").err
    assert (report.count("undefined variable"), report.count("did you mean")) == (30, 20)


def test_an_error_deep_in_the_calls_lists_them(dslc):
    error = dslc.refuses(chain_of_functions(2).replace("r = n }", "r = m }"))
    assert [line.strip() for line in error.splitlines()[-3:]] == [
        "in f2, called at main.dml:2",
        "in f1, called at main.dml:1",
        "in f0, called at main.dml:4",
    ]


def test_loading_leaves_the_garbage_collector_as_it_was():
    gc.disable()
    try:
        Module("x = 1")
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_nested_loops_do_not_take_exponential_work():
    cost(nested_loops(1))
    assert cost(nested_loops(16))[0] < 10 * cost(nested_loops(8))[0]


def test_long_expressions(dslc):
    count = 1500
    left, right = "(" * count + "x" + " + 1)" * count, "(x * 1 - " * count + "x" + ")" * count
    assert dslc.prints(f"x = 1\nprint({left})\nprint({right})") == ["1501", "1"]


def test_a_long_chain_of_else_ifs_takes_only_the_first_true_arm(dslc):
    chain = " else ".join(f"if (n <= {limit}) {{ r = {limit}; n = 0 }}" for limit in range(1, 200))
    script = f"for (i in 1:201) {{ n = i; {chain} else r = -1; print(r) }}"
    assert dslc.prints(script) == [*map(str, range(1, 200)), "-1", "-1"]


@pytest.mark.parametrize(("header", "limit"), [("if (x > 0) {", MAX_BLOCKS), ("for (i in 1:1) {", MAX_LOOPS)])
def test_nesting_works_up_to_its_limit(dslc, header, limit):
    def script(depth):
        return "x = 1\n" + header * depth + "print(x)" + "}" * depth

    assert dslc.script(script(limit), command="check").status == 0
    assert dslc.prints(script(limit)) == ["1"]
    assert "nest too deeply" in dslc.refuses(script(limit + 1))


def test_parentheses_nest_up_to_their_limit(dslc):
    def script(depth):
        return f"x = {'(' * depth}1{')' * depth}\nprint(x)"

    assert dslc.prints(script(MAX_PARENTHESES)) == ["1"]
    assert "nest too deeply" in dslc.refuses(script(MAX_PARENTHESES + 1))


def test_recursion(dslc):
    function = "f = function(int n) return (int r) { if (n == 0) r = 0 else r = f(n - 1) + 1 }\n"
    assert dslc.prints(function + "print(f(5000))") == ["5000"]
    error = dslc.refuses(function + "print(f(-1))")
    assert "the recursion is too deep" in error and len(error.splitlines()) < 10


def test_exists_sees_a_variable_after_its_last_read(dslc):
    script = "X = matrix(1, 2, 2); s = sum(X); for (i in 1:2) { print(exists(X) + ' ' + exists(Y)); Y = t(seq(1, 2)) }"
    assert dslc.prints(script) == ["TRUE FALSE", "TRUE TRUE"]


def test_exists_keeps_no_matrix_alive():
    module = Module("f = function() { X = seq(1, 1e5) * 2; is_there = exists(X); now = time() }")
    module.call("f")
    assert "engine" not in vars(module.session)  # nothing was left to compute


def test_a_branch_on_a_pending_scalar_does_not_wait(thresholds):
    thresholds(small_cells=0)
    module = Module("""clipped = function(double limit) return (matrix[double] Y) {
      X = seq(3, 4); norm = sqrt(sum(X ^ 2)); scale = 1.0
      if (norm > limit & limit > 0) scale = limit / norm
      Y = X * scale
    }""")
    assert [module.call("clipped", limit)[0].ravel().tolist() for limit in (2.5, 9)] == [[1.5, 2], [3, 4]]
    assert module.session.tape.generation == 2


def test_pins_nest_and_reach_into_calls(dslc, monkeypatch):
    pins = [None]

    def pin(session, device):
        pins.append(device)
        return pins[-2]

    monkeypatch.setattr(Session, "pin", pin)
    dslc.prints("#@ cpu\nf = function() { print(1) }\n#@ GPU\n# why\nif (TRUE) { f() }\nprint(2)")
    assert pins == [None, "gpu", "cpu", "gpu", None]


def test_a_default_sees_only_parameters_that_have_a_value(dslc):
    function = "f = function(int a = {}, int b = a + 1, int c) return (int r) {{ r = b }}\nprint(f(c=5))"
    assert dslc.prints(function.format("c")) == ["6"]
    assert "undefined variable b" in dslc.refuses(function.format("b"))


def test_eval_in_a_module_finds_the_scripts_functions_and_then_its_own(dslc):
    def constant(name, value):
        return f"{name} = function(int n) return (int r) {{ r = {value} }}\n"

    caller = "call = function(string name) { print(as.scalar(eval(name, 0))) }"
    Path("lib.dml").write_text(constant("both", 1) + constant("own", 2) + caller)
    script = 'source("lib.dml") as lib\n' + constant("both", 3) + constant("mine", 4)
    script += "".join(f'lib::call("{name}")\n' for name in ("own", "both", "mine", "lib::both"))
    assert dslc.prints(script) == ["2.0", "3.0", "4.0", "1.0"]
    assert dslc.script(script, command="check").err.endswith("0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("f(1, 2)", "f takes 1 argument, but gets 2"),
        ("f(0)", "f did not assign its result r"),
        ('eval("f", 0)', "f did not assign its result r"),
        ("f(seq(1, 2) > 0)", "must be an integer scalar, but it is a 2x1 matrix"),
        ("f([1, 2])", "but it is sizes in brackets"),
        ('as.scalar(L["a"])', "its entries have no names"),
        ("as.scalar(L[1, 2])", "a list takes one index"),
    ],
)
def test_a_call_that_does_not_fit(dslc, call, complaint):
    function = "f = function(int n) return (int r) { if (n > 0) r = n }\nL = list(1)\n"
    assert complaint in dslc.refuses(f"{function}print({call})")


def test_a_sequence_ends_where_its_step_is_lost_in_rounding(dslc):
    assert dslc.prints("print(nrow(seq(1e16, 1e16, 0.1)))") == ["1"]
