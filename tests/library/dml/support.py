"""Strategies and shorthand for the tests of the native builtins."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.running import Module

SIDES = st.integers(1, 6)
SEEDS = st.integers(0, 2**32)
WHOLE = st.integers(-3, 3).map(float)  # few values, so that ties and zeros are common
AWKWARD = WHOLE | st.sampled_from([np.nan, np.inf, -np.inf])


def matrices(rows=SIDES, cols=SIDES, cells=WHOLE):
    return arrays(np.float64, st.tuples(rows, cols), elements=cells, fill=st.nothing())


def columns(cells=WHOLE):
    return matrices(st.integers(1, 12), st.just(1), cells)


def results(name, *arguments, **named):
    return Module().call(name, *arguments, **{label.replace("__", "."): value for label, value in named.items()})


def call(name, *arguments, **named):
    return results(name, *arguments, **named)[0]


def same(found, wanted):
    np.testing.assert_array_equal(found, np.asarray(wanted, float), strict=np.ndim(wanted) > 0)


def close(found, wanted):
    np.testing.assert_allclose(found, np.asarray(wanted, float), rtol=1e-8, atol=1e-9, strict=np.ndim(wanted) > 0)
