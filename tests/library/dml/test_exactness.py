"""Remainders of large whole numbers and spreads of equal ones are exact, however they are computed."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from dslc.values import scalars
from tests.running import Module

PRECISIONS = pytest.mark.parametrize("precision", ["float64", "float32"])
DIVIDING = """divide = function(unknown a, unknown b) return (unknown quotient, unknown rest) {
  quotient = a %/% b
  rest = a %% b
}"""


@pytest.fixture(params=["eager", "plan_everything", "compile_everything", "stand_in"])
def settings(request):
    if request.param == "eager":
        return {"eager": True}
    request.getfixturevalue(request.param)
    return {"force_gpu": request.param == "stand_in"}


def wholes(precision):
    """Dividends on both sides of the last exact count, some just under a multiple of their divisor."""
    draw, bits = np.random.default_rng(0), np.finfo(precision).nmant + 1
    b = np.ceil(2 ** draw.uniform(0, bits + 4, (3000, 1))).astype(precision)
    a = (np.ceil(2 ** draw.uniform(0, bits + 4, b.shape)) * b).astype(precision)
    a[::2] = np.floor(np.nextafter(a[::2], 0))
    return [each * draw.choice([-1, 1], b.shape).astype(precision) for each in (a, b)]


@PRECISIONS
def test_cells_divide_as_integers_do(settings, precision):
    a, b = wholes(precision)
    quotient, rest = Module(DIVIDING, precision=precision, **settings).call("divide", a, b)
    exact = np.array([[math.trunc(Fraction(int(x), int(y)))] for x, y in zip(a.flat, b.flat, strict=True)], float)
    is_held = abs(exact) < 2 ** (np.finfo(precision).nmant + 1)
    assert_array_equal(rest, np.fmod(a, b))
    assert_array_equal(quotient, np.where(is_held, exact, a / b))


def test_scalars_divide_as_cells_do(settings):
    special = [0, 0.1, -1, 1.7, 5, 1e-300, 1e300, 2.0**53, np.inf, -np.inf, np.nan]
    a, b = (
        np.append(*pair).reshape(-1, 1) for pair in zip(wholes("float64"), np.meshgrid(special, special), strict=True)
    )
    results = Module(DIVIDING, **settings).call("divide", a, b)
    for cells, on_scalars in zip(results, (scalars.int_divide, scalars.modulus), strict=True):
        assert_array_equal(cells.ravel(), list(map(on_scalars, a.ravel().tolist(), b.ravel().tolist())))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [(1, 0.1, [10, 0]), (-5, math.inf, [0, -5]), (2**53 + 1, 2.0, [2**52, 1]), (2.0**54 + 4, 3, [6004799503160662, 2])],
)
def test_scalars(a, b, expected):
    assert Module(DIVIDING).call("divide", a, b) == expected


@PRECISIONS
@pytest.mark.parametrize("name", ["var", "sd", "colVars", "colSds", "rowVars", "rowSds"])
def test_equal_values_have_no_spread(settings, name, precision):
    module = Module(precision=precision, **settings)
    for value in (0.7, 21.3, 1.7e9 + 0.1, -3e38):
        assert not np.any(module.call(name, np.full((300, 7), value))[0])


@pytest.mark.parametrize(
    ("precision", "level", "step"), [("float64", 1.7e9 + 0.1, 2**-22), ("float32", 2020.1, 2**-13)]
)
def test_nearly_equal_values_have_their_small_spread(settings, precision, level, step):
    steps = np.random.default_rng(0).integers(0, 4, (3000, 2)) * step
    X = (np.array(level, precision) + steps).astype(precision)
    assert_allclose(Module(precision=precision, **settings).call("colVars", X)[0][0], steps.var(axis=0, ddof=1), 1e-3)


def test_spreads_of_values_that_are_not_finite(settings):
    X = np.array([[1, 1, 1e300, np.inf], [np.nan, np.inf, -1e300, np.inf]])
    assert_array_equal(Module(**settings).call("colVars", X)[0], [[np.nan, np.nan, np.inf, np.nan]])


def test_a_constant_column_of_a_sparse_matrix():
    module, rows = Module(), np.arange(3000)
    X = module.session.matrix(csr_array((np.full(3000, 0.7), (rows, 0 * rows)), shape=(3000, 1000)))
    assert X.storage.is_sparse
    assert not module.call("colSds", X)[0].any()
