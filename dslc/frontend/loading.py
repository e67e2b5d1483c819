"""Loads a file or a text in either language. The extension chooses which, unless a dialect is named."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source
from dslc.frontend.dml.loader import DmlLoader, read_source
from dslc.frontend.languages import language_for
from dslc.ir.checker import Checker
from dslc.ir.units import Routine, Unit
from dslc.values.scalars import Scalar

if TYPE_CHECKING:
    from dslc.frontend.daphne.scopes import Compilation


def dialect_of(path: Path | str, dialect: str | None = None) -> str:
    return language_for(dialect, Path(path)).name


class Checked(NamedTuple):
    """A script, as far as it can be checked without arguments or data."""

    errors: list[ScriptError]
    routines: list[Routine]  # to be walked by `core.walker` if there are no errors
    checker: Checker


class ScriptLoader(DmlLoader):
    """A DaphneDSL unit names its callees directly, so all names that the core resolves through this are DML's.

    DaphneDSL's types depend on the arguments, which is why they are needed here. A string among them is read as a
    literal of that language.
    """

    def __init__(self, config: Config, arguments: Mapping[str, Scalar] | None = None) -> None:
        super().__init__(config.libraries)
        self.config = config
        self.arguments = arguments or {}

    def _compilation(self, errors: list[ScriptError] | None = None) -> Compilation:
        from dslc.frontend.daphne.scopes import Compilation

        return Compilation(self.config, dict(self.arguments), self, errors, files=self._units)

    def load(self, path: Path, dialect: str | None = None) -> Unit:
        if dialect_of(path, dialect) == "dml":
            return super().load(path)
        from dslc.frontend.daphne.modules import lower_file

        self._units[path.resolve()] = unit = lower_file(self._compilation(), path).unit
        return unit

    def load_text(self, source: Source, dialect: str | None = None, *, folder: Path | None = None) -> Unit:
        """Imports are looked for in `folder`."""
        if dialect_of(source.name, dialect) == "dml":
            return super().load_text(source, folder=folder)
        from dslc.frontend.daphne.modules import TopLevel, parsed

        return TopLevel(self._compilation(), source, folder or Path()).lower(parsed(source))

    def _link(self, unit: Unit) -> None:
        for each in unit.module.imports:
            if dialect_of(each.path) != "dml":
                hint = "a DaphneDSL script can import a DML file, but not the other way round"
                raise ScriptError(f"DML cannot source {each.path}", hint, Place(unit.source, each.span))
        super()._link(unit)

    def check(self, path: Path, dialect: str | None = None, source: Source | None = None) -> Checked:
        """Finds all errors in a file, in uncalled functions too. `source` is an editor's newer text of it."""
        checker, errors, routines = Checker(self, None), list[ScriptError](), list[Routine]()
        is_dml = dialect_of(path, dialect) == "dml"
        try:
            if is_dml:
                unit = super().load_text(source, folder=path.parent) if source else super().load(path)
                routines = [unit.main, *unit.routines.values()]
            else:
                from dslc.frontend.daphne.modules import lower_file

                top = lower_file(self._compilation(errors), path, source)
                routines = [top.unit.main, *top.lower_uncalled()]
        except ScriptError as first:
            from dslc.frontend.dml.parser import syntax_errors

            found = syntax_errors(source or read_source(path)) if is_dml and first.place else []
            return Checked(found or [*errors, first], [], checker)
        errors = errors or [error for routine in routines for error in checker.check(routine)]
        return Checked(sorted(errors, key=_position), routines, checker)


def _position(error: ScriptError) -> tuple[str, int]:
    return (error.place.source.name, error.place.span.start) if error.place else ("", 0)
