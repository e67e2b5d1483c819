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

from dslc.backends.cpu import jit

_MICROSECONDS_OF_WATCH = 1000  # of the process's own time, which all its threads add to
# The words of the board.
_JOB, _POSTED, _INSIDE, _DISMISSED, _BOARD_WORDS = range(5)

# A job is the function that runs a chunk, the numbers of chunks and of threads, and then what that function reads.
_WORK = """
declare i32 @sched_yield()

define internal void @try(ptr %job, ptr %claims, ptr %values, i64 %chunk) {
  %claim = getelementptr i8, ptr %claims, i64 %chunk
  %was = atomicrmw xchg ptr %claim, i8 1 monotonic
  %free = icmp eq i8 %was, 0
  br i1 %free, label %run, label %done
run:
  %function = load ptr, ptr %job
  call void %function(ptr %job, ptr %values, i64 %chunk)
  br label %done
done:
  ret void
}

; A posting is the job, the loop's addresses and numbers, and then a byte for each chunk.
define internal void @work(ptr %posting, i64 %me) {
entry:
  %job = load ptr, ptr %posting
  %second = getelementptr i64, ptr %posting, i64 1
  %values = load ptr, ptr %second
  %claims = getelementptr i64, ptr %posting, i64 2
  %counts = getelementptr i64, ptr %job, i64 1
  %count = load i64, ptr %counts
  %crews = getelementptr i64, ptr %job, i64 2
  %crew = load i64, ptr %crews
  %before = mul i64 %me, %count
  %through = add i64 %before, %count
  %first = udiv i64 %before, %crew
  %stop = udiv i64 %through, %crew
  br label %own
own:
  %mine = phi i64 [%first, %entry], [%next, %take]
  %more = icmp ult i64 %mine, %stop
  br i1 %more, label %take, label %rest
take:
  call void @try(ptr %job, ptr %claims, ptr %values, i64 %mine)
  %next = add i64 %mine, 1
  br label %own
rest:
  %left = phi i64 [%count, %own], [%last, %rest]
  %last = sub i64 %left, 1
  call void @try(ptr %job, ptr %claims, ptr %values, i64 %last)
  %any = icmp ne i64 %last, 0
  br i1 %any, label %rest, label %done
done:
  ret void
}
"""

_PLACES = "\n".join(
    f"  %{name} = getelementptr i64, ptr %board, i64 {word}"
    for name, word in {
        "job": _JOB,
        "posted": _POSTED,
        "inside": _INSIDE,
        "dismissed": _DISMISSED,
    }.items()
)

_LEAD = f"""{_WORK}
define void @kernel(ptr %board, ptr %job.words, ptr %values, i64 %count) nounwind {{
entry:
{_PLACES}
  %bytes = add i64 %count, 16
  %posting = alloca i8, i64 %bytes, align 64
  call void @llvm.memset.p0.i64(ptr %posting, i8 0, i64 %bytes, i1 false)
  store ptr %job.words, ptr %posting
  %second = getelementptr i64, ptr %posting, i64 1
  store ptr %values, ptr %second
  store atomic ptr %posting, ptr %job seq_cst, align 8
  %number = atomicrmw add ptr %posted, i64 1 seq_cst
  call void @work(ptr %posting, i64 0)
  store atomic ptr null, ptr %job seq_cst, align 8
  br label %wait
wait:
  %busy = load atomic i64, ptr %inside seq_cst, align 8
  %idle = icmp eq i64 %busy, 0
  br i1 %idle, label %done, label %yield
yield:
  %yielded = call i32 @sched_yield()
  br label %wait
done:
  ret void
}}
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
"""

_WATCH = f"""{_WORK}
declare i64 @clock()

define void @kernel(ptr %board, i64 %me) nounwind {{
entry:
{_PLACES}
  br label %enter
enter:
  %seen = load atomic i64, ptr %posted seq_cst, align 8
  %entered = atomicrmw add ptr %inside, i64 1 seq_cst
  %posting = load atomic ptr, ptr %job seq_cst, align 8
  %none = icmp eq ptr %posting, null
  br i1 %none, label %leave, label %help
help:
  call void @work(ptr %posting, i64 %me)
  br label %leave
leave:
  %gone = atomicrmw sub ptr %inside, i64 1 seq_cst
  %since = call i64 @clock()
  br label %watch
watch:
  %latest = load atomic i64, ptr %posted seq_cst, align 8
  %fresh = icmp ne i64 %latest, %seen
  br i1 %fresh, label %enter, label %wait
wait:
  %yielded = call i32 @sched_yield()
  %now = call i64 @clock()
  %spent = sub i64 %now, %since
  %early = icmp slt i64 %spent, {_MICROSECONDS_OF_WATCH}
  %order = load atomic i64, ptr %dismissed seq_cst, align 8
  %wanted = icmp eq i64 %order, 0
  %stays = and i1 %early, %wanted
  br i1 %stays, label %watch, label %done
done:
  ret void
}}
"""
_FIRST_CHUNK_WORD = 5  # after the job's own three, the loop and its strides


@cache
def _chunk_runner(words: int) -> int:
    """For chunks that are this many arguments of their loop."""
    lines = [
        "define void @kernel(ptr %job, ptr %values, i64 %chunk) nounwind {",
        f"  %chunks = getelementptr i64, ptr %job, i64 {_FIRST_CHUNK_WORD}",
        f"  %own = getelementptr [{words} x i64], ptr %chunks, i64 %chunk",
    ]
    fields = [("loop", "ptr", "%job", 3), ("strides", "ptr", "%job", 4)]
    for name, kind, table, word in [*fields, *((f"word{at}", "i64", "%own", at) for at in range(words))]:
        lines += [
            f"  %{name}.at = getelementptr i64, ptr {table}, i64 {word}",
            f"  %{name} = load {kind}, ptr %{name}.at",
        ]
    arguments = "".join(f", i64 %word{at}" for at in range(words))
    return jit.address_of(
        "\n".join([*lines, f"  call void %loop(ptr %values, ptr %strides{arguments})", "  ret void", "}"])
    )


class Crew:
    def __init__(self, count: int, start: Callable[..., object]) -> None:
        """`start(function, argument)` has one of the pool's threads call that."""
        pointer, word = ctypes.c_void_p, ctypes.c_int64
        self._count, self._start, self._board = count, start, (word * _BOARD_WORDS)()
        self._lead = jit.compile_function(_LEAD, ctypes.CFUNCTYPE(None, pointer, pointer, pointer, word))
        self._watch = jit.compile_function(_WATCH, ctypes.CFUNCTYPE(None, pointer, word))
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
