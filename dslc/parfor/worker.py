"""The main program of a worker process. It ends at once when its standard input does, however the driver has ended."""

from __future__ import annotations

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any, BinaryIO

from dslc.base.interpreters import take_stream


def _receive(requests: BinaryIO, inbox: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C ends
    gc.set_threshold(100_000)
    requests, replies = take_stream(sys.stdin.fileno(), "rb"), take_stream(sys.stdout.fileno(), "wb")
    import numpy  # noqa: F401  (before dslc would load it lazily, which is not safe beside a second thread)

    from dslc.parfor.task import run_task

    gc.freeze()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, inbox), daemon=True).start()
    arrays: dict[int, Any] = {}
    while True:
        kept, new, keys = inbox.get()
        arrays = {key: arrays[key] for key in kept} | new
        for reply in run_task(*([arrays[key] for key in parcel] for parcel in keys)):
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        gc.collect()  # the task's session and program refer to each other, and hold its matrices


if __name__ == "__main__":
    main()
