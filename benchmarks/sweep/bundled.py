"""The cases of the builtins written in DML. Where a twin iterates, both sides get about the same number of steps."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import interpolate, ndimage, signal, spatial, special, stats
from scipy.sparse import csgraph
from sklearn import (
    clone,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    manifold,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401

from sweep.case import QUADRATIC, Case
from sweep.inputs import made

_TYPES = "types = cbind(ones, as.matrix(2))"
_SAMPLE = f"{_TYPES}; m = min(n, 5000); D = codes[1:m, ]; Y = labels[1:m, ]"
_NETWORK = 'out_activation="logits", loss_fcn="l2", epochs=1'
_DIGITS = "D = images / 255; Y = toOneHot(labels, 5)"
_FACTORS = "R = rand(rows=10, cols=2000); users = seq(1, n)"
_SURVIVAL = "T = cbind(keys, x < 0.7, labels, X)"
_PIPELINE = "[steps, appliers, settings, stored] = pipeline(); D = as.frame(cbind(gappy, y))"
_FIT = 'pip=steps, applyFunc=appliers, hp=stored, evaluationFunc="cleaning_score", evalFunHp=as.matrix(1)'
_SEARCH = 'primitives=primitives, evaluationFunc="cleaning_score", evalFunHp=as.matrix(1), seed=1'
_SHEAR = [[1, 0.1], [0.3, 1]]
_TREE = tree.DecisionTreeClassifier(max_depth=9, min_samples_leaf=20, max_features="sqrt")
_FOREST = ensemble.RandomForestClassifier(16, max_depth=9, min_samples_leaf=20, max_samples=0.2, n_jobs=-1)
_BOOSTER = ensemble.HistGradientBoostingRegressor(max_iter=7, max_depth=5, early_stopping=False)


@cache
def _fitted(model: Any) -> Any:
    """Only a twin's first run pays for this."""
    return clone(model).fit(made("codes", 5000), made("labels", 5000))


def _errors(name: str, function: Callable[[Any, Any], Any]) -> Case:
    return Case(name, 50_000, f"{name}(X, Z)", lambda X, Z: function(X, Z))


def _batch(images: Any) -> Any:
    return images.reshape(-1, 32, 32)


def _painted(images: Any) -> Any:
    result = images.copy()
    result[..., 3:15, 2:12] = 0
    return result


def _page_rank(graph: Any, ranks: Any) -> Any:
    for _ in range(20):
        ranks = 0.85 * (graph @ ranks) + 0.15 * ranks.sum()
    return ranks


