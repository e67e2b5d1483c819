"""Adds to the end of a file in one call of the system, so that a killed run leaves all earlier rows whole."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import TypeAlias

from dslc.values.scalars import Scalar

Row: TypeAlias = dict[str, Scalar]


@contextmanager
def locked(path: Path) -> Iterator[FileIO]:
    """The file, open to read and to add to, while other runs wait. The system frees the lock of one that dies."""
    with FileIO(path, "a+") as file:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def add(file: FileIO, content: bytes) -> None:
    """All of it, or on a full disk nothing."""
    end = file.seek(0, os.SEEK_END)
    try:
        while content:
            content = content[file.write(content) :]
    except BaseException:
        file.truncate(end)
        raise
