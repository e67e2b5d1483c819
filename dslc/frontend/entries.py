"""What a language offers to the prompt, where code comes one entry at a time. Importing this loads no parser."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Source

if TYPE_CHECKING:
    from dslc.core.units import Callee, Loader, Routine, Unit

_STRING = r""""(?:[^"\\]|\\.)*(?:"|\\?\Z)|'(?:[^'\\]|\\.)*(?:'|\\?\Z)"""
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*"


class Definitions(NamedTuple):
    """What earlier entries have left."""

    variables: Mapping[str, Any]
    routines: dict[str, Routine]
    imports: dict[str, Unit]


if TYPE_CHECKING:

    class EntryLoader(Loader, Protocol):
        def load(self, path: Path) -> Unit: ...

        def load_entry(self, source: Source, folder: Path, known: Definitions, is_script: bool) -> Unit:
            """A linked unit. Unless it is a script, its body may end by putting a value to show in a temporary."""

        def load_functions(self, source: Source, known: Definitions) -> Unit:
            """A unit with the functions of an earlier entry or script, whose modules are known already."""

        def files(self) -> Mapping[Path, Unit]:
            """All that have been loaded."""

        def function(self, name: str, scope: Unit) -> Callee:
            """What a call of this name, as a user writes it, would reach."""

        def is_unfinished(self, text: str) -> bool:
            """Whether the text is no entry as it stands, but the start of one."""


class Language(NamedTuple):
    name: str
    title: str
    suffixes: tuple[str, ...]
    keywords: frozenset[str]
    constants: frozenset[str]
    line_comment: str  # this and the next are patterns
    identifier: str
    separator: str  # between a module's prefix and a name

    def loader(self, libraries: Sequence[Path]) -> EntryLoader:
        return import_module(f"dslc.frontend.{self.name}.entries").Entries(libraries)

    def tokens(self, text: str) -> Iterator[re.Match[str]]:
        """Rough tokens of any text, however wrong. `lastgroup` tells the kind."""
        comment = rf"(?:{self.line_comment})[^\n]*|/\*.*?(?:\*/|\Z)"
        kinds = {"comment": comment, "string": _STRING, "name": self.identifier, "number": _NUMBER, "sign": r"\S"}
        return re.finditer("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), text, re.S)

    def code_tokens(self, text: str) -> list[re.Match[str]]:
        return [token for token in self.tokens(text) if token.lastgroup != "comment"]

    def open_brackets(self, text: str) -> list[int]:
        """Where the brackets that are still open at the end stand, the innermost last."""
        opened: list[int] = []
        for token in self.tokens(text):
            if token[0] in ("(", "[", "{"):
                opened.append(token.start())
            elif token[0] in (")", "]", "}"):
                del opened[-1:]
        return opened

    def statement_starts(self, text: str) -> list[int]:
        """Where a statement of the top level may begin: on a new line, or after a semicolon or a block."""
        starts, depth, previous = [], 0, None
        for token in self.code_tokens(text):
            follows_end = previous is None or previous[0] in (";", "}") or "\n" in text[previous.end() : token.start()]
            if follows_end and not depth:
                starts.append(token.start())
            depth = max(0, depth + (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}")))
            previous = token
        return starts


DML = Language(
    "dml",
    "DML",
    (".dml",),
    frozenset("if else while for parfor in break continue function return source as setwd".split()),  # noqa: SIM905
    frozenset(("TRUE", "FALSE", "NaN", "Inf", "pi")),
    "#",
    r"(?:as|is|lower|upper|index|empty)\.[a-z]*|[A-Za-z]\w*(?:::\w*)?",
    "::",
)
LANGUAGES = {each.name: each for each in (DML,)}


def language_for(dialect: str | None, path: Path | None = None) -> Language:
    """The language that is asked for, or else that of the file's extension, or else DML."""
    if dialect is None:
        return next((each for each in LANGUAGES.values() if path and path.suffix in each.suffixes), DML)
    if dialect not in LANGUAGES:
        hint = did_you_mean(dialect, LANGUAGES) or f"the dialects are {' and '.join(LANGUAGES)}"
        raise ScriptError(f"unknown dialect {dialect}", hint)
    return LANGUAGES[dialect]
