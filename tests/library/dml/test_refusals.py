"""Bad calls of native builtins end in an error that speaks of the script's values."""

import pytest

VALUES = 'X = matrix(seq(1, 6), 2, 3); v = seq(1, 3); S = matrix("1 2 2 4", 2, 2); E = matrix(0, 0, 1)\n'


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("table(v - 1, v)", "add 1 to labels that start at 0"),
        ("table(v, v / 0)", "holds Infinity"),
        ("table(v, t(v[1:2, ]))", "3x1 and 1x2"),
        ("table(v * 1e15, v + 1)", "not enough memory"),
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
        ("length(matrix(0, 2^40, 2^40))", "does not fit in 64 bits"),
        ("matrix(0, -1, 2)", "must not be negative"),
        ('matrix("1,2", 1, 2)', "separate the numbers with blanks"),
        ('matrix("1 2 3", 2, 2)', "3 numbers, but 2x2 needs 4"),
        ("seq(1, 5, -1)", "never gets from 1 to 5"),
        ("X + list(1)", "got a list of 1"),
        ('X + "a"', "toString(...)"),
        ("X[2:1, ]", "a range must not end before it starts"),
        ('X[, "a"]', "only the columns of a frame have names"),
        ("remove(list(1), 2)", "entry 2 is outside a list of 1"),
        ("cbind(list())", "the list is empty"),
        ("toString(X, decimal=2000)", "at most 1100"),
        ("bitwShiftR(1, -1)", "shift the other way"),
        ("rand(sparsity=2)", "between 0 and 1"),
        ("sample(0, 1)", "at least 1"),
        ("order(target=X, by=E)", "names no column"),
        ("contains(X, v)", "must be a row of the 2x3 target"),
        ("cov(v, t(v))", "must be 3x1 like the values"),
        ("moment(v, 1)", "at least 2"),
        ("quantile(v)", "missing argument p"),
        ("pnorm(1, sd=0)", "sd must be positive"),
        ('aggregate(target=v, groups=v, fn="sum", ngroups=-2)', "cannot be -2"),
        ("rowClassMeet(X, S)", "must be 2x3 like A"),
        ("svd(E)", "at least one cell"),
        ("fft(X, S)", "the imaginary part is 2x2"),
        ("stft(X, 2)", "a window size and an overlap"),
        ('frame("a", -1, 1)', "must not be negative"),
        ('frame("a", 1, 3, ["FP64", "INT32"])', "2 types for 3 columns"),
        ('frame("a", 1, 1, "FP64")', 'row 1 of column 1: "a" is not a number'),
        ('as.frame(X, list("a"))', "1 name for 3 columns"),
        ("max_pool(X, input_shape=[2, 3], pool_size=[1, 1])", "must be [N, C, H, W]"),
        ('batch_norm2d(X, v, v, v, S, "train", 0, 0)', "ema_var is 2x2, but gamma is 3x1"),
        ('batch_norm2d(X, v, v, v, v, "eval", 0, 0)', 'must be "train" or "test"'),
        ("lineage(X)", "not supported: dslc keeps no trace"),
        ("federated(addresses=list(), ranges=list())", "not supported"),
    ],
)
def test_refusal(dslc, call, words):
    error = dslc.refuses(f"{VALUES}result = {call}\nprint(toString(result))")
    assert "main.dml:2:" in error
    assert words in error


def test_gradcheck_of_a_forward_function_without_results(dslc):
    script = """
        forward = function(matrix[double] X) { }
        backward = function(matrix[double] X) return (matrix[double] dX) { dX = X }
        gradcheck(X="2x2")"""
    assert "forward gives no result" in dslc.refuses(script, "--seed", "-5")
