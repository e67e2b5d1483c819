"""The bundled examples, run by name from an empty folder, on settings small enough for a test."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from dslc.base import resources


def run(dslc, example, *arguments):
    outcome = dslc.command("run", example, *arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def numbers(pattern, text):
    """The numbers that stand where the pattern has a #."""
    return np.array(re.findall(pattern.replace("#", r"([-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?)"), text), dtype=float)


@pytest.fixture
def digits(dslc):
    """Writes the first rows of a bundled MNIST file into the working folder, and gives the argument that names them."""

    def write(part, count):
        rows = np.loadtxt(resources.EXAMPLES / "data" / f"mnist_{part}.csv.gz", delimiter=",", max_rows=count)
        np.savetxt(f"{part}.csv", rows, delimiter=",", fmt="%d")
        return f"{part}={part}.csv"

    return write


def test_every_example_has_a_test():
    tests = "".join(file.read_text(encoding="utf-8") for file in Path(__file__).parent.rglob("test_*.py"))
    assert [file.name for file in resources.EXAMPLES.glob("*.dml") if f'"{file.name}"' not in tests] == []


def test_resnet_learns_and_its_saved_model_loads_again(dslc, digits, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    files = [digits("train", 16), "test=train.csv"]
    trained = run(dslc, "mnist_resnet.dml", *files, "epochs=3", "lr=0.01", "out=saved")
    epochs, losses, accuracies = np.loadtxt("saved/metrics.csv", delimiter=",").T
    assert list(epochs) == [1, 2, 3]
    assert losses[-1] < losses[0] / 2
    assert accuracies[-1] > 0.5
    np.testing.assert_allclose(numbers("loss #, test", trained), losses, atol=1e-4)
    assert re.search("Learning curve\n.*[⠁-⣿].* epoch\n$", trained, re.S)

    loaded = run(dslc, "mnist_resnet.dml", *files, "epochs=0", "load=saved")
    assert numbers("accuracy #%", loaded) == numbers("accuracy #%", trained)[-1]

    resumed = run(dslc, "mnist_resnet.dml", *files, "epochs=4", "lr=0.01", "out=saved", "resume=TRUE")
    assert numbers("epoch #/", resumed) == [4]
    np.testing.assert_array_equal(np.loadtxt("saved/metrics.csv", delimiter=",")[:3, 1], losses)
    other = dslc.command("run", "mnist_resnet.dml", *files, "lr=0.02", "out=saved", "resume=TRUE")
    assert other.status == 1 and "lr=0.01 seed=1, but this one has 16 images, batch=16 lr=0.02" in other.err


def test_resnet_loads_a_model_that_was_packed_into_a_csv_file(dslc, monkeypatch):
    """Its 240 MB are not written: the matrix comes from a .npy file under that name."""
    from dslc.io import store

    dslc.prints("""source("nn/networks/resnet.dml") as resnet; source("nn/networks/resnet_io.dml") as io
    [model, emas] = resnet::init_independent(10, "basic", list(2, 2, 2, 2), 1)
    model[[8]] = model[[8]] * 0; model[[9]] = t(seq(0, 9) == 7)
    write(io::pack(model, emas), "old/model.csv", format="npy")""")
    load = store.load

    def load_npy(name, options, *rest):
        return load(name, options | {"format": "npy"} if name == "old/model.csv" else options, *rest)

    monkeypatch.setattr(store, "load", load_npy)
    Path("sevens.csv").write_text(("7" + ",0" * 784 + "\n") * 2)
    printed = run(dslc, "mnist_resnet.dml", "train=sevens.csv", "test=sevens.csv", "epochs=0", "load=old")
    assert numbers("accuracy #%", printed) == [100]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,2,3\n", "has 3 columns"), ("10" + ",0" * 784 + "\n", "digits from 0 to 9")],
    ids=["width", "label"],
)
def test_resnet_refuses_a_file_that_does_not_hold_digits(dslc, rows, message):
    Path("other.csv").write_text(rows)
    outcome = dslc.command("run", "mnist_resnet.dml", "train=other.csv", "test=other.csv")
    assert outcome.status == 1
    assert message in outcome.err


def test_lenet_learns(dslc, digits):
    printed = run(dslc, "mnist_lenet.dml", digits("train", 256), digits("test", 100), "epochs=2", "batch=32")
    assert numbers("accuracy #%", printed)[-1] > 50


def test_a_network_without_backward_code_learns(dslc, digits):
    printed = run(dslc, "mnist_grad.dml", digits("train", 256), digits("test", 100), "epochs=2", "batch=32")
    assert numbers("accuracy #%", printed)[-1] > 60


def test_the_custom_layer_matches_its_twin(dslc):
    printed = run(dslc, "custom_layer.dml", "images=8", "channels=3", "size=4", "rounds=2")
    assert numbers("builtin: # in out, # in dX", printed).max() < 1e-12
    assert numbers("finite differences: #", printed).item() < 1e-6
    custom, builtin = numbers("checksum #", printed)
    assert custom == builtin


def test_the_regression_explains_fuel_use(dslc):
    printed = run(dslc, "messy_regression.dml")
    assert numbers(r"R\^2 #", printed).item() > 0.8
    assert numbers("weight: #%", printed).item() < -10


def test_the_recommender_gets_close_to_the_noise(dslc):
    printed = run(dslc, "recommender.dml", "users=200", "items=150", "density=0.3", "rank=2", "steps=80")
    assert numbers("# on those held back", printed)[-1] < 1.3 * numbers("noise is #", printed).item()


def test_the_transformer_learns_to_sort(dslc):
    printed = run(dslc, "char_transformer.dml", "letters=2", "steps=50", "batch=8")
    assert numbers("sorted #%", printed).item() > 80
