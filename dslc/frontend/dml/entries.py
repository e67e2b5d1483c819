"""DML as it is entered at a prompt: statements, of which the last may be a bare expression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lark import Token

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.compile.program import Program
from dslc.frontend.dml.loader import lower
from dslc.frontend.dml.parser import blanked_before, parse
from dslc.frontend.entries import EntryLoader, Held, Known, Labels, Loaded, ends_early
from dslc.frontend.languages import DML
from dslc.ir.units import Callee, Routine, Unit, resolve
from dslc.values.kinds import Value, settle

_SHOWN = "%shown"
_STARTS_TRIED = 3  # an expression at the end may itself run over some lines


class Entries(EntryLoader):
    def parse_entry(self, source: Source) -> ir.Module:
        try:
            return parse(source)
        except ScriptError as error:
            return _ending_in_expression(source, error)

    def load_entry(self, source: Source, known: Known, script_in: Path | None) -> Loaded:
        unit = Unit(source, lower(source) if script_in else self.parse_entry(source), script_in or Path())
        self._link(unit)
        unit.routines, unit.imports = known.scope.routines | unit.routines, known.scope.imports | unit.imports
        shown = {} if script_in else self._values_to_show(unit)
        assigned = sorted(name for name in ir.assigned_in(unit.module.body) if not ir.is_temporary(name))
        return Loaded(unit, dict.fromkeys([*assigned, *shown]), shown)

    def _values_to_show(self, unit: Unit) -> dict[str, str]:
        """A bare call shows as many values as its function gives."""
        last = unit.module.body[-1] if unit.module.body else None
        if not (isinstance(last, ir.Assign) and all(map(ir.is_temporary, last.targets))):
            return {}
        labels = [""]
        if DML.code_tokens(unit.source.text)[-1][0] == ";":
            labels = []
        elif isinstance(last.value, ir.Call):
            with suppress(ScriptError):  # the check reports it, with its place
                callee = self.function(last.value.name, unit)
                labels = [""] * len(callee.signature.results)
                if isinstance(callee, Routine) and len(labels) > 1:
                    labels = [result.name for result in callee.function.results]
        last.targets = tuple(f"{_SHOWN} {number}" for number in range(len(labels)))
        return dict(zip(last.targets, labels, strict=True))

    def function(self, name: str, scope: Unit) -> Callee:
        return resolve(name, scope, self)

    def function_names(self) -> Iterable[str]:
        return self.builtin_names()

    def call(self, program: Program, scope: Unit, name: str, values: Sequence[Value], labels: Labels) -> list[Held]:
        named = {label: value for label, value in zip(labels, values, strict=True) if label}
        return [Held(settle(each)) for each in program.call(scope, name, values[: len(values) - len(named)], named)]

    def load_modules(self, files: Mapping[str, Path], known: Known) -> Unit:
        unit = Unit(known.scope.source, ir.Module([], {}, []), Path())
        unit.imports = {prefix: self.load(path) for prefix, path in files.items()}
        return unit

    def function_sources(self, scope: Unit) -> dict[Source, list[str]]:
        sources: dict[Source, list[str]] = {}
        for name, routine in scope.routines.items():
            sources.setdefault(routine.unit.source, []).append(name)
        return sources

    def load_functions(self, source: Source, keys: Sequence[str], known: Known) -> Unit:
        functions = self.parse_entry(source).functions
        return Unit(source, ir.Module([], {name: functions[name] for name in keys}, []), Path())


def _ending_in_expression(source: Source, error: ScriptError) -> ir.Module:
    """Raises the error of whichever reading of the text got furthest."""
    starts = [start for start in DML.statement_starts(source.text) if start <= _progress(error)]
    for start in starts[-_STARTS_TRIED:]:
        with suppress(ScriptError):
            before = parse(Source(source.name, source.text[:start]))
            try:
                return before._replace(body=[*before.body, *_parse_expression(source, start)])
            except ScriptError as other:
                error = max(error, other, key=_progress)
    raise error


def _parse_expression(source: Source, start: int) -> ir.Block:
    """As an assignment, whose first two tokens are not in the text."""
    opening = [Token(kind, text, start, end_pos=start) for kind, text in (("NAME", _SHOWN), ("ASSIGN", "="))]
    try:
        module = parse(blanked_before(source, start), opening)
    except ScriptError as error:
        error.place = error.place and error.place._replace(source=source)
        raise
    if module.functions or module.imports or ir.assigned_in(module.body[-1:]) != {_SHOWN}:
        raise ScriptError("only the last statement may be a bare expression")
    return module.body


def _progress(error: ScriptError) -> int:
    if error.place is None:
        return -1
    return len(error.place.source.text) if ends_early(error) else error.place.span.start
