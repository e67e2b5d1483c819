"""A folder for TensorBoard. Each run adds a file of its own, so none continues after another's torn record."""

from __future__ import annotations

import os
import struct
import time
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.io.atomic import replacing
from dslc.io.logs.appending import Row, add, locked
from dslc.values import scalars

_STEP_NAMES = ("step", "epoch")
_FILE_NAME = "events.out.tfevents.{}.dslc"  # TensorBoard reads such files in the order of their names


def _tensorboardx(module: str) -> Any:
    return optional_module(f"tensorboardX.{module}", "tensorboard", "a log for TensorBoard")


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: Path | None = None

    def add(self, row: Row, append: bool) -> None:
        step_name, step = _step_of(row)
        values = [_value(name, each) for name, each in row.items() if name != step_name]
        record = _record(step=step, summary={"value": values})
        if append and self._file and self._file.exists():
            with locked(self._file) as file:
                return add(file, record)
        outdated = [] if append else list(self._folder.glob(_FILE_NAME.format("*")))
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._file = self._folder / _FILE_NAME.format(f"{seconds}.{nanoseconds:09}.{os.getpid()}")
        with replacing(self._file) as draft:
            draft.write_bytes(_record(file_version="brain.Event:2") + record)
        for each in outdated:
            each.unlink(missing_ok=True)
        return None


def _step_of(row: Row) -> tuple[str, int]:
    name = next((each for each in _STEP_NAMES if each in row), None)
    if name is None:
        raise ScriptError("TensorBoard draws values against a step, but the row has none", "add step= or epoch=")
    step = row[name]
    if isinstance(step, str | bool) or not (0 <= step < 2**63 and step == int(step)):
        raise ScriptError(f"{name} must be a whole number from 0, but it is {scalars.text(step)}")
    return name, int(step)


def _value(name: str, value: scalars.Scalar) -> Any:
    if isinstance(value, str):
        return _tensorboardx("summary").text(name, value).value[0]
    return _tensorboardx("proto.summary_pb2").Summary.Value(tag=name, simple_value=float(value))


def _record(**fields: Any) -> bytes:
    """The length of an event, then the event, each with a checksum. The package's writers would hold it back."""
    event = _tensorboardx("proto.event_pb2").Event(wall_time=time.time(), **fields).SerializeToString()
    checksum = _tensorboardx("record_writer").masked_crc32c
    return b"".join(part + struct.pack("<I", checksum(part)) for part in (struct.pack("<Q", len(event)), event))
