"""Reductions. The stored values are folded first, and the absent cells are accounted for by their number."""

from __future__ import annotations

import math

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.reorg import move_axes, moved_positions
from dslc.base.memory import require_memory
from dslc.ops import reduce
from dslc.ops.op import SPARSE, kernel_for
from dslc.ops.reduce import ALL, EACH_ROW, Scope
from dslc.values.matrix import Array


class Groups:
    """The stored values of a matrix, grouped by the result that they go into."""

    def __init__(self, cells: Csr, scope: Scope) -> None:
        self._cells, self._scope = cells, scope
        self.shape = scope.result(csr.shape_of(cells))
        self.size = scope.count(csr.shape_of(cells))  # of each group, with its absent cells
        require_memory(16 * self.shape.cells, f"a {self.shape} matrix")
        self._members = cells.indices
        if scope.spread:
            self._members = moved_positions(cells, scope.lines(csr.shape_of(cells)))[0]

    def fold(self, combine: np.ufunc, values: Array, identity: float) -> Array:
        """`values` has an entry for each stored cell. The result is flat."""
        if self._scope == ALL:
            return combine.reduce(values, initial=identity, keepdims=True)
        if self._scope != EACH_ROW and combine is np.add:
            return np.bincount(self._members, values, self.shape.cells).astype(np.float64, copy=False)
        result = np.full(self.shape.cells, identity, values.dtype)
        if self._scope == EACH_ROW:
            used = np.flatnonzero(csr.row_lengths(self._cells))
            result[used] = combine.reduceat(values, self._cells.indptr[used])
        else:
            combine.at(result, self._members, values)
        return result

    def sums(self, values: Array) -> Array:
        return self.fold(np.add, values, 0.0)

    def absent(self) -> Array:
        """How many cells of each group are not stored."""
        if self._scope == ALL:
            return np.array([float(self.size - self._cells.nnz)])
        if self._scope == EACH_ROW:
            return float(self.size) - csr.row_lengths(self._cells)
        return float(self.size) - np.bincount(self._members, minlength=self.shape.cells)

    def spread(self, results: Array) -> Array:
        """For each stored cell, the result of its group."""
        if self._scope == ALL:
            return results
        return np.repeat(results, csr.row_lengths(self._cells)) if self._scope == EACH_ROW else results[self._members]


@kernel_for(SPARSE, reduce.total)
def total(cells: Csr, scope: Scope) -> Array:
    groups = Groups(cells, scope)
    return groups.sums(cells.data).reshape(groups.shape)


@kernel_for(SPARSE, reduce.mean)
def mean(cells: Csr, scope: Scope) -> Array:
    return total(cells, scope) / float(scope.count(csr.shape_of(cells)))


@kernel_for(SPARSE, reduce.variance)
def variance(cells: Csr, scope: Scope) -> Array:
    groups = Groups(cells, scope)
    means, absent = groups.sums(cells.data) / float(groups.size), groups.absent()
    if not absent.all():  # a second pass mends the rounding of the mean, from which equal cells would deviate
        means += (groups.sums(cells.data - groups.spread(means)) - absent * means) / float(groups.size)
    deviations = cells.data - groups.spread(means)
    squares = groups.sums(deviations * deviations) + absent * means * means
    return (squares / reduce.degrees_of_freedom(csr.shape_of(cells), scope)).reshape(groups.shape)


@kernel_for(SPARSE, reduce.product)
def product(cells: Csr, scope: Scope) -> Array:
    groups = Groups(cells, scope)
    products = groups.sums(cells.data * 0.0)  # with an absent cell: NaN beside NaN or Inf, and otherwise 0
    if len(full := np.flatnonzero(groups.absent() == 0)):
        if scope.spread:
            cells, scope = move_axes(cells, scope.lines(csr.shape_of(cells))), EACH_ROW
        lines = cells if scope == ALL else cells[full] if scope == EACH_ROW else cells[:, full]
        products[full] = reduce.product.kernel(np, lines.toarray(), scope).ravel()
    return products.reshape(groups.shape)


def _extreme(cells: Csr, scope: Scope, pick: np.ufunc, identity: float) -> Array:
    groups = Groups(cells, scope)
    stored = groups.fold(pick, cells.data, identity)
    return np.where(groups.absent() > 0, pick(stored, 0.0), stored).reshape(groups.shape)


@kernel_for(SPARSE, reduce.smallest)
def smallest(cells: Csr, scope: Scope) -> Array:
    return _extreme(cells, scope, np.minimum, math.inf)


@kernel_for(SPARSE, reduce.largest)
def largest(cells: Csr, scope: Scope) -> Array:
    return _extreme(cells, scope, np.maximum, -math.inf)
