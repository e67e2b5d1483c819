"""The folder of a list, which has an item POSITION_NAME and its .mtd for each entry."""

from __future__ import annotations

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


def items(folder: Path) -> tuple[list[Path], list[str] | None]:
    """The items in order, and their names if any has one."""
    if not folder.is_dir():
        raise ScriptError("a list is stored as a folder, but this is a file")
    present = set(os.listdir(folder))
    stems = {name.removesuffix(".mtd") for name in present}
    found = sorted((int(match[1]), match[0], match[2]) for match in map(_ITEM.fullmatch, stems) if match)
    for expected, (position, item, _) in enumerate(found):
        if position != expected:
            problem = f"no item at position {expected}" if position > expected else f"two items at position {position}"
            raise ScriptError(f"the list has {problem}")
        for name in (item, f"{item}.mtd"):
            if name not in present:
                raise ScriptError(f"the list's file {name} is missing")
    names = ["" if name == _UNNAMED else unquote(name) for _, _, name in found]
    return [folder / item for _, item, _ in found], names if any(names) else None
