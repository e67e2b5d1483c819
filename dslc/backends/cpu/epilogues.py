"""Runs the cell ops that follow a product, such as a bias, a norm, an activation or a residual, in the product's job.

Each block of the result is then used by the thread that made it, while it is in cache.
"""

from __future__ import annotations

from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.native.batch import Member
from dslc.backends.cpu.native.jobs import Blocks, Call, Job, Native, Word, table_of
from dslc.lops.loops import MIN_DEPTH, Loop, motion_of
from dslc.lops.plan import Lop


def _over(loop: Loop, rows: int, cols: int) -> Loop | None:
    """The same loop with those as its last two extents."""
    if loop.extents == (1, rows, cols):
        return loop
    if loop.extents != (1, 1, rows * cols):
        return None
    loads, stores = (
        tuple((0, each[-1] * cols, each[-1]) for each in side) for side in (loop.load_strides, loop.store_strides)
    )
    motions = zip(loop.kernel.stores, map(motion_of, stores), strict=True)
    kernel = loop.kernel._replace(
        loads=tuple(map(motion_of, loads)), stores=tuple(store._replace(motion=motion) for store, motion in motions)
    )
    return loop._replace(kernel=kernel, extents=(1, rows, cols), load_strides=loads, store_strides=stores)


def _in_step(lop: Lop, made: int, blocks: Blocks) -> Loop | None:
    loop = lop.loop
    if loop is None or lop.is_write or loop.shifts or len(loop.extents) > MIN_DEPTH or made not in lop.inputs:
        return None
    if any(store.reduction for store in loop.kernel.stores) or any(
        lop.inputs[at] != made for at in lop.overwrites.values()
    ):
        return None
    if (loop := _over(loop, blocks.rows, blocks.cols)) is None:
        return None
    reads = [strides for slot, strides in zip(lop.inputs, loop.load_strides, strict=True) if slot == made]
    return loop if all(strides[1:] == (blocks.cols, 1) for strides in reads) else None


def with_epilogue(product: Member, following: Member, lop: Lop, cell: str) -> Member | None:
    """Both as one, if `lop`, which `following` runs, is a loop that reads the product cell by cell."""
    native = product.native
    if (blocks := native.blocks) is None or (loop := _in_step(lop, made := product.outputs[0], blocks)) is None:
        return None
    inputs = [*product.inputs, *(slot for slot in lop.inputs if slot != made)]
    numbers, outputs, forms = [*product.numbers, *lop.numbers], [*lop.outputs], [*following.forms]
    if not lop.overwrites:
        outputs, forms = [*outputs, made], [*forms, *product.forms]
    operands = {slot: at for at, slot in enumerate([*inputs, *numbers, *outputs])}
    operands.setdefault(made, operands[lop.outputs[next(iter(lop.overwrites), 0)]])
    first_temporary = len(inputs) + len(numbers) + len(outputs)
    places = [operands[slot] for slot in (*product.inputs, *product.numbers, made)]
    places += range(first_temporary, first_temporary + len(native.temporaries))

    *jobs, last = (job.renumbered(places) for job in native.jobs)
    words = [Word(operands[slot]) for slot in (*lop.inputs, *lop.outputs, *lop.numbers)]
    bounds = [(0, 1, rows.start, rows.stop, cols.start, cols.stop, 0) for rows, cols in blocks.of_chunks]
    call = Call(compile_loop(loop.kernel, cell, False, blocks.cols), table_of(loop.all_strides), words, bounds)
    work = native.work + following.native.work
    joined = Native([*jobs, Job([*last.calls, call], last.rows)], work, {}, native.temporaries, native.scratch)
    frees = [slot for slot in (*product.frees, *following.frees) if slot != made or not lop.overwrites]
    return Member(joined, inputs, numbers, outputs, forms, frees)
