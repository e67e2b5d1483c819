"""What there is to say about a name: the help of functions, and the ways to complete one."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.frontend.entries import Held
from dslc.frontend.languages import DML, Language
from dslc.interactive.display import summary
from dslc.interactive.workspace import Workspace
from dslc.ir.units import Callee, Routine, Unit
from dslc.library.builtin import Parameter
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.lists import FIELD, ListValue

_KEY = r"""\$(\w+)|\[\[ *(?:["']([^"']*)["']|(\d{1,9})) *\]\]"""
_ENTRY_PATH = re.compile(rf"(?<![\w$])([A-Za-z]\w*)((?:{_KEY})*)\$\Z")


class Help(NamedTuple):
    heading: str
    text: str
    origin: str

    def __str__(self) -> str:
        return "\n\n".join(filter(None, (self.heading, self.text)))


def function_help(name: str, callee: Callee, language: Language) -> Help:
    """A script's function is described by its own header and by the comment above it."""
    if not isinstance(callee, Routine):
        signature = callee.signature
        parameters = [
            *map(parameter_text, signature.parameters),
            *["..."] * bool(signature.rest or signature.named_rest),
        ]
        return Help(f"{name}({', '.join(parameters)})", inspect.getdoc(callee.function) or "", "builtin")
    helps = [_written_help(name, place, language) for place in _definitions(callee)]
    if len(helps) == 1:
        return helps[0]
    return Help("\n".join(each.heading for each in helps), "\n".join(each.text for each in helps if each.text), "")


def _definitions(routine: Routine) -> list[Place]:
    """A name of DaphneDSL may have several."""
    overloads = [Place(each.file.unit.source, each.node.span) for each in getattr(routine, "definitions", [])]
    return overloads if len(overloads) > 1 else [Place(routine.unit.source, routine.function.span)]


def _written_help(name: str, place: Place, language: Language) -> Help:
    text, line = place.source.text, place.source.line_around(place.span.start)
    starts_line = ";" not in text[line.start : place.span.start]
    comment = _comment_at_end(text[: line.start], language) if starts_line else ""
    return Help(_heading(name, place, language), comment, str(place))


def _heading(name: str, place: Place, language: Language) -> str:
    rest = place.source.text[place.span.end :]
    body = next((token.start() for token in language.tokens(rest) if token[0] == "{"), 0)
    return name + re.sub(r"^\s*(?:=|<-)\s*function\s*", "", rest[:body]).rstrip()


def module_help(unit: Unit, language: Language) -> Help:
    opening = re.match(rf"((?:(?:{language.line_comment}).*\n)+)\s*\n", unit.source.text)
    text = _comment_at_end(opening[1], language) if opening else ""
    headings = [_heading(name, place, language) for name, each in unit.routines.items() for place in _definitions(each)]
    return Help(unit.source.name, "\n\n".join(filter(None, (text, "\n".join(headings)))), "")


def parameter_text(parameter: Parameter) -> str:
    default = parameter.default
    if not parameter.optional:
        return parameter.name
    if default is None:
        return f"[{parameter.name}]"
    text = '"' + default.encode("unicode_escape").decode() + '"' if isinstance(default, str) else scalars.text(default)
    return f"{parameter.name}={text}"


def _comment_at_end(text: str, language: Language) -> str:
    """The lines of comment, or of a block comment, with which the text ends. A line such as `#@ gpu` is none."""
    marked = re.compile(rf"\s*(?:{language.line_comment}|/\*+|\*+/?)(?!@)(.*?)(?:\*/)?\s*$")
    comment = [line[1] for line in takewhile(bool, map(marked.match, reversed(text.splitlines()))) if line]
    return inspect.cleandoc("\n" + "\n".join(reversed(comment)))


class Completion(NamedTuple):
    text: str
    typed: int  # how many of the characters before the cursor it replaces
    note: str


def completions(workspace: Workspace, before: str) -> list[Completion]:
    """For the text before the cursor: argument names first, then variables, then functions."""
    language = workspace.language
    tokens = list(language.tokens(before))
    last = tokens[-1] if tokens and tokens[-1].end() == len(before) else None
    if last and last.lastgroup in ("comment", "string", "number"):
        return []
    word = last[0] if last and last.lastgroup == "name" else ""
    if language is DML and (path := _ENTRY_PATH.search(before[: len(before) - len(word)])):
        entries = _entries_of(_entry_at(workspace, path[1], path[2]))
        return [Completion(name, len(word), note) for name, note in entries if name.startswith(word)]
    found = dict(_argument_names(workspace, before[: len(before) - len(word)]))
    if word or not found:
        found |= {text: note for text, note in _names(workspace, word) if text not in found}
    return [Completion(text, len(word), note) for text, note in found.items() if text.startswith(word)]


def _entry_at(workspace: Workspace, variable: str, keys: str) -> Value | None:
    value = workspace.variables.get(variable)
    for field, name, position in re.findall(_KEY, keys):
        if type(value) is not ListValue:
            return None
        at = (
            int(position) - 1 if position else value.position_of(field or name) if value.has_name(field or name) else -1
        )
        value = value.buffer[at] if 0 <= at < value.length else None
    return value


def entry_summary(workspace: Workspace, text: str) -> str | None:
    """What the entry is, if the text is a path such as `model$blocks[[2]]`."""
    if workspace.language is not DML or not (path := _ENTRY_PATH.match(text + "$")) or not path[2]:
        return None
    if (entry := _entry_at(workspace, path[1], path[2])) is None:
        raise ScriptError(f"there is no entry {text}")
    return summary(Held(entry), DML)


def _entries_of(value: Value) -> Iterator[tuple[str, str]]:
    """The names that may follow a `$`."""
    if type(value) is Frame:
        yield from ((name, "column") for name in value.names if FIELD.fullmatch(name))
    elif type(value) is ListValue:
        named = zip(value.names or (), value.entries, strict=False)
        yield from ((name, _note(Held(entry), DML)) for name, entry in named if FIELD.fullmatch(name))


def _note(held: Held, language: Language) -> str:
    return summary(held, language).partition(",")[0][:30]


def _argument_names(workspace: Workspace, before: str) -> Iterator[tuple[str, str]]:
    language = workspace.language
    opened, tokens = language.open_brackets(before), language.code_tokens(before)
    if not opened or before[opened[-1]] != "(" or tokens[-1][0] not in ("(", ","):
        return
    name = language.code_tokens(before[: opened[-1]])[-1:]
    given = re.findall(r"([\w.]+)\s*=(?!=)", before[opened[-1] :])
    with suppress(ScriptError):
        parameters = workspace.function(name[0][0]).signature.parameters if name else ()
        yield from ((f"{each.name}=", "argument") for each in parameters if each.name not in given)


def _names(workspace: Workspace, word: str) -> Iterator[tuple[str, str]]:
    language, scope = workspace.language, workspace.scope
    for name in sorted(workspace.variables):
        yield name, _note(workspace.variable(name), language)
    yield from ((name, "function") for name in sorted(scope.routines))
    for prefix, unit in sorted(scope.imports.items()):
        if word.startswith(qualifier := prefix + language.separator):
            yield from ((qualifier + name, "function") for name in unit.routines)
        else:
            yield qualifier, unit.source.name.rpartition("/")[2]
    callable_name = re.compile(language.identifier)
    yield from (
        (name, "builtin") for name in sorted(workspace.loader.function_names()) if callable_name.fullmatch(name)
    )
    yield from ((name, "") for name in sorted(language.keywords | language.constants))
