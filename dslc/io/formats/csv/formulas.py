"""Keeps text from running as a formula in a spreadsheet, by an apostrophe before it.

Text that looks guarded already gets one more, so taking one off restores every cell. That is done only where the
metadata says that we have put them on: in any other file, an apostrophe is part of the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from dslc.io.atomic import META, MTD, current_files
from dslc.io.settings import AUTHOR

# SystemDS refuses a .mtd with a key that it does not know, so the author's name carries the news.
_GUARDING_AUTHOR = f"{AUTHOR}, with an apostrophe before each formula"

_AMOUNT = r"\ ?[$€£¥]?[.,]?\d[\d.,\ ]*+ (?:e[-+]?\d+)? (?:[%‰°$€£¥\ ]|[^\W\d_])*+"  # -5, -1e-3, +2.5 %, -3 °C
_FORMULA = re.compile(
    rf"""['\s\ufeff]*+
    (?! [-+] (?: {_AMOUNT} | inf | infinity | nan | [-+]*+ ) \s*+\Z )
    (?! \+ [\d\ ()./-]++ \Z )  # a telephone number
    [-+=@＝＋－＠]""",
    re.VERBOSE | re.IGNORECASE,
)


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def author_of(texts: Iterable[str | None]) -> str | None:
    """What the metadata of a file with these texts must say, if anything."""
    return _GUARDING_AUTHOR if any(map(_FORMULA.match, filter(None, set(texts)))) else None


def has_guards(path: Path) -> bool:
    """Each language reads the files of the other, so the metadata of both counts."""
    beside = (current_files(path, suffix)[1] for suffix in (MTD, META))
    return any(each and each.is_file() and _GUARDING_AUTHOR.encode() in each.read_bytes() for each in beside)
