"""What scripts can do with sparse matrices, and which matrices become sparse."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from dslc.backends.sparse import reorg as sparse_reorg
from dslc.backends.sparse.draft import Draft
from dslc.backends.sparse.random import sparse_rand
from dslc.base.config import Config
from dslc.ops import cell, poisson, random, reorg
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.session import Session
from dslc.values.matrix import Shape, constant_matrix
from tests.running import Module

HUGE = "i = seq(1, 10000)\nX = table(i * 100, i * 7, i, 1000000, 1000000)\n"
both_modes = pytest.mark.parametrize("mode", [[], ["--eager"]], ids=["optimised", "eager"])


@both_modes
@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        ("sum(t(X[500, ]) * seq(1, 1000000))", "175.0"),
        ("max(rowSums(t(X) + X))", "10700.0"),
        ("sum(X * matrix(2, 1000000, 1000000) + matrix(0, 1000000, 1000000))", "1.0001E8"),
        ("sum(cbind(X, matrix(1, 1000000, 1), X) != 0)", "1020000.0"),
        ("sum(rowSums(matrix(X, 10000, 100000000)) == i)", "10000.0"),
        ("sum(replace(target=X, pattern=5, replacement=0) != 0)", "9999.0"),
        ("sum(X / max(rowSums(X), 1))", "10000.0"),
        ("sum(ifelse(X > 9998, X, 0))", "19999.0"),
        ("sum(rowIndexMax(X[199:200, ]))", "1000014.0"),
        ("sum(order(target=X, by=14, decreasing=TRUE) * (seq(1, 1000000) == 1))", "2.0"),
        ("ncol(removeEmpty(target=X, margin='cols'))", "10000"),
        ("sum(cumsum(X * (X == 1)))", "999901.0"),
        ("sum(X[1:200, 1:14] %*% matrix(1, 14, 1))", "3.0"),
        ("sum(X[, 1:200] %*% (seq(1, 200) %*% t(seq(1, 1000) > 10)) != 0)", "27720.0"),
        ("sum(t(matrix(0, 1000000, 1000000)) * 2)", "0.0"),
    ],
)
def test_a_huge_matrix_is_ordinary(dslc, mode, expression, printed):
    assert dslc.prints(f"{HUGE}print({expression})", *mode) == [printed]


@pytest.mark.parametrize(("expression", "name"), [("exp(X)", "exp"), ("X / X", "divide"), ("inv(X)", "inverse")])
def test_a_dense_fallback_that_cannot_fit_is_refused(dslc, expression, name):
    error = dslc.refuses(f"{HUGE}Y = {expression}\nprint(sum(Y))")
    assert "main.dml:3" in error
    assert f"not enough memory for {name}, which needs this sparse 1000000x1000000 matrix to be dense" in error


def test_a_sparse_product_that_cannot_fit_is_refused(dslc):
    error = dslc.refuses("X = table(seq(1, 1000000), matrix(1, 1000000, 1), 1000000, 1000)\nprint(sum(X %*% t(X)))")
    assert "1000000x1000000 product with at least 1000000000000 non-zeros" in error


@both_modes
def test_writing_into_huge_zeros(dslc, mode):
    script = """
        X = matrix(0, 1000000, 1000000)
        for (i in 1:300) X[i %% 100 + 1, 999999] = as.scalar(X[i %% 100 + 1, 999999]) + 1
        Y = X
        X[1:2, 999999:1000000] = matrix("0 1 2 3", 2, 2)
        print(sum(X) + " " + sum(Y) + " " + sum(X != 0))
    """
    assert dslc.prints(script, *mode) == ["300.0 300.0 101.0"]


@pytest.mark.parametrize("width", [1, 5])
def test_small_writes_rebuild_the_array_rarely(monkeypatch, width):
    rebuilt, merged = [], Draft.merged
    monkeypatch.setattr(Draft, "merged", lambda draft: rebuilt.append(draft) or merged(draft))
    session, turns = Session(Config()), 10_000 // width
    matrix, ones = session.matrix(eye_array(50_000)), session.matrix(np.ones((1, width)))
    for row in range(turns):
        matrix = write_block(session, matrix, ones, row, row + 1)
        assert session.peek(read_block(session, matrix, row, row, Shape(1, width))).sum() == width
    assert matrix.storage.sparse.sum() == 60_000
    assert len(rebuilt) < 12


def test_a_loop_over_columns_does_not_scan_the_whole_array_each_time(monkeypatch):
    scanned, entries_in = [], sparse_reorg.entries_in

    def counting(cells, top, left, shape):
        scanned.append(cells.indptr[top + shape.rows] - cells.indptr[top])
        return entries_in(cells, top, left, shape)

    monkeypatch.setattr(sparse_reorg, "entries_in", counting)
    session = Session(Config())
    matrix = session.matrix(eye_array(2000))
    for column in range(1, 500):
        before = read_block(session, matrix, 0, column - 1, Shape(2000, 1))
        matrix = write_block(session, matrix, before, 0, column)
    assert sum(scanned) < 20 * 2000
    assert matrix.storage.sparse[[0]].sum() == 500


def test_the_format_follows_the_count_of_non_zeros():
    session = Session(Config())
    assert not session.matrix(eye_array(1000)).storage.is_sparse
    assert not session.matrix(csr_array(np.eye(10)[np.arange(200_000) % 10])).storage.is_sparse
    matrix = session.matrix(eye_array(2000))
    assert session.apply(cell.sqrt, [matrix]).storage.is_sparse
    assert not session.storage(session.apply(cell.exp, [matrix])).is_sparse
    assert not read_block(session, matrix, 0, 0, Shape(64, 2000)).storage.is_sparse
    filled = write_block(session, matrix, constant_matrix(Shape(500, 2000), 1.0), 0, 0)
    assert not session.storage(filled).is_sparse
    assert session.peek(filled).sum() == 500 * 2000 + 1500
    assert matrix.storage.host is None


def test_large_zeros_take_their_format_from_the_first_write():
    session, shape = Session(Config()), Shape(4096, 4096)
    assert write_block(session, constant_matrix(shape, 0.0), 1.0, 0, 0).storage.is_sparse
    row = session.matrix(np.ones((1, 4096)))
    assert not write_block(session, constant_matrix(shape, 0.0), row, 0, 0).storage.is_sparse


def test_a_matrix_is_transposed_once():
    session = Session(Config())
    matrix = session.matrix(eye_array(2000, 3000))
    first, second = (session.apply(reorg.transpose, [matrix]).storage.sparse for _ in range(2))
    assert first is second


@pytest.mark.parametrize("pdf", random.STREAMS)
@pytest.mark.parametrize(
    ("shape", "sparsity"),
    [
        *((Shape(1003, 2001), 0.01), (Shape(2001, 1030), 2e-5), (Shape(3000, 2000), 1e-7)),
        *((Shape(3, 9001), 1e-3), (Shape(1, 90_002), 0.05), (Shape(9001, 40), 1e-3)),
    ],
)
@pytest.mark.parametrize("margin", [0, 4])
def test_sparse_rand_draws_the_cells_of_dense_rand(thresholds, shape, sparsity, pdf, margin):
    thresholds(sparse_rand_margin=margin)
    arguments = 7, -1.0, 3.0, sparsity, shape, pdf
    np.testing.assert_array_equal(sparse_rand(*arguments).toarray(), random.rand.kernel(np, *arguments))


def test_rand_of_a_huge_matrix(dslc):
    (count,) = dslc.prints("print(sum(rand(rows=300000, cols=200001, sparsity=1e-7, seed=1) != 0))")
    assert 5700 < float(count) < 6300


@pytest.mark.parametrize(("pdf", "mean"), [("uniform", 3), ("normal", 0), ("poisson", 9)])
def test_rand_with_more_blocks_than_can_be_visited(dslc, pdf, mean):
    script = f"""X = rand(rows=40, cols=2^53, min=2, max=4, sparsity=1e-14, seed=-7, pdf="{pdf}", lambda=9)
        print(sum(X != 0))
        print(sum(X) / sum(X != 0))
        print(sum(X[1:10, 1:2^52] != 0))"""
    count, average, in_an_eighth = map(float, printed := dslc.prints(script))
    assert count == pytest.approx(3603, rel=0.06)
    assert average == pytest.approx(mean, abs=0.2)
    assert in_an_eighth == pytest.approx(count / 8, rel=0.2)
    assert dslc.prints(script) == printed


def test_reshaping_more_cells_than_64_bits_count(dslc):
    script = """X = table(1500, 2^52 + 7, 5, 2000, 2^53)
        Y = matrix(X, 4000, 2^52)
        print(as.scalar(Y[3000, 7]))"""
    assert dslc.prints(script) == ["5.0"]


def test_sorting_by_one_of_more_columns_than_fit_in_memory(dslc):
    script = """X = table(seq(1, 3), matrix(2^45, 3, 1), matrix("5 -1 2", 3, 1), 3, 2^46)
        print(toString(t(order(target=X, by=2^45, index.return=TRUE)), decimal=0))"""
    assert dslc.prints(script)[0] == "2 3 1"


def test_sparse_poisson_counts():
    module, settings = Module(seed=1), {"rows": 1100, "cols": 1000, "sparsity": 0.01, "pdf": "poisson", "lambda": 3.0}
    (seeded,), (fresh,) = module.call("rand", seed=5, **settings), module.call("rand", **settings)
    np.testing.assert_array_equal(seeded, poisson.seeded_poisson.kernel(np, 5, 3.0, 0.01, Shape(1100, 1000)))
    assert fresh.sum() == pytest.approx(33_000, rel=0.1)


def test_explain_and_stats_say_how_sparse_ops_run(dslc):
    script = """X = diag(seq(1, 1100))
        W = matrix(seq(1, 2200), 1100, 2)
        for (i in 1:3) print(sum(X * (W %*% t(W) - X)) + sum(exp(-X)))
    """
    notes = dslc.script(script, "--explain").err
    assert notes.count("sparse: exp(sparse 1100x1100)  (on a dense copy)  main.dml:3") == 1
    assert "sparse: multiply(sparse 1100x1100, 1100x1100)  (only at the cells of the sparse operand)" in notes
    module = Module(stats=True)
    module.call("exp", eye_array(1100))
    assert module.session.engine.statistics.calls["cpu", "sparse exp (on a dense copy)"] == 1


def test_dense_scripts_do_not_load_scipy(tmp_path):
    script = tmp_path / "dense.dml"
    script.write_text(
        "X = rand(rows=1100, cols=1000, sparsity=0.5)\nZ = matrix(0, 1100, 1000)\nZ[1, 1] = 1\n"
        "print(sum(diag(seq(1, 900))) + sum(table(seq(1, 900), seq(1, 900))))\n"
        "print(sum(X + Z) + sum(rand(rows=50, cols=50, sparsity=0.01)))"
    )
    code = "import sys, dslc.cli.main as cli; sys.exit(cli.run_command(sys.argv[1:]) or 'scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "run", script], check=True, capture_output=True)
