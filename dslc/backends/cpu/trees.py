"""Histograms and the way down a tree, in machine code. Threads share columns or rows, so no sum depends on them."""

from __future__ import annotations

import weakref
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, optimised
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import trees
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array

_SECONDS_PER_LOOK = 2e-8  # that NumPy takes for one cell of the features
_LOOKS_PER_TASK = 250_000
_MAX_LANES = 8  # statistics that one pass adds up
_TOGETHER = 5  # histograms that one pass over a group's rows fills, which stay in first-level cache
_BAND_ROWS = 16_384  # which stay in second-level cache while each group picks its own
_AHEAD = 24  # rows that are fetched before their turn
_WALKERS = 8  # rows that descend side by side, as each waits for its next node


class _Packed(NamedTuple):
    codes: Array  # less 1
    bins: int
    is_exact: bool  # no fraction was cut off


# A copy of each matrix of codes in one or two bytes to a cell, for as long as it lives. It never changes once it has
# been an operand here.
_packed: dict[int, _Packed] = {}


def _packed_codes(codes: Array, bins: int) -> Array:
    if id(codes) not in _packed or _packed[id(codes)].bins > bins:
        trees.require_range(codes, 1, bins, "histograms: the codes")
        small = np.empty(codes.shape, np.uint8 if bins <= 256 else np.uint16)
        np.subtract(codes, 1, out=small, casting="unsafe")
        is_exact = all((codes[rows] - 1 == small[rows]).all() for rows in pieces(len(codes), codes.size >> 15))
        _packed[id(codes)] = _Packed(small, bins, is_exact)
        weakref.finalize(codes, _packed.pop, id(codes), None)
    return _packed[id(codes)].codes


