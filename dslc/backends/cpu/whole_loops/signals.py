"""How a compiled loop lets other threads run, and still hears Ctrl-C.

It starts with the GIL, so a short stay costs nothing, and gives it up at its first pause. From then on it takes the
GIL back only now and then, to let Python handle its signals, since waiting for a busy thread takes milliseconds.
"""

from __future__ import annotations

import ctypes

from dslc.backends.llvm.function import Function

_FUNCTIONS = (
    ctypes.pythonapi.PyEval_SaveThread,
    ctypes.pythonapi.PyEval_RestoreThread,
    ctypes.pythonapi.PyObject_CallNoArgs,
)
_CHECK_SIGNALS = ctypes.pythonapi.PyErr_CheckSignals
CALLED = [*(ctypes.cast(each, ctypes.c_void_p).value or 0 for each in _FUNCTIONS), id(_CHECK_SIGNALS)]  # first words
# CHECK is the Python object that a pause calls. If that raises, the loop ends.
_RELEASE, _ACQUIRE, _CALL, CHECK, _THREAD, NEXT_CHECK, WORDS = range(7)
_MICROSECONDS_BETWEEN_CHECKS = 50_000


def _acquire(f: Function) -> None:
    thread = f.word("%words", _THREAD, "ptr")
    with f.when(f.integer("!=", thread, "null", "ptr")):
        f.call("void", f.word("%words", _ACQUIRE, "ptr"), ("ptr", thread))
        f.store("ptr", "null", f.word_at("%words", _THREAD))


def _pause() -> Function:
    f = Function(result="i1", name="pause", attributes="noinline cold")
    holds, now = f.integer("==", f.word("%words", _THREAD, "ptr"), "null", "ptr"), f.call(int, "@clock")
    with f.when(f.integer("|", holds, f.integer(">=", now, f.word("%words", NEXT_CHECK)), bool)):
        _acquire(f)
        result = f.call("ptr", f.word("%words", _CALL, "ptr"), ("ptr", f.word("%words", CHECK, "ptr")))
        with f.unless(f.integer("!=", result, "null", "ptr")):
            f.give("false")
        f.store(int, f.integer("+", now, _MICROSECONDS_BETWEEN_CHECKS), f.word_at("%words", NEXT_CHECK))
        f.store("ptr", f.call("ptr", f.word("%words", _RELEASE, "ptr")), f.word_at("%words", _THREAD))
    f.give("true")
    return f


def pause(turns: Function) -> str:
    """Tells whether the loop may go on."""
    return turns.call(bool, "@pause", ("ptr", "%words"))


def module_around(turns: Function) -> str:
    """Its kernel calls the loop, @turns, and returns with the GIL."""
    f = Function(parameters="ptr %words, ptr %arena", result="i64")
    exit_number = f.call(int, "@turns", ("ptr", "%words"), ("ptr", "%arena"))
    _acquire(f)
    f.give(exit_number)
    return f.text(turns, _pause())
