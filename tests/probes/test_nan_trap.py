"""--trap-nan."""

import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base import resources

RESNET_STEP = """\
source("nn/networks/resnet.dml") as resnet
step = function(matrix[double] X, list[unknown] model, list[unknown] emas) return (matrix[double] scores) {
  [scores, emas, cache, moments] = resnet::resnet_forward(X, 16, 16, "basic", list(1, 1, 1, 1), model, "train", emas)
}
[model, emas] = resnet::init(3, "basic", list(1, 1, 1, 1), 1)
print(sum(step(rand(rows=4, cols=3*16*16, seed=1), model, emas)))
"""


def trapped(dslc, text, *flags):
    return dslc.refuses(text, "--trap-nan", *flags)


def test_a_log_of_zero_deep_in_a_resnet_is_named_although_its_fused_group_ends_finite(dslc):
    Path("nn/layers").mkdir(parents=True)
    relu = Path(shutil.copy(resources.ROOT / "scripts/nn/layers/relu.dml", "nn/layers"))
    relu.write_text(relu.read_text().replace("out = max(X, 0)", "out = exp(log(max(X, 0)))"))
    line = next(
        number for number, text in enumerate(relu.read_text().splitlines(), 1) if text.startswith("  out = exp(")
    )
    error = trapped(dslc, RESNET_STEP)
    assert re.match(rf"nn/layers/relu.dml:{line}:\d+: error: log makes -Inf in [\d,]+ of 4x\d+ cells", error)
    assert error.count("called at") == 3 and error.endswith("in step, called at main.dml:6\n")


def test_the_operands_are_summarised(dslc):
    error = trapped(dslc, 'A = matrix("1 2 0 4", 2, 2)\nB = matrix("5 0 0 -3", 2, 2)\nprint("before")\nC = A / B')
    assert error.startswith('main.dml:4:5: error: "/" makes NaN in 1 of 2x2 cells, first in row 2, column 1\n')
    assert "is 2x2, from -3 to 5, with 2 zeros; in that cell 0" in error
    assert "is 2x2, from 0 to 4, with 1 zero; in that cell 0" in error


@pytest.mark.parametrize(
    ("setup", "culprit", "said"),
    [
        ("x = 1e200", "y = x * x", '"*" makes Inf\n'),
        ("", "y = log(0)", "log makes -Inf\n"),
        ("x = Inf", "y = x - x", '"-" makes NaN\n'),
        (
            "X = matrix(0, 1, 2); X[1, 1] = NaN",
            "Y = log(X)",
            "log makes -Inf in 1 of 1x2 cells, first in row 1, column 2",
        ),
        ("X = rand(rows=300, cols=300); s = sum(X)", "y = sqrt(-s)", "sqrt makes NaN\n"),
        ("X = matrix(1e308, 300, 300)", "y = sum(X)", "is 300x300, all 1e+308"),
        ("X = diag(seq(1, 2000)); X[7, 7] = -1", "Y = sqrt(X)", "1 of 2000x2000 cells, first in row 7, column 7"),
        ("A = diag(matrix(1e200, 3, 1))", "d = det(A)", "det makes Inf\n"),
        ("s = 0", "for (i in 1:100000) s = s + 1 / (i - 90000)", '"/" makes Inf\n'),
    ],
)
def test_every_kind_of_op_is_trapped(dslc, thresholds, setup, culprit, said):
    thresholds(hot_loop_work=100)
    error = trapped(dslc, f"{setup}\n{culprit}")
    assert error.startswith("main.dml:2:") and said in error


