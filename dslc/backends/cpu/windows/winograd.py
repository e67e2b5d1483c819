"""Convolution and its gradients by Winograd's method, one block of patches at a time.

The method would smear an Inf, a NaN or a huge cell's rounding error over a whole patch. So it gives a flag, which is
set when the direct method has to do the work again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from dslc.backends.cpu.native.copies import clear
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.in_tasks import OnPanels, multiply
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows import outliers
from dslc.backends.cpu.windows.direct import Gathering
from dslc.backends.cpu.windows.llvm_winograd import render_from_images, render_to_images
from dslc.backends.cpu.windows.winograd_tiles import LINE_BYTES, Tiling, frozen, patches_of
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array

_WEIGHTS_PER_TASK = 2048
_PATCHES_PER_PANEL = 4  # at most
_SHARES_PER_THREAD = 4


class _Method:
    """A block has a matrix for each point, whose rows are channels, and whose columns are patches and their lanes."""

    def __init__(self, tasks: Tasks, tiling: Tiling) -> None:
        self.tasks, self.tiling, self._axes = tasks, tiling, (tiling.down, tiling.across)
        self.lanes = LINE_BYTES // tasks.dtype.itemsize
        self.spoilt = tasks.temporary(self.lanes)
        self.shares = _SHARES_PER_THREAD * tasks.threads
        for _ in tasks.each(range(1)):
            clear(tasks, self.spoilt)

    def by_point(self, memory: Callable[..., View], rows: int, cols: int, has_gaps: bool = True) -> View:
        pitch = self.tasks.in_odd_lines(cols) if has_gaps else cols
        whole = memory(self.tiling.points, self.tasks.in_odd_lines(rows * pitch))
        return whole.split(1, rows, pitch)[:, :, :cols]

    def constant(self, cells: Array) -> View:
        return self.tasks.constant(np.ascontiguousarray(cells, self.tasks.dtype))

    def filter_transform(self) -> Array:
        """Point x tap."""
        return np.kron(self.tiling.down.filters, self.tiling.across.filters)

    def blocks(self, patches: int, bytes_per_patch: int, block_bytes: int) -> list[slice]:
        most = min(block_bytes // (self.tiling.points * bytes_per_patch), THRESHOLDS.winograd_block_patches)
        return pieces(patches, -(-patches // max(most, 1)), _PATCHES_PER_PANEL)

    def transform(self, images: View, patches: Array, block: View, is_spread: bool = False) -> None:
        """`block` is point x panel x channel x column."""
        panel, col = np.divmod(np.arange(len(patches)) * self.lanes, block.shape[3])
        options = self.lanes, *(axis.spread if is_spread else axis.images for axis in self._axes)
        sizes = len(images), len(patches), images.strides[0], block.strides[0], block.strides[2]
        self.tasks.run(render_from_images, options, images, block, patches, panel * block.strides[1] + col, *sizes)

    def transform_back(self, block: View, patches: Array, images: View, bias: View | None) -> None:
        options = self.lanes, *(frozen(np.transpose(axis.spread)) for axis in self._axes)
        sizes = len(images), len(patches), images.strides[0], *block.strides[:2], int(bias is not None)
        shifts = self.constant(np.zeros(1)) if bias is None else bias
        self.tasks.run(render_to_images, options, images, block, patches, shifts, self.spoilt, *sizes)


def _transformed_filters(method: _Method, work: Gathering) -> View:
    """Point x target channel x source channel."""
    tasks, stored = method.tasks, work.weights.transpose(1, 0, 2, 3) if work.backward else work.weights
    result = method.by_point(tasks.temporary, *stored.shape[:2], has_gaps=False)
    transform = method.constant(method.filter_transform()[:, :: -1 if work.backward else 1])
    count = result[0].size
    taps = stored.merged(0).split(0, count, work.window.area).transpose(1, 0)
    for part in tasks.each(pieces(count, min(count // _WEIGHTS_PER_TASK, method.shares), 64)):
        multiply(tasks, transform, taps[:, part], result.merged(1)[:, part])
    return result.transpose(0, 2, 1) if work.backward else result


def gather_and_multiply(tasks: Tasks, tiling: Tiling, work: Gathering) -> View:
    method, (source, _, bias, target, _, backward) = _Method(tasks, tiling), work
    reads, writes = patches_of(tiling, source.shape[1:], target.shape[1:3], backward, method.lanes)
    filters, sizes = _transformed_filters(method, work), outliers.measure(tasks, source)
    tasks.wait()
    outliers.look_for(tasks, tiling, sizes, reads, writes, method.spoilt)

    per_patch = (len(source) + len(target)) * LINE_BYTES
    blocks = method.blocks(len(reads), per_patch, THRESHOLDS.winograd_task_bytes)
    fits = _PATCHES_PER_PANEL * per_patch * tiling.points <= THRESHOLDS.winograd_task_bytes
    is_shared = not fits or len(blocks) < method.shares
    if is_shared:
        blocks = method.blocks(len(reads), per_patch, THRESHOLDS.winograd_shared_bytes)
    widest = max(block.stop - block.start for block in blocks) * method.lanes

    def stage(count: int) -> Iterable[slice]:
        """The threads either share each stage of a block, or have a block each."""
        if is_shared:
            yield from tasks.each(pieces(count, method.shares))
            tasks.wait()
        else:
            yield slice(0, count)

    def spaces(memory: Callable[..., View]) -> tuple[dict[int, OnPanels], View, View]:
        products = method.by_point(memory, len(target), widest)
        counts = {block.stop - block.start for block in blocks}
        plans = {
            count: OnPanels(tasks, filters, products[:, :, : count * method.lanes], method.lanes) for count in counts
        }
        return plans, memory(max(plan.cells for plan in plans.values())), products

    plans, cells, products = spaces(tasks.temporary if is_shared else tasks.scratch_for_each)
    for block in blocks if is_shared else tasks.each(blocks):
        plan = plans[block.stop - block.start]
        panels = plan.panels(cells)
        for part in stage(len(source)):
            method.transform(source[part], reads[block], panels[:, :, part])
        for part in stage(tiling.points):
            plan.multiply(panels, part)
        for part in stage(len(target)):
            method.transform_back(products[:, part], writes[block], target[part], None if bias is None else bias[part])
    tasks.wait()
    return method.spoilt


def filter_gradient(tasks: Tasks, tiling: Tiling, images: View, maps: View, result: View) -> View:
    method, points = _Method(tasks, tiling), tiling.points
    reads, writes = patches_of(tiling, images.shape[1:], maps.shape[1:3], False, method.lanes)
    sizes = [outliers.measure(tasks, each) for each in (images, maps)]
    tasks.wait()
    outliers.look_for(tasks, tiling, sizes[0], reads, writes, method.spoilt)
    backward = patches_of(tiling, maps.shape[1:], images.shape[1:3], True, method.lanes)
    outliers.look_for(tasks, tiling, sizes[1], *backward, method.spoilt)

    blocks = method.blocks(len(reads), (len(images) + len(maps)) * LINE_BYTES, THRESHOLDS.winograd_shared_bytes)
    widest = max(block.stop - block.start for block in blocks) * method.lanes
    cells, spread = (method.by_point(tasks.temporary, len(each), widest) for each in (images, maps))
    products = method.by_point(tasks.temporary, len(maps), len(images), has_gaps=False)
    for number, block in enumerate(blocks):
        depth = slice(0, (block.stop - block.start) * method.lanes)
        for share in tasks.each(range(method.shares)):
            for source, patches, target in ((images, reads, cells), (maps, writes, spread)):
                part = slice(len(source) * share // method.shares, len(source) * (share + 1) // method.shares)
                method.transform(source[part], patches[block], target.split(0, points, 1)[:, :, part], target is spread)
        tasks.wait()
        for part in tasks.each(pieces(points, 3 * method.shares)):
            right = cells[part, :, depth].transpose(0, 2, 1)
            multiply(tasks, spread[part, :, depth], right, products[part], adds=number > 0)
        tasks.wait()

    transform, count = method.constant(method.filter_transform()), products[0].size
    taps = result.merged(0).split(0, count, tiling.window.area)
    for part in tasks.each(pieces(count, min(count // _WEIGHTS_PER_TASK, method.shares), 48)):
        multiply(tasks, products.merged(1)[:, part].transpose(1, 0), transform, taps[part])
        outliers.require_finite(tasks, taps[part], method.spoilt)
    tasks.wait()
    return method.spoilt
