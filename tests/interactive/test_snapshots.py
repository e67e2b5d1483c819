"""What :save writes and :restore reads."""

import json
import math
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import dslc as api

RELEASED = Path(__file__).parents[1] / "io/released"

TEXTS = st.text('a"\\\n\0é😀', max_size=4)
VALUES = st.recursive(
    st.one_of(st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans(), TEXTS)
    | arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS.filter(len), inner, min_size=1, max_size=3),
    max_leaves=6,
)


@settings(max_examples=25)
@given(value=VALUES)
def test_any_value_comes_back(tmp_path, value):
    first, second = api.Session(), api.Session()
    first["value"] = value
    first.save(tmp_path / "w")
    second.restore(tmp_path / "w")
    np.testing.assert_equal(second["value"], value)
    assert type(second["value"]) is type(value)


def test_the_first_released_version_opens():
    session = api.Session()
    session.restore(RELEASED / "workspace-1.dslc")
    assert (session["n"], session["flag"], session["text"]) == (2**60 + 1, True, 'Köln "alt"\n')
    assert math.isnan(session["gap"])
    np.testing.assert_array_equal(session["X"], [[1 / 3, 0], [math.inf, -2]])
    np.testing.assert_array_equal(session["C"], np.full((2, 3), 7))
    assert session["S"].shape == (2000, 2000) and dict(session["S"].todok()) == {(2, 1999): 0.5}
    assert session["F"].to_csv(index=False).split() == ["city,count,share", "Ulm,1,0.5", ",,"]
    np.testing.assert_equal(session["L"], {"W": session["X"], "inner": [1, "a"]})
    assert session.run("twice(4)") == 8 and session.run("sum(relu::forward(C))") == 42


def test_a_project_can_move_and_none_of_its_code_runs_again(shows, typed):
    Path("project").mkdir()
    Path("project/own.dml").write_text("g = function() return (int r) { r = 3 }")
    entry = 'source("project/own.dml") as own\nprint("ran"); f = function() return (int r) { r = own::g() }\n'
    shows(entry + "x = 1\n:save project/w.dslc")
    shutil.move("project", "moved")
    assert shows("x = 2\ny = 5\n:restore moved/w.dslc\nx + y + f()") == ["restored 1 variable", "9"]
    Path("moved/own.dml").unlink()
    outcome = typed(":restore moved/w.dslc\nx")
    assert outcome.out.splitlines()[-1] == "1" and "the module own is left out" in outcome.err


def test_a_matrix_that_many_variables_hold_is_written_once(shows):
    shows("X = rand(rows=100, cols=100)\nY = X\nL = list(X, X)\n:save w")
    assert Path("w").stat().st_size < 90_000


def rewritten(change):
    with ZipFile(RELEASED / "workspace-1.dslc") as old, ZipFile("w", "w") as new:
        index = json.loads(old.read("workspace.json"))
        change(index)
        for name in old.namelist():
            new.writestr(name, json.dumps(index) if name == "workspace.json" else old.read(name))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: None, "No such file"),
        (lambda: Path("w").write_text("x = 1"), "not a saved workspace"),
        (lambda: Path("w").write_bytes((RELEASED / "workspace-1.dslc").read_bytes()[:-99]), "damaged"),
        (lambda: rewritten(lambda index: index.update(version=2)), "upgrade dslc"),
        (lambda: rewritten(lambda index: index["values"].pop()), "damaged"),
        (lambda: rewritten(lambda index: index["functions"][0].update(names=["other"])), "damaged"),
    ],
)
def test_a_file_that_cannot_be_restored_changes_nothing(typed, make, words):
    make()
    outcome = typed("n = 1\n:restore w\n:vars")
    assert words in outcome.err and outcome.out == "n  int 1\n"


def test_pickles_are_never_loaded(typed):
    with ZipFile("w", "w") as archive:
        index = {
            "format": "dslc workspace",
            "version": 1,
            "dialect": "dml",
            "values": [{"kind": "dense", "cells": "0"}],
        }
        archive.writestr("workspace.json", json.dumps(index))
        with archive.open("0", "w") as stream:
            np.save(stream, np.array([[{}]]), allow_pickle=True)
    assert "pickled Python objects, which are never loaded" in typed(":restore w").err


def test_a_save_that_fails_leaves_the_old_file(typed, shows, monkeypatch):
    shows("n = 1\n:save w")

    def no_room(*arguments, **named):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", no_room)
    assert "cannot write w: No space left" in typed("X = seq(1, 3)\n:save w").err
    assert shows(":restore w\n:vars")[1:] == ["n  int 1"] and [each.name for each in Path().iterdir()] == ["w"]
