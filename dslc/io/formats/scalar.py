"""A scalar, as bare text."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.io.numerals import double_words
from dslc.io.parts import chunks, open_bytes, quoted, require_room_for_text
from dslc.io.settings import Settings
from dslc.values import scalars
from dslc.values.scalars import Scalar


def read(path: Path, settings: Settings) -> Scalar:
    require_room_for_text(path)
    text = "".join(chunk.text() for chunk in chunks(path))
    if settings.value_type == "string":
        return text if settings.verbatim else text.replace("\r\n", "\n").removesuffix("\n")
    word = text.strip()
    number = scalars.parse_number(word)
    if settings.value_type == "boolean":
        if word.lower() not in ("true", "false"):
            raise ScriptError(f"{quoted(word)} is not TRUE or FALSE")
        return word.lower() == "true"
    if number is None:
        raise ScriptError(f"{quoted(word)} is not a number", 'value_type="string" reads it as text')
    if settings.value_type != "int":
        return float(number)
    if not float(number).is_integer() or not scalars.INT_MIN <= number <= scalars.INT_MAX:
        raise ScriptError(f"{quoted(word)} is not a 64-bit integer", 'read it with value_type="double"')
    return int(number)


def write(value: Scalar, path: Path, settings: Settings) -> None:
    if isinstance(value, float):
        (word,) = double_words(np.array([value]))
    else:
        word = str(value).lower() if isinstance(value, bool) else str(value)
    with open_bytes(path, "wb") as stream:
        stream.write(word.encode())