@kernel_for(CPU, trees.histograms)
def histograms(host: Resources, codes: Array, values: Array, groups: Array, columns: Array, bins: int) -> Array:
    (count, width), looks = columns.shape, len(codes) * columns.shape[1]
    if bins > 2**16 or not host.heat.family_is_hot("trees", looks * _SECONDS_PER_LOOK):
        return NotImplemented
    trees.check_histograms(codes, values, groups, columns, bins)
    packed, offsets = _packed_codes(codes, bins), columns.astype(np.int64, order="C") - 1
    result = host.empty((count, width, bins, values.shape[1]))

    members, bands = np.empty(len(codes) + _AHEAD, np.int64), pieces(len(codes), -(-len(codes) // _BAND_ROWS))
    starts = np.zeros((len(bands), count + 3), np.int64)
    for rows, own in zip(bands, starts, strict=True):
        kernel(_render_members, host.dtype)(groups[rows], members[rows], own, rows.stop - rows.start, count)

    def fill(some: Array, sums: Array, part: slice) -> None:
        sums[:, part] = 0
        add = kernel(_render_sums, host.dtype, 8 * packed.itemsize, some.shape[1], sums.shape[-1])
        sizes = packed.shape[1], *some.strides, count, width, bins, part.start, part.stop
        for rows, own in zip(bands, starts, strict=True):
            add(packed[rows], some[rows], members[rows], own[1:], offsets, sums, *sizes)

    parts = pieces(width, min(looks // _LOOKS_PER_TASK, host.threads.count))
    for first in range(0, values.shape[1], _MAX_LANES):
        some = values[:, first : first + _MAX_LANES]
        shape = count, width, bins, 1 << (some.shape[1] - 1).bit_length()
        sums = result if (result.shape, result.dtype) == (shape, float) else np.empty(shape)
        host.threads.map(partial(fill, some, sums), parts)
        if sums is not result:
            result[..., first : first + _MAX_LANES] = sums[..., : some.shape[1]]
    return result.reshape(count, values.shape[1] * width * bins)


def _whole(f: Function, address: str) -> str:
    return f.convert(Vectors(f, 1).cast(f.load(f.cell, address), f.cell, "double"), float, int)


def _render_members(cell: str) -> str:
    """A counting sort of the rows by group. It leaves the start of group g in word g of the starts, from group 1 on."""
    f = Function(cell)
    (groups, members, starts), (rows, count) = f.arguments(3, "ptr"), f.arguments(2)

    def take_one(row: str, shift: int) -> str:
        counter = f.word_at(starts, f.integer("+", _whole(f, f.at(groups, row)), shift))
        f.store(int, f.integer("+", before := f.load(int, counter), 1), counter)
        return before

    with f.loop(rows) as row:
        take_one(row, 2)
    with f.loop(count) as group:
        below, own = (f.word_at(starts, f.integer("+", group, shift)) for shift in (2, 3))
        f.store(int, f.integer("+", f.load(int, below), f.load(int, own)), own)
    with f.loop(rows) as row:
        f.store(int, row, f.word_at(members, take_one(row, 1)))
    return f.text()


@optimised
def _render_sums(cell: str, code_bits: int, statistics: int, lanes: int) -> str:
    """The sums are doubles, by group, column, bin and statistic."""
    f, code_type = Function(cell), f"i{code_bits}"
    given, doubles = Vectors(f, lanes), Vectors(f, lanes, "double")
    codes, values, members, starts, chosen, sums = f.arguments(6, "ptr")
    row_length, row_bytes, column_bytes, count, width, bins, first_column, end_column = f.arguments(8)
    histogram_cells = f.integer("*", bins, lanes)

    def add(group: str, first: str, together: int) -> None:
        histograms = [f.index(group, width, f.integer("+", first, each)) for each in range(together)]
        columns = [f.at(codes, f.word(chosen, each), kind=code_type) for each in histograms]
        targets = [f.at(sums, each, histogram_cells, "double") for each in histograms]
        start, stop = f.words(f.word_at(starts, group), 2)
        with f.loop(stop, start=start) as member:
            coming = f.word(members, f.integer("+", member, _AHEAD))
            f.prefetch(f.past(values, coming, row_bytes))
            f.prefetch(f.at(codes, coming, row_length, code_type))
            own = f.past(values, row := f.word(members, member), row_bytes)
            places = [f.past(own, min(lane, statistics - 1), column_bytes) for lane in range(lanes)]
            amounts = given.cast(given.gather(places) if lanes > 1 else given.load(own), cell, "double")
            for column, target in zip(columns, targets, strict=True):
                code = f.load(code_type, f.at(column, row, row_length, code_type))
                place = f.at(target, f.let(f"zext {code_type} {code} to i64"), lanes, "double")
                doubles.store(doubles.emit("+", [doubles.load(place), amounts]), place)

    with f.loop(count) as group:
        first = first_column
        for together in range(_TOGETHER, 0, -1):
            with f.loop(end_column, start=first, step=together) as first:
                add(group, first, together)
    return f.text()


@kernel_for(CPU, trees.descend)
def descend(host: Resources, cells: Array, nodes: Array, starts: Array, ties_left: bool) -> Array:
    looks = len(cells) * len(nodes).bit_length()
    if not cells.size or not host.heat.family_is_hot("trees", looks * _SECONDS_PER_LOOK):
        return NotImplemented
    trees.check_descent(cells, nodes, starts)
    shift, code_bits = 0, 0
    if (packed := _packed.get(id(cells))) and packed.is_exact:  # these fit in the cache
        cells = packed.codes
        shift, code_bits = 1, 8 * cells.itemsize
    # A leaf leads to itself, by a comparison with NaN. So walkers need no test of their own.
    is_inner, table = nodes[:, 0] >= 1, np.empty((len(nodes), 3), np.int64)
    table[:, 0] = np.where(is_inner, nodes[:, 0].astype(np.int64) - 1, 0) * cells.strides[1]
    table[:, 1] = np.where(is_inner, nodes[:, 1].astype(float) - shift, np.nan).view(np.int64)
    table[:, 2] = np.where(is_inner, nodes[:, 2] - 1, np.arange(len(nodes)))
    result, walk = host.empty((len(cells), 1)), kernel(_render_descent, host.dtype, ties_left, code_bits)
    host.threads.map(
        lambda rows: walk(cells[rows], table, starts[rows], result[rows], rows.stop - rows.start, cells.strides[0]),
        pieces(len(cells), looks // _LOOKS_PER_TASK),
    )
    return result


@optimised
def _render_descent(cell: str, ties_left: bool, code_bits: int) -> str:
    """A node is three words: the bytes before its feature in a row, its threshold as a double, and its left child."""
    f = Function(cell)
    one = Vectors(f, 1, "double")
    (cells, table, starts, result), (count, row_bytes) = f.arguments(4, "ptr"), f.arguments(2)
    walkers = [f.slot(int) for _ in range(_WALKERS)]
    with f.loop(f.runs(count, _WALKERS)) as turn:
        rows = [f.least(f.index(turn, _WALKERS, walker), f.integer("-", count, 1)) for walker in range(_WALKERS)]
        for walker, row in zip(walkers, rows, strict=True):
            f.put(walker, f.integer("-", _whole(f, f.at(starts, row)), 1))
        with f.repeat() as go_on_if:
            ahead = [f.integer("^", at := f.get(each), f.word(f.word_at(table, at, 3), 2)) for each in walkers]
            go_on_if(f.integer("!=", reduce(partial(f.integer, "|"), ahead), 0))
            for walker, row in zip(walkers, rows, strict=True):
                node = f.word_at(table, f.get(walker), 3)
                place = f.past(f.past(cells, row, row_bytes), f.word(node, 0))
                if code_bits:
                    value = f.let(f"uitofp i{code_bits} {f.load(f'i{code_bits}', place)} to double")
                else:
                    value = one.cast(f.load(cell, place), cell, "double")
                goes_right = one.emit(">" if ties_left else ">=", [value, f.word(node, 1, float)])
                f.put(walker, f.integer("+", f.word(node, 2), f.convert(goes_right, bool, int)))
        for walker, row in zip(walkers, rows, strict=True):
            leaf = f.convert(f.integer("+", f.get(walker), 1), int, float)
            f.store(cell, one.cast(leaf, "double", cell), f.at(result, row))
    return f.text()
