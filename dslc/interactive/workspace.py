"""Variables, functions and modules that last from one entry to the next.

An entry is compiled as a function, which takes the variables that it needs and gives back those that it assigns.
The workspace goes on holding the old values meanwhile, marked as shared, so nothing overwrites them: an entry that
fails changes nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

from dslc import ir
from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Source
from dslc.compile.program import Program
from dslc.compile.support import Unset
from dslc.frontend.assembly import standard_program
from dslc.frontend.dml.loader import read_source
from dslc.frontend.dml.pragmas import declared_precision
from dslc.frontend.entries import EntryLoader, Held, Known, Loaded, call_entry, declared
from dslc.frontend.languages import DAPHNE, Language, language_for
from dslc.ir.units import Callee, Routine, Unit
from dslc.library.builtin import Scope
from dslc.runtime.session import Session
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, share
from dslc.values.scalars import Scalar
from dslc.values.value_types import ValueType

_ENTRIES_PER_PROGRAM = 200  # a program keeps all that it has compiled, so it is replaced from time to time


class Shown(NamedTuple):
    name: str  # that which its function gave it, or ""
    held: Held


def _matrices_in(values: Iterable[Value]) -> Iterator[Matrix]:
    """Those inside lists too."""
    unvisited, seen = list(values), set()
    while unvisited:
        value = unvisited.pop()
        if type(value) is Matrix:
            yield value
        elif type(value) is ListValue and id(value) not in seen:
            seen.add(id(value))
            unvisited += value.entries


def entry_loader(language: Language, config: Config, arguments: Mapping[str, Scalar]) -> EntryLoader:
    """Loads only the front end that is asked for."""
    if language is DAPHNE:
        from dslc.frontend.daphne import entries as daphne

        return daphne.Entries(config, arguments)
    from dslc.frontend.dml import entries as dml

    return dml.Entries(config, arguments)


class Workspace:
    def __init__(self, session: Session, language: Language, arguments: Mapping[str, Scalar] | None = None) -> None:
        self.session = session
        self.language = language
        self.arguments = arguments or {}
        self.assigned: list[str] = []  # by the last entry
        self.result_types: Mapping[str, ValueType | None] = {}  # of the variables that the running entry assigns
        self._make_program: Callable[..., Program] = standard_program
        self.reset()

    def reset(self) -> None:
        self.variables: dict[str, Value] = {}
        self.value_types: dict[str, ValueType] = {}
        self.loader = entry_loader(self.language, self.session.config, self.arguments)
        # All entries share its routines and imports, so that a function calls the newest version of another.
        self.scope = Unit(Source("<input>", ""), ir.Module([], {}, []), Path())
        self.session.views, self.session.tensor_forms = {}, {}
        self._memory: dict[Any, Any] = {}
        self._stamps: dict[Path, object] = {}
        self._reload_failed = False
        self.recompile()

    def recompile(self) -> None:
        """Forget what has been compiled. Plans and kernels belong to the session, and stay."""
        self.program = self._make_program(self.session, self.loader, self.arguments)
        self._entries: dict[object, Loaded] = {}

    @property
    def known(self) -> Known:
        return Known(self.scope, self.variables, self.value_types, self._memory)

    def function(self, name: str) -> Callee:
        return self.loader.function(name, self.scope)

    def variable(self, name: str) -> Held:
        if name not in self.variables:
            raise ScriptError(f"there is no variable {name}", did_you_mean(name, self.variables))
        return Held(self.variables[name], self.value_types.get(name))

    def assign(self, values: Mapping[str, Held]) -> None:
        """The dicts are replaced, not changed, so that a transaction need only keep the old ones."""
        types = self.value_types | {name: each.value_type for name, each in values.items()}
        self.variables, self.value_types = (
            self.variables | {name: share(each.value) for name, each in values.items()},
            {name: value_type for name, value_type in types.items() if value_type},
        )

    def forget(self, name: str) -> None:
        del self.variables[name]
        self.value_types.pop(name, None)

    def run(self, source: Source, script_in: Path | None = None, wanted: Collection[str] | None = None) -> list[Shown]:
        """Run an entry, or a script that lies in a folder. Of its variables, only the `wanted` need be computed."""
        self.reload_edited_files()
        precision = self.session.config.named_precision
        if declared_precision(source) not in (None, precision):
            self.session.note(f"dslc: this session keeps its precision, {precision}; choose another when you start it")
        with self.transaction():
            unit, value_types, labels = self.prepare(source, script_in, wanted)
            self.result_types = value_types
            with self._running(unit):
                given = call_entry(self.program, unit, self.arguments_of(unit.main))
                self.session.synchronize()
            results = zip([each.name for each in unit.main.function.results], given, strict=True)
            values = {
                name: Held(share(value), value_types[name]) for name, value in results if type(value) is not Unset
            }
            shown = [Shown(label, values.pop(name)) for name, label in labels.items()]
            self.assign(values)
        self.assigned = list(values)
        return shown

    def run_file(self, path: Path, wanted: Collection[str] | None = None) -> None:
        try:
            self.run(read_source(path), path.parent, wanted)
        except ScriptError as error:
            named = language_for(None, path)
            if named is not self.language and path.suffix in named.suffixes and not error.hint:
                error.hint = f"{path} was read as {self.language.title}; {named.title} needs the dialect {named.name}"
            raise

    def module(self, path: str) -> Unit:
        """A file, found as an entry that imports it would find it."""
        self.reload_edited_files()
        return self.loader.load_module(path, self.scope)

    def call(self, scope: Unit, name: str, arguments: Sequence[Value], named: Mapping[str, Value]) -> list[Held]:
        values, labels = [*arguments, *named.values()], [*[None] * len(arguments), *named]
        with self.calling(scope):
            return self.loader.call(self.program, scope, name, values, labels)

    @contextmanager
    def calling(self, unit: Unit) -> Iterator[Scope]:
        """For calls of the unit's functions from outside a script. Their work has run when the block ends."""
        with self.transaction(), self._running(unit):
            yield self.program.scope_of(unit)
            self.session.flush()

    @contextmanager
    def _running(self, unit: Unit) -> Iterator[None]:
        with self.session.limiting_blas(), self.program.running(unit):
            yield

    @contextmanager
    def compiled_by(self, make_program: Callable[..., Program]) -> Iterator[None]:
        """Use another kind of program for a while."""
        usual, self._make_program = self._make_program, make_program
        self.recompile()
        try:
            yield
        finally:
            self._make_program = usual
            self.recompile()

    def beside(self, session: Session) -> Workspace:
        """Another with the same functions and modules, and no variables. What is defined there is not seen here."""
        other = copy(self)
        other.session, other.variables, other.value_types, other._make_program = session, {}, {}, standard_program
        other._memory, other._stamps = {key: copy(value) for key, value in self._memory.items()}, dict(self._stamps)
        other.scope = copy(self.scope)
        other.scope.routines, other.scope.imports = dict(self.scope.routines), dict(self.scope.imports)
        other.recompile()
        return other

    @contextmanager
    def transaction(self, undo: bool = False) -> Iterator[None]:
        """On an error or an interrupt, or in any case if `undo` is set, all is put back as it was."""
        held, code = (self.variables, self.value_types), (dict(self.scope.routines), dict(self.scope.imports))
        views, memory = dict(self.session.views), {key: copy(value) for key, value in self._memory.items()}

        def put_back() -> None:
            (self.variables, self.value_types), self.session.views, self._memory = held, views, memory
            self._drop_recorded_work()
            self.scope.routines.clear()
            self.scope.imports.clear()
            self.define(*code)
            self.recompile()  # it may have been stopped while it compiled

        try:
            yield
        except MemoryError:
            put_back()
            raise ScriptError("out of memory") from None
        except BaseException:
            put_back()
            raise
        if undo:
            put_back()

    def _drop_recorded_work(self) -> None:
        session = self.session
        session.pin(None)
        for matrix in _matrices_in([*self.variables.values(), *(result() for result in session.tape.results)]):
            matrix.slot = -1
        session.tape.discard()
        with suppress(ScriptError):
            session.verify()  # or the next entry would be blamed

    def define(self, routines: Mapping[str, Routine], imports: Mapping[str, Unit]) -> None:
        before = dict(self.scope.routines), dict(self.scope.imports)
        self.scope.routines.update(routines)
        self.scope.imports.update(imports)
        if before != (self.scope.routines, self.scope.imports):
            self.recompile()

    def adopt(self, unit: Unit) -> None:
        """Define what the unit defines, and let its functions see all that is or will be defined."""
        self.define(unit.routines, unit.imports)
        unit.routines, unit.imports = self.scope.routines, self.scope.imports

    def prepare(self, source: Source, script_in: Path | None = None, wanted: Collection[str] | None = None) -> Loaded:
        """Makes the unit's top level a checked function of the variables that it needs."""
        key: object = source, script_in, os.getcwd(), tuple(self.variables), wanted is None or frozenset(wanted)
        if self.language.is_typed:
            key = object()  # what it compiles to also depends on the variables' values, and on files
        if key in self._entries:
            return self._entries[key]
        if len(self._entries) >= _ENTRIES_PER_PROGRAM:
            self.recompile()
        unit, results, shown = loaded = self.loader.load_entry(source, self.known, script_in)
        self.adopt(unit)
        function = unit.main.function
        # It is checked as a script, whose variables are no results, and with all of them, for hints on a misspelt one.
        function.parameters, function.results = declared(self.variables), declared(shown)
        self.program.check(unit.main)
        kept = results if wanted is None else {*wanted, *shown}
        function.results = declared(name for name in results if name in kept)
        needed = self.program.liveness(unit.main).live_on_entry
        function.parameters = tuple(each for each in function.parameters if each.name in needed)
        self._entries[key] = loaded
        return loaded

    def arguments_of(self, entry: Routine) -> list[Value]:
        return [self.variables[each.name] for each in entry.function.parameters]

    def reload_edited_files(self) -> None:
        """If an edit cannot be loaded, the old version stays, and each entry says so."""
        edited = [unit.source.name for path, unit in self.loader.files().items() if self._was_edited(path, unit)]
        if not edited:
            return
        loader = entry_loader(self.language, self.session.config, self.arguments)
        try:
            modules = loader.load_modules(self.loader.module_files(self.scope), self.known)
        except ScriptError as error:
            if not self._reload_failed:
                self.session.note(render(error, "warning"))
            self.session.note(f"dslc: warning: cannot reload {', '.join(edited)}, so the old version is still in use")
            self._reload_failed = True
            return
        self.loader, self._stamps, self._reload_failed = loader, {}, False
        self.adopt(modules)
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
        session = Session(config, old.output, old.notes)
        session.seeds, session.is_seeded = old.seeds, old.is_seeded
        for matrix in _matrices_in(self.variables.values()):
            storage = old.storage(matrix)
            if storage.constant is None and not storage.is_sparse:
                old.peek(matrix)
            old.storage(matrix).device = None
        old.close()
        session.views, session.tensor_forms, self.session = old.views, old.tensor_forms, session
        self.recompile()
