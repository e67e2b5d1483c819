"""JSON, such as the settings beside a model's weights, as nested lists."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.io.data import Data
from dslc.io.parts import json_fault, open_bytes, require_room_for_text
from dslc.io.settings import Settings
from dslc.values.lists import ListValue
from dslc.values.scalars import INT_MAX, INT_MIN

_INT_CHARACTERS = len(str(INT_MIN))


def read(path: Path, settings: Settings) -> Data:
    require_room_for_text(path)
    try:
        with open_bytes(path) as stream:
            content = json.load(stream, parse_int=_whole_number)
        return _value(content if isinstance(content, dict | list) else [content])
    except (ValueError, RecursionError) as error:
        hint = 'to read it as text, add data_type="scalar", value_type="string"'
        raise ScriptError(f"it is not valid JSON: {json_fault(error)}", hint) from None


def _whole_number(digits: str) -> int | float:
    return int(digits) if len(digits) <= _INT_CHARACTERS and INT_MIN <= int(digits) <= INT_MAX else float(digits)


def _value(content: Any) -> Data:
    if isinstance(content, dict):
        return ListValue(list(map(_value, content.values())), list(content) or None)
    if isinstance(content, list):
        return ListValue(list(map(_value, content)))
    return math.nan if content is None else content
