"""Puts a program together with the standard plug-ins, each of which is loaded by the first loop that needs it."""

from __future__ import annotations

from collections.abc import Mapping

from dslc import ir
from dslc.compile.linker import Linker, LocalName, LoopCompiler, LoopParalleliser, LoopPlugins
from dslc.compile.program import Program
from dslc.ir.units import Loader, Routine
from dslc.runtime.session import Session
from dslc.values.scalars import Scalar


def _hot_loop(
    linker: Linker, routine: Routine, loop: ir.For | ir.While, local: LocalName, outer: LoopCompiler | None
) -> LoopCompiler:
    from dslc.hot_loops.heat import HotLoop

    return HotLoop(linker, routine, loop, local, outer)


def _parallel_loop(linker: Linker, routine: Routine, loop: ir.For, local: LocalName) -> LoopParalleliser:
    from dslc.parfor.pace import ParallelLoop

    return ParallelLoop(linker, routine, loop, local)


STANDARD_PLUGINS = LoopPlugins(_hot_loop, _parallel_loop)


def standard_program(session: Session, loader: Loader, arguments: Mapping[str, Scalar]) -> Program:
    return Program(session, loader, arguments, STANDARD_PLUGINS)
