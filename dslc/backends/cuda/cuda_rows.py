"""Renders a chain of row reductions, with the cell work between them, as one CUDA kernel.

A group of threads, its lanes, takes one row. Each pass over the row finishes all reductions whose operands are known,
and the last one stores. A short row stays in registers from pass to pass; a long one is loaded and computed again.
Nothing is stored before the last pass, so a result may take the memory of an operand.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from dslc.backends.cuda.cuda_loops import Statements
from dslc.backends.cuda.source import prelude
from dslc.ops import reduce
from dslc.ops.cell import CellOp


class Load(NamedTuple):
    array: int
    start: str  # C for where a row starts, in terms of `row`, or of `local`, its number within the launch
    along: str  # and for where `col` lies in it; empty if a row has one value


class Number(NamedTuple):
    position: int


class Apply(NamedTuple):
    op: CellOp
    operands: tuple[int, ...]


class Fold(NamedTuple):
    reduction: reduce.Reduction
    operand: int


Value: TypeAlias = Load | Number | Apply | Fold


class RowProgram(NamedTuple):
    """Values refer to earlier ones by position. The arrays are those of the loads, then those of the stores."""

    values: tuple[Value, ...]
    stores: tuple[tuple[int, bool], ...]  # a value, and whether it fills the row
    sizes: int  # how many the loads take
    each: int  # cells that a lane takes at a time
    is_held: bool  # so many are all that it has


class _Writer:
    def __init__(self, program: RowProgram) -> None:
        self.program, self.lines = program, list[str]()
        self.is_wide: list[bool] = []  # it changes along a row
        self.ready: list[int] = []  # after how many passes each value can be computed
        self._held: set[int] = set()
        for value in program.values:
            operands = value.operands if isinstance(value, Apply) else ()
            self.is_wide.append(
                bool(value.along) if isinstance(value, Load) else any(self.is_wide[i] for i in operands)
            )
            after = max((self.ready[i] for i in operands), default=0)
            self.ready.append(self.ready[value.operand] + 1 if isinstance(value, Fold) else after)

    def name(self, at: int) -> str:
        return f"v{at}[b]" if self.is_wide[at] else f"v{at}"

    def _applied(self, at: int, value: Apply) -> list[str]:
        statements = Statements("T", f"t{at}_")
        result = statements.apply(value.op, list(map(self.name, value.operands)))
        return [*statements.lines, f"{'' if self.is_wide[at] else 'const T '}{self.name(at)} = {result};"]

    def row_values(self, passes: int) -> None:
        """Those that are the same along a row, and have become known."""
        for at, value in enumerate(self.program.values):
            if self.ready[at] != passes:
                continue
            if isinstance(value, Load):
                start = f"a.arrays[{value.array}] + ({value.start})"
                self.lines.append(f"const T* from{at} = {start};" if value.along else f"const T v{at} = *({start});")
            elif isinstance(value, Number):
                self.lines.append(f"const T v{at} = a.numbers[{value.position}];")
            elif isinstance(value, Fold):
                self.lines.append(f"const T v{at} = total{at};")
            elif not self.is_wide[at]:
                self.lines += self._applied(at, value)

    def sweep(self, wanted: Sequence[int], ending: Sequence[str]) -> None:
        """A pass that runs `ending` at each cell. It loads first, so that many reads are in flight."""
        values, needed = self.program.values, set(wanted)
        for at in reversed(range(len(values))):
            if not self.is_wide[at] or at in self._held:
                needed.discard(at)
            elif at in needed and isinstance(value := values[at], Apply):
                needed.update(value.operands)
        loads, code = [], []
        for at in sorted(needed):
            if isinstance(value := values[at], Load):
                loads.append(f"v{at}[b] = from{at}[{value.along}];")
            elif isinstance(value, Apply):
                code += self._applied(at, value)
        body = [f"T v{at}[EACH];" for at in sorted(needed)] + _at_each_cell(loads) + _at_each_cell([*code, *ending])
        if self.program.is_held:
            self._held |= needed
            self.lines += body
        else:
            self.lines += _block("for (unsigned start = lane; start < cols; start += EACH * lanes)", body)

    def fold(self, folds: dict[int, Fold]) -> None:
        """Leaves each total with all lanes: a warp trades its parts, and warps then meet in shared memory."""
        kinds = {at: "double" if fold.reduction is reduce.total else "T" for at, fold in folds.items()}

        def combined(operands: Sequence[str]) -> list[str]:
            lines = []
            for (at, fold), operand in zip(folds.items(), operands, strict=True):
                statements = Statements(kinds[at], f"s{at}_")
                result = statements.apply(fold.reduction.combine, [f"total{at}", f"part{at}"])
                lines += [f"const {kinds[at]} part{at} = {operand};", *statements.lines, f"total{at} = {result};"]
            return lines

        for at, fold in folds.items():
            self.lines.append(f"{kinds[at]} total{at} = {Statements(kinds[at], '').constant(fold.reduction.identity)};")
            self.lines.append(f"__shared__ {kinds[at]} shared{at}[THREADS / 32];")
        operands = [fold.operand for fold in folds.values()]
        self.sweep(operands, combined(list(map(self.name, operands))))
        traded = combined([f"__shfl_xor_sync(0xffffffffu, total{at}, half)" for at in folds])
        self.lines += _block("for (int half = (warps > 1 ? 32 : lanes) / 2; half > 0; half /= 2)", traded)
        meeting = [f"if (lane % 32 == 0) shared{at}[first_warp + lane / 32] = total{at};" for at in folds]
        meeting += ["__syncthreads();", *(f"total{at} = shared{at}[first_warp];" for at in folds)]
        others = combined([f"shared{at}[first_warp + warp]" for at in folds])
        self.lines += _block("if (warps > 1)", meeting + _block("for (int warp = 1; warp < warps; warp++)", others))


def _block(head: str, body: Sequence[str]) -> list[str]:
    return [head + " {", *(f"    {line}" for line in body), "}"]


def _at_each_cell(body: Sequence[str]) -> list[str]:
    guard = ["const unsigned col = start + b * lanes;", "if (col >= cols) continue;"]
    return ["#pragma unroll", *_block("for (int b = 0; b < EACH; b++)", [*guard, *body])] if body else []


def render_rows(program: RowProgram, precision: str) -> str:
    writer, values = _Writer(program), program.values
    writer.lines += ["const unsigned start = lane;"] * program.is_held
    writer.row_values(0)
    for passes in range(1, max(writer.ready) + 1):
        writer.fold({at: it for at, it in enumerate(values) if isinstance(it, Fold) and writer.ready[at] == passes})
        writer.row_values(passes)

    stores = list(enumerate(program.stores, sum(isinstance(value, Load) for value in values)))
    if wide := [(array, at) for array, (at, fills) in stores if fills]:
        writes = [f"a.arrays[{array}][local * a.cols + col] = {writer.name(at)};" for array, at in wide]
        writer.sweep([at for _, at in wide], writes)
    if narrow := [f"a.arrays[{array}][local] = v{at};" for array, (at, fills) in stores if not fills]:
        writer.lines.append("__syncthreads();  // all lanes have read what these may overwrite")
        writer.lines += _block("if (is_real && lane == 0)", narrow)
    return prelude(precision) + _KERNEL.format(
        arrays=stores[-1][0] + 1,
        numbers=sum(isinstance(value, Number) for value in values) + 1,
        sizes=program.sizes + 1,
        each=program.each,
        body="\n    ".join(writer.lines),
    )


# The numbers and the sizes have one spare entry, as C has no empty arrays.
# Lanes beyond the last row get a row without cells, since all threads must meet at the barriers.
_KERNEL = """
struct Arguments {{
    T* arrays[{arrays}];
    double numbers[{numbers}];
    Index first, rows, cols, sizes[{sizes}];
}};
#define EACH {each}

extern "C" __global__ void fused(const Arguments a) {{
    const int lane = threadIdx.x, lanes = blockDim.x, warps = lanes / 32, first_warp = threadIdx.y * warps;
    const Index place = (Index)blockIdx.x * blockDim.y + threadIdx.y;
    const bool is_real = place < a.rows;
    const Index local = is_real ? place : 0;
    const unsigned row = a.first + local, cols = is_real ? a.cols : 0;
    {body}
}}
"""
