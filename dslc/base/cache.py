"""The user's private disk cache. An entry that is damaged or cannot be written costs only time."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

_ENTRIES_PER_SECTION = 2000
_DIGEST_BYTES = 16


def digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=_DIGEST_BYTES).digest()


@cache
def folder(section: str) -> Path:
    root = Path(os.environ.get("DSLC_CACHE") or platformdirs.user_cache_dir("dslc"))
    with suppress(OSError):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / section).mkdir(mode=0o700, exist_ok=True)
    return root / section


def cached(section: str, key: bytes, build: Callable[[], bytes]) -> bytes:
    path = folder(section) / key.hex()
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == digest(stored[_DIGEST_BYTES:]):
            return stored[_DIGEST_BYTES:]
    content = build()
    # The checksum makes a torn or concurrent write harmless.
    with suppress(OSError):
        _trim(path.parent)
        path.write_bytes(digest(content) + content)
    return content


def _trim(section: Path) -> None:
    if len(os.listdir(section)) >= _ENTRIES_PER_SECTION:
        oldest_first = sorted(section.iterdir(), key=lambda entry: entry.stat().st_mtime)
        for entry in oldest_first[: _ENTRIES_PER_SECTION // 2]:
            entry.unlink(missing_ok=True)
