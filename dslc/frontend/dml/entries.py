"""DML as it is entered at a prompt: statements, of which the last may be a bare expression."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lark import Token

from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.core import ir
from dslc.core.units import Callee, Unit, resolve
from dslc.frontend.dml.loader import DmlLoader, lower
from dslc.frontend.dml.parser import parse
from dslc.frontend.entries import DML, Definitions

_SHOWN = "%shown"
_STARTS_TRIED = 3  # an expression at the end may itself run over some lines
_ENDS_EARLY = ("the file ends before", "this string is never closed", "this comment is never closed")


class Entries(DmlLoader):
    def load_entry(self, source: Source, folder: Path, known: Definitions, is_script: bool) -> Unit:
        unit = Unit(source, lower(source) if is_script else _parse_entry(source), folder)
        self._link(unit)
        return unit

    def load_functions(self, source: Source, known: Definitions) -> Unit:
        return Unit(source, _parse_entry(source), Path())

    def files(self) -> Mapping[Path, Unit]:
        return self._units

    def function(self, name: str, scope: Unit) -> Callee:
        return resolve(name, scope, self)

    def is_unfinished(self, text: str) -> bool:
        try:
            _parse_entry(Source("", text + " {" * bool(re.search(r"\belse\s*$", text))))
        except ScriptError as error:
            return error.message.startswith(_ENDS_EARLY)
        return False


def _parse_entry(source: Source) -> ir.Module:
    try:
        module = parse(source)
    except ScriptError as error:
        module = _ending_in_expression(source, error)
    last = module.body[-1] if module.body else None
    if isinstance(last, ir.Assign) and all(map(ir.is_temporary, last.targets)):
        is_hushed = DML.code_tokens(source.text)[-1][0] == ";"
        last.targets = () if is_hushed else (_SHOWN,)
    return module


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
    blanked = Source(source.name, "".join(each if each == "\n" else " " for each in source.text[:start]))
    try:
        module = parse(blanked._replace(text=blanked.text + source.text[start:]), opening)
    except ScriptError as error:
        error.place = error.place and error.place._replace(source=source)
        raise
    if module.functions or module.imports or ir.assigned_in(module.body[-1:]) != {_SHOWN}:
        raise ScriptError("only the last statement may be a bare expression")
    return module.body


def _progress(error: ScriptError) -> int:
    if error.place is None:
        return -1
    return len(error.place.source.text) if error.message.startswith(_ENDS_EARLY) else error.place.span.start
