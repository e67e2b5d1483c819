"""Works through jobs on threads that stay in machine code.

Waking a thread and passing it the GIL takes longer than many jobs do. So after a job the pool's threads keep watching
a board for a moment. Each starts on its own share of the chunks, which the last job has left in its cache, and then
takes what the others have not reached. Nobody waits for a thread that has not begun, as on a busy machine.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from dslc.backends.cpu.native.jobs import CALL_FIELDS, JOB_FIELDS
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function

STEP_WORDS = 3  # a job, where its operands are listed, and how many. Each is a word of the frame, and an offset
_MICROSECONDS_OF_WATCH = 8000  # longer than the script's own work between two plans mostly takes
# Reads of the board before a thread offers its core to another. The leader holds on, as all depends on it.
_LOOKS, _LOOKS_OF_LEADER = 2_000, 1_000_000
_JOB, _POSTED, _INSIDE, _LEADING, _DISMISSED = range(
    0, 40, 8
)  # the words of the board, each in a cache line of its own
_POSTING = ("job", "operands", "turn", "scratch", "scratch_size", "members")  # then comes a byte for each chunk


def _fields(f: Function, table: str, names: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(names, f.words(table, len(names)), strict=True))


def _pointer(f: Function, word: str) -> str:
    return f.convert(word, int, "ptr")


def _chunk() -> Function:
    f = Function(parameters="ptr %job, ptr %operands, i64 %chunk, i64 %turn, i64 %scratch", name="chunk")
    job = _fields(f, "%job", JOB_FIELDS)
    values, bounds = (f.let(f"alloca i64, i64 {job['room']}") for _ in range(2))
    record = f.word_at(_pointer(f, job["records"]), f.integer("*", "%chunk", job["record_length"]))
    first_row, rows = f.words(record, 2)
    start, stop = (f.integer("u/", f.index("%turn", rows, more), job["turns"]) for more in (0, rows))
    with f.loop(f.runs(f.integer("-", stop, start), job["tile"])) as tile, f.loop(job["calls"]) as number:
        done = f.index(tile, job["tile"], start)
        call = _fields(f, f.word_at(f.word_at("%job", len(JOB_FIELDS)), number, len(CALL_FIELDS)), CALL_FIELDS)
        with f.loop(call["word_count"]) as position:
            operand, offset, per_row = f.record(_pointer(f, call["words"]), position, 3)
            is_scratch = f.integer("<", operand, 0)
            base = f.select(is_scratch, int, "%scratch", f.word("%operands", f.select(is_scratch, int, 0, operand)))
            moved = f.index(per_row, f.integer("+", first_row, done), f.integer("+", base, offset))
            f.store(int, moved, f.word_at(values, position))
        with f.loop(call["bound_count"]) as position:
            f.store(int, f.word(f.word_at(record, call["bounds"]), position), f.word_at(bounds, position))
        moving = f.word_at(bounds, call["moving"])
        low = f.index(done, call["per_row"], f.load(int, moving))
        f.store(int, low, moving)
        f.store(
            int, f.index(f.least(job["tile"], f.integer("-", stop, done)), call["per_row"], low), f.word_at(moving, 1)
        )
        with f.when(f.integer(">=", call["limited"], 0)):
            f.store(int, f.word(_pointer(f, "%scratch"), 0), f.word_at(bounds, call["limited"]))
        tables = values, _pointer(f, call["table"]), bounds
        f.call("void", _pointer(f, call["function"]), *[("ptr", each) for each in tables])
    return f


def _work() -> Function:
    f = Function(parameters="ptr %posting, i64 %member", name="work")
    posting, claims = _fields(f, "%posting", _POSTING), f.word_at("%posting", len(_POSTING))
    job, operands = _pointer(f, posting["job"]), _pointer(f, posting["operands"])
    count, scratch = f.word(job, 0), f.index("%member", posting["scratch_size"], posting["scratch"])

    def run_if_free(chunk: str) -> None:
        taken = f.atomic("xchg", f.at(claims, chunk, kind="i8"), 1, "i8", "monotonic")
        with f.when(f.integer("==", taken, 0, "i8")):
            f.call(
                "void", "@chunk", ("ptr", job), ("ptr", operands), (int, chunk), (int, posting["turn"]), (int, scratch)
            )

    first, stop = (f.integer("u/", f.index("%member", count, more), posting["members"]) for more in (0, count))
    with f.loop(stop, start=first) as chunk:
        run_if_free(chunk)
    last = f.integer("-", count, 1)
    with f.loop(count) as back:
        run_if_free(f.integer("-", last, back))
    return f


def _wait_while(f: Function, holds: Callable[[], str], looks: int, after_yielding: Callable[[], None]) -> None:
    with f.repeat() as go_on_if:
        with f.loop(looks):
            go_on_if(holds())
        f.call("i32", "@sched_yield")
        after_yielding()


def _step() -> Function:
    f = Function(parameters="ptr %board, ptr %step, ptr %frame, i64 %turn, i64 %members", name="step")
    job, listed, count = f.words("%step", STEP_WORDS)
    chunks = f.word(_pointer(f, job), 0)
    operands = f.let(f"alloca i64, i64 {f.integer('+', count, 1)}")
    posting = f.zeroed_bytes(f.integer("+", chunks, 8 * len(_POSTING)))
    with f.loop(count) as position:
        word, offset = f.record(_pointer(f, listed), position, 2)
        f.store(int, f.integer("+", f.word("%frame", word), offset), f.word_at(operands, position))
    only_if = f.word(_pointer(f, job), JOB_FIELDS.index("only_if"))
    with f.when(f.integer(">=", only_if, 0)), f.unless(f.integer("!=", f.word(f.word(operands, only_if, "ptr"), 0), 0)):
        f.do("ret void")
    for field, value in enumerate((job, f.convert(operands, "ptr", int), "%turn", *f.words("%frame", 2), "%members")):
        f.store(int, value, f.word_at(posting, field))
    is_shared = f.all_of(f.integer(">", chunks, 1), f.integer(">", "%members", 1))
    posted_job, posted, inside = (f.word_at("%board", word) for word in (_JOB, _POSTED, _INSIDE))
    with f.when(is_shared):
        f.atomic("store", posted_job, posting, "ptr")
        f.atomic("add", posted, 1)
    f.call("void", "@work", ("ptr", posting), (int, 0))
    with f.when(is_shared):
        f.atomic("store", posted_job, "null", "ptr")
        _wait_while(f, lambda: f.integer("!=", f.atomic("load", inside), 0), _LOOKS_OF_LEADER, lambda: None)
    return f


def _render_lead() -> str:
    f = Function(parameters="ptr %board, ptr %steps, i64 %count, ptr %frame, i64 %turn, i64 %members")
    f.atomic("store", f.word_at("%board", _LEADING), 1)
    with f.loop("%count") as number:
        step = f.word_at("%steps", number, STEP_WORDS)
        f.call("void", "@step", ("ptr", "%board"), ("ptr", step), ("ptr", "%frame"), (int, "%turn"), (int, "%members"))
    f.atomic("store", f.word_at("%board", _LEADING), 0)
    return f.text(_chunk(), _work(), _step())


def _render_watch(count: int) -> str:
    """Its clock is the time of the process, to which all `count` threads add."""
    f = Function(parameters="ptr %board, i64 %member")
    job, posted, inside, dismissed = (f.word_at("%board", word) for word in (_JOB, _POSTED, _INSIDE, _DISMISSED))
    with f.repeat() as stay_if:
        seen = f.atomic("load", posted)
        f.atomic("add", inside, 1)
        posting = f.atomic("load", job, kind="ptr")
        with f.when(f.integer("!=", posting, "null", "ptr")):
            f.call("void", "@work", ("ptr", posting), (int, "%member"))
        f.atomic("sub", inside, 1)
        since = f.slot(int)
        f.put(since, 0)

        def leave_if_idle() -> None:
            now = f.call(int, "@clock")
            is_wanted = f.integer("!=", f.atomic("load", f.word_at("%board", _LEADING)), 0)
            f.put(
                since,
                f.select(f.integer("|", is_wanted, f.integer("==", f.get(since), 0), bool), int, now, f.get(since)),
            )
            stay_if(f.integer("<", f.integer("-", now, f.get(since)), _MICROSECONDS_OF_WATCH * count))
            stay_if(f.integer("==", f.atomic("load", dismissed), 0))

        _wait_while(f, lambda: f.integer("==", f.atomic("load", posted), seen), _LOOKS, leave_if_idle)
    return f.text(_chunk(), _work())


class Crew:
    def __init__(self, count: int, start: Callable[..., object]) -> None:
        """`start(function, argument)` has one of the pool's threads call that."""
        pointer, word = ctypes.c_void_p, ctypes.c_int64
        self._count, self._start, self._board = count, start, (word * (_DISMISSED + 8))()
        self._lead = ctypes.CFUNCTYPE(None, pointer, pointer, word, pointer, word, word)(jit.entry_of(_render_lead()))
        self._watch = count > 1 and ctypes.CFUNCTYPE(None, pointer, word)(jit.entry_of(_render_watch(count)))
        self._away = set(range(1, count))

    def gather(self) -> None:
        """Wakes those who have stopped watching."""
        self._board[_DISMISSED] = 0
        while self._away:
            self._start(self._serve, self._away.pop())

    def run(self, steps: int, count: int, frame: bytes, turn: int) -> None:
        """The frame starts with the address of the scratch memory, and its size for each thread."""
        self._lead(self._board, steps, count, frame, turn, self._count)

    def dismiss(self) -> None:
        """The pool's threads are wanted for other work."""
        self._board[_DISMISSED] = 1

    def _serve(self, member: int) -> None:
        assert self._watch
        self._watch(self._board, member)
        self._away.add(member)
