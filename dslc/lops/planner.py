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
from dslc.hops.shifts import split_at_shifts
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
    outputs = rewrite(outputs, [*PRODUCTS, *rules.FOR_ROW_TILES], fired)
    outputs = join_summed_products(reorder_chains(outputs, fired, config.precision if use_gpu else None), fired)
    min_pairs = band_cells(config) + 1 if use_gpu else THRESHOLDS.min_recomputed_cells
    outputs = recompute_pairs(outputs, fired, min_pairs, transposed=use_gpu)
    outputs, orders = assign_orders(outputs if use_gpu else split_at_shifts(outputs, fired))
    hops = in_order(outputs)
    banded = matrices_of_pairs(hops, min_pairs) if use_gpu else set()
    placements = place(hops, outputs, config, use_gpu, banded)
    steps = fuse(hops, outputs, placements, orders)
    if use_gpu:
        steps = _host_work_first(steps, placements)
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
        {},
    )


def _host_work_first(steps: Sequence[Step], placements: Mapping[Hop, Placement]) -> list[Step]:
    """Small work that needs nothing from the GPU, such as slicing a batch of ids, does not cut the GPU's in two."""
    early: dict[Step, None] = {}
    for step in steps:
        is_small = all(root.shape.cells <= _EARLY_CELLS // 8 for root in step.roots)
        on_host = all(placements[hop].device != GPU for hop in (*step.roots, *step.read) if not hop.is_number)
        if is_small and on_host and all(each in early for each in step.needs):
            early[step] = None
    return [*early, *(step for step in steps if step not in early)]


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
    """What is small is uploaded before the GPU's work begins, so that it does not cut that into several batches."""
    start = next((at for at, lop in enumerate(lops) if lop.device == GPU), len(lops))
    ready = {slot for lop in lops[:start] for slot in lop.outputs}
    first: list[Lop | Transfer] = []
    instructions: list[Lop | Transfer] = []
    copied, early_cells = set(), 0
    for at, lop in enumerate(lops):
        for slot in lop.inputs:
            if placements[hop := hops[slot]].device != lop.device and slot not in copied:
                copied.add(slot)
                is_ready = lop.device == GPU and (hop.op is matrix_input or slot in ready)
                is_early = is_ready and early_cells + hop.shape.cells <= _EARLY_CELLS
                early_cells += hop.shape.cells if is_early else 0
                (first if is_early or at < start else instructions).append(Transfer(lop.device, slot, hop))
        (first if at < start else instructions).append(lop)
    return first + instructions
