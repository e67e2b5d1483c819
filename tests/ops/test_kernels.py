"""Reference kernels and shape rules, in the cases that the builtins' own tests do not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dslc.base.errors import ShapeError
from dslc.ops import mersenne, nn
from dslc.ops.windows import Window, sliding
from dslc.values.matrix import Shape

IMAGES = "input_shape=[2, 1, 2, 3], padding=[0, 0]"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ('einsum("ij->k", X)', "index k must be in an operand, and once in the result"),
        ('einsum("ij->ii", X)', "index i must be in an operand, and once in the result"),
        ('einsum("i->i", X)', '"i" stands for a vector, but it is 2x6'),
        ('einsum("ij,ij->i", X)', "takes 2 operands, not 1"),
        (f'einsum("{",".join(["ij"] * 32)}->i"{", X" * 32})', "at most 31 operands"),
        ("bias_add(X, matrix(1, 1, 3))", "one column with one row per channel, but it is 1x3"),
        ("rbind(X, t(X))", "same number of columns, but they are 2x6 and 6x2"),
        ("median(seq(1, 2), matrix(0, 2, 1))", "all weights are 0"),
        (
            f"max_pool(X, {IMAGES}, stride=[1, 1], pool_size=[3, 1])",
            "a window of 3 does not fit into an image side of 2",
        ),
        (f"max_pool(X, {IMAGES}, stride=[0, 1], pool_size=[1, 1])", "stride 0 must be positive"),
        (f"avg_pool_backward(X, X[1, ], {IMAGES}, stride=[1, 1], pool_size=[1, 1])", "are 1x6, but there are 2 images"),
    ],
)
def test_refusals(dslc, expression, message):
    assert message in dslc.refuses(f"X = matrix(1, 2, 6)\nprint({expression})")


def test_taps_are_cropped_and_padded_back():
    window, kept = Window(2, sliding(1, 3, 1, 1), sliding(4, 3, 1, 1)), (range(1, 2), range(3))
    filters = np.arange(36.0).reshape(2, 18)
    cropped = nn.crop_taps.kernel(np, filters, window, *kept)
    assert_array_equal(cropped, filters[:, [3, 4, 5, 12, 13, 14]])
    assert_array_equal(nn.pad_taps.kernel(np, cropped, window, *kept), filters * (np.arange(18) % 9 // 3 == 1))


def test_a_convolution_adds_its_bias():
    window = Window(1, sliding(1, 1, 1, 0), sliding(2, 1, 1, 0))
    images, filters, bias = np.array([[1.0, 2]]), np.array([[3.0], [4]]), np.array([[10.0], [20]])
    assert nn.conv2d_bias.kernel(np, images, filters, bias, window).tolist() == [[13, 16, 24, 28]]


def test_the_twister_draws_from_a_range_of_more_than_32_bits():
    draws = mersenne.Twister(1).draws(2000, -(2**40), 2**40, "int64")
    assert_allclose(np.quantile(draws / 2**40, [0, 0.5, 1]), [-1, 0, 1], atol=0.1)


@pytest.mark.parametrize("filled", [10, 70])
def test_the_twister_fills_exactly_so_many_cells(filled):
    assert np.count_nonzero(mersenne.twister_rand.kernel(np, 1, 0.0, 1.0, filled, Shape(9, 10), "float64")) == filled


def test_the_twister_scatters_over_as_many_cells_as_64_bits_count():
    positions, _ = mersenne.scattered(1, 0.0, 1.0, 50, Shape(1000, 2**53), "float64")
    assert len(set(positions)) == 50
    assert 2**62 < positions.max() < 1000 * 2**53
    with pytest.raises(ShapeError, match=r"fewer than 2\^63 cells"):
        mersenne.scattered(1, 0.0, 1.0, 50, Shape(2000, 2**53), "float64")
