"""Solves a large triangular system by substitution, which DML has no builtin of its own for."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import solvers
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array


def _is_lower(cells: Array, step: int) -> bool:
    """It stops at the first band of rows with a cell above the diagonal."""
    return not any(
        np.triu(cells[top : top + step, top : top + step], 1).any() or cells[top : top + step, top + step :].any()
        for top in range(0, len(cells), step)
    )


@kernel_for(CPU, solvers.regular_solution)
def by_substitution(host: Resources, coefficients: Array, right_sides: Array) -> Array:
    size, step = len(coefficients), THRESHOLDS.substituted_rows
    if size <= 2 * step or not right_sides.size or not coefficients.diagonal().all():
        return NotImplemented
    is_lower = _is_lower(coefficients, step)
    if not (is_lower or _is_lower(coefficients.T, step)):
        return NotImplemented
    require_memory(right_sides.nbytes, f"the solutions for {right_sides.shape[1]} right sides")
    solution = np.empty(right_sides.shape, right_sides.dtype)
    for top in range(0, size, step)[:: 1 if is_lower else -1]:
        rows, known = slice(top, top + step), slice(top) if is_lower else slice(top + step, None)
        rest = right_sides[rows] - coefficients[rows, known] @ solution[known]
        solution[rows] = np.linalg.solve(coefficients[rows, rows], rest)
    is_doubtful = not np.isfinite(solution).all() or solvers.is_suspect(np, coefficients, right_sides, solution)
    return NotImplemented if is_doubtful else solution
