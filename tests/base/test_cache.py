"""The disk cache, when it is damaged, crowded, shared or somebody else's."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dslc.base import cache

KEY = cache.digest(b"key")
with_permissions = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DSLC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetch(otherwise, key=KEY):
    return cache.cached("section", key, lambda: otherwise)


def test_an_entry_is_built_once(root):
    assert (fetch(b"first"), fetch(b"second")) == (b"first", b"first")


@with_permissions
def test_nobody_else_can_read_it_whatever_the_umask(root):
    previous = os.umask(0)
    try:
        fetch(b"secret")
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o077 for path in (root, *root.rglob("*"))] == [0, 0, 0]


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-1], lambda old: old[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(root, damage):
    fetch(b"first")
    entry = root / "section" / KEY.hex()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (fetch(b"second"), fetch(b"third")) == (b"second", b"second")


def test_an_entry_counts_only_under_its_own_key(root):
    fetch(b"other", other := cache.digest(b"other"))
    (root / "section" / other.hex()).rename(root / "section" / KEY.hex())
    assert fetch(b"own") == b"own"


@with_permissions
@pytest.mark.parametrize("part", ["", "section", f"section/{KEY.hex()}"])
@pytest.mark.parametrize("bit", [0o020, 0o002])
def test_what_others_can_write_is_not_loaded(root, part, bit):
    fetch(b"planted")
    (root / part).chmod((root / part).stat().st_mode | bit)
    assert fetch(b"built") == b"built"


@with_permissions
def test_the_cache_of_another_user_is_neither_read_nor_written(root, monkeypatch):
    fetch(b"theirs")
    before = {path: path.read_bytes() for path in root.glob("*/*")}
    monkeypatch.setattr(os, "geteuid", lambda: root.stat().st_uid + 1)
    assert fetch(b"mine") == b"mine"
    with cache.cached_file("section", KEY) as name:
        assert name is False
    assert not cache.is_usable()
    assert {path: path.read_bytes() for path in root.glob("*/*")} == before


@pytest.mark.parametrize("obstacle", ["", "section"])
def test_a_file_in_place_of_a_folder_costs_only_time(root, obstacle):
    (root / obstacle).parent.mkdir(mode=0o700, exist_ok=True)
    (root / obstacle).write_text("mine")
    assert (fetch(b"first"), fetch(b"second"), (root / obstacle).read_text()) == (b"first", b"second", "mine")


def test_a_failed_write_leaves_nothing_behind(root, monkeypatch):
    def read_only(*arguments):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(Path, "replace", read_only)
    assert (fetch(b"first"), list(root.glob("*/*"))) == (b"first", [])


@pytest.mark.parametrize("size", [1, 300, 3000, 30_000])
def test_a_section_stays_within_its_limits_and_spares_other_files(root, thresholds, size):
    thresholds(max_cache_section_bytes=10_000, max_cache_section_entries=40)
    (notes := cache.folder("section") / "notes.txt").touch()
    for number in range(100):
        fetch(bytes(size), cache.digest(bytes([number])))
        sizes = [path.stat().st_size for path in root.glob("*/*") if path != notes]
        assert sum(sizes) <= 10_000 and len(sizes) <= 40
    assert notes.exists() and (size > 10_000 or sizes)


def test_concurrent_users_each_get_what_belongs_to_their_key(root, thresholds):
    thresholds(max_cache_section_entries=6)
    contents = [bytes([number % 8]) * 50_000 for number in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda content: fetch(content, cache.digest(content)), contents)) == contents


def test_a_library_gets_back_only_a_whole_file(root):
    def exchange(new):
        with cache.cached_file("section", KEY) as name:
            old = Path(name).read_bytes()
            Path(name).write_bytes(new)
        return old

    assert (exchange(b"first"), exchange(b"second")) == (b"", b"first")
    (entry,) = root.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert exchange(b"third") == b""
