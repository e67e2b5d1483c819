"""What compiles, what is handed back to the interpreter, and when."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import dslc as package
from tests.running import Module

WHOLLY_NATIVE = {
    "entries of lists": """
        m = list(W=matrix(1, 2, 3), inner=list(count=0, total=0.5)); before = m
        for (i in 1:50) {
          m$W[1, 2] += as.scalar((colSums(m$W) - m$W)[2, 2]) / i ^ 2
          m$inner$count += 1
          m[[2]][["total"]] = m$inner$total + sum(m$W)
        }
        print(m$inner$count + " " + m$inner$total + " " + sum(before$W))""",
    "cells of a large matrix": """
        D = matrix(0, 300, 200); before = D
        for (i in 2:300) for (j in 200:2) D[i, j] = max(as.scalar(D[i - 1, j]), as.scalar(D[i, j - 1])) + i %% j
        print(sum(D) + " " + sum(before))""",
    "while with ints": """
        n = 27; steps = 0
        while (n != 1) { if (n %% 2 == 0) n = n %/% 2 else n = 3 * n + 1; steps += 1 }
        print(steps + " " + n)""",
    "a stride that varies": """
        P = matrix(1, 100, 1)
        for (i in 2:20) if (as.scalar(P[i]) == 1) for (j in seq(i * i, 100, i)) P[j] = 0
        print(sum(P) + " " + j)""",
    "kinds that depend on the path": """
        best = 0; other = 0
        for (i in 1:9) { s = 0; for (j in seq(1, i - 5, 1)) s = s + 0.5; if (i == 2) other = s; best = max(best, s) }
        print(best + " " + other)""",
    "signs of quotients": """
        for (i in -1:-1) { a = i %/% 2; b = i %/% 2.0; c = i * 7 %% -3; d = i / 0; e = (i * 8) ^ (1 / 3); f = 1 / b }
        print(a + " " + b + " " + c + " " + d + " " + e + " " + f)""",
    "sizes from variables": """
        X = matrix(seq(1, 200), 40, 5); size = 8; total = matrix(0, 1, 5)
        for (i in 1:5) total = total + colMeans(X[(i - 1) * size + 1:i * size,] * seq(1, size) + matrix(i, size, 5))
        print(toString(total))""",
    "swapped and transposed matrices": """
        A = matrix(seq(1, 9), 3, 3); B = A * 2; kept = A
        for (i in 1:5) { old = A; A = t(B); B = old; B[1, 2] = i }
        print(toString(cbind(A, B, kept)))""",
    "a function that writes into a large argument": """
        mark = function(matrix[double] M, int i, string mode) return (matrix[double] M) {
          if (mode == "row") M[i,] = M[i,] + i else M[i, i] = -1
        }
        X = matrix(1, 300, 200); kept = X; mode = "row"
        for (i in 1:9) { X = mark(X, i, mode); X = mark(X, i + 0.5, "cell") }
        print(sum(X) + " " + sum(kept))""",
    "layers": """
        source("nn/layers/affine.dml") as affine
        source("nn/layers/softmax.dml") as softmax
        X = rand(rows=90, cols=21, seed=1); [W, b] = affine::init(21, 19, 2); hits = 0
        for (i in 1:10) {
          x = X[i * 9 - 8:i * 9,]
          p = softmax::forward(affine::forward(x, W, b))
          [dx, dW, db] = affine::backward(softmax::backward(p, x %*% W), x, W, b)
          W = W - dW; b = b - db; hits += sum(rowIndexMax(p)) + sd(dx) + trace(t(W) %*% W)
        }
        print(sum(W ^ 2) + " " + hits)""",
    "blocks whose size varies": """
        A = rand(rows=21, cols=21, seed=1); A = A %*% t(A) + diag(matrix(9, 21, 1)); L = matrix(0, 21, 21); U = A; m = 0
        for (i in 1:21) {
          for (j in 1:i) {
            s = 0
            if (j > 1) s = sum(L[i, 1:j - 1] * L[j, 1:j - 1])
            if (i == j) L[i, j] = sqrt(A[i, i] - s) else L[i, j] = (A[i, j] - s) / L[j, j]
          }
          if (i < 21) U[i + 1:21, i:21] = U[i + 1:21, i:21] - U[i + 1:21, i] %*% U[i, i:21] / U[i, i]
          m += mean(t(A[1:i, i:21])) + ncol(A[, 1:i]) + sum(colMeans(A[1:i,]) %*% A[, 1:i] %*% L[1:i, 2:3])
        }
        print(round(max(abs(L %*% t(L) - A))) + " " + sum(diag(U)) + " " + m)""",
    "lists": """
        descend = function(list[unknown] model, list[unknown] options) return (list[unknown] model) {
          W = as.matrix(model["W"])
          if (as.scalar(options["mode"]) == "plain") W = W - as.double(options["rate"]) * W
          model = list(W=W, old=as.matrix(model[1]), steps=as.scalar(model[length(model)]) + 1)
        }
        W = matrix(seq(1, 4), 2, 2); model = list(W=W, old=W, steps=0); options = list(rate=0.5, mode="plain")
        for (i in 1:4) { model = descend(model, options); W[1, 1] = i; if (i == 2) model[1] = W + diag(W[, 1]) }
        print(model); print(W)""",
    "lists with some names": """
        for (i in 1:3) { L = list(a=i, 2.5, b=seq(1, 2) * i); second = as.scalar(L[2]) + as.scalar(L["a"]) }
        print(L); print(second)""",
    "a condition whose kind depends on the path": """
        hits = 0; test = FALSE
        for (i in 1:9) {
          if (test) hits += i
          if (i %% 3 == 0) test = 0.0 else if (i %% 3 == 1) test = i else test = TRUE
        }
        print(hits)""",
    "steps that are left out, and casts of cells": """
        X = matrix("1.5 0 -2.5", 3, 1); s = 0
        for (i in 1:3) for (j in seq(i, 2)) s = s * 3 + j + as.integer(X[i]) + as.logical(list(X[i]))
        print(s)""",
    "products whose left operand is a transpose": """
        A = matrix(seq(1, 30), 10, 3); v = seq(1, 10)
        for (i in 1:2) { w = t(A) %*% v; v = t(t(w) %*% t(A)) / 1024; C = rowcumsum(A * i) }
        print(toString(cbind(v, C)))""",
    "NaN in reductions": """
        X = matrix("1 NaN 3 4 5 Inf", 2, 3)
        for (i in 1:2) R = cbind(rowMaxs(X), rowMins(X), rowIndexMax(X), rowSums(replace(X, NaN, i)), t(colMins(t(X))))
        print(toString(R))""",
}

FAULTS = {
    "row 5 is outside a 4x3 matrix": "s = s + as.scalar(X[i, 1])",
    "column range 3:4 is outside": "X[1, i:i + 1] = matrix(i, 1, 2)",
    "the sizes do not match: 1x3 and 1x2": "s = s + sum(X[1, 1:i] * X[2, 1:i - i %/% 3])",
    "cannot write a 2x1 matrix into a 3x1 block": "X[1:i, 1] = X[1:i - i %/% 3, 2]",
    "range 4:3 is backwards": "s = s + sum(X[1, i:3])",
    "integer overflow": "n = n * 1000000",
    "cannot be used as an integer": "n = as.integer(1 / (4 - i))",
    "cannot multiply 4x3 by 4x3": "if (i == 4) X = X %*% X",
    "never has no value here": "if (i == 9) never = 1; if (i == 4) s = never",
    "assertion failed": "assert(i < 4)",
    "in pick, called at main.dml:2": "s = s + outer_call(X, i)",
    "never ends": "for (j in seq(1, 3, 4 - i)) s = s + j",
}


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", WHOLLY_NATIVE)
def test_a_loop_runs_natively_from_start_to_end(loops, name, precision):
    loops.agree_natively(WHOLLY_NATIVE[name], "--precision", precision)


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_native_code_gives_the_interpreters_error(loops, message):
    outcome = loops.agree(f"""pick = function(matrix[double] M, int i) return (double v) {{ v = as.scalar(M[i, 2]) }}
        outer_call = function(matrix[double] M, int i) return (double v) {{ for (k in 1:i) v = pick(M, k) }}
        run = function(matrix[double] X) return (double s) {{
          s = 0; n = 1
          for (i in 1:9) {{
            {FAULTS[message]}
          }}
          s = s + n + sum(X)
        }}
        print(run(matrix(1, 4, 3)))""")
    assert message in outcome.err
    assert "in run, called at main.dml:10" in outcome.err
    assert loops.runs


@pytest.mark.parametrize("other", ["table(seq(1, 2), seq(1, 2), 2000, 2000)", "matrix(1, 3000, 2000)"])
def test_ifelse_gives_a_matrix_if_either_side_is_one_that_native_code_cannot_read(loops, other):
    script = f"M = {other}\nfor (i in 1:3) R = ifelse(i > 1, 2, M)\nprint(sum(R) / length(M))"
    assert loops.agree(script).out == "2.0\n"


@pytest.mark.parametrize("growth", ["for (i in 1:20000) L = list(i, L)", "for (i in 1:60) L = list(L, L)"])
def test_lists_that_are_nested_without_end_are_left_to_the_interpreter(loops, growth):
    assert loops.agree(f"L = list(); s = 0\n{growth}\nfor (i in 1:9) s += length(L)\nprint(s)").out == "18\n"


def test_arguments_of_the_script_are_constants(loops):
    script = "s = 0\nfor (i in 1:4) s = s + i * $k + ifdef($absent, 100)\nprint(s)"
    assert loops.agree_natively(script, "k=3").out == "430\n"


@pytest.mark.parametrize(
    "statement",
    [
        "for (j in seq(0, 1, 0.25)) s = s + j * i",
        "s = s + bitwAnd(i * 1.0, 6)",
        "if (i == 3) test = 'TRUE' else test = i; if (i < 9) s = s + 1; if (test) s = s * 2",
        "part = X[1:i, ]; s = s + length(part) + var(part) + nrow(diag(part[, 1]))",
        "s = s + sum(sin(matrix(i, 50, 50)))",
        "s = s + plus(i)",
        "if (i > 1) X = cbind(X, X[, 1]); s = s + ncol(X)",
    ],
)
def test_what_native_code_cannot_do_is_left_to_the_interpreter(loops, statement):
    loops.agree(f"""plus = function(int k, double by = sqrt(4)) return (double r) {{ r = k + by }}
        X = matrix(seq(1, 12), 6, 2); s = 0
        for (i in 1:6) {{ {statement} }}
        print(s)""")


def test_the_interpreter_takes_only_the_turns_that_need_it(loops):
    outcome = loops.agree("""
        X = matrix(seq(1, 100), 50, 2); s = 0
        for (i in 1:7) {
          last = min(nrow(X), i * 8)
          s = s + sum(X[i * 8 - 7:last,])
          if (i == 3) print("so far " + s)
        }
        print(s)""")
    assert outcome.out.splitlines() == ["so far 1176.0", "5050.0"]
    assert loops.runs == [False, True]


def test_a_loop_goes_on_at_the_right_turn_when_a_shape_changes_for_good(loops):
    script = "X = matrix(1, 1, 1)\nfor (i in 30:1) { if (i %% 3 == 0) X = rbind(X, table(1, 1) * i); X[1, 1] += i }"
    assert loops.agree(script + "\nprint(sum(X))").out == "631.0\n"
    assert loops.runs


def test_recorded_work_sees_the_cells_from_before_the_loop(loops):
    script = "X = matrix(1, 300, 200); X[1, 1] = 2; Y = X * 2; s = sum(X); for (i in 1:3) X[i, 1] = 0"
    assert loops.agree_natively(script + "\nprint(sum(Y) - 2 * s)").out == "0.0\n"


def test_a_version_for_one_size_does_not_run_for_another(loops):
    outcome = loops.agree("""
        windows = function(matrix[double] X, int size) return (double s) {
          s = 0
          for (i in 1:4) s = s + sum(X[i:i + size - 1,])
        }
        X = seq(1, 9)
        print(windows(X, 2) + " " + windows(X, 3) + " " + windows(X, 5) + " " + windows(cbind(X, X), 2))""")
    assert outcome.out == "24.0 42.0 90.0 48.0\n"
    assert loops.runs == [True] * 4


def test_recursion_through_a_native_loop_goes_as_deep_as_any(loops):
    outcome = loops.agree("""
        down = function(int n) return (int depth) {
          depth = 0
          for (i in 1:2) if (i == 2 & n > 0) depth = down(n - 1) + 1
        }
        print(down(9000))""")
    assert outcome.out == "9000\n"
    assert loops.runs


def test_a_loop_compiles_once_its_large_table_of_zeros_fills_up(watched):
    script = "D = matrix(0, 4200, 4200); for (i in 1:9) for (j in 1:4200) D[i, j] = i + j %% 2; print(sum(D))"
    assert watched.dslc.prints(script) == ["207900.0"]
    assert watched.runs


def test_only_a_loop_with_much_work_is_compiled(watched):
    script = "s = 0\nfor (i in 1:$n) s = s + i %% 3\nprint(s)"
    assert watched.agree(script, "n=3000").out == "3000\n"
    assert watched.runs == []
    assert watched.agree_natively(script, "n=300000").out == "300000\n"
    assert "main.dml:2: this loop is compiled whole" in watched.dslc.script(script, "--explain", "n=300000").err


def test_long_code_is_compiled_only_for_more_work(watched, thresholds):
    thresholds(hot_loop_work=100, quick_loop_lines=4)
    for header in ("for (turn in 1:$n)", "while (i < $n)"):
        script = f"i = 0; s = 0\n{header} {{ i += 1; s = s + i %% 3 }}\nprint(s)"
        assert watched.agree(script, "n=300").out == "300\n"
        assert watched.runs == []
        assert watched.agree_natively(script, "n=60000").out == "60000\n"


def test_code_that_is_left_on_every_turn_is_given_up(loops):
    assert loops.agree('for (i in 1:9000) if (i > 0) word = "a" + i\nprint(word)').out == "a9000\n"
    assert 0 < len(loops.runs) < 3000


def test_code_that_copies_a_large_matrix_in_vain_is_given_up(loops, thresholds):
    thresholds(copied_cells_per_work=1)
    outcome = loops.agree("""
        clip = function(matrix[double] M, int k) return (matrix[double] M) {
          for (j in 1:20) if (as.scalar(M[k, j]) > 2) M[k, j] = 2
        }
        X = matrix(1, 300, 200); X[300, 1] = 5
        for (k in 1:300) { word = "row " + k; X = clip(X, k) }
        print(word + " " + sum(X))""")
    assert outcome.out == "row 300 60001.0\n"
    assert 0 < len(loops.runs) < 30


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_ctrl_c_stops_a_native_loop(tmp_path):
    (tmp_path / "spin.dml").write_text('i = 0\nwhile (TRUE) { i += 1; if (i == 5000000) print("spinning") }')
    command = [sys.executable, "-u", "-m", "dslc", "run", tmp_path / "spin.dml"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(package.__file__).parent.parent, **pipes) as process:
        try:
            assert process.stdout.readline() == "spinning\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize("cells", ["1e200 1e-200", "1e200 0", "1e-200 1", "2 3"])
@pytest.mark.parametrize("product", ["prod(X)", "sum(colProds(X))", "sum(rowProds(X))"])
def test_a_product_overflows_only_if_its_true_value_does(loops, cells, product):
    loops.agree(f'X = matrix(1, 20, 1) %*% matrix("{cells}", 1, 2)\nfor (i in 1:3) p = {product} + i\nprint(p)')


def test_another_thread_runs_while_a_loop_does(loops):
    """The loop ends only when the other thread, which needs the GIL, has written to its input."""
    flag = np.zeros((1, 1))
    text = "f = function(matrix[double] F) return (int n) { n = 0; while (as.scalar(F[1, 1]) == 0 & n < 2e10) n += 1 }"
    module = Module(text)

    def raise_flag():
        while not loops.runs:
            time.sleep(0.001)
        time.sleep(0.05)
        flag[0, 0] = 1

    other = threading.Thread(target=raise_flag, daemon=True)
    other.start()
    (turns,) = module.call("f", flag)
    assert loops.runs == [True]
    assert turns < 2e10


def test_large_remainders_and_equal_values_stay_exact(loops):
    script = """
        rests = 0.0; quotients = 0.0; spreads = 0.0; cells = 0.0
        for (i in 1:300) {
          x = 2 ^ 54 + 4 * i
          rests = rests + x %% 7 + 5 %% (i / 0)
          quotients = quotients + (x %/% 3 - 6004799503160661)
          cells = cells + sum((matrix(x, 1, 19) + 4 * t(seq(0, 18))) %% 7)
          spreads = spreads + sd(matrix(0.7 * i, 7, 3)) + sum(colVars(matrix(0.7 * i, 7, 3)))
        }
        print(rests); print(quotients); print(cells); print(spreads == 0)"""
    xs = [2**54 + 4 * i for i in range(1, 301)]
    rests, quotients = sum(x % 7 + 5 for x in xs), sum(x // 3 - 2**54 // 3 for x in xs)
    cells = sum((x + 4 * k) % 7 for x in xs for k in range(19))
    assert loops.agree_natively(script).out.split() == [f"{rests}.0", f"{quotients}.0", f"{cells}.0", "TRUE"]


def test_a_declared_kind_changes_no_number_in_a_compiled_loop(loops):
    functions = """whole = function(double x) return (int r) { r = x }
        relay = function(boolean x) return (double r) { r = x }
        """
    loop = "s = 0; t = 0.0; for (i in 0:9) {{ s = s + whole(i / {0}); t = t + relay(i %% {1}) }}\nprint(s + ' ' + t)"
    assert loops.agree_natively(functions + loop.format(1, 2)).out == "45 5.0\n"
    assert loops.agree(functions + loop.format(2, 3)).out == "22.5 9.0\n"
