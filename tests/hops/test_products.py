"""Products are reordered and simplified without changing what they give."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.running import Module

HUGE = "U = rand(300000, 3, seed=1)\nV = rand(300000, 3, seed=2)\n"


def function_of(names, expression):
    parameters = ", ".join(f"matrix[double] {name}" for name in names)
    return f"f = function({parameters}) return (matrix[double] R) {{ R = as.matrix({expression}) }}"


@pytest.mark.parametrize(
    ("expression", "same"),
    [
        ("sum(U %*% t(V))", "sum(colSums(U) * colSums(V))"),
        ("mean(U %*% t(V))", "sum(colMeans(U) * colMeans(V))"),
        ("max(rowSums(U %*% t(V)))", "max(U %*% t(colSums(V)))"),
        ("max(colSums(U %*% t(V)))", "max(V %*% t(colSums(U)))"),
        ("trace(U %*% t(V))", "sum(U * V)"),
        ("max(diag(U %*% t(V)))", "max(rowSums(U * V))"),
        ("max(U %*% t(V) %*% U)", "max(U %*% (t(V) %*% U))"),
        ("max(t(U) %*% (U %*% t(V)))", "max((t(U) %*% U) %*% t(V))"),
    ],
)
def test_a_product_too_large_for_memory_is_never_formed(dslc, expression, same):
    got, wanted = dslc.prints(f"{HUGE}print({expression})\nprint({same})")
    assert float(got) == pytest.approx(float(wanted), rel=1e-10)


@st.composite
def chains(draw):
    sides = draw(st.lists(st.sampled_from([1, 2, 30, 45]), min_size=3, max_size=7))
    names = terms = [f"M{position}" for position in range(len(sides) - 1)]
    while len(terms) > 1:
        at = draw(st.integers(0, len(terms) - 2))
        terms = [*terms[:at], f"({terms[at]} %*% {terms[at + 1]})", *terms[at + 2 :]]
    outer = draw(st.sampled_from(["", "sum", "rowSums", "colSums", "colMeans", "t"]))
    numbers = np.random.default_rng(draw(st.integers(0, 99)))
    factors = [numbers.normal(size=shape) for shape in pairwise(sides)]
    for odd in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 0]), max_size=2)):
        factors[draw(st.integers(0, len(factors) - 1))][0, 0] = odd
    return function_of(names, outer + terms[0]), factors


@given(chains())
def test_any_chain_keeps_its_values_infinities_and_nans(plan_everything, thresholds, chain):
    thresholds(min_reordering_saving=0)
    text, factors = chain
    (got,), (wanted,) = Module(text).call("f", *factors), Module(text, eager=True).call("f", *factors)
    np.testing.assert_allclose(got, wanted, atol=1e-10 * np.abs(wanted[np.isfinite(wanted)]).max(initial=1))


def test_reordering_does_not_hide_the_nan_of_an_infinite_factor(capsys):
    left, right = np.ones((600, 1)), np.ones((1, 600))
    left[0, 0], right[0, 0] = np.inf, -1
    (got,) = Module(function_of("AB", "rowSums(A %*% B)"), explain=True).call("f", left, right)
    assert "reorder_chain x1" in capsys.readouterr().err
    np.testing.assert_array_equal(got.ravel(), [np.nan] + [598] * 599)


def test_a_product_that_is_needed_anyway_is_not_computed_twice(dslc):
    script = "U = rand(900, 3, seed=1)\nS = exp(rand(900, 900, seed=2))\nP = S %*% S\nprint(max(P %*% U) + max(P))"
    assert "reorder_chain" not in dslc.script(script, command="explain").out
    assert "reorder_chain" in dslc.script(script.replace(" + max(P)", ""), command="explain").out


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("expression", ["X %*% t(X)", "t(X) %*% X"])
def test_a_matrix_times_its_transpose_is_exactly_symmetric(expression, order, threads):
    x = np.asarray(np.random.default_rng(1).normal(size=(531, 277)), order=order)
    (got,) = Module(function_of("X", expression), threads=threads, stats=True).call("f", x)
    np.testing.assert_allclose(got, x @ x.T if expression[0] == "X" else x.T @ x, atol=1e-10)
    np.testing.assert_array_equal(got, got.T)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("expression", ["(A %*% B) %*% v", "t(v) %*% (B %*% A)"])
def test_a_chain_overflows_and_underflows_only_if_the_scripts_order_does(expression, scale):
    A, B, v = (np.random.default_rng(1).random((400, cols)) for cols in (400, 400, 1))
    parameters = ", ".join(f"matrix[double] {name}" for name in "ABv")
    text = f"f = function({parameters}) return (matrix[double] R) {{ R = {expression} }}"
    got, wanted = (
        Module(text, **mode).call("f", A / scale, B * scale, v * scale)[0] for mode in ({"warm": True}, {"eager": True})
    )
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(got / wanted, 1)


@pytest.mark.parametrize("path", ["plan_everything", "compile_everything", "stand_in"])
@pytest.mark.parametrize(("precision", "large"), [("float64", 2.0**600), ("float32", 2.0**100)])
def test_a_product_of_cells_overflows_only_if_its_true_value_does(request, path, precision, large):
    request.getfixturevalue(path)
    cells = np.tile([[large, 1 / large], [large, large], [1 / large, 1 / large], [3, 0], [np.inf, 0]], 1500)
    module = Module(precision=precision, force_gpu=path == "stand_in")
    np.testing.assert_array_equal(module.call("rowProds", cells)[0].T, [[1, np.inf, 0, 0, np.nan]])
    np.testing.assert_array_equal(module.call("colProds", cells[:3, :2])[0], [[large, 1 / large]])
    assert module.call("prod", np.asfortranarray(cells[:3])) == [1]
