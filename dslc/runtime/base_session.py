"""What every session does: it records dense matrix work and has it run. Every matrix operation passes through here."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TextIO, TypeAlias
from weakref import ref

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.interrupts import interruptibly
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Form, Work, graph_of, in_order, matrix_input
from dslc.ops import gather
from dslc.ops.op import CPU, Op
from dslc.runtime.context import Context
from dslc.runtime.origins import LateError
from dslc.runtime.tape import Tape
from dslc.values.matrix import ONE_CELL, TRACED, Array, Matrix, Pending, Shape, Storage
from dslc.values.sparsity import made_sparse

Operand: TypeAlias = Matrix | float

_NUMBER_ENTRY = (Form.NUMBER,)
_CHECKED_LATER = (gather.take, gather.put, gather.add_rows)  # their indices may be judged only after the flush


class BaseSession(Context):
    """The code for sparse and partitioned matrices is written against this class, and the subclasses lead to it."""

    def __init__(self, config: Config, output: TextIO | None = None, notes: TextIO | None = None) -> None:
        super().__init__(config, output, notes)
        self.tape = Tape()
        self.traces = 0  # calls of `grad` that are recording
        self.effects = 0  # counts what a call memo would not repeat, such as learning something of the cells
        self.watched = False  # a memo is being made, so ops are recorded that would have run at once
        self.repeats = False  # of a call whose last watch was broken
        self.pinned: str | None = None  # the device that the script asks for
        self._may_outgrow = False  # whether any op so far has had a result that is too large to store
        self._evaluated_cells = 0
        self._shape_memos: dict[tuple[Any, ...], tuple[Shape, bool]] = {}
        self.has_gpu = (config.gpu or config.force_gpu) and not config.eager and self.engine.open_gpu()
        if config.bfloat16 and not (self.has_gpu and self.engine.start_rounding()):
            self.note("dslc: note: this run is in float32, as bfloat16 needs --gpu and compute capability 8.0 or more")
        self.offloads = self.has_gpu and config.force_gpu  # whether even small ops go to the device
        small = min(THRESHOLDS.small_cells, config.gpu_threshold) if self.has_gpu else THRESHOLDS.small_cells
        self.small_cells = math.inf if config.eager else small

    @property
    def observed(self) -> bool:
        """Whether something must see each op, in this process and in the script's order."""
        return self.traces > 0

    @property
    def takes_shortcuts(self) -> bool:
        """Whether a matrix may be kept as an index vector, or as a few rows."""
        return not self.config.eager

    def sees_cells(self, matrix: Matrix) -> bool:
        """Whether `peek` will give them, which it does in any real run."""
        return True

    def outgrows(self, size: int) -> bool:
        """Whether a matrix of this many bytes is partitioned."""
        return False

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = (), plainly: bool = False) -> Matrix:
        """Check the shapes now. Then run the op, if it is small and its operands are at hand, or else record it.

        `plainly` says that absent cells have been seen to.
        """
        if self.meter is not None and not plainly:
            self.meter.count_op(op, operands, params)
        signature: list[Any] = [op, params]
        at_hand, aside = True, False
        for operand in operands:
            if type(operand) is Matrix:
                signature.append(operand.shape)
                storage = operand.storage
                if operand.absent_zeros and not plainly:
                    aside = True
                elif storage is None:
                    at_hand, aside = False, aside or operand.slot == TRACED
                elif storage.host is None and (storage.constant is None or storage.is_sparse):
                    at_hand, aside = False, aside or not storage.is_dense
            else:
                signature.append(ONE_CELL)
        if aside:
            return self._aside(op, operands, params, plainly)
        key = tuple(signature)
        shape, small = self._shape_memos.get(key) or self._infer(key)

        if at_hand and small and not (self.offloads or self.watched):
            return self._run_at_once(op, operands, params, shape)

        tape = self.tape
        entries = tape.entries
        if len(entries) > THRESHOLDS.max_tape:
            self.flush()
            return BaseSession.apply(self, op, operands, params, plainly)  # an operand may be partitioned now
        if self.pinned and not entries:
            entries.append((Form.PIN, self.pinned))
        entry: list[Any] = [op, params]
        for operand in operands:
            if type(operand) is Matrix:
                entry.append(operand.slot if operand.slot >= 0 else tape.enter(operand, operand.storage))  # type: ignore[arg-type]
            else:
                entry.append(slot := len(entries))
                tape.inputs[slot] = operand
                entries.append(_NUMBER_ENTRY)
        result = Matrix(shape, None, len(entries))
        entries.append(tuple(entry))
        tape.results.append(ref(result))
        if self.config.explain:
            tape.places[result.slot] = self.current_place()
        return result

    def apply_plainly(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Matrix:
        return BaseSession.apply(self, op, operands, params, True)

    def _infer(self, key: tuple[Any, ...]) -> tuple[Shape, bool]:
        op, params, *shapes = key
        shape = op.shape_rule(*shapes, *params)
        small = all(each.cells < self.small_cells for each in (shape, *shapes))
        if not (small or self._may_outgrow):
            self._may_outgrow = self.outgrows(shape.cells * self.dtype.itemsize)
        if small:
            require_memory(shape.cells * self.dtype.itemsize, f"the {shape} result of {op.name}")
        elif any(each.cells >= THRESHOLDS.vast_cells for each in (shape, *shapes)):
            self.tape.origins[len(self.tape.entries)] = self.current_origin()
            return shape, small  # without a memo, so that every such op comes here
        if len(self._shape_memos) >= THRESHOLDS.max_shape_memos:
            self._shape_memos.clear()
        self._shape_memos[key] = shape, small
        return shape, small

    def _run_at_once(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...], shape: Shape) -> Matrix:
        arguments = []
        for operand in operands:
            if type(operand) is Matrix:
                cells = operand.storage.host  # type: ignore[union-attr]
                arguments.append(self.peek(operand) if cells is None else cells)
            else:
                arguments.append(operand)
        if self.config.eager:
            cells = max([shape.cells, *(each.shape.cells for each in operands if type(each) is Matrix)])
            result = interruptibly(0 if op.view else cells, op.kernel, np, *arguments, *params)
        else:
            result = op.kernel(np, *arguments, *params)
        if result.dtype is not self.dtype:
            result = result.astype(self.dtype)
        if op.view:
            if operands[0].exclusive:
                result = result.copy(order="K")
            else:
                operands[0].storage.owned = False
        return Matrix(shape, Storage(result))

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> Any:
        """Run an op that has no shape rule. Gives a Matrix, or a tuple of them."""
        matrices = [operand for operand in operands if type(operand) is Matrix]
        if any(matrix.slot == TRACED for matrix in matrices):
            return self._aside(op, operands, params, plainly=True)
        result = self._evaluated(op, operands, params, matrices)
        if self.meter is not None:
            self.meter.count_evaluated(operands)
        if op.lists_cells:
            return made_sparse(result, self.density(result))
        if matrices and matrices[0].absent_zeros and type(result) is Matrix:
            from dslc.ops.absence import passes_on

            result.absent_zeros = passes_on(op, operands)
        return result

    def evaluate_by_kernel(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Matrix:
        """As `evaluate`, for an op whose CPU kernel must see every call, the first ones too."""
        _ = self.engine
        return self.evaluate(op, operands, params)

    def density(self, matrix: Matrix) -> float:
        """The share of its cells that are not 0."""
        storage = self.storage(matrix)
        if storage.is_partitioned:
            return storage.density  # type: ignore[attr-defined]
        count = storage.sparse.nnz if storage.sparse is not None else np.count_nonzero(self.peek(matrix))
        return count / max(matrix.shape.cells, 1)

    def _evaluated(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], matrices: list[Matrix]) -> Any:
        self.effects += 1
        storages = [self.storage(matrix) for matrix in matrices]
        if not all(storage.is_dense for storage in storages):
            return self._aside(op, operands, params, plainly=True)
        if self.has_gpu and self.engine.prefers_gpu(op, matrices, self.pinned):
            for matrix, storage in zip(matrices, storages, strict=True):
                if storage.constant is not None:
                    self.peek(matrix)
            on_device = self.engine.evaluate_on_gpu(op, operands, params)
            if on_device is not None:
                return on_device
        arguments = [self.array(each) if type(each) is Matrix else each for each in operands]
        cells = max([matrix.shape.cells for matrix in matrices], default=0)
        self._evaluated_cells += cells
        if self.takes_shortcuts and self._evaluated_cells >= THRESHOLDS.cells_before_kernels:
            _ = self.engine  # its import enters the kernels, and a run of small ops alone may never have needed it
        result = NotImplemented
        if self.takes_shortcuts and CPU in op.kernels and (cells or not matrices):
            result = op.kernels[CPU](self.engine.host, *arguments, *params)
        if result is NotImplemented:
            result = interruptibly(cells, op.kernel, np, *arguments, *params)
        return tuple(map(self.matrix, result)) if isinstance(result, tuple) else self.matrix(result)

    def matrix(self, cells: Any) -> Matrix:
        """Wrap a two-dimensional NumPy or SciPy sparse array, which must not change afterwards."""
        if not isinstance(cells, np.ndarray):
            return self._sparse_matrix(cells)
        if cells.dtype != self.dtype or not cells.flags.forc:
            require_memory(cells.size * self.dtype.itemsize, f"a {Shape(*cells.shape)} matrix")
        order = "F" if cells.flags.f_contiguous else "C"
        return Matrix(Shape(*cells.shape), Storage(np.asarray(cells, self.dtype, order)))  # type: ignore[call-overload]

    def storage(self, matrix: Matrix) -> Storage:
        if matrix.storage is None:
            if matrix.slot == TRACED:
                return self.storage(matrix.traced.trace.reveal(matrix))
            if not (self.traces and self._computes_apart(matrix)):
                self.flush()
        assert matrix.storage is not None
        return matrix.storage

    def _computes_apart(self, matrix: Matrix) -> bool:
        """A little work, as on labels, runs by itself. A flush would store all that `grad` holds."""
        if self.has_gpu or self._may_outgrow or matrix.slot < 0 or not (found := self.tape.work_for(matrix.slot)):
            return False
        work, inputs = found
        hops = in_order(graph_of(work.entries, work.wanted))
        if any(hop.shape.cells >= self.small_cells or hop.op in _CHECKED_LATER for hop in hops):
            return False
        self.watched = False
        (matrix.storage,) = self.engine.run(work, inputs, {})
        self.tape.release(matrix)
        return True

    def array(self, matrix: Matrix) -> Array:
        """The cells as a dense host array, which the caller may keep and must not change."""
        cells = self.peek(matrix)
        self.storage(matrix).owned = False
        return cells

    def peek(self, matrix: Matrix) -> Array:
        """As `array`, for a caller that keeps no view of the cells."""
        if matrix.storage is None and self.has_gpu and matrix.slot >= 0 and not self.offloads:
            self._fetch_tiny_inputs(matrix)
        storage = matrix.storage or self.storage(matrix)
        if self.watched and storage.constant is None:
            self.watched = False
        if storage.host is None:
            if storage.is_partitioned:
                self._collect(matrix)
                return self.peek(matrix)
            require_memory(matrix.shape.cells * self.dtype.itemsize, f"a dense {matrix.shape} matrix")
            if storage.sparse is not None:
                return storage.sparse.toarray()
            if storage.constant is None:
                self.engine.download(storage)
                self.verify(bool)  # what has been computed, since the device is idle now
            else:
                storage.host = np.full(matrix.shape, storage.constant, self.dtype)
        return storage.host

    def _fetch_tiny_inputs(self, matrix: Matrix) -> None:
        """A few ops on a few cells, such as a test of a new token, run on the host, which has to wait in any case."""
        tape = self.tape
        if len(tape.entries) <= THRESHOLDS.max_fetched_tape:
            hops = in_order(graph_of(tape.entries, [matrix.slot]))
            if all(hop.shape.cells <= THRESHOLDS.max_fetched_cells and not hop.pin for hop in hops):
                for hop in hops:
                    if hop.op is matrix_input and hop.params[2]:
                        self.peek(Matrix(hop.shape, tape.inputs[hop.origin]))
                        tape.entries[hop.origin] = (*tape.entries[hop.origin][:-1], False)

    def verify(self, is_due: Callable[[Storage | None], bool] = lambda storage: True) -> None:
        """Raise the error of the first check that fails. This comes before anything that the user can see."""
        checks = self.unverified
        while checks and all(is_due(each.storage) for each in checks[0].extremes):
            extremes, judge, origin = checks.popleft()
            if any(each.storage is None and each.slot < 0 for each in extremes):  # its work was discarded
                continue
            self.unverified = deque()  # so that fetching these starts no later check, and an error drops those
            try:
                judge(*[self.peek(each).item() for each in extremes])
            except ScriptError as error:
                if origin is None:
                    raise
                late = LateError(error.message, error.hint)
                late.place, late.stack = origin.place, list(origin.stack)
                raise late from None
            self.unverified = checks

    def verify_cheaply(self, has_waited: bool = False) -> None:
        """The checks whose outcomes take no further wait, or all if they pile up."""
        is_due = has_waited or len(self.unverified) > THRESHOLDS.max_unverified
        self.verify(lambda storage: is_due or (storage is not None and storage.host is not None))

    def scalar(self, cell: Matrix, boolean: bool = False) -> float | bool | Pending:
        """The value of a 1x1 matrix, without waiting for it."""
        storage = cell.storage
        if storage is None or (storage.host is None and (storage.device is not None or storage.is_partitioned)):
            cell.exclusive = False
            return Pending(cell, boolean, self.peek)
        number = self.peek(cell).item()
        return number != 0 if boolean else number

    def flush(self) -> None:
        """Compute every recorded matrix that the script can still see."""
        self.watched = False
        if not self.tape.entries:
            return
        places, self.tape.places = self.tape.places, {}
        origins = self.tape.origins
        work, inputs, waiting = self.tape.take()
        if waiting:
            fetched = self.has_gpu and self.engine.statistics.transfers["from the GPU"]
            try:
                storages = self._may_outgrow and self._take_over(work, inputs, places)
                storages = storages or self.engine.run(work, inputs, places)
            except LateError as error:
                error.locate(work.entries, origins)
                raise
            for matrix, storage in zip(waiting, storages, strict=True):
                matrix.storage = storage
            if self.unverified:
                # If the plan has waited, its results on the host may stem from what is checked.
                self.verify_cheaply(has_waited=fetched != self.engine.statistics.transfers["from the GPU"])

    @abstractmethod
    def _aside(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], plainly: bool) -> Any:
        """The one way out for an op with an operand that is traced, has absent cells, or is not stored dense."""

    @abstractmethod
    def _sparse_matrix(self, cells: Any) -> Matrix: ...

    def _take_over(self, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Storage] | None:
        """The results of recorded work that outgrows the memory, or None if it can run here."""
        return None

    def _collect(self, matrix: Matrix) -> None:
        """Bring a partitioned matrix here for good."""
        raise AssertionError("this session partitions nothing")
