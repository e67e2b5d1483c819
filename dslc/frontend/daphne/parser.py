"""Parses DaphneDSL text, and says what is wrong with text that is not DaphneDSL."""

from __future__ import annotations

import threading
from functools import cache

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.frontend.brackets import early_end, still_open
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.mistakes import hint_at
from dslc.frontend.daphne.tree import TreeBuilder
from dslc.frontend.grammars import lalr_parser
from dslc.frontend.languages import DAPHNE

_WORDS = {
    "CLOSE": '")"',
    "CLOSE_BRACKET": '"]"',
    "CLOSE_FILTER": '"]]"',
    "SEMICOLON": '";"',
    "CLOSE_BRACE": '"}"',
    "COLON": '":"',
    "COMMA": '","',
    "OPEN": '"("',
    "OPEN_BRACE": '"{"',
    "IN": '"in"',
    "WHILE": '"while"',
    "GREATER": '">"',
    "NAME": "a name",
    "STRING": "a string",
}
_parsing = threading.Lock()  # the one parser holds the text that it is reading


@cache
def _parser() -> tuple[Lark, TreeBuilder]:
    builder = TreeBuilder()
    return lalr_parser("daphne.lark", transformer=builder), builder


def parse(source: Source) -> list[syntax.Statement]:
    with _parsing:
        parser, builder = _parser()
        builder.source = source
        try:
            return parser.parse(source.text)  # type: ignore[return-value]
        except UnexpectedCharacters as error:
            raise _stray_character(source, error.pos_in_stream or 0) from None
        except UnexpectedToken as error:
            raise _stray_token(source, error) from None


def _stray_character(source: Source, offset: int) -> ScriptError:
    character, place = source.text[offset], Place(source, Span(offset, offset + 1))
    if character == '"':
        return ScriptError("this string is never closed", 'end it with "', place)
    if source.text.startswith("/*", offset):
        return ScriptError("this comment is never closed", "end it with */", place)
    return ScriptError(f"unexpected character {character!r}", hint_at(source, offset), place)


def _wanted(error: UnexpectedToken) -> str:
    """Tries each token on a copy of the parser's states alone, as building the tree changes the nodes so far."""
    state, accepted = error.state, set()
    table = state.parse_conf.states
    for name in ("IF", "NUMBER", *_WORDS):
        stack = list(state.state_stack)
        while name in table[stack[-1]] and name not in accepted:
            action, rule = table[stack[-1]][name]
            if action.name == "Shift":
                accepted.add(name)
            else:
                del stack[len(stack) - len(rule.expansion) :]
                stack.append(table[stack[-1]][rule.origin.name][1])
    if accepted & {"IF", "NUMBER"}:
        return "a statement" if "IF" in accepted else "a value"
    words = [word for name, word in _WORDS.items() if name in accepted]
    return " or ".join(words[: 1 if "GREATER" in accepted else 2]) or "something else"


def _stray_token(source: Source, error: UnexpectedToken) -> ScriptError:
    token: Token = error.token
    span, at_end, wanted = Span(token.start_pos or 0, token.end_pos or 0), token.type == "$END", _wanted(error)
    if wanted == '";"':
        # `{ f(x) }` has passed for a frame so far. Ending it lets the tree's builder say where the semicolon belongs.
        error.interactive_parser.feed_token(Token("SEMICOLON", ";"))
    hint = hint_at(source, span.end if at_end else span.start)
    opening = DAPHNE.innermost_bracket(source.text if at_end else source.text[: span.start])
    if at_end:
        return early_end(Place(source, span), opening, wanted, hint)
    if hint is None and wanted == '";"' and not source.text[source.line_around(span.start).start : span.start].strip():
        hint = 'end the statement before this one with ";"'
    elif hint is None:
        hint = still_open(source, opening, token.line)
    found = "a string" if token.type == "STRING" else f'"{token[:40]}"'
    return ScriptError(f"syntax error: expected {wanted}, found {found}", hint, Place(source, span))
