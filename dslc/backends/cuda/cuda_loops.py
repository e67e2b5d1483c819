"""Renders a fused loop as CUDA C.

The loops of the nest are of two kinds. A group of threads, its lanes, takes one position of the kept loops, and
shares out the swept ones. With reductions the swept loops are those that are reduced; without, the innermost.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from dslc.backends.cuda.source import prelude
from dslc.lops.formulas import COMPARISONS, CONNECTIVES, Renderer
from dslc.lops.loops import STRIDED, UNIT, Kernel, Loop, PerLoop


class Mapping(NamedTuple):
    kept: tuple[int, ...]
    swept: tuple[int, ...]
    # Neighbouring threads always move along the innermost loop, so that their accesses coalesce.
    lanes_are_neighbours: bool


def mapping_of(loop: Loop) -> Mapping:
    axes, inner = [axis for axis, extent in enumerate(loop.extents) if extent > 1], len(loop.extents) - 1
    reduced = next((store.motion for store in loop.kernel.stores if store.reduction), (STRIDED,) * inner + (0,))
    kept = tuple(axis for axis in axes if reduced[axis])
    return Mapping(kept, tuple(axis for axis in axes if not reduced[axis]), inner not in kept)


def batch_size(kernel: Kernel) -> int:
    """How many cells a thread loads before it stores any, so that enough reads are in flight."""
    return 4 if len(kernel.code) < 48 and sum(motion[-1] != 0 for motion in kernel.loads) <= 4 else 2


def _motions(kernel: Kernel) -> list[PerLoop]:
    return [*kernel.loads, *(store.motion for store in kernel.stores)]


def passed_strides(kernel: Kernel) -> list[tuple[int, int]]:
    """The array and the loop of each stride that the kernel takes."""
    return [
        (array, axis)
        for array, motion in enumerate(_motions(kernel))
        for axis, how in enumerate(motion)
        if how == STRIDED
    ]


class Statements:
    def __init__(self, cell: str, prefix: str) -> None:
        self.lines: list[str] = []
        self._cell, self._prefix = cell, prefix
        self.apply = Renderer(self._emit, self.constant).apply

    def constant(self, value: float) -> str:
        return f"({self._cell}){repr(value).replace('inf', 'INF') if math.isinf(value) else repr(float(value))}"

    def _emit(self, primitive: str, operands: Sequence[str]) -> str:
        is_truth = primitive in COMPARISONS or primitive in CONNECTIVES
        if is_truth or primitive in "+-*/":
            code = f" {primitive} ".join(operands)
        else:
            templates = {"negate": "-{}", "number": "{}", "single": "(float){}", "select": "{} ? {} : {}"}
            code = templates.get(primitive, f"{primitive}({', '.join(operands)})").format(*operands)
        name = f"{self._prefix}{len(self.lines)}"
        self.lines.append(f"{'bool' if is_truth else self._cell} {name} = {code};")
        return name


def _indices(position: str, axes: Sequence[int]) -> list[str]:
    lines = []
    for axis in reversed(axes[1:]):
        lines.append(f"Index before{axis} = {position} / a.extents[{axis}];")
        lines.append(f"Index i{axis} = {position} - before{axis} * a.extents[{axis}];")
        position = f"before{axis}"
    return [*lines, *(f"Index i{axis} = {position};" for axis in axes[:1])]


def _indented(lines: Sequence[str], depth: int) -> str:
    return f"\n{'    ' * depth}".join(lines)


def render_loop(kernel: Kernel, mapping: Mapping, precision: str) -> str:
    motions, strides = _motions(kernel), {key: number for number, key in enumerate(passed_strides(kernel))}

    def cell(array: int) -> str:
        moving = [(axis, how) for axis, how in enumerate(motions[array]) if how]
        terms = [f"i{axis}" if how == UNIT else f"i{axis} * a.strides[{strides[array, axis]}]" for axis, how in moving]
        for position, shift in enumerate(kernel.shifts, len(strides)):
            terms += [f"(Index)a.numbers[{shift.number}] * a.strides[{position}]"] * (shift.array == array)
        return f"a.arrays[{array}][{' + '.join(terms) or 0}]"

    fixed, each, loads, registers = Statements("T", "f"), Statements("T", "v"), [], []
    values: list[tuple[str, bool]] = []  # the name of each, and whether it changes during the sweep
    for array, motion in enumerate(kernel.loads):
        if any(motion[axis] for axis in mapping.swept):
            registers.append(f"T in{array}[BATCH];")
            loads.append(f"in{array}[b] = {cell(array)};")
            values.append((f"in{array}[b]", True))
        else:
            fixed.lines.append(f"T in{array} = {cell(array)};")
            values.append((f"in{array}", False))
    values += [(f"(T)a.numbers[{number}]", False) for number in range(kernel.numbers)]
    for op, operands in kernel.code:
        changes = any(values[operand][1] for operand in operands)
        values.append(((each if changes else fixed).apply(op, [values[operand][0] for operand in operands]), changes))

    sums, tree, writes = Statements("double", "s"), Statements("double", "t"), []
    totals: list[str] = []
    for array, store in enumerate(kernel.stores, len(kernel.loads)):
        value = values[store.value][0]
        if store.reduction is None:
            each.lines.append(f"{cell(array)} = {value};")
            continue
        total, shared = f"total{len(totals)}", f"shared[{len(totals)}]"
        totals.append(f"double {total} = {sums.constant(store.reduction.identity)};")
        sums.lines.append(f"{total} = {sums.apply(store.reduction.combine, [total, value])};")
        partner = f"{shared}[thread + half * LANE_PITCH]"
        tree.lines.append(f"{shared}[thread] = {total} = {tree.apply(store.reduction.combine, [total, partner])};")
        writes.append(f"a.arrays[{array}][blockIdx.y * a.kept + position] = {total};")

    fold = _FOLD.format(
        count=len(totals),
        publish=_indented([f"shared[{number}][thread] = total{number};" for number in range(len(totals))], 2),
        tree=_indented(tree.lines, 4),
        writes=_indented(writes, 3),
    )
    lane, slot = "xy" if mapping.lanes_are_neighbours else "yx"
    return prelude(precision) + _KERNEL.format(
        arrays=len(motions),
        numbers=kernel.numbers + 1,
        depth=kernel.depth,
        strides=len(strides) + len(kernel.shifts) + 1,
        batch=batch_size(kernel),
        lane=lane,
        slot=slot,
        lane_pitch="1" if mapping.lanes_are_neighbours else "blockDim.x",
        totals=_indented(totals, 2),
        fixed=_indented([*_indices("position", mapping.kept), *fixed.lines], 3),
        registers=_indented(registers, 4),
        loads=_indented([*_indices("at", mapping.swept), *loads], 5),
        each=_indented([*_indices("at", mapping.swept), *each.lines, *sums.lines], 5),
        fold=fold if totals else "",
    )


# The numbers and the strides have one spare entry, as C has no empty arrays.
_KERNEL = """
struct Arguments {{
    T* arrays[{arrays}];
    double numbers[{numbers}];
    Index kept, swept, extents[{depth}], strides[{strides}];
}};
#define BATCH {batch}
#define LANE_PITCH {lane_pitch}

