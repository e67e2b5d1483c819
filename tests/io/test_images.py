"""Batches of images, and writing images."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dslc import api
from dslc.base.errors import ScriptError
from dslc.io.store import load, save
from dslc.values.lists import ListValue

pytestmark = pytest.mark.usefixtures("dslc")

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


def planes(image):
    return np.concatenate(np.moveaxis(np.atleast_3d(image), 2, 0))


def batch(arguments, **settings):
    return api.run(f"X = readImages({arguments})", **settings)["X"]


@given(
    st.tuples(*[st.integers(1, 40)] * 4),
    st.sampled_from([1, 0.875, 0.5]),
    st.sampled_from(["bicubic", "bilinear", "nearest", "lanczos"]),
    st.sampled_from(["RGB", "L"]),
)
@example((30, 90, 8, 8), 0.5, "bicubic", "RGB")
def test_the_pixels_are_those_of_one_resize_and_one_crop(sides, crop, interpolation, mode):
    (image := PHOTO.resize(sides[:2]).convert(mode)).save("a.png")
    height, width = sides[2:]
    tall, wide = int(height / crop), int(width / crop)
    tall, wide = max(tall, wide * image.height // image.width), max(wide, tall * image.width // image.height)
    top, left = round((tall - height) / 2), round((wide - width) / 2)
    scaled = image.convert("RGB").resize((wide, tall), Image.Resampling[interpolation.upper()])
    found = load("a.png", {"height": height, "width": width, "crop": crop, "interpolation": interpolation})
    np.testing.assert_array_equal(found, planes(scaled.crop((left, top, left + width, top + height))))


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.save("a.jpg", exif=exif)
    with Image.open("a.jpg") as stored:
        np.testing.assert_array_equal(load("a.jpg", {}), planes(ImageOps.exif_transpose(stored)))


def test_a_damaged_note_of_the_camera_and_deep_transparency():
    PHOTO.save("a.png", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(load("a.png", {}), planes(PIXELS))
    Image.fromarray(np.array([[512, 513]], np.uint16)).save("b.png", transparency=512)
    assert load("b.png", {"channels": 1}).tolist() == [[255, 2]]


@pytest.mark.parametrize(("channels", "precision"), [(3, "float64"), (1, "float32")])
def test_a_batch_of_every_kind_and_size_has_what_read_gives(channels, precision):
    kinds = [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("LA", "PNG")]
    kinds += [("1", "PNG"), ("RGB", "BMP"), ("P", "GIF"), ("RGB", "WEBP")]
    for at, (mode, format_) in enumerate(kinds):
        PHOTO.resize((20 + 3 * at, 40 - 2 * at)).convert(mode).save(f"{at}.JPG", format_)
    found = batch(f'listFiles("."), 8, 12, {channels}', precision=precision, threads=3)
    options = {"height": 8, "width": 12, "channels": channels}
    np.testing.assert_array_equal(found, [load(f"{at}.JPG", options).ravel() for at in range(len(kinds))])


def test_images_keep_their_size_only_if_it_is_one(dslc):
    PHOTO.save("a.png")
    PHOTO.transpose(Image.Transpose.TRANSPOSE).save("b.png")
    np.testing.assert_array_equal(batch('list("a.png", "a.png")'), [planes(PIXELS).ravel()] * 2)
    assert batch('listFiles("*.gif"), 2, 2').shape == (0, 12)
    assert "b.png has 40x32 pixels, but a.png has 32x40" in dslc.refuses('X = readImages(listFiles("*.png"))')
    assert "path 2 of 2 is missing" in dslc.refuses('X = readImages(list("a.png", ""))')
    assert "both a height and a width" in dslc.refuses('X = readImages("a.png", height=3)')
    assert "channels must be 1 or 3" in dslc.refuses('X = readImages("a.png", channels=2)')


@pytest.mark.parametrize("name", ["bad.jpg", "bad.png"])
@pytest.mark.parametrize("kept", [0, 3, 30, 900, None])
def test_a_damaged_image_in_a_batch_is_an_error_that_names_it(dslc, name, kept):
    PHOTO.save("good.jpg")
    if kept is not None:
        PHOTO.save(name)
        os.truncate(name, kept)
    error = dslc.refuses(f'X = readImages(list("good.jpg", "{name}", "good.jpg"), 8, 8)', "--threads", "2")
    assert f"main.dml:1:5: error: cannot read {name}: " in error


def test_the_first_damaged_images_are_named_in_order(dslc):
    for at in range(20):
        Path(f"{at}.jpg").write_text("<html>")
    error = dslc.refuses('X = readImages(listFiles("*.jpg"), 8, 8)', "--threads", "3")
    assert "cannot read 0.jpg: it is not a PNG" in error
    assert "others that fail include 1.jpg, 2.jpg, 3.jpg, 4.jpg\n" in error


def test_check_knows_the_width_of_a_batch_and_reads_nothing(dslc):
    script = 'X = readImages(listFiles("absent")[1:2, 1], 4, 4)\nprint(sum(X %*% matrix(1, 47, 1)))'
    outcome = dslc.script(script, command="check")
    assert "absent" not in outcome.err
    assert "48" in outcome.err


def test_written_images_hold_the_pixels(dslc):
    PHOTO.save("a.png")
    dslc.prints("""X = read("a.png")
        write(X - 0.4, "out/planes.PNG"); write(readImages("a.png"), "out/row.png", height=32, width=40)
        write(X[1:32, ], "out/grey.png", channels=1); write(matrix(0, 3000, 400), "out/black.png")
        write(matrix(X[1:32, ], 1, 1280), "out/grey_row.png", height=32, width=40)
        write(X[1:32, ], "out/fine.jpg", channels=1); write(X, "out/coarse.jpeg", quality=5)""")
    wanted = {"planes.PNG": PIXELS, "row.png": PIXELS, "black.png": np.zeros((1000, 400, 3))}
    for name, pixels in (wanted | dict.fromkeys(("grey.png", "grey_row.png"), PIXELS[:, :, 0])).items():
        with Image.open(f"out/{name}", formats=["PNG"]) as image:
            np.testing.assert_array_equal(image, pixels)
    with Image.open("out/fine.jpg", formats=["JPEG"]) as image:
        np.testing.assert_allclose(np.asarray(image, float), PIXELS[:, :, 0], atol=12)
    assert os.path.getsize("out/coarse.jpeg") < os.path.getsize("out/fine.jpg")
    assert len(os.listdir("out")) == 7


@pytest.mark.parametrize(
    ("data", "name", "options", "message"),
    [
        (np.ones((4, 4)), "a.png", {}, "4 rows cannot be a red"),
        (np.full((3, 1), 256.0), "a.png", {}, "a cell is 256"),
        (np.full((3, 1), np.nan), "a.jpg", {}, "a cell is nan"),
        (np.ones((0, 3)), "a.png", {}, "no pixels"),
        (np.ones((2, 12)), "a.png", {"height": 2, "width": 2}, "not an image of 2x2"),
        (np.ones((1, 12)), "a.png", {"height": 2}, "go together"),
        (np.ones((3, 70000)), "a.jpg", {}, "too many for JPEG"),
        (np.ones((3, 1)), "a.png", {"quality": 5}, "applies to JPEG"),
        (np.ones((3, 1)), "a.jpg", {"quality": 0}, "from 1 to 100"),
        (np.ones((3, 1)), "a.csv", {"channels": 1}, "applies to images"),
        (np.ones((3, 1)), "a.png.gz", {}, "not written compressed"),
        ("text", "a.png", {}, "this is a scalar"),
        (ListValue([np.ones((3, 1))]), "a.png", {}, "this is a list"),
    ],
)
def test_what_is_no_image_leaves_the_old_file(data, name, options, message):
    Path(name).write_text("old")
    with pytest.raises(ScriptError, match=message):
        save(data, name, options)
    assert (os.listdir(), Path(name).read_text()) == ([name], "old")
