"""Parses DML text, and says what is wrong with text that is not DML."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence, Set
from functools import cache

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.frontend.brackets import PARTNERS, early_end, still_open
from dslc.frontend.dml.mistakes import advice_for, hint_at
from dslc.frontend.dml.statements import Lowering
from dslc.frontend.grammars import lalr_parser
from dslc.frontend.languages import DML

_WORDS = {
    "CLOSE": '")"',
    "CLOSE_BRACKET": '"]"',
    "RBRACE": '"}"',
    "COMMA": '","',
    "ASSIGN": '"="',
    "OPEN": '"("',
    "LBRACE": '"{"',
    "IN": '"in"',
    "AS": '"as"',
    "NAME": "a name",
    "STRING": "a string",
}
_LOOK_BACK = 400
_NAME_AT_END = re.compile(r"([A-Za-z]\w*)\s*(?:#[^\n]*\n\s*)*\Z")
_OUTER_STATEMENT = re.compile(r"^(?:[A-Za-z]\w* *(?:=|<-)|(?:if|for|parfor|while|print|write|source) *\()", re.M)
_MAX_ERRORS = 20
_parsing = threading.RLock()  # the one parser holds the state of the text that it is reading


@cache
def _parser() -> tuple[Lark, Lowering]:
    lowering = Lowering()
    parser = lalr_parser(
        "dml.lark",
        transformer=lowering,
        lexer_callbacks={
            "COMMENT": lowering.note_comment,
            "JUMP": lowering.note_jump,
            **dict.fromkeys(("OPEN", "CLOSE"), lowering.note_parenthesis),
        },
    )
    return parser, lowering


def parse(source: Source, opening: Sequence[Token] = ()) -> ir.Module:
    """`opening` are tokens that count as standing before the text."""
    with _parsing:
        parser, lowering = _parser()
        lowering.begin(source)
        try:
            reader = parser.parse_interactive(source.text)
            for token in opening:
                reader.feed_token(token)
            return reader.resume_parse()
        except UnexpectedCharacters as error:
            raise _stray_character(source, error.pos_in_stream or 0) from None
        except UnexpectedToken as error:
            raise _stray_token(source, error) from None


def extensions_in(source: Source) -> dict[Span, str]:
    """Each use of break, continue, && or ||, and of ifdef inside an expression."""
    with _parsing:
        parse(source)
        return _parser()[1].extensions


def blanked_before(source: Source, start: int) -> Source:
    """The rest of the text, in which every offset and line stays as it is."""
    return source._replace(text=re.sub(r"[^\n]", " ", source.text[:start]) + source.text[start:])


def syntax_errors(source: Source) -> list[ScriptError]:
    """After each error, parsing starts again at the next line that is not indented."""
    errors: list[ScriptError] = []
    start = 0
    while len(errors) < _MAX_ERRORS:
        try:
            parse(blanked_before(source, start))
            break
        except ScriptError as error:
            assert error.place is not None
            span = error.place.span
            closes_skipped_block = errors and source.text[span.start : span.end] == "}"
            if not closes_skipped_block:
                error.place = Place(source, span)
                errors.append(error)
            following = _OUTER_STATEMENT.search(source.text, max(span.end, start + 1))
            if following is None or "never closed" in f"{error.message} {error.hint}":
                break
            start = following.start()
    return errors


def _stray_character(source: Source, offset: int) -> ScriptError:
    character, place = source.text[offset], Place(source, Span(offset, offset + 1))
    hint = hint_at(source, offset)
    if character in "\"'":
        return ScriptError("this string is never closed", hint or f"end it with {character}", place)
    if source.text.startswith("/*", offset):
        return ScriptError("this comment is never closed", "end it with */", place)
    return ScriptError(f"unexpected character {character!r}", hint, place)


def _wanted(accepted: Set[str]) -> str:
    if "NUMBER" in accepted:
        return "a value"
    if "IF" in accepted:
        return "a statement"
    words = [word for name, word in _WORDS.items() if name in accepted]
    # After a value any operator could follow too, so only what would end the expression is named.
    has_one_end = "MATMUL" in accepted and "COMMA" not in accepted
    return " or ".join(words[: 1 if has_one_end else 2]) or "something else"


def _stray_token(source: Source, error: UnexpectedToken) -> ScriptError:
    token, accepted = error.token, error.accepts or error.expected
    span, at_end = Span(token.start_pos or 0, token.end_pos or 0), token.type == "$END"
    offset = span.end if at_end else span.start
    hint, wanted = hint_at(source, offset), _wanted(accepted)

    if "ARROW" in accepted and hint is None and (name := _last_name(source, offset)):
        word = source.text[name.start : name.end]
        hint = advice_for(word) or "a statement assigns a variable or calls a function; print(...) shows a value"
        return ScriptError(f"syntax error: {word} does not start a statement here", hint, Place(source, name))

    opening = DML.innermost_bracket(source.text if at_end else source.text[: span.start])
    if at_end:
        return early_end(Place(source, span), opening, wanted, hint)

    if accepted <= {"NAME", "OPEN_BRACKET"} and "NAME" in accepted:
        hint = "every parameter and result has a type and a name, as in matrix[double] X"
    elif token in PARTNERS.values() and opening is None:
        hint = "it closes nothing"
    elif hint is None:
        hint = still_open(source, opening, token.line)
    found = "a string" if token.type == "STRING" else f'"{token[:40]}"'
    return ScriptError(f"syntax error: expected {wanted}, found {found}", hint, Place(source, span))


def _last_name(source: Source, end: int) -> Span | None:
    match = _NAME_AT_END.search(source.text, max(0, end - _LOOK_BACK), end)
    return Span(*match.span(1)) if match else None
