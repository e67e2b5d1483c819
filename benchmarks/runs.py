"""Runs the process of a workload or a peer, and reads the lines `seconds T` and `result X...` that it prints."""

import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple, Self

# With any of these, the figure is not that of the code that was to be timed.
_WARNINGS = ("running on the CPU", "is not used on this GPU")


class Run(NamedTuple):
    seconds: list[float]
    results: list[list[float]]  # of each round
    wall: float
    peak_gb: float
    fault: str

    @property
    def best(self) -> float:
        return min(self.seconds, default=math.nan)


class Process:
    """It is ended, with all that it has started, at a deadline on the monotonic clock or on leaving a `with`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] = {}) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._start, self._is_late = time.monotonic(), False
        self.lines: list[str] = []
        self._child = subprocess.Popen(
            command,
            cwd=self._folder.name,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        with self._child, self._errors, self._folder:
            pass

    def _stop(self) -> None:
        if self._child.returncode is None:
            self._is_late = True
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def read(self, deadline: float) -> None:
        """Until it ends, or says that it is waiting."""
        assert self._child.stdout is not None
        timer = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), self._stop)
        timer.start()
        try:
            self.lines += takewhile(lambda line: line != "waiting\n", self._child.stdout)
        finally:
            timer.cancel()

    def finish(self, deadline: float) -> Run:
        assert self._child.stdin is not None
        self._child.stdin.close()
        self.read(deadline)
        _, status, usage = os.wait4(self._child.pid, 0)
        self._child.returncode = os.waitstatus_to_exitcode(status)
        lines = [line.split() for line in self.lines if line.strip()]
        seconds = [float(words[1]) for words in lines if words[0] == "seconds"]
        results = [list(map(float, words[1:])) for words in lines if words[0] == "result"]
        return Run(seconds, results, time.monotonic() - self._start, usage.ru_maxrss / 2**20, self._fault())

    def _fault(self) -> str:
        self._errors.seek(0)
        errors = [line.strip() for line in self._errors if line.strip()]
        if not self._child.returncode:
            return next((line for line in errors if any(words in line for words in _WARNINGS)), "")
        if self._is_late:
            return "ran out of time"
        named = [line for line in errors if "error" in line.lower()]
        return (named or errors or [f"ended with status {self._child.returncode}"])[-1]


def measure(command: Sequence[str], deadline: float = math.inf) -> Run:
    with Process(command) as process:
        return process.finish(deadline)
