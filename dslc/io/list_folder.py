"""The folder of a list, which has an item POSITION_NAME and its .mtd for each entry."""

from __future__ import annotations

import itertools
import os
import re
from pathlib import Path
from urllib.parse import unquote

from dslc.base.errors import ScriptError
from dslc.values.lists import ListValue

_ITEM = re.compile(r"([0-9]+)_(.*)", re.S)
_UNNAMED = "null"
# What a file name cannot hold, and what would pass for no name, for metadata or for a compressed file.
_ESCAPED = re.compile(r'[%/\\:*?"<>|\x00-\x1f]|^n(?=ull$)|\.(?=(?i:mtd|crc|gz|bz2)$)')


def item_names(entries: ListValue) -> list[str]:
    return [
        f"{position}_{_ESCAPED.sub(lambda found: f'%{ord(found[0]):02X}', name) or _UNNAMED}"
        for position, name in enumerate(entries.names or [""] * entries.length)
    ]


def looks_like_one(folder: Path) -> bool:
    return any(folder.glob("0_*.mtd"))


def whole_items(folder: Path) -> dict[int, list[str]]:
    """By position, the names that are those of items and have a .mtd."""
    present = set(os.listdir(folder))
    found: dict[int, list[str]] = {}
    for name in present:
        if f"{name}.mtd" in present and (match := _ITEM.fullmatch(name)):
            found.setdefault(int(match[1]), []).append(name)
    return found


def count_items(folder: Path) -> int:
    """Up to the first gap."""
    found = whole_items(folder)
    return next(position for position in itertools.count() if position not in found)


def would_add_an_item(path: Path) -> bool:
    """Whether a further file in the folder of a list could be read as belonging to it."""
    match = _ITEM.fullmatch(path.name)
    return match is not None and path.suffix == ".mtd" and int(match[1]) <= count_items(path.parent)


def items(folder: Path, stated_length: int | None) -> tuple[list[Path], list[str] | None]:
    """The items in order, and their names if any has one. The folder may hold other files too."""
    if not folder.is_dir():
        raise ScriptError("a list is stored as a folder, but this is a file")
    by_position = whole_items(folder)
    found: list[str] = []
    while names := by_position.get(len(found)):
        if len(names) > 1:
            raise ScriptError(f"the list has two items at position {len(found)}")
        found += names
    if stated_length is None or len(found) < stated_length:
        _require_no_more(folder, len(found))
    labels = ["" if label == _UNNAMED else unquote(label) for _, _, label in (item.partition("_") for item in found)]
    return [folder / item for item in found], labels if any(labels) else None


def _require_no_more(folder: Path, length: int) -> None:
    named = sorted((int(match[1]), match[0]) for match in map(_ITEM.fullmatch, os.listdir(folder)) if match)
    for position, name in named:
        if position > length:
            raise ScriptError(f"the list has no item at position {length}")
        if position == length:
            missing = name.removesuffix(".mtd") if name.endswith(".mtd") else f"{name}.mtd"
            raise ScriptError(f"the list's file {missing} is missing")
