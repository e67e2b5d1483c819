"""Builtins whose answer must not turn on the last digit of their arguments."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hilbert

from dslc.base.errors import ScriptError
from tests.library.dml.support import SEEDS, call, close
from tests.running import Module


@given(st.integers(-(10**12), 10**12), st.integers(-999, 999).filter(bool), st.integers(1, 3000), st.integers(0, 12))
def test_seq_counts_in_decimal(first, step, distance, digits):
    last = first + (distance if step > 0 else -distance)
    ends = [float(Fraction(each, 10**digits)) for each in (first, last, step)]
    if ends[2] != 1:
        values = call("seq", *ends)
        assert len(values) == distance // abs(step) + 1
        assert min(ends[:2]) <= values.min() <= values.max() <= max(ends[:2])


def test_seq_of_large_whole_numbers_has_no_slack():
    assert len(call("seq", 4e15, 4e15 + 9, 10.0)) == 1


def test_a_loop_ends_on_its_end(dslc):
    assert dslc.script("for (x in seq(0.1, 0.3, 0.1)) print(x)").out == "0.1\n0.2\n0.3\n"


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_percentiles(precision):
    module, x = Module(precision=precision), np.arange(1.0, 101)[:, None]
    for shares in (x / 100, 0.01 + 0.01 * (x - 1), 1 - (100 - x) / 100):
        assert (module.call("quantile", x, shares)[0] == x).all()
        assert (module.call("quantile", x, np.full_like(x, 3), shares)[0] == x).all()
    assert module.call("quantile", x, 0.07) == [7]
    assert module.call("quantile", x, 0.070000001) == [8]
    assert module.call("interQuantile", x, 0.07)[0].tolist() == x[7:93].tolist()


def test_nan_has_no_rank():
    x = np.array([[1.0], [np.nan], [2], [3], [4]])
    assert np.isnan([call("median", x), call("quantile", x, 0.25), call("interQuartileMean", x)]).all()
    assert call("median", x, 1.0 * ~np.isnan(x)) == 2.5


@pytest.mark.parametrize(("value", "count"), [(0.7, 7), (21.3, 300), (1700000000.1, 1001)])
def test_equal_values_have_no_moments(value, count):
    x, ramp = np.full((count, 1), value), np.arange(float(count))[:, None]
    assert [call("moment", x, 2), call("moment", x, 3), call("cov", x, ramp), call("moment", x, ramp, 4)] == [0] * 4
    assert call("aggregate", x, np.ones_like(x), "variance") == 0


@pytest.mark.parametrize("precision", ["float64", "float32"])
@given(st.integers(2, 30), SEEDS)
def test_a_singular_matrix_has_no_inverse(precision, side, seed):
    module, rng = Module(precision=precision), np.random.default_rng(seed)
    cells = rng.normal(size=(side, side - 1)) @ rng.normal(size=(side - 1, side))
    with pytest.raises(ScriptError, match="singular"):
        module.call("inv", cells * 10.0 ** rng.integers(-6, 6, (side, 1)) * 10.0 ** rng.integers(-6, 6, side))
    with pytest.raises(ScriptError, match="there is no solution"):
        module.call("solve", cells, np.linalg.svd(cells)[0][:, -1:])


def test_no_units_hide_that_a_matrix_is_singular():
    module, rng = Module(), np.random.default_rng(0)
    for side in rng.integers(10, 30, 500):
        cells = rng.normal(size=(side, side - 1)) @ rng.normal(size=(side - 1, side))
        with pytest.raises(ScriptError, match="singular"):
            module.call("inv", cells * 10.0 ** rng.integers(-6, 6, (side, 1)) * 10.0 ** rng.integers(-6, 6, side))


def test_a_singular_system_may_have_a_solution():
    cells, sides = 7 * np.eye(7) - 1, np.arange(-3.0, 4)[:, None]
    close(cells @ call("solve", cells, sides), sides)


def test_units_do_not_make_a_matrix_singular():
    units = 10.0 ** np.array([-30, 0, 30])
    close(call("inv", hilbert(3) * units * units[:, None]) * units * units[:, None], np.linalg.inv(hilbert(3)))
    close(call("solve", hilbert(3) * units, np.ones((3, 1))) * units[:, None], [[3], [-24], [30]])
    assert np.allclose(call("inv", hilbert(10)) @ hilbert(10), np.eye(10), atol=0.1)
