"""Parses DML text, and says what is wrong with text that is not DML."""

from __future__ import annotations

import re
from functools import cache

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from dslc.base import cache as disk_cache
from dslc.base import resources
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.core import ir
from dslc.frontend.dml.statements import Lowering

_CLOSERS = {"CLOSE": '")"', "CLOSE_BRACKET": '"]"', "RBRACE": '"}"'}
_PUNCTUATION = {**_CLOSERS, "COMMA": '","', "OPEN": '"("', "LBRACE": '"{"', "ASSIGN": '"="', "IN": '"in"', "AS": '"as"'}
_PAIRS = {")": "(", "]": "[", "}": "{"}
_OUTER_STATEMENT = re.compile(r"^(?:[A-Za-z]\w* *(?:=|<-)|(?:if|for|parfor|while|print|write|source) *\()", re.M)
_MAX_ERRORS = 20


@cache
def _parser() -> tuple[Lark, Lowering]:
    lowering = Lowering()
    parser = Lark(
        (resources.GRAMMAR / "dml.lark").read_text(encoding="utf-8"),
        parser="lalr",
        transformer=lowering,
        lexer_callbacks={"COMMENT": lowering.note_comment},
        cache=str(disk_cache.folder("grammar") / "dml"),
    )
    return parser, lowering


def parse(source: Source) -> ir.Module:
    parser, lowering = _parser()
    lowering.begin(source)
    try:
        return parser.parse(source.text)  # type: ignore[return-value]
    except UnexpectedCharacters as error:
        raise _stray_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _stray_token(source, error) from None


def syntax_errors(source: Source) -> list[ScriptError]:
    """After each error, parsing starts again at the next line that is not indented."""
    errors: list[ScriptError] = []
    start = 0
    while len(errors) < _MAX_ERRORS:
        try:
            parse(Source(source.name, re.sub(r"[^\n]", " ", source.text[:start]) + source.text[start:]))
            break
        except ScriptError as error:
            assert error.place is not None
            span = error.place.span
            closes_skipped_block = errors and source.text[span.start : span.end] == "}"
            if not closes_skipped_block:
                error.place = Place(source, span)
                errors.append(error)
            following = _OUTER_STATEMENT.search(source.text, max(span.end, start + 1))
            if following is None or "never closed" in error.message:
                break
            start = following.start()
    return errors


def _stray_character(source: Source, offset: int) -> ScriptError:
    character, place = source.text[offset], Place(source, Span(offset, offset + 1))
    if character in "\"'":
        return ScriptError("this string is never closed", f"end it with {character}", place)
    if source.text.startswith("/*", offset):
        return ScriptError("this comment is never closed", "end it with */", place)
    hint = "use straight quotes" if character in "“”‘’" else None
    return ScriptError(f"unexpected character {character!r}", hint, place)


def _stray_token(source: Source, error: UnexpectedToken) -> ScriptError:
    token, accepted = error.token, error.accepts or error.expected
    if "NUMBER" in accepted:
        wanted = "a value"
    elif "IF" in accepted:
        wanted = "a statement"
    else:
        words = [word for name, word in _PUNCTUATION.items() if name in accepted]
        words += [word for name, word in (("NAME", "a name"), ("STRING", "a string")) if name in accepted]
        wanted = " or ".join(words) or "something else"
    span = Span(token.start_pos or 0, token.end_pos or 0)
    if token.type == "$END":
        unclosed = [word for name, word in _CLOSERS.items() if name in accepted]
        return ScriptError(f"the file ends before {unclosed[0] if unclosed else wanted}", None, Place(source, span))
    hint = None
    if accepted <= {"NAME", "OPEN_BRACKET"} and "NAME" in accepted:
        hint = "every parameter and result has a type and a name, as in matrix[double] X"
    elif token.type == "ARROW":
        hint = "<- always assigns; write < - to compare with a negative number"
    elif token.type == "ASSIGN":
        hint = "use == to compare"
    elif token in _PAIRS and wanted == "a statement":
        hint = f'it closes no "{_PAIRS[token]}"'
    return ScriptError(f'syntax error: expected {wanted}, found "{token[:40]}"', hint, Place(source, span))
