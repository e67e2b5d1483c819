"""listFiles, on folders as people keep them."""

import os
from pathlib import Path

import pytest

from dslc.base.errors import ScriptError
from dslc.io.folders import list_files
from dslc.io.store import load_text

PHOTOS = ["pets/cat/2.jpg", "pets/cat/10.JPG", "pets/cat/old/1.png", "pets/dog/a b.jpg", "pets/notes.txt"]
CLUTTER = ["cat/._2.jpg", ".cache/1.jpg", "dog/Thumbs.db", "__MACOSX/cat/2.jpg", "notes.txt.mtd"]


def put(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("abc")


@pytest.fixture(autouse=True)
def pets(dslc):
    put(*reversed(PHOTOS), *(f"pets/{name}" for name in CLUTTER))


def paths(pattern, *extensions, fallback=None):
    return list_files(pattern, extensions, fallback).columns[0].tolist()


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("pets", [0, 1, 2, 3, 4]),
        ("./pets/", [0, 1, 2, 3, 4]),
        ("pets/*", [4]),
        ("pets/*/*.jpg", [0, 1, 3]),
        ("pets/*/**", [0, 1, 2, 3]),
        ("**/*.png", [2]),
        ("pets/**/**/*.txt", [4]),
        ("p*/cat/[0-9].???", [0]),
        ("pets/notes.txt", [4]),
        ("pets/*.gif", []),
    ],
)
def test_patterns(pattern, wanted):
    assert paths(pattern) == [PHOTOS[at] for at in wanted]


def test_extensions_and_files_that_must_be_asked_for():
    assert paths("pets", "JPG", "*.txt") == [PHOTOS[at] for at in (0, 1, 3, 4)]
    assert paths("pets/cat/.*") == ["pets/cat/._2.jpg"]
    assert paths("pets/.cache") == ["pets/.cache/1.jpg"]
    assert paths("pets/*.mtd") == ["pets/notes.txt.mtd"]


def test_the_frame(dslc):
    script = 'F = listFiles("pets", extensions=["png", "txt"]); print(strjoin(names(F), " "))\n'
    script += 'for (i in 1:2) print(strjoin(F[i, ], "|"))\nprint(nrow(listFiles("pets/*.gif")))'
    wanted = ["path subfolder name bytes", "pets/cat/old/1.png|cat|1.png|3", "pets/notes.txt||notes.txt|3", "0"]
    assert dslc.prints(script) == wanted


def test_every_odd_name_can_be_read_and_printed(dslc):
    put("odd [1]/100%.txt", "odd [1]/é *?.txt", os.fsdecode(b"odd [1]/caf\xe9.txt"), "file:a.txt")
    found = [*paths("odd [1]/*.txt"), *paths("*.txt")]
    assert [load_text(name) for name in found] == ["abc"] * 4
    assert dslc.prints('print(strjoin(listFiles("odd [1]")$name, "|"))') == ["100%.txt|caf\\xe9.txt|é *?.txt"]


def test_links_are_followed_but_not_in_a_circle():
    Path("set").mkdir()
    for name, target in {"a": "../pets/dog", "back": ".", "gone.jpg": "nowhere"}.items():
        Path("set", name).symlink_to(target)
    os.mkfifo("set/pipe")
    found = list_files("set", [], None)
    assert found.columns[0].tolist() == ["set/a/a b.jpg", "set/gone.jpg"]
    assert found.columns[3].tolist() == [3, None]


def test_a_folder_that_is_not_there():
    assert paths("dog/*", fallback=Path("pets")) == ["pets/dog/a b.jpg"]
    with pytest.raises(ScriptError, match=r"cannot list pet/\*: there is no such") as caught:
        paths("pet/*")
    assert "pets" in caught.value.hint
    with pytest.raises(ScriptError, match="only local files"):
        paths("hf://owner/model")
