"""Gives each hop a device and a reason. A pure function of the graph, where its inputs are, and the settings."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from dslc.base.config import Config
from dslc.hops.node import Hop, matrix_input, users_of
from dslc.lops.layout import relayout
from dslc.ops import reorg
from dslc.ops.axes import move_axes
from dslc.ops.op import CPU, GPU, Op
from dslc.values.matrix import Shape

PINNED = "pinned by #@ "


class Placement(NamedTuple):
    device: str
    reason: str


def decide(op: Op, shapes: Sequence[Shape], resident: bool, pin: str | None, config: Config) -> Placement:
    """`shapes` are those of the operands and the result; `resident` tells whether an operand is on the GPU."""
    sizes = [shape.cells for shape in shapes]
    if pin == CPU:
        return Placement(CPU, PINNED + CPU)
    if not op.portable and GPU not in op.kernels:
        return Placement(CPU, "no GPU kernel")
    if not min(sizes):
        return Placement(CPU, "an empty matrix")
    if config.gpu_memory is not None and sum(sizes) * (4 if config.precision == "float32" else 8) > config.gpu_memory:
        return Placement(CPU, "larger than --gpu-memory")
    if pin == GPU:
        return Placement(GPU, PINNED + GPU)
    if config.force_gpu:
        return Placement(GPU, "--force-gpu")
    if resident:
        return Placement(GPU, "an operand is on the GPU")
    if op is reorg.window:
        return Placement(CPU, "its operand is on the CPU")
    if max(sizes) >= config.gpu_threshold:
        return Placement(GPU, f"{max(sizes):,} cells reach the threshold of {config.gpu_threshold:,}")
    return Placement(CPU, f"{max(sizes):,} cells are under the threshold of {config.gpu_threshold:,}")


def place(
    hops: Sequence[Hop], outputs: Sequence[Hop], config: Config, use_gpu: bool, banded: Collection[Hop]
) -> dict[Hop, Placement]:
    """Numbers get no place: they are passed to whichever kernel uses them. What is `banded` need not fit whole."""
    placements: dict[Hop, Placement] = {}
    for hop in hops:
        if hop.op is matrix_input:
            placements[hop] = Placement(GPU if hop.params[2] else CPU, "input")
        elif not use_gpu and not hop.is_number:
            placements[hop] = Placement(CPU, "no GPU in use")
        elif not hop.is_number:
            resident = any(placements[each].device == GPU for each in hop.inputs if not each.is_number)
            involved = (hop, *hop.inputs)
            settings = config._replace(gpu_memory=None) if any(each in banded for each in involved) else config
            placements[hop] = decide(hop.op, [each.shape for each in involved], resident, hop.pin, settings)
    if use_gpu:
        _follow_users(hops, placements)
        _make_where_used(hops, outputs, placements, config)
    return placements


def _follow_users(hops: Sequence[Hop], placements: dict[Hop, Placement]) -> None:
    """Making a constant, a view or a copy is not worth a transfer of its own."""
    users = users_of(hops)
    for hop in reversed(hops):
        if (
            (hop.op.view or hop.op in (reorg.fill, relayout, move_axes))
            and hop.op.portable
            and not hop.pin
            and users[hop]
        ):
            used_on = {placements[user].device for user in users[hop]}
            from_gpu = any(placements[each].device == GPU for each in hop.inputs if not each.is_number)
            if len(used_on) == 1 and placements[hop].device not in used_on and not from_gpu:
                placements[hop] = Placement(used_on.pop(), "where it is used")


def _make_where_used(
    hops: Sequence[Hop], outputs: Sequence[Hop], placements: dict[Hop, Placement], config: Config
) -> None:
    """Small work for the GPU alone is done there, unless that takes more uploads. So a causal mask takes none."""
    sources: dict[Hop, set[Hop]] = {}  # what each small hop on the CPU stems from, and would have to be uploaded
    for hop in hops:
        if hop.inputs and placements[hop].device == CPU and hop.op is not reorg.window:
            shapes = [hop.shape, *(each.shape for each in hop.inputs)]
            if decide(hop.op, shapes, True, hop.pin, config).device == GPU:
                given = [each for each in hop.inputs if not each.is_number]
                sources[hop] = set().union(*(sources.get(each, {each}) for each in given))
    users, kept = users_of(hops), set(outputs)
    for hop in reversed(sources):
        is_for_gpu = hop not in kept and all(placements[user].device == GPU for user in users[hop])
        if is_for_gpu and len(sources[hop]) <= 1 and sum(each.shape.cells for each in sources[hop]) <= hop.shape.cells:
            placements[hop] = Placement(GPU, "where it is used")
