"""A session that records every op and computes none."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, TypeAlias

from dslc.base.config import Config
from dslc.ops.op import Op
from dslc.runtime.session import SMALL_CELLS, Operand, Session
from dslc.runtime.tape import Tape, Work
from dslc.values.matrix import Array, Matrix, Shape, Storage

# Takes recorded work and the script line of each slot. Tells for each wanted result whether it ends up on the GPU.
Planner: TypeAlias = Callable[[Work, dict[int, str]], Sequence[bool]]


class NeedsData(Exception):
    """Raised where a real run would look at cells."""


class _AbsentCells:
    flags = SimpleNamespace(c_contiguous=True)

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsData


class _AbsentStorage(Storage):
    """It looks like a copy on the device, so builtins record their work on it and do not try it on the host."""

    __slots__ = ("on_gpu",)

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(device=_AbsentCells())
        self.on_gpu = on_gpu


def absent_matrix(shape: Shape) -> Matrix:
    return Matrix(shape, _AbsentStorage(on_gpu=False))


def is_in_flight(matrix: Matrix) -> bool:
    """Whether a real run would have to wait for its cells."""
    return matrix.storage is None or (isinstance(matrix.storage, _AbsentStorage) and matrix.storage.on_gpu)


def has_cells(matrix: Matrix) -> bool:
    return matrix.storage is not None and not isinstance(matrix.storage, _AbsentStorage)


class _DryTape(Tape):
    def enter(self, matrix: Matrix, storage: Storage) -> int:
        slot = super().enter(matrix, storage)
        if isinstance(storage, _AbsentStorage):
            self.entries[slot] = (*self.entries[slot][:-1], storage.on_gpu)
        return slot


class DrySession(Session):
    """Only small matrices that the script spells out have cells here."""

    def __init__(self, config: Config, planner: Planner | None = None) -> None:
        silent = io.StringIO()
        super().__init__(config._replace(gpu=False, force_gpu=False, explain=planner is not None), silent, silent)
        self.tape = _DryTape()
        self.has_gpu = config.gpu or config.force_gpu
        self.small_cells = 0
        self.waits = 0  # how often a real run would have stopped for a value
        self._planner = planner

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> NoReturn:
        for operand in operands:
            if isinstance(operand, Matrix):
                self.storage(operand)
        raise NeedsData

    def peek(self, matrix: Matrix) -> Array:
        if has_cells(matrix) and matrix.shape.cells <= SMALL_CELLS:
            return super().peek(matrix)
        self.waits += 1
        self.storage(matrix)
        raise NeedsData

    def synchronize(self) -> None:
        self.waits += 1
        self.flush()

    def flush(self) -> None:
        if not self.tape.entries:
            return
        places, self.tape.places = self.tape.places, {}
        work, _, waiting = self.tape.take()
        on_gpu = self._planner(work, places) if self._planner and waiting else [False] * len(waiting)
        for matrix, resident in zip(waiting, on_gpu, strict=True):
            matrix.storage = _AbsentStorage(resident)
