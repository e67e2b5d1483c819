"""The likely fix for a fault in a CSV file."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dslc.io.parts import quoted
from dslc.io.settings import Settings
from dslc.values.scalars import parse_number

USUAL_SEPARATORS = (";", "\t", ",", "|")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9.]*[0-9],[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED_DIGITS = re.compile(r"[-+]?[0-9]{1,3}([,.'\s_][0-9]{3})+([.,][0-9]+)?")
_DECORATED = re.compile(r"\W{0,2}\d[\d.,\uff0e]*\W{0,2}")  # such as $5, 12%, (3), or a number in wide digits


def other_separator(fields: Sequence[str], sep: str) -> str | None:
    for other in USUAL_SEPARATORS:
        if other != sep and any(other in field for field in fields):
            return f"if the fields are separated by {quoted(other)}, add sep={quoted(other)}"
    return None


def for_field(field: str, may_be_name: bool, settings: Settings) -> str:
    """For a field that does not have its column's type."""
    if parse_number(field) is not None:
        return "give the column a type that holds it, such as FP64"
    if _DECIMAL_COMMA.fullmatch(field) or _GROUPED_DIGITS.fullmatch(field):
        return "numbers need a decimal point and no thousands separators, as in 1234.5"
    if hint := other_separator([field], settings.sep or ","):
        return hint
    if len(words := field.split()) > 1 and all(word[-1].isdigit() for word in words):
        return 'if the fields are separated by blanks, add sep=" "'
    as_text = "make the column a STRING" if settings.data_type == "frame" else 'add data_type="frame"'
    if _DECORATED.fullmatch(field):
        return f"numbers are written plainly, as in -1234.5; to read text, {as_text}"
    if may_be_name and not settings.header:
        return f"if the first line names the columns, add header=TRUE; to read text, {as_text}"
    if may_be_name:
        return f"the header must be the first line and the only line of text; to read text, {as_text}"
    return f"if it marks a missing value, add naStrings=[{quoted(field)}]; to read text, {as_text}"
