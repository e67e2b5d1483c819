"""Writes a lop's jobs as lists of calls on views, for kernels whose tasks differ from each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from dslc.backends.cpu.native.jobs import (
    PARAMETERS,
    SCRATCH,
    Call,
    Job,
    Native,
    Word,
    in_lines,
    start_of,
    table_of,
    turns_for,
)
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import cell_of
from dslc.base.alignment import CACHE_LINE
from dslc.values.matrix import Array

_Item = TypeVar("_Item")
_CONSTANT = SCRATCH - 1  # in place of an operand
_MAX_WORDS = 64  # of one call
_MAX_CHUNKS = 64


@cache
def _following() -> int:
    """Its values are the scratch memory and the operands. Its table points to where each step starts, and to the calls.

    A call is a function, its table, where its bounds start among its words, and how many words follow.
    """
    f = Function(parameters=PARAMETERS)
    (starts, program), (first, stop) = f.words("%table", 2, "ptr"), f.words("%bounds", 2)
    values, position = f.let(f"alloca i64, i64 {_MAX_WORDS}"), f.slot(int)
    f.put(position, f.word(starts, first))
    with f.repeat() as go_on_if:
        go_on_if(f.integer("<", f.get(position), f.word(starts, stop)))
        call = f.word_at(program, f.get(position))
        (function, table), (bounds, count) = f.words(call, 2, "ptr"), f.words(call, 2, first=2)
        with f.loop(count) as number:
            operand, offset = f.record(f.word_at(call, 4), number, 2)
            base = f.word("%values", f.greatest(f.integer("-", operand, SCRATCH), 0))
            base = f.select(f.integer("==", operand, _CONSTANT), int, 0, base)
            f.store(int, f.integer("+", base, offset), f.word_at(values, number))
        f.call("void", function, ("ptr", values), ("ptr", table), ("ptr", f.word_at(values, bounds)))
        f.put(position, f.index(count, 2, f.integer("+", f.get(position), 4)))
    return jit.entry_of(f.text(), optimise=True)


class Tasks:
    """The tasks of one job run side by side, and the next job starts when all have ended."""

    def __init__(self, host: Resources, operands: int, work: float) -> None:
        """`operands` counts the lop's inputs and results. `work` is in nanoseconds, roughly."""
        self.dtype, self.threads, self.lanes = host.dtype, host.threads.count, jit.vector_lanes(host.dtype)
        self._operands, self._work = operands, work
        self._temporaries: list[int] = []
        self._jobs: list[Job] = []
        self._constants: list[object] = []  # which the programs point to
        self._scratch = self._most_scratch = 0
        self._start_job()

    def _start_job(self) -> None:
        self._program: list[int] = []
        self._steps: list[int] = []  # where each starts in the program
        self._tasks: list[int] = []  # the first step of each
        self._reserved = 0  # bytes of scratch memory

    def temporary(self, *shape: int) -> View:
        self._temporaries.append(math.prod(shape) * self.dtype.itemsize)
        return View(self._operands + len(self._temporaries) - 1, shape)

    def scratch(self, *shape: int) -> View:
        """It lasts until the task ends or pauses."""
        view = View(SCRATCH, shape, offset=self._scratch // self.dtype.itemsize)
        self._scratch += in_lines(view.size * self.dtype.itemsize)
        self._most_scratch = max(self._most_scratch, self._scratch)
        return view

    def scratch_for_each(self, *shape: int) -> View:
        """Every task of this job has it."""
        self._scratch = self._reserved
        view = self.scratch(*shape)
        self._reserved = self._scratch
        return view

    def constant(self, cells: Array) -> View:
        self._constants.append(cells)
        return View(_CONSTANT, cells.shape, offset=jit.address_of(cells) // cells.itemsize)

    @contextmanager
    def brief_scratch(self, size: int) -> Iterator[int]:
        """Gives the offset of so many bytes."""
        offset = self._scratch
        self.scratch(-(-size // self.dtype.itemsize))
        yield offset
        self._scratch = offset

    def in_odd_lines(self, cells: int) -> int:
        """Runs that lie this many cells apart keep out of each other's way in the caches."""
        per_line = CACHE_LINE // self.dtype.itemsize
        return (-(-cells // per_line) | 1) * per_line

    def each(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """What is written for an item is one task."""
        for item in items:
            self._tasks.append(len(self._steps))
            self.pause()
            yield item

    def pause(self) -> None:
        """Ctrl-C may end the task here, or another thread go on with it."""
        self._steps.append(len(self._program))
        self._scratch = self._reserved

    def word(self, view: View) -> Word:
        return Word(view.operand, view.offset * self.dtype.itemsize)

    def run(self, render: Callable[..., str], options: Sequence[Any], *arguments: View | Array | int) -> None:
        """Calls `render(cell, *options)`, a function of one table of words. An array is a table of constants."""
        words: list[int] = []
        for each in arguments:
            if isinstance(each, View):
                words += each.operand, each.offset * self.dtype.itemsize
            elif isinstance(each, int):
                words += _CONSTANT, each
            else:
                words += _CONSTANT, jit.address_of(each)
                self._constants.append(each)
        self._program += jit.compiled(render, cell_of(self.dtype.name), *options), 0, 0, len(arguments), *words

    def call(self, call: Call) -> None:
        """Of one chunk."""
        (bounds,) = call.bounds
        self._constants += call.table, call.keeps
        self._program += call.function, start_of(call.table), len(call.words), len(call.words) + len(bounds)
        self._program += [number for word in call.words for number in word[:2]]
        self._program += [number for bound in bounds for number in (_CONSTANT, bound)]

    def wait(self, only_if: View | None = None) -> None:
        """Ends the job. It is left out while the first word of `only_if` is 0."""
        if not self._tasks:
            return
        tables = table_of([*self._steps, len(self._program)]), table_of(self._program)
        edges = [*self._tasks, len(self._steps)]
        chunks = [range(edges[part.start], edges[part.stop]) for part in pieces(len(self._tasks), _MAX_CHUNKS)]
        words = [*map(Word, range(SCRATCH, self._operands + len(self._temporaries)))]
        bounds = [(chunk.start, chunk.stop) for chunk in chunks]
        call = Call(
            _following(), table_of(map(start_of, tables)), words, bounds, moving=0, keeps=(tables, self._constants)
        )
        turns = min(turns_for(self._work / self.threads), max(map(len, chunks)))
        self._jobs.append(Job([call], chunks, turns=turns, only_if=None if only_if is None else only_if.operand))
        self._start_job()

    def native(self) -> Native:
        self.wait()
        return Native(self._jobs, self._work, temporaries=self._temporaries, scratch=self._most_scratch)
