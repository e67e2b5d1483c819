"""The CPU back end: turns lops into functions of host arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import count

from dslc.backends.cpu import (  # noqa: F401  (they add kernels)
    counts,
    fourier,
    gather,
    graphs,
    groups,
    growth,
    sampling,
    scans,
    sorting,
    splits,
    top_k,
    trees,
    triangular,
)
from dslc.backends.cpu.epilogues import with_epilogue
from dslc.backends.cpu.fused import FusedLoop
from dslc.backends.cpu.joins import JoinRunner
from dslc.backends.cpu.native.batch import Batch, Member, in_batches
from dslc.backends.cpu.products.runner import ProductRunner
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.row_tiles import RowTiles
from dslc.backends.cpu.runners import CompiledOpRunner, OpRunner, ViewRunner
from dslc.backends.cpu.windows import convolution, cropping, depthwise, pooling  # noqa: F401  (likewise)
from dslc.backends.llvm.vectors import cell_of
from dslc.lops.plan import Lop
from dslc.ops import reorg
from dslc.ops.op import COMPILED, CPU
from dslc.values.matrix import Shape

_MIN_SHARERS = 3  # products for which one packing pays, although it does not stay in the cache of its core


class Host(Resources):
    def runner_of(self, lop: Lop) -> OpRunner:
        if CPU not in lop.runners:
            lop.runners[CPU] = self._prepare(lop)
        return lop.runners[CPU]  # type: ignore[return-value]

    def _prepare(self, lop: Lop) -> OpRunner:
        if lop.stages:
            return RowTiles(self, lop, [self.runner_of(stage.lop) for stage in lop.stages])
        if lop.loop is not None:
            return FusedLoop(self, lop, lop.loop)
        if lop.product is not None:
            return ProductRunner(self, lop, lop.product)
        hop = lop.results[0]
        if all(each.shape.cells for each in (hop, *hop.inputs)):
            if COMPILED in hop.op.kernels:
                return CompiledOpRunner(self, lop)
            if hop.op in (reorg.transpose, reorg.reshape):
                return ViewRunner(self, lop)
            if hop.op in (reorg.join_rows, reorg.join_columns) and lop.orders == ["C"] and not lop.overwrites:
                return JoinRunner(self, lop)
        return OpRunner(self, lop)

    def batches(self, lops: Sequence[Lop]) -> Iterator[tuple[Sequence[Lop], Batch]]:
        """For consecutive lops that are all compiled."""
        runners = [self.runner_of(lop) for lop in lops]
        natives = [runner.native for runner in runners if runner.native]
        for span in in_batches(lops, natives, self.dtype.itemsize):
            members = [Member.of(lops[at], natives[at]) for at in span]
            members = self._with_epilogues(members, runners[span.start : span.stop])
            yield lops[span.start : span.stop], Batch(self, members)

    def _with_epilogues(self, members: Sequence[Member], runners: Sequence[OpRunner]) -> list[Member]:
        joined: list[Member] = []
        cell = cell_of(self.dtype.name)
        for member, lop in self._packing_once(members, runners):
            if joined and lop and (both := with_epilogue(joined[-1], member, lop, cell)):
                joined[-1] = both
            else:
                joined.append(member)
        return joined

    def _packing_once(
        self, members: Sequence[Member], runners: Sequence[OpRunner]
    ) -> Iterator[tuple[Member, Lop | None]]:
        """Weights that several products share, as the steps of a recurrent layer do, are packed before the first."""
        keys = [
            (member.inputs[1], runner.packed_form) if isinstance(runner, ProductRunner) and runner.packed_form else None
            for member, runner in zip(members, runners, strict=True)
        ]
        uses, panels, spare_slots = Counter(keys), dict[Hashable, int](), count(-1, -1)
        for member, runner, key in zip(members, runners, keys, strict=True):
            if key and uses[key] >= _MIN_SHARERS and isinstance(runner, ProductRunner):
                if key not in panels:
                    panels[key], shape = next(spare_slots), Shape(1, runner.packed_bytes // self.dtype.itemsize)
                    yield Member(runner.packing(), [key[0]], [], [panels[key]], [(shape, "C")], [panels[key]]), None
                member = member._replace(native=runner.on_panels, inputs=[member.inputs[0], panels[key]])
            yield member, runner.lop
