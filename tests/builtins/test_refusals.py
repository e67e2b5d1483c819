"""Bad arguments are refused in the caller's terms."""

import pytest

SETUP = """
X = matrix("1 2  2 1  3 5  4 3", rows=4, cols=2)
y = matrix("1 2 1 2", rows=4, cols=1)
gappy = replace(target=X, pattern=5, replacement=NaN)
types = matrix("1 1 2", rows=1, cols=3)
"""

REFUSALS = {
    "arima(X=y, p=4)": "the length of X for these orders must be at least 5",
    "arima(X=gappy[, 2], p=1)": "X holds NaN",
    "garch(0 * y, 9, 0, 0, 0, 0, 0, 1, FALSE)": "only zeros",
    "ses(y, 1, 2)": "alpha must be between 0 and 1",
    "cox(cbind(X, y - 1, y ^ 0), seq(1, 3, 2), seq(2, 4, 2), 0 * y)": "a feature is constant",
    "km(X, seq(1, 2), 0 * y[1, ], 0 * y[1, ])": "the column of events must hold only 0 and 1",
    "gmm(gappy, 2)": "X holds NaN",
    "gmm(X=cbind(X, y ^ 0), n_components=1, reg_covar=0)": "raise reg_covar",
    "gmmPredict(X, t(y), X, X)": "precisions_cholesky of the model VVV must be 8x2",
    "gnmf(-X, 1)": "the smallest value in X must not be negative",
    "tSNE(gappy)": "X holds NaN",
    "knnGraph(X, 4)": "k must be from 1 to 3",
    "sherlock(X, y)": "must have the 1588 columns",
    "stableMarriage(X[1:2, ], X[1:2, ] ^ 0)": "each row of A must list the numbers 1 to 2",
    'cooccurrenceMatrix(as.frame("12"), 9, 2, TRUE, TRUE)': "holds no words",
    "lm(X, t(y))": "y must have 4 rows, one for each row of the data, but is 1x4",
    "lmCG(X, t(y))": "y must be 4x1, but is 1x4; transpose it",
    "lm(gappy, y, 1)": "X holds NaN or infinite values",
    "lm(X, y, 3)": "icpt must be from 0 to 2, but is 3",
    "lm(X=X, y=y, reg=-1)": "reg must not be negative",
    "lmPredict(X, y)": "must have 2 rows, or 3 with an intercept, but it is 4x1",
    "lmPredict(X=X, B=y[1:2, ], icpt=1)": "no row for an intercept",
    "glm(X=X, Y=y, dfam=2)": "set yneg",
    "glm(X=X, Y=y, link=2)": "dfam=1 with link=2 is unknown",
    "glm(X=X, Y=y - 1, vpow=2)": "needs positive responses",
    "multiLogReg(X, y / 2)": "Y must hold whole numbers from 1, but 2 of its cells do not",
    "l2svm(X, y * 0)": "only one class",
    "naiveBayes(-X, y)": "the smallest count in D must not be negative",
    "decisionTree(X - 1, y, types)": "X must hold whole numbers from 1",
    "decisionTree(X, y, t(y))": "must be 1x3, but is 1x4",
    'randomForest(X=X, y=y, ctypes=types, impurity="mse")': 'but is "mse"',
    "decisionTreePredict(X=X, ctypes=types, M=t(y))": "does not hold a whole tree",
    "randomForestPredict(X=X, ctypes=types, M=t(seq(1, 9)))": "not a forest for 2 features",
    "xgboost(X=X, y=y, sml_type=2)": "y must hold only 0 and 1",
    "kmeans(X, 5)": "k must be from 1 to 4, but is 5",
    "kmeans(gappy, 2)": "X holds NaN",
    "kmeansPredict(X, y)": "C must have 2 columns",
    "pca(gappy)": "X holds NaN",
    "knnbf(X, X, 9)": "k_value must be from 1 to 4",
    'alsCG(X=X, regType="L1")': 'but is "L1"',
    "split(X, y, 70)": "f must be above 0 and below 1",
    "toOneHot(y, 1)": "numClasses must be at least 2",
    "imputeByMean(gappy, y)": "mask must be 1x2, but is 4x1",
    "frequencyEncode(X * 999999999, t(y[1:2, ]))": "too large for a table with an entry for each code",
    "WoE(X / 2, y, t(y[1:2, ]))": "each masked column of X must hold whole numbers from 1",
    "imputeByFD(y, y - 1, 0.5)": "Y holds 0, which stands for no value",
    'imputeByKNN(X * NaN, "dist_missing")': "needs a row without gaps",
    "tomeklink(X / 0, y)": "X holds infinite values",
    "smote(X, t(y[1:2, ]), 100, 4)": "k must be from 1 to 3",
    "adasyn(X, X[, 2] == 5)": "the class 1.0 has one row",
    "ampute(gappy)": "X holds NaN",
    "ampute(X=X, freq=y[1:2, ])": "freq must hold shares that add up to 1",
    'raSelection(X, 1, "=", 1)': 'but is "="',
    'dedup(as.frame(X), matrix(0, 0, 0), as.frame("a"))': "needs an embedding for each word",
    "denialConstraints(as.frame(X), as.frame(cbind(X, X, X, X) * 0))": 'names no column "0.0"',
    "img_mirror_linearized(X, TRUE, 2, 2)": "img_matrix must be 4x4",
    "mse(X, y)": "Y must be 4x2, but is 4x1",
    "auc(X[, 1], y)": "exactly two different labels",
    "components(X)": "G must be 4x4",
    "cspline(y, y, 1)": "strictly ascending",
    "img_crop(X, 2, 2, 0, 0)": "x_offset must be from 1 to 1",
    "img_transform(X, 2, 2, 1, 1, 0, 1, 1, 0, 0)": "flatten the image",
    'na_locf(gappy, "last")': 'but is "last"',
    'ffTrain(X=X, Y=y, out_activation="logits", loss_fcn="mse")': 'but is "mse"',
    "lenetTrain(X, X, X, X, 1, 4, 4)": "X must be 4x16",
}


@pytest.mark.parametrize("call", REFUSALS)
def test_refusal(dslc, call):
    error = dslc.refuses(f"{SETUP}result = {call}")
    assert REFUSALS[call] in error
    assert "main.dml:6" in error


def test_a_script_cannot_replace_what_a_builtin_calls(dslc):
    script = """
    scale = function(double x) return (double y) { y = x }
    [scores, components] = pca(X=matrix("1 3", rows=2, cols=1), K=1, scale=FALSE)
    print(max(scores))
    """
    assert dslc.prints(script) == ["1.0"]
