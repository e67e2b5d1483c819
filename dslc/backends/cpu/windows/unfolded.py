"""Convolution as one matrix product, whose lanes run along the pixels and images alike. So one image fills them.

The filters are its left operand, as they lie. The images are first copied into a border of zeros, with the pixels
that are a stride apart side by side. Then each tap of each row of the result is one run, to copy into the panels.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.native.jobs import Call, Job, Native, Word, start_of, table_of, turns_for
from dslc.backends.cpu.native.partials import Partials
from dslc.backends.cpu.products.llvm_packing import packing_function
from dslc.backends.cpu.products.multiplication import DEPTH, Multiplication
from dslc.backends.cpu.products.runner import blocks_of, chunks_of, multiplying_all, ranges
from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm import jit
from dslc.backends.llvm.vectors import Vectors, cell_of
from dslc.base.alignment import CACHE_LINE
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Kernel, PerLoop, Product, Store, motion_of
from dslc.ops import reduce
from dslc.ops.windows import Axis, Window
from dslc.values.matrix import Array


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


def _copying(cell: str, words: list[Word], strides: tuple[PerLoop, PerLoop], bounds: list[PerLoop], inner: int) -> Call:
    kernel = Kernel((motion_of(strides[0]),), 0, (), (Store(0, motion_of(strides[1]), None),))
    function = compile_loop(kernel, cell, False, inner, is_fixed=True)
    return Call(function, table_of([*strides[0], *strides[1]]), words, [(*each, 0) for each in bounds])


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

    def jobs(self, operand: int) -> Iterator[Job]:
        channels, down, across = self._window
        cell, size, images = cell_of(self._dtype.name), self._dtype.itemsize, self._images
        phases = [(row, col) for row in range(_phases(down)) for col in range(_phases(across))]
        inside = [(_inside(down, row), _inside(across, col)) for row, col in phases]
        if sum(len(rows) * len(cols) for rows, cols in inside) * images < self._channel:
            yield Partials(self._operand, 1, self.cells, cell, reduce.total).setting()
        count = min(self.cells // (5 * THRESHOLDS.native_chunk_work), THRESHOLDS.max_fused_chunks) // 2 * 2
        parts, line, calls = ranges(channels, count), across.size * images, []
        for number, ((row, col), (rows, cols)) in enumerate(zip(phases, inside, strict=True)):
            source = (rows.start * down.stride + row - down.pad) * line + (
                cols.start * across.stride + col - across.pad
            ) * images
            target = number * self._phase + rows.start * self._row + cols.start * images
            nest = [
                (len(rows), down.stride * line, self._row),
                (len(cols), across.stride * images, images),
                (images, 1, 1),
            ]
            nest = nest[:2] if images == 1 else [nest[0], (len(cols) * images, 1, 1)] if across.stride == 1 else nest
            extents, ours, theirs = zip(*nest, strict=True)
            bounds = [
                (part.start, part.stop, *(bound for extent in extents for bound in (0, extent))) for part in parts
            ]
            words = [Word(operand, source * size), Word(self._operand, target * size)]
            if rows and cols:
                calls.append(
                    _copying(cell, words, ((down.size * line, *ours), (self._channel, *theirs)), bounds, extents[-1])
                )
        if calls:
            yield Job(calls)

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
    product = Product((filters, cols, depth), ((depth, 0, 1), (0, 1, cols)), ((cols, 1, 0),))
    plan = Multiplication(product, dtype, in_tiles=True, is_unfolded=not window.pointwise)
    chunks, source, jobs, size = chunks_of(plan, host.threads.count, cuts_depth=False), operands.images, [], 0
    if not window.pointwise:
        padded = _Padded(window, images, dtype, source := operands.result + 1)
        jobs, size = list(padded.jobs(operands.images)), padded.cells * dtype.itemsize + CACHE_LINE
        plan.unfold_with(_unfolding(cell, lanes, plan.width), padded.tables(lanes, plan.width))
    bias = None if operands.bias is None else Word(operands.bias)
    call = plan.call([Word(operands.filters), Word(source), Word(operands.result)], chunks, DEPTH, bias=bias)
    jobs.append(Job([call], [chunk.depth for chunk in chunks], turns=turns_for(plan.work / host.threads.count)))
    return Native(jobs, plan.work, {}, [size], plan.scratch, blocks_of(plan, chunks, jobs[-1]))


def correlating(host: Resources, window: Window, images: int, filters: int) -> Native:
    """The filters' gradient. Takes the images and the gradients."""
    dtype, cols, depth = host.dtype, window.channels * window.area, window.out_pixels * images
    product = Product((filters, cols, depth), ((depth, 0, 1), (0, depth, 1)), ((cols, 1, 0),))
    plan = Multiplication(product, dtype, in_tiles=not window.pointwise, is_unfolded=not window.pointwise)
    if window.pointwise:
        return multiplying_all(host, plan, (1, 0), 2, filters * cols)
    padded = _Padded(window, images, dtype, source := 4)
    plan.unfold_with(
        _unfolding_turned(cell_of(dtype.name), jit.vector_lanes(dtype), plan.width), padded.turned_tables()
    )
    native = multiplying_all(host, plan, (1, source), 2, filters * cols)
    temporaries = [sum(native.temporaries), padded.cells * dtype.itemsize + CACHE_LINE]
    return native._replace(jobs=[*padded.jobs(0), *native.jobs], temporaries=temporaries)


def turned_round(window: Window, filters: int) -> Window:
    """For a stride of 1, the convolution that gives the gradient of the images."""
    down, across = (Axis(axis.out, axis.taps, 1, axis.taps - 1 - axis.pad, axis.size) for axis in window[1:])
    return Window(filters, down, across)


def convolving_backward(host: Resources, window: Window, images: int, filters: int) -> Native:
    """Takes the filters and the gradients. The filters are first turned round, and swap their channels."""
    channels, area, size, turned = window.channels, window.area, host.dtype.itemsize, 4
    native = convolving(host, turned_round(window, filters), images, channels, Operands(1, turned, None, 2))
    bounds: list[PerLoop] = [
        (part.start, part.stop, 0, filters, 0, area) for part in ranges(channels, channels * filters // 4000)
    ]
    strides = (area, channels * area, -1), (filters * area, area, 1)
    turning = _copying(cell_of(host.dtype.name), [Word(0, (area - 1) * size), Word(turned)], strides, bounds, area)
    temporaries = [*native.temporaries, channels * filters * area * size]
    return native._replace(jobs=[Job([turning]), *native.jobs], temporaries=temporaries)
