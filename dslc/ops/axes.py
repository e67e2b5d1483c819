"""Named axes, into which the rows and the columns of a matrix are folded."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import op
from dslc.ops.strides import Runs, Strides, merged, run_of, split
from dslc.values.matrix import Array, Shape


class Axis(NamedTuple):
    name: str
    size: int


Group: TypeAlias = tuple[Axis, ...]  # the last changes fastest


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


class Form(NamedTuple):
    """A matrix as an array of named axes."""

    rows: Group
    cols: Group

    @property
    def axes(self) -> Group:
        return self.rows + self.cols

    @property
    def shape(self) -> Shape:
        return Shape(size_of(self.rows), size_of(self.cols))

    def only(self, kept: Iterable[Axis]) -> Form:
        kept = set(kept)
        return Form(*(tuple(axis for axis in side if axis in kept) for side in self))

    def __str__(self) -> str:
        sides = [" ".join(axis.name for axis in side) or "1" for side in self]
        return " ".join(f"({side})" if " " in side else side for side in sides)


class Move(NamedTuple):
    """Every axis of `before` is in `after`, unless its size is 1. The cells are repeated along the others."""

    before: Form
    after: Form

    @property
    def repeats(self) -> bool:
        return any(axis.size != 1 and axis not in self.before.axes for axis in self.after.axes)

    def __str__(self) -> str:
        return f'"{self.before} -> {self.after}"'


def moved_strides(strides: Strides, how: Move) -> Strides | None:
    runs: dict[Axis, Runs] = {}
    for side, group in zip((strides.rows, strides.cols), how.before, strict=True):
        if (parts := split(side, [axis.size for axis in group])) is None:
            return None
        runs.update(zip(group, parts, strict=True))
    rows, cols = (merged(run for axis in side for run in runs.get(axis, run_of(axis.size, 0))) for side in how.after)
    return Strides(rows, cols, strides.shifts)


@op(lambda cells, how: how.after.shape, portable=True, moves=moved_strides)
def move_axes(xp: Array, cells: Array, how: Move) -> Array:
    before, after = ([axis for axis in form.axes if axis.size != 1] for form in how)
    order = [before.index(axis) for axis in after if axis in before]
    turned = cells.reshape([axis.size for axis in before]).transpose(order)
    result = xp.empty([axis.size for axis in after], cells.dtype)
    result[...] = turned.reshape([axis.size if axis in before else 1 for axis in after])
    return result.reshape(how.after.shape)


@move_axes.export
def exported_move(onnx: Graph, cells: Tensor | str, how: Move) -> str:
    before, after = ([axis for axis in form.axes if axis.size != 1] for form in how)
    order = [before.index(axis) for axis in after if axis in before]
    if order != sorted(order):
        cells = onnx("Transpose", onnx.reshape(cells, [axis.size for axis in before]), perm=order)
    if how.repeats:
        gapped = onnx.reshape(cells, [axis.size if axis in before else 1 for axis in after])
        cells = onnx("Expand", gapped, [axis.size for axis in after])
    return onnx.reshape(cells, how.after.shape)
