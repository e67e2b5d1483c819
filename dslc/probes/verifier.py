"""--verify: holds each piece of optimised work against the reference kernels, on the very same inputs.

The script runs once, so nothing is printed or written twice, seeds are operands that both sides get, and rounding
cannot pile up from one flush to the next.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from dslc.base.config import Config
from dslc.hops.node import Hop, Work, graph_of, in_order
from dslc.ops.op import Op
from dslc.probes.agreement import Difference, difference, noise_in, reference
from dslc.probes.loop_trials import TrialEmitter
from dslc.probes.verdict import ComparingSession
from dslc.runtime.base_session import Operand
from dslc.runtime.engine import Engine
from dslc.runtime.origins import LateError
from dslc.runtime.session import Session
from dslc.values.matrix import HUGE_CELLS, TRACED, Array, Matrix, Storage


class VerifyingSession(ComparingSession):
    emitter = TrialEmitter

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._eager = Session(config._replace(eager=True, bfloat16=False, explain=False, stats=False))

    @cached_property
    def engine(self) -> Engine:
        return _VerifyingEngine(self)

    def close(self) -> None:
        if "partitioner" in vars(self):
            self.note("dslc: note: work on partitioned matrices is not verified")
        super().close()

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = (), plainly: bool = False) -> Matrix:
        result = (
            super().apply(op, operands, params, plainly) if plainly else self._checked_if_sparse(op, operands, params)
        )
        if result.slot >= 0 and result.slot not in self.tape.origins:
            self.tape.origins[result.slot] = self.current_origin()
        return result

    def _checked_if_sparse(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Matrix:
        """An op with a sparse operand is in no plan, but has compiled kernels and may sample its other operand."""
        matrices = [each for each in operands if isinstance(each, Matrix)]
        if _any_traced(operands) or not any(each.storage and each.storage.is_sparse for each in matrices):
            return super().apply(op, operands, params)
        if any(each.storage.is_partitioned if each.storage else each.shape.cells >= HUGE_CELLS for each in matrices):
            return super().apply(op, operands, params)
        plain = self._for_eager(operands)
        result = super().apply(op, operands, params)
        if result.storage is not None:
            self._compare(op, result, self._eager.apply(op, plain, params))
            self.verified["sparse op"] += 1
        return result

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> Any:
        result = super().evaluate(op, operands, params)
        if _any_traced(operands):
            return result
        results = result if isinstance(result, tuple) else (result,)
        if any(isinstance(each, Matrix) and self.storage(each).device is not None for each in results):
            wanted = self._eager.evaluate(op, self._for_eager(operands), params)
            for mine, theirs in zip(results, wanted if isinstance(wanted, tuple) else (wanted,), strict=True):
                self._compare(op, mine, theirs)
            self.verified["unplanned GPU op"] += 1
        return result

    def _for_eager(self, operands: Sequence[Operand]) -> list[Operand]:
        """The same values on the host, with no change to where or whether the script's own exist."""
        engine = cast(_VerifyingEngine, self.engine)

        def plain(matrix: Matrix) -> Matrix:
            if matrix.storage is None:
                hops = graph_of(self.tape.entries, [matrix.slot])
                return self.matrix(reference(hops, engine.copies(hops, self.tape.inputs), self.dtype)[0])
            if matrix.storage.is_sparse or matrix.storage.constant is not None:
                return Matrix(matrix.shape, matrix.storage)
            return self.matrix(engine.copy_of(matrix.storage))

        def alike(matrix: Matrix) -> Matrix:
            copy = plain(matrix)
            copy.absent_zeros = matrix.absent_zeros
            return copy

        return [alike(each) if isinstance(each, Matrix) else each for each in operands]

    def _compare(self, op: Op, result: Matrix, expected: Matrix) -> None:
        if result.shape != expected.shape:
            raise self.mismatch(op.name, f"it is {result.shape} in place of {expected.shape}")
        mine, theirs = cast(list[Matrix], self._for_eager([result, expected]))
        sparse = [self._eager.storage(each).sparse for each in (mine, theirs)]
        rows = columns = None
        if any(each is None for each in sparse):
            got, wanted = self._eager.peek(mine), self._eager.peek(theirs)
        else:
            rows, columns = (abs(sparse[0]) + abs(sparse[1])).nonzero()
            if not len(rows):
                return
            got, wanted = (np.asarray(each[rows, columns]).reshape(1, -1) for each in sparse)
        if found := difference(got, wanted, self.rounding):
            if rows is not None and columns is not None:
                at = found.position[1]
                found = found._replace(cells=result.shape.cells, position=(int(rows[at]), int(columns[at])))
            raise self.mismatch(op.name, found)


