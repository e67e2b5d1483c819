"""DaphneDSL as it is entered at a prompt. The last semicolon may be left out, and a bare expression is then shown.

An entry is lowered as a top level that starts out with the types of the variables and with the earlier functions.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dslc import ir
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Source, Span
from dslc.compile.program import Program
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.foreign import dml_callee
from dslc.frontend.daphne.modules import SUFFIXES, Overloads, TopLevel, lower_file, parsed
from dslc.frontend.daphne.parser import parse
from dslc.frontend.daphne.scopes import Compilation, Definition, File, Variable
from dslc.frontend.daphne.values import type_of
from dslc.frontend.entries import EntryLoader, Held, Known, Labels, Loaded, call_entry, declared
from dslc.frontend.languages import DAPHNE
from dslc.ir.units import Callee, Unit
from dslc.library.daphne import all_rules, find_rule
from dslc.library.daphne.casts import adopted
from dslc.library.daphne.types import Operand, Type
from dslc.values.kinds import SCALAR_TYPES, Value, settle
from dslc.values.value_types import ValueType


class _Entry(TopLevel):
    def __init__(self, compilation: Compilation, source: Source, folder: Path, scope: Unit) -> None:
        super().__init__(compilation, source, folder)
        self.shown: syntax.Statement | None = None
        self.shown_types: dict[str, ValueType | None] = {}
        self._frames: dict[str, Type] = {}  # among the variables that it starts out with
        self._read: set[str] = set()
        self.file.dml_modules.update(scope.imports)
        for name, definition in _definitions(scope):
            self.file.functions.setdefault(name, []).append((0, definition))
        self.file.count = 1

    def take(self, name: str, value: Value, value_type: ValueType | None, is_constant: bool) -> None:
        known = type_of(value)
        known = known._replace(value=value_type) if value_type else known
        self.variables[name] = Variable(name, known, value if is_constant and type(value) in SCALAR_TYPES else None)
        if known.kind == "frame":
            self._frames[name] = known

    def read(self, name: str, span: Span) -> Operand:
        self._read.add(name)
        return super().read(name, span)

    def adopt_frames(self) -> None:
        """A variable may hold a frame that DML gave untyped. Those that the entry reads are adopted before all else."""
        with self.writing([]) as prelude:
            for name in sorted(self._frames.keys() & self._read):
                self.store([name], [adopted(self, Operand(self._frames[name], ir.Var(name, self.span)))])
        self.block[:0] = prelude

    def evaluate(self, node: syntax.Assignment) -> None:
        if node is not self.shown:
            super().evaluate(node)
        elif results := self.all_values(node.value):
            self.shown_types = {f"%shown {number}": each.value for number, each in enumerate(results)}
            self.store(list(self.shown_types), results)

    def make_way_for(self, nodes: Iterable[syntax.Statement], prefixes: Iterable[str] = ()) -> None:
        """Drop what is about to be defined anew. The functions that stay forget what their calls have meant so far."""
        nodes, file = list(nodes), self.file
        headers = {_header(each) for each in nodes if isinstance(each, syntax.Function)}
        replaced = {
            *prefixes,
            *(each.alias or Path(each.path).stem for each in nodes if isinstance(each, syntax.Import)),
        }
        for prefix in replaced:
            file.dml_modules.pop(prefix, None)
        earlier = [(name, each) for name, numbered in file.functions.items() for _, each in numbered]
        file.functions.clear()
        for name, each in earlier:
            if name == each.node.name and _header(each.node) not in headers:
                self.define(each.node, each.file.unit)
            elif name != each.node.name and _prefix(name, each) not in replaced:
                file.functions.setdefault(name, []).append((0, each))

    def define(self, node: syntax.Function, written_in: Unit) -> None:
        """It sees all functions, those defined after it too."""
        file = File(written_in, self.file.compilation, self.file.functions, dml_modules=self.file.dml_modules)
        self.file.functions.setdefault(node.name, []).append((0, Definition(node, file, sys.maxsize)))


class Entries(EntryLoader):
    @cached_property
    def _shared(self) -> Compilation:
        return self._compilation()

    @cached_property
    def _callers(self) -> dict[Any, Loaded]:
        return {}

    @contextmanager
    def _lowering(self, source: Source, known: Known, folder: Path | None = None) -> Iterator[_Entry]:
        shared = self._shared
        shared.memory, shared.specialisations, shared.imports = known.memory, 0, 0
        try:
            yield _Entry(shared, source, folder or Path(), known.scope)
        except KeyboardInterrupt:
            for _, definition in _definitions(known.scope):
                definition.versions.clear()  # one may be half lowered
            raise

    def parse_entry(self, source: Source) -> list[syntax.Statement]:
        try:
            return parse(source)
        except ScriptError:
            with suppress(ScriptError):
                return parse(source._replace(text=source.text + "\n;"))
            raise

    def load_entry(self, source: Source, known: Known, script_in: Path | None) -> Loaded:
        nodes = parsed(source) if script_in else self.parse_entry(source)
        with self._lowering(source, known, script_in) as entry:
            for name, value in known.variables.items():
                entry.take(name, value, known.value_types.get(name), is_constant=True)
            last = nodes[-1] if nodes and not script_in else None
            is_bare = isinstance(last, syntax.Assignment) and not last.targets
            if is_bare and DAPHNE.code_tokens(source.text)[-1][0] != ";":
                entry.shown = last
            if defines := any(isinstance(each, syntax.Function | syntax.Import) for each in nodes):
                entry.make_way_for(nodes)
            loaded = _loaded(entry, nodes)
        if not defines:
            loaded.unit.routines = {}
        return loaded

    def function(self, name: str, scope: Unit) -> Callee:
        file = File(scope, self._shared, dml_modules=scope.imports)
        found: Any = scope.routines.get(name) or dml_callee(file, name) or find_rule(name)
        if found is None:
            raise ScriptError(f"unknown function {name}", did_you_mean(name, [*all_rules(), *scope.routines]))
        return found

    def function_names(self) -> Iterable[str]:
        return [*all_rules(), "map"]

    def call(self, program: Program, scope: Unit, name: str, values: Sequence[Value], labels: Labels) -> list[Held]:
        """Through an entry that makes the call, which is kept for each combination of types."""
        key = self.function(name, scope), tuple(map(type_of, values)), tuple(labels)
        if key not in self._callers:
            if name in scope.routines and not isinstance(scope.routines[name], Overloads):
                scope, module = Unit(scope.source, ir.Module([], {}, []), scope.folder), scope
                scope.imports[""] = module  # a DML file, whose functions then need no prefix
            self._callers[key] = self._caller(name, Known(scope, {}, {}, self._shared.memory), values, labels)
        unit, results, _ = self._callers[key]
        given = call_entry(program, unit, values)
        return [Held(settle(value), value_type) for value, value_type in zip(given, results.values(), strict=True)]

    def _caller(self, name: str, known: Known, values: Sequence[Value], labels: Labels) -> Loaded:
        source, span = Source("<call>", f"{name}(...)"), Span(0, len(name))
        names = [f"%argument {position}" for position in range(len(values))]
        with self._lowering(source, known) as entry:
            for each, value in zip(names, values, strict=True):
                entry.take(each, value, None, is_constant=False)
            call = syntax.Call(span, name, [syntax.Variable(span, each) for each in names], list(labels))
            entry.shown = syntax.Assignment(span, [], call)
            loaded = _loaded(entry, [entry.shown])
        function = loaded.unit.main.function
        function.parameters, function.results = declared(names), declared(loaded.results)
        return loaded

    def module_files(self, scope: Unit) -> dict[str, Path]:
        imported = [(name, each) for name, each in _definitions(scope) if name != each.node.name]
        return super().module_files(scope) | {
            _prefix(name, each): self.path_of(each.file.unit) for name, each in imported
        }

    def load_modules(self, files: Mapping[str, Path], known: Known) -> Unit:
        with self._lowering(known.scope.source, known) as entry:
            entry.make_way_for([], files)
            for prefix, path in files.items():
                if path.suffix not in SUFFIXES:
                    entry.file.dml_modules[prefix] = self.load(path)
                    continue
                imported = lower_file(self._shared, path)
                self._units[path.resolve()] = imported.unit
                for name, definition in _definitions(imported.unit):
                    if name == definition.node.name:
                        entry.file.add(f"{prefix}.{name}", definition)
            return entry.finished()

    def function_sources(self, scope: Unit) -> dict[Source, list[str]]:
        """A name may have several definitions, so a key also says where in the text its definition stands."""
        sources: dict[Source, list[str]] = {}
        for name, each in _definitions(scope):
            if name == each.node.name:
                sources.setdefault(each.file.unit.source, []).append(_key(each.node))
        return sources

    def load_functions(self, source: Source, keys: Sequence[str], known: Known) -> Unit:
        written = {_key(each): each for each in self.parse_entry(source) if isinstance(each, syntax.Function)}
        nodes = [written[key] for key in keys]
        with self._lowering(source, known) as entry:
            entry.make_way_for(nodes)
            for node in nodes:
                entry.define(node, entry.unit)
            return entry.finished()


def _loaded(entry: _Entry, nodes: Sequence[syntax.Statement]) -> Loaded:
    """What a block has brought in ends with it, as in a script."""
    unit = entry.lower(nodes)
    assigned = sorted(ir.assigned_in(unit.module.body) & unit.types.keys())
    entry.adopt_frames()
    results = {name: unit.types[name].value for name in assigned} | entry.shown_types
    return Loaded(unit, results, dict.fromkeys(entry.shown_types, ""))


def _definitions(scope: Unit) -> list[tuple[str, Definition]]:
    return [(name, each) for name, routine in scope.routines.items() for each in getattr(routine, "definitions", ())]


def _header(node: syntax.Function) -> tuple[object, ...]:
    return (node.name, *(each.type for each in node.parameters))


def _prefix(name: str, imported: Definition) -> str:
    return name.removesuffix(f".{imported.node.name}")


def _key(node: syntax.Function) -> str:
    return f"{node.name} at {node.span.start}"
