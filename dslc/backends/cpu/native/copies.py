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
                # Adding a cell to -0 keeps its sign.
                is_empty = f.integer("==", terms, 0)
                total = vectors.carried([f.select(is_empty, vectors.type, *map(vectors.constant, (0.0, -0.0)))])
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


def clear(tasks: Tasks, target: View) -> None:
    add_up(tasks, target.split(0, 0, len(target)), target)
