"""Bad calls of native builtins end in an error that speaks of the script's values."""

import pytest

VALUES = 'X = matrix(seq(1, 6), 2, 3); v = seq(1, 3); S = matrix("1 2 2 4", 2, 2); E = matrix(0, 0, 1)\n'


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("table(v - 1, v)", "add 1 to labels that start at 0"),
        ("table(v, v / 0)", "holds Infinity"),
        ("table(v, t(v))", "3x1 and 1x3"),
        ("table(v * 1e15, v)", "not enough memory"),
        ("table(v, v, v, 3)", "both rows and columns"),
        ("order(target=X, by=4)", "2x3 matrix by column 4"),
        ('removeEmpty(target=X, margin="row")', "did you mean rows?"),
        ('removeEmpty(target=X, margin="rows", select=v)', "each of the 2 rows"),
        ("rowIndexMax(t(E))", "1x0 matrix has no column"),
        ('outer(t(v), v, "*")', "a column and a row"),
        ('ppred(1, 2, "<")', "needs a matrix"),
        ("diag(t(v))", "transpose it"),
        ("trace(X)", "must be square"),
        ("cumsumprod(X)", "two columns"),
        ("solve(S, v)", "b needs 2 rows"),
        ("solve(S, v[1:2] + 1)", "singular"),
        ("inv(S)", "singular"),
        ("cholesky(X[, 1:2])", "not symmetric"),
        ("svd(X / 0)", "NaN or Inf"),
        ('eigen(matrix("0 -1 1 0", 2, 2))', "complex eigenvalues"),
        ("sqrtMatrixJava(-S)", "no real principal square root"),
        ("median(X)", "needs a vector"),
        ("median(E)", "at least one value"),
        ("median(v, v / 2)", "cannot be 0.5"),
        ("quantile(v, 75)", "between 0 and 1"),
        ("moment(v, v)", "missing argument order"),
        ('aggregate(target=v, groups=v, fn="centralmoment")', "order of 2, 3 or 4"),
        ('aggregate(target=X, groups=v, fn="sum")', "each row of the 2x3 target"),
        ('cdf(target=1, dist="t")', "missing argument df"),
        ('cdf(target=1, dist="exp", sd=1)', "no parameter sd"),
        ("qnorm(target=2)", "from 0 to 1"),
        ('einsum("ij,jk->ik", X, X)', "index j has size 3, but 2"),
        ('einsum("ijk->i", X)', "up to two letters"),
        ("stft(X, 2, 2)", "below the window size 2"),
        ("bitwShiftL(1, 63)", "overflow"),
        ("sample(3, 4)", "with replacement"),
        ('rand(pdf="poisson", lambda=0)', "lambda must be above 0"),
        ("lstm(X, X, v, S, S, TRUE)", "(D + M) x 4M"),
        ("lineage(X)", "not supported: dslc keeps no trace"),
        ("federated(addresses=list(), ranges=list())", "not supported"),
    ],
)
def test_refusal(dslc, call, words):
    error = dslc.refuses(f"{VALUES}result = {call}\nprint(toString(result))")
    assert "main.dml:2:" in error
    assert words in error
