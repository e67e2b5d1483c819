"""DaphneDSL with DML, with the commands, and on the compiled paths."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dslc.base import resources
from dslc.library.daphne import all_rules
from tests.frontend.daphne.support import matrices, outcome, prints, refuses
from tests.hot_loops.conftest import loops, watched  # noqa: F401

ROOT = Path(__file__).parents[3]


def test_a_dml_layer_gives_what_the_builtin_gives(dslc):
    script = """import "nn/layers/conv2d_builtin.dml" as "conv";
        X = rand(2, 18, 1, 9, 1, 1); W, b = conv.init(3, 2, 2, 2, 5);
        theirs, height = conv.forward(X, W, b + 1, 2, 3, 3, 2, 2, 1, 1, 0, 0);
        ours, h, w = conv2d(X, W, 2, 2, 3, 3, 2, 2, 1, 1, 0, 0, b + 1);
        print(theirs); print(ours); print([height]);"""
    theirs, ours, height = matrices(prints(dslc, script))
    np.testing.assert_array_equal(theirs, ours)
    assert height == 2


def test_dml_builtins_take_named_arguments_and_keep_their_own_meaning(dslc):
    Path("own.dml").write_text("spread = function(matrix[double] X) return (double v) { v = var(X) }")
    script = """import "own.dml"; X = [1, 2, 3](3, 1);
        print(own.spread(X) + " " + var(X));
        print(sum(dml.lmDS(X=X, y=X * 2, reg=0, verbose=false)));
        print(as.scalar<f64>(dml.sd(X)));
        print(sum(dml.max_pool([1, 5, 2, 3](1, 4), input_shape=[1, 1, 2, 2], pool_size=[2, 2])));"""
    assert prints(dslc, script) == ["1.000000 0.666667", "2", "1", "5"]
    assert "as.scalar<f64>" in refuses(dslc, "print(dml.sd([1, 2]) + 1);")
    assert "did you mean spread?" in refuses(dslc, 'import "own.dml"; own.spred(1);')
    assert "not the other way round" in dslc.refuses('source("main.daph") as other')


def test_dml_can_differentiate_a_function_of_the_script(dslc):
    script = 'def f(X) { return sum(X * X); } value, dX = dml.grad("f", [1.0, 2.0]); print(dX);'
    assert prints(dslc, script)[1:] == ["2", "4"]


def test_a_script_without_matrices_loads_no_numpy(dslc):
    Path("a.daph").write_text('print("hello " + (1 + 2));')
    code = "import sys, dslc.cli.main as cli; sys.exit(cli.run_command(['a.daph']) or 'numpy._core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"hello 3\n"


def test_daphnes_command_line(dslc):
    Path("a.daphne").write_text("print($s + typeOf($n) + $m);")
    assert dslc.command("--vec", "--args", 's="a,b",n=1u', "a.daphne", "m=-1_0").out == "a,buint64_t-10\n"
    assert "given twice" in dslc.command("a.daphne", "n=1", "n=2").err
    assert "its own quotes" in dslc.command("a.daphne", "s=text").err
    Path("b.txt").write_text("print(7 / 2);")
    assert dslc.command("run", "--dialect", "daphne", "b.txt").out == "3\n"


def test_check_finds_every_error_without_arguments(dslc):
    script = "a = nope;\nb = a + $n;\nprint(sqr(b));\ndef unused(x) {\n  return x + y;\n}\nc, d = eigen($m);"
    found = outcome(dslc, script, command="check")
    assert re.findall(r"daph:(\d+):\d+: error", found.err) == ["1", "3", "5"]
    sizes = outcome(dslc, "A = rand(500, 300, 0.0, 1.0, 1, -1);\nprint(sum(A @ A) + $n);", command="check")
    assert sizes.status == 0
    assert "main.daph:2:13: warning: cannot multiply 500x300 by 500x300" in sizes.err


@pytest.mark.parametrize(
    "script",
    [
        "def f(x) { return x + $n; } print(map([1, 2], f)); print(map($m, f));",
        "X = [1]; X[$i, 0] = [2]; for (i in 1:$n) print(X[i, ] + ($c ? 1 : 2) + as.f64($x) + [$y]);",
        "def f(X:matrix<f32>, n:si64) { return X * n; } print(f($X, $n));",
    ],
)
def test_check_finds_nothing_wrong_with_what_depends_on_an_argument(dslc, script):
    assert outcome(dslc, script, command="check").err == "checked 1 file: 0 errors, 0 warnings\n"


def test_check_gives_one_error_for_one_mistake(dslc):
    script = "def f() { return nope; }\nprint(f() + 1);\nfor (i in 1:2) { i = 1; print(i); }\ndef g(n) -> f64 { }"
    assert re.findall(r"daph:(\d+):\d+: error", outcome(dslc, script, command="check").err) == ["1", "3", "4"]


@pytest.mark.parametrize("case", sorted(ROOT.glob("tests/conformance/daphne/[!e]*.daph")), ids=lambda case: case.stem)
def test_check_finds_nothing_in_a_right_script(dslc, case):
    assert dslc.command("check", case).err == "checked 1 file: 0 errors, 0 warnings\n"


@pytest.mark.parametrize("name", ["kmeans", "linreg_cg"])
def test_a_benchmark_has_the_plans_of_its_dml_twin(dslc, name):
    def plans(suffix):
        printed = dslc.command("explain", ROOT / "benchmarks" / "workloads" / f"{name}.{suffix}").out
        return [line.split() for line in re.sub(r"\S+\.(dml|daph):\S+", "", printed).splitlines() if "rand" not in line]

    assert plans("daph") == plans("dml")
    assert len(plans("dml")) > 20


HOT = {
    "scalars": """s = 0; x = 0.0; y = 1.0f;
        for (i in 1:300) { s = (s * 31 + i / 3) % 1009; if (s > 500 && x < 40) x = x + sqrt(s) % 2.0; y = y * 1.01f; }
        print(s); print(x); print(y);""",
    "cells": """D = fill(0, 20, 20); W = rand(20, 20, 0.0, 9.0, 1, 1);
        for (i in 1:19) for (j in 1:nrow(D) - 1)
          D[i, j] = min(D[i - 1, j], D[i, j - 1]) + as.si64(W[i, j]) + [as.scalar(D[i - 1, j - 1]) > 3 ? 1 : 0];
        print(sum(D));""",
    "functions": """def step(v, k) { if (k % 2 == 0) return v * 0.5; return v + [1.0, k]; }
        v = [1.0, 2.0]; n = 0u;
        for (k in 10:1:-1) { v = step(v, k); n = n + as.scalar(idxMax(v, 1)); }
        print(v); print(n);""",
}


@pytest.mark.parametrize("name", HOT)
def test_a_hot_loop_runs_natively_from_start_to_end(dslc, loops, name):  # noqa: F811
    assert prints(dslc, HOT[name]) == prints(dslc, HOT[name], "--eager")
    assert loops.runs == [True]


@pytest.mark.parametrize(
    "body",
    [
        "n = n * 1000003 + 1;",
        "u = u * 1000003u + 7u;",
        "b = b + as.si8(50);",
        "M = M * 1000 + 1;",
        "x = sqrt(x) - 1.1;",
    ],
)
def test_a_hot_loop_hands_back_what_it_cannot_do(dslc, loops, body):  # noqa: F811
    script = f"""n = 1; u = 1u; b = as.si8(1); M = [1, 2]; x = 99.0;
        for (i in 1:20) {body}
        print(n); print(u); print(b); print(M); print(x);"""
    assert outcome(dslc, script) == outcome(dslc, script, "--eager")
    assert loops.runs


def test_f32_runs_on_the_device(dslc, gpu):
    script = "A = rand(9, 7, 1.0f, 2.0f, 1, 1); print(sqrt(A * A + 16777216.0f) % 3.0f); print(sum(t(A) @ A));"
    on_device = outcome(dslc, script, "--force-gpu", "--explain")
    assert on_device.out.splitlines() == prints(dslc, script, "--eager")
    assert re.findall(r"^  cpu +(\w+)", on_device.err, re.M) == ["twister_rand"]


def test_lenet_learns(dslc):
    Path("data").mkdir()
    for part, count in (("train", 64), ("test", 8)):
        name = f"data/mnist_{part}.csv.gz"
        np.savetxt(name, np.loadtxt(resources.EXAMPLES / name, delimiter=",", max_rows=count), "%d", ",")
    printed = dslc.command("run", "daphne_lenet.daph")
    assert printed.status == 0, printed.err
    losses = [float(each) for each in re.findall(r"loss ([\d.]+)", printed.out)]
    assert losses[-1] < 0.7 * losses[0]


def test_the_manual_lists_every_builtin_and_its_scripts_print_what_it_says(dslc):
    manual = (ROOT / "docs" / "daphnedsl.md").read_text(encoding="utf-8")
    named = set(re.findall(r"\w+", manual + (ROOT / "docs" / "daphne-data.md").read_text(encoding="utf-8")))
    assert [name for name in all_rules() if name.isidentifier() and name not in named] == []
    for script in re.findall(r"```c\n(.*?)```", manual, re.S):
        assert prints(dslc, script) == re.findall(r"// prints (.*)", script)
