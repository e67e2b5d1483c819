"""Repeats what a call or a turn of a loop recorded, without running its code again.

One that sees no cells and has no effect can depend only on its scalars, on the sizes and slots of its matrices, and on
the length of the tape. In a training loop, all of these are the same in every step. While it is watched, even small
ops are recorded, and whatever needs cells ends the watch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import ref

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Entry
from dslc.runtime.context import Check
from dslc.runtime.session import Session
from dslc.runtime.tape import RAND_SEEDS
from dslc.values.lists import ListValue
from dslc.values.matrix import TRACED, Matrix, Pending, Shape, Storage, constant_matrix

_MAX_KEY = 20_000  # items, which bounds the time for a long or deep list
_MAX_DEPTH = 16  # of lists in lists
_MAX_ENTRIES = 100_000  # in all memos of one function
# A miss costs one credit, and a function without any is left alone from then on.
_CREDITS, _CREDITS_PER_HIT, _CREDITS_PER_FAILURE = 400, 4, 50
_ITEMS_PER_CREDIT = 64  # of a key that was made in vain, as for a growing list of numbers
_PLAIN = (int, bool, str, type(None))


class _Unfit(Exception):
    """The call involves cells that it could look at, or a value that a memo cannot stand for."""


class _Handle(NamedTuple):
    """Stands for a matrix in a memo's results, by its position among the arguments' matrices and then the new ones."""

    position: int
    exclusive: bool


class _NewMatrix(NamedTuple):
    shape: Shape
    slot: int
    constant: float | None
    absent_zeros: bool


class _Memo(NamedTuple):
    entries: list[Entry]
    numbers: dict[int, float]  # by slot
    fresh_seeds: list[int]  # the slots of the numbers that are drawn anew each time
    entered: list[tuple[int, int]]  # the position and the slot of each argument that the call put on the tape
    matrices: list[_NewMatrix]
    results: tuple[Any, ...]
    checks: list[Check]  # that the call left, with a `_Handle` for each extreme


class Start(NamedTuple):
    """Of a call that is being watched. It holds the arguments weakly, so that they die when they otherwise would."""

    key: tuple[Any, ...]
    matrices: list[ref[Matrix]]
    inputs: int
    leaves: int
    draws: int
    history: tuple[int, ...]
    was_watched: bool


class CallMemos:
    """Of one function."""

    def __init__(self, session: Session, is_traced: bool = False) -> None:
        """A call under `grad` costs so much for each op that even one on small matrices is watched once it repeats."""
        self._session, self._is_traced = session, is_traced
        self.start_afresh()
        session.adaptive.add(self)

    def start_afresh(self) -> None:
        self.credits = _CREDITS
        self._memos: dict[tuple[Any, ...], _Memo] = {}
        self._entries, self._was_broken = 0, False
        self._sightings: Counter[int] = Counter()  # by the hash of a key

    def enter(self, *arguments: Any) -> list[Any] | Start | None:
        """A list of the results if the call was repeated. Otherwise it must run, and give the rest to `leave`."""
        session, tape = self._session, self._session.tape
        if session.meter is not None:
            return None
        items: list[Any] = [len(tape.entries), session.pinned]
        positions: dict[Matrix, int] = {}
        try:
            _describe(arguments, items, positions, 0)
        except _Unfit:
            self.credits -= 1 + len(items) // _ITEMS_PER_CREDIT
            return None
        if memo := self._memos.get(key := tuple(items)):
            self.credits = min(self.credits + _CREDITS_PER_HIT, _CREDITS)
            return self._repeat(memo, list(positions))
        self.credits -= 1
        was_watched = session.watched
        if not (was_watched or any(_is_recorded(each, session) for each in positions) or self._recurs(key)):
            self.credits -= len(items) // _ITEMS_PER_CREDIT
            return None
        session.watched, session.repeats = True, self._was_broken or (was_watched and session.repeats)
        session.effects += not was_watched  # so that a watch around this one, which has ended, stays so
        counts = len(tape.inputs), len(tape.leaves), session.draws
        return Start(key, list(map(ref, positions)), *counts, self._history(), was_watched)

    def _recurs(self, key: tuple[Any, ...]) -> bool:
        if not self._is_traced:
            return False
        self._sightings[hash(key)] += 1
        return self._sightings[hash(key)] > THRESHOLDS.small_traced_calls

    def leave(self, start: Start, *results: Any) -> None:
        session = self._session
        is_unbroken = session.watched and start.history == self._history()
        session.watched &= start.was_watched
        self._was_broken |= not is_unbroken
        if not (is_unbroken and (entries := session.tape.entries[start.key[0] :])):
            self.credits -= _CREDITS_PER_FAILURE
            return
        try:
            memo = self._memo_of(start, entries, results)
        except _Unfit:
            self.credits -= _CREDITS_PER_FAILURE
            return
        if self._entries > _MAX_ENTRIES:
            self._memos, self._entries = {}, 0
        self._memos[start.key] = memo
        self._entries += len(entries)

    def _history(self) -> tuple[int, ...]:
        """It changes with anything that a memo would not repeat."""
        session = self._session
        return session.effects, session.tape.generation, len(session.tape.origins)

    def _memo_of(self, start: Start, entries: list[Entry], results: tuple[Any, ...]) -> _Memo:
        tape = self._session.tape
        # A matrix has one plain weak reference, so the tape's is the same object as ours even if the matrix has died.
        by_leaf = {id(each): position for position, each in enumerate(start.matrices)}
        entered = [(by_leaf[id(leaf)], slot) for slot, leaf in tape.leaves[start.leaves :] if id(leaf) in by_leaf]
        numbers = dict(islice(reversed(tape.inputs.items()), len(tape.inputs) - start.inputs))
        for _, slot in entered:
            del numbers[slot]
        seeds = [slot for slot in tape.fresh_seeds if slot >= start.key[0]]
        if not all(type(each) in (int, float) for each in numbers.values()):
            raise _Unfit
        if len(seeds) != self._session.draws - start.draws:
            raise _Unfit

        positions = {matrix: position for position, each in enumerate(start.matrices) if (matrix := each())}
        checks = [check for check in self._session.unverified if check.extremes[0].slot >= start.key[0]]
        alive = [*_matrices_in(results, 0), *(each for check in checks for each in check.extremes)]
        made = sorted(dict.fromkeys(each for each in alive if each not in positions), key=attrgetter("slot"))
        positions.update((matrix, position) for position, matrix in enumerate(made, len(start.matrices)))
        matrices = list(map(_as_new, made))
        checks = [each._replace(extremes=tuple(_pattern(cell, positions) for cell in each.extremes)) for each in checks]
        patterns = tuple(_pattern(each, positions) for each in results)
        return _Memo(entries, numbers, seeds, entered, matrices, patterns, checks)

    def _repeat(self, memo: _Memo, matrices: list[Matrix]) -> list[Any]:
        tape = self._session.tape
        tape.entries += memo.entries
        tape.inputs.update(memo.numbers)
        for slot in memo.fresh_seeds:
            tape.inputs[slot] = self._session.fresh_seed() % RAND_SEEDS
        tape.fresh_seeds += memo.fresh_seeds
        for position, slot in memo.entered:
            tape.bind(matrices[position], slot)
        for shape, slot, constant, absent_zeros in memo.matrices:
            if constant is None:
                matrix = Matrix(shape, None, slot)
                tape.results.append(ref(matrix))
            else:
                matrix = constant_matrix(shape, constant)
                if slot >= 0:
                    tape.bind(matrix, slot)
            matrix.absent_zeros = absent_zeros
            matrices.append(matrix)
        for check in memo.checks:
            self._session.unverified.append(check._replace(extremes=tuple(self._filled(check.extremes, matrices))))
        return self._filled(memo.results, matrices)

    def _filled(self, patterns: Iterable[Any], matrices: list[Matrix]) -> list[Any]:
        values = []
        for each in patterns:
            kind = type(each)
            if kind is _Handle:
                matrices[each.position].exclusive = each.exclusive
                each = matrices[each.position]
            elif kind is ListValue:
                each = ListValue(self._filled(each.buffer, matrices), each.names)
            elif kind is Pending:
                each = Pending(self._filled([each.cell], matrices)[0], each.boolean, each.fetch)
            values.append(each)
        return values


def _is_recorded(matrix: Matrix, session: Session) -> bool:
    """Whether work on it would be recorded in any case."""
    storage = matrix.storage
    return (
        storage is None or storage.device is not None or session.offloads or matrix.shape.cells >= session.small_cells
    )


def _is_constant(storage: Storage) -> bool:
    return storage.constant is not None and not storage.is_sparse


def _as_new(matrix: Matrix) -> _NewMatrix:
    if matrix.storage is None and matrix.slot != TRACED:
        return _NewMatrix(matrix.shape, matrix.slot, None, matrix.absent_zeros)
    if matrix.storage is not None and _is_constant(matrix.storage):
        return _NewMatrix(matrix.shape, matrix.slot, matrix.storage.constant, matrix.absent_zeros)
    raise _Unfit


def _describe(values: Iterable[Any], items: list[Any], positions: dict[Matrix, int], depth: int) -> None:
    """Adds all that a call can learn of these values without an effect, and numbers their matrices."""
    for value in values:
        kind = type(value)
        if kind is Matrix:
            storage = value.storage
            form: object = None
            if storage is None:
                if value.slot == TRACED:
                    raise _Unfit
            elif _is_constant(storage):
                form = repr(storage.constant)
            elif not storage.is_dense:
                raise _Unfit
            elif storage.picks:
                form = storage.picks.axis, storage.device is None, "picks"
            else:
                form = (
                    (storage.host if storage.device is None else storage.device).flags.c_contiguous,
                    storage.device is None,
                )
            position = positions.setdefault(value, len(positions))
            items += (value.shape, value.slot, form, value.absent_zeros, value.exclusive, position)
        elif kind is float:
            items += (kind, value.hex())  # which tells -0.0 from 0.0
        elif kind in _PLAIN:
            items += (kind, value)
        elif kind is ListValue and depth < _MAX_DEPTH and len(items) + value.length < _MAX_KEY:
            items += (kind, value.length, None if value.names is None else tuple(value.names))
            _describe(value.entries, items, positions, depth + 1)
        elif kind is Pending:
            items += (kind, value.boolean)
            _describe([value.cell], items, positions, depth)
        else:
            raise _Unfit


def _matrices_in(values: Iterable[Any], depth: int) -> Iterable[Matrix]:
    for value in values:
        kind = type(value)
        if kind is Matrix or kind is Pending:
            yield value if kind is Matrix else value.cell
        elif kind is ListValue and depth < _MAX_DEPTH:
            yield from _matrices_in(value.entries, depth + 1)
        elif kind is not float and kind not in _PLAIN:
            raise _Unfit


def _pattern(value: Any, positions: dict[Matrix, int]) -> Any:
    """The value with a `_Handle` for each matrix."""
    if type(value) is Matrix:
        return _Handle(positions[value], value.exclusive)
    if type(value) is Pending:
        return Pending(_pattern(value.cell, positions), value.boolean, value.fetch)
    if type(value) is ListValue:
        return ListValue([_pattern(each, positions) for each in value.entries], value.names)
    return value
