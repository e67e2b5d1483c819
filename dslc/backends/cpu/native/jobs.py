"""A lop as calls of compiled kernels.

Every kernel takes three tables of 64-bit words: its addresses and numbers, its constants, and the start and stop of
each of its loops. A job is cut into chunks, which threads may take in any order.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from dslc.base.alignment import CACHE_LINE

PARAMETERS = "ptr %values, ptr %table, ptr %bounds"
SCRATCH = -1  # in place of an operand: the memory that each thread has to itself
MAX_WORK = 1e8  # nanoseconds in one call of machine code, for which Ctrl-C has to wait
JOB_FIELDS = ("chunks", "calls", "tile", "turns", "room", "records", "record_length", "only_if")
CALL_FIELDS = ("function", "table", "words", "word_count", "bounds", "bound_count", "moving", "per_row", "limited")


def table_of(words: Iterable[int]) -> array[int]:
    return array("q", words)


def start_of(table: array[int]) -> int:
    return table.buffer_info()[0]


def in_lines(size: int) -> int:
    """Rounded up to whole cache lines."""
    return -(-size // CACHE_LINE) * CACHE_LINE


class Word(NamedTuple):
    """An address or a number. A lop's operands are its inputs, its numbers, its results, then its temporaries."""

    operand: int
    offset: int = 0  # in bytes
    per_row: int = 0  # bytes by which it moves on with the first row of a tile


class Call(NamedTuple):
    function: int
    table: array[int]
    words: Sequence[Word]
    bounds: Sequence[Sequence[int]]  # for each chunk
    moving: int | None = None  # the loop that takes the rows of one tile, counted from its start in `bounds`
    per_row: int = 1  # turns of that loop
    keeps: object = None  # whatever its table points to
    limited: int | None = None  # the loop that stops where the first word of the scratch memory says


class Job:
    """For each chunk, makes all calls on one tile of its rows after another.

    Ctrl-C has to wait for machine code, so long work comes in `turns`, each with a share of every chunk's rows.
    The job is left out while the first word of the operand `only_if` is 0.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        rows: Sequence[range] = (),
        tile: int = 1 << 48,
        turns: int = 1,
        only_if: int | None = None,
    ) -> None:
        self.calls, self.rows, self.chunks, self.turns = calls, rows, len(calls[0].bounds), turns
        self._tile, self._only_if = tile, only_if
        spans = [(each.start, len(each)) for each in rows] or [(0, 1)] * self.chunks
        records = table_of(chain.from_iterable(chain.from_iterable(zip(spans, *(call.bounds for call in calls)))))  # noqa: B905
        self._tables: list[object] = [records]  # which `table` points to
        described, position, room = [], 2, 0
        for call in calls:
            self._tables += [words := table_of(chain.from_iterable(call.words))]
            count = len(call.bounds[0])
            described += [call.function, start_of(call.table), start_of(words), len(call.words), position, count]
            described += [count if call.moving is None else 2 * call.moving, call.per_row]
            described += [-1 if call.limited is None else 2 * call.limited + 1]
            position, room = position + count, max(room, len(call.words), count + 2)
        fields = (
            self.chunks,
            len(calls),
            tile,
            turns,
            room,
            start_of(records),
            position,
            -1 if only_if is None else only_if,
        )
        self.table = table_of([*fields, *described])

    def renumbered(self, places: Sequence[int]) -> Job:
        """For a lop that has each operand at another place."""

        def moved(word: Word) -> Word:
            return word if word.operand == SCRATCH else word._replace(operand=places[word.operand])

        calls = [call._replace(words=[*map(moved, call.words)]) for call in self.calls]
        return Job(calls, self.rows, self._tile, self.turns, None if self._only_if is None else places[self._only_if])


class Blocks(NamedTuple):
    """A result as it lies in memory, and the rows and columns of it that each chunk of the last job finishes."""

    rows: int
    cols: int
    of_chunks: Sequence[tuple[range, range]]


class Native(NamedTuple):
    """A compiled lop."""

    jobs: Sequence[Job]
    work: float = 0  # roughly, in nanoseconds of one core
    aliases: Mapping[int, int] = {}  # the results that lie in the memory of an input, by their positions
    temporaries: Sequence[int] = ()  # the bytes of each
    scratch: int = 0  # bytes for each thread
    blocks: Blocks | None = None


def turns_for(work: float) -> int:
    return int(work // MAX_WORK) + 1
