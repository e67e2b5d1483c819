"""grad, vjp and stopGradient as scripts use them."""

import numpy as np
import pytest

from tests.running import Module


def function(body, results="double y"):
    return f"f = function(matrix[double] X) return ({results}) {{\n{body}\n}}\n"


def slopes(body, at=(1, 2, 3), others=""):
    return Module(others + function(body)).call("grad", "f", np.array([at], float).T)[1].ravel().tolist()


def test_the_gradient_keeps_the_structure_and_the_names(dslc):
    script = """
        loss = function(list[unknown] p, matrix[double] X, double shift=0) return (double y, matrix[double] m, int n) {
          layer = as.list(p["layer"])
          m = X %*% as.matrix(layer["W"])
          y = sum(m) * as.scalar(p["scale"]) + shift
          n = as.scalar(p["units"])
        }
        p = list(layer=list(W=matrix(1, 2, 1), unused=matrix(1, 1, 2)), scale=3.0, units=7, kind="affine")
        [y, g, m, n] = grad("loss", p, matrix("1 2", 1, 2), shift=0.5)
        layer = as.list(g["layer"])
        print(y + " " + sum(m) + " " + n + " " + as.scalar(g["scale"]) + " " + as.scalar(g["units"]))
        print(toString(rbind(t(as.matrix(layer["W"])), as.matrix(layer["unused"])), decimal=0))
        y = grad("loss", p, matrix("1 2", 1, 2))
        print(y)"""
    assert dslc.prints(script) == ["9.5 3.0 7 3.0 0.0", "3 6", "0 0", "", "9.0"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = 0; for (i in 1:3) y = y + i * as.scalar(X[i, 1]) ^ 2", [2, 8, 18]),
        ("y = 0.0; for (i in 1:6000) y = y + as.scalar(X[i %% 3 + 1, 1])", [2000, 2000, 2000]),
        ("y = 0.0; parfor (i in 1:3) { X[i, 1] = X[i, 1] * i }; y = sum(X)", [1, 2, 3]),
        ("y = sum(X); while (y > 1) y = y / 2", [0.125] * 3),
        ("y = sum(X); if (y > 1) y = y * 2 else y = 0.0", [2, 2, 2]),
        ("y = sum(X); if (y) y = y * 2", [2, 2, 2]),
        ("Z = matrix(0, 3, 1); for (i in 1:3) Z[i, 1] = sum(X[1:i, 1]); y = sum(Z)", [3, 2, 1]),
        ("Z = X; X[2, 1] = 5; y = sum(X * Z)", [2, 5, 6]),
        ("X[1, 1] = 1; Z = X * X; X[2, 1] = 0; y = sum(Z) + sum(X)", [0, 4, 7]),
        ("K = seq(1, 3); K[1, 1] = 4; Z = X * K; K[1, 1] = 9; y = sum(Z)", [4, 2, 3]),
        ("L = list(sum(X)); L = append(L, max(X)); L[1] = as.scalar(L[1]) * 2; y = sum(as.matrix(L))", [2, 2, 3]),
        ('y = as.scalar(eval("twice", sum(X)))', [2, 2, 2]),
        ("y = sum(X * stopGradient(X)) + stopGradient(sum(X))", [1, 2, 3]),
        ("y = as.scalar(X[min(X) + 1, 1]) * as.integer(max(X))", [0, 3, 0]),
        ('y = sum(X); print("y is " + y); print(y); print(X); print(list(y, X)); assert(y)', [1, 1, 1]),
        ("y = 4", [0, 0, 0]),
    ],
)
def test_it_goes_through_the_language(body, expected):
    assert slopes(body, others="twice = function(unknown s) return (unknown t) { t = 2 * s }\n") == expected


def test_a_gradient_has_a_gradient():
    inner = "cube = function(matrix[double] X) return (double y) { y = sum(X ^ 3) }\n"
    assert slopes('[y, g] = grad("cube", X); y = y + sum(g)', others=inner) == [9, 24, 45]


def test_a_number_may_be_the_argument(dslc):
    script = 'f = function(double x) return (double y) { y = x * x }\n[y, g] = grad("f", 3)\nprint(y + " " + g)'
    assert dslc.prints(script) == ["9.0 6.0"]


def test_large_and_sparse_matrices(dslc):
    script = """
        f = function(matrix[double] W, matrix[double] X) return (double y) { y = sum((X %*% W) ^ 2) / 2 }
        X = rand(rows=3000, cols=2000, sparsity=0.001, seed=1)
        W = rand(rows=2000, cols=20, seed=2)
        for (i in 1:3) {
          [y, g] = grad("f", W, X)
          print(max(abs(g - t(X) %*% (X %*% W))) < 1e-12)
          W = W - 0.1 * g
        }"""
    assert dslc.prints(script) == ["TRUE"] * 3


