"""What names mean while DaphneDSL is lowered."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.frontend.daphne import syntax
from dslc.frontend.dml.loader import DmlLoader
from dslc.ir.units import Routine, Unit
from dslc.library.daphne.types import Type
from dslc.values.scalars import Scalar


@dataclass
class Compilation:
    """What one script and its imports share."""

    config: Config
    arguments: dict[str, Scalar]
    dml: DmlLoader
    errors: list[ScriptError] | None = None  # if a list, errors are gathered in it and missing arguments are none
    memory: dict[Any, Any] = field(default_factory=dict)
    importing: list[Path] = field(default_factory=list)
    files: dict[Path, Unit] = field(default_factory=dict)
    specialisations: int = 0
    imports: int = 0


class Variable(NamedTuple):
    slot: str  # its name in the IR
    type: Type
    constant: Scalar | None = None
    is_loop_variable: bool = False


@dataclass(eq=False)
class Specialised:
    """A function, lowered for some types of arguments."""

    routine: Routine
    results: list[Type] | None  # None until they are known
    is_presumed: bool = False  # to have no results, by a call of itself that came before any return


@dataclass(eq=False)
class Definition:
    node: syntax.Function
    file: File
    number: int  # it sees the definitions of its file up to this one
    versions: dict[Any, Specialised] = field(default_factory=dict)
    is_being_lowered: bool = False


@dataclass(eq=False)
class File:
    unit: Unit
    compilation: Compilation
    functions: dict[str, list[tuple[int, Definition]]] = field(default_factory=dict)  # with their numbers here
    imported: set[Path] = field(default_factory=set)
    dml_modules: dict[str, Unit] = field(default_factory=dict)
    prefixes: set[str] = field(default_factory=set)  # of the imports that have variables
    defined_later: set[str] = field(default_factory=set)
    count: int = 0

    def add(self, name: str, definition: Definition) -> None:
        self.functions.setdefault(name, []).append((self.count, definition))
        self.count += 1
