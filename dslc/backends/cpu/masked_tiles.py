"""The calls that find how many columns of a tile a mask leaves, and check that the others add nothing.

Each takes over the call of a probe (see lops/masks.py), and runs it on a few columns at a time.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cache

from dslc.backends.cpu.native.jobs import PARAMETERS, SCRATCH, Call, Word, start_of, table_of
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function, Integer


def _probing() -> tuple[Function, Callable[[Integer, Integer], str], list[str]]:
    """The function, a writer of the test whether the probe counts any cell in some columns, and the other fields."""
    f = Function(parameters=PARAMETERS)
    function, table, has_failed = f.words("%table", 3, "ptr")
    total_at, inner_at, words, columns, step = f.words("%table", 5, first=3)
    limit, flag = f.words(f.word_at("%values", words), 2, "ptr")
    total = f.zeroed_bytes(8)
    f.store("ptr", total, f.word_at("%values", total_at))

    def counts_any(start: Integer, stop: Integer) -> str:
        for position, bound in enumerate((start, stop)):
            f.store(int, bound, f.word_at(f.word_at("%bounds", inner_at), position))
        f.call("void", function, ("ptr", "%values"), ("ptr", table), ("ptr", "%bounds"))
        return f.convert(f.load(float, total), float, bool)

    return f, counts_any, [has_failed, limit, flag, columns, step]


@cache
def _limiting() -> int:
    """The last column before the limit is hidden too, and stands for the rest."""
    f, counts_any, (has_failed, limit, _, columns, step) = _probing()
    f.store(int, columns, limit)
    with f.repeat() as go_on_if:
        stop = f.load(int, limit)
        lower = f.integer("*", f.integer("u/", f.integer("-", stop, 1), step), step)
        go_on_if(f.all_of(f.integer(">", lower, 0), f.integer("==", f.load(int, has_failed), 0)))
        end = f.select(f.integer("==", stop, columns), int, stop, f.integer("-", stop, 1))
        go_on_if(f.negation(counts_any(f.integer("-", lower, 1), end)))
        f.store(int, lower, limit)
    return jit.entry_of(f.text())


@cache
def _checking() -> int:
    f, counts_any, (has_failed, limit, flag, columns, _) = _probing()
    stop = f.load(int, limit)
    with f.when(f.integer("<", stop, columns)), f.when(counts_any(f.integer("-", stop, 1), stop)):
        for place in (flag, has_failed):
            f.store(int, 1, place)
    return jit.entry_of(f.text())


class Probes:
    """The limit is the first word of a thread's scratch memory, and a multiple of `step` unless it is all columns.

    A failed check sets the operand `flag`. No later run then leaves anything out, as it would probably fail again.
    """

    def __init__(self, columns: int, step: int, flag: int) -> None:
        self._sizes, self._words = (columns, step), [Word(SCRATCH), Word(flag)]
        self._has_failed: array[int] = table_of([0])

    def _around(self, function: int, probe: Call, loads: int) -> Call:
        inner_at = len(probe.bounds[0]) - 3
        addresses = probe.function, start_of(probe.table), start_of(self._has_failed)
        table = table_of([*addresses, loads, inner_at, len(probe.words), *self._sizes])
        return probe._replace(
            function=function, table=table, words=[*probe.words, *self._words], keeps=(probe, self._has_failed)
        )

    def limiting(self, probe: Call, loads: int) -> Call:
        return self._around(_limiting(), probe, loads)

    def checking(self, probe: Call, loads: int) -> Call:
        return self._around(_checking(), probe, loads)
