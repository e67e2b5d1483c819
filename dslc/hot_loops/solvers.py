"""Small linear systems in compiled loops. One that may be singular is left to the interpreter, which decides."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.whole_loops.elimination import Elimination
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.symbols import Number, Unsupported, View, varies_in_size
from dslc.ops import cell, linalg, reduce, reorg, solvers, structure
from dslc.ops.op import LOOP, kernel_for
from dslc.values.matrix import ONE_CELL, Shape

_MAX_SIDE = 48  # past this, LAPACK wins back more than its call costs
_ASYMMETRY = 1e-13  # that moves the result by no more than rounding does


def _eliminated(matrices: Matrices, square: View, right_sides: View | None = None, swaps: bool = True) -> Elimination:
    parts = [square] if right_sides is None else [square, right_sides]
    if any(varies_in_size(each) or not 0 < min(each.shape) <= max(each.shape) <= _MAX_SIDE for each in parts):
        raise Unsupported
    system = square if right_sides is None else matrices.apply(reorg.join_columns, parts)
    elimination = Elimination(matrices.code, matrices.grids, matrices.grid(system), swaps)
    matrices.numbers.require(elimination.is_clear)
    return elimination


def _rounding(matrices: Matrices) -> float:
    return float(np.finfo(np.float32 if matrices.grids.one.cell == "float" else np.float64).eps)


@kernel_for(LOOP, solvers.regular_solution)
def _solution(matrices: Matrices, _: None, coefficients: View, right_sides: View) -> View:
    """The check is `solvers.is_suspect`, with a margin."""
    elimination, apply = _eliminated(matrices, coefficients, right_sides), matrices.apply
    elimination.solve_into(matrices.grid(solution := matrices.new(right_sides.shape)))
    sizes = apply(reduce.largest, [apply(cell.absolute, [coefficients])], (reduce.EACH_ROW,))
    scaled = apply(cell.divide, [apply(cell.absolute, [right_sides]), sizes])
    expected = apply(reduce.largest, [scaled], (reduce.EACH_COLUMN,))
    reach = apply(cell.multiply, [apply(cell.absolute, [solution]), 2 * _rounding(matrices) ** 0.5])
    matrices.require_all(apply(cell.less_equal, [reach, expected]))
    return solution


@kernel_for(LOOP, solvers.inverse)
def _inverse(matrices: Matrices, _: None, cells: View) -> View:
    """The check is that of the reference kernel, with a margin."""
    if varies_in_size(cells):
        raise Unsupported
    identity, apply = matrices.diagonal_matrix(matrices.filled(Shape(cells.shape.rows, 1), 1.0)), matrices.apply
    _eliminated(matrices, cells, identity).solve_into(matrices.grid(inverted := matrices.new(cells.shape)))
    gains = apply(cell.absolute, [apply(cell.multiply, [cells, apply(reorg.transpose, [inverted])])])
    total = apply(reduce.total, [gains], (reduce.ALL,))
    matrices.require_all(apply(cell.less, [total, 1e-3 / _rounding(matrices)]))
    return inverted


@kernel_for(LOOP, solvers.determinant)
def _determinant(matrices: Matrices, _: None, cells: View) -> View:
    """NumPy adds logarithms, so a product that overflowed or vanished on the way is left to it."""
    result = matrices.filled(ONE_CELL, Number(float, _eliminated(matrices, cells).determinant))
    matrices.require_no_nan(matrices.apply(cell.divide, [result, result]))
    return result


@kernel_for(LOOP, solvers.cholesky)
def _cholesky(matrices: Matrices, _: None, cells: View) -> View:
    turned, apply = matrices.apply(reorg.transpose, [cells]), matrices.apply
    elimination = _eliminated(matrices, turned, swaps=False)
    scale = apply(cell.sqrt, [apply(structure.diagonal, [cells])])
    allowed = apply(linalg.matmul, [apply(cell.multiply, [scale, _ASYMMETRY]), apply(reorg.transpose, [scale])])
    gaps = apply(cell.absolute, [apply(cell.subtract, [cells, turned])])
    matrices.require_all(apply(cell.less_equal, [gaps, allowed]))
    elimination.cholesky_into(matrices.grid(lower := matrices.new(cells.shape)).transposed)
    return lower
