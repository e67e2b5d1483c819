"""The passes from recorded work to a plan, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from dslc.base.config import Config
from dslc.base.thresholds import THRESHOLDS
from dslc.hops import contractions, rules  # noqa: F401  (it adds a rule)
from dslc.hops.node import Hop, Work, graph_of, in_order, literal, matrix_input, number_input
from dslc.hops.product_sums import join_summed_products
from dslc.hops.products import PRODUCTS, reorder_chains
from dslc.hops.recomputing import matrices_of_pairs, recompute_pairs
from dslc.hops.rewrite import rewrite
from dslc.lops.buffers import Buffers
from dslc.lops.expressions import Term, is_write
from dslc.lops.fusion import Step, fuse
from dslc.lops.layout import Orders, assign_orders
from dslc.lops.loops import build_loop
from dslc.lops.placement import Placement, place
from dslc.lops.plan import Lop, Output, Plan, Transfer
from dslc.lops.products import lower_products
from dslc.lops.row_tiles import band_cells, tile_rows
from dslc.ops.op import GPU

_EARLY_CELLS = 1 << 18  # in all inputs that are uploaded before they are needed


def make_plan(work: Work, config: Config, use_gpu: bool) -> Plan:
    fired: Counter[str] = Counter()
    outputs = graph_of(work.entries, work.wanted)
    outputs = rewrite(outputs, rules.SIMPLIFY, fired)
    outputs = rewrite(outputs, rules.ABSORB, fired)
    if not use_gpu:
        outputs = reorder_chains(rewrite(outputs, [*PRODUCTS, *rules.FOR_ROW_TILES], fired), fired)
        outputs = join_summed_products(outputs, fired)
    min_pairs = band_cells(config) + 1 if use_gpu else THRESHOLDS.min_recomputed_cells
    outputs = recompute_pairs(outputs, fired, min_pairs, transposed=use_gpu)
    outputs, orders = assign_orders(outputs)
    hops = in_order(outputs)
    banded = matrices_of_pairs(hops, min_pairs) if use_gpu else set()
    placements = place(hops, config, use_gpu, banded)
    steps = fuse(hops, outputs, placements, orders)
    slots = {hop: slot for slot, hop in enumerate(hops)}
    lops = _lower(steps, outputs, orders, slots)
    lops = lower_products(lops, [slots[hop] for hop in outputs], slots, orders, banded)
    lops = tile_rows(lops, hops, orders, [slots[hop] for hop in outputs])

    donated = set(work.donated)
    borrowed = {slots[hop] for hop in hops if hop.op is matrix_input and hop.params[0] not in donated}
    buffers = Buffers(lops, [slots[hop] for hop in outputs], borrowed)
    return Plan(
        _with_transfers(lops, hops, placements),
        slots,
        {hop.params[0]: slots[hop] for hop in hops if hop.op in (matrix_input, number_input)},
        {slots[hop]: hop.params[0] for hop in hops if hop.op is literal},
        [Output(slots[hop], placements[hop].device, buffers.is_alone(slots[hop])) for hop in outputs],
        buffers.viewed_inputs(),
        fired,
    )


def _lower(steps: Sequence[Step], outputs: Sequence[Hop], orders: Orders, slots: Mapping[Hop, int]) -> list[Lop]:
    needed = set(outputs).union(*(step.read for step in steps))
    lops = []
    for step in steps:
        results = [root for root in step.roots if root in needed]
        loop, loads = None, list[Term]()
        if step.fused:
            loop, loads, numbers = build_loop(step, results, orders)
            matrices = [*(hop for hop, _ in loads), *(hop.inputs[0] for hop in results if is_write(hop))]
        else:
            matrices = [hop for hop in results[0].inputs if not hop.is_number]
            numbers = [hop for hop in results[0].inputs if hop.is_number]
        hops = sorted({hop for hop, _ in step.computed}, key=slots.__getitem__)
        inputs, scalars, produced = ([slots[hop] for hop in group] for group in (matrices, numbers, results))
        shapes = [hop.shape for hop in matrices]
        result_orders = [orders[hop] or "C" for hop in results]
        lops.append(lop := Lop(*step.placement, hops, results, result_orders, loop, shapes, inputs, scalars, produced))
        lop.moved = frozenset(position for position, (_, moves) in enumerate(loads) if moves)
    return lops


def _with_transfers(
    lops: Sequence[Lop], hops: Sequence[Hop], placements: Mapping[Hop, Placement]
) -> list[Lop | Transfer]:
    """Small inputs are uploaded first, so that they do not cut the GPU's work into several batches."""
    first: list[Lop | Transfer] = []
    instructions: list[Lop | Transfer] = []
    copied, early_cells = set(), 0
    for lop in lops:
        for slot in lop.inputs:
            if placements[hop := hops[slot]].device != lop.device and slot not in copied:
                copied.add(slot)
                is_early = (
                    lop.device == GPU and hop.op is matrix_input and early_cells + hop.shape.cells <= _EARLY_CELLS
                )
                early_cells += hop.shape.cells if is_early else 0
                (first if is_early else instructions).append(Transfer(lop.device, slot, hop))
        instructions.append(lop)
    return first + instructions
