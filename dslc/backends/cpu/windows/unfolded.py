"""Convolution as one matrix product, whose lanes run along the pixels and images alike. So one image fills them.

The filters are its left operand, as they lie. The images are first copied into a border of zeros, with the pixels
that are a stride apart side by side. Then each tap of each row of the result is one run, to copy into the panels.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.native.copies import clear
from dslc.backends.cpu.native.jobs import Call, Job, Native, Word, start_of, table_of, turns_for
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.llvm_packing import packing_function
from dslc.backends.cpu.products.multiplication import DEPTH, Multiplication
from dslc.backends.cpu.products.runner import blocks_of, chunks_of, multiplying_all
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.views import input_view
from dslc.backends.llvm import jit
from dslc.backends.llvm.vectors import Vectors, cell_of
from dslc.base.alignment import CACHE_LINE
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Kernel, Product, Store, motion_of
from dslc.ops.windows import Axis, Window
from dslc.values.matrix import Array

_MIN_BANDED_CELLS = 600  # of one map of all images


@cache
def _unfolding(cell: str, lanes: int, width: int) -> int:
    """Its table points to each step's offset, to where the runs of each panel start, and to the runs.

    A run is the offset of one vector in the source and in its panel. What it writes too much, the next overwrites.
    """
    f = packing_function(cell)
    v, (offsets, starts, runs) = Vectors(f, lanes), f.words("%table", 3, "ptr")
    with f.loop(f.runs("%cols", width)) as panel:
        first, stop = f.words(f.word_at(starts, f.integer("+", f.integer("u/", "%first_col", width), panel)), 2)
        with f.loop("%depth") as step:
            source = f.at("%source", f.word(f.word_at(offsets, "%first_step"), step))
            target = f.at(f.past("%target", panel, "%target_panel"), step, width)
            with f.loop(stop, start=first) as run:
                origin, place = f.record(runs, run, 2)
                v.store(v.load(f.at(source, origin)), f.at(target, place))
    return jit.entry_of(f.text())


@cache
def _unfolding_turned(cell: str, lanes: int, width: int) -> int:
    """For the filters' gradient, whose columns are taps and whose depth runs along the rows of the result.

    Its table has the address of each column's offset, the length of a row, and its stride.
    """
    f = packing_function(cell)
    v, offsets, (line, stride) = Vectors(f, lanes), f.word("%table", 0, "ptr"), f.words("%table", 2, first=1)
    last, stop = f.integer("-", "%cols", 1), f.integer("+", "%first_step", "%depth")
    with f.loop(f.runs("%cols", lanes)) as group:
        cols = [f.least(f.index(group, lanes, lane), last) for lane in range(lanes)]
        sources = [f.at("%source", f.word(f.word_at(offsets, "%first_col"), col)) for col in cols]
        panel = f.past("%target", f.integer("u/", group, width // lanes), "%target_panel")
        target = f.at(panel, f.integer("u%", group, width // lanes), lanes)
        with f.loop(f.runs(stop, line), start=f.integer("u/", "%first_step", line)) as row:
            start = f.integer("*", row, line)
            first, end = f.greatest(start, "%first_step"), f.least(f.integer("+", start, line), stop)
            with f.loop(f.runs(f.integer("-", end, first), lanes)) as square:
                step = f.index(square, lanes, first)
                offset, place = f.index(row, stride, f.integer("-", step, start)), f.integer("-", step, "%first_step")
                for lane, vector in enumerate(v.transposed([v.load(f.at(source, offset)) for source in sources])):
                    v.store(vector, f.at(f.at(target, place, width), lane * width))
    return jit.entry_of(f.text())


def _phases(axis: Axis) -> int:
    return min(axis.stride, axis.taps)


def _padded_size(axis: Axis) -> int:
    return axis.out + (axis.taps - 1) // axis.stride


def _inside(axis: Axis, phase: int) -> range:
    """The positions of a phase that are in the image."""
    first = max(0, -((phase - axis.pad) // axis.stride))
    return range(first, min(_padded_size(axis), (axis.size - 1 + axis.pad - phase) // axis.stride + 1))


def _positions(axis: Axis, phase: int, inside: range) -> slice:
    """Theirs in the image."""
    first = inside.start * axis.stride + phase - axis.pad
    return slice(first, first + (len(inside) - 1) * axis.stride + 1, axis.stride)


def _copying(tasks: Tasks, source: View, target: View) -> Call:
    """In vectors that fit its short rows."""
    kernel = Kernel((motion_of(source.strides),), 0, (), (Store(0, motion_of(target.strides), None),))
    function = compile_loop(kernel, cell_of(tasks.dtype.name), False, source.shape[-1], is_fixed=True, cached=(0, 1))
    bounds = [*(bound for extent in source.shape for bound in (0, extent)), 0]
    return Call(function, table_of(source.strides + target.strides), [*map(tasks.word, (source, target))], [bounds])


def _as_table(words: Array) -> array[int]:
    return array("q", words.astype(np.int64).tobytes())


class _Padded:
    """Channel x phase down x phase across x row x column x image."""

    def __init__(self, window: Window, images: int, dtype: np.dtype, operand: int) -> None:
        self._window, self._images, self._dtype, self._operand = window, images, dtype, operand
        down, across = window.down, window.across
        self._row = _padded_size(across) * images
        self._phase = _padded_size(down) * self._row
        self._channel = _phases(down) * _phases(across) * self._phase
        self.cells = window.channels * self._channel + CACHE_LINE  # which the last run may read beyond

    def jobs(self, host: Resources, operand: int) -> Sequence[Job]:
        """A large map is cut into bands of rows, as the product's columns are, so that each thread keeps its pixels."""
        channels, down, across = self._window
        tasks, height = Tasks(host, self._operand + 1, self.cells / 4), _padded_size(down)
        source = input_view(operand, self._images, self._window)
        padded = View(
            self._operand, (channels, _phases(down), _phases(across), height, _padded_size(across), self._images)
        )
        count = min(self.cells // (5 * THRESHOLDS.native_chunk_work), THRESHOLDS.max_fused_chunks) // 2 * 2
        bands = pieces(height, min(count, height // 2, 4 * tasks.threads) if self._phase >= _MIN_BANDED_CELLS else 1)
        for band, part in tasks.each(product(bands, pieces(channels, count // len(bands)))):
            for row, col in product(range(_phases(down)), range(_phases(across))):
                rows, cols = _inside(down, row), _inside(across, col)
                rows, target = range(max(rows.start, band.start), min(rows.stop, band.stop)), padded[part, row, col]
                if len(rows) * len(cols) < math.prod(target[:, band].shape[1:3]):
                    clear(tasks, target[:, band].merged(1))
                if rows and cols:
                    ours = source[part, _positions(down, row, rows), _positions(across, col, cols)]
                    theirs = target[:, rows.start : rows.stop, cols.start : cols.stop]
                    if across.stride == 1 or self._images == 1:
                        ours, theirs = (
                            each.merged(2) if across.stride == 1 else each[:, :, :, 0] for each in (ours, theirs)
                        )
                    tasks.call(_copying(tasks, ours, theirs))
        return tasks.native().jobs

    def _offsets(self) -> array[int]:
        """Of the first cell that each tap of each channel meets."""
        channels, down, across = self._window
        channel, row, col = np.indices((channels, down.taps, across.taps)).reshape(3, -1)
        phase = row % down.stride * _phases(across) + col % across.stride
        offsets = channel * self._channel + phase * self._phase + row // down.stride * self._row
        return _as_table(offsets + col // across.stride * self._images)

    def turned_tables(self) -> list[array[int]]:
        offsets, line = self._offsets(), self._window.across.out * self._images
        line, stride = (self._phase, 0) if line == self._row else (line, self._row)
        return [table_of([start_of(offsets), line, stride]), offsets]

    def tables(self, lanes: int, width: int) -> list[array[int]]:
        _, down, across = self._window
        line = across.out * self._images
        count = down.out * line
        pieces = np.union1d(np.arange(0, count, width), np.arange(0, count, line if line < self._row else count))
        vectors = -(-np.diff(pieces, append=count) // lanes)
        cols = np.repeat(pieces - (np.cumsum(vectors) - vectors) * lanes, vectors) + np.arange(vectors.sum()) * lanes
        runs = np.c_[cols // line * self._row + cols % line, cols % width]
        starts = np.searchsorted(cols, np.arange(0, count + width, width))
        tables = [self._offsets(), _as_table(starts), _as_table(runs)]
        return [table_of(map(start_of, tables)), *tables]


class Operands(NamedTuple):
    images: int
    filters: int
    bias: int | None
    result: int  # which the one temporary follows


def convolving(host: Resources, window: Window, images: int, filters: int, operands: Operands) -> Native:
    dtype, cell, lanes = host.dtype, cell_of(host.dtype.name), jit.vector_lanes(host.dtype)
    cols, depth = window.out_pixels * images, window.channels * window.area
    nest = Product((filters, cols, depth), ((depth, 0, 1), (0, 1, cols)), ((cols, 1, 0),))
    plan = Multiplication(nest, dtype, in_tiles=True, is_unfolded=not window.pointwise)
    chunks, source, jobs, size = chunks_of(plan, host.threads.count, cuts_depth=False), operands.images, [], 0
    if not window.pointwise:
        padded = _Padded(window, images, dtype, source := operands.result + 1)
        jobs, size = list(padded.jobs(host, operands.images)), padded.cells * dtype.itemsize + CACHE_LINE
        plan.unfold_with(_unfolding(cell, lanes, plan.width), padded.tables(lanes, plan.width))
    bias = None if operands.bias is None else Word(operands.bias)
    call = plan.call([Word(operands.filters), Word(source), Word(operands.result)], chunks, DEPTH, bias=bias)
    jobs.append(Job([call], [chunk.depth for chunk in chunks], turns=turns_for(plan.work / host.threads.count)))
    return Native(jobs, plan.work, {}, [size], plan.scratch, blocks_of(plan, chunks, jobs[-1]))


def correlating(host: Resources, window: Window, images: int, filters: int) -> Native:
    """The filters' gradient. Takes the images and the gradients."""
    dtype, cols, depth = host.dtype, window.channels * window.area, window.out_pixels * images
    nest = Product((filters, cols, depth), ((depth, 0, 1), (0, depth, 1)), ((cols, 1, 0),))
    plan = Multiplication(nest, dtype, in_tiles=not window.pointwise, is_unfolded=not window.pointwise)
    if window.pointwise:
        return multiplying_all(host, plan, (1, 0), 2, filters * cols)
    padded = _Padded(window, images, dtype, source := 4)
    plan.unfold_with(
        _unfolding_turned(cell_of(dtype.name), jit.vector_lanes(dtype), plan.width), padded.turned_tables()
    )
    native = multiplying_all(host, plan, (1, source), 2, filters * cols)
    temporaries = [sum(native.temporaries), padded.cells * dtype.itemsize + CACHE_LINE]
    return native._replace(jobs=[*padded.jobs(host, 0), *native.jobs], temporaries=temporaries)


def turned_round(window: Window, filters: int) -> Window:
    """For a stride of 1, the convolution that gives the gradient of the images."""
    down, across = (Axis(axis.out, axis.taps, 1, axis.taps - 1 - axis.pad, axis.size) for axis in window[1:])
    return Window(filters, down, across)


def convolving_backward(host: Resources, window: Window, images: int, filters: int) -> Native:
    """Takes the filters and the gradients. The filters are first turned round, and swap their channels."""
    channels, area = window.channels, window.area
    native = convolving(host, turned_round(window, filters), images, channels, Operands(1, 4, None, 2))
    tasks = Tasks(host, 4, channels * filters * area)
    stored, turned = View(0, (filters, channels, area)).transpose(1, 0, 2), tasks.temporary(channels, filters, area)
    for part in tasks.each(pieces(channels, channels * filters // 4000)):
        tasks.call(_copying(tasks, stored[part, :, ::-1], turned[part]))
    turning = tasks.native()
    return native._replace(jobs=[*turning.jobs, *native.jobs], temporaries=[*native.temporaries, *turning.temporaries])
