"""util.dml and checkpoint.dml."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nn.library import assert_close, normal, script

sizes = st.integers(1, 4)


@settings(max_examples=25)
@given(sizes, sizes, sizes, sizes)
def test_swapping_axes(A, B, C, D):
    (X,) = normal((A, B, C, D))
    rows = X.reshape(A, -1)
    assert_close(script("util").transpose_ABCD_to_ACBD(rows, B, C), X.swapaxes(1, 2).reshape(A, -1))
    assert_close(script("util").transpose_NCHW_to_CNHW(rows, B), X.swapaxes(0, 1).reshape(B, -1))


@settings(max_examples=25)
@given(sizes, sizes, st.integers(0, 3))
def test_top_k_prefers_the_leftmost_of_ties(rows, k, others):
    X = np.round(*normal((rows, k + others)))
    columns = np.argsort(-X, axis=1, kind="stable")[:, :k]
    assert_close(script("util").top_k(X, k), [np.take_along_axis(X, columns, axis=1), columns + 1])


def test_im2col_keeps_infinite_pixels_to_their_own_windows():
    image = np.array([[-np.inf, 1, 2, 3, 4, np.nan]])
    assert_close(script("util").im2col(image, 2, 3, 2, 1, 1, 1), image.reshape(2, 3))


def test_col2im_hides_no_nan():
    columns = np.array([[1, np.nan], [3, 4]])
    assert_close(script("util").col2im(columns, 1, 1, 3, 1, 2, 1, 1, "add"), np.array([[1, np.nan, 4]]))


def test_col2im_without_adding_keeps_the_last_window():
    assert_close(
        script("util").col2im(np.array([[1.0, 2], [3, 4]]), 1, 1, 3, 1, 2, 1, 1, "none"), np.array([[1, 2, 4]])
    )


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 3, 8, 64, 65])] * 2), min_size=1, max_size=4))
def test_a_checkpoint_gives_back_its_matrices(shapes):
    entries = normal(*shapes)
    assert_close(script("checkpoint").unpack(script("checkpoint").pack(entries)), entries, 0)


@pytest.mark.parametrize(("damage", "message"), [("packed[1:2, ]", "cut short"), ("packed[, 1:9]", "9 columns")])
def test_a_damaged_checkpoint_is_refused(dslc, damage, message):
    assert message in dslc.refuses(f"""
        source("nn/checkpoint.dml") as checkpoint
        packed = checkpoint::pack(list(matrix(1, 10, 10)))
        print(length(checkpoint::unpack({damage})))""")
