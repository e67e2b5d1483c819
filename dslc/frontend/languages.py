"""What a prompt must know of each language before any parser is loaded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dslc.base.errors import ScriptError, did_you_mean

_STRING = r"{0}(?:[^{0}\\]|\\.)*(?:{0}|\\?\Z)"  # between a pair of the quotes that are filled in
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*"


class Language(NamedTuple):
    name: str
    title: str
    suffixes: tuple[str, ...]
    keywords: frozenset[str]
    constants: frozenset[str]
    line_comment: str  # this and the next are patterns
    identifier: str
    separator: str  # between a module's prefix and a name
    quotes: str
    truths: tuple[str, str]  # how it spells false and true
    first_index: int
    is_typed: bool  # the cells of a matrix have a value type, which the compiler must know

    def tokens(self, text: str) -> Iterator[re.Match[str]]:
        """Rough tokens of any text, however wrong. `lastgroup` tells the kind."""
        comment = rf"(?:{self.line_comment})[^\n]*|/\*.*?(?:\*/|\Z)"
        string = "|".join(map(_STRING.format, self.quotes))
        kinds = {"comment": comment, "string": string, "name": self.identifier, "number": _NUMBER, "sign": r"\S"}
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

    def innermost_bracket(self, text: str) -> int | None:
        """Where the last bracket that is still open at the end stands."""
        return next(reversed(self.open_brackets(text)), None)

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
    quotes="\"'",
    truths=("FALSE", "TRUE"),
    first_index=1,
    is_typed=False,
)
DAPHNE = Language(
    "daphne",
    "DaphneDSL",
    (".daph", ".daphne"),
    frozenset(("if", "else", "while", "do", "for", "in", "def", "return", "import", "as")),
    frozenset(("true", "false", "nan", "inf", "nanf", "inff")),
    "#|//",
    r"[A-Za-z_][\w.]*",
    ".",
    quotes='"',
    truths=("false", "true"),
    first_index=0,
    is_typed=True,
)
LANGUAGES = {each.name: each for each in (DML, DAPHNE)}


def language_for(dialect: str | None, path: Path | None = None) -> Language:
    """The language that is asked for, or else that of the file's extension, or else DML."""
    if dialect is None:
        return next((each for each in LANGUAGES.values() if path and path.suffix in each.suffixes), DML)
    if dialect not in LANGUAGES:
        hint = did_you_mean(dialect, LANGUAGES) or f"the dialects are {' and '.join(LANGUAGES)}"
        raise ScriptError(f"unknown dialect {dialect}", hint)
    return LANGUAGES[dialect]
