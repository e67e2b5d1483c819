"""The compiled exp, log and tanh are right to rounding over the whole range of each precision."""

import numpy as np
import pytest

from tests.running import Module


def arguments(dtype):
    draw, limits = np.random.default_rng(1), np.finfo(dtype)
    any_bits = np.frombuffer(draw.bytes(20_001 * limits.bits // 8), dtype)
    edges = np.log([limits.max, limits.smallest_normal, limits.smallest_subnormal])
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_normal, limits.smallest_subnormal]
    near = [centre + draw.normal(0, spread, 2000) for centre in (0, 1, *edges) for spread in (1e-6, 0.3, 10)]
    return np.concatenate([any_bits[np.isfinite(any_bits)], *near, special]).astype(dtype).reshape(-1, 1)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(("name", "last_places"), [("exp", 1), ("log", 1), ("tanh", 4)])
def test_function_against_a_wider_type(compile_everything, name, last_places, precision):
    x = arguments(precision)
    (got,) = Module(precision=precision).call(name, x)
    with np.errstate(all="ignore"):
        wanted = getattr(np, name)(x.astype(np.longdouble)).astype(precision)
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite])
    np.testing.assert_array_max_ulp(got[finite], wanted[finite], last_places)
