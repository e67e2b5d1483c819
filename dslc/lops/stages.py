"""Finds the rows along which a lop can run tile by tile, and which of its matrices it takes in step with them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop, Nest, PerLoop, Product, finishes_rows
from dslc.lops.plan import Lop, Stage
from dslc.ops import reorg
from dslc.ops.op import GPU
from dslc.ops.strides import Run, Strides, dense, merged
from dslc.values.matrix import Shape

_MAX_UNREAD = 4  # how many times wider than a stage its operand may be


def stage_of(lop: Lop, input_orders: Sequence[str | None]) -> Stage | None:
    if lop.device == GPU:
        return _band_stage(lop, lop.product) if lop.product else lop.loop and _row_kernel_stage(lop, lop.loop)
    if lop.product is not None:
        return _product_stage(lop, lop.product)
    if "F" in (*input_orders, *lop.orders):
        return None
    if lop.loop is not None:
        return _loop_stage(lop, lop.loop)
    (hop,), rows = lop.results, lop.results[0].shape.rows
    if hop.op is not reorg.join_columns or rows < THRESHOLDS.min_tiled_product_rows:
        return None
    widths = {
        slot: shape.cols for slot, shape in zip([*lop.inputs, *lop.outputs], [*lop.shapes, hop.shape], strict=True)
    }
    return Stage(lop, rows, (1,), rows, tuple(widths.items())) if all(widths.values()) else None


def _along(lop: Lop, nest: Nest, axes: PerLoop, run: int) -> Stage:
    *outer, last = axes
    rows = run * math.prod(nest.extents[axis] for axis in outer)

    def is_tall(cells: int, strides: PerLoop) -> bool:
        step = strides[last] * (nest.extents[last] // run) * run
        for axis in reversed(outer):
            if strides[axis] != step:
                return False
            step *= nest.extents[axis]
        return step == cells

    sizes = [shape.cells for shape in (*lop.shapes, *(hop.shape for hop in lop.results))]
    arrays = list(zip([*lop.inputs, *lop.outputs], sizes, nest.load_strides + nest.store_strides, strict=True))
    whole = {slot for slot, cells, strides in arrays if not is_tall(cells, strides)}
    return Stage(
        lop, rows, axes, run, tuple({slot: cells // rows for slot, cells, _ in arrays if slot not in whole}.items())
    )


def _product_stage(lop: Lop, product: Product) -> Stage | None:
    *stack, rows, cols, depth = product.extents
    outer = tuple(range(len(stack)))
    # Each has the run that is tiled, and the two other sides.
    options = [(len(stack), rows, depth, cols), (len(stack) + 2, depth, rows, cols)]
    found = []
    for axis, run, *sides in options:
        if run >= THRESHOLDS.min_tiled_loop_rows and (stage := _along(lop, product, (*outer, axis), run)).widths:
            narrow, wide = sorted(sides)
            # A narrow product is bound by memory, so it follows the layout however wide its other operand is.
            is_narrow = (
                narrow <= THRESHOLDS.narrow_product_columns and narrow * wide <= THRESHOLDS.max_narrow_operand_cells
            )
            follows = max(stage.widths.values()) >= wide
            if follows and (
                (is_narrow and run >= max(THRESHOLDS.min_tiled_narrow_rows, THRESHOLDS.tiled_tallness * narrow))
                or min(run, wide) >= (1 if stack else THRESHOLDS.quadratic_ratio) * narrow
            ):
                return stage
            if run >= max(THRESHOLDS.min_tiled_product_rows, THRESHOLDS.tiled_tallness * wide):
                found.append(stage)
    return found[0] if found else None


def _loop_stage(lop: Lop, loop: Loop) -> Stage | None:
    run, axes = loop.rows, list[int]()
    if run < THRESHOLDS.min_tiled_loop_rows or lop.is_write:
        return None
    for axis, extent in enumerate(loop.extents):
        axes += [axis] * (extent > 1)
        if extent % run == 0:
            break
        if run % extent:
            return None
        run //= extent
    if run < THRESHOLDS.min_tiled_loop_rows:
        return None
    stage = _along(lop, loop, tuple(axes), run)
    widths = [stage.widths[slot] for slot in lop.inputs if slot in stage.widths]
    if lop.moved and min(widths, default=0) > _MAX_UNREAD * loop.cells // stage.rows:
        return None  # a few columns out of many would make tiles with next to no work in them
    for slot, store in zip(lop.outputs, loop.kernel.stores, strict=True):
        is_finished = slot in stage.widths and (store.reduction is None or finishes_rows(loop))
        if not is_finished and any(store.motion[axis] for axis in axes):
            return None
    return stage


def _band_stage(lop: Lop, product: Product) -> Stage | None:
    """On the GPU, a product follows the rows of its matrix of pairs alone. That is its largest."""
    sizes = [shape.cells for shape in (*lop.shapes, lop.results[0].shape)]
    pairs, stack = [*lop.inputs, *lop.outputs][sizes.index(max(sizes))], len(product.extents) - 3
    for axis in (stack, stack + 2):
        stage = _along(lop, product, (*range(stack), axis), product.extents[axis])
        if stage.run > 1 and (width := stage.widths.get(pairs, 0)) > 1:
            return stage._replace(tall=((pairs, width),), columns=width)
    return None


def by_rows(loop: Loop, strides: PerLoop) -> Strides | None:
    """How a loop goes through an array, from row to row and along one."""
    runs = merged(Run(*each) for each in zip(loop.extents, strides, strict=True) if each[0] > 1)
    return Strides(runs, ()).reshaped(Shape(loop.rows, loop.cells // loop.rows))


def _row_kernel_stage(lop: Lop, loop: Loop) -> Stage | None:
    """Threads keep their cells of a row from stage to stage, so a tall matrix has those cells, or one for each row."""
    if not loop.rows or lop.is_write:
        return None
    rows, columns = domain = Shape(loop.rows, loop.cells // loop.rows)
    if max(domain) >= 2**31 or (columns > THRESHOLDS.gpu_long_row_cells and rows < THRESHOLDS.gpu_min_long_rows):
        return None
    in_step = [(columns, dense(domain, "C")), (1, dense(Shape(rows, 1), "C").broadcast(domain))]
    shapes = [*lop.shapes, *(hop.shape for hop in lop.results)]
    widths: dict[int, int] = {}
    words = len(lop.numbers) + len(loop.shifts)
    arrays = zip([*lop.inputs, *lop.outputs], shapes, loop.load_strides + loop.store_strides, strict=True)
    for slot, shape, strides in arrays:
        if (way := by_rows(loop, strides)) is None:
            return None
        width = next((width for width, its in in_step if way == its and shape.cells == rows * width), 0)
        widths[slot] = width if widths.get(slot, width) == width else 0
        words += 1 if widths[slot] else 1 + 2 * len(way.rows + way.cols)
    for slot, store in zip(lop.outputs, loop.kernel.stores, strict=True):
        is_total = store.reduction and columns > 1 and not any(store.motion)
        if not is_total and widths[slot] != (1 if store.reduction else columns):
            return None
    axis, run = 0, rows
    while loop.extents[axis] % run:
        axis, run = axis + 1, run // loop.extents[axis]
    tall = tuple((slot, width) for slot, width in widths.items() if width)
    return Stage(lop, rows, tuple(range(axis + 1)), run, tall, columns if columns > 1 else 0, words)
