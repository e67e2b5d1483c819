"""Replaces data and its .mtd as one, although no system renames two files at once.

A writer locks the hidden folder `.NAME.writing` and fills its subfolder `draft`. Renaming that to `ready` is the one
step that makes the write count. Then the two files move into place. If the writer dies before the step, the old pair
is untouched. If it dies after, readers take whatever is still in `ready`, and the next writer finishes the move.

All this happens where a symbolic link leads. The user's own files in the folder of a list move into the new one.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.io import ownership

MTD, META = ".mtd", ".meta"  # what DML and DaphneDSL add to a name for its metadata


def mtd_of(path: Path, suffix: str = MTD) -> Path:
    return Path(f"{path}{suffix}")


def _workspace(target: Path) -> Path:
    return target.parent / f".{target.name}.writing"


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def format_name(path: Path) -> Path:
    """The name whose extension counts: a link's own, unless it has none."""
    return path if path.suffix else _followed(path)


def current_files(target: Path, suffix: str = MTD) -> tuple[Path, Path | None]:
    """The data and the .mtd, if any, of the last write that counted."""
    real = _followed(target)
    ready = _workspace(real) / "ready" / real.name
    data, new = ready if ready.exists() else format_name(target), mtd_of(ready, suffix)
    with suppress(FileNotFoundError):  # a writer may move it at any moment
        if new.exists():
            return data, new if new.stat().st_size else None
    return data, next(filter(Path.exists, (mtd_of(target, suffix), mtd_of(real, suffix))), None)


def settle(target: Path) -> None:
    """See the last write that counted into place, for a caller that will change its files where they lie."""
    workspace = _workspace(real := Path(os.path.realpath(target)))
    if (workspace / "ready").exists():
        with _locked(workspace):
            _finish(real, Path(os.path.realpath(target.parent), target.name))
            with suppress(OSError):
                workspace.rmdir()


@contextmanager
def replacing(target: Path, suffix: str | None = None) -> Iterator[Path]:
    """Gives the path at which to write the new data, and beside which to write its metadata if `suffix` names any."""
    real = Path(os.path.realpath(target))
    if target.name in ("", "..") or not real.name:
        raise ScriptError("it names a folder", 'name a file inside it, such as "result.csv"')
    if real.is_symlink():
        raise ScriptError("it is a link that leads back to itself")
    link = Path(os.path.realpath(target.parent), target.name)
    _make_parent(target if link == real else real)
    workspace = _workspace(real)
    with _locked(workspace):
        _finish(real, link)
        try:
            if suffix is None and ownership.is_our_mtd(mtd_of(real)):
                suffix = MTD  # it would describe data that is gone
            _require_replaceable(real, link, suffix)
            drafts = workspace / "draft"
            drafts.mkdir(0o700 if real.exists() else 0o777)  # until it has the permissions of what it replaces
            yield (draft := drafts / format_name(target).name)
            _commit(draft, real, suffix)
        finally:
            _finish(real, link)
            with suppress(OSError):  # what else it may hold is not ours
                workspace.rmdir()


def _commit(draft: Path, target: Path, suffix: str | None) -> None:
    new, workspace = draft.with_name(target.name), _workspace(target)
    if suffix:
        mtd_of(draft, suffix).touch()  # an empty one stands for none
    endings = ("", suffix) if suffix else ("",)
    if draft != new:
        for ending in endings:
            mtd_of(draft, ending).rename(mtd_of(new, ending))
    _moves_into(new, target)
    _flush_to_disk(new.parent)
    for ending in endings:
        _copy_permissions(mtd_of(target, ending), mtd_of(new, ending))
    with suppress(PermissionError):  # some file systems have no permissions
        shutil.copymode(workspace, new.parent)
    new.parent.rename(workspace / "ready")
    _flush_folder(workspace)
    _flush_folder(target.parent)


def _copy_permissions(old: Path, new: Path) -> None:
    if old.exists() and old.is_dir() == new.is_dir():
        if sys.platform != "win32":
            with suppress(OSError):  # only a member may give a file to a group
                os.chown(new, -1, old.stat().st_gid)
        shutil.copymode(old, new)


def _flush_to_disk(folder: Path) -> None:
    """Otherwise a power cut could keep the rename and lose the data. Some file systems report a full disk only now."""
    for parent, _, names in os.walk(folder):
        for name in names:
            _flush(Path(parent, name), os.O_RDWR)
        _flush_folder(Path(parent))


