"""What it takes to run a pretrained model: images, JSON and PyTorch's names. All of it is made here."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import save_file

from dslc.base.errors import ScriptError
from dslc.io.store import describe, load, save
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)


def planes(pixels):
    return np.concatenate(np.moveaxis(pixels, 2, 0))


def test_an_image_is_its_planes_one_below_the_other():
    Image.fromarray(PIXELS).save("a.png")
    np.testing.assert_array_equal(load("a.png", {}), planes(PIXELS))
    np.testing.assert_array_equal(load("a.png", {"height": 32, "width": 30}), planes(PIXELS[:, 5:35]))
    np.testing.assert_allclose(load("a.png", {"channels": 1}), PIXELS @ [0.299, 0.587, 0.114], atol=0.51)


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("RGBA", (1, 1), (0, 100, 255, 51)), "a.png", [204, 224, 255]),
        (Image.new("I;16", (1, 1), 0x8000), "a.png", [128, 128, 128]),
        (Image.new("RGB", (1, 1), (10, 20, 30)).quantize(), "a.PNG", [10, 20, 30]),
        (Image.new("1", (1, 1), 1), "a.png", [255, 255, 255]),
        (Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "a.jpeg", [0, 255, 255]),
    ],
)
def test_every_kind_of_pixel_becomes_red_green_and_blue(image, name, colour):
    image.save(name)
    assert load(name, {}).ravel().tolist() == colour


def test_a_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was held on its side
    Image.fromarray(PIXELS).save("a.png", exif=exif)
    np.testing.assert_array_equal(load("a.png", {}), planes(np.rot90(PIXELS, -1)))
    assert describe("a.png", {})[1:3] == (120, 32)


@given(st.tuples(*[st.integers(1, 30)] * 4), st.floats(0.5, 1))
def test_a_resized_image_fills_the_size_that_was_asked_for(sides, crop):
    Image.new("RGB", sides[:2], (9, 9, 9)).save("a.png")
    options = {"height": sides[2], "width": sides[3], "crop": crop}
    np.testing.assert_array_equal(load("a.png", options), np.full((3 * sides[2], sides[3]), 9.0), strict=True)


def test_images_that_are_refused():
    Image.fromarray(PIXELS).save("a.jpg")
    assert "both a height and a width" in refusal("a.jpg", height=5)
    assert "crop must be from 0.01 to 1" in refusal("a.jpg", height=5, width=5, crop=95)
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:900])
    assert "truncated" in refusal("a.jpg")
    Image.fromarray(PIXELS).save("b.png", format="TIFF")
    assert "not a PNG, JPEG" in refusal("b.png")
    assert "height applies to images" in refusal("b.png", format="csv", height=5)
    with pytest.raises(ScriptError, match="can only be read"):
        save(np.ones((1, 1)), "c.json", {"format": "json"})


def test_json_is_nested_lists():
    Path("a.json").write_text('\ufeff{"sizes": [3, 0.5, null, 18446744073709551616], "name": "é", "on": true}', "utf-8")
    sizes = {"entries": list(map(plain, [3, 0.5, math.nan, 2.0**64])), "names": None}
    assert plain(load("a.json", {})) == {"entries": [sizes, plain("é"), plain(True)], "names": ["sizes", "name", "on"]}
    Path("a.json").write_text("{ids: true}")
    assert "line 1 column 2" in refusal("a.json")
    assert load("a.json", {"data_type": "scalar", "value_type": "string"}) == "{ids: true}"


def test_other_data_may_still_be_kept_under_a_name_that_ends_in_json():
    save(np.ones((1, 1)), "a.json", {"format": "text"})
    assert load("a.json", {}).tolist() == [[1]]


def test_null_can_be_told_from_any_other_value(dslc):
    Path("a.json").write_text('{"a": null, "b": {"c": null}, "d": "NaN", "e": 0, "f": []}')
    script = """config = read("a.json")
        print("%s %s %s", is.null(as.scalar(config["a"])), is.null(as.list(config["b"])), is.null(matrix(NaN, 1, 1)))
        print("%s %s", is.null(as.scalar(config["d"])), is.null(as.scalar(config["e"])))"""
    assert [line.upper() for line in dslc.prints(script)] == ["TRUE FALSE FALSE", "FALSE FALSE"]


class Network:
    """ResNet-18 as PyTorch defines it, which draws each tensor when it first needs it."""

    def __init__(self):
        self.tensors = {}
        self.random = np.random.default_rng(1)

    def draw(self, name, shape, low, high):
        self.tensors[name] = self.random.uniform(low, high, shape).astype("f4")
        return self.tensors[name].astype(float)

    def windows(self, x, size, stride):
        padded = np.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2])
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def unit(self, x, conv, norm, filters, size, stride):
        bound = 2 / (size * len(x) ** 0.5)
        weight = self.draw(f"{conv}.weight", (filters, len(x), size, size), -bound, bound)
        y = np.tensordot(weight, self.windows(x, size, stride), ([1, 2, 3], [0, 3, 4]))
        parts = ("weight", "bias", "running_mean", "running_var")
        gain, bias, mean, variance = (self.draw(f"{norm}.{part}", filters, 0.5, 1.5)[:, None, None] for part in parts)
        self.tensors[f"{norm}.num_batches_tracked"] = np.array(5)
        return (y - mean) / np.sqrt(variance + 1e-5) * gain + bias

    def scores(self, x, classes):
        x = self.windows(self.unit(x, "conv1", "bn1", 64, 7, 2).clip(0), 3, 2).max((3, 4))
        for stage, block in np.ndindex(4, 2):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            stride = width // len(x)
            path = self.unit(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).clip(0)
            if stride > 1:
                x = self.unit(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, stride)
            x = (self.unit(path, f"{name}.conv2", f"{name}.bn2", width, 3, 1) + x).clip(0)
        return self.draw("fc.weight", (classes, 512), -0.1, 0.1) @ x.mean((1, 2)) + self.draw("fc.bias", classes, -1, 1)


def test_the_example_gives_the_scores_of_the_network_in_a_folder(dslc):
    mean, std, names = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25], ["ant", "bee", "cat"]
    network = Network()
    expected = network.scores(np.moveaxis((PIXELS[:, 4:36] / 255 - mean) / std, 2, 0), len(names))
    save_file(network.tensors, "model.safetensors")
    settings = {"input_size": [3, 32, 32], "crop_pct": 1.0, "interpolation": "bicubic", "mean": mean, "std": std}
    Path("config.json").write_text(json.dumps({"pretrained_cfg": settings, "id2label": dict(enumerate(names))}))
    Image.fromarray(PIXELS).save("a.png")

    outcome = dslc.command("run", "classify_image.dml", "image=a.png", "model=.", "names=config.json", "out=s.npy")
    assert outcome.status == 0, outcome.err
    np.testing.assert_allclose(np.load("s.npy").ravel(), expected, rtol=1e-9)
    assert outcome.out.split()[1::2] == [names[at] for at in np.argsort(-expected)]

    loading = 'source("nn/networks/resnet_io.dml") as io\n[m, e] = io::from_pytorch(read("model.safetensors"), '
    assert "of another depth?" in dslc.refuses(loading + '"basic", list(1, 1, 1, 1))')
    assert "layer1.0.conv1.weight is 64x576, but" in dslc.refuses(loading + '"bottleneck", list(2, 2, 2, 2))')


@pytest.mark.parametrize("name", ["m.pt", "m.PTH", "m.ckpt", "pytorch_model.bin"])
@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x80\x02\x8a\n"])
def test_a_file_of_pytorch_points_to_safetensors(name, start):
    Path(name).write_bytes(start + bytes(99))
    assert "read the model's .safetensors file" in refusal(name)


@pytest.mark.parametrize("format_", ["text", "binary", "npz"])
def test_other_data_may_be_kept_under_a_name_of_pytorch(format_):
    save(np.ones((1, 1)), "m.ckpt", {"format": format_})
    assert load("m.ckpt", {}).tolist() == [[1]]
