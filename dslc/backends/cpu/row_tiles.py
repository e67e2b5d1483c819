"""Runs the stages of a group on one tile of rows after another, with chunks of tiles spread over the threads.

Until the group is hot, each stage runs on whole matrices. Chunks and tiles depend on the sizes alone, so a run repeats
exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from dslc.backends.cpu.fused import native_work
from dslc.backends.cpu.joins import copies_of
from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.masked_tiles import Probes
from dslc.backends.cpu.native.checks import require_below
from dslc.backends.cpu.native.copies import clear
from dslc.backends.cpu.native.jobs import SCRATCH, Call, Job, Native, Word, in_lines, table_of, turns_for
from dslc.backends.cpu.native.partials import Partials
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.llvm_multiply import mirroring
from dslc.backends.cpu.products.multiplication import COLS, DEPTH, ROWS, Multiplication, Ranges, adding
from dslc.backends.cpu.products.runner import is_symmetric, kind_of, ranges
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import CompilingRunner, OpRunner
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.vectors import cell_of
from dslc.base.alignment import CACHE_LINE
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop, Product
from dslc.lops.masks import Skipping, skipping_in
from dslc.lops.plan import Lop, Stage
from dslc.ops import reduce
from dslc.values.matrix import Array

_ROW_BLOCK = 24  # a multiple of the rows that any compiled product takes at once
_CELLS_PER_SETUP = 20_000  # what it costs to start a chunk
_MAX_CHUNKS = 64
_CHUNKS_OF_LARGE_SUMS = 16
_MODERATE = 1e12  # the dot products of smaller cells cannot overflow, nor make a finite number do so
_CELLS_PER_CHECK = 50_000


class RowTiles(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop, parts: Sequence[OpRunner]) -> None:
        """`parts` run the stages' own lops."""
        lops = [stage.lop for stage in lop.stages]
        kernels = tuple(each.loop.kernel if each.loop else each.product and kind_of(each.product) for each in lops)
        work = sum(part.work for part in parts if isinstance(part, CompilingRunner))
        super().__init__(host, lop, kernels, work, len(kernels))
        self._parts, self.uses_blas = parts, any(part.uses_blas for part in parts)

    def is_hot(self) -> bool:
        unstored = (hop for stage in self.lop.stages for hop in stage.lop.results if hop not in self.lop.results)
        return super().is_hot() or sum(hop.shape.cells for hop in unstored) > THRESHOLDS.max_untiled_cells

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        values = dict(zip([*self.lop.inputs, *self.lop.numbers], [*arrays, *numbers], strict=True))
        for stage, part in zip(self.lop.stages, self._parts, strict=True):
            results = part(*([values[slot] for slot in slots] for slots in (stage.lop.inputs, stage.lop.numbers)))
            values.update(zip(stage.lop.outputs, results, strict=True))
        return [values[slot] for slot in self.lop.outputs]

    def compile(self) -> Native:
        return _Tiling(self.host, self.lop).native()


