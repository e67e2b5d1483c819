"""The CUDA source that the tests compile for cards that the stand-in is not."""

from functools import cache
from pathlib import Path
from unittest.mock import patch

import dslc
from dslc.backends.cuda.cuda_loops import mapping_of, render_loop
from dslc.backends.cuda.cuda_rows import render_rows
from dslc.backends.cuda.relays import relay_source
from dslc.backends.cuda.row_kernels import RowKernel
from dslc.backends.cuda.source import COMPILER_OPTIONS, prelude
from dslc.lops import planner
from dslc.lops.loops import Kernel, Loop, Store, motion_of
from dslc.lops.plan import Lop, Plan
from tests.running import Dslc
from tests.runtime.test_optimised_paths import CELL_OPS

PACKAGE = Path(dslc.__file__).parent
WORKLOADS = Path(__file__).parents[3] / "benchmarks" / "workloads"
PRECISIONS = ("float64", "float32")


def hand_written_sources():
    """Each .cu file, behind the headers beside it, with the options that it is compiled with."""
    texts = [
        "\n".join(part.read_text(encoding="utf-8") for part in (*sorted(file.parent.glob("*.cuh")), file))
        for file in sorted(PACKAGE.rglob("*.cu"))
    ]
    assert texts
    return [(prelude(precision) + text, COMPILER_OPTIONS) for text in texts for precision in PRECISIONS]


@cache
def lops_of(workload):
    """`explain` gives the plans at their real sizes, without the data."""
    plans = []
    with patch.object(planner, "Plan", lambda *parts: plans.append(Plan(*parts)) or plans[-1]):
        assert Dslc().command("explain", WORKLOADS / f"{workload}.dml", "--gpu").status == 0
    return [each for plan in plans for each in plan.instructions if isinstance(each, Lop)]


def loops_of(workload):
    return [each.loop for each in lops_of(workload) if each.loop]


def _longest_row_program():
    groups = [each for each in lops_of("gpt_step") if each.stages and all(stage.lop.loop for stage in each.stages)]
    longest = max(groups, key=lambda group: len(group.stages))
    return RowKernel(None, longest.stages, longest.outputs).program


def _loop_of_every_cell_op():
    along, loads = (0, 0, 1), 3
    code = tuple((op, tuple(range(op.formula.__code__.co_argcount - 1))) for op in CELL_OPS)
    stores = tuple(Store(loads + number, motion_of(along), None) for number in range(len(code)))
    return Loop(Kernel((motion_of(along),) * loads, 0, code, stores), (1, 1, 9), (along,) * loads, (along,) * len(code))


@cache
def generated_sources():
    """Every cell op, a row kernel with its relay, and a loop for each way to lay out threads, reduce and shift."""
    kinds = {}
    for loop in (loop for workload in ("resnet18_step", "gpt_step", "kmeans") for loop in loops_of(workload)):
        reductions = frozenset(store.reduction for store in loop.kernel.stores)
        kinds.setdefault((mapping_of(loop), reductions, bool(loop.kernel.shifts)), loop)
    assert len(kinds) > 10
    sample = [(_loop_of_every_cell_op(), precision) for precision in PRECISIONS]
    sample += [(loop, PRECISIONS[number % 2]) for number, loop in enumerate(kinds.values())]
    sources = [render_loop(loop.kernel, mapping_of(loop), precision) for loop, precision in sample]
    rows = render_rows(_longest_row_program(), "float32")
    return [(source, COMPILER_OPTIONS) for source in (*sources, rows, relay_source(rows, "fused", (3,), True))]