def test_the_gradient_of_a_masked_product_stays_sparse(dslc):
    script = """
        f = function(matrix[double] W, matrix[double] X) return (double y) {
          y = sum(((X != 0) * (W %*% t(W)) - X) ^ 2) / 2
        }
        i = seq(1, 500)
        X = table(i * 1000, i * 7, i, 1000000, 1000000)
        W = rand(rows=1000000, cols=2, seed=2)
        [y, g] = grad("f", W, X)
        errors = (X != 0) * (W %*% t(W)) - X
        print(max(abs(g - errors %*% W - t(errors) %*% W)) < 1e-9)"""
    assert dslc.prints(script) == ["TRUE"]


def test_vjp_takes_the_gradients_of_several_results():
    module = Module(function("A = 2 * X; s = sum(X ^ 2); n = 3", "matrix[double] A, double s, int n"))
    X = np.array([[1.0, 2]])
    A, dX, s, n = module.call("vjp", "f", [np.array([[1.0, -1]]), 10.0], X)
    assert (A.tolist(), dX.tolist(), s, n) == ([[2, 4]], [[22, 38]], 5, 3)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("y = sum(unique(X))", "unique"),
        ("y = sum(seq(1, sum(X)))", "seq"),
        ("y = sum(as.matrix(as.frame(X)))", "as.frame"),
        ("y = sum(rand(rows=1, cols=1, min=0, max=sum(X)))", "rand"),
    ],
)
def test_what_has_no_gradient_is_an_error_at_its_line(dslc, line, name):
    error = dslc.refuses(function(line) + '[y, g] = grad("f", seq(1, 3))')
    assert error.startswith("main.dml:2:")
    assert f"error: {name} has no gradient" in error
    assert "stopGradient" in error
    assert "in f, called at main.dml:4" in error
    assert dslc.prints(function(line.replace("(X)", "(stopGradient(X))")) + '[y, g] = grad("f", seq(1, 3))') == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('[a, b] = grad("wide", X)', "the first result of wide must be a number, but it is a 2x2 matrix"),
        ('[a, b, c] = grad("f", diag(seq(1, 2)))', "grad gives 2 results here, but 3 are taken"),
        ('[a, b] = grad("widen", X)', "did you mean wide?"),
        ('[a, b] = grad("f", "X")', "needs a matrix, a number or a list to differentiate by"),
        ('[a, b] = grad("silent", X)', "silent gives no result"),
        ('[a, b] = grad("f", X)', "the gradient of pivoted_lu does not exist here"),
        ('[a, b] = vjp("wide", X[, 1], X)', "result 1 of wide is a 2x2 matrix, but its upstream gradient is a 2x1"),
        ('[a, b] = vjp("wide", list(X, X), X)', "there are 2 upstream gradients, but wide gives 1"),
        ("a = flatten(list(u=X), like=list(v=X))", "entry 1 of tree is u, but that of like is v"),
        ("a = flatten(list(u=list(X)), like=list(u=list(1)))", "tree$u[[1]] is a 2x2 matrix, but like$u[[1]] is"),
        ("a = flatten(list(X, 1), at=list(2))", "position 2 is outside a model of 1 weight"),
        ("a = unflatten(list(X), like=list(X, 1.0, 2))", "places for 2 values, but it gets 1"),
    ],
)
def test_refusals(dslc, call, message):
    script = (
        function("[P, L, U] = lu(X); y = sum(U)") + "wide = function(matrix[double] X) return (matrix[double] X) {}\n"
    )
    assert message in dslc.refuses(f"{script}silent = function(matrix[double] X) {{}}\nX = matrix(1, 2, 2)\n{call}")


def test_check_and_explain_accept_grad(dslc):
    script = function("y = sum(X)") + '[y, g] = grad("f", seq(1, 3))\nprint(y + sum(g))'
    assert [dslc.script(script, command=command).status for command in ("check", "explain")] == [0, 0]


@pytest.mark.parametrize(
    "method", ["sgd", "sgd_momentum", "sgd_nesterov", "adagrad", "rmsprop", "adam", "adamw", "lars"]
)
def test_an_optimiser_fits_a_nested_model(dslc, method):
    script = """
        source("nn/optim/optimizer.dml") as optimizer
        loss = function(list[unknown] model) return (double y) {
          inner = as.list(model["inner"])
          y = sum((as.matrix(inner["W"]) - 2) ^ 2) + (as.scalar(model["b"]) - 3) ^ 2
        }
        model = list(inner=list(W=matrix(1, 2, 2), units=2), b=1.0)
        opt = optimizer::init(model, $method, lr=0.3, mu=0.5, trust_coeff=0.1, weight_decay=1e-4, clip_norm=5)
        for (step in 1:200) {
          [y, g] = grad("loss", model)
          [model, opt] = optimizer::update(model, g, opt)
          if (step > 100) opt["lr"] = 0.9 * as.scalar(opt["lr"])
        }
        inner = as.list(model["inner"])
        print((y < 1e-4) + " " + as.scalar(inner["units"]) + " " + as.scalar(opt["t"]))"""
    assert dslc.prints(script, f"method={method}") == ["TRUE 2 200"]
