"""Gathers, scatters, sorts, tables, masks and sparse products give the CPU's results without leaving the device."""

import numpy as np
import pytest
from scipy import sparse

from dslc.backends.cuda.recording import may_be_recordable
from dslc.lops import planner
from dslc.lops.plan import Lop, Plan
from tests.running import Module

# X is 300x70, with ties and NaN. A is the same without NaN. i has 600 rows of it, of which the first comes often.
UNWAITED = [
    "X[i, ]",
    "t(X)[, i]",
    "X[i[1:9, ] + 0.5, seq(70, 1, -3)]",
    "X[i[600, ], ]",
    "written(X, i, A[i, ] + seq(1, 600))",
    "written(t(A), i %% 70 + 1, t(A)[i %% 69 + 1, ] + seq(1, 600))",
    "table(i, seq(1, 600), 300, 600) %*% (A[i, ] + seq(1, 600))",
    "table(seq(1, 600), i, 600, 70) %*% t(A)",
    "t(A) %*% t(table(seq(1, 600), i, 600, 300))",
    "t(A[i, ]) %*% table(seq(1, 600), i, 600, 200)",
    "table(seq(1, 300), X[, 1] + 5, 300, 70) * X",
    "colSums(table(seq(1, 600), i, 600, 300))",
    "table(i, rev(i) %% 7 + 1, X[i, 1], 290, 6)",
    "order(target=X, by=2)",
    "order(target=t(X), by=2, decreasing=TRUE, index.return=TRUE)",
    "order(target=matrix(X, 21000, 1), decreasing=TRUE)",
    "largest(X, 1)",
    "largest(t(X), 7)",
    "largest(t(X), 300)",
    "rowIndexMax(X) + 100 * rowIndexMin(X)",
    "cbind(cumsum(A), cummin(X), t(cummax(t(X))), rowcumsum(A))",
    "rbind(rev(X), X[1, ], t(rev(t(X))))",
    "lower.tri(target=A %*% t(A), values=TRUE) - upper.tri(target=t(A %*% t(A)), diag=TRUE, values=TRUE)",
    'rearrange(X, "(b t) (h d) -> (b h) (d t)", b=3, h=7)',
    "A * rand(rows=300, cols=70, min=1, max=1, sparsity=0.9, seed=3)",
    "rand(rows=5, cols=300, min=1, max=1, sparsity=0.3, seed=-4) %*% X",
    "S %*% A",
    "t(A[1:40, ]) %*% S",
    "t(S) %*% A[1:40, 1]",
    'slope("squares_at", A, i)',
    'slope("squares_of_largest", A, i)',
]
WAITED = [
    "table(seq(1, 600), i)",
    "table(seq(1, 3), rbind(i[1:2, ] + 40, matrix(NaN, 1, 1)))",
    "table(i, 1)",
    "table(A + 5, X + 5, 0.5)",
    "table(seq(1, 600), i, 600, 300)[3:9, ] * 2",
    "table(i, i)",
    "order(target=X, by=matrix('3 1 2', 3, 1))",
    'rand(rows=30, cols=20, pdf="normal", sparsity=0.6, seed=1) > 0',
]
HELPERS = """
written = function(matrix[double] X, matrix[double] i, matrix[double] V) return (matrix[double] X) { X[i, ] = V }
largest = function(matrix[double] X, int k) return (matrix[double] R) { [V, I] = topK(X, k); R = cbind(V, I) }
squares_at = function(matrix[double] A, matrix[double] i) return (double s) { s = sum(A[i, ] ^ 2) }
squares_of_largest = function(matrix[double] A, matrix[double] i) return (double s) { s = sum(largest(A, 3) ^ 2) }
slope = function(string of, matrix[double] A, matrix[double] i) return (matrix[double] G) { [s, G] = grad(of, A, i) }
"""


def operands():
    rng = np.random.default_rng(1)
    A = rng.integers(-4, 5, (300, 70)).astype(float)
    i = np.where(rng.random((600, 1)) < 0.6, 1.0, rng.integers(1, 301, (600, 1)))
    S = np.zeros((40, 300))
    S[3], S[4], S[39, ::9] = rng.integers(1, 3, 300), 2, -1
    return np.where(rng.random(A.shape) < 0.02, np.nan, A), A, i, sparse.csr_array(S)


def module_of(expressions, **settings):
    """Its function is called thrice, so that launches are replayed."""
    return Module(
        f"""{HELPERS}
        f = function(matrix[double] X, matrix[double] A, matrix[double] i, matrix[double] S)
            return (list[unknown] out) {{
          for (round in 1:3) {{ now = time(); X = X * 1; A = A * 1; i = i * 1; out = list({", ".join(expressions)}) }}
        }}""",
        **settings,
    )


@pytest.mark.parametrize(("precision", "min_sparse_cells"), [("float64", 1000), ("float32", 1 << 20)])
def test_the_results_are_those_of_the_cpu(gpu, thresholds, precision, min_sparse_cells):
    thresholds(min_sparse_cells=min_sparse_cells)
    expressions = UNWAITED + WAITED
    (results,), (reference,) = (
        module_of(expressions, precision=precision, **{mode: True}).call("f", *operands())
        for mode in ("force_gpu", "eager")
    )
    for expression, got, wanted in zip(expressions, results, reference, strict=True):
        np.testing.assert_array_equal(got, wanted, expression, strict=True)


