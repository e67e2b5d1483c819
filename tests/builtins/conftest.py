"""Calling builtins with NumPy data, and the public data sets."""

import io
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import dslc
from tests.running import Module

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/conformance/programs/_files"


def to_script(value):
    """Lists and arrays become matrices, and a flat one a column."""
    if not isinstance(value, list | np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    cells = np.array(value, dtype=float)
    return cells[:, None] if cells.ndim == 1 else cells


class Caller:
    def __init__(self):
        self.output = io.StringIO()

    @property
    def printed(self):
        return self.output.getvalue()

    @cached_property
    def builtins(self):
        return self.module("")

    def module(self, text):
        with redirect_stdout(self.output):
            return Module(text, seed=1)

    def __call__(self, name, /, *arguments, **named):
        """The builtin's result, or a list if it has several."""
        results = self.builtins.call(name, *map(to_script, arguments), **{k: to_script(v) for k, v in named.items()})
        return results[0] if len(results) == 1 else results

    def script(self, body, results, **inputs):
        """The matrices called `results` after the statements of `body` have run on the matrices `inputs`."""
        takes, gives = (", ".join(f"matrix[double] {name}" for name in names) for names in (inputs, results))
        module = self.module(f"main = function({takes}) return ({gives}) {{{body}}}")
        return module.call("main", *map(to_script, inputs.values()))


@pytest.fixture(scope="session")
def shared_caller():
    return Caller()


@pytest.fixture
def dml(shared_caller):
    """Shared between tests, so that each builtin is compiled once."""
    shared_caller.output.seek(0)
    shared_caller.output.truncate()
    return shared_caller


@pytest.fixture(scope="session")
def builtin():
    """A builtin by its name, as a function that also takes and gives pandas frames."""
    return dslc.Session(seed=1).function


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def wine():
    table = np.loadtxt(DATA / "wine.csv", delimiter=",")
    return table[:, :-1], table[:, -1] + 1


@pytest.fixture(scope="session")
def cars():
    """Cylinders, horsepower, weight and year, and the miles per gallon, of the complete rows."""
    lines = (DATA / "cars.csv").read_text().splitlines()[1:]
    table = np.genfromtxt([",".join(line.split(",")[-5:]) for line in lines], delimiter=",")
    table = table[~np.isnan(table).any(axis=1)]
    return table[:, :-1], table[:, -1]


@pytest.fixture(scope="session")
def digits():
    table = np.loadtxt(ROOT / "examples/data/mnist_test.csv.gz", delimiter=",")
    return table[:, 1:], table[:, 0] + 1
