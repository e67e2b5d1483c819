"""Ctrl-C: puts it off until a run can stop cleanly, and lets it through while a library computes."""

from __future__ import annotations

import contextvars
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

_Result = TypeVar("_Result")

LONG_FROM_CELLS = 1 << 20  # in an operand; no kernel takes a second for less
_NAME = "dslc kernel"
_NOTES = (  # for each press that is put off
    "stopping soon; Ctrl-C again stops after this statement",
    "stopping after this statement; Ctrl-C again gives up the work",
)


@contextmanager
def handling_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    """Changes nothing where the signal cannot come: in another thread, or in a job that the shell shields from it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and callable(previous := signal.getsignal(signal.SIGINT))):
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def raising_on_ctrl_c() -> AbstractContextManager[None]:
    return handling_ctrl_c(signal.default_int_handler)


class CtrlC:
    """Counts the presses, for a run that looks at the count where it can stop. The third raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.presses = 0
        self.first_press = 0.0  # on the monotonic clock

    def counted(self) -> AbstractContextManager[None]:
        self.presses = 0
        return handling_ctrl_c(self._count)

    @contextmanager
    def answered(self) -> Iterator[None]:
        """While the run stands still, an impatient press must not end it."""
        with handling_ctrl_c(lambda *_: None):
            self.presses = 0
            yield

    def _count(self, *_: object) -> None:
        if self.presses == len(_NOTES):
            raise KeyboardInterrupt
        if not self.presses:
            self.first_press = time.monotonic()
        self.presses += 1
        with suppress(OSError):  # not through sys.stderr, as the signal may have come in the middle of a write to it
            erase = "\r\x1b[J" if os.isatty(2) and os.environ.get("TERM") != "dumb" else ""  # the ^C and any bars
            os.write(2, f"{erase}{_NOTES[self.presses - 1]}\n".encode())


def interruptibly(cells: int, kernel: Callable[..., _Result], *arguments: Any) -> _Result:
    """`kernel(*arguments)`, which must change nothing. If it is interrupted, it runs on unseen to its end.

    Python handles a signal only when its main thread is not in C code.
    """
    if cells < LONG_FROM_CELLS or threading.current_thread() is not threading.main_thread():
        return kernel(*arguments)
    results: list[_Result] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            results.append(kernel(*arguments))
        except BaseException as error:
            errors.append(error)
        done.set()

    threading.Thread(target=contextvars.copy_context().run, args=[run], name=_NAME, daemon=True).start()
    done.wait()
    if errors:
        raise errors.pop()
    return results.pop()


def is_kernel_running() -> bool:
    return any(thread.name == _NAME for thread in threading.enumerate())
