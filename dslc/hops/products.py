"""Rewrites of matrix products: transposes, diagonals, and the cheapest order of a chain.

In the examples X is 4x18 and W is 5x18.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, in_order, matrix_input
from dslc.hops.reordering_checks import checked_on_device
from dslc.hops.rewrite import RuleSet
from dslc.ops import cell, linalg, reduce, reorg, structure
from dslc.ops.op import op, same_shape
from dslc.values.matrix import Array

PRODUCTS = RuleSet()

_COST_OF_A_CELL = 10  # read or written, in multiply-adds
_MAX_FACTORS = 12

Bracketing: TypeAlias = "int | tuple[Bracketing, Bracketing]"  # over the positions of a chain's factors


def _transposed(hop: Hop) -> Hop:
    if hop.shape.cells == 1:
        return hop
    return hop.inputs[0] if hop.op is reorg.transpose else hop.derive(reorg.transpose, [hop])


@PRODUCTS.rule(structure.diagonal, example="diag(X %*% t(X + 1))", absorbs=True)
def form_only_the_diagonal(hop: Hop) -> Hop | None:
    """This serves `trace` too."""
    match hop:
        case Hop(_, [Hop(linalg.matmul, [left, right])]):
            return hop.derive(reduce.total, [hop.derive(cell.multiply, [left, _transposed(right)])], reduce.EACH_ROW)
    return None


@PRODUCTS.rule(reorg.transpose, example="t(W %*% t(X))", absorbs=True)
def transpose_factors(hop: Hop) -> Hop | None:
    """The result is then row-major, and can be computed in row tiles."""
    match hop:
        case Hop(_, [Hop(linalg.matmul, [left, right])]) if reorg.transpose in (left.op, right.op):
            return hop.derive(linalg.matmul, [_transposed(right), _transposed(left)])
    return None


@PRODUCTS.rule(linalg.matmul, example="(t(X) / 4) %*% X", absorbs=True)
def transpose_after_cell_op(hop: Hop) -> Hop | None:
    """The product then reads row tiles of the cell op's result, which is never stored."""
    left, right = hop.inputs
    if type(left.op) is not cell.CellOp or left.shape.is_vector:
        return None
    whole = [each for each in left.inputs if not each.shape.is_vector]
    if not whole or any(each.op is not reorg.transpose for each in whole):
        return None
    upright = left.derive(left.op, [_transposed(each) for each in left.inputs])
    return hop.derive(linalg.matmul, [_transposed(upright), right])


def _has_overflowed(xp: Array, result: Array, factors: Sequence[Array]) -> bool:
    """A NaN that stems from a factor is the same in any order, if nothing else can be infinite."""
    if xp.isfinite(result).all():
        return False
    largest = [float(xp.fmax(xp.abs(factor), 1.0).max()) * max(factor.shape) for factor in factors]
    return math.prod(largest) > float(xp.finfo(result.dtype).max)


def _may_have_underflowed(xp: Array, products: Sequence[Array], factors: Sequence[Array]) -> bool:
    limits = xp.finfo(factors[0].dtype)
    if not any((xp.abs(product) < limits.tiny / limits.eps).any() for product in products):
        return False
    sizes = [xp.abs(factor) for factor in factors]
    return math.prod(min(float(xp.where(size > 0, size, 1.0).min()), 1.0) for size in sizes) < float(limits.tiny)


@op(same_shape, portable=True, view=True, orders=("", "C"))
def check_reordered(xp: Array, reordered: Array, *rest: Array) -> Array:
    """Takes the factors, the products on the way, the number of factors, their bracketing in the script, and the
    scope of a sum over the product or None.

    What overflows, what underflows, and whether infinite factors give Inf or NaN, all depend on the order of the
    products. So these get the script's own.
    """
    *matrices, count, bracketing, scope = rest
    factors = matrices[:count]
    if not (_has_overflowed(xp, reordered, factors) or _may_have_underflowed(xp, matrices[count:], factors)):
        return reordered

    def as_written(part: Bracketing) -> Array:
        if isinstance(part, int):
            return factors[part]
        left, right = map(as_written, part)
        require_memory(len(left) * right.shape[1] * left.itemsize, f"a {len(left)}x{right.shape[1]} product")
        return left @ right

    return as_written(bracketing) if scope is None else reduce.total.kernel(xp, as_written(bracketing), scope)


def reorder_chains(outputs: Sequence[Hop], fired: Counter[str], gpu_precision: str | None = None) -> list[Hop]:
    """Brackets each chain of products anew, if that is much cheaper. A sum over one is a product with ones."""
    hops = in_order(outputs)
    uses = Counter([*outputs, *(operand for hop in hops for operand in hop.inputs)])
    lengths: dict[Hop, int] = {}  # of the chain that ends in each product or sum
    inner: set[Hop] = set()
    for hop in hops:
        links = [each for each in hop.inputs if each.op is linalg.matmul and uses[each] == 1]
        if hop.op is linalg.matmul or (hop.op is reduce.total and links and not hop.params[0].spread):
            length = len(hop.inputs) + sum(lengths[link] - 1 for link in links)
            lengths[hop] = length if length <= _MAX_FACTORS else len(hop.inputs)
            inner.update(links if length <= _MAX_FACTORS else ())
    if not inner:
        return list(outputs)

    rebuilt: dict[Hop, Hop] = {}
    for hop in hops:
        inputs = tuple([rebuilt[operand] for operand in hop.inputs])
        rebuilt[hop] = hop.with_inputs(inputs)
        is_last = hop not in inner and not inner.isdisjoint(hop.inputs)
        if is_last and (cheaper := _Chain(hop, inner, rebuilt).reordered(gpu_precision)):
            rebuilt[hop] = cheaper
            fired["reorder_chain"] += 1
    return [rebuilt[hop] for hop in outputs]


