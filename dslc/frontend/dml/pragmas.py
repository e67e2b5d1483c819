"""`#@ float32` at the top of a script, which sets its precision."""

from __future__ import annotations

import re
from itertools import takewhile

from dslc.base.config import PRECISIONS
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.frontend.languages import DML

_PRECISION = re.compile(r"#@\s*(b?float\d+)\s*", re.I)


def _opening_precisions(source: Source) -> dict[int, str]:
    comments = takewhile(lambda token: token.lastgroup == "comment", DML.tokens(source.text))
    return {each.start(): match[1].lower() for each in comments if (match := _PRECISION.fullmatch(each[0]))}


def declared_precision(source: Source) -> str | None:
    return next((each for each in _opening_precisions(source).values() if each in PRECISIONS), None)


def check_precision(source: Source, comment: Span) -> None:
    if not (match := _PRECISION.fullmatch(source.text, *comment)):
        return
    place = Place(source, comment)
    if match[1].lower() not in PRECISIONS:
        raise ScriptError(f"unknown precision {match[1]}", "there are {}, {} and {}".format(*PRECISIONS), place)
    if next(iter(_opening_precisions(source)), None) != comment.start:
        raise ScriptError("a script has one precision", "set it once, above the first statement", place)
