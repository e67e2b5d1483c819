"""Gives each matrix product on the CPU its strides, so that it reads a slice or a transpose where that lies.

On the GPU, those that make or read a large matrix of pairs get them, so that they can run on a band of its rows.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dslc.hops.node import Hop, matrix_input
from dslc.lops.layout import Orders
from dslc.lops.loops import PerLoop, Product, Shift
from dslc.lops.plan import Lop
from dslc.ops import einsum, linalg
from dslc.ops.axes import Axis, Form, Group, size_of
from dslc.ops.op import CPU, GPU, IN_PLACE
from dslc.ops.strides import Runs, Strides, dense, merged, split


def _equation_of(hop: Hop) -> einsum.Equation:
    if hop.op is einsum.stacked_product:
        return hop.params[0]
    rows, depth, cols = ((Axis(*each),) for each in zip("ikj", (*hop.inputs[0].shape, hop.shape.cols), strict=True))
    return einsum.Equation((Form(rows, depth), Form(depth, cols)), Form(rows, cols))


def _along(loops: Sequence[Group], form: Form, strides: Strides) -> PerLoop | None:
    """The stride along each loop. None if one of them would need several."""
    runs: dict[str, Runs] = {}
    for side, group in zip((strides.rows, strides.cols), form, strict=True):
        if (parts := split(side, [axis.size for axis in group])) is None:
            return None
        runs.update(zip([axis.name for axis in group], parts, strict=True))
    found = [merged(run for axis in group for run in runs.get(axis.name, ())) for group in loops]
    if any(len(each) > 1 or (each and not each[0].stride) for each in found):
        return None
    return tuple(each[0].stride if each else 0 for each in found)


class _Lowering:
    def __init__(self, lops: Sequence[Lop], slots: Mapping[Hop, int], orders: Orders, device: str) -> None:
        self._slots, self._orders, self._on_gpu = slots, orders, device == GPU
        self._stored = {hop for lop in lops if lop.device == device for hop in lop.results}
        # Reading one of these late would keep it from being changed in place.
        self._changed = {
            lop.results[0].inputs[0] for lop in lops if lop.is_write or IN_PLACE[CPU] in lop.results[0].op.kernels
        }

    def _source(
        self, operand: Hop, other: Hop, loops: Sequence[Group], form: Form
    ) -> tuple[list[Hop], Strides, PerLoop]:
        """The farthest stored matrix in which an operand's cells lie, followed by the moves from there."""
        chain = [operand]
        while chain[0].op.moves and (chain[0].op.view or chain[0].inputs[0] not in self._changed):
            if self._on_gpu and not chain[0].op.view:
                break  # cuBLAS takes no run-time offset
            chain.insert(0, chain[0].inputs[0])
        for first, base in enumerate(chain):
            if base is other and operand.shape.cells < base.shape.cells:
                continue  # the other could not be read in tiles
            if (
                base is operand
                or base in self._stored
                or (base.op is matrix_input and bool(base.params[2]) == self._on_gpu)
            ):
                strides: Strides | None = dense(base.shape, self._orders[base])
                for move in chain[first + 1 :]:
                    strides = strides and move.op.moves(strides, *move.inputs[1:], *move.params)  # type: ignore[misc]
                along = strides and _along(loops, form, strides)
                if strides and along and (base is operand or 1 in along[-3:]):
                    return chain[first:], strides, along
        raise AssertionError(f"{operand.op} cannot be multiplied where it lies")

    def lower(self, lop: Lop) -> Lop:
        (hop,) = lop.results
        equation = _equation_of(hop)
        stack, *sides = einsum.product_axes(equation)
        loops = [*((axis,) for axis in stack), *sides]
        operands = zip(hop.inputs, hop.inputs[::-1], equation.operands, strict=True)
        sources = [self._source(operand, other, loops, form) for operand, other, form in operands]
        shifts = [(array, *shift) for array, (_, strides, _) in enumerate(sources) for shift in strides.shifts]
        numbers = list(dict.fromkeys(number for _, number, _ in shifts))
        product = Product(
            tuple(map(size_of, loops)),
            tuple(along for *_, along in sources),
            (_along(loops, equation.result, dense(hop.shape, "C")) or (),),
            tuple(Shift(array, numbers.index(number)) for array, number, _ in shifts),
            tuple(stride for *_, stride in shifts),
        )
        return replace(
            lop,
            product=product,
            hops=[*dict.fromkeys(move for chain, *_ in sources for move in chain[1:]), hop],
            shapes=[chain[0].shape for chain, *_ in sources],
            inputs=[self._slots[chain[0]] for chain, *_ in sources],
            numbers=[self._slots[number] for number in numbers],
        )


def _is_product(lop: Lop, banded: Collection[Hop]) -> bool:
    hop = lop.results[0]
    is_empty = not all(each.shape.cells for each in (hop, *hop.inputs))
    takes_strides = lop.device == CPU or any(each in banded for each in (hop, *hop.inputs))
    return takes_strides and hop.op in (linalg.matmul, einsum.stacked_product) and not is_empty


def lower_products(
    lops: Sequence[Lop], outputs: Collection[int], slots: Mapping[Hop, int], orders: Orders, banded: Collection[Hop]
) -> list[Lop]:
    """Without the lops that only moved cells for a product."""
    lowerings = {device: _Lowering(lops, slots, orders, device) for device in {lop.device for lop in lops}}
    needed, kept = set(outputs), []
    for lop in reversed(lops):
        if not needed.isdisjoint(lop.outputs):
            kept.append(lowerings[lop.device].lower(lop) if _is_product(lop, banded) else lop)
            needed.update(kept[-1].inputs)
    return kept[::-1]
