"""The cases of the native builtins, and of the operators that cost most."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, io, linalg, signal, sparse, special, stats
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from sklearn import datasets, preprocessing
from sklearn.feature_extraction.text import CountVectorizer

from sweep.case import CUBIC, QUADRATIC, Case

_WINDOWS = "input_shape=[n, 16, 16, 16], filter_shape=[16, 16, 3, 3], padding=[1, 1]"
_POOLS = "input_shape=[n, 16, 16, 16], pool_size=[2, 2], stride=[2, 2]"
_FILTERS = "W = rand(rows=16, cols=144)"
_CHANNELS = "c = rand(rows=16, cols=1)"
_LSTM = "W = rand(rows=74, cols=256, min=-0.1, max=0.1); b = W[1, ]; h = rand(rows=n, cols=64)"
_SPEC = 'spec = "{recode: [city, person]}"; [E, M] = transformencode(target=F, spec=spec)'
_BINS = "{recode: [city, person], bin: [{name: amount, method: equi-height, numbins: 20}]}"
_SCHEMA = 'schema = frame(["STRING", "STRING", "FP64", "INT64"], rows=1, cols=4)'


def _on_cells(name: str, function: Callable[[Any], Any], size: int = 100_000) -> Case:
    return Case(name, size, f"{name}(X)", lambda X: function(X))


def _aggregates(whole: str, ending: str, function: Callable[..., Any]) -> list[Case]:
    """Of all cells, of each row and of each column, such as `sum`, `rowSums` and `colSums`."""
    return [
        _on_cells(whole, function, 200_000),
        _on_cells(f"row{ending}", lambda X: function(X, axis=1)),
        _on_cells(f"col{ending}", lambda X: function(X, axis=0)),
    ]


def _distribution(name: str, parameters: str, function: Callable[[Any], Any], size: int = 20_000) -> Case:
    return Case(name, size, f"{name}(target=x{parameters})", lambda x: function(x))


def _file(
    name: str, size: int, data: str, save: Callable[..., Any] | None, load: Callable[[], Any] | None
) -> list[Case]:
    """Writing `data` in the format that `name` ends with, and reading it."""
    write = f'write({data}, "{name}", format="{name.rpartition("_")[2]}")'
    return [Case(f"write/{name}", size, write, save), Case(f"read/{name}", size, f'{write}; read("{name}")', load)]


def _patches(maps: Any) -> Any:
    padded = np.pad(maps.reshape(-1, 16, 16, 16), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (3, 3), axis=(2, 3))


# fmt: off
GROUPS = {
    "cells": [
        _on_cells("abs", np.abs), _on_cells("sign", np.sign), _on_cells("sqrt", np.sqrt),
        _on_cells("ceil", np.ceil), _on_cells("floor", np.floor), _on_cells("round", np.round),
        _on_cells("exp", np.exp), _on_cells("log", np.log), _on_cells("erf", special.erf),
        _on_cells("sin", np.sin), _on_cells("cos", np.cos), _on_cells("tan", np.tan),
        _on_cells("asin", np.arcsin), _on_cells("acos", np.arccos), _on_cells("atan", np.arctan),
        _on_cells("sinh", np.sinh), _on_cells("cosh", np.cosh), _on_cells("tanh", np.tanh),
        _on_cells("is.na", np.isnan), _on_cells("is.nan", np.isnan), _on_cells("is.infinite", np.isinf),
        Case("ifelse", 100_000, "ifelse(X > 0.5, X, Z)", lambda X, Z: np.where(X > 0.5, X, Z)),
        Case("xor", 100_000, "xor(X, Z)", lambda X, Z: np.logical_xor(X, Z)),
        Case("ppred", 100_000, 'ppred(X, Z, ">")', lambda X, Z: X > Z),
        Case("max/cells", 100_000, "max(X, Z)", lambda X, Z: np.maximum(X, Z)),
        Case("bitwAnd", 500_000, "bitwAnd(keys, others)", lambda keys, others: keys & others),
        Case("bitwOr", 500_000, "bitwOr(keys, others)", lambda keys, others: keys | others),
        Case("bitwXor", 500_000, "bitwXor(keys, others)", lambda keys, others: keys ^ others),
        Case("bitwShiftL", 500_000, "bitwShiftL(keys, 3)", lambda keys: keys << 3),
        Case("bitwShiftR", 500_000, "bitwShiftR(keys, 3)", lambda keys: keys >> 3),
        Case("power/constant", 100_000, "X ^ 1.5", lambda X: X**1.5),
        Case("power/cells", 100_000, "X ^ Z", lambda X, Z: X**Z),
        Case("modulus", 100_000, "codes %% 3", lambda codes: codes % 3),
        Case("quotient", 100_000, "codes %/% 3", lambda codes: codes // 3),
        Case("assertClose", 50_000, "assertClose(X, Z, atol=1)", lambda X, Z: np.allclose(X, Z, atol=1)),
    ],
    "aggregates": [
        *_aggregates("sum", "Sums", np.sum), *_aggregates("mean", "Means", np.mean),
        *_aggregates("min", "Mins", np.min), *_aggregates("max", "Maxs", np.max),
        *_aggregates("var", "Vars", np.var), *_aggregates("sd", "Sds", np.std),
        *_aggregates("prod", "Prods", np.prod),
        _on_cells("range", lambda X: (X.min(), X.max())),
        _on_cells("rowIndexMax", lambda X: X.argmax(1)), _on_cells("rowIndexMin", lambda X: X.argmin(1)),
        _on_cells("cumsum", lambda X: X.cumsum(0)), _on_cells("rowcumsum", lambda X: X.cumsum(1)),
        _on_cells("cummin", np.minimum.accumulate), _on_cells("cummax", np.maximum.accumulate),
        _on_cells("cumprod", lambda X: X.cumprod(0)),
        Case("cumsumprod", 200_000, "P = cbind(x, 0 * x + 0.9); cumsumprod(P)",
             lambda x: signal.lfilter([1], [1, -0.9], x)),
        Case("cov", 500_000, "cov(x, z)", lambda x, z: np.cov(x, z)),
        Case("moment", 500_000, "moment(x, 3)", lambda x: stats.moment(x, 3)),
        Case("contains", 100_000, "contains(target=X, pattern=2)", lambda X: 2 in X),
        Case("contains/row", 100_000, "contains(target=X, pattern=ones)", lambda X, ones: (ones == X).all(1).any()),
    ],
    "sorting": [
        Case("order", 100_000, "order(target=x)", lambda x: np.sort(x)),
        Case("order/rows", 50_000, "order(target=X, by=2)", lambda X: X[X[:, 1].argsort(kind="stable")]),
        Case("order/index", 100_000, "order(target=x, index.return=TRUE)", lambda x: x.argsort(kind="stable")),
        Case("order/columns", 30_000, "order(target=codes, by=seq(1, 3))",
             lambda codes: codes[np.lexsort(codes.T[2::-1])]),
        Case("topK", 10_000, "[values, columns] = topK(wide, 5)", lambda wide: wide.argpartition(-5)[:, -5:]),
        Case("median", 500_000, "median(x)", lambda x: np.median(x)),
        Case("quantile", 500_000, "quantile(x, seq(1, 9) / 10)", lambda x: np.quantile(x, np.arange(1, 10) / 10)),
        Case("quantile/weights", 100_000, "quantile(x, groups, 0.3)",
             lambda x, groups: np.quantile(x, 0.3, weights=groups, method="inverted_cdf")),
        Case("interQuantile", 500_000, "interQuantile(x, 0.25)", lambda x, n: np.sort(x)[n // 4 : -n // 4]),
        Case("interQuartileMean", 500_000, "interQuartileMean(x)", lambda x: stats.trim_mean(x, 0.25)),
        Case("unique", 200_000, "unique(keys)", lambda keys: np.unique(keys.astype(float))),
        Case("unique/rows", 20_000, 'unique(codes, dir="r")'),
        Case("countDistinct", 50_000, "countDistinct(codes)", lambda codes: len(np.unique(codes))),
        Case("countDistinctApprox", 50_000, "countDistinctApprox(X)", lambda X: len(np.unique(X))),
        Case("rowCountDistinct", 50_000, "rowCountDistinct(codes)",
             lambda codes: np.count_nonzero(np.diff(np.sort(codes)), axis=1)),
        Case("colCountDistinct", 50_000, "colCountDistinct(codes)", lambda codes: pd.DataFrame(codes).nunique()),
        Case("table", 500_000, "table(groups, 1)", lambda groups: np.bincount(groups)),
        Case("table/sparse", 100_000, "table(keys, others, x)",
             lambda keys, others, x: sparse.csr_array((x, (keys, others)))),
        Case("aggregate", 500_000, 'aggregate(target=x, groups=groups, fn="sum")',
             lambda x, groups: np.bincount(groups, x)),
        Case("aggregate/variance", 50_000, 'aggregate(target=X, groups=groups, fn="variance")',
             lambda X, groups: pd.DataFrame(X, copy=False).groupby(groups).var()),
        Case("aggregate/max", 100_000, 'aggregate(target=x, groups=keys, fn="max")',
             lambda x, keys: pd.Series(x).groupby(keys).max()),
        Case("rowClassMeet", 10_000, "[classes, sizes] = rowClassMeet(codes, codes[1, ])"),
    ],
    "structure": [
        Case("t", 100_000, "matrix(t(X), rows=n, cols=10)", lambda X, n: X.T.reshape(n, 10)),
        Case("matrix", 100_000, "matrix(X, rows=10, cols=n, byrow=FALSE)", lambda X, n: X.reshape(10, n, order="F")),
        Case("seq", 1_000_000, "seq(1, n)", lambda n: np.arange(1.0, n + 1)),
        Case("rev", 100_000, "rev(X)", lambda X: X[::-1].copy()),
        Case("roll", 100_000, "roll(X, 7)", lambda X: np.roll(X, 7, axis=0)),
        Case("cbind", 100_000, "cbind(X, Z)", lambda X, Z: np.hstack([X, Z])),
        Case("rbind", 100_000, "rbind(X, Z)", lambda X, Z: np.vstack([X, Z])),
        Case("index/rows", 100_000, "X[keys, ]", lambda X, keys: X[keys - 1]),
        Case("replace", 100_000, "replace(target=gappy, pattern=NaN, replacement=0)",
             lambda gappy: np.where(np.isnan(gappy), 0, gappy)),
        Case("removeEmpty", 100_000, 'M = X * (x > 0.5); removeEmpty(target=M, margin="rows")', lambda M: M[M.any(1)]),
        Case("removeEmpty/cols", 10_000, 'M = wide * (wide[1, ] > 0.5); removeEmpty(target=M, margin="cols")',
             lambda M: M[:, M.any(0)]),
        Case("nonZeros", 50_000, "M = X * (Z > 0.5); nonZeros(M)", lambda M: (M.nonzero(), M[M != 0])),
        Case("diag", 500_000, "diag(x)", lambda x: sparse.diags_array(x, format="csr")),
        Case("trace", 300, "trace(A %*% A)", lambda A: np.einsum("ij,ji", A, A), QUADRATIC),
        Case("lower.tri", 300, "lower.tri(target=A, diag=TRUE, values=TRUE)", lambda A: np.tril(A), QUADRATIC),
        Case("upper.tri", 300, "upper.tri(target=A, diag=TRUE, values=TRUE)", lambda A: np.triu(A), QUADRATIC),
        Case("outer", 300, 'outer(x, t(z), "-")', lambda x, z: np.subtract.outer(x, z), QUADRATIC),
        Case("rearrange", 10_000, 'rearrange(wide, "n (a b) -> (b n) a", a=20)',
             lambda wide: wide.reshape(-1, 20, 5).transpose(2, 0, 1).reshape(-1, 20)),
        Case("reduce", 10_000, 'reduce(wide, "n (a b) -> n b", "max", a=20)',
             lambda wide: wide.reshape(-1, 20, 5).max(1)),
        Case("repeat", 20_000, 'repeat(X, "n a -> n (a b)", b=5)', lambda X: X.repeat(5, axis=1)),
        Case("toString", 2_000, "toString(X, rows=n)",
             lambda X: "\n".join(" ".join(f"{cell:.3f}" for cell in row) for row in X.tolist())),
        Case("print", 5_000, 'for (i in 1:n) print("row " + i + " of " + n)',
             lambda n: [print(f"row {i} of {n}") for i in range(n)]),
    ],
    "random": [
        Case("rand", 100_000, "rand(rows=n, cols=10)", lambda n: np.random.default_rng().random((n, 10))),
        Case("rand/normal", 50_000, 'rand(rows=n, cols=10, pdf="normal", seed=1)',
             lambda n: np.random.default_rng().normal(size=(n, 10))),
        Case("rand/poisson", 20_000, 'rand(rows=n, cols=10, pdf="poisson", lambda=4, seed=1)',
             lambda n: np.random.default_rng().poisson(4, (n, 10))),
        Case("rand/sparse", 10_000, "rand(rows=n, cols=2000, sparsity=0.005, seed=1)",
             lambda n: sparse.random_array((n, 2000), density=0.005, format="csr", rng=1)),
        Case("sample", 100_000, "sample(2 * n, n, FALSE, 1)",
             lambda n: np.random.default_rng().choice(2 * n, n, False)),
        Case("sample/replace", 500_000, "sample(n, n, TRUE, 1)", lambda n: np.random.default_rng().choice(n, n)),
        _distribution("cdf", ', dist="normal"', special.ndtr, 200_000),
        _distribution("icdf", ', dist="normal"', special.ndtri, 200_000),
        _distribution("pnorm", "", special.ndtr, 200_000),
        _distribution("qnorm", "", special.ndtri, 200_000),
        _distribution("pexp", "", lambda x: -np.expm1(-x), 200_000),
        _distribution("qexp", "", lambda p: -np.log1p(-p), 200_000),
        _distribution("pchisq", ", df=5", lambda x: special.chdtr(5, x), 50_000),
        _distribution("qchisq", ", df=5", lambda p: special.chdtri(5, 1 - p), 10_000),
        _distribution("pt", ", df=5", lambda x: special.stdtr(5, x)),
        _distribution("qt", ", df=5", lambda p: special.stdtrit(5, p), 10_000),
        _distribution("pf", ", df1=3, df2=7", lambda x: special.fdtr(3, 7, x)),
        _distribution("qf", ", df1=3, df2=7", lambda p: special.fdtri(3, 7, p), 5_000),
    ],
    "algebra": [
        Case("product", 150, "A %*% definite", lambda A, definite: A @ definite, CUBIC),
        Case("product/gram", 20_000, "t(wide) %*% wide", lambda wide: wide.T @ wide),
        Case("product/vector", 20_000, "t(wide) %*% x", lambda wide, x: x @ wide),
        Case("einsum", 20_000, 'einsum("ij,ik,il->jk", X, Z, X)',
             lambda X, Z: np.einsum("ij,ik,il->jk", X, Z, X, optimize=True)),
        Case("solve", 150, "solve(A, x)", lambda A, x: np.linalg.solve(A, x), CUBIC),
        Case("inv", 120, "inv(A)", lambda A: linalg.inv(A), CUBIC),
        Case("det", 150, "det(A)", lambda A: linalg.det(A), CUBIC),
        Case("cholesky", 200, "cholesky(definite)", lambda definite: linalg.cholesky(definite), CUBIC),
        Case("lu", 150, "[P, L, U] = lu(A)", lambda A: linalg.lu(A), CUBIC),
        Case("qr", 2_000, "[H, R] = qr(wide)", lambda wide: linalg.qr(wide, mode="raw")),
        Case("svd", 1_000, "[U, D, V] = svd(wide)", lambda wide: linalg.svd(wide, full_matrices=False)),
        Case("svd/square", 60, "[U, D, V] = svd(A)", lambda A: linalg.svd(A), CUBIC),
        Case("eigen", 80, "[values, V] = eigen(definite)", lambda definite: np.linalg.eigh(definite), CUBIC),
        Case("sqrtMatrixJava", 40, "sqrtMatrixJava(definite)", lambda definite: linalg.sqrtm(definite), CUBIC),
        Case("fft", 400, "[re, im] = fft(images)", lambda images: fft.fft2(images)),
        Case("ifft", 400, "[re, im] = ifft(images, images)", lambda images: fft.ifft2(images + 1j * images)),
        Case("fft_linearized", 400, "[re, im] = fft_linearized(images)", lambda images: fft.fft(images)),
        Case("ifft_linearized", 400, "[re, im] = ifft_linearized(images, images)",
             lambda images: fft.ifft(images + 1j * images)),
        Case("stft", 200, "[re, im] = stft(images, 64, 32)",
             lambda images: fft.fft(sliding_window_view(images, 64, axis=1)[:, ::32])),
    ],
    "sparse": [
        Case("product/sparse_vector", 50_000, "graph %*% x", lambda graph, x: graph @ x),
        Case("product/sparse_dense", 50_000, "t(S) %*% X", lambda S, X: S.T @ X),
        Case("product/sparse_sparse", 5_000, "graph %*% graph", lambda graph: graph @ graph),
        Case("product/masked", 10_000, "graph * (X %*% t(Z))",
             lambda graph, X, Z: graph.data * np.vecdot(X.repeat(np.diff(graph.indptr), axis=0), Z[graph.indices])),
        Case("plus/sparse", 50_000, "R = rev(S); S + R", lambda S, R: S + R),
        Case("times/sparse", 50_000, "S * x", lambda S, x: S * x[:, None]),
        Case("sqrt/sparse", 50_000, "sqrt(S)", lambda S: S.sqrt()),
        Case("t/sparse", 50_000, "t(2 * S)", lambda S: (2 * S).T.tocsr()),  # the transpose of S itself would be kept
        Case("rowSums/sparse", 50_000, "rowSums(S)", lambda S: S.sum(1)),
        Case("colSums/sparse", 50_000, "colSums(S)", lambda S: S.sum(0)),
        Case("rowMaxs/sparse", 50_000, "rowMaxs(graph * t(x))", lambda graph, x: (graph * x).max(1)),
        Case("colMaxs/sparse", 50_000, "colMaxs(S)", lambda S: S.max(0)),
        Case("colVars/sparse", 50_000, "colVars(S)", lambda S: S.power(2).mean(0) - S.mean(0) ** 2),
        Case("rowIndexMax/sparse", 10_000, "rowIndexMax(S)", lambda S: S.argmax(1)),
        Case("cbind/sparse", 50_000, "cbind(S, S)", lambda S: sparse.hstack([S, S])),
        Case("rbind/sparse", 50_000, "rbind(S, S)", lambda S: sparse.vstack([S, S])),
        Case("rev/sparse", 50_000, "rev(S)", lambda S: S[::-1]),
        Case("index/sparse_rows", 50_000, "S[keys, ]", lambda S, keys: S[keys - 1]),
        Case("index/sparse_cols", 50_000, "S[, 1:1000]", lambda S: S[:, :1000]),
        Case("matrix/sparse", 50_000, "matrix(S, rows=2 * n, cols=1000)", lambda S: S.reshape(-1, 1000).tocsr()),
        Case("order/sparse", 50_000, "order(target=S, by=1)",
             lambda S: S[S[:, [0]].toarray().ravel().argsort(kind="stable")]),
        Case("removeEmpty/sparse", 50_000, 'removeEmpty(target=S, margin="rows", select=x > 0.5)',
             lambda S, x: S[x > 0.5]),
        Case("lower.tri/sparse", 50_000, "lower.tri(target=graph, values=TRUE)",
             lambda graph: sparse.tril(graph, -1, "csr")),
        Case("unique/sparse", 50_000, "unique(S)", lambda S: np.unique(S.data)),
    ],
    "learning": [
        Case("bestSplits", 100_000, "S = cbind(1 + 0 * x, x); L = matrix(100, n / 1000, 10); bestSplits(S, L)"),
        Case("descend", 100_000, "k = seq(1, 511); N = cbind((k %% 10 + 1) * (k < 256), 0 * k + 0.5, 2 * k); "
             "descend(X, N)"),
        Case("histograms", 50_000, "C = matrix(1, 5, 1) %*% t(seq(1, 10)); histograms(codes, x, labels, C, 10)",
             lambda codes, x, labels: [np.bincount(10 * labels + column, x) for column in codes.T.astype(int)]),
        Case("linkedGroups", 50_000, "E = cbind(keys, others); linkedGroups(E, n)", lambda keys, others, x, n:
             csgraph.connected_components(sparse.csr_array((x, (keys, others)), (n + 1, n + 1)), False)),
        Case("pathLengths", 10_000, "E = nonZeros(graph); pathLengths(E, n, 1)",
             lambda graph: csgraph.dijkstra(graph, indices=0)),
        Case("nearestRows", 5_000, "nearestRows(points, points, 5)", lambda points: KDTree(points).query(points, 5)),
        Case("pairsWithin", 5_000, "pairsWithin(points, points, 1.4)",
             lambda points: KDTree(points).sparse_distance_matrix(KDTree(points), 1.4, output_type="ndarray")),
    ],
    "strings": [
        Case("strsplit", 100_000, "strsplit(prose)", lambda prose: prose.split()),
        Case("strjoin", 100_000, 'parts = strsplit(prose); strjoin(parts, ",")', lambda parts: ",".join(parts)),
        Case("strfind", 100_000, 'strfind(prose, "absent")', lambda prose: prose.find("absent")),
        Case("strreplace", 100_000, 'strreplace(prose, "ion", "er")', lambda prose: prose.replace("ion", "er")),
        Case("tolower", 100_000, "tolower(prose)", lambda prose: prose.lower()),
        Case("toupper", 100_000, "toupper(prose)", lambda prose: prose.upper()),
        Case("trimws", 100_000, 'padded = " " + prose; trimws(padded)', lambda padded: padded.strip()),
        Case("readText", 100_000, 'write(prose, "prose"); readText("prose")', lambda: Path("prose").read_text()),
    ],
    "layers": [
        Case("conv2d", 50, f"{_FILTERS}; conv2d(maps, W, {_WINDOWS})",
             lambda maps, W: np.tensordot(_patches(maps), W.reshape(16, 16, 3, 3), ([1, 4, 5], [1, 2, 3]))),
        Case("conv2d_backward_data", 200, f"{_FILTERS}; conv2d_backward_data(W, maps, {_WINDOWS})"),
        Case("conv2d_backward_filter", 200, f"conv2d_backward_filter(maps, maps, {_WINDOWS})"),
        Case("max_pool", 100, f"max_pool(maps, {_POOLS})", lambda maps: maps.reshape(-1, 2, 8, 2).max((1, 3))),
        Case("avg_pool", 100, f"avg_pool(maps, {_POOLS})", lambda maps: maps.reshape(-1, 2, 8, 2).mean((1, 3))),
        Case("max_pool_backward", 200, f"max_pool_backward(maps, images, {_POOLS})"),
        Case("avg_pool_backward", 200, f"avg_pool_backward(maps, images, {_POOLS})"),
        Case("bias_add", 200, f"{_CHANNELS}; bias_add(maps, c)", lambda maps, c: maps.reshape(-1, 16, 256) + c),
        Case("bias_multiply", 200, f"{_CHANNELS}; bias_multiply(maps, c)",
             lambda maps, c: maps.reshape(-1, 16, 256) * c),
        Case("batch_norm2d", 200, f'{_CHANNELS}; '
             '[out, a, b, d, e] = batch_norm2d(maps, c, c, c, c, "train", 1e-5, 0.9)',
             lambda maps: stats.zscore(maps.reshape(-1, 16, 256), axis=(0, 2))),
        Case("batch_norm2d_backward", 200,
             f"{_CHANNELS}; [a, b, d] = batch_norm2d_backward(maps, maps, c, 1e-5, c, c)"),
        Case("lstm", 100, f"{_LSTM}; [out, c] = lstm(wide, W, b, h, h, TRUE)"),
        Case("lstm_backward", 50, f"{_LSTM}; [dX, dW, db] = lstm_backward(wide, W, b, h, h, FALSE, h, h)"),
        Case("grad", 50_000, 'W = X[1:10, ]; [loss, slopes] = grad("layer_loss", W, X)',
             lambda W, X: X.T @ (1 - np.tanh(X @ W) ** 2)),
        Case("vjp", 50_000, 'W = X[1:10, ]; [out, slopes] = vjp("layer_outputs", Z, W, X)',
             lambda W, X, Z: X.T @ (Z * (1 - np.tanh(X @ W) ** 2))),
        Case("paramserv", 10_000, 'paramserv(list(t(zeros)), X, y, "linear_slopes", "linear_step", epochs=1, k=2)'),
    ],
    "frames": [
        Case("frame", 100_000, 'frame(["oak", "12.5"], rows=n, cols=2, schema=["STRING", "FP64"])',
             lambda n: pd.DataFrame({"tree": "oak", "height": 12.5}, range(n))),
        Case("as.frame", 50_000, "as.frame(X)", lambda X: pd.DataFrame(X)),
        Case("as.matrix", 20_000, "T = texts[, 3:4]; as.matrix(T)", lambda T: T.to_numpy(float)),
        Case("detectSchema", 20_000, "detectSchema(texts)"),
        Case("applySchema", 20_000, f"{_SCHEMA}; applySchema(texts, schema)",
             lambda texts: texts.astype({"amount": float, "visits": int})),
        Case("dropInvalidType", 20_000, f"{_SCHEMA}; dropInvalidType(texts, schema)",
             lambda texts: texts[["amount", "visits"]].apply(pd.to_numeric, errors="coerce")),
        Case("dropInvalidLength", 20_000, "dropInvalidLength(texts, matrix(5, 1, 4))",
             lambda texts: texts.apply(lambda column: column.where(column.str.len() <= 5))),
        Case("valueSwap", 20_000, f"{_SCHEMA}; valueSwap(texts, schema)"),
        Case("freplicate", 20_000, "freplicate(F, F[1, ])", lambda F, n: F.take(np.zeros(n, int))),
        Case("rbind/frames", 20_000, "rbind(F, F)", lambda F: pd.concat([F, F])),
        Case("index/frame", 20_000, "F[keys, ]", lambda F, keys: F.take(keys - 1)),
        Case("equal/frame", 20_000, 'texts == "bafa"', lambda texts: texts == "bafa"),
        Case("is.na/frame", 20_000, "is.na(F)", lambda F: F.isna()),
        Case("replace/frame", 20_000, 'replace(target=texts, pattern="bafa", replacement="b")',
             lambda texts: texts.replace("bafa", "b")),
        Case("removeEmpty/frame", 20_000, 'removeEmpty(target=F, margin="rows")', lambda F: F.dropna(how="all")),
        Case("map", 20_000, 'T = F[, 2]; map(T, "x -> x.trim().toLowerCase()")',
             lambda F: F.person.str.strip().str.lower()),
        Case("map/pattern", 20_000, """T = F[, 2]; map(T, 'x -> x.replaceAll("[0-4]+", "-")')""",
             lambda F: F.person.str.replace("[0-4]+", "-", regex=True)),
        Case("map/number", 20_000, 'T = texts[, 3]; map(T, "x -> Double.parseDouble(x) * 2")',
             lambda texts: (texts.amount.astype(float) * 2).astype(str)),
        Case("map/pairs", 30, 'map(words, "(x, y) -> UtilFunctions.jaccardSim(x, y)")', None, QUADRATIC),
        Case("tokenize", 2_000, 'T = cbind(as.frame(seq(1, n)), sentences); tokenize(target=T, max_tokens=20, '
             'spec="{algo: split, out: count, id_cols: [1], tokenize_col: 2}")',
             lambda sentences: CountVectorizer().fit_transform(sentences.text)),
        Case("transformencode", 20_000, '[E, M] = transformencode(target=F, spec="{recode: [city, person]}")',
             lambda F: (F.city.factorize(), F.person.factorize())),
        Case("transformencode/dummycode", 20_000, '[E, M] = transformencode(target=words, spec="{dummycode: [word]}")',
             lambda words: preprocessing.OneHotEncoder().fit_transform(words)),
        Case("transformencode/bin", 20_000, f'[E, M] = transformencode(target=F, spec="{_BINS}")',
             lambda F: (F.city.factorize(), F.person.factorize(), pd.qcut(F.amount, 20, labels=False))),
        Case("transformencode/hash", 20_000, '[E, M] = transformencode(target=F, spec="{hash: [city, person], K: 99}")',
             lambda F: [pd.util.hash_pandas_object(F[name]) % 99 for name in ("city", "person")]),
        Case("transformencode/words", 2_000,
             '[E, M] = transformencode(target=sentences, spec="{bag_of_words: [text]}")',
             lambda sentences: CountVectorizer().fit_transform(sentences.text)),
        Case("transformapply", 20_000, f"{_SPEC}; transformapply(target=F, spec=spec, meta=M)",
             lambda F: (F.city.factorize(), F.person.factorize())),
        Case("transformdecode", 20_000, f"{_SPEC}; transformdecode(target=E, spec=spec, meta=M)"),
    ],
    # A twin reads the file that dslc has written.
    "files": [
        *_file("csv", 3_000, "X", lambda X: pd.DataFrame(X).to_csv("twin"), lambda: pd.read_csv("csv", header=None)),
        *_file("frame_csv", 10_000, "F", lambda F: F.to_csv("twin"), lambda: pd.read_csv("frame_csv", header=None)),
        *_file("frame_parquet", 20_000, "F", lambda F: F.to_parquet("twin"), lambda: pd.read_parquet("frame_parquet")),
        *_file("npy", 50_000, "X", lambda X: np.save("twin", X), lambda: np.load("npy")),
        *_file("binary", 50_000, "X", None, None),
        *_file("text", 3_000, "S", None, lambda: pd.read_csv("text", sep=" ", header=None)),
        *_file("mm", 3_000, "S", lambda S: io.mmwrite("twin", S), lambda: io.mmread("mm").tocsr()),
        *_file("libsvm", 2_000, "S", lambda S, x: datasets.dump_svmlight_file(S, x, "twin"),
               lambda: datasets.load_svmlight_file("libsvm")),
    ],
}
