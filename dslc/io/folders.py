"""Lists the files below a folder, or those that a pattern matches, in the same order on every system."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote_from_bytes

import numpy as np

from dslc.io.access import failing_as, find, is_url, local_path
from dslc.io.atomic import META, MTD
from dslc.io.parts import natural_order
from dslc.values.columns import objects, with_gaps
from dslc.values.frames import Frame

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_ANY_DEPTH = "**"
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")  # that file managers leave

Steps: TypeAlias = tuple[str, ...]  # of a path or a pattern


def list_files(pattern: str, extensions: Sequence[str], fallback_folder: Path | None) -> Frame:
    """The columns are path, subfolder, name and bytes. With no extensions, files of every kind count."""
    endings = tuple(f".{each.lower().lstrip('*.')}" for each in extensions) or ("",)
    with failing_as(f"cannot list {pattern}"):
        root, steps = _split(local_path(pattern), fallback_folder)
        if not steps and not root.is_dir():
            root, steps = root.parent, (root.name,)
        found = {
            below: _size(entry)
            for below, entry in _matches(str(root), steps or (_ANY_DEPTH,), (), frozenset())
            if entry.name.lower().endswith(endings)
        }
    ordered = sorted(found, key=lambda below: list(map(natural_order, below)))
    sizes = np.array([found[below] for below in ordered], np.int64)
    columns = [
        objects(_script_name(root.joinpath(*below).as_posix()) for below in ordered),
        objects(_shown(below[0]) if len(below) > 1 else None for below in ordered),
        objects(_shown(below[-1]) for below in ordered),
        with_gaps(sizes, sizes < 0),
    ]
    return Frame(columns, ("STRING", "STRING", "STRING", "INT64"), ("path", "subfolder", "name", "bytes"))


def _split(path: Path, fallback_folder: Path | None) -> tuple[Path, Steps]:
    """What comes before the first wildcard, and the rest. A name that exists, such as "scans [old]", is no pattern."""
    steps = path.parts
    wild = (at for at, step in enumerate(steps) if _WILDCARD.search(step) and not Path(*steps[: at + 1]).exists())
    fixed = next(wild, len(steps))
    root = Path(*steps[:fixed])
    find(_script_name(root.as_posix()), fallback_folder, may_download=False)  # for its error
    return root if root.exists() or not fallback_folder else fallback_folder / root, steps[fixed:]


def _matches(
    folder: str, steps: Steps, below: Steps, above: frozenset[str]
) -> Iterator[tuple[Steps, os.DirEntry[str]]]:
    """Each file with its steps from the root. `above` has the folders on the way, to which a link may lead back."""
    if (real := os.path.realpath(folder)) in above:
        return
    with failing_as(f"the folder {_shown(folder)}"), os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        for rest in _remainders(steps, entry.name):
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                if rest:
                    yield from _matches(entry.path, rest, (*below, entry.name), above | {real})
            elif not rest and (entry.is_symlink() or entry.is_file()):
                yield (*below, entry.name), entry


def _remainders(steps: Steps, name: str) -> set[Steps]:
    """What may be left of a pattern once its start has matched this name."""
    if not steps:
        return set()
    if steps[0] != _ANY_DEPTH:
        return {steps[1:]} if _fits(name, steps[0]) else set()
    deeper = {steps, *([()] if len(steps) == 1 else [])} if _fits(name, "*") else set()
    return deeper | _remainders(steps[1:], name)


def _fits(name: str, step: str) -> bool:
    """A wildcard ignores letter case, and passes over what is hidden, clutter or metadata unless the step asks."""
    if name == step:
        return True
    name, step = name.lower(), step.lower()
    is_hidden = name.startswith(".") and not step.startswith(".")
    is_metadata = name.endswith((MTD, META)) and not step.endswith((MTD, META))
    is_passed_over = is_hidden or is_metadata or name in _CLUTTER
    return not is_passed_over and bool(_WILDCARD.search(step)) and fnmatchcase(name, step)


def _size(entry: os.DirEntry[str]) -> int:
    """-1 for a link that leads nowhere."""
    try:
        return entry.stat().st_size
    except OSError:
        return -1


def _shown(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _script_name(path: str) -> str:
    """A file: URL stands for a path that is not UTF-8 text, or that would be taken for a URL."""
    return path if _shown(path) == path and not is_url(path) else f"file:{quote_from_bytes(os.fsencode(path))}"
