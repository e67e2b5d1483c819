"""Statistics of the rows, or cells, that share a label."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dslc.base.memory import require_memory
from dslc.ops import cell, reduce, reorg
from dslc.ops.op import op, stepwise
from dslc.ops.scatter import counting, gather_cells
from dslc.ops.tables import offsets_from_one
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape


class Grouping:
    """Gives one number for each group of a column's values, and 0 for a group with none."""

    def __init__(self, labels: Array, weights: Array | None, count: int, order: int) -> None:
        self.labels = labels
        self.weights = weights
        self.count = count
        self.order = order

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels, self.weights, self.count)

    def size(self, values: Array) -> Array:
        return self.sizes

    def total(self, values: Array) -> Array:
        return np.bincount(self.labels, values if self.weights is None else values * self.weights, self.count)

    def mean(self, values: Array) -> Array:
        return np.where(self.sizes == 0, 0.0, self.total(values) / self.sizes)

    def _centred(self, values: Array) -> Array:
        """The second step takes off the rounding of the mean, which would give equal values a spread."""
        centred = self.mean(values).take(self.labels)
        np.subtract(values, centred, out=centred)
        centred -= self.mean(centred).take(self.labels)
        return centred

    def variance(self, values: Array) -> Array:
        squares = self.total(self._centred(values) ** 2)
        return np.where((self.sizes == 0) | (self.sizes == 1), 0.0, squares / (self.sizes - 1))

    def central_moment(self, values: Array) -> Array:
        return self.mean(self._centred(values) ** self.order)

    def _extreme(self, pick: np.ufunc, values: Array) -> Array:
        result = np.zeros(self.count, values.dtype)
        result[self.labels] = values
        pick.at(result, self.labels, values)
        return result

    def smallest(self, values: Array) -> Array:
        return self._extreme(np.minimum, values)

    def largest(self, values: Array) -> Array:
        return self._extreme(np.maximum, values)


Statistic = Callable[[Grouping, Array], Array]


@op()
def by_group(
    xp: Array, cells: Array, labels: Array, weights: Array | float, statistic: Statistic, count: int | None, order: int
) -> Array:
    """One row for each label from 1 to `count`, or to the largest. Rows with a higher label, or no weight, drop out."""
    require_memory(32 * labels.size, f"grouping {labels.size} rows")
    offsets, highest = offsets_from_one(labels.ravel(), "aggregate: groups")
    count = highest if count is None else count
    require_memory(8 * count * (cells.shape[1] + 3), f"the statistics of {count} groups")
    amounts = None if np.size(weights) == 1 and weights == 1 else np.broadcast_to(np.ravel(weights), labels.size)
    if highest > count or not (amounts is None or amounts.all()):
        wanted = (offsets < count) & (amounts is None or amounts != 0)
        cells, offsets, amounts = cells[wanted], offsets[wanted], None if amounts is None else amounts[wanted]
    grouping = Grouping(offsets, amounts, count, order)
    result = np.empty((count, cells.shape[1]), order="F")
    for position, column in enumerate(cells.T):
        result[:, position] = statistic(grouping, column)
    return result


def _per(numerators: Term, size: Term) -> Term:
    return cell.select(size, numerators / size, 0.0)


def _slopes(
    statistic: Statistic, order: int, cells: Term, amounts: Term, own: Term, of_group: Callable[..., Term]
) -> tuple[Term | float, Term | float]:
    """How `own`, the statistic of each cell's group, changes with that cell, and with its weight."""
    if statistic is Grouping.total:
        return amounts, cells
    if statistic is Grouping.size:
        return 0.0, 1.0
    size, roughly = of_group(Grouping.size), cells - of_group(Grouping.mean)
    centred = roughly - of_group(Grouping.mean, roughly)
    if statistic is Grouping.mean:
        return _per(amounts, size), _per(centred, size)
    if statistic is Grouping.variance:
        return _per(2.0 * amounts * centred, size - 1.0), _per(centred * centred - own, size - 1.0)
    if statistic is Grouping.central_moment:
        raised = cell.power(centred, order - 1.0)
        lower_moment = of_group(Grouping.mean, raised)
        by_cell = float(order) * amounts * (raised - lower_moment)
        return _per(by_cell, size), _per((raised - float(order) * lower_moment) * centred - own, size)
    is_extreme = cell.equal(cells, own) * cell.not_equal(amounts, 0.0)
    return _per(is_extreme, of_group(Grouping.total, is_extreme, 1.0)), 0.0


@by_group.gradient
def _(
    g: Term, y: Term, cells: Term, labels: Term, weights: Term, statistic: Statistic, count: int | None, order: int
) -> list[Term | None]:
    column, is_weighted = Shape(cells.shape.rows, 1), weights.shape.cells > 1

    def at_rows(results: Term) -> Term:
        return gather_cells(results, reorg.reshape(labels, params=[column]), counting(cells.shape.cols).t)

    def of_group(other: Statistic, values: Term = cells, weighing: Term | float = weights) -> Term:
        return at_rows(by_group(values, labels, weighing, params=[other, y.shape.rows, 0]))

    amounts, reaching = reorg.reshape(weights, params=[column]) if is_weighted else weights, at_rows(g)
    by_cell, by_weight = _slopes(statistic, order, cells, amounts, at_rows(y), of_group)
    of_weights = reduce.total(reaching * by_weight, params=[reduce.EACH_ROW if is_weighted else reduce.ALL])
    return [reaching * by_cell, None, reorg.reshape(of_weights, params=[weights.shape])]


@op()
@workspace(20)
def class_meet(xp: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Cells of a row form a class if they have the same pair of labels, neither of them 0.

    Gives each cell's class, numbered within its row in the order of the pairs, and the size of that class.
    """
    first, second = np.broadcast_arrays(np.trunc(np.nan_to_num(first)), np.trunc(np.nan_to_num(second)))
    rows, cols = np.nonzero((first != 0) & (second != 0))
    triples = np.column_stack((rows, first[rows, cols], second[rows, cols]))
    classes, members, counts = np.unique(triples, axis=0, return_inverse=True, return_counts=True)
    members = members.ravel()
    numbers, sizes = np.zeros(first.shape), np.zeros(first.shape)
    numbers[rows, cols] = members - np.searchsorted(classes[:, 0], rows) + 1
    sizes[rows, cols] = counts[members]
    return numbers, sizes


class_meet.gradient(stepwise)
