"""The user's private disk cache. An entry that is damaged, foreign or cannot be written costs only time.

Entries are code, so they are taken only from folders and files that nobody else can have written. Each starts with a
checksum of its key and its content, and appears by a rename, so concurrent runs need no lock.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from dslc.base.thresholds import THRESHOLDS

_SCANS_PER_FILL = 10  # how often a section is measured while one process fills it
_DIGEST_BYTES = 16
_OUR_NAMES = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]+)?")

_filled_since_scan: dict[Path, float] = {}  # as a share of the section's limits


def digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=_DIGEST_BYTES).digest()


def root() -> Path:
    return Path(os.environ.get("DSLC_CACHE") or platformdirs.user_cache_dir("dslc"))


def folder(section: str) -> Path:
    """The section's folder or, if it is not private, a path below which nothing can be read or written."""
    return _private_folder(section) or Path(os.devnull)


def is_usable() -> bool:
    return _private_folder("") is not None


def _is_private(status: os.stat_result) -> bool:
    """Windows has no such bits, and keeps a user's cache folder private by itself."""
    return sys.platform == "win32" or (
        status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


def _private_folder(section: str) -> Path | None:
    try:
        for level in (top := root(), top / section):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(level.stat()):
                return None
    except (OSError, RuntimeError):  # the latter if the user has no home
        return None
    return level


def cached(section: str, key: bytes, build: Callable[[], bytes]) -> bytes:
    if (home := _private_folder(section)) is None:
        return build()
    if (content := _load(home / key.hex())) is None:
        _store(home / key.hex(), content := build())
    return content


@contextmanager
def cached_file(section: str, key: bytes) -> Iterator[str | bool]:
    """For a library that keeps a cache file of its own: the name of a checked copy for it to read or fill, or False."""
    if (home := _private_folder(section)) is None:
        yield False
        return
    stored, copy = _load(path := home / key.hex()), _draft_of(path)
    try:
        with suppress(OSError):
            copy.write_bytes(stored or b"")
        yield str(copy)
        with suppress(OSError):
            if (content := copy.read_bytes()) != stored:
                _store(path, content)
    finally:
        with suppress(OSError):
            copy.unlink()


def _draft_of(path: Path) -> Path:
    return path.with_suffix(f".{os.urandom(8).hex()}")


def _load(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        if _is_private(status) and status.st_size <= THRESHOLDS.max_cache_section_bytes:
            checksum, content = file.read(_DIGEST_BYTES), file.read()
            if checksum == digest(path.name.encode(), content):
                with suppress(OSError):
                    os.utime(path)  # what is in use is dropped last
                return content
    return None


def _store(path: Path, content: bytes) -> None:
    share = max(len(content) / THRESHOLDS.max_cache_section_bytes, 1 / THRESHOLDS.max_cache_section_entries)
    if share > 1 / 2:
        return
    draft = _draft_of(path)
    try:
        _make_room(path.parent, share)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(digest(path.name.encode(), content) + content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()


def _make_room(section: Path, share: float) -> None:
    """Keep the newest entries, leaving room for this one and for those that may come before the next scan."""
    _filled_since_scan[section] = _filled_since_scan.get(section, 1) + share
    if _filled_since_scan[section] <= 1 / _SCANS_PER_FILL:
        return
    _filled_since_scan[section] = 0
    entries = []
    for entry in list(os.scandir(section)):
        with suppress(FileNotFoundError):  # another run may be making room too
            if _OUR_NAMES.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    room, size = 1 - share - 1 / _SCANS_PER_FILL, 0
    for count, (_, own_size, name) in enumerate(sorted(entries, reverse=True), 1):
        size += own_size
        if max(size / THRESHOLDS.max_cache_section_bytes, count / THRESHOLDS.max_cache_section_entries) > room:
            Path(name).unlink(missing_ok=True)
