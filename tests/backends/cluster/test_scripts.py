"""Whole scripts whose matrices outgrow --memory."""

import re
from pathlib import Path

import numpy as np
import pytest

from dslc.runtime.partitioned import partitioner
from tests.backends.cluster.comparing import Cut, OnCluster, assert_same, function_of
from tests.running import Module

DATA = """X = rand(rows=4000, cols=12, min=-1, max=2, seed=1)
w = rand(rows=12, cols=3, min=-1, max=1, seed=2)
y = X %*% w[, 1] + rand(rows=4000, cols=1, seed=3)
"""


def numbers(lines):
    return np.array([float(word) for line in lines for word in line.split()])


@pytest.mark.parametrize(
    "call",
    [
        "R = lmCG(X=X, y=y, icpt=2, verbose=FALSE)",
        "R = lmDS(X=X, y=y, icpt=1, verbose=FALSE)",
        "[C, Y] = kmeans(X=X, k=3, runs=1, max_iter=4, seed=4); R = rbind(C, t(Y) %*% X)",
        "R = multiLogReg(X=X, Y=rowIndexMax(X %*% w + y), maxi=2, maxii=3, verbose=FALSE)",
        "[S, V] = pca(X=X, K=2); R = rbind(V, S[3990:4000, ])",
    ],
)
def test_an_algorithm_runs_unchanged(dslc, on_cluster, call):
    script = f"{DATA}{call}\nprint(toString(R, decimal=14))"
    outcome = dslc.script(script, *on_cluster, "--explain")
    assert "partitioned: pass over 4 blocks" in outcome.err
    assert "collects" not in outcome.err
    np.testing.assert_allclose(numbers(outcome.out.splitlines()), numbers(dslc.prints(script)), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        "rand(rows=4500, cols=10, min=-3, max=4, seed=7)",
        "rand(rows=1030, cols=1010, pdf='normal', seed=-7)",
        "rand(rows=4500, cols=10, sparsity=0.3)",
        "rand(rows=4100, cols=1500, sparsity=0.01, seed=7)",
        "rand(rows=3500, cols=10, pdf='poisson', lambda=2, seed=7)",
        "seq(0.1, 4000, 0.1)",
    ],
)
def test_generated_cells_are_exactly_the_local_ones(cluster, thresholds, call):
    thresholds(min_block_bytes=3_000_000 if "1010" in call else 120_000)
    text = function_of(f"R = {call}", [])
    module = OnCluster(cluster, text, memory=400_000, seed=5)
    np.testing.assert_array_equal(module.call("f")[0], Module(text, seed=5).call("f")[0])
    assert module.was_partitioned == [True]


@pytest.mark.parametrize("sparsity", [1, 0.01])
@pytest.mark.parametrize("name", ["m.csv", "m.csv.gz", "m.parquet", "m.bin"])
def test_files_pass_through_in_bands(dslc, on_cluster, name, sparsity):
    size = "rows=3300, cols=12" if sparsity == 1 or name != "m.bin" else "rows=2100, cols=1100"
    dslc.prints(f'write(rand({size}, sparsity={sparsity}, seed=1), "{name}")')
    script = f'X = read("{name}"); write(X * 2, $out + "/{name}"); print(as.integer(sum(X != 0)))'
    outcome = dslc.script(script, "out=parts", *on_cluster, "--explain")
    assert "partitioned: read gives" in outcome.err
    assert outcome.out.splitlines() == dslc.prints(script, "out=whole")
    assert Path(f"parts/{name}.mtd").read_text() == Path(f"whole/{name}.mtd").read_text()
    assert dslc.prints(f'print(sum(read("parts/{name}") != read("whole/{name}")))') == ["0.0"]


@pytest.mark.parametrize("name", ["m.ijv", "m.mtx", "m.libsvm", "m.npy"])
def test_other_formats_are_written_as_they_are_locally(dslc, on_cluster, name):
    script = f'write(round(rand(rows=3300, cols=9, max=3, seed=1)), $out + "/{name}")'
    dslc.prints(script, "out=parts", *on_cluster)
    dslc.prints(script, "out=whole")
    assert Path("parts", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_fault_in_a_large_file_has_its_line(dslc, on_cluster):
    Path("m.csv").write_text("1,2,3\n" * 20_000 + "1,x,3\n")
    assert 'line 20001, field 2: "x" is not a number' in dslc.refuses('print(sum(read("m.csv")))', *on_cluster)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("print(sum(rev(X)))", "reverse_rows needs this partitioned 4000x12 matrix in one piece"),
        ('write(X, "m.npz")', "this format needs this partitioned 4000x12 matrix in one piece"),
        ("print(toString(X, rows=-1))", "its 384 kB is more than half of --memory 400 kB"),
    ],
)
def test_what_cannot_be_partitioned_is_refused_at_its_line(dslc, on_cluster, statement, words):
    error = dslc.refuses(DATA + statement, *on_cluster)
    assert "main.dml:4:" in error
    assert words in error
    assert not Path("m.npz").exists()


