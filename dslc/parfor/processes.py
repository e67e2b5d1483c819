"""Worker processes on this machine, which talk through their standard streams and open no port.

They keep nothing but arrays between tasks, so all sessions share them.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from dslc.base.interpreters import start_interpreter
from dslc.values.matrix import Array

IDLE_SECONDS = 20
_ATTEMPTS = 3
_GRACE_SECONDS = 0.2  # for a task that is no longer wanted, as a new worker takes longer than that to start
_POLL_SECONDS = 0.2  # Windows does not interrupt a wait that has no limit


class _Worker:
    def __init__(self) -> None:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = start_interpreter("dslc.parfor.worker", **streams)
        self._held: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()  # by their ids

    def send(self, parcels: Sequence[list[Array]]) -> None:
        """Sends only the arrays that the worker lacks. It drops those that have died here."""
        requests = self._process.stdin
        assert requests
        new = {id(array): array for parcel in parcels for array in parcel if id(array) not in self._held}
        keys = [[id(array) for array in parcel] for parcel in parcels]
        pickle.dump((list(self._held), new, keys), requests, pickle.HIGHEST_PROTOCOL)
        requests.flush()
        self._held.update(new)

    def receive(self) -> Any:
        assert self._process.stdout
        return pickle.load(self._process.stdout)

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> None:
        with suppress(OSError), self._process:
            self.kill()


class _Reserve:
    """Idle workers, which the next loop can use at once. They end when none has come for a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._timer: threading.Timer | None = None

    def take(self) -> _Worker:
        with self._lock:
            return self._idle.pop() if self._idle else _Worker()

    def put(self, workers: Sequence[_Worker]) -> None:
        with self._lock:
            self._idle += workers
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self.end_all)
            self._timer.daemon = True
            self._timer.start()

    def end_all(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().end()


RESERVE = _Reserve()
atexit.register(RESERVE.end_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=RESERVE.__init__)  # type: ignore[misc]  # the workers stay the parent's


def start_early(count: int) -> None:
    with suppress(OSError):
        RESERVE.put([RESERVE.take() for _ in range(count)])


class LocalCrew:
    def __init__(self, size: int, holds_one_back: bool) -> None:
        """One core may be left to the driver, until it waits for a reply."""
        self.size = size
        self._held_back = holds_one_back
        self._cores = threading.Semaphore(size - holds_one_back)
        self._threads = ThreadPoolExecutor(size, "dslc-parfor")
        self._lock = threading.Condition()
        self._busy: set[_Worker] = set()
        self._is_closed = self._has_killed = False

    def submit(self, shared: Sequence[list[Array]], stretches: Sequence[list[Array]]) -> Iterator[Any]:
        inbox: SimpleQueue[Any] = SimpleQueue()
        self._threads.submit(self._run, [*shared, *stretches], len(stretches), inbox)
        return self._replies(inbox)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._cores.release(self.size)
            self._threads.shutdown(wait=False, cancel_futures=True)
            try:
                self._lock.wait_for(lambda: not self._busy, _GRACE_SECONDS)
            finally:
                self._has_killed = True
                for worker in self._busy:
                    worker.kill()
        self._threads.shutdown()

    def _replies(self, inbox: SimpleQueue[Any]) -> Iterator[Any]:
        if self._held_back:
            self._held_back = False
            self._cores.release()
        while True:
            with suppress(Empty):
                yield inbox.get(timeout=_POLL_SECONDS)

    def _run(self, parcels: Sequence[list[Array]], count: int, inbox: SimpleQueue[Any]) -> None:
        """A task whose worker dies starts again from its beginning, so that it gives just the same."""
        delivered = 0
        try:
            with self._cores:
                for _ in range(_ATTEMPTS):
                    with suppress(OSError, EOFError, pickle.UnpicklingError):
                        for reply in islice(self._attempt(parcels, count), delivered, None):
                            inbox.put(reply)
                            delivered += 1
                        return
        finally:
            inbox.put("its workers keep dying")  # read only if a reply is missing

    def _attempt(self, parcels: Sequence[list[Array]], count: int) -> Iterator[Any]:
        """The last reply, which may be a refusal, is given only once the worker is free for the next task."""
        with self._lock:
            if self._is_closed:
                return
            self._busy.add(worker := RESERVE.take())
        is_done = False
        try:
            worker.send(parcels)
            for left in reversed(range(count)):
                reply = worker.receive()
                if isinstance(reply, str) or not left:
                    break
                yield reply
            is_done = True
        finally:
            with self._lock:
                self._busy.remove(worker)
                self._lock.notify()
                if is_done and not self._has_killed:
                    RESERVE.put([worker])
                else:
                    worker.end()
        yield reply
