"""Renders the copying of a block of an operand into panels, in which each step of the depth follows the one before.

A packer's own table holds the operand's strides along the depth and across, in bytes. It may write up to a vector's
lanes of steps past the end of a panel.
"""

from __future__ import annotations

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.base.alignment import CACHE_LINE

PACKING_PARAMETERS = {
    "target": "ptr",
    "target_panel": "i64",
    "source": "ptr",
    "table": "ptr",
    "first_step": "i64",
    "depth": "i64",
    "first_col": "i64",
    "cols": "i64",
}
_STEPS_AHEAD = 6


def packing_function(cell: str) -> Function:
    return Function(cell, ", ".join(f"{kind} %{name}" for name, kind in PACKING_PARAMETERS.items()))


def _block(f: Function) -> tuple[str, str, str]:
    """Its first cell, and its strides."""
    down, across = f.words("%table", 2)
    return f.past(f.past("%source", "%first_step", down), "%first_col", across), down, across


def render_copying(cell: str, lanes: int, vectors: int) -> str:
    """For an operand that is contiguous across."""
    f = packing_function(cell)
    v, width = Vectors(f, lanes), lanes * vectors
    corner, down, _ = _block(f)
    panels, rest = f.integer("u/", "%cols", width), f.integer("u%", "%cols", width)
    masks = [v.first_lanes(f.integer("-", rest, each * lanes)) for each in range(vectors)]
    with f.loop("%depth") as step:
        source, target = f.past(corner, step, down), f.at("%target", step, width)
        with f.loop(panels) as panel:
            ours, theirs = f.at(source, panel, width), f.past(target, panel, "%target_panel")
            for line in range(0, width, CACHE_LINE // CELL_BYTES[cell]):
                f.prefetch(f.at(f.past(ours, _STEPS_AHEAD, down), line))
            for each in range(0, width, lanes):
                v.store(v.load(f.at(ours, each)), f.at(theirs, each))
        with f.when(f.integer(">", rest, 0)):
            ours, theirs = f.at(source, panels, width), f.past(target, panels, "%target_panel")
            f.prefetch(f.past(ours, _STEPS_AHEAD, down))
            for each, mask in zip(range(0, width, lanes), masks, strict=True):
                v.store(v.load_lanes(f.at(ours, each), mask), f.at(theirs, each))
    return f.text()


def render_turning(cell: str, lanes: int, vectors: int) -> str:
    """For one that is contiguous along the depth."""
    f = packing_function(cell)
    v, width = Vectors(f, lanes), lanes * vectors
    corner, _, across = _block(f)
    last = f.integer("-", "%cols", 1)
    with f.loop(f.runs("%cols", lanes)) as group:
        sources = [f.past(corner, f.least(f.index(group, lanes, lane), last), across) for lane in range(lanes)]
        panel = f.past("%target", f.integer("u/", group, vectors), "%target_panel")
        target = f.at(panel, f.integer("u%", group, vectors), lanes)
        with f.loop(f.runs("%depth", lanes)) as square:
            step = f.integer("*", square, lanes)
            mask = v.first_lanes(f.least(f.integer("-", "%depth", step), lanes))
            for source in sources:
                f.prefetch(f.past(f.at(source, step), lanes, across))
            turned = v.transposed([v.load_lanes(f.at(source, step), mask) for source in sources])
            for lane, vector in enumerate(turned):
                v.store(vector, f.at(f.at(target, step, width), lane * width))
    return f.text()