def _flush_folder(folder: Path) -> None:
    """Makes the renames in it last."""
    with suppress(PermissionError):  # Windows opens no folder, and a user may be allowed only to write to one
        _flush(folder, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    handle = os.open(path, flags)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise
    finally:
        os.close(handle)


def _finish(target: Path, link: Path) -> None:
    """Move a ready write into place, and empty the workspace. `link` is the name by which the target was reached."""
    workspace = _workspace(target)
    ready = workspace / "ready" / target.name
    if ready.exists():
        _move_data(ready, target)
    for suffix in (MTD, META):
        if (new := mtd_of(ready, suffix)).exists():
            _move_metadata(new, _metadata_files(target, link, suffix), mtd_of(target, suffix))
    if ready.parent.exists():
        _flush_folder(target.parent)
    for leftover in filter(Path.exists, (workspace / name for name in ("draft", "ready", "old"))):
        shutil.rmtree(leftover)


def _move_data(ready: Path, target: Path) -> None:
    moves = _moves_into(ready, target)
    for stranger, place in moves.items():
        stranger.rename(place)
    for folder in {path.parent for path in (*moves, *moves.values())}:
        _flush_folder(folder)
    if target.is_dir() or (ready.is_dir() and target.exists()):
        (old := _workspace(target) / "old").mkdir(exist_ok=True)
        target.rename(old / target.name)
    _drop_checksum(target)
    ready.replace(target)


def _drop_checksum(file: Path) -> None:
    """Hadoop would hold the new content against that of the old."""
    if ownership.is_hadoop_checksum(checksum := file.with_name(f".{file.name}.crc")):
        checksum.unlink()


def _metadata_files(target: Path, link: Path, suffix: str) -> set[Path]:
    """The one beside the data, and the one beside a link to it if there is one, as readers prefer that."""
    return {_followed(mtd_of(target, suffix)), *map(_followed, filter(os.path.lexists, [mtd_of(link, suffix)]))}


def _move_metadata(new: Path, files: set[Path], nearest: Path) -> None:
    for file in sorted(files, key=nearest.__eq__):
        _drop_checksum(file)
        if not new.stat().st_size:
            file.unlink(missing_ok=True)
        elif file == nearest:
            new.replace(file)
        else:
            with replacing(file) as draft:  # it may be on another disk
                shutil.copyfile(new, draft)


def _moves_into(new: Path, target: Path) -> dict[Path, Path]:
    """Where in the new data each of the user's files in the old folder goes. Raises if one has no place."""
    strangers = ownership.strangers_in(target) if target.is_dir() else []
    moves = {stranger: new / stranger.relative_to(target) for stranger in strangers}
    for stranger, place in moves.items():
        if not ownership.has_room_at(place):
            raise _would_delete(stranger, target, "move that out of the folder, or write to another name")
    return moves


def _would_delete(stranger: Path, folder: Path, hint: str) -> ScriptError:
    name = stranger.relative_to(folder)
    return ScriptError(f"it is a folder that holds other files, such as {name}, which the write would delete", hint)


def _make_parent(target: Path) -> None:
    if obstacle := next((parent for parent in target.parents if parent.is_file()), None):
        raise ScriptError(f"{obstacle} is a file, so nothing can be put inside it")
    real = Path(os.path.realpath(target.parent))
    missing = [folder for folder in (real, *real.parents) if not folder.exists()]
    real.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        _flush_folder(folder.parent)


def _require_replaceable(target: Path, link: Path, suffix: str | None) -> None:
    if target.exists() and not os.access(target, os.W_OK):  # a rename would not ask
        raise ScriptError("it is read-only")
    for file in filter(Path.exists, _metadata_files(target, link, suffix) if suffix else ()):
        if file.is_dir():
            raise ScriptError(f"{file.name} is a folder, where its metadata should go")
        if not file.is_file() or not ownership.is_metadata(file):
            problem = f"its metadata would replace {file.name}, which holds something else"
            raise ScriptError(problem, "rename or delete that file, or write to another name")
    if target.is_dir() and not ownership.is_list(target) and (strangers := ownership.strangers_in(target)):
        raise _would_delete(strangers[0], target, f'name a file inside it, such as "{Path(link.name, "result.csv")}"')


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
