"""A plan: the instructions that carry out some recorded work, over numbered slots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from dslc.hops.node import Hop
from dslc.lops.loops import Loop, PerLoop, Product
from dslc.ops.op import GPU
from dslc.values.matrix import Array, Shape

# What a back end makes of a lop: it takes the input arrays and the numbers, and gives the results.
Runner: TypeAlias = Callable[[Sequence[Array], Sequence[Any]], Sequence[Array]]


@dataclass(eq=False)
class Lop:
    """One kernel call: a fused loop, the op of a single hop, or several of these that take turns on row tiles."""

    device: str
    reason: str
    hops: list[Hop]  # all that it computes, for explanations
    results: list[Hop]
    orders: list[str]  # of each result
    loop: Loop | None
    shapes: list[Shape]  # of each input
    inputs: list[int]
    numbers: list[int]
    outputs: list[int]
    overwrites: dict[int, int] = field(default_factory=dict)  # which result may take which input's memory, by position
    frees: list[int] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    product: Product | None = None
    moved: frozenset[int] = frozenset()  # the positions of the inputs that a loop reads through a move
    runners: dict[str, Runner] = field(default_factory=dict)  # by device, once it has been prepared
    recordings: dict[tuple[str, ...], Any] = field(default_factory=dict)  # of its launches, by its inputs' orders

    @property
    def is_write(self) -> bool:
        """Whether its loop fills a block of its last input. That is copied first, unless it may be overwritten."""
        return self.loop is not None and len(self.inputs) > len(self.loop.load_strides)

    @property
    def name(self) -> str:
        if self.stages and self.device == GPU:
            return "banded group" if self.has_bands else "row kernel"
        return "row tiles" if self.stages else self.results[0].op.name if self.loop is None else "fused"

    @property
    def has_bands(self) -> bool:
        """Whether it is a group on the GPU that takes several launches, for one band of rows after the other."""
        return self.device == GPU and any(stage.lop.product for stage in self.stages)


class Stage(NamedTuple):
    """A fused loop, a product, or a join of columns, that can run on any range of `rows`.

    A matrix that it takes row by row, in step with those, is called tall. It reads any other whole. A result that
    is not tall is a sum over rows, or lies in another order.
    """

    lop: Lop
    rows: int
    axes: PerLoop  # the loops that count the rows, the outermost first
    run: int  # the rows in one pass of the last of them
    tall: tuple[tuple[int, int], ...]
    columns: int = 0  # on the GPU, the length of its rows, which a group shares; 0 goes with any
    words: int = 0  # that it adds to the arguments of a row kernel, at most

    @property
    def widths(self) -> dict[int, int]:
        """The cells in one row of each tall slot."""
        return dict(self.tall)

    @property
    def touched(self) -> dict[int, int]:
        """Those of them that it reads or writes, roughly."""
        nest = self.lop.loop or self.lop.product
        return {slot: min(width, nest.cells // self.rows) if nest else width for slot, width in self.tall}

    @property
    def sums_depth(self) -> bool:
        """Whether it is a product whose depth is the rows."""
        return self.lop.product is not None and self.axes[-1] == len(self.lop.product.extents) - 1

    @property
    def copied(self) -> int:
        """The cells of its sums over rows, times the rows that add to each. Every chunk of those needs a copy."""
        if self.lop.product is not None:
            return self.lop.results[0].shape.cells * self.run * self.sums_depth
        results = zip(self.lop.outputs, self.lop.results, strict=True)
        return sum(hop.shape.cells for slot, hop in results if slot not in self.widths) * self.rows


class Transfer(NamedTuple):
    """Copies a slot's matrix to the other side, which then keeps both copies."""

    device: str  # where to
    slot: int
    hop: Hop


class Output(NamedTuple):
    slot: int
    device: str
    owned: bool  # it shares its memory with nothing else that outlives the plan


class Plan(NamedTuple):
    instructions: list[Lop | Transfer]
    slots: dict[Hop, int]
    inputs: dict[int, int]  # the plan's slot for each slot of the tape
    literals: dict[int, float]
    outputs: list[Output]
    viewed: list[int]  # slots of inputs that an output is a view of
    rewrites: Counter[str]
    histories: dict[range, Any]  # what the GPU keeps for each run of instructions. All sizes of a plan share it