# fmt: off
GROUPS = {
    "regression": [
        Case("lm", 100_000, "lm(X, y, icpt=1, verbose=FALSE)", lambda X, y: linear_model.Ridge().fit(X, y)),
        Case("lmDS", 10_000, "lmDS(wide, x, icpt=2)", lambda wide, x: linear_model.Ridge().fit(wide, x)),
        Case("lmCG", 20_000, "lmCG(S, x, maxi=10, tol=0)",
             lambda S, x: linear_model.Ridge(solver="sparse_cg", max_iter=10, tol=0, fit_intercept=False).fit(S, x)),
        Case("lmPredict", 100_000, "lmPredict(X, t(ones))", lambda X, ones: X @ ones.T),
        Case("lmPredictStats", 500_000, "lmPredictStats(x, z, TRUE)", lambda x, z: metrics.r2_score(z, x)),
        Case("cvlm", 20_000, "cvlm(X, y, 5)",
             lambda X, y: model_selection.cross_val_predict(linear_model.Ridge(), X, y)),
        Case("steplm", 10_000, "steplm(X, y)"),
        Case("lasso", 10_000, "lasso(X, y, maxi=30)",
             lambda X, y, n: linear_model.Lasso(1 / n, fit_intercept=False, max_iter=30).fit(X, y)),
        Case("glm", 20_000, "glm(X, labels, vpow=1, icpt=1)",
             lambda X, labels: linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, labels)),
        Case("glmPredict", 100_000, "glmPredict(X, t(ones), vpow=1, verbose=FALSE)",
             lambda X, ones: np.exp(X @ ones.T)),
        Case("gridSearch", 20_000, 'gridSearch(X, y, "lm", "squared_error", params=list("reg"), '
             "paramValues=list(seq(1, 5)))",
             lambda X, y: [linear_model.Ridge(reg).fit(X, y).score(X, y) for reg in range(1, 6)]),
        Case("hyperband", 3_000, 'hyperband(X, y, Z, y, list("reg"), matrix("0 1", 1, 2), R=9)'),
        Case("cspline", 50_000, "K = seq(1, n); cspline(K, x, 2.5)",
             lambda K, x: interpolate.CubicSpline(K.ravel(), x, bc_type="natural")(2.5)),
        Case("cox", 5_000, f"{_SURVIVAL}; cox(T, seq(1, 2), seq(4, 13), as.matrix(0))"),
        Case("km", 20_000, f'{_SURVIVAL}; km(T, seq(1, 2), as.matrix(3), as.matrix(0), test_type="log-rank")'),
        Case("shapExplainer", 10, 'shapExplainer("lmPredict", list(B=t(ones)), X, Z, n_samples=10)'),
    ],
    "classification": [
        Case("l2svm", 20_000, "l2svm(X, binary)", lambda X, binary: svm.LinearSVC(tol=0.01).fit(X, binary)),
        Case("l2svmPredict", 100_000, "l2svmPredict(X, t(ones))", lambda X, ones: X @ ones.T > 0),
        Case("msvm", 5_000, "msvm(X, labels)", lambda X, labels: svm.LinearSVC(tol=0.01).fit(X, labels)),
        Case("msvmPredict", 100_000, "W = t(Z[1:5, ]); msvmPredict(X, W)", lambda X, W: (X @ W).argmax(1)),
        Case("multiLogReg", 3_000, "multiLogReg(X, labels)",
             lambda X, labels: linear_model.LogisticRegression(solver="newton-cg").fit(X, labels)),
        Case("multiLogRegPredict", 50_000, "B = t(Z[1:5, ]); multiLogRegPredict(X, B)",
             lambda X, B: special.softmax(X @ B, axis=1).argmax(1)),
        Case("naiveBayes", 50_000, "naiveBayes(codes, labels)",
             lambda codes, labels: naive_bayes.MultinomialNB().fit(codes, labels)),
        Case("naiveBayesPredict", 100_000, "C = Z[1:5, ]; naiveBayesPredict(X, matrix(0.2, 5, 1), C)",
             lambda X, C: (X @ np.log(C.T) + np.log(0.2)).argmax(1)),
        Case("gaussianClassifier", 50_000, "gaussianClassifier(X, binary, verbose=FALSE)",
             lambda X, binary: discriminant_analysis.QuadraticDiscriminantAnalysis().fit(X, binary)),
    ],
    "trees": [
        Case("decisionTree", 10_000, f"{_TYPES}; decisionTree(codes, labels, types)",
             lambda codes, labels: _TREE.fit(codes, labels)),
        Case("decisionTreePredict", 50_000,
             f"{_SAMPLE}; M = decisionTree(D, Y, types); decisionTreePredict(X=codes, ctypes=types, M=M)",
             lambda codes: _fitted(_TREE).predict(codes)),
        Case("randomForest", 5_000, f"{_TYPES}; randomForest(codes, labels, types, sample_frac=0.2)",
             lambda codes, labels: _FOREST.fit(codes, labels)),
        Case("randomForestPredict", 20_000, f"{_SAMPLE}; M = randomForest(D, Y, types, sample_frac=0.2); "
             "randomForestPredict(X=codes, ctypes=types, M=M)", lambda codes: _fitted(_FOREST).predict(codes)),
        Case("xgboost", 10_000, "xgboost(X, y)", lambda X, y: _BOOSTER.fit(X, y)),
        Case("xgboostPredictRegression", 30_000, f"{_SAMPLE}; M = xgboost(D, Y); xgboostPredictRegression(codes, M)",
             lambda codes: _fitted(_BOOSTER).predict(codes)),
        Case("xgboostPredictClassification", 30_000,
             f"{_SAMPLE}; M = xgboost(D, Y > 2, sml_type=2); xgboostPredictClassification(codes, M)",
             lambda codes: special.expit(_fitted(_BOOSTER).predict(codes))),
        Case("impurityMeasures", 30_000, 'impurityMeasures(X, labels, ones, method="gini")'),
        Case("sliceLine", 2_000, "e = exp(y); sliceLine(codes, e, maxL=2, alpha=0.95)"),
        Case("incSliceLine", 2_000, "e = exp(y); incSliceLine(addedX=codes, addedE=e, maxL=2, alpha=0.95)"),
        Case("sliceLineExtract", 50_000,
             "K = codes[1:4, ] * (Z[1:4, ] < 0.2); sliceLineExtract(codes, y, K, K[, 1:4])"),
    ],
    "neighbours": [
        Case("dist", 300, "dist(X)", lambda X: metrics.euclidean_distances(X), QUADRATIC),
        Case("knnbf", 500, "knnbf(wide, wide)",
             lambda wide: neighbors.NearestNeighbors().fit(wide).kneighbors(wide), QUADRATIC),
        Case("knnbf/plane", 5_000, "knnbf(points, points)", lambda points: spatial.KDTree(points).query(points, 5)),
        Case("knn", 10_000, "T = Z[1:min(n, 200), ]; knn(X, T, labels, CL_T=2)",
             lambda X, T, labels: neighbors.KNeighborsClassifier(algorithm="brute").fit(X, labels).predict(T)),
        Case("knnGraph", 2_000, "knnGraph(points, 5)", lambda points: neighbors.kneighbors_graph(points, 5)),
        Case("dbscan", 3_000, "dbscan(points, 1.4, 5)", lambda points: cluster.DBSCAN(1.4).fit(points)),
        Case("dbscanApply", 2_000, "M = points + 0.5; dbscanApply(points, M, 1.4)",
             lambda points, M: spatial.KDTree(M).query(points, distance_upper_bound=1.4)),
        Case("kmeans", 20_000, "kmeans(X, runs=1, max_iter=10, eps=0)",
             lambda X: cluster.KMeans(10, init="random", n_init=1, max_iter=10, tol=0).fit(X)),
        Case("kmeansPredict", 100_000, "C = Z[1:10, ]; kmeansPredict(X, C)",
             lambda X, C: metrics.pairwise_distances_argmin(X, C)),
        Case("quantizeByCluster", 5_000, "quantizeByCluster(X, M=2, runs=1, max_iter=10)"),
        Case("gmm", 5_000, 'gmm(X, init_params="random", iter=10, tol=0)',
             lambda X: mixture.GaussianMixture(3, init_params="random", max_iter=10, tol=0).fit(X)),
        Case("gmmPredict", 50_000, "U = diag(t(ones)); gmmPredict(X, matrix(1 / 3, 1, 3), Z[1:3, ], rbind(U, U, U))"),
        Case("tSNE", 30, "tSNE(X, perplexity=5, max_iter=250, tol=0)",
             lambda X: manifold.TSNE(perplexity=5, max_iter=250).fit(X), QUADRATIC),
    ],
    "graphs": [
        Case("components", 10_000, "components(graph)", lambda graph: csgraph.connected_components(graph, False)),
        Case("components/chain", 20_000, "components(chain)", lambda chain: csgraph.connected_components(chain, False)),
        Case("shortestPath", 10_000, "shortestPath(G=graph, sourceNode=1)",
             lambda graph: csgraph.dijkstra(graph, indices=0)),
        Case("shortestPath/chain", 20_000, "shortestPath(G=chain, sourceNode=1)",
             lambda chain: csgraph.dijkstra(chain, indices=0)),
        Case("pageRank", 10_000, "pageRank(graph, x)", lambda graph, x: _page_rank(graph, x)),
        Case("deepWalk", 50, "deepWalk(graph, 2, 16, 1, 8)"),
        Case("stableMarriage", 50, "stableMarriage(A, t(A), FALSE)", None, QUADRATIC),
        Case("hospitalResidencyMatch", 100, "R = outer(groups, t(seq(1, 10)), '+') %% 10 + 1; "
             "hospitalResidencyMatch(R, t(X), matrix(n %/% 12, 10, 1))"),
    ],
    "factors": [
        Case("pca", 10_000, "pca(wide, 5, scale=FALSE)", lambda wide: decomposition.PCA(5).fit_transform(wide)),
        Case("pcaTransform", 100_000, "C = t(Z[1:3, ]); pcaTransform(X, C, ones, ones)",
             lambda X, C, ones: (X - ones) / ones @ C),
        Case("pcaInverse", 100_000, "Y = X[, 1:3]; C = t(Z[1:3, ]); pcaInverse(Y, C, ones, ones)",
             lambda Y, C, ones: Y @ C.T * ones + ones),
        Case("ppca", 3_000, "ppca(wide, 5)",
             lambda wide: decomposition.PCA(5, svd_solver="randomized").fit_transform(wide)),
        Case("pnmf", 1_000, "pnmf(S, 10, verbose=FALSE)", lambda S: decomposition.NMF(
             10, init="random", solver="mu", beta_loss="kullback-leibler", max_iter=10, tol=0).fit(S)),
        Case("gnmf", 3_000, "gnmf(S, 10)",
             lambda S: decomposition.NMF(10, init="random", solver="mu", max_iter=10, tol=0).fit(S)),
        Case("alsCG", 1_000, "alsCG(S, maxi=2, check=FALSE)"),
        Case("alsDS", 1_000, "alsDS(S, maxi=2)"),
        Case("alsPredict", 500, f"{_FACTORS}; alsPredict(users, S, X, R)",
             lambda S, X, R: (X @ R) * (S.toarray() == 0)),
        Case("alsTopkPredict", 300, f"{_FACTORS}; alsTopkPredict(users, S, X, R)",
             lambda S, X, R: ((X @ R) * (S.toarray() == 0)).argpartition(-5)[:, -5:]),
    ],
    "networks": [
        Case("sigmoid", 100_000, "sigmoid(X)", lambda X: special.expit(X)),
        Case("softmax", 50_000, "softmax(X)", lambda X: special.softmax(X, axis=1)),
        Case("logSumExp", 30_000, 'logSumExp(X, "rows")', lambda X: special.logsumexp(X, axis=1)),
        Case("ffTrain", 2_000, f"ffTrain(X=X, Y=x, {_NETWORK})",
             lambda X, x: neural_network.MLPRegressor(
                 hidden_layer_sizes=[128], solver="sgd", batch_size=64, max_iter=1).fit(X, x)),
        Case("ffPredict", 10_000, f"M = ffTrain(X=X[1:30, ], Y=x[1:30, ], {_NETWORK}); ffPredict(M, X)",
             lambda X, M: np.maximum(X @ M["W1"] + M["b1"], 0) @ M["W2"] + M["b2"]),
        Case("lenetTrain", 4, f"{_DIGITS}; lenetTrain(D, Y, D, Y, 1, 32, 32, epochs=1)"),
        Case("lenetPredict", 20, f"{_DIGITS}; M = lenetTrain(D[1:8, ], Y[1:8, ], D, Y, 1, 32, 32, epochs=1); "
             "lenetPredict(M, D, 1, 32, 32)"),
        Case("autoencoder_2layer", 2_000, "autoencoder_2layer(wide, 50, 5, 1)"),
        Case("independentSubnetTrain", 2_000, 'independentSubnetTrain(subnet_model(), X, x, X, x, "subnet_step", '
             '"subnet_mean", 1, 64, 10, 2, list(), FALSE, 2, list(1, 2))'),
        Case("sherlock", 8, "D = rand(rows=n, cols=1588); sherlock(D, toOneHot(binary, 2))"),
        Case("sherlockPredict", 100, 'arguments = sherlock_arguments(n); eval("sherlockPredict", arguments)'),
    ],
    "metrics": [
        _errors("mse", metrics.mean_squared_error), _errors("rmse", metrics.root_mean_squared_error),
        _errors("mae", metrics.mean_absolute_error), _errors("mape", metrics.mean_absolute_percentage_error),
        _errors("nrmse", lambda X, Z: metrics.root_mean_squared_error(X, Z) / np.ptp(X)),
        _errors("psnr", lambda X, Z: 20 * np.log10(X.max() / metrics.root_mean_squared_error(X, Z))),
        _errors("smape", lambda X, Z: np.mean(2 * abs(X - Z) / (abs(X) + abs(Z)))),
        _errors("msmape", lambda X, Z: np.mean(2 * abs(X - Z) / np.maximum(abs(X) + abs(Z), 0.5))),
        Case("differenceStatistics", 10_000, "differenceStatistics(X, Z)"),
        Case("auc", 50_000, "auc(binary, x)", lambda binary, x: metrics.roc_auc_score(binary, x)),
        Case("confusionMatrix", 100_000, "confusionMatrix(labels, binary)",
             lambda labels, binary: metrics.confusion_matrix(binary, labels)),
        Case("fdr", 100_000, "fdr(lopsided, binary)",
             lambda lopsided, binary: 1 - metrics.precision_score(binary, lopsided, average=None)),
        Case("f1Score", 100_000, "f1Score(lopsided, binary)",
             lambda lopsided, binary: metrics.f1_score(binary, lopsided)),
        Case("mcc", 100_000, "mcc(lopsided - 1, binary - 1)",
             lambda lopsided, binary: metrics.matthews_corrcoef(binary, lopsided)),
        Case("getAccuracy", 100_000, "getAccuracy(labels, binary, TRUE)",
             lambda labels, binary: metrics.balanced_accuracy_score(labels, binary)),
    ],
    "statistics": [
        Case("cor", 10_000, "cor(wide)", lambda wide: np.corrcoef(wide.T)),
        Case("skewness", 50_000, "skewness(X)", lambda X: stats.skew(X, axis=None)),
        Case("flattenQuantile", 50_000, "flattenQuantile(X, seq(1, 3) / 4)",
             lambda X: np.quantile(X, [0.25, 0.5, 0.75])),
        Case("univar", 20_000, "univar(X, ones)", lambda X: (stats.describe(X), stats.trim_mean(X, 0.25))),
        Case("bivar", 10_000, "D = cbind(X[, 1:2], codes[, 3:4]); C = t(seq(1, 4)); T = max(C - 1, 1); "
             "bivar(D, C, C, T, T, FALSE)"),
        Case("stratstats", 10_000, "stratstats(X, y, labels)"),
        Case("statsNA", 100_000, "G = gappy[, 1]; statsNA(G)"),
        Case("arima", 2_000, "arima(series, max_func_invoc=50, p=1, q=1)"),
        Case("outlierByArima", 50_000, "outlierByArima(series, p=2)"),
        Case("garch", 1_000, "garch(series, 5, 0.9, 0.1, 0.01, 0.1, 0.01, 1, FALSE)"),
        Case("ses", 200_000, "ses(series)", lambda series: signal.lfilter([0.5], [1, -0.5], series)[-1]),
        Case("ema", 10_000, 'D = as.frame(gappy); ema(D, 1, "single", 4, 0.5, 0.5, 0.5)',
             lambda D: D.ewm(alpha=0.5, adjust=False).mean()),
        Case("matrixProfile", 400, "matrixProfile(series, 16)", None, QUADRATIC),
    ],
    "scaling": [
        Case("scale", 50_000, "scale(X)", lambda X: preprocessing.StandardScaler().fit_transform(X)),
        Case("scaleApply", 100_000, "scaleApply(X, ones, 2 * ones)", lambda X, ones: (X - ones) / (2 * ones)),
        Case("scaleRobust", 20_000, "scaleRobust(X)", lambda X: preprocessing.robust_scale(X)),
        Case("scaleRobustApply", 100_000, "scaleRobustApply(X, ones, zeros, 2 * ones)",
             lambda X, ones: (X - ones) / (2 * ones)),
        Case("normalize", 50_000, "normalize(X)", lambda X: preprocessing.minmax_scale(X)),
        Case("normalizeApply", 100_000, "normalizeApply(X, ones, 3 * ones)", lambda X, ones: (X - ones) / (2 * ones)),
        Case("scaleMinMax", 50_000, "scaleMinMax(X)", lambda X: preprocessing.minmax_scale(X)),
        Case("winsorize", 20_000, "winsorize(X=X, verbose=FALSE)",
             lambda X: X.clip(*np.quantile(X, [0.05, 0.95], axis=0))),
        Case("winsorizeApply", 100_000, "winsorizeApply(X, zeros, ones / 2)", lambda X, ones: X.clip(0, ones / 2)),
        Case("outlier", 50_000, "outlier(X, FALSE)", lambda X: abs(X - X.mean(0)).argmax(0)),
        Case("outlierByIQR", 20_000, "outlierByIQR(X=X, k=0.4, max_iterations=1)",
             lambda X: X * (abs(X - 0.5) < 0.9 * stats.iqr(X, axis=0))),
        Case("outlierByIQRApply", 100_000, "outlierByIQRApply(X, ones / 4, ones * 3 / 4, ones / 2, 0.4, 1)",
             lambda X, ones: X * (abs(X - ones / 2) < 0.45)),
        Case("outlierBySd", 50_000, "outlierBySd(X=X, k=1.6, max_iterations=1)",
             lambda X: X * (abs(stats.zscore(X)) < 1.6)),
        Case("outlierBySdApply", 100_000, "outlierBySdApply(X, ones / 2, ones / 4, 1.8, 1)",
             lambda X, ones: X * (abs(X - ones / 2) < 0.45)),
        Case("selectByVarThresh", 50_000, "selectByVarThresh(X, 0.01)",
             lambda X: feature_selection.VarianceThreshold(0.01).fit_transform(X)),
        Case("toOneHot", 100_000, "toOneHot(labels, 5)", lambda labels: np.eye(5)[labels - 1]),
        Case("frequencyEncode", 20_000, "frequencyEncode(codes, ones)",
             lambda codes, n: [np.bincount(column)[column] / n for column in codes.T.astype(int)]),
        Case("frequencyEncodeApply", 50_000, "E = Z[1:10, ]; frequencyEncodeApply(codes, E)",
             lambda codes, E: E[np.arange(10), codes.astype(int) - 1]),
        Case("WoE", 20_000, "WoE(codes, binary, ones)"),
        Case("WoEApply", 50_000, "E = Z[1:10, ]; WoEApply(codes, binary, E)",
             lambda codes, E: E[np.arange(10), codes.astype(int) - 1]),
    ],
    "gaps": [
        Case("imputeByMean", 30_000, "imputeByMean(gappy, zeros)",
             lambda gappy: impute.SimpleImputer().fit_transform(gappy)),
        Case("imputeByMedian", 20_000, "imputeByMedian(gappy, zeros)",
             lambda gappy: np.where(np.isnan(gappy), np.nanmedian(gappy, axis=0), gappy)),
        Case("imputeByMode", 20_000, "G = round(10 * gappy); imputeByMode(G)",
             lambda G: impute.SimpleImputer(strategy="most_frequent").fit_transform(G)),
        *(Case(name, 100_000, f"{name}(gappy, ones)", lambda gappy, ones: np.where(np.isnan(gappy), ones, gappy))
          for name in ("imputeByMeanApply", "imputeByMedianApply", "imputeByModeApply")),
        Case("imputeByKNN", 300, "imputeByKNN(gappy)",
             lambda gappy: impute.KNNImputer(n_neighbors=1).fit_transform(gappy), QUADRATIC),
        Case("imputeByFD", 100_000, "Y = groups %% 7 + 1 + 0 * gappy[, 1]; imputeByFD(groups, Y, 0.6)"),
        Case("imputeByFDApply", 500_000, "V = seq(1, 100); imputeByFDApply(groups, V)",
             lambda groups, V: V[groups - 1]),
        Case("na_locf", 30_000, "na_locf(gappy)", lambda gappy: pd.DataFrame(gappy).ffill().bfill()),
        Case("mice", 2_000, "mice(gappy, zeros)",
             lambda gappy: impute.IterativeImputer(linear_model.Ridge(), max_iter=3, tol=0).fit_transform(gappy)),
        Case("miceApply", 10_000, "[out, M, least, D, B] = mice(gappy[1:min(n, 500), ], zeros); "
             "miceApply(gappy, M, least, D, B)"),
        Case("ampute", 30_000, "ampute(X, 0.3)"),
    ],
    "rows": [
        Case("split", 50_000, "split(X, y, cont=FALSE)", lambda X, y: model_selection.train_test_split(X, y)),
        Case("splitBalanced", 30_000, "splitBalanced(X, labels)",
             lambda X, labels: model_selection.train_test_split(X, labels, stratify=labels)),
        Case("union", 100_000, "union(x, z)", lambda x, z: np.union1d(x, z)),
        Case("intersect", 100_000, "K = keys; L = others; intersect(K, L)", lambda K, L: np.intersect1d(K, L)),
        Case("setdiff", 100_000, "K = keys; L = others; setdiff(K, L)", lambda K, L: np.setdiff1d(K, L)),
        Case("symmetricDifference", 100_000, "K = keys; L = others; symmetricDifference(K, L)",
             lambda K, L: np.setxor1d(K, L)),
        Case("raJoin", 30_000, 'L = cbind(keys, x); R = cbind(others, z); raJoin(L, 1, R, 1, "hash")',
             lambda L, R: pd.DataFrame(L).merge(pd.DataFrame(R), on=0, sort=True)),
        Case("raSelection", 100_000, 'raSelection(X, 2, "<", 0.5)', lambda X: X[X[:, 1] < 0.5]),
        Case("raGroupby", 30_000, 'raGroupby(codes, 2, "nested-loop")',
             lambda codes: codes[codes[:, 1].argsort(kind="stable")]),
        Case("vectorToCsv", 5_000, "M = t(x > 0.5); vectorToCsv(M)",
             lambda M: ",".join(map(str, (np.flatnonzero(M) + 1).tolist()))),
        Case("underSampling", 50_000, "underSampling(X, lopsided, 0.3)"),
        Case("abstain", 10_000, "abstain(X, binary, 0.7)"),
        Case("smote", 400, "smote(X, zeros, k=3)", None, QUADRATIC),
        Case("adasyn", 800, "adasyn(X, lopsided, 3)", None, QUADRATIC),
        Case("tomeklink", 500, "tomeklink(X, lopsided)",
             lambda X: neighbors.NearestNeighbors(n_neighbors=1, algorithm="brute").fit(X).kneighbors(), QUADRATIC),
    ],
    "cleaning": [
        Case("discoverFD", 10_000, "discoverFD(codes, ones, 0.5)"),
        Case("denialConstraints", 5_000, "T = rbind(colnames(texts), texts); denialConstraints(T, constraints())"),
        Case("dmv", 5_000, "dmv(texts)"),
        Case("fixInvalidLengths", 5_000, "fixInvalidLengths(texts, matrix(1, 1, 4))"),
        Case("fixInvalidLengthsApply", 5_000, "M = matrix(1, 1, 4); fixInvalidLengthsApply(texts, M, 2 * M, 7 * M)"),
        Case("frameSort", 10_000, "frameSort(texts, matrix(1, 1, 4))",
             lambda texts: texts.sort_values("city", ascending=False, kind="stable")),
        Case("correctTypos", 5_000, "correctTypos(words)"),
        Case("correctTyposApply", 10_000, "[out, share, edits, D, known] = correctTypos(words[1:min(n, 500), ]); "
             "correctTyposApply(words, share, edits, D, known)"),
        Case("dedup", 200, "E = rand(rows=nrow(vocabulary), cols=50, min=-1); dedup(sentences, E, vocabulary)",
             None, QUADRATIC),
        Case("mdedup", 100, "mdedup(texts, as.matrix(1), as.matrix(0.8), as.matrix(2), as.matrix(0.8), FALSE)",
             None, QUADRATIC),
        Case("executePipeline", 10_000, f"{_PIPELINE}; executePipeline(steps, gappy, y, gappy, y, "
             "list(mask=zeros, fd=zeros, applyFunc=appliers), settings, "
             "flagsCount=5, verbose=FALSE, startInd=1, endInd=3)"),
        Case("fit_pipeline", 2_000, f"{_PIPELINE}; fit_pipeline(D, D, {_FIT})"),
        Case("apply_pipeline", 10_000, f"{_PIPELINE}; [a, b, c, outside, inside] = fit_pipeline(D[1:30, ], D[1:30, ], "
             f"{_FIT}); apply_pipeline(D, pip=steps, applyFunc=appliers, hp=stored, exState=outside, iState=inside)"),
        Case("bandit", 1_000, '[primitives, parameters] = catalogue(); P = frame(["imputeByMean", "scale", '
             '"imputeByMean", "winsorize"], rows=2, cols=2); bandit(gappy, y, gappy, y, list(mask=zeros, fd=zeros), '
             f"lp=P, lpHp=matrix(0, 2, 61), param=parameters, k=1, R=4, baseLineScore=1, cv=TRUE, {_SEARCH})"),
        Case("topk_cleaning", 500, "[primitives, parameters] = catalogue(); D = as.frame(cbind(gappy, y)); "
             f"topk_cleaning(D, parameters=parameters, topK=1, resource_val=4, max_iter=2, {_SEARCH})"),
    ],
    "text": [
        Case("cooccurrenceMatrix", 2_000, "cooccurrenceMatrix(sentences, 20, 3, TRUE, TRUE)"),
        Case("glove", 100, "glove(sentences, 1, 16, 0.75, 0.05, 100, 0, 3, 0, 20, 3, TRUE, TRUE)"),
        Case("wer", 300, "H = sentences[keys, ]; wer(sentences, H)"),
    ],
    "images": [
        Case("img_brightness", 1_000, "img_brightness(image, 30, 255)", lambda image: (image + 30).clip(0, 255)),
        Case("img_invert", 1_000, "img_invert(image, 255)", lambda image: 255 - image),
        Case("img_posterize", 500, "img_posterize(image, 3)", lambda image: np.floor(image / 32) * 32),
        Case("img_mirror", 1_000, "img_mirror(image, FALSE)", lambda image: image[:, ::-1].copy()),
        Case("img_crop", 1_000, "img_crop(image, 900, n - 10, 1, 1)", lambda image: image[5:-5, 50:-50].copy()),
        Case("img_cutout", 1_000, "img_cutout(image, 3, 4, 10, 12, 0)", lambda image: _painted(image)),
        Case("img_sample_pairing", 1_000, "R = rev(image); img_sample_pairing(image, R, 0.3)",
             lambda image, R: 0.7 * image + 0.3 * R),
        Case("img_translate", 500, "img_translate(image, 3, 2, 1000, n, 0)",
             lambda image: np.pad(image[:-2, :-3], [(2, 0), (3, 0)])),
        Case("img_transform", 300, "img_transform(image, 1000, n, 1, 0.3, 0, 0.1, 1, 0, 0)",
             lambda image: ndimage.affine_transform(image, _SHEAR, order=0)),
        Case("img_shear", 300, "img_shear(image, 0.3, 0.1, 0)",
             lambda image: ndimage.affine_transform(image, _SHEAR, order=0)),
        Case("img_rotate", 300, "img_rotate(image, 0.7, 0)",
             lambda image: ndimage.rotate(image, 40, reshape=False, order=0)),
        Case("img_brightness_linearized", 1_000, "img_brightness_linearized(images, 30, 255)",
             lambda images: (images + 30).clip(0, 255)),
        Case("img_invert_linearized", 1_000, "img_invert_linearized(images, 255)", lambda images: 255 - images),
        Case("img_posterize_linearized", 500, "img_posterize_linearized(images, 3)",
             lambda images: np.floor(images / 32) * 32),
        Case("img_mirror_linearized", 1_000, "img_mirror_linearized(images, FALSE, 32, 32)",
             lambda images: _batch(images)[:, :, ::-1].copy()),
        Case("img_crop_linearized", 1_000, "img_crop_linearized(images, 24, 24, 1, 1, 32, 32)",
             lambda images: _batch(images)[:, 4:28, 4:28].copy()),
        Case("img_cutout_linearized", 1_000, "img_cutout_linearized(images, 3, 4, 10, 12, 0, 32, 32)",
             lambda images: _painted(_batch(images))),
        Case("img_sample_pairing_linearized", 1_000, "img_sample_pairing_linearized(images, images[1, ], 0.3)",
             lambda images: 0.7 * images + 0.3 * images[0]),
        Case("img_translate_linearized", 500, "img_translate_linearized(images, 3, 2, 32, 32, 0, 32, 32)",
             lambda images: np.pad(_batch(images)[:, :-2, :-3], [(0, 0), (2, 0), (3, 0)])),
        Case("img_transform_linearized", 300,
             "img_transform_linearized(images, 32, 32, 1, 0.3, 0, 0.1, 1, 0, 0, 32, 32)",
             lambda images: [ndimage.affine_transform(each, _SHEAR, order=0) for each in _batch(images)]),
        Case("img_shear_linearized", 300, "img_shear_linearized(images, 0.3, 0.1, 0, 32, 32)",
             lambda images: [ndimage.affine_transform(each, _SHEAR, order=0) for each in _batch(images)]),
        Case("img_rotate_linearized", 300, "img_rotate_linearized(images, 0.7, 0, 32, 32)",
             lambda images: ndimage.rotate(_batch(images), 40, (1, 2), reshape=False, order=0)),
    ],
}
