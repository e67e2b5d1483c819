"""Whether a zero hides a NaN follows from how its matrix was made, at any size and on any path."""

import pytest

START = """
n = {n}
P = table(seq(1, n), rev(seq(1, n)))
D = matrix(1, n, 2); D[2, 1] = NaN
Z = matrix(0, n, n); Z[1, 2] = 1
"""
# With the number of NaN, given the side n.
EXPRESSIONS = {
    "P %*% D": lambda n: 1,
    "t(D) %*% t(P)": lambda n: 1,
    "diag(seq(1, n)) %*% D": lambda n: 1,
    "P[n - 1, ] %*% D": lambda n: 1,
    "P[1:2, ] %*% D": lambda n: 0,
    "(abs(P) / 2 + t(P)) %*% P %*% D": lambda n: 1,
    "cbind(P > 0, matrix(1, n, 1)) %*% rbind(D, D[1, ])": lambda n: 1,
    "removeEmpty(target=P, margin='rows') %*% D": lambda n: 1,
    "P * log(P)": lambda n: 0,
    "log(P) * P": lambda n: 0,
    "P * D[, 1]": lambda n: 1,
    "P / matrix(0, n, n)": lambda n: 0,
    "P / P": lambda n: n * n - n,
    "(P + 0) %*% D": lambda n: n,
    "Z %*% D": lambda n: n,
    "Z * log(Z)": lambda n: n * n - 1,
    "Z * (D %*% t(D))": lambda n: 2 * n - 1,
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("path", ["at_once", "eager", "planned", "stored_sparse", "device"])
def test_the_count_of_nan(dslc, request, thresholds, expression, path):
    options = {"eager": ["--eager"], "device": ["--force-gpu"]}.get(path, [])
    if fixture := {"planned": "compile_everything", "stored_sparse": "always_sparse", "device": "stand_in"}.get(path):
        request.getfixturevalue(fixture)
    if path == "stored_sparse":
        thresholds(sparse_zeros_cells=1)
    printed = dslc.prints(START.format(n=6) + f"print(sum(is.nan({expression})))", *options)
    assert printed == [f"{EXPRESSIONS[expression](6)}.0"]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_count_of_nan_in_a_large_matrix(dslc, expression):
    printed = dslc.prints(START.format(n=1100) + f"print(sum(is.nan({expression})))")
    assert printed == [f"{EXPRESSIONS[expression](1100)}.0"]


@pytest.mark.parametrize("expression", [each for each in EXPRESSIONS if "removeEmpty" not in each])
def test_the_count_of_nan_in_a_compiled_loop(dslc, thresholds, expression):
    thresholds(hot_loop_work=0)
    loop = f"s = 0.0\nfor (i in 1:4) {{ s += sum(is.nan({expression})); if (i == 3) P = P + 0 }}"
    script = START.format(n=6) + loop + "\nprint(s); print(sum(is.nan(P %*% D)))"
    assert dslc.prints(script) == dslc.prints(script, "--eager")


@pytest.mark.parametrize("side", [40, 1100])
@pytest.mark.parametrize(("sparsity", "hides"), [(0.01, True), (0.3, True), (0.9, False)])
def test_a_random_matrix_goes_by_its_sparsity(dslc, side, sparsity, hides):
    script = f"X = rand(rows={side}, cols={side}, sparsity={sparsity}, seed=1)\nprint(is.nan(sum(X * log(X))))"
    assert dslc.prints(script) == ["FALSE" if hides else "TRUE"]


def test_a_mask_written_into_zeros_spares_a_product_that_must_be_finite(dslc):
    script = """
        X = matrix(0, 300000, 300000); X[5, 7] = 2
        W = matrix(1, 300000, 2) + seq(1, 300000) * 0
        print(sum(X * log(W %*% t(W))) / log(2) + " " + sum(X / (W %*% t(W) + 2)))"""
    assert dslc.prints(script) == ["2.0 0.5"]


@pytest.mark.parametrize("side", [5, 1100])
def test_a_row_of_nan_has_its_extreme_in_the_first_column(dslc, side):
    script = START.format(n=side) + "P[1, ] = matrix(NaN, 1, n)\nprint(min(rowIndexMax(P) + rowIndexMin(P)))"
    assert dslc.prints(script) == ["2.0"]


@pytest.mark.parametrize("side", [6, 1100])
@pytest.mark.parametrize(("name", "hides"), [("P.mtx", True), ("P.ijv", True), ("P.bin", True), ("P.npy", False)])
def test_a_file_goes_by_its_format(dslc, side, name, hides):
    script = START.format(n=side) + f'write(P, "{name}")\nX = read("{name}")\nprint(is.nan(sum(X * log(X))))'
    assert dslc.prints(script) == ["FALSE" if hides else "TRUE"]
