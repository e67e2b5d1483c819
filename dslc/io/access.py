"""From a name in a script to the file behind it, and from the system's errors to the script's."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from dslc.base.errors import ScriptError, did_you_mean
from dslc.io import hub
from dslc.io.atomic import META, MTD, current_files, format_name, replacing
from dslc.io.data import Data
from dslc.io.streams import is_stream, receive, send

_FILE_URL = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>.*)", re.I | re.S)
_SCHEME = re.compile(r"[a-z][a-z0-9+.:-]+://|[a-z][a-z0-9]+:/", re.I)  # Hadoop also writes hdfs:/data
_READ_ATTEMPTS = 5


def read_whole(
    name: str, fallback_folder: Path | None, read: Callable[[Path, Path | None], Data], suffix: str = MTD
) -> Data:
    """What `read` makes of the data and its metadata. It is called again if a write replaces them meanwhile."""
    with failing_as(f"cannot read {name}"):
        target = find(name, fallback_folder, may_download=True)
        if is_stream(target):
            with tempfile.TemporaryDirectory() as folder:
                receive(target, copy := Path(folder, target.name))
                return read(copy, None)
        for _ in range(_READ_ATTEMPTS):
            version = _version(target, suffix)
            try:
                data = read(*current_files(target, suffix))
            except (ScriptError, OSError):
                if _version(target, suffix) == version:
                    raise
            else:
                if _version(target, suffix) == version:
                    return data
        raise ScriptError("another run keeps replacing it")


@contextmanager
def writing(name: str, suffix: str | None = None) -> Iterator[Path]:
    """Gives the path at which to write what goes to `name`, and beside which to write metadata under `suffix`."""
    with failing_as(f"cannot write {name}"):
        target = local_path(name)
        if is_stream(target):
            with tempfile.TemporaryDirectory() as folder:
                yield (draft := Path(folder, target.name))
                if draft.is_dir():
                    raise ScriptError("a pipe or a device cannot take the folder of a list", 'add format="npz"')
                send(draft, target)
        else:
            with replacing(target, suffix) as draft:
                yield draft


def written_name(name: str) -> Path:
    """The name of the path that `writing` will give, whose extension tells the format."""
    target = local_path(name)
    return Path((target if is_stream(target) else format_name(target)).name)


@contextmanager
def failing_as(prefix: str) -> Iterator[None]:
    try:
        yield
    except ScriptError as error:
        raise ScriptError(f"{prefix}: {error.message}", error.hint) from None
    except BrokenPipeError:
        raise
    except (OSError, UnicodeError) as error:
        raise ScriptError(f"{prefix}: {getattr(error, 'strerror', None) or error}") from None
    except (EOFError, zlib.error) as error:
        raise ScriptError(f"{prefix}: it is damaged or cut short ({error})") from None


def is_url(name: str) -> bool:
    return bool(_FILE_URL.fullmatch(name) or _SCHEME.match(name))


def local_path(name: str) -> Path:
    if url := _FILE_URL.fullmatch(name):
        if url["host"] and url["host"].lower() != "localhost":
            hint = "write file:///FOLDER/NAME with three slashes, or a plain path"
            raise ScriptError(f"only local files are supported, but this URL names the host {url['host']}", hint)
        name = os.fsdecode(unquote_to_bytes(url["path"]))
        name = re.sub(r"^/(?=[A-Za-z]:)", "", name) if sys.platform == "win32" else name
    elif scheme := _SCHEME.match(name):
        raise ScriptError(f"only local files are supported, not {scheme[0]}", "use a local copy")
    if not name or "\0" in name:
        raise ScriptError("that is not a file name")
    return Path(name)


def find(name: str, fallback_folder: Path | None, may_download: bool) -> Path:
    if name.startswith(hub.SCHEME):
        return hub.local_copy(name, may_download)
    path = local_path(name)
    if found := _local_file(path, fallback_folder):
        return found
    hint = None if path.is_absolute() else f"paths start at the working folder, {Path.cwd()}"
    with suppress(OSError):
        neighbours = [entry.name for entry in path.parent.iterdir() if entry.suffix not in (MTD, META)]
        hint = did_you_mean(path.name, neighbours) or hint
    raise ScriptError("there is no such file", hint)


def exists(name: str, fallback_folder: Path | None) -> bool:
    with failing_as(f"cannot tell whether {name} exists"):
        if name.startswith(hub.SCHEME):
            return hub.exists(name)
        return bool(name) and _local_file(local_path(name), fallback_folder) is not None


def _local_file(path: Path, fallback_folder: Path | None) -> Path | None:
    candidates = [path, fallback_folder / path] if fallback_folder else [path]
    return next((each for each in candidates if current_files(each)[0].exists()), None)


def _version(target: Path, suffix: str) -> list[tuple[int, int]]:
    """Changes whenever a write replaces the target."""
    with suppress(OSError):
        return [
            (status.st_ino, status.st_mtime_ns)
            for path in current_files(target, suffix)
            if path and (status := path.stat())
        ]
    return []
