"""Decides when a loop runs as native code. Work is counted, never timed, so that a seeded run repeats exactly.

The unit of work is about what the interpreter needs for one statement on scalars.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any

from dslc import ir
from dslc.base.thresholds import THRESHOLDS
from dslc.compile.linker import Linker, LocalName, LoopCompiler, Taken
from dslc.compile.pauses import place_of_loop
from dslc.compile.support import NO_VALUE
from dslc.hot_loops.site import LoopSite
from dslc.ir.units import Routine
from dslc.values.matrix import Matrix

if TYPE_CHECKING:
    from dslc.hot_loops.native import NativeLoop

_ENTRY_WORK = 300  # going into native code and out again
_MAX_TURN_WORK = 6_000  # a vast turn spends its time in inner loops, which ask for their outer loop themselves
_MAX_LOSS = 600_000  # work that entries may cost beyond what they save
_MAX_ENTRY_LOSS = _MAX_LOSS // 8  # so that a few copies of a vast matrix do not decide
_MAX_VERSIONS = 4
_MAX_WAIT = 1024  # turns
_MAX_DEPTH = 16  # of recursion through a native loop, which takes more of Python's stack than a plain call
_MAX_BOUND = 2**60  # symbols.MODEST, without loading the compiler
_NEVER = 2**29  # Python counts fastest below 2^30


class HotLoop(LoopSite):
    """Generated code counts down a global at the start of each turn, and calls `take_over` once it is below zero."""

    def __init__(
        self, linker: Linker, routine: Routine, loop: ir.For | ir.While, local: LocalName, outer: LoopCompiler | None
    ) -> None:
        super().__init__(linker, routine, loop)
        self._locals = list(map(local, self._names))
        self._outer = outer
        self._depth = 0  # of recursion
        self.countdown = f"countdown{len(linker.namespace)}"
        self.start_afresh()
        linker.session.adaptive.add(self)

    def start_afresh(self) -> None:
        self._versions: list[NativeLoop] = []
        self._may_compile = True
        self._turns = 0  # that the countdown started from
        self._work = 0  # interpreted since the last compilation
        self._gain = 0  # the native work, less the cost of the entries
        self._earned_lines = THRESHOLDS.quick_loop_lines  # the longest code that it need not wait for
        self._wait = 1  # turns, until versions that did not fit are tried again
        self._count_down(min(THRESHOLDS.hot_loop_work, 16))  # many loops end before their work need be estimated

    @cached_property
    def _turn_work(self) -> int:
        """What a turn adds to the loop's heat."""
        return min(self._whole_turn_work, _MAX_TURN_WORK) * self.linker.session.haste

    def _count_down(self, turns: int) -> None:
        self._turns = self.linker.namespace[self.countdown] = turns

    def is_due(self) -> bool:
        """Whether the loop has done enough work for `take_over`. If it has not, the countdown starts again."""
        if self._versions:
            return True
        if not self._may_compile:
            self._count_down(_NEVER)
            return False
        work = self._work_so_far()
        if work < THRESHOLDS.hot_loop_work:
            self._work = work
            self._count_down((THRESHOLDS.hot_loop_work - work) // self._turn_work)
        return work >= THRESHOLDS.hot_loop_work

    def _work_so_far(self) -> int:
        return self._work + (self._turns + 1) * self._turn_work

    def take_over(self, variables: dict[str, Any], turns: Any = None, cursor: Any = None) -> Taken:
        """Run turns natively, if that pays. Gives whether the loop has ended, then the values of `outputs`."""
        values = [variables.get(local, NO_VALUE) for local in self._locals]
        variables.clear()  # Python holds on to this copy of the frame's variables, which would keep matrices alive
        if not self.is_due():
            return None
        self._work = self._work_so_far()
        if self.linker.session.offloads or self._depth >= _MAX_DEPTH or not _is_plain(turns):
            self._count_down(_MAX_WAIT)
        elif not self._versions and self._is_amid_large_work(values):
            self._count_down(min(self._wait, _MAX_WAIT))
            self._wait *= 2
        elif version := self._version_for(values, length_hint(cursor)):
            left = turns and turns[-length_hint(cursor) - 1 :]  # the cursor has already given the present turn
            self._depth += 1
            try:
                ended = self._run(version, values, left, cursor)
            finally:
                self._depth -= 1
            return [ended, *(values[position] for position, _ in self.outputs)]
        return None

    def _is_amid_large_work(self, values: list[Any]) -> bool:
        """Whether its last turn left work on the tape, as a loop over layers does. A flush would cut the step."""
        carried = (values[position] for position, _ in self.outputs)
        return not self.linker.session.watched and any(
            type(each) is Matrix and each.storage is None for each in carried
        )

    def _run(self, version: NativeLoop | None, values: list[Any], turns: range | None, cursor: Iterator[int]) -> bool:
        left, progress = turns, self.linker.session.progress
        while version is not None:
            if progress and left:
                progress.follow(cursor, partial(version.turns_left, left))
            work, ended, left = version.run(values, left)
            if self._may_compile and not self._versions:  # it has been started afresh in that turn
                if ended:
                    return True
                self.linker.namespace[self.countdown] -= 1  # for the next, which is past its count
                break
            self._account(work, version.copied_cells)
            if ended:
                return True
            version = self._version_for(values, length_hint(left))
        if turns and left and isinstance(self.loop, ir.For):
            # The interpreter goes on with the first turn that is left.
            values[self._names.index(self.loop.variable)] = next(islice(cursor, len(turns) - len(left) - 1, None))
        return False

    def _account(self, work: int, copied_cells: int = 0) -> None:
        """Give up on code that is left so soon, or fits so seldom, that interpreting would be faster.

        So too if copies dwarf its work: it copies a shared matrix that it might write to, whereas the interpreter
        waits for the write.
        """
        if meter := self.linker.session.meter:
            meter.count_native_work(work)
        cost = _ENTRY_WORK + copied_cells // THRESHOLDS.copied_cells_per_work
        self._gain = min(self._gain + max(work - cost, -_MAX_ENTRY_LOSS), _MAX_LOSS)
        if self._gain < -_MAX_LOSS:
            self._versions, self._may_compile = [], False

    def _version_for(self, values: list[Any], turns_left: int) -> NativeLoop | None:
        from dslc.hot_loops.boundary import inputs_from

        version = None
        if (inputs := inputs_from(self.linker.session, values[: len(self._names)])) is not None:
            values[:] = inputs
            version = next((each for each in self._versions if each.accepts(values)), None)
            if version is None and self._may_compile and self._work >= THRESHOLDS.hot_loop_work:
                version = self._compile(values, turns_left)
        if version is None:
            self._account(0)
            self._count_down(self._wait - 1)
            self._wait = min(2 * self._wait, _MAX_WAIT)
        else:
            self._count_down(-1)
            self._wait = 1
        return version

    def _compile(self, values: list[Any], turns_left: int) -> NativeLoop | None:
        from dslc.hot_loops.boundary import Entry
        from dslc.hot_loops.native import NativeLoop
        from dslc.hot_loops.specialiser import specialise

        # If the first version does not fit, its sizes may be what changes.
        may_fix_sizes = (False, True) if self._versions else (True,)
        entries = [Entry(self._names, values, self._changing, each, self.growing) for each in may_fix_sizes]
        written = next(filter(None, (specialise(self, entry) for entry in entries)), None)
        if written and self._puts_off(written.length, turns_left):
            return None
        version, self._work = None, 0
        if written:
            self._versions.append(version := NativeLoop(self, written))
            self._announce(written.length)
        may_fill_up = any(name in self.routine.written and _is_sparse(values[at]) for at, name in self.outputs)
        self._may_compile = (version is not None or may_fill_up) and len(self._versions) < _MAX_VERSIONS
        return version

    def _puts_off(self, lines: int, turns_left: int) -> bool:
        """Long code takes much longer to compile, so it needs more work: still to come, or else done first."""
        turns = int(THRESHOLDS.hot_loop_work * (lines / THRESHOLDS.quick_loop_lines) ** 2) // self._whole_turn_work
        if lines <= self._earned_lines or turns_left >= turns:
            return False
        self._earned_lines = lines
        self._work -= turns * self._turn_work // self.linker.session.haste - THRESHOLDS.hot_loop_work
        return self._work < THRESHOLDS.hot_loop_work

    def inner_loop_compiled(self, lines: int) -> None:
        if self._may_compile and not self._versions:
            # All that compiling this one can still save is the entries, so the more code there is, the longer it waits.
            self._work = THRESHOLDS.hot_loop_work
            self._count_down(lines // 2)

    def _announce(self, lines: int) -> None:
        """To the loop around this one, and to the user."""
        if self._outer:
            self._outer.inner_loop_compiled(lines)
        if self.linker.session.config.explain:
            self.linker.session.note(f"{place_of_loop(self.routine, self.loop)}: this loop is compiled whole")


def _is_plain(turns: Any) -> bool:
    """Whether native code can count these turns. A while loop has none."""
    if type(turns) is not range:
        return turns is None
    return max(abs(turns.start), abs(turns.stop), abs(turns.step)) < _MAX_BOUND


def _is_sparse(value: Any) -> bool:
    return type(value) is Matrix and value.storage is not None and value.storage.is_sparse
