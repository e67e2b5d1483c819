"""How to read or write a file: the call's arguments, then the .mtd beside the data, then the file's name."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError, did_you_mean
from dslc.io.cells import count_nonzeros
from dslc.io.data import Data, description_of
from dslc.io.parts import plain_suffix, require_room_for_text
from dslc.values import scalars
from dslc.values.columns import column_type

DEFAULT_DATASET = "data"
AUTHOR = "dslc"


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...]
    holds: tuple[str, ...]
    writable: bool = True


FORMATS = {
    "csv": Format("csv", (".csv", ".tsv"), ("matrix", "frame")),
    "text": Format("ijv", (".ijv",), ("matrix", "frame")),
    "mm": Format("matrix_market", (".mtx", ".mm"), ("matrix",)),
    "libsvm": Format("libsvm", (".libsvm", ".svm"), ("matrix",)),
    "binary": Format("binary", (".bin",), ("matrix", "frame")),
    "hdf5": Format("hdf5", (".h5", ".hdf5"), ("matrix",)),
    "parquet": Format("parquet", (".parquet",), ("matrix", "frame")),
    "npy": Format("npy", (".npy",), ("matrix",)),
    "npz": Format("npz", (".npz",), ("matrix", "list")),
    "safetensors": Format("safetensors", (".safetensors",), ("matrix", "list")),
    "image": Format("image", (".png", ".jpg", ".jpeg"), ("matrix",), writable=False),
    "json": Format("json", (".json",), ("list",), writable=False),
}


class Settings(NamedTuple):
    """None stands for what nobody has stated."""

    format: str = "text"
    data_type: str | None = None
    value_type: str | None = None
    rows: int | None = None
    cols: int | None = None
    nnz: int | None = None
    rows_in_block: int | None = None
    cols_in_block: int | None = None
    schema: tuple[str, ...] | None = None
    header: bool = False
    sep: str | None = None
    fill: bool | None = None
    default: float | None = None
    empty_field: float = 0.0  # in a matrix, if no default is stated
    na_strings: tuple[str, ...] = ()
    sparse: bool = False
    index_sep: str = ":"
    dataset: str | None = None
    description: str | None = None
    author: str | None = None
    height: int | None = None
    width: int | None = None
    channels: int = 3
    crop: float | None = None
    interpolation: str = "bicubic"

    @property
    def verbatim(self) -> bool:
        """Whether we wrote the file, so that blanks and line ends around text are part of it."""
        return self.author == AUTHOR


def _size(value: Any) -> int | None:
    if isinstance(value, bool) or not float(value).is_integer() or float(value) >= 2**53:
        raise ValueError
    return None if float(value) < 0 else int(float(value))


def _share(value: Any) -> float:
    if not 0.01 <= float(value) <= 1:
        raise ValueError
    return float(value)


def _flag(value: Any) -> bool:
    return {"true": True, "false": False}[str(value).lower()]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _separator(value: Any) -> str:
    if not _text(value) or set(value) & set('\r\n"'):
        raise ValueError
    return value


def _words(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(value.split("·"))
    return tuple(map(scalars.text, value if isinstance(value, list | tuple) else [value]))


def _schema(value: Any) -> tuple[str, ...] | None:
    if _text(value) == "NULL":
        return None
    return tuple(column_type(word) for word in value.split(",") if word.strip() not in ("", "*")) or None


def _choice(*names: str, **aliases: str) -> tuple[Callable[[Any], str], str]:
    known = {**{name: name for name in names}, **aliases}
    return (lambda value: known[_text(value).lower()]), f"one of {', '.join(names)}"


_SIZES = ("rows", "cols", "nnz", "rows_in_block", "cols_in_block", "height", "width")
_IMAGE_KEYS = ("height", "width", "channels", "crop", "interpolation")
_FIELDS = {"naStrings": "na_strings", "indSep": "index_sep"}
_KEYS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "format": _choice(*FORMATS, ijv="text"),
    "data_type": _choice("matrix", "frame", "scalar", "list"),
    "value_type": _choice(
        *("double", "int", "boolean", "string", "unknown"),
        **dict.fromkeys(("fp64", "fp32"), "double"),
        **dict.fromkeys(("integer", "int64", "int32"), "int"),
    ),
    **dict.fromkeys(_SIZES, (_size, "a whole number")),
    **dict.fromkeys(("header", "fill", "sparse"), (_flag, "TRUE or FALSE")),
    **dict.fromkeys(("sep", "indSep"), (_separator, "one or more characters, with no quote or line end")),
    **dict.fromkeys(("dataset", "description", "author"), (str, "a string")),
    "channels": ({1: 1, 3: 3}.__getitem__, "1 or 3"),
    "crop": (_share, "from 0.01 to 1"),
    "interpolation": _choice("bicubic", "bilinear", "nearest", "lanczos"),
    "default": (float, "a number"),
    "naStrings": (_words, 'strings in brackets, such as ["NA", "?"]'),
    "schema": (_schema, 'the types of the columns, such as "STRING,FP64"'),
}


def _checked(given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """The fields of Settings for the keys of a call or a .mtd."""
    fields = {}
    for key, value in given.items():
        if key in _KEYS and value is not None:
            convert, wanted = _KEYS[key]
            try:
                fields[_FIELDS.get(key, key)] = convert(value)
            except (ValueError, TypeError, KeyError, OverflowError):
                shown = json.dumps(value, default=lambda other: type(other).__name__, ensure_ascii=False)[:60]
                hint = did_you_mean(str(value), FORMATS) if key == "format" else None
                raise ScriptError(f"{key}{origin} must be {wanted}, but it is {shown}", hint) from None
    return {field: value for field, value in fields.items() if value is not None}


def _stored(mtd: Path | None) -> dict[str, Any]:
    if mtd is None:
        return {}
    require_room_for_text(mtd)
    try:
        content = json.loads(mtd.read_bytes(), strict=False)
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"its .mtd is not valid JSON: {error}", "repair it, or delete it") from None
    if not isinstance(content, dict):
        raise ScriptError("its .mtd is not a JSON object", 'it should look like {"format": "csv", "header": true}')
    return _checked(content, " in its .mtd")


def _implied(path: Path) -> dict[str, Any]:
    suffix = plain_suffix(path)
    return next(({"format": name} for name, each in FORMATS.items() if suffix in each.extensions), {})


def _settings(path: Path, fields: dict[str, Any]) -> Settings:
    settings = Settings(**_implied(path) | fields)
    if settings.sep is None and settings.format == "csv" and plain_suffix(path) == ".tsv":
        return settings._replace(sep="\t")
    return settings


def for_writing(path: Path, options: Mapping[str, Any]) -> Settings:
    given = _checked(options)
    settings = _settings(path, given)
    if FORMATS[settings.format].writable:
        return settings
    if "format" in given:
        raise ScriptError(f"the format {settings.format} can only be read")
    return settings._replace(format="text")


def for_reading(path: Path, mtd: Path | None, options: Mapping[str, Any]) -> Settings:
    stored, given = _stored(mtd), _checked(options)
    if given.get("format") == "text" and stored.get("format", "") == _implied(path).get("format"):
        del given["format"]  # the script relies on the default format of `write`, which went by the extension
    # Scripts disagree on whether the label of a libsvm file counts as a column.
    for key in ("format", "rows") if stored.get("format") == "libsvm" else ("format", "rows", "cols"):
        if key in given and stored.get(key, given[key]) != given[key] and stored.get("data_type") != "scalar":
            raise ScriptError(
                f"the call says {key}={json.dumps(given[key])}, but its .mtd says {json.dumps(stored[key])}",
                f"leave {key} out of the call, or delete the .mtd if it is out of date",
            )
    settings = _settings(path, stored | given)
    if settings.format != "image" and (stray := [key for key in _IMAGE_KEYS if key in given]):
        raise ScriptError(f"{stray[0]} applies to images, but the format is {settings.format}", 'add format="image"')
    return settings


def mtd_text(data: Data, settings: Settings) -> str:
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
    return json.dumps(content | {"author": AUTHOR}, indent=4) + "\n"


def _format_keys(settings: Settings, data_type: str, cols: int) -> dict[str, Any]:
    match settings.format:
        case "csv":
            return {"header": settings.header, "sep": settings.sep or ","}
        case "libsvm":
            return {"cols": cols - 1, "sep": settings.sep or " ", "indSep": settings.index_sep}
        case "binary" if data_type == "matrix":
            return dict.fromkeys(("rows_in_block", "cols_in_block"), block_size(settings))
        case "hdf5":
            return {"dataset": settings.dataset or DEFAULT_DATASET}
    return {}


def block_size(settings: Settings) -> int:
    """The side of the square blocks of a binary matrix."""
    return settings.rows_in_block or settings.cols_in_block or 1000
