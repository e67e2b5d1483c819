"""Lets Ctrl-C through while a library computes. Python handles a signal only when its main thread is not in C code."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")

LONG_FROM_CELLS = 1 << 20  # in an operand; no kernel takes a second for less
_NAME = "dslc kernel"


def interruptibly(cells: int, kernel: Callable[..., _Result], *arguments: Any) -> _Result:
    """`kernel(*arguments)`, which must change nothing. If it is interrupted, it runs on unseen to its end."""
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
