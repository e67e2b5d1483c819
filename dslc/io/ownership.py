"""Tells the files that make up stored data from the user's own beside them, which no write may destroy."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.io import list_folder, mtd
from dslc.io.settings import AUTHOR, DESCRIBING_KEYS

# As SystemDS, Hadoop and Spark name them.
_PART = re.compile(r"part-\d{5}(-[0-9a-f-]{36}([-.]c\d{3})?(\.\w+)?\.(csv|parquet|gz|bz2))?|\d+-m-\d{5}|_SUCCESS")
_CHECKSUM = re.compile(r"\.(.+)\.crc", re.S)
_JSON_KEY = re.compile(rb'"(\w+)"\s*:')
_METADATA_KEYS = {key.encode() for key in (*DESCRIBING_KEYS, "numRows", "numCols", "valueType", "numNonZeros")}
_START_BYTES = 1 << 12


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def is_metadata(path: Path) -> bool:
    """Whether the file is a .mtd or a .meta by its content too, though perhaps a damaged one."""
    start = _start_of(path).removeprefix(BOM_UTF8).lstrip()
    keys = set(_JSON_KEY.findall(start))
    return start[:1] in (b"", b"{") and (not keys or bool(keys & _METADATA_KEYS))


def is_our_mtd(path: Path) -> bool:
    return str(_keys_in(path).get("author")).startswith(AUTHOR)


def is_hadoop_checksum(path: Path) -> bool:
    return path.is_file() and _start_of(path).startswith(b"crc\0")


def _keys_in(mtd_path: Path) -> dict[str, object]:
    with suppress(ScriptError, OSError):
        return mtd.read(mtd_path)
    return {}


def _list_length(folder: Path) -> int | None:
    """None unless the .mtd beside the folder is that of a list."""
    keys = _keys_in(Path(f"{folder}.mtd"))
    if keys.get("data_type") != "list":
        return None
    rows = keys.get("rows")
    return rows if isinstance(rows, int) and rows >= 0 else list_folder.count_items(folder)


def is_list(folder: Path) -> bool:
    return _list_length(folder) is not None


def strangers_in(folder: Path) -> list[Path]:
    """What lies in the folder, or in that of a nested list, and is neither an item of its list nor a part."""
    entries = {entry.name: entry for entry in os.scandir(folder)}
    if (length := _list_length(folder)) is None:
        own = {name for name, entry in entries.items() if _PART.fullmatch(name) and entry.is_file()}
    else:
        # Of two items at one position, nothing tells which is the user's copy.
        items = [each[0] for at, each in list_folder.whole_items(folder).items() if at < length and len(each) == 1]
        own = {*items, *(f"{item}.mtd" for item in items if entries[f"{item}.mtd"].is_file())}
    strangers = []
    for name, entry in sorted(entries.items()):
        checked = _CHECKSUM.fullmatch(name)
        if entry.is_symlink() or not (name in own or (checked and checked[1] in own and entry.is_file())):
            strangers.append(folder / name)
        elif entry.is_dir():
            strangers += strangers_in(folder / name)
    return strangers


def has_room_at(place: Path) -> bool:
    """Whether a stranger can go to this place in a new list without hiding, or passing for, one of its items."""
    return place.parent.is_dir() and not os.path.lexists(place) and not list_folder.would_add_an_item(place)
