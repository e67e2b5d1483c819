"""A session whose matrices, dense or sparse, all lie in its own process. A worker of a cluster has one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.values.matrix import TRACED, Matrix


class LocalSession(BaseSession):
    def _aside(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], plainly: bool) -> Any:
        matrices = [operand for operand in operands if type(operand) is Matrix]
        for matrix in matrices:
            if matrix.slot == TRACED:
                return matrix.traced.trace.apply(op, operands, params)
        if not plainly and any(matrix.absent_zeros for matrix in matrices):
            from dslc.ops.absence import apply_to_absent
            from dslc.runtime.picks import by_index_vector

            if self.has_gpu:
                from dslc.runtime.device_tables import by_positions

                if result := by_positions(self, op, operands, params):
                    return result
            return by_index_vector(self, op, operands) or apply_to_absent(self.apply_plainly, op, operands, params)
        self.effects += 1
        return self._by_storage(op, operands, params)

    def _by_storage(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
        """Run an op with an operand that is not stored dense."""
        from dslc.runtime.sparse.dispatch import apply_sparse

        return apply_sparse(self, op, operands, params)

    def _sparse_matrix(self, cells: Any) -> Matrix:
        from dslc.runtime.sparse.operands import sparse_matrix

        return sparse_matrix(self, cells)
