"""Pipes and devices, which can be read only once and must not be replaced."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path

_DESCRIPTOR = re.compile(r"/(?:dev|proc/(\d+)(?:/task/\d+)?)/fd/(\d+)")
_MAX_LINKS = 40


def is_stream(path: Path) -> bool:
    """/dev/stdout is one even if it leads to a plain file."""
    return path.exists() and not path.is_dir() and (not path.is_file() or _descriptor_behind(path) is not None)


def _descriptor_behind(path: Path) -> int | None:
    """The number of this process's open file that the path names, as /dev/stdout names 1."""
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if (found := _DESCRIPTOR.fullmatch(str(path))) and found[1] in (None, str(os.getpid())):
            return int(found[2])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def receive(stream: Path, file: Path) -> None:
    with stream.open("rb") as reader, file.open("wb") as writer:
        shutil.copyfileobj(reader, writer)


def send(file: Path, stream: Path) -> None:
    """A file that is open already is not opened again, as what is printed next would overwrite what is sent."""
    descriptor = _descriptor_behind(stream)
    for printed in filter(None, (sys.stdout, sys.stderr)):
        printed.flush()
    standard = sys.stdout if descriptor == 1 else sys.stderr if descriptor == 2 else None
    if standard not in (None, sys.__stdout__, sys.__stderr__) and (text := _text_in(file)) is not None:
        print(text, end="", file=standard, flush=True)  # a notebook or a host program takes what is printed
        return
    with file.open("rb") as reader, open(stream if descriptor is None else os.dup(descriptor), "ab") as writer:
        shutil.copyfileobj(reader, writer)


def _text_in(file: Path) -> str | None:
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        return None
