"""Sizes that change in every turn: growing matrices and texts, and plans that take their sizes at run time."""

import re

import numpy as np
import pytest

from dslc.backends.cpu import growth
from dslc.hops.sizes import Ledger
from tests.programs import Program
from tests.running import Module

GROWING = {
    "rows": "H = rbind(H, x * i)",
    "several": "if (i %% 3 > 0) H = rbind(H, x, rbind(x, x + i))",
    "columns": "C = cbind(C, t(x) + i)",
    "read back": "H = rbind(H, H[nrow(H), ] + x); C = cbind(C, C[, ncol(C)] / 2 + ncol(H))",
    "kept": "H = rbind(H, x * i); if (i == 20) old = H; if (i == 30) L = list(H)",
    "written": "H = rbind(H, x); H[i, 2] = i; if (i == 20) old = H",
    "twice": "H = rbind(H, x); if (i == 20) { old = H; old = rbind(old, -x) }",
    "itself": "if (i < 5) H = rbind(H, H); if (i < 4) C = cbind(C, C + 1)",
    "turned": "H = rbind(H, x * i); if (i == 9) old = t(H); H[1, 1] = i",
    "called": "H = push(H, x * i); if (i == 20) old = H",
}


@pytest.mark.parametrize("body", GROWING.values(), ids=GROWING)
@pytest.mark.parametrize("path", ["interpreted", "compiled", "recorded", "planned", "device"])
def test_a_matrix_grows_as_in_the_eager_run(dslc, request, thresholds, body, path):
    thresholds(least_spare_cells=1)
    if path == "compiled":
        thresholds(hot_loop_work=0)
    elif path == "recorded":
        thresholds(small_cells=0)
    elif path != "interpreted":
        request.getfixturevalue("plan_everything" if path == "planned" else "stand_in")
    script = f"""
        push = function(matrix[double] M, matrix[double] row) return (matrix[double] M) {{ M = rbind(M, row) }}
        x = t(seq(1, 3)); H = x; C = t(x); old = H; L = list(H)
        for (i in 1:45) {{ {body} }}
        print(toString(H, rows=200) + toString(C) + toString(old) + toString(as.matrix(L[1])))"""
    assert dslc.prints(script, *["--force-gpu"] * (path == "device")) == dslc.prints(script, "--eager")


@pytest.mark.parametrize("width", [4, 40_000])
@pytest.mark.parametrize("step", ["H = rbind(H, x * i)", "C = cbind(C, t(x * i))", "H = rbind(H, x); H[i, 1] = 2"])
def test_growth_copies_each_cell_only_a_few_times(dslc, monkeypatch, step, width):
    copied, resized = [], growth.resized

    def counting(cells, *arguments):
        result = resized(cells, *arguments)
        copied.append(0 if result.base is cells.base else cells.size)
        return result

    monkeypatch.setattr(growth, "resized", counting)
    start = f"x = rand(rows=1, cols={width}); H = x; C = t(x)\n"
    assert dslc.prints(start + f"for (i in 1:200) {{ {step} }}\nprint(nrow(H) + ncol(C) + 0 * sum(H) * sum(C))") == [
        "202.0"
    ]
    assert len(copied) > 190
    assert sum(copied) < 4 * 200 * width


def test_a_growing_matrix_stays_in_its_compiled_loop(dslc):
    script = "H = matrix(0, 0, 2)\nfor (i in 1:100000) H = rbind(H, matrix(i, 1, 2))\nprint(sum(H) / nrow(H))"
    outcome = dslc.script(script, "--explain")
    assert outcome.out == "100001.0\n"
    assert outcome.err.count("compiled whole") == 1


def test_a_text_that_grows_in_place_leaves_its_copies_alone(dslc):
    script = """
        add = function(string text, int i) return (string text) { text = text + "<" + i + ">" }
        s = "a"; kept = list(); n = as.scalar(list(1))
        for (i in 1:3) {
          before = s
          s = s + i + ifelse(i > 2, 0.5, TRUE) + sum(matrix(1, 300, 300) * i)
          kept = append(kept, s)
          s = add(s, i); n = n + i
          print(before)
        }
        print(as.scalar(kept[1]) + " " + (s + s == s + "" + s) + " " + n)"""
    first, second = "a1TRUE90000.0", "<1>2TRUE180000.0<2>"
    assert dslc.prints(script) == ["a", first + "<1>", first + second, f"{first} TRUE 7"]
    assert "toString" in dslc.refuses('s = "a"\ns = s + matrix(1, 2, 2)\nprint(s)')


STEPS = [
    "s = s + sum(exp(X[1:n, ] %*% W[, 1:7]) / n)",
    "A = X[n:400, 2:n]; s = s + sum((A - colMeans(A)) ^ 2) + sum(rowVars(A))",
    'A = X[1:(2 * n), ]; s = s + sum(einsum("(b t) (h d), (b u) (h d) -> (b h t) u", A, A, b=2, h=4) ^ 2)',
    'A = X[1:n, ]; s = s + sum(reduce(A, "n (c p) -> c n", "max", c=4) * t(seq(1, n)))',
    "X[1:n, 1:n] = X[2:n + 1, 3:n + 2] / 2 + 0.1; s = s + sum(X)",
    "K = rbind(K, X[n, ]); for (h in 1:4) s = s + sum(tanh(X[1, h:h + 9] %*% t(K[, h:h + 9])))",
]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("path", ["plan_everything", "compile_everything", "stand_in"])
def test_sizes_that_change_in_every_turn_make_a_handful_of_plans(dslc, request, step, path):
    request.getfixturevalue(path)
    script = f"""
        X = rand(rows=400, cols=96, max=0.2, seed=1); W = t(X); K = X[1:3, ]; s = 0.0
        for (n in 1:60) {{ {step.replace("2:n]", "2:n + 1]")} }}
        print(s)"""
    outcome = dslc.script(script, "--stats", *["--force-gpu"] * (path == "stand_in"))
    assert float(outcome.out) == pytest.approx(float(dslc.prints(script, "--eager")[0]), rel=1e-10)
    assert int(re.search(r"plans made: (\d+)", outcome.err)[1]) <= 20


@pytest.mark.parametrize("seed", range(60))
def test_a_generated_program_at_one_size_after_another(plan_everything, seed):
    program = Program(seed)
    text = re.sub(rf", {program.rows}, {program.cols}\)", f", nrow(X), {program.cols})", program.text)
    text = re.sub(
        r"\[\d+, ",
        "[1, ",
        text.replace(f"{program.channels}, {program.pixels})", f"{program.channels},{program.pixels})"),
    )
    text = re.sub(r"(matrix\(colSums\(\w+\)), nrow\(X\)", rf"\1, {program.channels}", text)
    planned, eager, draw = Module(text), Module(text, eager=True), np.random.default_rng(seed)
    for rows in (5, 6, 7, 9, program.cols, 11, 1, 2, 70, 12):
        inputs = [*draw.normal(size=(2, rows, program.cols)), program.inputs[2]]
        for got, wanted in zip(planned.call("f", *inputs)[0], eager.call("f", *inputs)[0], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-7 * np.abs(wanted).max())


def test_a_ledger_holds_for_the_sizes_that_compare_alike():
    ledger = Ledger([10])
    (size,) = ledger.unknowns
    half = max(size * 3 // 2, 12)
    assert ledger.values_for([20])[half.number] == 30
    assert ledger.values_for([4]) is None
    assert len(range(size)) == 10
    assert ledger.values_for([20]) is None
