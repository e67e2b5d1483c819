"""What a program, its emitter and the plug-ins that take over loops need of each other."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

from dslc import ir
from dslc.compile.pauses import Pauses
from dslc.ir.inference import Inference
from dslc.ir.liveness import Liveness
from dslc.ir.units import Binding, Loader, Routine, Unit
from dslc.runtime.session import Session
from dslc.values.scalars import Scalar

LocalName: TypeAlias = Callable[[str], str]  # what generated code calls a variable of the script
Taken: TypeAlias = list[Any] | None  # whether the loop has ended, then the values of its outputs. None declines


class Linker(Protocol):
    """The methods that give text give a name in `namespace`, which generated code can use."""

    session: Session
    loader: Loader
    script: Unit | None
    arguments: Mapping[str, Scalar]
    bindings: dict[ir.Call, Binding]
    namespace: dict[str, Any]
    plugins: LoopPlugins
    pauses: Pauses | None  # if Ctrl-C is to stop the program between statements

    def constant(self, value: Any) -> str: ...
    def entry(self, routine: Routine) -> str: ...
    def scope(self, unit: Unit) -> str: ...
    def inference(self, routine: Routine) -> Inference: ...
    def liveness(self, routine: Routine) -> Liveness: ...


class LoopCompiler(Protocol):
    """Runs the rest of one loop as native code. Each turn counts down, and below zero asks `is_due`."""

    linker: Linker
    routine: Routine
    loop: ir.For | ir.While
    countdown: str  # a name in the linker's namespace
    outputs: list[tuple[int, str]]  # the variables that it gives back, each after its position among those it takes

    def is_due(self) -> bool: ...
    def take_over(self, variables: dict[str, Any], turns: Any = None, cursor: Any = None) -> Taken: ...
    def inner_loop_compiled(self, lines: int) -> None: ...


class ParallelRun(Protocol):
    """Hands the rest of one run of a parfor to workers. Each turn asks `is_due`."""

    def is_due(self, cursor: Iterator[Any]) -> bool: ...
    def take_over(self, frame: dict[str, Any], cursor: Iterator[Any]) -> Taken: ...


class LoopParalleliser(Protocol):
    """Of one parfor, each run of which is inside `enter`. That gives the turns anew, as it may have read them."""

    countdown: str  # that of the loop's compiler, which it may put off
    outputs: list[str]

    def enter(self, turns: Iterable[Any]) -> AbstractContextManager[tuple[ParallelRun | None, Iterable[Any]]]: ...


class LoopPlugins(NamedTuple):
    """The emitter calls these for each loop that it writes. A compiler is also given that of the loop around it."""

    compiler: Callable[[Linker, Routine, ir.For | ir.While, LocalName, LoopCompiler | None], LoopCompiler]
    paralleliser: Callable[[Linker, Routine, ir.For, LocalName], LoopParalleliser] | None  # None: a parfor is a for
