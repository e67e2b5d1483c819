"""Convolution and its gradients by Winograd's method, one block of patches at a time.

The method would smear an Inf, a NaN or a huge cell's rounding error over a whole patch. So it gives a flag, which is
set when the direct method has to do the work again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from dslc.backends.cpu.native.checks import require_below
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

_Item = TypeVar("_Item")
_WEIGHTS_PER_TASK = 2048
_PATCHES_PER_PANEL = 4  # at most
_SHARES_PER_THREAD = 4


class _Method:
    """A block has a matrix for each point, whose rows are channels, and whose columns are patches and their lanes."""

    def __init__(self, tasks: Tasks, tiling: Tiling) -> None:
        self.tasks, self.tiling, self._axes = tasks, tiling, (tiling.down, tiling.across)
        self.lanes = LINE_BYTES // tasks.dtype.itemsize
        self.spoilt = tasks.temporary(self.lanes)
        self.is_shared = False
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

    def blocks(self, patches: int, channels: int, smallest: int) -> list[slice]:
        """Each is one thread's if there are enough, and the `smallest` fits. Otherwise the threads share each."""

        def fitting(size: int) -> int:
            return min(size // (self.tiling.points * channels * LINE_BYTES), THRESHOLDS.winograd_block_patches)

        most = fitting(THRESHOLDS.winograd_task_bytes)
        self.is_shared = most < smallest or patches < most * self.shares
        most = max(fitting(THRESHOLDS.winograd_shared_bytes), 1) if self.is_shared else most
        return pieces(patches, -(-patches // most), _PATCHES_PER_PANEL)

    def block_memory(self, *shape: int) -> View:
        return self.tasks.temporary(*shape) if self.is_shared else self.tasks.scratch_for_each(*shape)

    def tasks_for(self, items: Iterable[_Item]) -> Iterable[_Item]:
        return items if self.is_shared else self.tasks.each(items)

    def stage(self, count: int) -> Iterator[slice]:
        """The parts of one stage of a block."""
        if self.is_shared:
            yield from self.tasks.each(pieces(count, self.shares))
            self.tasks.wait()
        else:
            yield slice(0, count)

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
    result = method.by_point(tasks.temporary, len(stored), stored.shape[1], has_gaps=False)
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

    blocks = method.blocks(len(reads), len(source) + len(target), _PATCHES_PER_PANEL)
    counts = {block.stop - block.start for block in blocks}
    products = method.by_point(method.block_memory, len(target), max(counts) * method.lanes)
    plans = {count: OnPanels(tasks, filters, products[:, :, : count * method.lanes], method.lanes) for count in counts}
    cells = method.block_memory(max(plan.cells for plan in plans.values()))
    for block in method.tasks_for(blocks):
        plan = plans[block.stop - block.start]
        panels = plan.panels(cells)
        for part in method.stage(len(source)):
            method.transform(source[part], reads[block], panels[:, :, part])
        for part in method.stage(tiling.points):
            plan.multiply(panels, part)
        for part in method.stage(len(target)):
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

    blocks = method.blocks(len(reads), len(images) + len(maps), THRESHOLDS.winograd_block_patches)
    widest = max(block.stop - block.start for block in blocks) * method.lanes
    cells, spread = (method.by_point(method.block_memory, len(each), widest) for each in (images, maps))
    copies, count = 1 if method.is_shared else method.shares // 2, len(maps) * len(images)
    sums = tasks.temporary(copies * points, tasks.in_odd_lines(count))[:, :count]
    for copy, share in method.tasks_for(enumerate(pieces(len(blocks), copies))):
        products = sums[copy * points : (copy + 1) * points].split(1, len(maps), len(images))
        for number, block in enumerate(blocks[share]):
            for source, patches, target in ((images, reads, cells), (maps, writes, spread)):
                for part in method.stage(len(source)):
                    method.transform(
                        source[part], patches[block], target.split(0, points, 1)[:, :, part], target is spread
                    )
            depth = slice(0, (block.stop - block.start) * method.lanes)
            for part in method.stage(points):
                right = cells[part, :, depth].transpose(0, 2, 1)
                multiply(tasks, spread[part, :, depth], right, products[part], adds=number > 0)
            if not method.is_shared:
                tasks.pause()
    tasks.wait()

    transform = method.constant(np.tile(method.filter_transform(), (copies, 1)))
    taps = result.merged(0).split(0, count, tiling.window.area)
    for part in tasks.each(pieces(count, min(count // _WEIGHTS_PER_TASK, method.shares), 48)):
        multiply(tasks, sums[:, part].transpose(1, 0), transform, taps[part])
        require_below(tasks, taps[part], np.inf, method.spoilt)
    tasks.wait()
    return method.spoilt
