"""Crops, flips, splits and batches, and the example that uses them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from dslc.base.errors import ScriptError
from dslc.io.store import load
from tests.nn.library import computing_in, script
from tests.nn.tiny_transformers import Vit

augment, dataset = script("augment"), script("dataset")
IMAGES = np.arange(1.0, 1 + 300 * 2 * 4 * 5).reshape(300, 2, 4, 5)
X = IMAGES.reshape(300, -1)


def column(values):
    return np.array(values, float).reshape(-1, 1)


def crop_places(pad, seed):
    """Where each image was cut, as its top and left."""
    cut = augment.random_crop(X, 2, 4, 5, 3, 3, pad, -1.0, seed).reshape(300, 2, 1, 1, 3, 3)
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=-1)
    found = np.argwhere((sliding_window_view(padded, (3, 3), (2, 3)) == cut).all((1, 4, 5)))
    assert found[:, 0].tolist() == list(range(300))
    return list(map(tuple, found[:, 1:]))


def flips(p, seed):
    out = augment.random_flip(X, 2, 4, 5, p, seed).reshape(IMAGES.shape)
    flipped, same = ((out == each).all((1, 2, 3)) for each in (IMAGES[..., ::-1], IMAGES))
    assert (flipped != same).all()
    return flipped


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("pad", [0, 1])
def test_crops_come_from_every_place(pad, precision):
    with computing_in(precision):
        assert set(crop_places(pad, 1)) == set(np.ndindex(2 + 2 * pad, 3 + 2 * pad))


@pytest.mark.usefixtures("plan_everything")
def test_a_seed_repeats_and_ties_no_flip_to_a_crop():
    assert crop_places(1, 1) == crop_places(1, 1) != crop_places(1, 2)
    assert crop_places(0, -1) != crop_places(0, -1)
    assert len(set(zip(crop_places(0, 5), flips(0.5, 5), strict=True))) == 12


def test_flips_have_their_chance():
    assert [flips(p, 1).mean() for p in (0.0, 0.2, 1.0)] == [0, pytest.approx(0.2, abs=0.07), 1]


def test_one_image_and_none():
    for count in (0, 1):
        np.testing.assert_array_equal(augment.random_crop(X[:count], 2, 4, 5, 4, 5), X[:count])
        np.testing.assert_array_equal(augment.random_flip(X[:count], 8, 5, 1, 1.0), X[:count])


def test_crops_and_flips_have_gradients(dslc):
    text = """source("nn/augment.dml") as augment
        f = function(matrix[double] X) return (double s) {
          s = sum(augment::random_flip(augment::random_crop(X, 1, 3, 3, 2, 2), 1, 2, 2))
        }
        [s, g] = grad(f, rand(rows=5, cols=9)); print(sum(g == 1) + " " + sum(g == 0))"""
    assert dslc.prints(text) == ["20.0 25.0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: augment.random_flip(X, 3, 4, 5), "take 60 columns, but X has 40"),
        (lambda: augment.random_flip(X, 2, 4, 5, 50.0), "p must be from 0 to 1"),
        (lambda: augment.random_crop(X, 2, 4, 5, 5, 5), "cannot cut 5x5 pixels from 4x5"),
        (lambda: dataset.batches(column([1]), 0), "at least 1"),
        (lambda: dataset.split(column([1]), 20.0), "below 1"),
    ],
)
def test_arguments_that_are_refused(call, message):
    with pytest.raises(ScriptError, match=message):
        call()


def test_float32_refuses_positions_that_it_would_round(dslc):
    text = 'source("nn/augment.dml") as a\nprint(sum(a::random_crop(matrix(0, 2 ^ 22, 10), 1, 5, 2, 1, 1)))'
    assert "float32 counts only to" in dslc.refuses(text, "--precision", "float32")


def test_batches_have_each_row_once():
    rows = column(range(11, 21))
    shuffled = dataset.shuffled_batches(rows, 4, False, 1)
    assert list(map(len, shuffled)) == [4, 4, 2]
    assert sorted(np.vstack(shuffled)[:, 0]) == list(rows[:, 0]) != list(np.vstack(shuffled)[:, 0])
    np.testing.assert_array_equal(dataset.shuffled_batches(rows, 4, True, 1), shuffled[:2])
    np.testing.assert_array_equal(np.vstack(dataset.batches(rows, 5, True)), rows)
    assert dataset.batches(rows, 11, True) == dataset.shuffled_batches(rows[:0], 4) == []


def test_a_split_holds_back_a_share_of_each_class():
    labels = np.random.default_rng(0).permutation([1] * 10 + [2] + [4] * 4)
    kept, held = (each[:, 0].astype(int) - 1 for each in dataset.split(column(labels), 0.5, 1))
    assert sorted([*kept, *held]) == list(range(15))
    assert sorted(labels[held]) == [1] * 5 + [4] * 2
    assert list(dataset.split(column(labels), 0.5, 2)[1][:, 0] - 1) != list(held)
    assert dataset.split(column(labels), 0.0)[1].shape == (0, 1)


def test_a_folder_of_classes(dslc):
    for name in ["10/a.JPG", "10/deep/b.webp", "007/a.png", "7/a.png", "7/notes.txt", "NaN/a.bmp", "cover.jpg"]:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).touch()
    paths, labels, classes = dataset.image_folder("set")
    assert (classes, labels[:, 0].tolist()) == (["007", "7", "10", "NaN"], [1, 2, 3, 3, 4])
    assert paths.columns[0][3] == "set/10/deep/b.webp"
    Path("empty").mkdir()
    for folder in ("set/7", "empty"):
        with pytest.raises(ScriptError, match="must have a subfolder of images for each class"):
            dataset.image_folder(folder)


@pytest.mark.parametrize("blocks", [0, 1])
def test_the_example_learns_the_classes_of_a_folder(dslc, blocks):
    network, random = Vit(), np.random.default_rng(0)
    network.tensors["vit.embeddings.position_embeddings"] *= 0
    network.save("net")
    Path("net/preprocessor_config.json").write_text("{}")
    for channel, name in enumerate(["red", "green", "blue"]):
        Path("set", name).mkdir(parents=True)
        for at in range(5):
            pixels = random.integers(0, 40, (6 + at, 9, 3), np.uint8)
            pixels[..., channel] += 200
            Image.fromarray(pixels).save(f"set/{name}/{at}.jpg")
    arguments = ["images=set", "model=net", "epochs=10", "batch=8", "lr=0.1", f"blocks={blocks}"]
    outcome = dslc.command("run", "finetune_images.dml", *arguments)
    assert outcome.status == 0, outcome.err
    epochs, losses, accuracies = load("finetuned/metrics.csv", {}).T
    assert (list(epochs), accuracies[-1]) == (list(range(1, 11)), 1)
    assert losses[-1] < losses[0] / 2
    classes, tuned = load("finetuned/tuned.safetensors", {}).entries
    assert (classes.entries, tuned.entries[1].length) == (["blue", "green", "red"], blocks)
