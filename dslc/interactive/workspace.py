"""Variables, functions and modules that last from one entry to the next.

An entry is compiled as a function, which takes the variables and gives back those that it assigns. The workspace goes
on holding the old values meanwhile, marked as shared, so nothing overwrites them: an entry that fails changes nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Source, Span
from dslc.core import ir
from dslc.core.program import Program
from dslc.core.support import Unset
from dslc.core.units import Callee, Routine, Unit, resolve
from dslc.frontend.dml.loader import read_source
from dslc.frontend.entries import Definitions, Language
from dslc.runtime.session import Session
from dslc.values.kinds import Value, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, share
from dslc.values.scalars import Scalar

_ENTRIES_PER_PROGRAM = 200  # a program keeps all that it has compiled, so it is replaced from time to time
_NOWHERE = Span(0, 0)


class Entry(NamedTuple):
    routine: Routine  # takes all variables, and gives those that it assigns
    shown: dict[str, str]  # the temporaries among its results, each with the name that its function gave it


def matrices_in(values: Iterable[Value]) -> Iterator[Matrix]:
    """Those inside lists too."""
    unvisited, seen = list(values), set()
    while unvisited:
        value = unvisited.pop()
        if type(value) is Matrix:
            yield value
        elif type(value) is ListValue and id(value) not in seen:
            seen.add(id(value))
            unvisited += value.entries


class Workspace:
    def __init__(self, session: Session, language: Language, arguments: Mapping[str, Scalar] | None = None) -> None:
        self.session = session
        self.language = language
        self.arguments = arguments or {}
        self.assigned: list[str] = []  # by the last entry
        self._make_program: Callable[..., Program] = Program
        self.reset()

    def reset(self) -> None:
        self.variables: dict[str, Value] = {}
        self.loader = self.language.loader(self.session.config.libraries)
        # All entries share its routines and imports, so that a function calls the newest version of another.
        self.scope = Unit(Source("<input>", ""), ir.Module([], {}, []), Path())
        self._stamps: dict[Path, object] = {}
        self._reload_failed = False
        self.recompile()

    def recompile(self) -> None:
        """Forget what has been compiled. Plans and kernels belong to the session, and stay."""
        self.program = self._make_program(self.session, self.loader, self.arguments)
        self._entries: dict[object, Entry] = {}

    def function(self, name: str) -> Callee:
        return self.loader.function(name, self.scope)

    def variable(self, name: str) -> Value:
        if name not in self.variables:
            raise ScriptError(f"there is no variable {name}", did_you_mean(name, self.variables))
        return self.variables[name]

    def assign(self, values: Mapping[str, Value]) -> None:
        self.variables = self.variables | {name: share(value) for name, value in values.items()}

    def run(
        self, source: Source, script_in: Path | None = None, wanted: Collection[str] | None = None
    ) -> list[tuple[str, Value]]:
        """Run an entry, or a script that lies in a folder. Gives the values to show, each with its name if it has one.

        Of the variables that it assigns, only the `wanted` need be computed.
        """
        self.reload_edited_files()
        with self.transaction():
            entry = self.prepare(source, script_in, wanted)
            function = entry.routine.function
            with self._running(entry.routine.unit):
                given = self.program.namespace[self.program.entry(entry.routine)](*self.variables.values())
                self.session.synchronize()
            results = zip(function.results, [given] if len(function.results) == 1 else given or (), strict=True)
            values = {result.name: value for result, value in results if type(value) is not Unset}
            shown = [(label, share(values.pop(name))) for name, label in entry.shown.items()]
            self.assign(values)
        self.assigned = list(values)
        return shown

    def run_file(self, path: Path, wanted: Collection[str] | None = None) -> None:
        self.run(read_source(path), path.parent, wanted)

    def module(self, path: str) -> Unit:
        """A file, found as an entry that imports it would find it."""
        self.reload_edited_files()
        return self.loader.load_module(path, self.scope)

    def call(self, scope: Unit, name: str, arguments: Sequence[Value], named: Mapping[str, Value]) -> list[Value]:
        with self.transaction(), self._running(scope):
            results = [settle(each) for each in self.program.call(scope, name, arguments, named)]
            self.session.flush()
        return results

    @contextmanager
    def _running(self, unit: Unit) -> Iterator[None]:
        with self.session.limiting_blas(), self.program.running(unit):
            yield

    @contextmanager
    def compiled_by(self, make_program: Callable[..., Program]) -> Iterator[None]:
        """Use another kind of program for a while."""
        self._make_program = make_program
        self.recompile()
        try:
            yield
        finally:
            self._make_program = Program
            self.recompile()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On an error or an interrupt, all is put back as it was."""
        variables, routines, imports = self.variables, dict(self.scope.routines), dict(self.scope.imports)
        try:
            yield
        except BaseException as failure:
            self._drop_recorded_work()
            self.variables = variables
            self.define(routines, imports, replace=True)
            self.recompile()  # it may have been stopped while it compiled
            if isinstance(failure, MemoryError):
                raise ScriptError("out of memory") from None
            raise

    def _drop_recorded_work(self) -> None:
        self.session.pin(None)
        self.session.tape.discard()
        for matrix in matrices_in(self.variables.values()):
            matrix.slot = -1

    def define(self, routines: Mapping[str, Routine], imports: Mapping[str, Unit], replace: bool = False) -> None:
        before = dict(self.scope.routines), dict(self.scope.imports)
        if replace:
            self.scope.routines.clear()
            self.scope.imports.clear()
        self.scope.routines.update(routines)
        self.scope.imports.update(imports)
        if before != (self.scope.routines, self.scope.imports):
            self.recompile()

    def define_from(self, source: Source, names: Iterable[str]) -> None:
        """Take some of the functions of a text, and nothing else of it."""
        unit = self.loader.load_functions(source, self._known)
        self.define({name: unit.routines[name] for name in names}, {})
        unit.routines, unit.imports = self.scope.routines, self.scope.imports

    @property
    def _known(self) -> Definitions:
        return Definitions(self.variables, self.scope.routines, self.scope.imports)

    def _load(self, source: Source, script_in: Path | None) -> Unit:
        unit = self.loader.load_entry(source, script_in or Path(), self._known, script_in is not None)
        self.define(unit.routines, unit.imports)
        unit.routines, unit.imports = self.scope.routines, self.scope.imports
        return unit

    def prepare(self, source: Source, script_in: Path | None = None, wanted: Collection[str] | None = None) -> Entry:
        kinds = tuple((name, type(value)) for name, value in self.variables.items())
        key = source, script_in, os.getcwd(), kinds, None if wanted is None else frozenset(wanted)
        if key in self._entries:
            return self._entries[key]
        if len(self._entries) >= _ENTRIES_PER_PROGRAM:
            self.recompile()
        unit = self._load(source, script_in)
        body, function = unit.main.function.body, unit.main.function
        shown = {} if script_in else self._results_to_show(unit)
        function.parameters = _declared(self.variables)
        self.program.check(unit.main)  # as a script, which has no results
        assigned = sorted(name for name in ir.assigned_in(body) if not ir.is_temporary(name))
        function.results = _declared([*(name for name in assigned if wanted is None or name in wanted), *shown])
        self._entries[key] = entry = Entry(unit.main, shown)
        return entry

    def _results_to_show(self, unit: Unit) -> dict[str, str]:
        """A bare call shows as many values as its function gives."""
        last = unit.module.body[-1] if unit.module.body else None
        if not (isinstance(last, ir.Assign) and last.targets and all(map(ir.is_temporary, last.targets))):
            return {}
        labels = [""]
        if isinstance(last.value, ir.Call):
            with suppress(ScriptError):  # the check reports it, with its place
                callee = resolve(last.value.name, unit, self.loader)
                labels = [""] * len(callee.signature.results)
                if isinstance(callee, Routine) and len(labels) > 1:
                    labels = [result.name for result in callee.function.results]
        last.targets = tuple(f"%shown {number}" for number in range(len(labels)))
        return dict(zip(last.targets, labels, strict=True))

    def module_files(self) -> dict[str, Path]:
        """The file that each prefix names."""
        paths = {unit: path for path, unit in self.loader.files().items()}
        return {prefix: paths[unit] for prefix, unit in self.scope.imports.items() if unit in paths}

    def reload_edited_files(self) -> None:
        """If an edit cannot be loaded, the old version stays, and each entry says so."""
        edited = [unit.source.name for path, unit in self.loader.files().items() if self._was_edited(path, unit)]
        if not edited:
            return
        loader = self.language.loader(self.session.config.libraries)
        try:
            imports = {prefix: loader.load(path) for prefix, path in self.module_files().items()}
        except ScriptError as error:
            if not self._reload_failed:
                self.session.note(render(error, "warning"))
            self.session.note(f"dslc: warning: cannot reload {', '.join(edited)}, so the old version is still in use")
            self._reload_failed = True
            return
        self.loader, self._stamps, self._reload_failed = loader, {}, False
        self.scope.imports.update(imports)
        self.recompile()
        self.session.note(f"dslc: reloaded {', '.join(edited)}")

    def _was_edited(self, path: Path, unit: Unit) -> bool:
        try:
            status = os.stat(path)
            if self._stamps.get(path) != (stamp := (status.st_mtime_ns, status.st_ctime_ns, status.st_size)):
                if path.read_text(encoding="utf-8-sig") != unit.source.text:
                    return True
                self._stamps[path] = stamp
        except (OSError, UnicodeDecodeError):
            return True
        return False

    def configure(self, config: Config) -> None:
        """Go on in a new session, with the same variables. What was on the GPU or a cluster comes to the host."""
        old = self.session
        session = Session(
            config._replace(seed=None if config.seed is None else old.fresh_seed()), old.output, old.notes
        )
        for matrix in matrices_in(self.variables.values()):
            storage = old.storage(matrix)
            if storage.constant is None and not storage.is_sparse:
                old.peek(matrix)
            old.storage(matrix).device = None
        old.close()
        self.session = session
        self.recompile()


def _declared(names: Iterable[str]) -> tuple[ir.Declaration, ...]:
    return tuple(ir.Declaration(name, "unknown", _NOWHERE) for name in names)
