"""Shares the chunks of a compiled loop among threads that stay in machine code.

Waking a thread and passing it the GIL takes longer than many loops do. So after a job the pool's threads keep watching
a board for a moment. Each starts on its own share of the chunks, which the last loop has left in its cache, and then
takes what the others have not reached.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache

from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function, Integer

_MICROSECONDS_OF_WATCH = 1000  # of the process's own time, which all its threads add to
# The words of the board.
_JOB, _POSTED, _INSIDE, _DISMISSED, _BOARD_WORDS = range(5)
# Those of a job. The first runs a chunk, and the words of each chunk follow the last.
_RUNNER, _CHUNKS, _MEMBERS, _LOOP, _STRIDES, _JOB_WORDS = range(6)
_POSTING_WORDS = 2  # the job, and the loop's addresses and numbers; then comes a byte for each chunk


def _work(f: Function, posting: str, member: Integer) -> None:
    job, values = f.words(posting, _POSTING_WORDS, "ptr")
    claims, count, members = f.word_at(posting, _POSTING_WORDS), f.word(job, _CHUNKS), f.word(job, _MEMBERS)

    def run_if_free(chunk: str) -> None:
        taken = f.atomic("xchg", f.at(claims, chunk, kind="i8"), 1, "i8", "monotonic")
        with f.when(f.integer("==", taken, 0, "i8")):
            f.call("void", f.word(job, _RUNNER, "ptr"), ("ptr", job), ("ptr", values), (int, chunk))

    first, stop = (f.integer("u/", f.index(member, count, more), members) for more in (0, count))
    with f.loop(stop, start=first) as chunk:
        run_if_free(chunk)
    last = f.integer("-", count, 1)
    with f.loop(count) as back:
        run_if_free(f.integer("-", last, back))


def _render_lead() -> str:
    f = Function(parameters="ptr %board, ptr %job, ptr %values, i64 %chunks")
    job, posted, inside = (f.word_at("%board", word) for word in (_JOB, _POSTED, _INSIDE))
    posting = f.zeroed_bytes(f.integer("+", "%chunks", 8 * _POSTING_WORDS))
    for word, value in enumerate(("%job", "%values")):
        f.store("ptr", value, f.word_at(posting, word))
    f.atomic("store", job, posting, "ptr")
    f.atomic("add", posted, 1)
    _work(f, posting, 0)
    f.atomic("store", job, "null", "ptr")
    with f.repeat() as go_on_if:
        go_on_if(f.integer("!=", f.atomic("load", inside), 0))
        f.call("i32", "@sched_yield")
    return f.text()


def _render_watch() -> str:
    f = Function(parameters="ptr %board, i64 %member")
    job, posted, inside, dismissed = (f.word_at("%board", word) for word in (_JOB, _POSTED, _INSIDE, _DISMISSED))
    with f.repeat() as stay_if:
        seen = f.atomic("load", posted)
        f.atomic("add", inside, 1)
        posting = f.atomic("load", job, kind="ptr")
        with f.when(f.integer("!=", posting, "null", "ptr")):
            _work(f, posting, "%member")
        f.atomic("sub", inside, 1)
        since = f.call(int, "@clock")
        with f.repeat() as watch_if:
            watch_if(f.integer("==", f.atomic("load", posted), seen))
            f.call("i32", "@sched_yield")
            stay_if(f.integer("<", f.integer("-", f.call(int, "@clock"), since), _MICROSECONDS_OF_WATCH))
            stay_if(f.integer("==", f.atomic("load", dismissed), 0))
    return f.text()


@cache
def _chunk_runner(words: int) -> int:
    """For chunks that are this many arguments of their loop."""
    f = Function(parameters="ptr %job, ptr %values, i64 %chunk")
    bounds = [(int, word) for word in f.record(f.word_at("%job", _JOB_WORDS), "%chunk", words)]
    f.call("void", f.word("%job", _LOOP, "ptr"), ("ptr", "%values"), ("ptr", f.word("%job", _STRIDES, "ptr")), *bounds)
    return jit.entry_of(f.text())


class Crew:
    def __init__(self, count: int, start: Callable[..., object]) -> None:
        """`start(function, argument)` has one of the pool's threads call that."""
        pointer, word = ctypes.c_void_p, ctypes.c_int64
        self._count, self._start, self._board = count, start, (word * _BOARD_WORDS)()
        self._lead = ctypes.CFUNCTYPE(None, pointer, pointer, pointer, word)(jit.entry_of(_render_lead()))
        self._watch = ctypes.CFUNCTYPE(None, pointer, word)(jit.entry_of(_render_watch()))
        self._away = set(range(1, count))

    def job(self, loop: object, strides: bytes, chunks: Sequence[Sequence[int]]) -> bytes:
        """The caller keeps `strides` alive."""
        addresses = [ctypes.cast(each, ctypes.c_void_p).value for each in (loop, strides)]  # type: ignore[arg-type]
        words = [_chunk_runner(len(chunks[0])), len(chunks), self._count, *addresses]
        words += [word for chunk in chunks for word in chunk]
        return struct.pack(f"{len(words)}q", *words)

    def run(self, job: bytes, values: bytes, chunks: int) -> None:
        self._board[_DISMISSED] = 0
        while self._away:
            self._start(self._serve, self._away.pop())
        self._lead(self._board, job, values, chunks)

    def dismiss(self) -> None:
        """The pool's threads are wanted for other work."""
        self._board[_DISMISSED] = 1

    def _serve(self, member: int) -> None:
        self._watch(self._board, member)
        self._away.add(member)