def test_a_chain_of_products_is_one_pass_that_stores_nothing(dslc, on_cluster):
    outcome = dslc.script(f"{DATA}print(sum(X))\nprint(sum(t(X) %*% (X %*% w)))", *on_cluster, "--explain")
    passes = re.findall(r"partitioned: pass over .* rows; (.*)  main.dml:5", outcome.err)
    assert passes == ["runs matmul, cross product; merges cross product"]


def test_large_results_of_small_operands_are_partitioned(dslc, on_cluster):
    script = """A = seq(1, 3000) %*% t(seq(1, 20))
        P = matrix(1, rows=3000, cols=20)
        for (i in 1:3) P[(i * 900):(i * 900 + 99), ] = A[1:100, ] * i
        print(sum(A * P))"""
    outcome = dslc.script(script, *on_cluster, "--explain")
    assert "partitioned: matmul(3000x1, 1x20) gives 3000x20 by rows  main.dml:1" in outcome.err
    assert outcome.out.splitlines() == dslc.prints(script)


@pytest.mark.parametrize("sort_key", ["y", "rand(rows=4000, cols=1, seed=9)"])
def test_rows_are_shuffled_by_a_sparse_product(dslc, on_cluster, sort_key):
    script = f"""{DATA}P = table(seq(1, 4000), order(target={sort_key}, index.return=TRUE))
        print(toString(t(P %*% X) %*% y, decimal=12))"""
    expected = numbers(dslc.prints(script))
    np.testing.assert_allclose(numbers(dslc.prints(script, *on_cluster)), expected, rtol=1e-10)


def test_a_large_constant_is_never_formed_on_the_driver(dslc, on_cluster):
    outcome = dslc.script("print(sum(t(matrix(2, 3000, 20)) %*% sqrt(seq(1, 3000)) > 1))", *on_cluster, "--explain")
    assert "partitioned: matmul(20x3000 by columns, 3000x1) gives 20x1" in outcome.err
    assert outcome.out == "20.0\n"


def test_without_a_budget_what_exceeds_the_free_memory_is_partitioned(dslc, cluster, monkeypatch, thresholds):
    thresholds(never_partitioned_bytes=0)
    for free, is_partitioned in ((400_000, False), (380_000, True)):
        monkeypatch.setattr("dslc.runtime.session.free_bytes", lambda free=free: free)
        outcome = dslc.script(f"{DATA}print(sum(y))", "--cluster", cluster.address, "--explain")
        assert (outcome.status, "partitioned" in outcome.err) == (0, is_partitioned)


def test_work_that_is_fused_away_needs_no_cluster(dslc, monkeypatch):
    monkeypatch.setattr("dslc.backends.cluster.connection.Cluster", None)
    assert dslc.prints('v = seq(1, 500); print(sum(outer(v, t(v), "<")))', "--memory", "400kB") == ["124750.0"]


def test_a_matrix_that_no_disk_could_hold_is_refused(dslc):
    error = dslc.refuses("X = rand(rows=1e11, cols=1e5)\nprint(sum(X))")
    assert "main.dml:1" in error
    assert "not enough memory" in error


@pytest.mark.parametrize("shares_files", [True, False])
def test_a_long_loop_leaves_a_short_lineage(cluster, monkeypatch, thresholds, shares_files):
    thresholds(max_lineage_passes=2)
    if not shares_files:
        monkeypatch.setitem(vars(cluster), "folder", None)
    counts, keep = [], partitioner.Partitioner._keep

    def counting(self, plan, futures):
        keep(self, plan, futures)
        counts.append(plan.tall[0].blocks.depth)

    monkeypatch.setattr(partitioner.Partitioner, "_keep", counting)
    body = "R = X; for (i in 1:7) { R = tanh(R %*% W); W = W + mean(R) }"
    random = np.random.default_rng(1)
    assert_same(cluster, body, {"X": Cut(random.random((5000, 2)), 2500), "W": random.random((2, 2))})
    assert counts == [1, 2, 0, 1, 2, 0, 1]


def test_explain_shows_the_passes_without_data_or_workers(dslc, monkeypatch):
    monkeypatch.setattr("dslc.backends.cluster.connection.Cluster", None)
    script = """X = read("absent.csv", rows=20000000, cols=100, data_type="matrix")
        print(sum(t(X) %*% (X %*% rand(rows=100, cols=1))))
        print(median(order(target=X[, 1])))
        print(sum(rev(X)))"""
    outcome = dslc.script(script, "--memory", "4GB", command="explain")
    assert "partitioned: read gives 20000000x100 by rows  main.dml:1" in outcome.out
    assert "runs matmul, cross product; merges cross product  main.dml:2" in outcome.out
    assert "partitioned: sort_rows collects a 20000000x1 matrix  main.dml:3" in outcome.out
    assert "reverse_rows needs this partitioned 20000000x100 matrix in one piece" in outcome.err


def test_what_is_as_tall_as_the_data_is_made_on_the_workers(dslc, on_cluster):
    script = "X = rand(rows=40000, cols=4); print(sum(X * rand(rows=40000, cols=1)))"
    outcome = dslc.script(script, *on_cluster, "--memory", "1MB", "--explain")
    assert "partitioned: rand(number, number, number, number) gives 40000x1 by rows" in outcome.err
