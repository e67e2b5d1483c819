"""Turns einsum into products of two operands at a time: matrix products, stacks of them, or fused loops."""

from __future__ import annotations

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

from dslc.hops.node import Hop
from dslc.hops.rules import SIMPLIFY
from dslc.ops import cell, einsum, linalg, reduce
from dslc.ops.axes import Axis, Form, Move, move_axes, size_of
from dslc.ops.einsum import Equation, product_axes, stack_strides
from dslc.ops.op import Op


class _Factor(NamedTuple):
    hop: Hop
    form: Form
    site: Hop  # the einsum, from which all that is made of its factors stems

    def then(self, op: Op, form: Form, *params: object, other: _Factor | None = None) -> _Factor:
        operands = [self.hop, other.hop] if other else [self.hop]
        return _Factor(self.site.derive(op, operands, *params), form, self.site)

    def moved(self, form: Form) -> _Factor:
        return self if form == self.form else self.then(move_axes, form, Move(self.form, form))

    def summed_onto(self, form: Form) -> _Factor:
        if len(form.axes) == len(self.form.axes):
            return self.moved(form)
        return self.then(reduce.total, form, reduce.onto(self.form, form))


@SIMPLIFY.rule(einsum.contract, example='einsum("(b t) d, (b s) d -> (b t) s", X, X, b=2)')
def pair_up_factors(hop: Hop) -> Hop | None:
    """Each step takes the two factors whose product is smallest."""
    (equation,) = hop.params
    if not size_of(equation.axes) or any(len(set(form.axes)) < len(form.axes) for form in equation.operands):
        return None
    long_axes = [axis for axis in equation.axes if axis.size > 1]
    factors = [
        _Factor(each, form.only(long_axes), hop) for each, form in zip(hop.inputs, equation.operands, strict=True)
    ]
    result = equation.result.only(long_axes)
    room = max(einsum.INTERMEDIATE_CELLS, *(each.shape.cells for each in (hop, *hop.inputs)))

    def kept_of(pair: tuple[int, int]) -> list[Axis]:
        """The axes of their product."""
        later = {axis for at, factor in enumerate(factors) if at not in pair for axis in factor.form.axes}
        own = dict.fromkeys(axis for at in pair for axis in factors[at].form.axes)
        return [axis for axis in own if axis in later or axis in result.axes]

    while len(factors) > 2:
        pair = min(combinations(range(len(factors)), 2), key=lambda each: size_of(kept_of(each)))
        kept, left, right = kept_of(pair), factors[pair[0]], factors[pair[1]]
        if size_of(kept) > room:
            return None
        rows = left.form.only(kept).axes
        form = Form(rows, tuple(axis for axis in kept if axis not in rows))
        factors = [*(each for at, each in enumerate(factors) if at not in pair), _product(left, right, form)]
    return (_product(factors[0], factors[1], result) if len(factors) == 2 else factors[0].summed_onto(result)).hop


def _without_own_axes(factor: _Factor, needed: Collection[Axis]) -> _Factor:
    return factor.summed_onto(factor.form.only(needed))


def _product(left: _Factor, right: _Factor, result: Form) -> _Factor:
    left = _without_own_axes(left, right.form.axes + result.axes)
    right = _without_own_axes(right, left.form.axes + result.axes)
    if result.axes and result.axes[-1] not in right.form.axes:
        left, right = right, left  # BLAS fills a result row by row
    stack, rows, cols, depth = product_axes(Equation((left.form, right.form), result))

    if not depth or not (rows or cols):
        everything = len(stack + rows + cols + depth)
        forms = (left.form, right.form, Form(result.rows, result.cols + depth))
        whole = next(form for form in forms if len(form.axes) == everything)
        return left.moved(whole).then(cell.multiply, whole, other=right.moved(whole)).summed_onto(result)
    if not stack:
        rows, cols = left.form.only(rows).axes, right.form.only(cols).axes
        left, right = left.moved(Form(rows, depth)), right.moved(Form(depth, cols))
        return left.then(linalg.matmul, Form(rows, cols), other=right).moved(result)

    if stack_strides(left.form, stack, rows, depth) is None:
        left = left.moved(Form(stack + rows, depth))
    if stack_strides(right.form, stack, depth, cols) is None:
        right = right.moved(Form(stack + depth, cols))
    strides = stack_strides(result, stack, rows, cols)
    form = result if strides and strides[-1] == 1 else Form(stack + rows, cols)
    return left.then(einsum.stacked_product, form, Equation((left.form, right.form), form), other=right).moved(result)
