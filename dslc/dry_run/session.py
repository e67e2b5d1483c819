"""A session that follows sizes and records work, but runs none of it."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.dry_run.absent import AbsentStorage, NeedsData, absent_matrix, has_cells, is_in_flight
from dslc.hops.node import Work
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.runtime.tape import Tape
from dslc.values.matrix import ONE_CELL, Array, Matrix, Shape, Storage

if TYPE_CHECKING:
    from dslc.dry_run.partitioner import DryPartitioner

# Takes recorded work and the script line of each slot. Tells for each wanted result whether it ends up on the GPU.
Planner: TypeAlias = Callable[[Work, dict[int, str]], Sequence[bool]]

_TINY_CELLS = 1024


def is_small(matrix: Matrix) -> bool:
    return matrix.shape.cells <= THRESHOLDS.small_cells


class _DryTape(Tape):
    def enter(self, matrix: Matrix, storage: Storage) -> int:
        slot = super().enter(matrix, storage)
        if isinstance(storage, AbsentStorage):
            self.entries[slot] = (*self.entries[slot][:-1], storage.on_gpu)
        return slot


class DrySession(Session):
    """Only tiny matrices that follow from the script's text have cells here, as scripts keep layer sizes in them."""

    def __init__(self, config: Config, planner: Planner | None = None) -> None:
        silent = io.StringIO()
        super().__init__(config._replace(gpu=False, force_gpu=False, explain=planner is not None), silent, silent)
        self.config = config._replace(explain=planner is not None)
        self.tape = _DryTape()
        self.has_gpu = config.gpu or config.force_gpu
        self.offloads = config.force_gpu
        small = THRESHOLDS.small_cells
        self._at_once_below = min(small, config.gpu_threshold) if self.has_gpu else small
        self.small_cells = 0  # makes the base class record whatever it is given
        self.ops = 0
        self.waits = 0  # how often a real run would have stopped for a value
        self.files_written: set[object] = set()
        self.on_small_op: Callable[[Op, list[Shape], str | None], None] = lambda *_: None
        self.on_unreadable_file: Callable[[ScriptError], None] = lambda _: None
        self.on_partitioned: Callable[[str], None] = lambda _: None
        self._planner = planner
        self._draws_randomly = False

    @cached_property
    def partitioner(self) -> DryPartitioner:
        from dslc.dry_run.partitioner import DryPartitioner

        self._may_outgrow = True
        return DryPartitioner(self, lambda line: self.on_partitioned(line))

    @property
    def takes_shortcuts(self) -> bool:
        return False

    def sees_cells(self, matrix: Matrix) -> bool:
        return has_cells(matrix) and is_small(matrix)

    def outgrows(self, size: int) -> bool:
        """What is free on this machine says nothing of the run."""
        return bool(self._planner and self.config.memory) and super().outgrows(size)

    def fresh_seed(self) -> int:
        self._draws_randomly = True
        return 1

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = (), plainly: bool = False) -> Matrix:
        """A small op is not recorded, as a real run would not plan it either."""
        assert op.shape_rule is not None
        is_random, self._draws_randomly = self._draws_randomly, False
        self.ops += 1
        matrices = [operand for operand in operands if isinstance(operand, Matrix)]
        shape = op.shape_rule(*[each.shape if isinstance(each, Matrix) else ONE_CELL for each in operands], *params)
        shapes = [shape, *(matrix.shape for matrix in matrices)]
        largest = max(each.cells for each in shapes)
        is_known = largest <= _TINY_CELLS and all(map(has_cells, matrices)) and not is_random
        if not is_known and (largest >= self._at_once_below or self.offloads or any(map(is_in_flight, matrices))):
            return super().apply(op, operands, params, plainly)
        self.on_small_op(op, shapes, self.pinned)
        return self._run_at_once(op, operands, params, shape) if is_known else absent_matrix(shape)

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> NoReturn:
        for operand in operands:
            if isinstance(operand, Matrix):
                self.storage(operand)
        raise NeedsData

    def peek(self, matrix: Matrix) -> Array:
        if has_cells(matrix) and is_small(matrix):
            return super().peek(matrix)
        self.waits += 1
        if self.storage(matrix).is_partitioned:
            self.partitioner.settle()
        raise NeedsData

    def synchronize(self) -> None:
        self.waits += 1
        self.flush()
        if "partitioner" in vars(self):
            self.partitioner.settle()

    def flush(self) -> None:
        if not self.tape.entries:
            return
        places, self.tape.places = self.tape.places, {}
        work, inputs, waiting = self.tape.take()
        if waiting and self._may_outgrow and (storages := self._take_over(work, inputs, places)):
            for matrix, storage in zip(waiting, storages, strict=True):
                matrix.storage = storage
            return
        on_gpu = self._planner(work, places) if self._planner and waiting else [False] * len(waiting)
        for matrix, resident in zip(waiting, on_gpu, strict=True):
            matrix.storage = AbsentStorage(resident)