extern "C" __global__ void fused(const Arguments a) {{
    const int lane = threadIdx.{lane}, lanes = blockDim.{lane};
    const Index step = (Index)gridDim.y * lanes;
    const Index slots = blockDim.{slot};
    for (Index first = blockIdx.x * slots; first < a.kept; first += gridDim.x * slots) {{
        const Index position = first + threadIdx.{slot};
        {totals}
        if (position < a.kept) {{
            {fixed}
            for (Index start = (Index)blockIdx.y * lanes + lane; start < a.swept; start += BATCH * step) {{
                {registers}
#pragma unroll
                for (int b = 0; b < BATCH; b++) {{
                    const Index at = start + b * step;
                    if (at >= a.swept) continue;
                    {loads}
                }}
#pragma unroll
                for (int b = 0; b < BATCH; b++) {{
                    const Index at = start + b * step;
                    if (at >= a.swept) continue;
                    {each}
                }}
            }}
        }}{fold}
    }}
}}
"""

_FOLD = """
        __shared__ double shared[{count}][THREADS];
        const int thread = threadIdx.y * blockDim.x + threadIdx.x;
        {publish}
        for (int half = lanes / 2; half > 0; half /= 2) {{
            __syncthreads();
            if (lane < half) {{
                {tree}
            }}
        }}
        if (lane == 0 && position < a.kept) {{
            {writes}
        }}
        __syncthreads();"""
