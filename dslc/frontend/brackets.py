"""What both parsers say of brackets that are not closed."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span

PARTNERS = {"(": ")", "[": "]", "{": "}"}


def early_end(place: Place, opening: int | None, wanted: str, hint: str | None) -> ScriptError:
    """`opening` is where the innermost open bracket stands."""
    if opening is None:
        return ScriptError(f"the file ends before {wanted}", hint, place)
    bracket, place = place.source.text[opening], Place(place.source, Span(opening, opening + 1))
    return ScriptError(f'the file ends before "{PARTNERS[bracket]}"', f'this "{bracket}" is never closed', place)


def still_open(source: Source, opening: int | None, line: int | None) -> str | None:
    """A hint for an error on this line."""
    if opening is None or source.text[opening] == "{" or source.line_of(opening) == line:
        return None
    return f'the "{source.text[opening]}" on line {source.line_of(opening)} is still open'
