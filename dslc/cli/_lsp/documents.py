"""An open file: what is wrong with it, and what the name at a place in it stands for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dslc import ir
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.cli._repl.syntax import BRACKET_STEPS
from dslc.cli.check import size_faults
from dslc.frontend.languages import DML
from dslc.frontend.loading import Checked, ScriptLoader, dialect_of
from dslc.interactive.help import Help, function_help, module_help
from dslc.ir.units import Routine, Unit, resolve

_Token = re.Match[str]
_TAKE_A_FUNCTION = ("eval", "evalList", "grad", "vjp")


class Meaning(NamedTuple):
    span: Span  # of the word that was asked about
    help: Help
    definition: Place | None


class Document:
    def __init__(self, path: Path, text: str, dialect: str | None) -> None:
        self.path = path
        self.source = Source(str(path), text)
        self.dialect = dialect_of(path, dialect)
        self._config = Config()
        self._checked: Checked | None = None
        # Of the last text that could be loaded, so that names keep their meaning in the middle of an edit.
        self._unit = Unit(self.source, ir.Module([], {}, []), path.parent)

    def errors(self, config: Config) -> list[ScriptError]:
        """Reads anew the files that it imports."""
        self._config, self._checked = config, ScriptLoader(config).check(self.path, self.dialect, self.source)
        if self._checked.routines:
            self._unit = self._checked.routines[0].unit
        return self._checked.errors

    def warnings(self) -> list[ScriptError]:
        """For a text in which `errors` has found none."""
        assert self._checked is not None
        return size_faults(self._checked, self._config)

    def meaning_at(self, offset: int) -> Meaning | None:
        if self.dialect != DML.name:
            return None
        tokens = DML.code_tokens(self.source.text)
        words = (at for at, token in enumerate(tokens) if token.lastgroup in ("name", "string"))
        at = next((at for at in words if tokens[at].start() <= offset <= tokens[at].end()), None)
        if at is None:
            return None
        word, span = tokens[at][0], Span(*tokens[at].span())
        before, after = _words(tokens[max(at - 2, 0) : at]), _words(tokens[at + 1 : at + 4])
        prefix, separator, _ = word.partition(DML.separator)
        if before == ["source", "("] and after[:2] == [")", "as"]:
            return self._module(after[-1], span)
        if before == [")", "as"] or (separator and offset < span.start + len(prefix)):
            return self._module(prefix, span._replace(end=span.start + len(prefix)))
        is_called = before in [[name, "("] for name in _TAKE_A_FUNCTION]
        if tokens[at].lastgroup == "string":
            return self._function(word[1:-1], span) if is_called else None
        if before[-1:] == ["$"] and re.match(r"[\w\])]", self.source.text[: span.start - 1][-1:]):
            return self._entry(tokens, at)
        if (is_called or before == ["gradcheck", "("]) and not self._is_assigned(tokens, at):
            return self._module(word, span) or self._function(word, span)
        if separator or after[:1] == ["("] or _defines_function(tokens, at):
            return self._function(word, span)
        return self._variable(tokens, at)

    def _module(self, prefix: str, span: Span) -> Meaning | None:
        unit = self._unit.imports.get(prefix)
        return Meaning(span, module_help(unit, DML), Place(unit.source, Span(0, 0))) if unit else None

    def _function(self, name: str, span: Span) -> Meaning | None:
        with suppress(ScriptError):
            callee, place = resolve(name, self._unit, ScriptLoader(self._config)), None
            if isinstance(callee, Routine):
                place = Place(callee.unit.source, callee.function.span)
                place = _moved(place, self.source) if callee.unit is self._unit else place
            return Meaning(span, function_help(name, callee, DML), place)
        return None

    def _is_assigned(self, tokens: list[_Token], at: int) -> bool:
        routines = [each for each in self._unit.routines.values() if each.function.span.start <= tokens[at].start()]
        is_in_function = list(_scopes(tokens))[at] != -1 and routines
        routine = max(routines, key=lambda each: each.function.span.start) if is_in_function else self._unit.main
        return tokens[at][0] in {*routine.assigned, *(each.name for each in routine.function.parameters)}

    def _entry(self, tokens: list[_Token], at: int) -> Meaning | None:
        """An entry stems from where the file first sets that name, in `list(name=...)` or `L$name = ...`."""
        callers: list[str] = []
        words = ["", *_words(tokens), "", ""]
        for token, previous, following, further in zip(tokens, words, words[2:], words[3:], strict=False):
            is_set = following == "=" and further != "=" and (previous == "$" or callers[-1:] == ["list"])
            if is_set and token[0] == tokens[at][0]:
                return self._origin(tokens[at], token)
            if token[0] == "(":
                callers.append(previous)
            elif token[0] == ")":
                del callers[-1:]
        return None

    def _variable(self, tokens: list[_Token], at: int) -> Meaning | None:
        """Blocks have no scope, so a variable stems from where its function first names it."""
        scopes = list(_scopes(tokens))
        if scopes[at] is None or tokens[at][0] in DML.keywords | DML.constants:
            return None
        in_scope = (token for token, scope in zip(tokens, scopes, strict=True) if scope == scopes[at])
        return self._origin(tokens[at], next(token for token in in_scope if token[0] == tokens[at][0]))

    def _origin(self, asked: _Token, first: _Token) -> Meaning:
        line, place = self.source.line_around(first.start()), Place(self.source, Span(*first.span()))
        origin = Help(self.source.text[line.start : line.end].strip(), "", f"line {place.line}")
        return Meaning(Span(*asked.span()), origin, place)


def _words(tokens: list[_Token]) -> list[str]:
    return [token[0] for token in tokens]


def _defines_function(tokens: list[_Token], at: int) -> bool:
    return "".join(_words(tokens[at + 1 : at + 4])).startswith(("=function(", "<-function"))


def _scopes(tokens: list[_Token]) -> Iterator[int | None]:
    """For each token, the function that it is in, or -1 at the top level. None if it cannot be a variable."""
    scope, depth, callers = -1, 0, list[str]()
    words = ["", *_words(tokens), "", ""]
    for at, (previous, word) in enumerate(pairwise(words[:-2])):
        following = words[at + 2 : at + 4]
        if not depth and _defines_function(tokens, at):
            scope = at
        is_in_call = bool(callers) and callers[-1] != "function"
        is_label = is_in_call and following[0] == "=" and following[1] != "="  # == is two tokens
        is_other = following[0] == "(" or previous in ("$", "as") or is_label or scope == at
        yield None if is_other else scope
        depth = max(0, depth + BRACKET_STEPS.get(word, 0))
        if word == "(":
            callers.append(previous)
        elif word == ")":
            del callers[-1:]
        elif word == "}" and not depth:
            scope = -1


def _moved(place: Place, newer: Source) -> Place:
    """Where it stands after an edit of its text."""
    is_after_edit = not newer.text.startswith(place.source.text[: place.span.end])
    shift = len(newer.text) - len(place.source.text) if is_after_edit else 0
    return Place(newer, Span(*(max(0, end + shift) for end in place.span)))
