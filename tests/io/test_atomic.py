"""A write replaces the data and its .mtd together, or not at all."""

import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dslc.base.errors import ScriptError
from dslc.io.formats import csv
from dslc.io.store import load, save
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

VERSIONS = {
    "csv": (np.ones((3, 2)), {"format": "csv", "header": True}),
    "without mtd": (np.eye(4), {"format": "mm"}),
    "list": (ListValue([np.eye(2), 5], ["W", "epoch"]), {"format": "binary"}),
    "other list": (ListValue([7]), {}),
}


def states_during_write(monkeypatch, data, options):
    """Copies of the folder `live` before every change to it, which are all that a killed process could leave."""
    copies, is_copying = [], False

    def watched(change):
        def copy_first(*arguments, **named):
            nonlocal is_copying
            if not is_copying:
                is_copying = True
                copies.append(shutil.copytree("live", f"state{len(copies)}"))
                is_copying = False
            return change(*arguments, **named)

        return copy_first

    with monkeypatch.context() as patches:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            patches.setattr(os, name, watched(getattr(os, name)))
        save(data, "live/out", options)
    return copies


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(VERSIONS, 2)))
def test_a_kill_at_any_step_leaves_the_old_or_the_new(monkeypatch, before, after):
    (old, old_options), (new, new_options) = VERSIONS[before], VERSIONS[after]
    save(old, "live/out", old_options)
    states = states_during_write(monkeypatch, new, new_options)
    found = [plain(load(f"{state}/out", {})) for state in states]
    assert [value for value, _ in itertools.groupby(found)] == [plain(old), plain(new)]
    for state in states:
        save(1.5, f"{state}/out", {})
        assert sorted(os.listdir(state)) == ["out", "out.mtd"]
        assert load(f"{state}/out", {}) == 1.5


def test_a_kill_at_any_step_loses_none_of_the_users_files(monkeypatch):
    save(ListValue([1, ListValue([2])]), "live/out", {})
    for name in ("notes.txt", "1_null/inner.txt"):
        Path("live/out", name).write_text("mine")
    for state in states_during_write(monkeypatch, ListValue([3, ListValue([4])]), {}):
        assert load(f"{state}/out", {}).entries[0] in (1, 3)
        save(ListValue([5, ListValue([6])]), f"{state}/out", {})
        assert [Path(state, "out", name).read_text() for name in ("notes.txt", "1_null/inner.txt")] == ["mine"] * 2
        assert sorted(os.listdir(state)) == ["out", "out.mtd"]


@pytest.mark.skipif(sys.platform == "win32", reason="cannot flush a folder")
def test_each_rename_and_each_new_folder_is_flushed(monkeypatch):
    unflushed, flushed = set(), set()

    def watched(rename):
        def noting(source, destination):
            rename(source, destination)
            unflushed.add(Path(destination).parent.stat().st_ino)

        return noting

    def flush(handle):
        flushed.add(os.fstat(handle).st_ino)
        unflushed.discard(os.fstat(handle).st_ino)

    monkeypatch.setattr(os, "fsync", flush)
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    save(1, "new/deeper/out", {})
    assert not unflushed
    assert {os.stat(folder).st_ino for folder in (".", "new", "new/deeper")} <= flushed


def test_a_refused_write_changes_nothing():
    save(7, "out", {})
    with pytest.raises(ScriptError, match="line end"):
        save(Frame([np.array(["a\nb"], object)], ["STRING"]), "out", {})
    assert load("out", {}) == 7
    assert sorted(os.listdir()) == ["out", "out.mtd"]


def test_writers_of_one_file_take_turns():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: save(np.full((size, 1), size), "out.csv", {}), range(1, 40)))
    cells = load("out.csv", {})
    assert (cells == len(cells)).all()
    assert sorted(os.listdir()) == ["out.csv", "out.csv.mtd"]


def test_a_read_that_a_write_overtakes_starts_again(monkeypatch):
    save(np.ones((3, 1)), "out.csv", {})
    read, sizes = csv.read, iter([1])

    def overtaken(path, settings):
        if size := next(sizes, 0):
            save(np.full((size, 1), 2.0), "out.csv", {})
            os.utime("out.csv", (size, size))  # a coarse clock and a reused inode would hide the write
        return read(path, settings)

    monkeypatch.setattr(csv, "read", overtaken)
    assert plain(load("out.csv", {})) == [[2]]
    sizes = itertools.count(2)
    assert "another run keeps replacing it" in refusal("out.csv")


def test_a_folder_of_parts_is_replaced_but_not_one_in_the_place_of_the_mtd():
    Path("out").mkdir()
    Path("out/part-00000").write_text("1 1 1\n")
    Path("out/_SUCCESS").touch()
    save(2, "out", {})
    assert load("out", {}) == 2
    Path("other.mtd").mkdir()
    with pytest.raises(ScriptError, match=r"other\.mtd is a folder"):
        save(2, "other", {})


@pytest.mark.parametrize(("data", "mode"), [(1, 0o600), (ListValue([1]), 0o700)])
def test_private_data_stays_private(data, mode):
    save(data, "out", {})
    Path("out").chmod(mode)
    Path("out.mtd").chmod(0o600)
    save(data, "out", {})
    assert [Path(name).stat().st_mode & 0o777 for name in ("out", "out.mtd")] == [mode, 0o600]


def test_a_read_only_file_is_not_replaced(monkeypatch):
    save(1, "out", {})
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # as root may write to any file
    with pytest.raises(ScriptError, match="read-only"):
        save(2, "out", {})
    assert load("out", {}) == 1


@pytest.mark.parametrize("name", ["results", "results/", ".", "results/..", "", "results/notes.txt/x"])
def test_other_files_are_never_deleted(dslc, name):
    Path("results").mkdir()
    Path("results/notes.txt").write_text("keep")
    assert f"cannot write {name}" in dslc.refuses(f'write(1, "{name}")')
    assert Path("results/notes.txt").read_text() == "keep"
    assert sorted(os.listdir()) == ["main.dml", "results"]
