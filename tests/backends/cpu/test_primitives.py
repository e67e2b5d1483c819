"""The quick ways to sort, count, scan, draw, raise and search agree with --eager, and that with plain NumPy."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from dslc.base.errors import ScriptError
from dslc.frames import tokens
from dslc.frames.categories import categories
from dslc.ops.powers import CONSTANT_POWERS
from dslc.ops.sorting import stable_order
from dslc.values import columns
from dslc.values.frames import Frame
from tests.running import Module

SEEDS, PRECISIONS = st.integers(0, 10**6), st.sampled_from(["float64", "float32"])
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-30, 1e30]


@pytest.fixture(autouse=True)
def everything_is_large(thresholds):
    thresholds(small_cells=0, unplanned_cells=0, min_sorted_part=50, min_compiled_random_cells=0, min_compiled_draws=0)


def both(expression, precision="float64", rtol=0, **inputs):
    """The result of the compiled kernels, which must be that of --eager."""
    parameters = ", ".join(f"matrix[double] {name}" for name in inputs)
    text = f"f = function({parameters}) return (matrix[double] out) {{ out = {expression} }}"
    expected, actual = (
        Module(text, precision=precision, **how).call("f", *inputs.values())[0]
        for how in ({"eager": True}, {"warm": True, "threads": 2})
    )
    assert_allclose(actual, expected, rtol=rtol, atol=rtol)
    return actual


def awkward(rng, shape):
    """With ties, neighbouring doubles and special values."""
    cells = np.where(rng.random(shape) < 0.5, rng.integers(-3, 3, shape), 1 + rng.integers(50, size=shape) * 2.0**-52)
    return np.where(rng.random(shape) < rng.choice([0, 0.1]), rng.choice(SPECIAL, shape), cells)


@settings(max_examples=25)
@given(SEEDS, st.booleans(), st.sampled_from([(0,), (2, 0), (1, 2, 0)]))
def test_orders_are_stable(seed, descending, columns):
    X = awkward(np.random.default_rng(seed), (700, 3))
    ranks = [np.unique(X[:, column], return_inverse=True)[1] * (-1 if descending else 1) for column in columns[::-1]]
    assert_array_equal(stable_order(X, columns, descending), np.lexsort(ranks))
    by = f'by=matrix("{" ".join(str(each + 1) for each in columns)}", {len(columns)}, 1), decreasing={int(descending)}'
    both(f"cbind(order(target=X, {by}), order(target=X, {by}, index.return=TRUE), order(target=X[, 1]))", X=X)


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([5, 40, 3000]), st.sampled_from(["1", "2.5", "W"]))
def test_tables_add_up_their_weights(seed, side, weights):
    rng = np.random.default_rng(seed)
    A, B = rng.integers(1, side + 3, (2, 300, 1)) + rng.choice([0, 0.5, np.nan], (2, 300, 1), p=[0.8, 0.19, 0.01])
    A[100:200], B[100:200], W = A[:100], B[:100], rng.integers(-2, 3, (300, 1)).astype(float)
    kept, expected = ((side + 1 > A) & (side + 1 > B)).ravel(), np.zeros((side, side))
    amounts = W[kept] if weights == "W" else float(weights)
    np.add.at(expected, (A[kept].astype(int) - 1, B[kept].astype(int) - 1), amounts)
    cells = both(f"nonZeros(table(A, B, {weights}, {side}, {side}))", A=A, B=B, W=W)
    assert_array_equal(cells, np.c_[np.argwhere(expected) + 1, expected[expected != 0]])


@pytest.mark.parametrize("shares", [[0.5], [0, 0.3, 0.3, 1], [0.9, 0.1, 0.2, 0.7, 0.4]])
def test_quantiles_by_selection(shares):
    x = np.random.default_rng(1).permutation(1000).reshape(-1, 1) + 1.0
    assert both("quantile(x, p)", x=x, p=np.c_[shares]).ravel().tolist() == [max(1, 1000 * p) for p in shares]


@settings(max_examples=20)
@given(SEEDS, PRECISIONS, st.sampled_from([(3, 250), (260, 4), (40, 30)]), st.booleans())
def test_scans(seed, precision, shape, by_column):
    X = np.asarray(awkward(np.random.default_rng(seed), shape), order="F" if by_column else "C")
    X[np.abs(X) == 1e30] = 2
    both("cbind(cumsum(X + 1), rowcumsum(X), cummin(X), cummax(-X), cumprod(X / 2))", precision, 1e-5, X=X)


@pytest.mark.parametrize("pdf", ["uniform", "normal"])
@pytest.mark.parametrize("size", ["rows=1001, cols=3", "rows=1, cols=1", "rows=37, cols=41, sparsity=0.7"])
def test_random_numbers(pdf, size):
    both(f'rand({size}, pdf="{pdf}", seed=7)', rtol=2e-15 * (pdf == "normal"))


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_constant_powers(precision):
    x = np.c_[[*SPECIAL[:7], -2.5, 0.3, 7.0, 19.5]].astype(precision)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), np.array(list(CONSTANT_POWERS), float))
    actual = both(f"cbind({', '.join(f'x ^ {each}' for each in CONSTANT_POWERS)})", precision, 1e-6, x=x)
    assert_allclose(actual, expected, rtol=8 * np.finfo(precision).eps)


@settings(max_examples=25)
@given(SEEDS, PRECISIONS, st.integers(1, 150), st.integers(1, 12))
def test_top_k(seed, precision, width, k):
    X = awkward(np.random.default_rng(seed), (7, width))
    text = f"f = function(matrix[double] X) return (matrix[double] ids) {{ [values, ids] = topK(X, {min(k, width)}) }}"
    assert_array_equal(*(Module(text, precision=precision, **{how: True}).call("f", X)[0] for how in ("eager", "warm")))


@settings(max_examples=20)
@given(SEEDS, PRECISIONS, st.sampled_from([1, 3, 11]), st.sampled_from([4, 300]))
def test_histograms(monkeypatch, seed, precision, statistics, bins):
    monkeypatch.setattr("dslc.backends.cpu.trees._BAND_ROWS", 40)
    rng = np.random.default_rng(seed)
    C, V = rng.integers(1, bins + 1, (90, 5)), np.asfortranarray(rng.normal(size=(90, statistics)))
    g, P = rng.integers(4, size=(90, 1)), rng.integers(1, 6, (3, 7))
    H = both(f"histograms(C, V, g, P, {bins})", precision, 1e-6, C=C * 1.0, V=V, g=g * 1.0, P=P * 1.0)
    expected = V[(g[:, 0] == 2) & (C[:, P[1, 1] - 1] == C[0, P[1, 1] - 1])].sum(axis=0)
    assert_allclose(H.reshape(3, 7, bins, statistics)[1, 1, C[0, P[1, 1] - 1] - 1], expected, atol=1e-5)


def impurity_of(sums, impurity):
    count, shares = sums[0], sums[1:] / sums[0]
    if impurity == "rss":
        return -(sums[1] ** 2) / ((sums[2] if len(sums) > 2 else count) + 0.5)
    return count * (1 - (shares**2).sum() if impurity == "gini" else entropy(shares))


@settings(max_examples=30)
@given(SEEDS, PRECISIONS, st.sampled_from(["rss", "gini", "entropy"]), st.sampled_from([1, 2, 6]), st.booleans())
def test_best_splits(seed, precision, impurity, others, is_masked):
    rng = np.random.default_rng(seed)
    lengths, runs = rng.integers(1, 40, (3, 4)), []
    for own in lengths:
        classes = np.eye(others)[rng.integers(others, size=25)]
        rows = np.c_[np.ones(25), rng.integers(1, 50, (25, others)) / 8 if impurity == "rss" else classes]
        runs += [np.eye(bins)[rng.integers(bins, size=25)].T @ rows for bins in own]
    S = np.concatenate(runs)
    T = rng.integers(1 - is_masked, 2, (len(S), 1)) * 1.0
    call = f'bestSplits(S, L, "{impurity}", 0.5, 3{", T" * is_masked})'
    # Entropies that tie may differ in their last digit, and then so may the places.
    found = both(f"{call}[, 1]" if impurity == "entropy" else call, precision, 1e-6, S=S, L=lengths * 1.0, T=T)

    expected, tried = np.zeros(3), iter(T.ravel())
    for number, run in enumerate(runs):
        whole = run.sum(axis=0)
        for left, own in zip(run.cumsum(axis=0), run, strict=True):
            if next(tried) and own[0] and 3 <= left[0] <= 22:
                parts = impurity_of(left, impurity) + impurity_of(whole - left, impurity)
                expected[number // 4] = max(expected[number // 4], impurity_of(whole, impurity) - parts)
    assert_allclose(found[:, 0], expected, rtol=1e-5, atol=1e-9)


def test_a_best_split_names_its_bins_and_is_the_first_of_equals():
    S = np.array([[2, 2, 0], [0, 0, 0], [3, 0, 3], [2, 2, 0], [3, 0, 3], [4, 4, 0.0]])
    found = both('bestSplits(S, L, "gini")', S=S, L=np.array([[3, 2], [1, 0], [0, 0.0]]))
    assert_allclose(found, [[2.4, 1, 3, 2, 5, 2.6], [0, 0, 0, 0, 4, 4], [0] * 6])


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_descent(precision):
    X = np.array([[0, 0], [1, 9], [2, 4], [2, 5], [2, np.nan], [np.inf, 6]] * 3)
    N = np.array([[1, 1, 2], [0, 7, 0], [2, 5, 4], [0, 0, 0], [0, 0, 0.0]])
    leaves = both("cbind(descend(X, N), descend(X, N, matrix(3, 18, 1), FALSE))", precision, X=X, N=N)
    assert leaves.T.tolist() == [[2, 2, 4, 4, 4, 5] * 3, [4, 5, 4, 5, 4, 5] * 3]


@settings(max_examples=12)
@given(SEEDS, PRECISIONS, st.sampled_from([5, 300]), st.sampled_from([0, 0.5]), st.booleans())
def test_descent_on_codes_that_histograms_have_read(seed, precision, bins, fraction, ties_left):
    rng = np.random.default_rng(seed)
    C = rng.integers(1, bins, (40, 3)) + fraction
    N = np.c_[[1, 2, 3, 0, 0, 0, 0], rng.integers(2, 2 * bins, 7) / 2, [2, 4, 6, 0, 0, 0, 0]]
    counted = f"sum(histograms(C, C, matrix(1, 40, 1), matrix(1, 1, 1), {bins})) * 0"
    both(f"{counted} + descend(X=C, nodes=N, ties_left={str(ties_left).upper()})", precision, C=C, N=N)


@settings(max_examples=20)
@given(SEEDS, st.integers(0, 120))
def test_graphs(seed, count):
    E = np.random.default_rng(seed).integers(1, 61, (count, 3)).astype(float)
    lengths = np.full((60, 60), np.inf)
    np.minimum.at(lengths, tuple(E[:, :2].T.astype(int) - 1), E[:, 2])
    linked = np.isfinite(csgraph.floyd_warshall(lengths, directed=False))
    found = both("cbind(linkedGroups(E, 60), pathLengths(E, 60, 3))", E=E)
    assert_array_equal(found, np.c_[(linked * np.arange(1, 61)).max(axis=1), csgraph.floyd_warshall(lengths)[2]])


@settings(max_examples=20)
@given(SEEDS, st.integers(1, 40))
def test_neighbours_with_ties(seed, k):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(4, size=(40, 2)) + 1e9, rng.integers(4, size=(9, 2)) + 1e9
    assert_array_equal(both(f"nearestRows(X, Q, {k})", X=X, Q=Q), np.argsort(cdist(Q, X), kind="stable")[:, :k] + 1)
    assert_array_equal(both("pairsWithin(Q, X, 1)", X=X, Q=Q), np.argwhere(cdist(Q, X) <= 1) + 1)
    assert_array_equal(both("pairsWithin(X, X, 2)", X=X), np.argwhere(cdist(X, X) <= 2) + 1)


def test_the_builtins_give_the_same_through_a_tree():
    X = np.random.default_rng(1).integers(200, size=(2100, 2)) * 1.0
    distances = cdist(X, X)
    assert_array_equal(Module().call("knnbf", X, X, 3)[0], np.argsort(distances, kind="stable")[:, :3] + 1)
    core = (distances <= 4).sum(axis=1) >= 4
    assert_array_equal(Module().call("dbscan", X, 4, 4)[0].ravel() > 0, (distances[:, core] <= 4).any(axis=1))


@settings(max_examples=10)
@given(SEEDS, PRECISIONS)
def test_folds_of_a_scaled_sparse_matrix(seed, precision):
    rng = np.random.default_rng(seed)
    G = sparse.random_array((1200, 1000), density=0.003, rng=rng, format="lil")
    G[5] = 1
    c = np.where(rng.random((1, 1000)) < 0.005, np.nan, 1) * rng.uniform(rng.choice([-1, 0.5]), 1, (1, 1000))
    folds = "rowMaxs(G * c), rowMins(c * G), rowSums(G * c), (G * c)[, 1:3], t(t(G * c))[, 4]"
    both(f"cbind({folds})", precision, 1e-5, G=G.tocsr(), c=c)


@pytest.mark.parametrize(
    "column",
    [np.array(["a", None, "b", "", "".join("ab"), "ab"], object), np.array([0.0, np.nan, -0.0, 2, -np.nan, 2])],
)
def test_categories_by_hashing(column, thresholds):
    expected = categories(column := np.tile(column, 3))
    thresholds(arrow_hashed_cells=0)
    assert [each.tolist() for each in categories(column)] == [each.tolist() for each in expected]


@pytest.mark.parametrize("how", ["eager", "warm"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("histograms(X, X, X[, 1], X, 1)", "codes must be from 1 to 1"),
        ("histograms(X, X, X[, 1] + 1, X, 2)", "groups must be from 0 to 2"),
        ("histograms(X, X, X[, 1], X * NaN, 2)", "columns must be from 1 to 2"),
        ("bestSplits(X, X)", "add up to 2"),
        ("bestSplits(X, t(seq(3, -1, -4)))", "lengths must be counts"),
        ('bestSplits(X, X[1, 1], "mse")', "impurity must be"),
        ('bestSplits(X, X[1, 1], "rss", 0, 1, X)', "tried must be 2x1"),
        ("descend(X, cbind(X, X[, 1]))", "children of a node must be later"),
        ("descend(X, matrix(0, 1, 3), X[, 1])", "starting nodes must be from 1 to 1"),
        ("linkedGroups(X, 1)", "vertices from 1 to 1"),
        ("pathLengths(cbind(X, -X[, 1]), 2, 1)", "cannot be negative"),
        ("nearestRows(X, X * NaN, 1)", "finite cells"),
        ("nearestRows(X, X, 3)", "k must be from 1 to 2"),
        ("pairsWithin(X, X[, 1], 1)", "B must be 2x2"),
    ],
)
def test_positions_are_checked(how, call, message):
    with pytest.raises(ScriptError, match=message):
        Module(f"f = function() {{ X = matrix(2, 2, 2); print({call}) }}", **{how: True}).call("f")


@settings(max_examples=25)
@given(SEEDS, st.integers(1, 300), st.sampled_from([0, 1, 212, 5000]))
def test_a_seeded_sample(seed, size, others):
    drawn = both(f"sample({size + others}, {size}, FALSE, {seed})")
    assert len(np.unique(drawn)) == size


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([0.0004, 0.5, 4, 39.5, 41]), st.sampled_from([1, 0.6]))
def test_seeded_poisson_counts(seed, mean, sparsity):
    counts = both(f'rand(rows=1002, cols=2, pdf="poisson", lambda={mean}, sparsity={sparsity}, seed={seed})')
    assert counts.mean() == pytest.approx(mean * sparsity, rel=0.2, abs=0.01)


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (2000, 1), (35_001, 1), (3003, 16), (1001, 64)])
@pytest.mark.parametrize("pdf", ["uniform", "normal"])
def test_a_narrow_random_matrix(rows, cols, pdf):
    drawn = both(f'rand(rows={rows}, cols={cols}, min=2, max=5, pdf="{pdf}", seed=-7)', rtol=1e-11 * (pdf == "normal"))
    assert len(np.unique(drawn)) == rows * cols


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([(1003, 1), (40, 1010)]), st.sampled_from([0.2, 0.5, 0.9]))
def test_a_mask_marks_the_cells_that_its_seed_draws(seed, shape, sparsity):
    rest = f"rows={shape[0]}, cols={shape[1]}, sparsity={sparsity}, seed={seed}"
    assert_array_equal(both(f"rand(min=1, max=1, {rest})"), both(f"rand(min=1, max=2, {rest})") > 0)


@pytest.mark.parametrize("pdf", ["uniform", "normal"])
@pytest.mark.parametrize("cols", [1, 1100])
def test_a_seed_gives_the_same_bits_once_its_kernel_is_hot(dslc, thresholds, pdf, cols):
    thresholds(min_compiled_random_cells=10**9, hot_family_seconds=0.002, small_cells=100)
    draw = f'rand(rows={5500 // cols}, cols={cols}, pdf="{pdf}", seed={{}})'.format
    script = f"first = {draw(7)}; print(sum(first) != 0); for (i in 1:40) print(sum({draw('i')} != first) > 0)"
    assert dslc.prints(script) == ["TRUE"] * 7 + ["FALSE"] + ["TRUE"] * 33


@settings(max_examples=20)
@given(SEEDS, PRECISIONS, st.sampled_from(["sum", "mean"]), st.sampled_from([-1, 3, 9]), st.sampled_from("CF"))
def test_sums_and_means_by_group(seed, precision, fn, count, order):
    rng = np.random.default_rng(seed)
    X, g = np.asarray(awkward(rng, (60, rng.integers(1, 4))), order=order), rng.choice([1, 2, 2.5, 6], (60, 1))
    both(f'aggregate(target=X, groups=g, fn="{fn}", ngroups={count})', precision, X=X, g=g)


@settings(max_examples=20)
@given(SEEDS, PRECISIONS, st.sampled_from(["L", "t(L)", "L + t(L)", "L * (L < 9)"]), st.sampled_from([1, 5]))
def test_triangular_systems(thresholds, seed, precision, A, sides):
    thresholds(substituted_rows=3)
    rng = np.random.default_rng(seed)
    L = np.tril(rng.random((14, 14))) + np.diag([*[8] * 13, 20])
    both(f"solve({A}, ({A}) %*% X)", precision, 1e-4, L=L, X=rng.random((14, sides)))


@settings(max_examples=60)
@given(st.lists(st.none() | st.text("ab \t\n\x0b\x1c\xa0é😀", max_size=9), max_size=6), st.integers(1, 4))
def test_a_column_is_cut_into_words_as_each_of_its_texts_is(texts, limit):
    frame = Frame([np.arange(len(texts)), columns.objects(texts)], ["INT64", "STRING"])
    spec = "{algo: split, out: position, id_cols: [1], tokenize_col: 2, algo_params: {regex: %s}}"
    with patch.object(tokens, "_is_long", lambda _: True):
        bulk, plain = (tokens.tokenize(frame, spec % json.dumps(blanks), limit) for blanks in (r"\s+", r"(\s)+"))
    assert (bulk.schema, [*map(list, bulk.columns)]) == (plain.schema, [*map(list, plain.columns)])


def test_a_small_table_of_many_pairs():
    rows, cols = np.random.default_rng(1).integers(1, 6, (2, 300_001, 1)).astype(float)
    expected = np.histogram2d(rows[:, 0], cols[:, 0], 5)[0]
    assert_array_equal(both("table(I, J)", I=rows, J=cols), expected)
    assert_array_equal(both("table(I, 1, J, 4, 2)", I=rows, J=cols), np.c_[expected[:4] @ np.arange(1, 6), np.zeros(4)])


@pytest.mark.parametrize("size", ["rows=2049, cols=1", "rows=60, cols=70", "rows=90, cols=70, sparsity=0.5"])
def test_normal_numbers_that_are_too_few_to_record(dslc, thresholds, size):
    thresholds(small_cells=32_768, hot_family_seconds=0.0002)
    draw = f'rand({size}, pdf="normal", seed={{}})'.format
    both(draw(7), rtol=1e-11)
    script = f"A = {draw(1)}; for (i in 2:9) B = {draw('i')}; print(sum(A != {draw(1)}) + sum(B != {draw(9)}))"
    assert dslc.prints(script) == ["0.0"]


@pytest.mark.parametrize("join", ["rbind", "cbind"])
def test_a_join_of_many_small_parts(dslc, thresholds, join):
    thresholds(small_cells=10, max_recorded_parts=2)
    X = np.arange(6.0).reshape(2, 3)
    joined = both(f"{join}(X, X * 2, X * 3)", X=X)
    assert_array_equal(joined, np.concatenate([X, X * 2, X * 3], axis=int(join == "cbind")))
    assert "the parts must have the same" in dslc.refuses(f"x = rand(rows=2, cols=1); print({join}(x, x, t(x)))")


@pytest.mark.parametrize("name", ["fft", "ifft", "fft_linearized", "ifft_linearized"])
@pytest.mark.parametrize("parts", ["A", "A, B"])
def test_a_large_fourier_transform(thresholds, name, parts):
    thresholds(min_threaded_fourier_cells=1)
    A, B = np.random.default_rng(0).normal(size=(2, 12, 7))
    text = f"""f = function(matrix[double] A, matrix[double] B) return (matrix[double] out) {{
        A = A + 1; [re, im] = {name}({parts}); out = cbind(re, im, A, B) }}"""
    expected, actual = (Module(text, **{how: True}).call("f", A, B)[0] for how in ("eager", "warm"))
    assert_allclose(actual, expected, atol=1e-12)


def test_a_map_over_distinct_texts(dslc, thresholds):
    Path("words.csv").write_text("".join(f" W{row},1\n" if row != 7 else ",1\n" for row in range(1, 61)))
    script = """F = read("words.csv", data_type="frame", format="csv", header=FALSE)[, 1]
        print(strjoin(map(F, "x -> x.trim().toLowerCase()"), "|"))
        F = map(F, "x -> x.substring(30 / (x.length() - 3))")"""
    expected = dslc.script(script)
    thresholds(arrow_hashed_cells=10)
    assert dslc.script(script) == expected
    assert expected.out.startswith("w1|w2|w3|w4|w5|w6||w8") and "of column C1" in expected.err
