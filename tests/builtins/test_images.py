"""Changing images, one at a time and in batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

HEIGHT, WIDTH = 5, 8


def painted(image, rows, cols):
    image = image.copy()
    image[rows, cols] = -1
    return image


def resampled(image, inverse, offset=0):
    """`inverse` maps (row, column) of the result to those of the image, both from the top left corner."""
    shift = np.array(inverse) @ [0.5, 0.5] - 0.5 + offset
    return ndimage.affine_transform(image, inverse, shift, order=0, mode="grid-constant", cval=-1)


def rotated(image, radians):
    return ndimage.rotate(image, np.degrees(radians), reshape=False, order=0, mode="grid-constant", cval=-1)


# The arguments after the image, the sizes that only the batch needs, and the oracle.
CASES = [
    ("brightness", (30, 255), (), lambda image: np.minimum(image + 30, 255)),
    ("invert", (255,), (), lambda image: 255 - image),
    ("posterize", (3,), (), lambda image: image.astype(int) & 0b11100000),
    ("crop", (4, 2, 1, 0), (WIDTH, HEIGHT), lambda image: image[1:3, 2:6]),
    ("mirror", (True,), (HEIGHT, WIDTH), np.flipud),
    ("mirror", (False,), (HEIGHT, WIDTH), np.fliplr),
    ("cutout", (2, 4, 3, 9, -1), (WIDTH, HEIGHT), lambda image: painted(image, slice(3, None), slice(1, 4))),
    ("cutout", (-1, 0, 4, 2, -1), (WIDTH, HEIGHT), lambda image: painted(image, 0, slice(2))),
    ("cutout", (9, 1, 2, 2, -1), (WIDTH, HEIGHT), np.copy),
    ("cutout", (1, 1, 0, 2, -1), (WIDTH, HEIGHT), np.copy),
    ("rotate", (0.7, -1), (WIDTH, HEIGHT), lambda image: rotated(image, 0.7)),
    ("shear", (0.3, 0.1, -1), (WIDTH, HEIGHT), lambda image: resampled(image, np.linalg.inv([[1, 0.1], [0.3, 1]]))),
    ("translate", (2.2, -1, 8, 5, -1), (WIDTH, HEIGHT), lambda image: resampled(image, np.eye(2), np.array([1, -2]))),
]


@pytest.mark.parametrize(("name", "arguments", "sizes", "oracle"), CASES)
def test_an_image_and_a_batch(dml, rng, name, arguments, sizes, oracle):
    images = rng.integers(256, size=(3, HEIGHT, WIDTH)).astype(float)
    expected = np.array([oracle(image) for image in images])
    assert_array_equal(dml(f"img_{name}", images[0], *arguments), expected[0])
    batch = dml(f"img_{name}_linearized", images.reshape(3, -1), *arguments, *sizes)
    assert_array_equal(batch, expected.reshape(3, -1))


def test_sample_pairing(dml):
    assert_allclose(dml("img_sample_pairing", [[0, 10], [20, 30]], [[10, 10], [0, 0]], 0.2), [[2, 10], [16, 24]])
    assert_allclose(dml("img_sample_pairing_linearized", [[0, 10], [20, 30]], [[10, 0]], 0.2), [[2, 8], [18, 24]])
