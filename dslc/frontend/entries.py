"""What a language's front end offers to a workspace, where code comes one entry at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Source, Span
from dslc.compile.program import Program
from dslc.frontend.loading import ScriptLoader
from dslc.ir.units import Callee, Unit
from dslc.values.kinds import Value
from dslc.values.value_types import ValueType

Labels: TypeAlias = Sequence[str | None]  # the name under which each argument is passed

_ENDS_EARLY = ("the file ends before", "this string is never closed", "this comment is never closed")


class Held(NamedTuple):
    """A value, with what only the compiler knew of it."""

    value: Value
    value_type: ValueType | None = None  # None where the value itself tells


class Known(NamedTuple):
    """What earlier entries have left."""

    scope: Unit  # its routines and imports
    variables: Mapping[str, Value]
    value_types: Mapping[str, ValueType]
    memory: dict[Any, Any]  # for the front end's own use


class Loaded(NamedTuple):
    unit: Unit  # its routines and imports are to be added to the scope
    results: dict[str, ValueType | None]  # the variables that it may leave with a new value
    shown: dict[str, str]  # the temporaries among them, which hold values to show, each with a name or ""


class EntryLoader(ScriptLoader, ABC):
    def files(self) -> Mapping[Path, Unit]:
        """All that have been loaded."""
        return self._units

    def path_of(self, module: Unit) -> Path:
        """It may stem from the loader before this one."""
        own = (path for path, unit in self._units.items() if unit is module)
        return next(own, None) or Path(module.source.name).resolve()

    @abstractmethod
    def load_entry(self, source: Source, known: Known, script_in: Path | None) -> Loaded:
        """An entry may end in a bare expression. A script, which lies in a folder, may not."""

    @abstractmethod
    def parse_entry(self, source: Source) -> object: ...

    def is_unfinished(self, text: str) -> bool:
        """Whether the text is no entry as it stands, but the start of one."""
        try:
            self.parse_entry(Source("", text + " {" * text.rstrip().endswith((" else", "}else", "\nelse"))))
        except ScriptError as error:
            return ends_early(error)
        return False

    @abstractmethod
    def function(self, name: str, scope: Unit) -> Callee:
        """What a call of this name would reach."""

    @abstractmethod
    def function_names(self) -> Iterable[str]:
        """Of the builtins."""

    @abstractmethod
    def call(self, program: Program, scope: Unit, name: str, values: Sequence[Value], labels: Labels) -> list[Held]: ...

    def module_files(self, scope: Unit) -> dict[str, Path]:
        """The file that each prefix names."""
        return {prefix: self.path_of(unit) for prefix, unit in scope.imports.items()}

    @abstractmethod
    def load_modules(self, files: Mapping[str, Path], known: Known) -> Unit:
        """A unit that defines the functions of these files under their prefixes. Nothing of them is to run."""

    @abstractmethod
    def function_sources(self, scope: Unit) -> dict[Source, list[str]]:
        """The texts that have defined the scope's own functions, each with a key for each function still in use."""

    @abstractmethod
    def load_functions(self, source: Source, keys: Sequence[str], known: Known) -> Unit:
        """A unit that defines these functions again."""


def call_entry(program: Program, unit: Unit, arguments: Sequence[Value]) -> tuple[Value, ...]:
    """Run a top level that has been given parameters and results. A result that it did not assign is an Unset."""
    program.check(unit.main)
    given = program.namespace[program.entry(unit.main)](*arguments)
    return (given,) if len(unit.main.function.results) == 1 else given or ()


def declared(names: Iterable[str]) -> tuple[ir.Declaration, ...]:
    return tuple(ir.Declaration(name, "unknown", Span(0, 0)) for name in names)


def ends_early(error: ScriptError) -> bool:
    return error.message.startswith(_ENDS_EARLY)
