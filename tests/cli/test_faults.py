"""Full disks, power cuts, closed streams and damaged caches."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dslc as package
from dslc.base.errors import ScriptError
from dslc.io.settings import FORMATS
from dslc.io.store import load, save
from dslc.values.lists import ListValue

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("dslc")

WRITABLE = [name for name, each in FORMATS.items() if each.writable and each.exact and "matrix" in each.holds]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def process(script, shell='"$@"', **environment):
    Path("main.dml").write_text(script)
    environment |= {"PYTHONPATH": str(Path(package.__file__).parent.parent)}
    command = ["sh", "-c", shell, "sh", sys.executable, "-m", "dslc", "run", "main.dml"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("in_list", [False, True])
@pytest.mark.parametrize("format_", WRITABLE)
def test_a_full_disk_leaves_the_old_data_whole(format_, in_list):
    save(np.eye(2), "out", {"format": format_})
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    cells = np.random.default_rng(1).random((200, 100))
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(ScriptError, match=r"cannot write out: .*(?i:too large)"):
            save(ListValue([1, cells]) if in_list else cells, "out", {"format": format_})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files() == before and len(os.listdir()) == len(before)


def test_everything_is_on_the_disk_before_the_rename_that_makes_it_count(monkeypatch):
    flushed, at_first_rename, rename = set(), [], os.rename
    monkeypatch.setattr(os, "fsync", lambda handle: flushed.add(os.fstat(handle).st_ino))
    monkeypatch.setattr(os, "rename", lambda *names: at_first_rename.append(set(flushed)) or rename(*names))
    save(ListValue([np.eye(2), ListValue([3])]), "out", {})
    assert {path.stat().st_ino for path in Path().rglob("*")} <= at_first_rename[0]


def test_a_disk_that_is_found_full_only_by_the_flush(monkeypatch):
    def full(handle):
        raise OSError(28, "No space left on device")

    save(1, "out", {})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ScriptError, match="cannot write out: No space left"):
        save(2, "out", {})
    assert load("out", {}) == 1


def test_a_full_disk_behind_the_output_is_an_error_but_behind_the_cache_is_not():
    script = 'for (i in 1:2000) print("a line of output")'
    status, _, errors = process(script, 'ulimit -f 1; "$@" > log', DSLC_CACHE="cache", PYTHONDONTWRITEBYTECODE="1")
    assert (status, errors) == (1, "dslc: error: input or output failed: File too large\n")
    assert Path("log").read_text().startswith("a line of output\n")


def test_a_closed_output_is_no_error():
    assert process('print(1); write(2, "out")', '"$@" >&-') == (0, "", "")
    assert load("out", {}) == 2


def test_a_cache_whose_every_entry_is_damaged_costs_only_time():
    assert process("print(6 * 7)", DSLC_CACHE="cache") == (0, "42\n", "")
    entries = sorted(Path("cache").glob("*/*"))
    assert [entry.parent.name for entry in entries] == ["grammar", "lowered"]
    for entry in entries:
        # Still a good pickle, but of other tables.
        entry.write_bytes(entry.read_bytes().replace(b"print", b"prinx").replace(b"NAME", b"NAMX"))
    assert process("print(6 * 7)", DSLC_CACHE="cache") == (0, "42\n", "")


def test_an_endless_script_is_refused(dslc):
    assert "too large for a script" in dslc.command("run", "/dev/zero").err
