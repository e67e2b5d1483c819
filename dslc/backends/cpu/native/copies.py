"""Copies, sums and zeros for tasks, between views of any strides."""

from __future__ import annotations

from contextlib import ExitStack

from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors

_AXES = 4


def _render_summing(cell: str, lanes: int, reads_runs: bool, writes_runs: bool) -> str:
    """Takes the terms and the target, the number of terms and their stride, then each axis' extent and two strides."""
    f = Function(cell)
    (source, target), (terms, term_stride) = f.arguments(2, "ptr"), f.arguments(2)
    *outer, (length, source_step, target_step) = (f.arguments(3) for _ in range(_AXES))
    steps = 1 if reads_runs else source_step, 1 if writes_runs else target_step
    with ExitStack() as nest:
        for extent, source_stride, target_stride in outer:
            index = nest.enter_context(f.loop(extent))
            source, target = f.at(source, index, source_stride), f.at(target, index, target_stride)
        index = "0"
        for vectors in (Vectors(f, lanes), Vectors(f, 1)):
            with f.loop(length, start=index, step=vectors.lanes) as index:
                total = vectors.carried([vectors.constant(-0.0)])  # to which a cell is added without change
                with f.loop(terms, total) as term:
                    place = f.at(f.at(source, index, steps[0]), term, term_stride)
                    total[0] = vectors.emit("+", [total[0], vectors.load(place, steps[0])])
                vectors.store(total[0], f.at(target, index, steps[1]), steps[1])
    return f.text()


def add_up(tasks: Tasks, terms: View, target: View) -> None:
    """`terms` has one more axis, the first. The last axis should be a long one."""
    axes = [(1, 0, 0)] * _AXES + list(zip(target.shape, terms.strides[1:], target.strides, strict=True))
    options = tasks.lanes, terms.strides[-1] == 1, target.strides[-1] == 1
    numbers = [number for axis in axes[-_AXES:] for number in axis]
    tasks.run(_render_summing, options, terms, target, len(terms), terms.strides[0], *numbers)


def copy(tasks: Tasks, source: View, target: View) -> None:
    add_up(tasks, source.split(0, 1, len(source)), target)


def _render_clearing(cell: str, lanes: int) -> str:
    """Takes the target, the number of its runs, their length and their stride."""
    f = Function(cell)
    vectors, (target,), (runs, length, stride) = Vectors(f, lanes), f.arguments(1, "ptr"), f.arguments(3)
    mask = vectors.first_lanes(f.integer("u%", length, lanes))
    with f.loop(runs) as run:
        start = f.at(target, run, stride)
        with f.loop(length, step=lanes) as index:
            vectors.store(vectors.constant(0), f.at(start, index))
        vectors.store_masked(vectors.constant(0), f.at(start, index), mask)
    return f.text()


def clear(tasks: Tasks, target: View) -> None:
    """One contiguous run, or a row of them."""
    runs = target if len(target.shape) == 2 else target.split(0, 1, len(target))
    tasks.run(_render_clearing, [tasks.lanes], runs, *runs.shape, runs.strides[0])
