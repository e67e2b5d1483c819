"""Whether two results of the same work agree, as far as rounding lets them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dslc.base.config import Config
from dslc.hops.node import Hop, in_order, matrix_input
from dslc.ops import cell, reduce, reorg
from dslc.runtime.replay import replay
from dslc.values import scalars
from dslc.values.matrix import Array

_JITTER = 16  # roundings, by which each op's result is disturbed
_MARGIN = 8  # times what the jitter does to a result
# They copy or pick cells. To disturb those would break ties that hold on every path, as in `D == rowMins(D)`.
_EXACT_OPS = (reduce.smallest, reduce.largest, cell.minimum, cell.maximum, cell.select, cell.relu, reorg.fill)


class Difference(NamedTuple):
    wrong: int
    cells: int
    position: tuple[int, int]  # of the worst
    got: float
    wanted: float

    def __str__(self) -> str:
        values = f"{scalars.text(self.got)} in place of {scalars.text(self.wanted)}"
        if self.cells == 1:
            return values
        row, column = (each + 1 for each in self.position)
        return f"{self.wrong:,} of {self.cells:,} cells differ, the worst in row {row}, column {column}: {values}"


def rounding_of(config: Config) -> float:
    """The relative error of one operation."""
    if config.bfloat16 and (config.gpu or config.force_gpu):
        return 2.0**-8
    return 2.0**-11 if config.tf32 and config.precision == "float32" else float(np.finfo(config.precision).eps)


def difference(got: Array, wanted: Array, rounding: float, noise: float = 0.0) -> Difference | None:
    """Cells may be off by `noise`, and by the square root of `rounding` relative to their own and the mean size."""
    finite = np.isfinite(wanted)
    sizes = np.where(finite, np.abs(wanted), 0)
    errors = np.abs(got - wanted)
    allowed = rounding**0.5 * (sizes + (sizes / max(sizes.size, 1)).sum()) + noise
    wrong = ~np.where(finite, errors <= allowed, (got == wanted) | (np.isnan(got) & np.isnan(wanted)))
    if not wrong.any():
        return None
    row, column = map(int, np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape))
    worst = float(got[row, column]), float(wanted[row, column])
    return Difference(int(np.count_nonzero(wrong)), wrong.size, (row, column), *worst)


def reference(outputs: list[Hop], inputs: Mapping[int, Any], dtype: np.dtype) -> list[Array]:
    """What the eager run gives. The inputs are numbers and host arrays."""

    def compute(hop: Hop, operands: list[Any], is_last: bool) -> Array:
        if hop.op is matrix_input:
            return operands[0]
        return np.asarray(hop.op.kernel(np, *operands, *hop.params), dtype)

    return replay(outputs, in_order(outputs), dict(inputs), compute)


def noise_in(
    outputs: Sequence[Hop], inputs: Mapping[int, Any], exact: Iterable[Array], dtype: np.dtype, rounding: float
) -> list[float]:
    """How far rounding can move each result, found by running the work again with more of it.

    A sum that cancels is all rounding error, and a comparison of such a sum may go either way.
    """
    random = np.random.default_rng(0)

    def jitter(xp: Array, cells: Array) -> Array:
        factors = 1 + _JITTER * rounding * random.uniform(-1, 1, cells.shape)
        return cells if np.array_equal(cells, np.rint(cells)) else cells * factors

    disturb = cell.CellOp("jitter", jitter)
    rebuilt: dict[Hop, Hop] = {}
    for hop in in_order(outputs):
        same = hop.with_inputs(tuple(rebuilt[operand] for operand in hop.inputs))
        rounds = hop.inputs and not hop.op.view and hop.op not in _EXACT_OPS
        rebuilt[hop] = same.derive(disturb, [same]) if rounds else same
    disturbed = reference([rebuilt[hop] for hop in outputs], inputs, dtype)
    moves = (np.abs(mine - theirs) for mine, theirs in zip(disturbed, exact, strict=True))
    return [_MARGIN * float(np.max(each, initial=0, where=np.isfinite(each))) for each in moves]
