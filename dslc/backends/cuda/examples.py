"""Small examples of each family of kernels, on which it is held against the reference kernels before its first use.

Made-up cells cost the same however large the script's matrices are. They are small whole numbers, so that rounding
raises no false alarm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dslc.base.config import Config
from dslc.hops import node
from dslc.lops.plan import Lop
from dslc.lops.planner import make_plan
from dslc.ops import (
    absence,
    axes,
    cell,
    compressed,
    einsum,
    gather,
    linalg,
    random,
    reduce,
    reorg,
    scans,
    scatter,
    selection,
    structure,
    top_k,
)
from dslc.ops.axes import Axis, Form, Move
from dslc.ops.op import Op
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_ROWS, _COLS = 300, 6  # enough for several blocks of threads, merges of runs, and pieces of sums
_TOLERANCE = 1e-6  # for normal random numbers
_JOINS = (reorg.join_rows, reorg.join_columns, reorg.append_columns)
_LOOPS, _NAMED_AXES = "the kernel for fused loops", "the kernel for named axes"


class Example(NamedTuple):
    op: Op
    operands: Sequence[Any]
    params: tuple[Any, ...] = ()


def _whole(rows: int, cols: int, low: int = -4, high: int = 4) -> Array:
    return np.random.default_rng([rows, cols, high]).integers(low, high + 1, (rows, cols)).astype(float)


def _loops() -> Iterator[Example]:
    cells = _whole(_ROWS, _COLS)
    yield Example(cell.subtract, [cells, _whole(_ROWS, 1)])
    for scope in (reduce.ALL, reduce.EACH_ROW, reduce.EACH_COLUMN):
        yield Example(reduce.total, [cells], (scope,))


def _slices() -> Iterator[Example]:
    yield Example(reorg.window, [_whole(_ROWS, _COLS), 7, 2], (Shape(280, 3),))
    yield Example(reorg.insert, [_whole(_ROWS, _COLS), _whole(280, 3), 7, 2])


_B, _H, _T, _S, _D = map(Axis, "bhtsd", (3, 2, 5, 7, 4))


def _named_axes() -> Iterator[Example]:
    before, cells = Form((_B, _T), (_H, _S, _D)), _whole(15, 56)
    yield Example(axes.move_axes, [cells], (Move(before, Form((_H, _B), (_D, _T, _S))),))
    yield Example(reduce.total, [cells], (reduce.onto(before, Form((_B,), (_S,))),))


def _stacks() -> Iterator[Example]:
    queries, keys, scores = Form((_B,), (_T, _H, _D)), Form((_B,), (_S, _H, _D)), Form((_B, _H, _T), (_S,))
    for *operands, result in ((queries, keys, scores), (scores, keys, queries), (scores, queries, keys)):
        cells = [_whole(*form.shape) for form in operands]
        yield Example(einsum.contract, cells, (einsum.Equation(tuple(operands), result),))


def _gathers() -> Iterator[Example]:
    cells, rows, cols = _whole(_ROWS, _COLS), _whole(_ROWS, 1, 1, _ROWS), _whole(_ROWS, 4, 1, _COLS)
    yield Example(gather.take, [cells, rows], (0,))
    yield Example(gather.take, [cells.T, rows], (1,))
    yield Example(gather.put, [cells, _whole(3, _COLS), np.array([[299.0], [1], [17]])], (0,))
    yield Example(top_k.take_in_rows, [cells, cols])
    yield Example(scatter.gather_cells, [cells, rows + 9, cols])


def _scatters() -> Iterator[Example]:
    rows, positions = _whole(_ROWS, _COLS), _whole(_ROWS, 1, 1, 3)
    yield Example(gather.add_rows, [_whole(4, _COLS), rows, positions])
    yield Example(gather.last_occurrences, [positions])
    yield Example(scatter.scatter_cells, [rows, positions, _whole(_ROWS, _COLS, 1, 5)], (Shape(3, 4),))


def _sorts() -> Iterator[Example]:
    cells = _whole(_ROWS, _COLS)
    cells[cells == 3] = np.nan
    yield Example(selection.sorting_order, [cells], ((1, 0), True))
    yield Example(selection.sort_rows, [cells], ((2,), False))
    yield Example(top_k.top_columns, [cells.T], (70,))


def _moves() -> Iterator[Example]:
    cells = _whole(_ROWS, _COLS)
    yield Example(reorg.sequence, [3.0, 2.0], (Shape(_ROWS, 1),))
    yield Example(reorg.join_rows, [cells, _whole(2, _COLS)])
    yield Example(reorg.append_columns, [cells, _whole(_ROWS, 1)])
    yield Example(structure.triangle, [cells], (True, False))
    yield Example(structure.reverse_rows, [cells])


def _scans() -> Iterator[Example]:
    yield Example(scans.running_sum, [_whole(_ROWS, _COLS)], (scans.DOWN,))
    yield Example(scans.running_maximum, [_whole(_COLS, _ROWS, 0, 999)], (scans.ACROSS,))


def _special_products() -> Iterator[Example]:
    left, right = _whole(5, _ROWS), _whole(_ROWS, _COLS)
    rows, columns = left.nonzero()
    parts = compressed.parts_of(np.searchsorted(rows, range(6)), columns, left[rows, columns])
    yield Example(compressed.sparse_times_dense, [*parts, right])
    yield Example(linalg.product_if, [np.ones((1, 1)), left, right])
    spoilt = right.copy()
    spoilt[np.flatnonzero(left[0] == 0)[0], 0] = np.nan
    yield Example(absence.mend_product, [left @ spoilt, left, spoilt], ((True, False),))


def _draws() -> Iterator[Example]:
    yield Example(random.rand, [7, 0.0, 1.0, 1.0], (Shape(1003, 3), "normal"))
    for low, sparsity in ((0.0, 1.0), (1.0, 0.9), (0.0, 0.7), (0.0, 0.1)):
        yield Example(random.rand, [2**47 + 5, low, 1.0, sparsity], (Shape(2, 1003), "uniform"))


# The name of each family, its examples, and the ops that need it.
FAMILIES: dict[str, tuple[Callable[[], Iterator[Example]], Sequence[Op]]] = {
    _LOOPS: (_loops, []),
    "the kernel for slices and writes": (_slices, [reorg.window, reorg.insert]),
    _NAMED_AXES: (_named_axes, [axes.move_axes]),
    "the kernel for stacks of products": (_stacks, [einsum.stacked_product]),
    "the kernel for vector indices": (_gathers, [gather.take, gather.put, top_k.take_in_rows, scatter.gather_cells]),
    "the kernel for scattered sums": (_scatters, [gather.add_rows, gather.last_occurrences, scatter.scatter_cells]),
    "the kernel for sorting": (_sorts, [selection.sorting_order, selection.sort_rows, top_k.top_columns]),
    "the kernel for sequences and joins": (
        _moves,
        [reorg.sequence, *_JOINS, structure.triangle, structure.reverse_rows],
    ),
    "the kernel for scans": (_scans, [scans.running_sum, scans.running_minimum, scans.running_maximum]),
    "the kernel for sparse and checked products": (
        _special_products,
        [compressed.sparse_times_dense, linalg.product_if, absence.mend_product],
    ),
    "the kernel for random numbers": (_draws, [random.rand]),
}
_FAMILY_OF = {op: name for name, (_, ops) in FAMILIES.items() for op in ops}


def families_of(lop: Lop) -> list[str]:
    names = [
        _NAMED_AXES if isinstance(hop.op, reduce.Reduction) and hop.params[0].spread else _FAMILY_OF.get(hop.op)
        for hop in lop.hops
    ]
    return [name for name in dict.fromkeys([lop.loop and _LOOPS, *names]) if name in FAMILIES]


def passes_examples(device: Device, family: str) -> bool:
    examples = cache(lambda: list(FAMILIES[family][0]()))

    def on_host() -> list[Array]:
        with np.errstate(invalid="ignore"):
            return [op.kernel(np, *operands, *params) for op, operands, params in examples()]

    return device.trials.passes(family, None, lambda: [_on_device(device, x) for x in examples()], on_host, _TOLERANCE)


def _on_device(device: Device, example: Example) -> Array:
    """By a plan of its own."""
    entries: list[node.Entry] = []
    given = []
    for each in example.operands:
        if isinstance(each, np.ndarray):
            cells = each.astype(device.dtype, order="C" if each.flags.c_contiguous else "F")
            entries.append((node.Form.DENSE, Shape(*cells.shape), "C" if cells.flags.c_contiguous else "F", True))
            given.append(device.upload(cells))
        else:
            entries.append((node.Form.NUMBER,))
            given.append(each)
    work = node.Work((*entries, (example.op, example.params, *range(len(given)))), (len(given),), ())
    plan = make_plan(work, Config(force_gpu=True, precision=device.dtype.name), True)
    values = plan.literals | {slot: given[on_tape] for on_tape, slot in plan.inputs.items()}
    for lop in plan.instructions:
        assert isinstance(lop, Lop)
        results = device.prepare(lop)([values[slot] for slot in lop.inputs], [values[slot] for slot in lop.numbers])
        values.update(zip(lop.outputs, results, strict=True))
    return values[plan.outputs[0].slot]
