"""The compiled elementary functions are right to rounding over the whole range of each precision."""

import numpy as np
import pytest
from scipy import special

from tests.running import Module


def arguments(dtype):
    draw, limits = np.random.default_rng(1), np.finfo(dtype)
    any_bits = np.frombuffer(draw.bytes(20_001 * limits.bits // 8), dtype)
    edges = np.log([limits.max, limits.smallest_normal, limits.smallest_subnormal])
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_normal, limits.smallest_subnormal]
    near = [centre + draw.normal(0, spread, 2000) for centre in (0, 1, *edges) for spread in (1e-6, 0.3, 10)]
    return np.concatenate([any_bits[np.isfinite(any_bits)], *near, special]).astype(dtype).reshape(-1, 1)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    ("name", "last_places"),
    [("exp", 1), ("log", 1), ("tanh", 4), ("sinh", 3), ("cosh", 2), ("atan", 3), ("asin", 4), ("acos", 4)],
)
def test_function_against_a_wider_type(compile_everything, name, last_places, precision):
    x = arguments(precision)
    (got,) = Module(precision=precision).call(name, x)
    with np.errstate(all="ignore"):
        wanted = getattr(np, name)(x.astype(np.longdouble)).astype(precision)
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite])
    np.testing.assert_array_max_ulp(got[finite], wanted[finite], last_places)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("eager", [False, True])
def test_the_error_function(compile_everything, precision, eager):
    x = np.r_[arguments(precision), np.linspace(-7, 7, 9999, dtype=precision)[:, None]]
    x = x[~np.isnan(x)][:, None]
    (got,) = Module(precision=precision, eager=eager).call("erf", x)
    np.testing.assert_array_max_ulp(got, special.erf(x.astype(float)).astype(precision), 5)


POWER = "f = function(matrix[double] X, matrix[double] Y) return (matrix[double] Z) { Z = X ^ Y }"


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_powers_against_a_wider_type(compile_everything, precision):
    x, draw = arguments(precision), np.random.default_rng(2)
    with np.errstate(all="ignore"):
        anywhere = draw.uniform(-1.1, 1.1, x.shape) * np.log(np.finfo(precision).max) / np.log(np.abs(x))
        for y in (anywhere, draw.normal(0, 3, x.shape), draw.integers(-9, 10, x.shape)):
            (got,) = Module(POWER, precision=precision).call("f", x, y := y.astype(precision))
            wanted = (x.astype(np.longdouble) ** y.astype(np.longdouble)).astype(precision)
            finite = np.isfinite(wanted)
            np.testing.assert_array_equal(got[~finite], wanted[~finite])
            np.testing.assert_array_max_ulp(got[finite], wanted[finite], 2)


@pytest.mark.parametrize(("precision", "bits"), [("float64", 53), ("float32", 24)])
def test_powers_that_the_cells_can_hold_are_exact(compile_everything, precision, bits):
    exact = [(x, y, x**y) for x in range(-3000, 3000) for y in range(bits) if abs(x) ** y <= 2**bits]
    exact += [(x * x, 0.5, x) for x in range(4000)] + [(2, -y, 2.0**-y) for y in range(149)]
    x, y, wanted = np.array(exact, precision).T[:, :, None]
    np.testing.assert_array_equal(Module(POWER, precision=precision).call("f", x, y)[0], wanted)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_powers_of_special_values_are_those_of_c(compile_everything, precision):
    values = np.array([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e30, -1e30, np.inf, -np.inf, np.nan], precision)
    x, y = (each.reshape(-1, 1) for each in np.meshgrid(values, values))
    (got,) = Module(POWER, precision=precision).call("f", x, y)
    with np.errstate(all="ignore"):
        wanted = np.power(x, y)
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
    assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()
