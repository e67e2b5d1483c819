"""Times a case in dslc and in its twin."""

import inspect
import io
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import dslc
from sweep.case import Case
from sweep.inputs import INPUTS, made

SLOW_SECONDS = 0.5  # a smaller run that takes longer has no larger one
CASE_SECONDS = 15  # after which a case is given up
_LONG_SECONDS = 1.5  # a run that takes longer is not repeated
_LEAST_SIZE = 30  # at which every case still runs


class Timing(NamedTuple):
    size: int
    seconds: float
    twin_seconds: float | None


class TooSlow(BaseException):
    """Passes through dslc as an interrupt does."""


def new_session() -> dslc.Session:
    session = dslc.Session(seed=1)
    session.run(Path(__file__).with_name("functions.dml"))
    return session


def timings(case: Case, session: dslc.Session, scale: float) -> Iterator[Timing]:
    """At the case's size, and at ten times that."""
    size = max(round(case.size * scale), min(case.size, _LEAST_SIZE))
    with _time_limit(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield (smaller := _timing(case, session, size, warm_up=True))
        if smaller.seconds <= SLOW_SECONDS:
            yield _timing(case, session, 10 * size, warm_up=False)


@contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TooSlow(f"over {CASE_SECONDS} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(CASE_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)


def _timing(case: Case, session: dslc.Session, n: int, warm_up: bool) -> Timing:
    _forget(session, keep=set())
    named = re.findall(r"\b\w+\b(?!=)", re.sub(r'"[^"]*"', "", case.script))  # not in strings, nor as labels
    session.run(case.set_up, {name: made(name, n) for name in INPUTS if name in named})
    prepared, call = set(session), case.timed

    def run() -> float:
        seconds = _seconds(lambda: session.run(call))
        _forget(session, keep=prepared)  # with the same variables, the call is not compiled again
        return seconds

    seconds = _best(run)
    if warm_up and seconds < _LONG_SECONDS:  # most kernels are compiled when their work comes a second time
        seconds = _best(run)
    if (twin := case.twin) is None:
        return Timing(n, seconds, None)
    arguments = [made(name, n) if name in INPUTS else session[name] for name in inspect.signature(twin).parameters]
    return Timing(n, seconds, _best(lambda: _seconds(lambda: twin(*arguments))))


def _forget(session: dslc.Session, keep: set[str]) -> None:
    for name in set(session) - keep:
        del session[name]


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _best(run: Callable[[], float]) -> float:
    """The better of two runs. A much slower second one may have compiled a kernel, so a third takes its place."""
    first = run()
    if first > _LONG_SECONDS:
        return first
    second = run()
    return min(first, run() if second > 1.5 * first else second)
