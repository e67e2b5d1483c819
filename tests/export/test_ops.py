"""Every op that can be exported, against ONNX Runtime."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import dslc.ops
from dslc.base.config import Config
from dslc.export.graph import GraphBuilder
from dslc.export.onnx_file import write_graph
from dslc.export.session import ExportSession, Node, op_node
from dslc.export.sizes import Size
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.runtime.session import Session
from dslc.values.matrix import Shape
from tests.export.exporting import FILE, assert_agrees, loaded, normal, onnx, run, script

MODULES = [importlib.import_module(f"dslc.ops.{each.name}") for each in pkgutil.iter_modules(dslc.ops.__path__)]
OPS = list(dict.fromkeys(each for module in MODULES for each in vars(module).values() if isinstance(each, Op)))

IMAGES = "input_shape=[N, 2, 5, 4], stride=[2, 1], padding=[1, 0]"
POOLS = [f"{IMAGES}, pool_size=[3, 2]", "input_shape=[N, 2, 5, 4], stride=[1, 2], padding=[2, 1], pool_size=[2, 2]"]
EXPRESSIONS = f"""
X %*% W; t(X) %*% X; X %*% t(X); X + matrix(2, N, 6); matrix(X, 2 * N, 3); matrix(X, 3, 2 * N, byrow=FALSE)
seq(1, N); seq(N + 1, 2, -1); seq(0, 3 * N - 1, 3); X[, 2:4]; X[N, ]; rbind(X, X)[2:N + 1, 3]; cbind(X, X ^ 3)
rbind(W, X); cbind(matrix(0, N, 0), X); rev(X); roll(rbind(X, W), 2); diag(X %*% t(X)); cumsum(X); rowcumsum(X)
lower.tri(target=X, values=TRUE); upper.tri(target=X %*% t(X), diag=TRUE); X[, matrix("3 1 3", 3, 1)]
rowIndexMin(round(X)); sum(X); rowSums(X); colSums(X); min(X); rowMins(X); colMaxs(X); prod(X); rowProds(X); mean(X)
colMeans(X); var(X); colVars(X); rowSds(X); max(X, 0); erf(X); pnorm(X); bias_add(X, W[1:2, 1])
rearrange(X, "n (a b) -> (b n) a", a=2); repeat(X, "n k -> (n r) (s k)", r=2, s=3); repeat(W, "a b -> (n a) b", n=N)
reduce(X, "n (a b) -> a 1", "mean", a=2); reduce(X, "n (a b) -> n b", "max", a=2)
reduce(X, "n (a b) -> 1 a", "prod", a=3); W[rowIndexMax(X), ]; bias_multiply(X, W[1:3, 1])
einsum("n (t d), n (s d) -> (n t) s", X, X, d=2); einsum("ij,jk,kl->il", X, W, W); einsum("ij,ij->", X, X); top; columns
written; whole; column; X %*% solve(W, W[, 1]); X %*% order(target=W, by=2); X %*% cumprod(W); X %*% diag(W[, 1])
table(seq(1, N), rowIndexMax(X), N, 6); table(rowIndexMax(X), rowIndexMin(X), X[, 1], 4, 5)
table(rowIndexMax(X), 2, 6, 2); maps; conv2d_backward_data(F, maps, {IMAGES}, filter_shape=[4, 2, 2, 3]); thin
conv2d_backward_data(F[, 1:6], thin, {IMAGES}, filter_shape=[4, 1, 2, 3], groups=2)
{"; ".join(f"{pool}(I, {settings})" for pool in ("max_pool", "avg_pool") for settings in POOLS)}
"""
SET_UP = f"""
N = nrow(X); W = model[[1]]; F = matrix(rbind(W, W)[1:8, ], 4, 12)
[top, columns] = topK(round(X), 3)
written = rbind(X, X, X); written[N + 1:2 * N, 2:3] = X[, 5:6]; written[1, 1] = 7; written[3 * N, ] = W[1, ]
whole = X; whole[, ] = -X; column = matrix(0, N, 3); column[, 2] = X[, 1]
maps = conv2d(I, F, {IMAGES}, filter_shape=[4, 2, 2, 3])
thin = conv2d(I, F[, 1:6], {IMAGES}, filter_shape=[4, 1, 2, 3], groups=2)
"""


@pytest.mark.parametrize(("example", "precision"), [(1, "float64"), (4, "float32")])
def test_every_export_rule(monkeypatch, example, precision):
    unused = {op for op in OPS if op.export_rule}
    for op in unused.copy():
        monkeypatch.setattr(op, "export_rule", lambda *a, op=op, rule=op.export_rule: unused.discard(op) or rule(*a))
    entries = ", ".join(EXPRESSIONS.strip().replace("\n", ";").split(";"))
    text = script(f"{SET_UP}out = list({entries})", inputs="X I")
    assert_agrees(text, normal(6, 40), example, rows=(1, 2, 9), precision=precision)
    assert not unused


def test_every_cell_op():
    rng, shape = np.random.default_rng(0), Shape(Size((0, 1)), 5)
    # Eighths, so that float32 holds them and ties occur.
    cells = [np.vstack([rng.integers(-20, 21, (40, 5)) / 8, rng.permutation([0, 1, -1, 0.5, np.nan])]) for _ in "abc"]
    inputs, ops = [Node(shape, name=name, reads_cells=True) for name in "abc"], [x for x in OPS if type(x) is CellOp]
    counts = [len(inspect.signature(op.formula).parameters) - 1 for op in ops]
    results = [(op.name, op_node(shape, op, inputs[:count], ())) for op, count in zip(ops, counts, strict=True)]
    write_graph(onnx, GraphBuilder(ExportSession(Session(Config())), inputs, results), "cells", FILE)
    for op, count, theirs in zip(ops, counts, run(loaded(), *cells), strict=True):
        with np.errstate(all="ignore"):
            ours = np.asarray(op.kernel(np, *cells[:count]), float)
        np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-5, err_msg=op.name)


@pytest.mark.parametrize("position", [0, 7])
def test_the_runtime_refuses_a_position_outside_the_matrix(position):
    model = assert_agrees(script("out = list(model[[1]][X, ])"), lambda rows: [np.arange(1.0, rows + 1)[:, None]])
    with pytest.raises(Exception, match="out of data bounds"):
        run(model, np.array([[position]]))


def test_a_huge_double_stays_finite():
    body = "S = X + (X < 9) * -1e300; out = list(exp(S - rowMaxs(S)))"
    assert_agrees(script(body), normal(6))
