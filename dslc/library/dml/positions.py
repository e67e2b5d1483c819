"""The limit on positions that cells can hold."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.runtime.recorder import Recorder


def require_countable(session: Recorder, count: int, name: str) -> None:
    if count > THRESHOLDS.max_float32_position and session.dtype.itemsize == 4:
        message = f"{name} needs positions up to {count}, but float32 counts only to {THRESHOLDS.max_float32_position}"
        raise ScriptError(message, "run with --precision float64")