@pytest.fixture
def lops(monkeypatch):
    """Of all plans."""
    found = []

    def plan(instructions, *rest):
        found.extend(each for each in instructions if isinstance(each, Lop))
        return Plan(instructions, *rest)

    monkeypatch.setattr(planner, "Plan", plan)
    return found


def test_all_can_be_replayed_and_only_checks_come_back(stand_in, thresholds, lops, monkeypatch):
    # The trials of graphs and of row kernels download what they compare.
    monkeypatch.setattr("dslc.backends.cuda.row_groups.RowGroup._compared", lambda *_: [])
    thresholds(min_sparse_cells=1000, gpu_graph_launches=10**9)
    module = module_of(UNWAITED, force_gpu=True)
    stand_in.reset_counts()
    (results,) = module.call("f", *operands())
    assert [lop.name for lop in lops if lop.device != "gpu" or not may_be_recordable(lop)] == []
    assert len([shape for shape in stand_in.downloads if shape != (1, 1)]) == len(results)
    assert stand_in.waits == 3
    assert stand_in.uploads.count((41, 2)) == stand_in.uploads.count((301, 2)) == 1


def test_a_scattered_sum_repeats_exactly(gpu):
    text = """f = function(matrix[double] i, matrix[double] V) return (matrix[double] R) {
      R = table(i * 1, i %% 2 + 1, V, 3, 4)
    }"""
    rng = np.random.default_rng(2)
    i, V = (
        rng.integers(1, 4, (5000, 1)).astype(float),
        rng.normal(size=(5000, 1)) * 10.0 ** rng.integers(9, size=(5000, 1)),
    )
    first, second = (Module(text, force_gpu=True).call("f", i, V) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, Module(text, eager=True).call("f", i, V), rtol=1e-10)


@pytest.mark.parametrize(
    "arguments",
    [
        "1002, 1001, 1, 1, 0.8",
        "1001, 30, 1, 1, 0.2",
        "30, 1003, -1, 2, 0.7",
        "30, 1003, -1, 2, 0.01",
        "9, 1, 0, 1, .1",
    ],
)
def test_a_seed_draws_the_cells_of_the_cpu(gpu, arguments):
    text = f"f = function() return (matrix[double] X) {{ X = rand({arguments}, seed=4611686018427387001) }}"
    np.testing.assert_array_equal(Module(text, force_gpu=True).call("f"), Module(text, eager=True).call("f"))


@pytest.mark.parametrize(
    "statement",
    [
        "Y = X[i + 2, ]",
        "Y = X[, i - 1]",
        "Y = X[(i > 1), ]",
        "Y = X[i[3, ] * 1e9, ]",
        "Y = X[(i - 1) / (i - 1), ]",
        "X[i + 2, ] = X[1:3, ]; Y = X",
        "Y = table(seq(1, 3), i - 1, 3, 4)",
        "Y = table(i - 2, i, 3, 4)",
    ],
)
@pytest.mark.parametrize("ending", ["print(sum(Y))", 'print("done")', 'write(X, "x.csv")', "unused = 1"])
def test_a_position_out_of_range_is_an_error_at_its_line(gpu, dslc, tmp_path, statement, ending):
    script = f"""f = function(matrix[double] X, matrix[double] i) return (matrix[double] Y) {{
      {statement}
    }}
    X = matrix(seq(1, 16), 4, 4)
    Y = f(X, seq(1, 3))
    {ending}"""
    on_device, on_host = dslc.script(script, "--force-gpu"), dslc.script(script)
    assert on_device[:2] == on_host[:2] == (1, "")
    assert on_device.err.startswith("main.dml:2:") and not list(tmp_path.glob("x.csv*"))
    assert set(on_device.err.splitlines()) <= set(on_host.err.splitlines()) | {on_device.err.splitlines()[2]}


def test_a_repeated_call_keeps_its_check(gpu, dslc):
    script = """
        f = function(matrix[double] X, matrix[double] i) return (matrix[double] Y) { Y = X[i, ] }
        X = matrix(seq(1, 12), 6, 2)
        i = seq(1, 2)
        for (step in 1:9) { print(sum(f(X, i))); i = i + 1 }"""
    outcome = dslc.script(script, "--force-gpu")
    assert outcome.out.split() == ["10.0", "18.0", "26.0", "34.0", "42.0"]
    assert outcome.err.startswith("main.dml:2:") and "row 7 is outside a 6x2 matrix" in outcome.err


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("scales", [(1, 1, 1), (1e-200, 1e200, 1e200), (1e200, 1e-200, 1e-200)], ids=str)
@pytest.mark.parametrize("expression", ["A %*% B %*% v", "rowSums(A %*% B) + sum(v)"])
def test_a_reordered_chain_gives_what_the_scripts_order_does(gpu, thresholds, lops, expression, scales, has_room):
    thresholds(min_gpu_reordering_saving=0, gpu_scratch_bytes=1 << 20 if has_room else 1000)
    text = f"""f = function(matrix[double] A, matrix[double] B, matrix[double] v) return (matrix[double] R) {{
      R = {expression}
    }}"""
    rng = np.random.default_rng(3)
    factors = [scale * rng.random(shape) for scale, shape in zip(scales, [(90, 4), (4, 80), (80, 1)], strict=True)]
    results = Module(text, force_gpu=True).call("f", *factors)
    assert {lop.device for lop in lops} == {"gpu"}
    assert ("product_if" if has_room else "check_reordered") in [lop.name for lop in lops]
    assert all(map(may_be_recordable, lops)) == has_room
    np.testing.assert_allclose(results, Module(text, eager=True).call("f", *factors), rtol=1e-12)
