"""Calls the functions of scripts/nn with NumPy arrays."""

from contextlib import contextmanager
from functools import cache

import numpy as np

from dslc.base import resources
from dslc.base.config import Config
from dslc.runtime.session import Session
from tests.running import Module

FOLDER = resources.ROOT / "scripts" / "nn"
FILES = sorted(FOLDER.rglob("*.dml"))
PUBLIC_FILES = [file for file in FILES if not file.name.startswith("_")]


def name_of(file):
    return file.relative_to(FOLDER).with_suffix("").as_posix()


@cache
def _session_in(precision):
    return Session(Config(precision=precision))


_SESSIONS = [_session_in("float64")]


def session():
    return _SESSIONS[-1]


@contextmanager
def computing_in(precision):
    _SESSIONS.append(_session_in(precision))
    try:
        yield
    finally:
        _SESSIONS.pop()


@cache
def _module(text, owner):
    return Module(text, owner)


def call_in(text, function, *arguments):
    """All results of a function in some DML text, in the present precision."""
    return _module(text, session()).call(function, *arguments)


class Script:
    """A file of the library, with its functions as methods. A single result comes bare, and several as a list."""

    def __init__(self, name):
        self._text = (FOLDER / f"{name}.dml").read_text(encoding="utf-8")

    def __getattr__(self, function):
        def call(*arguments):
            results = call_in(self._text, function, *arguments)
            return results[0] if len(results) == 1 else results

        return call


script = cache(Script)


def layer(name):
    return script(f"layers/{name}")


def normal(*shapes, seed=0):
    """A matrix of standard normal values for each shape."""
    generator = np.random.default_rng(seed)
    return [generator.standard_normal(shape) for shape in shapes]


def leaves(tree):
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list) else [tree]


def map_leaves(function, *trees):
    if isinstance(trees[0], list):
        return [map_leaves(function, *branches) for branches in zip(*trees, strict=True)]
    return function(*trees)


def assert_close(actual, expected, tolerance=1e-10):
    """The same nesting, shapes and values."""

    def compare(got, wanted):
        assert np.shape(got) == np.shape(wanted)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)

    map_leaves(compare, actual, expected)


def narrow_alexnet(normalized):
    """A model for grey images of 63x67 and three classes, with 8 hidden units in place of 4,096."""
    convolutions = [(96, 121), (256, 96 * 25), (384, 256 * 9), (384, 384 * 9), (256, 384 * 9)]
    model = []
    for W in normal(*convolutions):
        ones = np.ones((len(W), 1))
        model += [W / np.sqrt(W.shape[1]), 0.1 * ones, *([ones, 0.2 * ones, 0 * ones, ones] if normalized else [])]
    for W in normal((256, 8), (8, 8), (8, 3)):
        model += [W / np.sqrt(len(W)), np.full((1, W.shape[1]), 0.1)]
    return model
