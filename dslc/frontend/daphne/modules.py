"""Lowers whole files: their top level, with its definitions and imports."""

from __future__ import annotations

import math
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from dslc import ir
from dslc.base import cache as disk_cache
from dslc.base import memory, resources
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.process_state import deeper_recursion
from dslc.base.source import Source
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.scopes import Compilation, Definition, File
from dslc.frontend.daphne.statements import Lowering, declaration
from dslc.frontend.daphne.values import type_of
from dslc.frontend.dml.loader import read_source
from dslc.ir.units import Routine, Unit
from dslc.library.daphne import types
from dslc.library.daphne.casts import adopted
from dslc.library.daphne.types import UNCHECKED, Operand
from dslc.values import value_types

SUFFIXES = (".daph", ".daphne")
_DEFAULT_FOLDERS = "default_dirs"
_PYTHON_FRAMES = 20_000  # for functions that are lowered while their callers are
_MAX_IMPORTS = 10_000  # each import runs its file anew, so a few files can ask for very many


@cache
def _parser_version() -> bytes:
    """Changes with any file that shapes the tree."""
    own = sorted(Path(__file__).parent.glob("*.py"))
    files = [resources.GRAMMAR / "daphne.lark", Path(types.__file__), Path(value_types.__file__), *own]
    return disk_cache.digest(*(file.read_bytes() for file in files))


def parsed(source: Source) -> list[syntax.Statement]:
    def build() -> bytes:
        from dslc.frontend.daphne.parser import parse

        try:
            with memory.watched():
                return pickle.dumps(parse(source))
        except RecursionError:
            raise _too_deep(source) from None

    key = disk_cache.digest(_parser_version(), source.text.encode(errors="surrogatepass"))
    return pickle.loads(disk_cache.cached("lowered", key, build))


def _too_deep(source: Source) -> ScriptError:
    return ScriptError(f"{source.name} nests too deeply", "assign the inner parts to variables")


@contextmanager
def _room_to_recurse(source: Source) -> Iterator[None]:
    try:
        with deeper_recursion(_PYTHON_FRAMES):
            yield
    except RecursionError:
        raise _too_deep(source) from None


