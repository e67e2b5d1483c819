"""Follows the loops of a run, and keeps their progress bars below its output on a terminal.

A loop only says when it starts and ends. A timer's signal then looks at its iterator, so a turn costs nothing.
"""

from __future__ import annotations

import io
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import length_hint
from typing import Any, Protocol, TextIO, cast

from dslc.base.source import Place
from dslc.base.thresholds import THRESHOLDS
from dslc.runtime.progress_bars import Reading, bar_lines

_TICK_SECONDS = 0.1
_MAX_BARS = 3
_ERASE = "\r\x1b[J"


class _Watch:
    """A loop that was running at a tick."""

    def __init__(self, name: tuple[str, Place], turns: Any, now: float) -> None:
        word, place = name
        self._label = f"{os.path.basename(place.source.name)}:{place.line} {word}"
        # len() cannot count beyond 63 bits.
        self._total = -((turns.start - turns.stop) // turns.step) if type(turns) is range else None
        self._start = now - _TICK_SECONDS / 2
        self._done, self._changed = 0, now

    def read(self, turns_left: Callable[[], int], now: float) -> Reading:
        if self._total is None or self._total.bit_length() > 62:
            return Reading(self._label, now - self._start)
        done = max(self._total - turns_left(), self._done)
        if done != self._done:
            self._done, self._changed = done, now
        if not done:
            return Reading(self._label, now - self._start, 0, self._total)
        pace = (self._changed - self._start) / done
        left = pace * (self._total - done) - min(now - self._changed, pace)
        return Reading(self._label, now - self._start, done, self._total, left)


class Progress:
    """Between two writes, the cursor stands at the start of the bars, so the next line of output takes their place."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._loops: dict[Any, tuple[tuple[str, Place], Any]] = {}
        self._watches: dict[Any, _Watch] = {}
        self._compiled: dict[Any, Callable[[], int]] = {}
        self._drawing = ""
        self._in_mid_line = False
        self._writing = threading.Lock()

    def enter(self, name: tuple[str, Place], turns: Any = None, cursor: Any = None) -> Any:
        """A while loop has no turns and no cursor. Gives the key for `leave`."""
        key = object() if cursor is None else cursor
        self._loops[key] = name, turns
        return key

    def leave(self, key: Any) -> None:
        self._loops.pop(key, None)
        self._compiled.pop(key, None)

    def follow(self, cursor: Any, turns_left: Callable[[], int]) -> None:
        """Compiled code takes turns without moving the cursor, so it must be asked too."""
        self._compiled[cursor] = turns_left

    def readings(self, now: float) -> list[Reading]:
        """Of the loops that have run long enough, outermost first."""
        loops = self._loops.copy().items()
        self._watches = {key: self._watches.get(key) or _Watch(*loop, now) for key, loop in loops}
        readings = [watch.read(partial(self._turns_left, key), now) for key, watch in self._watches.items()]
        delay = THRESHOLDS.progress_delay_seconds
        return [each for each in readings if each.seconds >= delay and each.total != 1][:_MAX_BARS]

    def _turns_left(self, cursor: Any) -> int:
        """The current turn counts as one."""
        left = length_hint(cursor) + 1
        return min(left, self._compiled[cursor]()) if cursor in self._compiled else left

    def tick(self, *_: object) -> None:
        # The signal may come in the middle of a write, which it must neither wait for nor cut in two.
        if self._writing.locked():
            return
        with self._writing, suppress(OSError):
            readings = self.readings(time.monotonic())
            drawing = self._drawn(readings) if readings else ""
            if drawing != self._drawing:
                self._drawing = drawing
                self._send(drawing or _ERASE)

    def _drawn(self, readings: Sequence[Reading]) -> str:
        handle = self._terminal.fileno()
        if _is_in_background(handle):
            return ""
        lines = bar_lines(readings, (os.get_terminal_size(handle).columns or 80) - 1)
        return "\r" + "\x1b[K\n".join(lines) + "\x1b[J\r" + "\x1b[A" * (len(lines) - 1)

    def _send(self, text: str) -> None:
        if not self._in_mid_line:
            self._terminal.write(text)
            self._terminal.flush()

    def write_above(self, stream: TextIO, text: str) -> int:
        with self._writing:
            if self._drawing:
                self._send(_ERASE)
            stream.write(text)
            stream.flush()
            self._in_mid_line = not text.endswith("\n") if text else self._in_mid_line
            if self._drawing:
                self._send(self._drawing)
        return len(text)

    def erase(self) -> None:
        """Until the next tick."""
        if self._drawing:
            self._drawing = ""
            self._send(_ERASE)

    def clear(self) -> None:
        self._loops.clear()
        self._compiled.clear()
        self.tick()


class _Above(io.TextIOBase):
    """A stream whose text appears above the bars."""

    def __init__(self, stream: TextIO, progress: Progress) -> None:
        self.stream, self._progress = stream, progress

    def write(self, text: str) -> int:
        return self._progress.write_above(self.stream, text)

    def isatty(self) -> bool:
        return self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno()


def _is_in_background(handle: int) -> bool:
    try:
        return os.tcgetpgrp(handle) != os.getpgrp()
    except OSError:  # the terminal does not control this process
        return False


class _Streams(Protocol):
    """All that bars need of a session."""

    output: TextIO
    notes: TextIO
    progress: Progress | None


@contextmanager
def showing_progress(session: _Streams) -> Iterator[None]:
    """Draw bars for what is compiled and run inside, if all of the session's output goes to a terminal."""
    streams = session.output, session.notes
    can_tick = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not (can_tick and all(each.isatty() for each in streams)) or os.environ.get("TERM") == "dumb":
        yield
        return
    progress = session.progress = session.progress or Progress(session.notes)
    session.output, session.notes = (cast(TextIO, _Above(each, progress)) for each in streams)
    handler = signal.signal(signal.SIGALRM, progress.tick)
    signal.siginterrupt(signal.SIGALRM, False)  # or the reads of native libraries would fail
    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        progress.clear()
        session.output, session.notes = streams


@contextmanager
def hiding_progress(session: _Streams) -> Iterator[None]:
    """While a run stands still inside `showing_progress`, the terminal is free for others."""
    output, notes = session.output, session.notes
    if not (session.progress and isinstance(output, _Above) and isinstance(notes, _Above)):
        yield
        return
    signal.setitimer(signal.ITIMER_REAL, 0)
    session.progress.erase()
    session.output, session.notes = output.stream, notes.stream
    try:
        yield
    finally:
        session.output, session.notes = output, notes
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
