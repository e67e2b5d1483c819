"""A task is some stretches of turns. It has its own session, so it gives the same wherever and whenever it runs."""

from __future__ import annotations

import copy
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from dslc import ir
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.compile.linker import LoopPlugins
from dslc.compile.program import Program
from dslc.ir.units import Callee, Loader, Routine, Unit
from dslc.library.builtin import Builtin, Effects
from dslc.library.dml.indexing import read_indexed, write_indexed
from dslc.parfor.journal import Bounds, Journal, call_statement
from dslc.parfor.parcels import Parcel, pack, unpack
from dslc.parfor.roles import OWN, MustRunInOrder, Role
from dslc.runtime.session import Session
from dslc.values.kinds import SCALAR_TYPES, Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix
from dslc.values.scalars import Scalar

Reply: TypeAlias = Parcel | str  # the packed outcome of a stretch, or why there is none

_ONE_AT_A_TIME = threading.Lock()  # a program sets limits and filters for its whole process


class Code(NamedTuple):
    """What all tasks of a job share, beside their inputs."""

    loader: Loader
    script: Unit
    unit: Unit
    arguments: Mapping[str, Scalar]
    plugins: LoopPlugins
    loop: ir.For  # with calls that fill the journal
    counts_in_ints: bool
    roles: dict[str, Role]
    needed: list[str]  # all that a turn may read before it has assigned them
    kept: list[str]  # those whose values go back to the driver


class Setting(NamedTuple):
    config: Config
    folder: str | None  # the working folder, if the worker sees the same files as the driver
    haste: int


class Stretch(NamedTuple):
    turns: Sequence[Any]
    seeds: Any  # the state of the generator of fresh seeds, in a seeded run
    bounds: dict[str, Bounds]  # of its own rows or columns
    blocks: dict[str, Matrix]  # their cells. Lists and frames are among the inputs, whole


def run_task(setting: Parcel, code: Parcel, inputs: Parcel, *stretches: Parcel) -> Iterator[Reply]:
    """A reply for each stretch, up to one that fails. The driver runs that one itself, and so meets any error."""
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        try:
            task = _Task(unpack(setting), unpack(code), inputs)
            yield from map(task.run, stretches)
        except MustRunInOrder as obstacle:
            yield str(obstacle)
        except ScriptError as error:
            yield f"a worker stopped with: {error.message}"
        except Exception as error:
            yield f"a worker stopped with: {error!r}"


class _TaskSession(Session):
    @property
    def cluster(self) -> NoReturn:
        raise MustRunInOrder("a turn makes a matrix that is too large for one worker")


class _Task:
    def __init__(self, setting: Setting, code: Code, inputs: Parcel) -> None:
        if setting.folder is not None:
            os.chdir(setting.folder)
        self._code = code
        self._journal = Journal(sees_files=setting.folder is not None)
        self._session = session = _TaskSession(setting.config, *self._journal.streams())
        session.in_parallel_turn, session.haste = True, setting.haste
        self._inputs = unpack(inputs, session)
        self._stretch = Stretch((), None, {}, {})
        self._script = copy.copy(code.script)
        loader = _TaskLoader(code.loader, self._builtins(), self._journal)
        self._program = Program(session, loader, code.arguments, code.plugins)
        self._script.main = Routine(ir.Function("the script", (), (), self._main(), code.loop.span), code.unit)

    def run(self, packed: Parcel) -> Parcel:
        session = self._session
        self._stretch = stretch = unpack(packed, session)
        if stretch.seeds is not None:
            session.seeds.bit_generator.state = stretch.seeds
        self._program.run(self._script)
        has_drawn = stretch.seeds is not None and stretch.seeds != session.seeds.bit_generator.state
        outcome = self._journal.take(len(stretch.turns), session.seeds.bit_generator.state if has_drawn else None)
        return pack(session, outcome)

    def _builtins(self) -> dict[str, Builtin]:
        """Those that `_main` calls. Only the annotation of `give_range` tells inference that the turns are ints."""

        def give_range(session: Session) -> range:
            return self._stretch.turns  # type: ignore[return-value]

        def give_turns(session: Session) -> Any:
            return self._stretch.turns

        def give(session: Session, name: str) -> Any:
            return self._inputs[name]

        def fill(session: Session, zeros: Lazy, name: str) -> Any:
            block = self._stretch.blocks.get(name)
            return zeros if block is None else write_indexed(session, zeros, block, *self._stretch.bounds[name])

        def keep(session: Session, name: str, value: Lazy) -> None:
            if self._code.roles[name] not in OWN:
                self._journal.keep(name, value)
            elif type(value) is ListValue and value.length != self._inputs[name].length:
                raise MustRunInOrder(f"a turn adds an entry to {name}")
            elif bounds := self._stretch.bounds.get(name):
                self._journal.keep(name, read_indexed(session, value, *bounds))

        functions: dict[str, Callable[..., Any]] = {"%range": give_range, "%turns": give_turns, "%input": give}
        functions |= {"%fill": fill, "%keep": keep, **self._journal.functions()}
        return {name: Builtin(name, function) for name, function in functions.items()}

    def _main(self) -> ir.Block:
        """Sets the variables, runs the turns, and hands the results to the journal."""
        code, span = self._code, self._code.loop.span
        block: ir.Block = []
        for name in code.needed:
            if name not in self._inputs:
                block.append(ir.Assign((), ir.Exists(name, span)))  # so that it counts as declared
            elif type(self._inputs[name]) in SCALAR_TYPES:
                block.append(ir.Assign((name,), ir.Const(self._inputs[name], span)))
            else:
                block.append(call_statement(span, name, "%input", name))
            if code.roles.get(name) in OWN:
                block.append(call_statement(span, name, "%fill", ir.Var(name, span), name, updates=True))
        block.append(call_statement(span, code.loop.turns.name, "%range" if code.counts_in_ints else "%turns"))
        block.append(code.loop)
        for name in code.kept:
            keep = call_statement(span, None, "%keep", name, ir.Var(name, span))
            block += [ir.Assign(("%is set",), ir.Exists(name, span)), ir.If(ir.Var("%is set", span), [keep], [])]
        return block


class _TaskLoader:
    """Adds the task's own builtins, and keeps the others from acting on the world out of turn."""

    def __init__(self, loader: Loader, builtins: dict[str, Builtin], journal: Journal) -> None:
        self._loader, self._journal = loader, journal
        self._builtins: dict[str, Callee | None] = dict(builtins)

    def builtin(self, name: str, caller: Unit | None = None) -> Callee | None:
        if name not in self._builtins:
            callee = self._loader.builtin(name, caller)
            if not isinstance(callee, Builtin):
                return callee
            if callee.effects > Effects.SESSION:
                callee = _with_function(callee, self._journal.stand_in_for(callee))
            self._builtins[name] = callee
        return self._builtins[name]

    def load_module(self, path: str, importer: Unit) -> Unit:
        return self._loader.load_module(path, importer)

    def builtin_names(self) -> Iterable[str]:
        return ()

    def advice_for(self, name: str) -> str | None:
        return None


def _with_function(builtin: Builtin, function: Callable[..., Any]) -> Builtin:
    changed = copy.copy(builtin)
    changed.function = functools.wraps(builtin.function)(function)
    return changed