def _any_traced(operands: Sequence[Operand]) -> bool:
    """Under `grad`, an op comes a second time, with the values themselves."""
    return any(isinstance(each, Matrix) and each.slot == TRACED for each in operands)


class _VerifyingEngine(Engine):
    def __init__(self, session: VerifyingSession) -> None:
        super().__init__(session.config, session.note)
        self._session = session

    def copy_of(self, storage: Storage) -> Array:
        if storage.host is not None:
            return storage.host.copy(order="K")
        assert self.gpu is not None
        return self.gpu.device.download(storage.device)

    def copies(self, outputs: Sequence[Hop], inputs: dict[int, Any]) -> dict[int, Any]:
        """Of the inputs that the outputs need, since a plan may overwrite its own."""
        needed = {hop.origin: inputs[hop.origin] for hop in in_order(outputs) if hop.origin in inputs}
        return {slot: self.copy_of(each) if isinstance(each, Storage) else each for slot, each in needed.items()}

    def run(self, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Storage]:
        outputs = graph_of(work.entries, work.wanted)
        saved = self.copies(outputs, inputs)
        results = super().run(work, inputs, places)
        if fault := self._first_fault(outputs, results, saved):
            hop, found = self._earliest_cause(work, saved, *fault)
            error = self._session.mismatch(hop.op.name, found)
            raise LateError(error.message, error.hint, [hop.origin])
        self._session.verified["recorded op"] += sum(bool(hop.inputs) for hop in in_order(outputs))
        return results

    def _first_fault(
        self, outputs: list[Hop], results: Sequence[Storage], inputs: dict[int, Any]
    ) -> tuple[Hop, Difference] | None:
        dtype, rounding = self._session.dtype, self._session.rounding
        doubtful = [
            (hop, got, wanted)
            for hop, result, wanted in zip(outputs, results, reference(outputs, inputs, dtype), strict=True)
            if difference(got := self.copy_of(result), wanted, rounding)
        ]
        noises = noise_in([each[0] for each in doubtful], inputs, [each[2] for each in doubtful], dtype, rounding)
        for (hop, got, wanted), noise in zip(doubtful, noises, strict=True):
            if found := difference(got, wanted, rounding, noise):
                return hop, found
        return None

    def _earliest_cause(
        self, work: Work, inputs: dict[int, Any], result: Hop, found: Difference
    ) -> tuple[Hop, Difference]:
        """Searches the ops behind a wrong result for the first that is wrong when a plan is asked for it."""
        suspects = [hop for hop in in_order([result]) if isinstance(work.entries[hop.origin][0], Op)]
        faults = {len(suspects) - 1: (result, found)}

        def ends_wrong(last: int) -> bool:
            # Whatever is wrong up to here must show in a value that crosses the cut.
            later = {operand for hop in suspects[last + 1 :] for operand in hop.inputs}
            crossing = [hop for hop in suspects[last::-1] if hop in later]
            storages = {
                slot: Storage(each.copy(order="K")) if isinstance(each, np.ndarray) else each
                for slot, each in inputs.items()
            }
            part = Work(work.entries, tuple(hop.origin for hop in crossing), ())
            if fault := self._first_fault(crossing, self._plan(part, {}).run(storages), inputs):
                faults[last] = fault
            return fault is not None

        self.config = self.config._replace(explain=False)
        return faults[bisect_left(range(len(suspects) - 1), True, key=ends_wrong)]
