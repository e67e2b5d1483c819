"""Keeps 0 times Inf or NaN out of the sums of products in a backward pass.

A cell op tests each of its factors for 0 at no cost; see `Term`. A matrix product cannot, so its factors are cleared
first. That takes a pass over them, and is done only where the function's own ops call for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from dslc.ops import axes, cell, depthwise, einsum, gather, linalg, nn, reduce, reorg, selection, structure
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix

# For each factor of a product, the cells of the result that one of its cells can reach.
_REACH: dict[Op, tuple[reduce.Scope, reduce.Scope]] = {
    linalg.matmul: (reduce.EACH_ROW, reduce.EACH_COLUMN),
    **dict.fromkeys((nn.conv2d, depthwise.depthwise), (reduce.EACH_ROW, reduce.ALL)),
    **dict.fromkeys((nn.conv2d_backward_data, depthwise.depthwise_backward_data), (reduce.ALL, reduce.EACH_ROW)),
    **dict.fromkeys((nn.conv2d_backward_filter, depthwise.depthwise_backward_filter), (reduce.ALL, reduce.ALL)),
}
_KEEP_DEGREE = {
    *(cell.add, cell.subtract, cell.negate, reduce.total, reduce.mean),
    *(reorg.transpose, reorg.reshape, reorg.window, axes.move_axes, structure.diagonal),
}

# The numbers that a trace gives to the operands of an op, with None for a constant.
Numbers = Sequence[int | None]


class Masks:
    """Follows the gradients that came through a choice, and so may have rows or columns of zeros.

    In `ifelse(is_complete, X %*% W, 0)`, a row of X that holds NaN must not spoil the gradient of W.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._masked: set[int | None] = set()
        self._blocks: dict[int | None, set[tuple[int, int, Shape]]] = {}
        self._sources: dict[int | None, int | None] = {}  # of each value that cell ops make from a single other one

    def leaves_out(self, op: Op, operands: Sequence[Operand], numbers: Numbers, result: int) -> bool:
        """Whether the op may drop NaN cells. An arm of -Inf masks scores for a softmax, which is no such case.

        Nor is a choice between two functions of one matrix, as in a leaky ReLU, since either passes its cell on.
        """
        if op is cell.select and None in numbers[1:]:
            return -float("inf") not in operands[1:]
        if isinstance(op, cell.CellOp) and op is not cell.replace:
            sources = {self._sources.get(each, each) for each in numbers[op is cell.select :] if each is not None}
            if len(sources) == 1:
                self._sources[result] = sources.pop()
                return False
        return op in (cell.select, cell.replace, selection.keep_marked, gather.take)

    def add(self, numbers: Iterable[int | None]) -> None:
        self._masked.update(numbers)

    def add_block(self, number: int | None, top: int, left: int, shape: Shape) -> None:
        """Reading by index is a choice too, unless the blocks add up to the matrix, as the gates of an LSTM do."""
        self._blocks.setdefault(number, set()).add((top, left, shape))

    def is_masked(self, number: int, shape: Shape) -> bool:
        indexed = sum(block.cells for _, _, block in self._blocks.pop(number, ()))
        return number in self._masked or 0 < indexed < shape.cells

    def clear_factors(self, op: Op, params: tuple[Any, ...], kept: dict[int, Any], gradient: Matrix) -> None:
        """Zeroes the NaN and Inf among the kept factors that reach only cells whose gradient is 0."""
        apply = self._session.apply
        count = len(params[0].operands) if op is einsum.contract else len(_REACH.get(op, ()))
        for position in filter(kept.__contains__, range(count)):
            factor, sizes = kept[position], apply(cell.absolute, [gradient])
            if op is einsum.contract:
                reached = self._reached_in_einsum(params[0], position, factor, sizes)
            else:
                reached = apply(reduce.total, [sizes], (_REACH[op][position],))
            kept[position] = apply(cell.finite_unless, [factor, reached])

    def _reached_in_einsum(self, equation: einsum.Equation, position: int, factor: Matrix, sizes: Matrix) -> Matrix:
        apply, form = self._session.apply, equation.operands[position]
        if len(set(form.axes)) < len(form.axes):
            return apply(reduce.total, [sizes], (reduce.ALL,))
        onto_factor = einsum.Equation((form, equation.result), form)
        return apply(einsum.contract, [constant_matrix(factor.shape, 1.0), sizes], (onto_factor,))


class Squares:
    """Follows the values that are sums of products of two traced values, such as `t(x) %*% x`.

    The root of one is a norm or a spread. Its gradient is 0 where it is 0, although a root has an infinite slope there.
    """

    def __init__(self) -> None:
        self._squares: set[int | None] = set()

    def note(self, op: Op, operands: Sequence[Operand], numbers: Numbers, result: int) -> None:
        if self._gives_squares(op, operands, numbers):
            self._squares.add(result)

    def _gives_squares(self, op: Op, operands: Sequence[Operand], numbers: Numbers) -> bool:
        if op is cell.square or op is reduce.variance or (op is cell.power and operands[1] == 2):
            return True
        is_product = op is linalg.matmul or op is einsum.contract
        if not (is_product or op is cell.multiply or op is cell.divide or op in _KEEP_DEGREE):
            return False
        traced = [number for number in numbers if number is not None]
        if len(traced) > 1 and (is_product or (op is cell.multiply and traced[0] == traced[1])):
            return True
        return self._squares.issuperset(traced)

    def is_norm(self, op: Op, operands: Sequence[Operand], numbers: Numbers) -> bool:
        is_root = op is cell.sqrt or (op is cell.power and operands[1] == 0.5)
        return is_root and numbers[0] in self._squares