class _Tiling:
    def __init__(self, host: Resources, lop: Lop) -> None:
        self._host, self._lop = host, lop
        self._dtype, self._cell, self._size = host.dtype, cell_of(host.dtype.name), host.dtype.itemsize
        self._operands = {slot: at for at, slot in enumerate([*lop.inputs, *lop.numbers, *lop.outputs])}
        self._widths = {slot: width for stage in lop.stages for slot, width in stage.widths.items()}
        self._run = min(stage.run for stage in lop.stages)
        starts, scratch_width = _lay_out_scratch(lop)
        touched = dict(sorted(each for stage in lop.stages for each in stage.touched.items()))
        stored_width = sum(width for slot, width in touched.items() if slot not in starts)
        self._tile, fewest = _tile_rows(lop.stages, (stored_width + scratch_width) * self._size)
        self._chunks = self._cut(lop.stages, fewest)
        self._tile = min(self._tile, max(map(len, self._chunks)))
        self._starts = {slot: CACHE_LINE + start * self._tile * self._size for slot, start in starts.items()}
        self._tiles_bytes = CACHE_LINE + in_lines(scratch_width * self._tile * self._size)  # after a mask's limit

        self._before: list[Job] = []
        self._after: list[Job] = []
        self._temporaries: list[int] = []
        self._work, self._scratch = 0.0, 0
        self._reductions: list[Partials] = []
        self._products: dict[int, tuple[Multiplication, View]] = {}  # by their stages, with where their sums go

    def native(self) -> Native:
        calls = [list(self._calls(number, stage)) for number, stage in enumerate(self._lop.stages)]
        skipping, turns = skipping_in(self._lop), turns_for(self._work / 2)
        plans = [plan for number, (plan, _) in self._products.items() if skipping and number in skipping.axes]
        if any(plan.is_flipped or plan.by_dots for plan in plans):
            skipping = None
        jobs, flag = self._before, None
        if skipping:
            flag = self._temporary(CACHE_LINE)
            jobs += self._leaving_out(skipping, calls, View(flag, [CACHE_LINE // self._size]), turns)
        jobs += [partials.setting(only_if=flag) for partials in self._reductions]
        jobs += [Job([*chain(*calls)], self._chunks, self._tile, turns, only_if=flag), *self._after]
        aliases = {} if skipping else self._lop.overwrites
        return Native(jobs, self._work, aliases, self._temporaries, self._tiles_bytes + self._scratch)

    def _leaving_out(self, skipping: Skipping, calls: Sequence[Sequence[Call]], flag: View, turns: int) -> list[Job]:
        """The same work without the hidden columns. It sets the flag if that was not the same."""
        stages, products = self._lop.stages, {at: each for at, each in self._products.items() if at in skipping.axes}
        widths = [plan.width for at, (plan, _) in products.items() if skipping.axes[at] - len(plan.stack) == COLS]
        probes = Probes(skipping.columns, math.lcm(THRESHOLDS.masked_step, *widths), flag.operand)

        def probe(number: int, loop: Loop) -> tuple[Call, int]:
            lop = stages[number].lop
            words = [*map(self._word, lop.inputs), Word(SCRATCH), *map(self._word, lop.numbers)]
            return self._loop_call(stages[number], loop, words, 0, is_probe=True), len(lop.inputs)

        limited = [probes.limiting(*probe(*skipping.mask))]
        for number, (call, *others) in enumerate(calls):
            if number in products:
                call = call._replace(limited=skipping.axes[number] - len(products[number][0].stack))
                call = adding(call) if stages[number].sums_depth else call
            elif number in skipping.axes:
                call = call._replace(limited=skipping.axes[number])
            limited += [call, *others]
            if number in skipping.checks:
                limited.append(probes.checking(*probe(number, skipping.checks[number])))

        sums = [cells for number, (_, cells) in products.items() if stages[number].sums_depth]
        sizes = dict(zip(self._lop.inputs, self._lop.shapes, strict=True))
        moderate = [View(self._operands[slot], [sizes[slot].cells]) for slot in sorted(skipping.moderate)]
        before, after = (Tasks(self._host, flag.operand + 1, 0) for _ in range(2))
        for cells in before.each(_in_parts([flag, *sums])):
            clear(before, cells)
        for views, limit in ((sums, math.inf), (moderate, _MODERATE)):
            for cells in after.each(_in_parts(views)):
                require_below(after, cells, limit, flag)
        settings = [partials.setting() for partials in self._reductions]
        return [*settings, *before.native().jobs, Job(limited, self._chunks, self._tile, turns), *after.native().jobs]

    def _cut(self, stages: Sequence[Stage], fewest: int) -> list[range]:
        """No chunk crosses from one run of rows into the next."""
        rows, run = stages[0].rows, self._run
        cells = rows * max(self._widths.values())
        count = min(_MAX_CHUNKS, math.isqrt(cells // _CELLS_PER_SETUP), rows // fewest)
        copied = sum(stage.copied for stage in stages)
        # Large sums get a fixed number of copies, or their memory would grow with the rows times their own size.
        affordable = max(_CHUNKS_OF_LARGE_SUMS, THRESHOLDS.max_partial_cells * rows // (copied + 1))
        count = max(2, min(count, affordable, cells * rows // (8 * copied + 1)) // 2 * 2)
        parts = ranges(run, -(-count * run // rows), 8)
        return [range(start + part.start, start + part.stop) for start in range(0, rows, run) for part in parts]

    def _word(self, slot: int, offset: int = 0) -> Word:
        """Kernels count from the very first row, so a tile in scratch memory gets the address that this would have."""
        if slot in self._starts:
            return Word(SCRATCH, self._starts[slot] + offset, -self._widths[slot] * self._size)
        return Word(self._operands[slot], offset)

    def _temporary(self, size: int) -> int:
        self._temporaries.append(size)
        return len(self._operands) + len(self._temporaries) - 1

    def _partials(self, slot: int, count: int, cells: int, kind: str, reduction: reduce.Reduction) -> Partials:
        partials = Partials(len(self._operands) + len(self._temporaries), count, cells, kind, reduction)
        self._temporary(partials.size)
        self._after.append(partials.folding(self._operands[slot], self._cell))
        return partials

    def _calls(self, number: int, stage: Stage) -> Iterator[Call]:
        lop = stage.lop
        if lop.product:
            yield self._product_call(number, stage, lop.product)
        elif lop.loop:
            words, pitch = list(map(self._word, lop.inputs)), 0
            for slot, hop, store in zip(lop.outputs, lop.results, lop.loop.kernel.stores, strict=True):
                if store.reduction and slot not in stage.widths:
                    partials = self._partials(slot, len(self._chunks), hop.shape.cells, "double", store.reduction)
                    self._reductions.append(partials)
                    words, pitch = [*words, Word(partials.operand)], partials.pitch
                else:
                    words.append(self._word(slot))
            yield self._loop_call(stage, lop.loop, [*words, *map(self._word, lop.numbers)], pitch)
        else:
            for slot, (loop, start) in zip(lop.inputs, copies_of(lop), strict=True):
                yield self._loop_call(
                    stage, loop, [self._word(slot), self._word(lop.outputs[0], start * self._size)], 0
                )

    def _loop_call(self, stage: Stage, loop: Loop, words: Sequence[Word], pitch: int, is_probe: bool = False) -> Call:
        """With a `pitch`, each chunk has its copy of the reductions."""
        *outer, last = stage.axes
        per_row, bounds = loop.extents[last] // stage.run, []
        for number, chunk in enumerate(self._chunks):
            spans = [bound for extent in loop.extents for bound in (0, extent)]
            rest, spans[2 * last] = chunk.start // stage.run, chunk.start % stage.run * per_row
            for axis in reversed(outer):
                rest, digit = divmod(rest, loop.extents[axis])
                spans[2 * axis : 2 * axis + 2] = digit, digit + 1
            bounds.append([*spans, number * pitch])
        whole_rows = not (pitch or is_probe) and any(store.reduction for store in loop.kernel.stores)
        is_fixed = last < len(loop.extents) - 1
        arrays = zip(words, loop.load_strides + loop.store_strides, strict=False)
        cached = tuple(at for at, (word, steps) in enumerate(arrays) if word.operand == SCRATCH or not steps[last])
        inner = loop.extents[-1] if is_fixed else self._tile * per_row
        function = compile_loop(loop.kernel, self._cell, whole_rows, inner, is_fixed, cached)
        self._work += 0 if is_probe else native_work(loop)
        return Call(function, table_of(loop.all_strides), words, bounds, last, per_row)

    def _product_call(self, position: int, stage: Stage, product: Product) -> Call:
        lop, (rows, cols, depth), sums = stage.lop, product.extents[-3:], stage.sums_depth
        plan = Multiplication(product, self._dtype, sums and is_symmetric(lop, product), 0 if sums else self._tile)
        words, packed = list(map(self._word, (*lop.inputs, *lop.outputs, *lop.numbers))), None
        copies, pitch = len(self._chunks) * stage.run // stage.rows if sums else 1, 0
        if copies > 1:
            partials = self._partials(lop.outputs[0], copies, lop.results[0].shape.cells, self._cell, reduce.total)
            words[2], pitch = Word(partials.operand), partials.pitch * self._size
        self._products[position] = (
            plan,
            View(words[2].operand, [copies * pitch // self._size or lop.results[0].shape.cells]),
        )
        if plan.is_symmetric:
            self._after.append(mirroring(self._operands[lop.outputs[0]], cols, self._cell))
        if plan.gains_by_packing and not (sums or plan.is_flipped):
            packed = Word(self._temporary(plan.packed_bytes))
            self._before.append(plan.packing(words[1], words[3:], packed))
        chunks = []
        for number, chunk in enumerate(self._chunks):
            item, first = divmod(chunk.start, stage.run)
            own = range(first, first + len(chunk))
            sides = (range(rows), range(cols), own) if sums else (own, range(cols), range(depth))
            chunks.append(Ranges(*sides, range(item, item + 1), number % copies * pitch))
        self._work, self._scratch = self._work + plan.work, max(self._scratch, plan.scratch)
        return plan.call(words, chunks, DEPTH if sums else ROWS, self._tiles_bytes, packed)


def _in_parts(views: Sequence[View]) -> list[View]:
    return [view[part] for view in views for part in pieces(len(view), len(view) // _CELLS_PER_CHECK, CACHE_LINE)]


def _tile_rows(stages: Sequence[Stage], row_bytes: int) -> tuple[int, int]:
    """How many a tile has, and how many of them its products need to be efficient."""
    narrow_sides = [
        min(cols, rows if stage.sums_depth else depth)
        for stage in stages
        if stage.lop.product
        for rows, cols, depth in [stage.lop.product.extents[-3:]]
    ]
    side, most = max(narrow_sides, default=0), THRESHOLDS.wide_tile_rows
    fewest = min(side, 4) * 2 or 1
    if side > THRESHOLDS.narrow_product_columns:
        fewest = min(most, 4 * side, max(most // 4, 8 * THRESHOLDS.row_tile_bytes // row_bytes))
    rows = max(THRESHOLDS.row_tile_bytes // row_bytes, fewest)
    block = _ROW_BLOCK if rows >= _ROW_BLOCK else 4 if side else 1
    return max(1, rows // block) * block, fewest


def _lay_out_scratch(lop: Lop) -> tuple[dict[int, int], int]:
    """Where each matrix that exists only as a tile starts, and the size of them all, in cells per row of a tile."""
    last_reader = {slot: number for number, stage in enumerate(lop.stages) for slot in stage.lop.inputs}
    starts: dict[int, int] = {}
    idle: dict[int, list[int]] = {}
    size = 0
    for number, stage in enumerate(lop.stages):
        widths = stage.widths
        for slot in stage.lop.outputs:
            if slot not in lop.outputs:
                if idle.get(widths[slot]):
                    starts[slot] = idle[widths[slot]].pop()
                else:
                    starts[slot], size = size, size + widths[slot]
        for slot in dict.fromkeys(stage.lop.inputs):
            if slot in starts and last_reader[slot] == number:
                idle.setdefault(widths[slot], []).append(starts[slot])
    return starts, size
