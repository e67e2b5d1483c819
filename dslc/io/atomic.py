"""Replaces data and its .mtd as one, although no system renames two files at once.

A writer locks the hidden folder `.NAME.writing` and fills its subfolder `draft`. Renaming that to `ready` is the one
step that makes the write count. Then the two files move into place. If the writer dies before the step, the old pair
is untouched. If it dies after, readers take whatever is still in `ready`, and the next writer finishes the move.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dslc.base.errors import ScriptError

MTD, META = ".mtd", ".meta"  # what DML and DaphneDSL add to a name for its metadata
_PART_NAME = re.compile(r"part-\d{5}.*|\d+-m-\d+|_SUCCESS|\..*\.crc")


def mtd_of(path: Path, suffix: str = MTD) -> Path:
    return Path(f"{path}{suffix}")


def _workspace(target: Path) -> Path:
    return target.parent / f".{target.name}.writing"


def current_files(target: Path, suffix: str = MTD) -> tuple[Path, Path | None]:
    """The data and the .mtd, if any, of the last write that counted."""
    ready = _workspace(target) / "ready" / target.name
    data, old, new = ready if ready.exists() else target, mtd_of(target, suffix), mtd_of(ready, suffix)
    if not new.exists():
        return data, old if old.exists() else None
    return data, new if new.stat().st_size else None


@contextmanager
def replacing(target: Path, suffix: str = MTD) -> Iterator[Path]:
    """Gives the path at which to write the new data, and beside which to write its .mtd if it has one."""
    _make_parent(target)
    workspace = _workspace(target)
    with _locked(workspace):
        _finish(target)
        try:
            _require_replaceable(target, suffix)
            draft = workspace / "draft" / target.name
            draft.parent.mkdir()
            yield draft
            mtd_of(draft, suffix).touch()  # an empty one stands for none
            _flush_to_disk(draft.parent)
            if target.is_file() and draft.is_file():
                shutil.copymode(target, draft)
            draft.parent.rename(workspace / "ready")
        finally:
            _finish(target)
            workspace.rmdir()


def _flush_to_disk(folder: Path) -> None:
    """Otherwise a power cut could keep the rename and lose the data. Some file systems report a full disk only now."""
    for parent, _, names in os.walk(folder):
        for name in names:
            _flush(Path(parent, name), os.O_RDWR)
        if sys.platform != "win32":  # where a folder cannot be opened
            _flush(Path(parent), os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    handle = os.open(path, flags)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise
    finally:
        os.close(handle)


def _finish(target: Path) -> None:
    """Move a ready write into place, and empty the workspace."""
    workspace = _workspace(target)
    ready = workspace / "ready" / target.name
    if ready.exists():
        if target.is_dir() or (ready.is_dir() and os.path.lexists(target)):
            (workspace / "old").mkdir(exist_ok=True)
            target.rename(workspace / "old" / target.name)
        target.with_name(f".{target.name}.crc").unlink(missing_ok=True)  # Hadoop's checksum of the old data
        ready.replace(target)
    for suffix in (MTD, META):
        old, new = mtd_of(target, suffix), mtd_of(ready, suffix)
        if new.exists() and new.stat().st_size:
            new.replace(old)
        elif new.exists():
            old.unlink(missing_ok=True)
    for leftover in workspace.iterdir():
        shutil.rmtree(leftover)


def _make_parent(target: Path) -> None:
    if obstacle := next((parent for parent in target.parents if parent.is_file()), None):
        raise ScriptError(f"{obstacle} is a file, so nothing can be put inside it")
    target.parent.mkdir(parents=True, exist_ok=True)


def _require_replaceable(target: Path, suffix: str) -> None:
    if mtd_of(target, suffix).is_dir():
        raise ScriptError(f"{mtd_of(target, suffix)} is a folder, where its metadata should go")
    if target.is_dir() and not mtd_of(target).exists():
        for name in sorted(os.listdir(target)):
            if not _PART_NAME.fullmatch(name):
                raise ScriptError(
                    f"it is a folder that holds other files, such as {name}, which the write would delete",
                    f'name a file inside it, such as "{target / "result.csv"}"',
                )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make the folder and keep other writers out of it. The system frees the lock of a writer that dies."""
    if sys.platform == "win32":
        folder.mkdir(exist_ok=True)
        yield
        return
    while (handle := _lock(folder)) is None:
        pass
    try:
        yield
    finally:
        os.close(handle)


def _lock(folder: Path) -> int | None:
    """None if the previous holder removed the folder in the meantime."""
    import fcntl

    with suppress(FileExistsError):
        folder.mkdir()
    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    with suppress(OSError):  # some network file systems have no locks
        fcntl.flock(handle, fcntl.LOCK_EX)
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(handle), folder.stat()):
            return handle
    os.close(handle)
    return None
