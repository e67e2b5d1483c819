"""The .meta file: JSON with the size of the data, and its value type or its schema."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.io.parts import json_fault, require_room_for_text
from dslc.io.typed.data import Grid, Meta, Typed
from dslc.values.value_types import BOOL, BY_WORD, SIZE, STR, ValueType, value_type_of

_TYPES = {word: each for word, each in BY_WORD.items() if each not in (BOOL, SIZE)} | {"fixedstr16": STR}
_KEYS = ("numRows", "numCols", "valueType", "schema", "numNonZeros")
_EXAMPLE = 'it should look like {"numRows": 2, "numCols": 3, "valueType": "f64"}'


def read(path: Path | None) -> Meta:
    if path is None:
        return Meta()
    require_room_for_text(path)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"its .meta is not valid JSON: {json_fault(error)}", "repair it, or delete it") from None
    if not isinstance(content, dict):
        raise ScriptError("its .meta is not a JSON object", _EXAMPLE)
    for key in content:  # any key may be left out, so a misspelt one would pass unseen
        if key not in _KEYS and (hint := did_you_mean(key, [each for each in _KEYS if each not in content])):
            raise ScriptError(f"its .meta has the unknown key {_shown(key)}", hint)
    rows, cols = _size(content, "numRows"), _size(content, "numCols")
    value_type = _value_type(content.get("valueType"))
    if (schema := content.get("schema")) is None:
        return Meta(rows, cols, value_type)
    if not isinstance(schema, list) or not all(type(c) is dict and type(c.get("label")) is str for c in schema):
        hint = 'it should look like [{"label": "age", "valueType": "si64"}]'
        raise ScriptError("the schema in its .meta must have an object with a label for each column", hint)
    if cols not in (None, len(schema)):
        raise ScriptError(f"its .meta states {plural(cols, 'column')}, but its schema has {len(schema)}")
    types = []
    for column in schema:
        if (own := _value_type(column.get("valueType")) or value_type) is None:
            raise ScriptError(f"its .meta gives no valueType for the column {_shown(column['label'])}")
        types.append(own)
    return Meta(rows, len(schema), None, tuple(types), tuple(column["label"] for column in schema))


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:60]


def _size(content: dict[str, Any], key: str) -> int | None:
    size = content.get(key)
    if size is not None and (type(size) not in (int, float) or not 0 <= size < 2**53 or size % 1):
        raise ScriptError(f"{key} in its .meta must be a whole number, but it is {_shown(size)}", _EXAMPLE)
    return size if size is None else int(size)


def _value_type(word: Any) -> ValueType | None:
    if word is None or word == "":
        return None
    if not isinstance(word, str) or word not in _TYPES:
        raise ScriptError(f"{_shown(word)} in its .meta is not a value type", f"those are {', '.join(_TYPES)}")
    return _TYPES[word]


def text(data: Typed, author: str | None) -> str:
    content: dict[str, Any] = {"numRows": data.shape.rows, "numCols": data.shape.cols}
    if isinstance(data, Grid):
        content["valueType"] = data.value_type.word
    else:
        content["schema"] = [
            {"label": label, "valueType": value_type_of(column).word}
            for label, column in zip(data.labels or (), data.columns, strict=True)
        ]
    if author:
        content["author"] = author
    return json.dumps(content, indent=4) + "\n"