class Overloads(Routine):
    """The definitions of one name. It stands for them where a function is looked up by name, and has no body."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        node = definitions[0].node
        parameters = tuple(declaration(each.name, each.type or UNCHECKED, each.span) for each in node.parameters)
        super().__init__(ir.Function(node.name, parameters, (), [], node.span), definitions[0].file.unit)
        self.definitions = definitions
        self._callers: dict[Any, Routine] = {}

    def for_arguments(self, values: Sequence[Any], labels: Sequence[str | None]) -> Routine:
        given, file = tuple(map(type_of, values)), self.definitions[0].file
        if (key := (given, tuple(labels))) not in self._callers:
            span, lowering = self.function.span, Lowering(file, math.inf)
            names = [label or f"%argument {position}" for position, label in enumerate(labels)]
            with lowering.at(self.function.name, span), _room_to_recurse(file.unit.source):
                arguments = [Operand(each, ir.Var(name, span)) for name, each in zip(names, given, strict=True)]
                passed = [adopted(lowering, each) for each in arguments]
                results = lowering.call_function(self.definitions, passed, labels, None)
                lowering.verify()
            takes, gives = [
                tuple(declaration(each.atom.name, each.type, span) for each in part) for part in (arguments, results)
            ]
            self._callers[key] = Routine(ir.Function(self.function.name, takes, gives, lowering.block, span), file.unit)
        return self._callers[key]


class TopLevel(Lowering):
    def __init__(self, compilation: Compilation, source: Source, folder: Path) -> None:
        self.unit = Unit(source, ir.Module([], {}, []), folder)
        super().__init__(File(self.unit, compilation), math.inf)
        self.block = self.unit.module.body

    def lower(self, nodes: Sequence[syntax.Statement]) -> Unit:
        self.file.defined_later = {each.name for each in nodes if isinstance(each, syntax.Function)}
        with _room_to_recurse(self.unit.source):
            for node in nodes:
                self.statement(node)
        return self.finished()

    def finished(self) -> Unit:
        self.verify()
        for name, numbered in self.file.functions.items():
            self.unit.routines[name] = Overloads([each for _, each in numbered])
        self.unit.imports.update(self.file.dml_modules)
        self.unit.types = {name: each.type for name, each in self.variables.items()}
        return self.unit

    def lower_uncalled(self) -> list[Routine]:
        """Each of the file's functions, as far as its declared types say."""
        routines, errors = [], self.file.compilation.errors
        assert errors is not None
        for definition in [each for numbered in self.file.functions.values() for _, each in numbered]:
            if definition.file is not self.file or definition.versions:
                continue
            declared = [each.type for each in definition.node.parameters]
            arguments = [Operand(each if each and each.value else UNCHECKED, None) for each in declared]
            try:
                with _room_to_recurse(self.unit.source):
                    routines.append(self.version_for(definition, arguments).routine)
            except ScriptError as error:
                errors.append(error)
        return routines

    def declare(self, node: syntax.Function | syntax.Import) -> None:
        if len(self.scopes) > 1:
            super().declare(node)
        elif isinstance(node, syntax.Function):
            self.file.add(node.name, Definition(node, self.file, self.file.count))
        else:
            self._import(node)

    def _import(self, node: syntax.Import) -> None:
        wanted, folders = Path(node.path), dict(self.config.import_paths)
        prefix = node.alias or wanted.stem
        if wanted.suffix == ".dml":
            self._import_dml(node.path, prefix)
        elif not wanted.suffix and folders.get(node.path) and node.path != _DEFAULT_FOLDERS:
            for path in _library_files(folders[node.path][0]):
                self._note_import(path)
                self._import_file(path, f"{prefix}.{path.stem}")
        else:
            path = self._find(node.path, folders)
            self._note_import(path)
            if prefix in self.file.prefixes or prefix in self.file.dml_modules:
                if node.alias or not wanted.parent.name:
                    raise _prefix_in_use(prefix)
                prefix = f"{wanted.parent.name}.{prefix}"
            self._import_file(path, prefix)

    def _import_dml(self, path: str, prefix: str) -> None:
        module = self.file.compilation.dml.load_module(path, self.unit)
        if prefix in self.file.prefixes or self.file.dml_modules.setdefault(prefix, module) is not module:
            raise _prefix_in_use(prefix)

    def _find(self, name: str, folders: Mapping[str, Sequence[Path]]) -> Path:
        near = [folder / name for folder in (self.unit.folder, *folders.get(_DEFAULT_FOLDERS, ()))]
        found = list({path.resolve(): path for path in near if os.path.isfile(path)}.values())
        if len(found) > 1:
            raise ScriptError(
                f"the import of {name} is ambiguous: it may be {found[0]} or {found[1]}", "give more of its path"
            )
        further = [folder / name for folder in self.config.libraries]
        if path := next((each for each in (*found, *further) if os.path.isfile(each)), None):
            return path
        neighbours = {file.name for each in near if os.path.isdir(each.parent) for file in each.parent.glob("*.daph*")}
        searched = "looked beside this file, in the default_dirs of --config, and in --library"
        raise ScriptError(f"cannot find {name}", did_you_mean(Path(name).name, neighbours) or searched)

    def _note_import(self, path: Path) -> None:
        if path.resolve() in self.file.compilation.importing:
            raise ScriptError(f"{path.name} imports itself", "move what both need into a third file")
        if path.resolve() in self.file.imported:
            raise ScriptError(f"{path.name} is imported twice")
        self.file.imported.add(path.resolve())

    def _import_file(self, path: Path, prefix: str) -> None:
        """Its top level becomes a function that gives its variables."""
        compilation = self.file.compilation
        compilation.imports += 1
        if compilation.imports > _MAX_IMPORTS:
            raise ScriptError(f"the script imports more than {_MAX_IMPORTS} files")
        try:
            imported = lower_file(compilation, path)
        except ScriptError as error:
            if error.place is not None:
                error.stack.append(f"imported at {self.place}")
            raise
        compilation.files[path.resolve()] = imported.unit
        own = {name: each for name, each in imported.variables.items() if "." not in name}
        main, self.name = imported.unit.main, f"the import of {path.name}"
        main.function.name = self.name
        main.function.results = tuple(declaration(each.slot, each.type, self.span) for each in own.values())
        results = self.emit(main, (), [each.type for each in own.values()])
        for (name, variable), value in zip(own.items(), results, strict=True):
            self.set_variable(f"{prefix}.{name}", value._replace(constant=variable.constant))
            self.file.prefixes.add(prefix)
        for name, numbered in imported.file.functions.items():
            if "." not in name:  # what the file has imported is not handed on
                for _, definition in numbered:
                    self.file.add(f"{prefix}.{name}", definition)


def _prefix_in_use(prefix: str) -> ScriptError:
    return ScriptError(f"the prefix {prefix} is already in use", 'choose another with as "name"')


def _library_files(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if each.suffix in SUFFIXES)
    except OSError as error:
        raise ScriptError(f"cannot read the library {folder}: {error.strerror}") from None


def lower_file(compilation: Compilation, path: Path, source: Source | None = None) -> TopLevel:
    source = source or read_source(path)
    top = TopLevel(compilation, source, path.parent)
    compilation.importing.append(path.resolve())
    try:
        top.lower(parsed(source))
    finally:
        compilation.importing.pop()
    return top
