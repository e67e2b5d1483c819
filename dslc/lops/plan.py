"""A plan: the instructions that carry out some recorded work, over numbered slots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from dslc.hops.node import Hop
from dslc.lops.loops import Loop
from dslc.ops import linalg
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
    moved: frozenset[int] = frozenset()  # the positions of the inputs that a loop reads through a move
    runners: dict[str, Runner] = field(default_factory=dict)  # by device, once it has been prepared

    @property
    def is_write(self) -> bool:
        """Whether its loop fills a block of its last input. That is copied first, unless it may be overwritten."""
        return self.loop is not None and len(self.inputs) > len(self.loop.load_strides)

    @property
    def name(self) -> str:
        return "row tiles" if self.stages else self.results[0].op.name if self.loop is None else "fused"


class Stage(NamedTuple):
    """A fused loop, a product, or a join of columns, that can run on any range of `rows`.

    A matrix with those rows is called tall. A product is either `tall %*% small`, or `t(tall) %*% tall`, whose first
    input is the matrix under the `t`.
    """

    lop: Lop
    rows: int
    tall_inputs: tuple[bool, ...]
    tall_results: tuple[bool, ...]
    row_major: bool = True  # all that is tall
    flipped: bool = False  # the first input comes transposed already

    @property
    def is_product(self) -> bool:
        return self.lop.results[0].op is linalg.matmul

    @property
    def widths(self) -> dict[int, int]:
        """The cells in one row of each tall slot."""
        lop = self.lop
        shapes = [*lop.shapes, *(hop.shape for hop in lop.results)]
        described = zip([*lop.inputs, *lop.outputs], shapes, self.tall_inputs + self.tall_results, strict=True)
        return {slot: shape.cells // self.rows for slot, shape, tall in described if tall}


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