class _Chain:
    def __init__(self, last: Hop, inner: set[Hop], rebuilt: dict[Hop, Hop]) -> None:
        self._last = last
        self._scope = last.params[0] if last.op is reduce.total else None
        self._factors: list[Hop] = []
        self._products: list[Hop] = []  # of the new order

        def bracketing_of(hop: Hop) -> Bracketing:
            if hop in inner or hop is last:
                return bracketing_of(hop.inputs[0]), bracketing_of(hop.inputs[1])
            self._factors.append(rebuilt[hop])
            return len(self._factors) - 1

        self._written = bracketing_of(last if self._scope is None else last.inputs[0])
        # Factor i is sides[i] x sides[i + 1]. The ones of a sum stand before the first factor and after the last.
        self._sides = dict(enumerate([self._factors[0].shape.rows, *(each.shape.cols for each in self._factors)]))
        self._sides[-1] = self._sides[len(self._factors) + 1] = 1

    def reordered(self, gpu_precision: str | None) -> Hop | None:
        factors, written = self._factors, self._written
        if self._scope in (reduce.ALL, reduce.EACH_ROW):
            written = (written, len(factors))
        if self._scope in (reduce.ALL, reduce.EACH_COLUMN):
            written = (-1, written)
        old_cost, first, stop = self._cost(written)
        new_cost, best = self._cheapest(first, stop)
        # The check needs the result and the factors whole, where the script's order might have stored none of them.
        checked = [self._last, *(each for each in factors if not _is_given(each))]
        new_cost += 2 * _COST_OF_A_CELL * sum(each.shape.cells for each in checked)
        least_saving = THRESHOLDS.min_gpu_reordering_saving if gpu_precision else THRESHOLDS.min_reordering_saving
        pays_from = max(1.25 * new_cost, new_cost + least_saving)
        if not all(self._sides.values()) or old_cost < pays_from:
            return None
        result = self._build(best)
        # Where the script's order would not fit in scratch memory, the host waits for the check.
        if gpu_precision and 8 * self._cells_on_the_way(self._written) <= THRESHOLDS.gpu_scratch_bytes:
            return checked_on_device(self._products, factors, self._written, self._scope, gpu_precision)
        operands = [result, *factors, *self._products[:-1]]
        return self._last.derive(check_reordered, operands, len(factors), self._written, self._scope)

    def _cells_on_the_way(self, part: Bracketing) -> int:
        """In its products, but for the chain's own result."""
        if isinstance(part, int):
            return 0
        _, first, stop = self._cost(part)
        own = 0 if part is self._written and self._scope is None else self._sides[first] * self._sides[stop]
        return own + sum(map(self._cells_on_the_way, part))

    def _step(self, first: int, middle: int, stop: int) -> int:
        rows, depth, cols = self._sides[first], self._sides[middle], self._sides[stop]
        return rows * depth * cols + _COST_OF_A_CELL * (rows * depth + depth * cols + rows * cols)

    def _cost(self, part: Bracketing) -> tuple[int, int, int]:
        """With the range of factors that it covers."""
        if isinstance(part, int):
            return 0, part, part + 1
        (left, first, middle), (right, _, stop) = map(self._cost, part)
        return left + right + self._step(first, middle, stop), first, stop

    def _cheapest(self, first: int, stop: int) -> tuple[int, Bracketing]:
        @cache
        def best(first: int, stop: int) -> tuple[int, Bracketing]:
            splits = [(best(first, middle), best(middle, stop), middle) for middle in range(first + 1, stop)]
            options = [(a[0] + b[0] + self._step(first, middle, stop), (a[1], b[1])) for a, b, middle in splits]
            return min(options, key=lambda option: option[0], default=(0, first))

        return best(first, stop)

    def _build(self, part: Bracketing) -> Hop:
        if isinstance(part, int):
            return self._factors[part]
        left, right = part
        if left == -1:
            product = self._last.derive(reduce.total, [self._build(right)], reduce.EACH_COLUMN)
        elif right == len(self._factors):
            product = self._last.derive(reduce.total, [self._build(left)], reduce.EACH_ROW)
        else:
            product = self._last.derive(linalg.matmul, [self._build(left), self._build(right)])
        self._products.append(product)
        return product


def _is_given(hop: Hop) -> bool:
    return (hop.inputs[0] if hop.op is reorg.transpose else hop).op is matrix_input
