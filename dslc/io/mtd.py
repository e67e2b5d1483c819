"""The .mtd beside DML's data: a JSON object whose keys are those of `read`."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.io.cells import count_nonzeros
from dslc.io.data import Data, description_of
from dslc.io.parts import json_fault, require_room_for_text
from dslc.io.settings import AUTHOR, DEFAULT_DATASET, Settings
from dslc.values import scalars

# Strings in double quotes are matched only so that what is in them is passed over.
_STRING = r'"(?:[^"\\]++|\\.?)*+"?'
_LOOSE_TOKEN = re.compile(
    rf"""{_STRING} | '(?P<single>(?:[^'\\]++|\\.)*+)' | (?P<comment>(?://|\#)[^\n]*+|/\*.*?(?:\*/|\Z))
    | (?P<key>[\w.]++)(?=\s*+:) | (?P<word>[\w.+-]++)""",
    re.S | re.X,
)
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])", re.S)


def _strict_token(token: re.Match[str]) -> str:
    if (kind := token.lastgroup) is None:
        return token[0]
    text = token[kind]
    if kind == "comment":
        return re.sub(".", " ", text)  # so that a fault keeps its line and column
    if kind == "single":
        return '"' + re.sub(r"\\.|\"", lambda each: {"\\'": "'", '"': '\\"'}.get(each[0], each[0]), text) + '"'
    if kind == "word" and text.lower() in ("true", "false", "null"):
        return text.lower()
    return text if kind == "word" and scalars.parse_number(text) is not None else f'"{text}"'


def _strict(typed: bytes) -> str:
    """JSON of what people type: comments, bare words, single quotes, TRUE, and a comma after the last entry."""
    text = _LOOSE_TOKEN.sub(_strict_token, typed.decode(json.detect_encoding(typed)))
    return _STRING_OR_LAST_COMMA.sub(lambda found: " " if found[0] == "," else found[0], text)


def read(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    require_room_for_text(path)
    example = 'it should look like {"format": "csv", "header": true}'
    try:
        content = json.loads(_strict(path.read_bytes()), strict=False)
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"its .mtd is not valid JSON: {json_fault(error)}", example) from None
    if not isinstance(content, dict):
        raise ScriptError("its .mtd is not a JSON object", example)
    return content


def text(data: Data, settings: Settings) -> str:
    """SystemDS refuses keys that it does not know, so there are none of our own."""
    data_type, rows, cols, value_type = description_of(data)
    content: dict[str, Any] = {"data_type": data_type}
    if data_type == "scalar":
        content |= {"value_type": value_type, "format": "text"}
    else:
        content |= {"format": settings.format, "rows": rows, "cols": cols}
    if data_type == "list":
        content["value_type"] = "unknown"
    elif data_type == "frame":
        content["schema"] = "".join(f"{type_}," for type_ in data.schema)
    elif data_type == "matrix":
        content |= {"value_type": "double", "nnz": count_nonzeros(data)}
    if data_type in ("matrix", "frame"):
        content |= _format_keys(settings, data_type, content["cols"])
    if settings.description is not None:
        content["description"] = settings.description
    return json.dumps(content | {"author": settings.author or AUTHOR}, indent=4) + "\n"


def _format_keys(settings: Settings, data_type: str, cols: int) -> dict[str, Any]:
    match settings.format:
        case "csv":
            return {"header": settings.header, "sep": settings.sep or ","}
        case "libsvm":
            return {"cols": cols - 1, "sep": settings.sep or " ", "indSep": settings.index_sep}
        case "binary" if data_type == "matrix":
            return dict.fromkeys(("rows_in_block", "cols_in_block"), settings.block_side)
        case "hdf5":
            return {"dataset": settings.dataset or DEFAULT_DATASET}
    return {}