@pytest.mark.parametrize(
    "text",
    [
        "X = matrix(NaN, 2, 2); Y = log(X + 1); L = list(Y); Z = as.matrix(L[1]); Z[1, 1] = Inf",
        "low = -1 / 0; missing = 0 / 0; Y = exp(matrix(low, 2, 2))",
        "X = seq(0, 3); Y = ifelse(X > 0, log(X), 0)  # allow-nan",
        "s = sum(rand(rows=300, cols=300) * 0); if (s > 0) y = 1 / s else y = 0.0; print(y)",
        "f = function(matrix[double] X) return (double y) { y = sum(sqrt(X)) }; [y, g] = grad('f', seq(1, 2))",
    ],
)
def test_what_is_meant_or_only_passed_on_is_not(dslc, text):
    assert dslc.script(text, "--trap-nan")[::2] == (0, "")


def test_a_gradient_is_blamed_on_its_op_in_the_forward_pass(dslc):
    text = """f = function(matrix[double] X) return (double y) {{
      R = sqrt({})
      y = sum(R)
    }}
    [y, g] = grad("f", seq(0, 2))"""
    error = trapped(dslc, text.format("X"))
    assert error.startswith("main.dml:2:11: error: the gradient of sqrt makes Inf in 1 of 3x1 cells")
    assert error.endswith("in f, called at main.dml:5\n")
    assert dslc.prints(text.format("ifelse(X > 0, X, 0)"), "--trap-nan") == []


@pytest.mark.parametrize("culprit", ["ln(X - X)", "exp(sum(X))", "X / 0.0"])
def test_daphnedsl_is_trapped_too(dslc, culprit):
    Path("main.daphne").write_text(f"X = rand(300, 300, 0.5, 1.0, 1, 1);\nY = {culprit};\nprint(Y);")
    status, _, err = dslc.command("run", "main.daphne", "--trap-nan")
    assert status == 1 and re.match(r"main.daphne:2:\d+: error: \S+ makes", err)


def test_data_with_missing_values_gets_one_note(dslc):
    Path("x.csv").write_text("1,NaN\n")
    status, out, err = dslc.script('for (i in 1:2) print(sum(read("x.csv", rows=1, cols=2)))', "--trap-nan")
    assert (status, out) == (0, "NaN\nNaN\n")
    assert err == "main.dml:1: note: read brings in NaN as data, so the run goes on\n"


def test_a_bundled_builtin_is_blamed_at_the_call(dslc):
    error = trapped(dslc, "X = matrix(1e200, 3, 2) * seq(1, 3)\nD = dist(X)")
    assert error.startswith("main.dml:2:5: error: dist makes")


def test_a_test_can_be_trapped(dslc):
    Path("test_it.dml").write_text("test_it = function() { x = log(0) }")
    assert [dslc.command("test", *flags).status for flags in ([], ["--trap-nan"])] == [0, 1]


def test_probes_do_not_combine(dslc):
    status, _, err = dslc.script("", "--trap-nan", "--profile")
    assert status == 2 and "--trap-nan and --profile cannot be combined" in err


STEPS = ["X = X * 2 + 1", "X = sqrt(abs(X))", "X = t(X)", "X = X - colMeans(X)", "X = tanh(X %*% t(X))"]
FAULTS = ["X = max(log(X * 0), 1)", "X = 1 / (1 / (X - X))", "X = X + (sum(exp(abs(X) + 1000)) > 0)"]


@given(st.lists(st.sampled_from(STEPS), max_size=5), st.sampled_from(FAULTS), st.data())
def test_the_planted_line_is_found_wherever_it_stands(dslc, plan_everything, steps, fault, data):
    steps.insert(at := data.draw(st.integers(0, len(steps))), fault)
    error = trapped(dslc, "\n".join(["X = rand(rows=4, cols=4, seed=1)", *steps, "print(sum(X))"]))
    assert error.startswith(f"main.dml:{at + 2}:")


def test_a_sparse_operand_is_summarised_with_the_cells_that_it_lacks(dslc):
    error = trapped(dslc, "S = diag(seq(-1, 1998)); print(sum(sqrt(S)))")
    assert "sqrt makes NaN in 1 of 2000x2000 cells, first in row 1, column 1" in error
    assert "is 2000x2000, from -1 to 1998, with 3,998,001 zeros; in that cell -1" in error
