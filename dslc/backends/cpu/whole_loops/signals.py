"""How a compiled loop lets other threads run, and still hears Ctrl-C.

It starts with the GIL, so a short stay costs nothing, and gives it up at its first pause. From then on it takes the
GIL back only now and then, to let Python handle its signals, since waiting for a busy thread takes milliseconds.
"""

from __future__ import annotations

import ctypes

_FUNCTIONS = (
    ctypes.pythonapi.PyEval_SaveThread,
    ctypes.pythonapi.PyEval_RestoreThread,
    ctypes.pythonapi.PyErr_CheckSignals,
)
CALLED = [ctypes.cast(function, ctypes.c_void_p).value for function in _FUNCTIONS]  # the first words of the table
_RELEASE, _ACQUIRE, _CHECK, _THREAD, _NEXT_CHECK, WORDS = range(6)
_MICROSECONDS_BETWEEN_CHECKS = 50_000

# @kernel wraps the loop, @turns. That calls @pause, which tells whether it may go on.
AROUND_TURNS = f"""
declare i64 @clock()

define internal ptr @word(ptr %words, i64 %index) alwaysinline {{
  %address = getelementptr i64, ptr %words, i64 %index
  %value = load ptr, ptr %address
  ret ptr %value
}}

define internal void @acquire(ptr %words) {{
  %thread = call ptr @word(ptr %words, i64 {_THREAD})
  %holds = icmp eq ptr %thread, null
  br i1 %holds, label %done, label %wait
wait:
  %acquire = call ptr @word(ptr %words, i64 {_ACQUIRE})
  call void %acquire(ptr %thread)
  %place = getelementptr i64, ptr %words, i64 {_THREAD}
  store ptr null, ptr %place
  br label %done
done:
  ret void
}}

define internal i1 @pause(ptr %words) noinline cold {{
  %place = getelementptr i64, ptr %words, i64 {_THREAD}
  %next = getelementptr i64, ptr %words, i64 {_NEXT_CHECK}
  %thread = load ptr, ptr %place
  %holds = icmp eq ptr %thread, null
  %due = load i64, ptr %next
  %now = call i64 @clock()
  %late = icmp sge i64 %now, %due
  %checks = or i1 %holds, %late
  br i1 %checks, label %check, label %onward
check:
  call void @acquire(ptr %words)
  %handle = call ptr @word(ptr %words, i64 {_CHECK})
  %raised = call i32 %handle()
  %calm = icmp eq i32 %raised, 0
  br i1 %calm, label %release, label %stop
release:
  %later = add i64 %now, {_MICROSECONDS_BETWEEN_CHECKS}
  store i64 %later, ptr %next
  %save = call ptr @word(ptr %words, i64 {_RELEASE})
  %saved = call ptr %save()
  store ptr %saved, ptr %place
  br label %onward
onward:
  ret i1 true
stop:
  ret i1 false
}}

define i64 @kernel(ptr %words, ptr %arena) nounwind {{
  %exit = call i64 @turns(ptr %words, ptr %arena)
  call void @acquire(ptr %words)
  ret i64 %exit
}}
"""
