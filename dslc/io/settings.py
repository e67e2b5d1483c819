"""How to read or write a file: the call's arguments, then the .mtd beside the data, then the file's name."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError, did_you_mean
from dslc.io.extensions import require_truthful
from dslc.io.parts import plain_suffix
from dslc.io.tensor_shapes import Shaping
from dslc.values import scalars
from dslc.values.columns import column_type

DEFAULT_DATASET = "data"
AUTHOR = "dslc"


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...]
    holds: tuple[str, ...]
    writable: bool = True
    lists_cells: bool = False  # it may leave out the zeros of a matrix
    exact: bool = True  # it gives back any matrix as it was


FORMATS = {
    "csv": Format("csv", (".csv", ".tsv"), ("matrix", "frame")),
    "text": Format("ijv", (".ijv",), ("matrix", "frame"), lists_cells=True),
    "mm": Format("matrix_market", (".mtx", ".mm"), ("matrix",), lists_cells=True),
    "libsvm": Format("libsvm", (".libsvm", ".svm"), ("matrix",), lists_cells=True),
    "binary": Format("binary", (".bin",), ("matrix", "frame"), lists_cells=True),
    "hdf5": Format("hdf5", (".h5", ".hdf5"), ("matrix",)),
    "parquet": Format("parquet", (".parquet",), ("matrix", "frame")),
    "npy": Format("npy", (".npy",), ("matrix",)),
    "npz": Format("npz", (".npz",), ("matrix", "list")),
    "safetensors": Format("safetensors", (".safetensors",), ("matrix", "list")),
    "image": Format("image", (".png", ".jpg", ".jpeg"), ("matrix",), exact=False),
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
    quality: int | None = None
    precision: str = "float64"  # of the run. A reader that gives its cells so spares it a copy
    shaping: Shaping | None = None  # for tensors, whose shapes a reader notes and a writer looks up

    @property
    def verbatim(self) -> bool:
        """Whether we wrote the file, so that blanks and line ends around text are part of it."""
        return self.author is not None and self.author.partition(",")[0] == AUTHOR

    @property
    def block_side(self) -> int:
        """Of the square blocks of a binary matrix."""
        return self.rows_in_block or self.cols_in_block or 1000


def _size(value: Any) -> int | None:
    if isinstance(value, bool) or not float(value).is_integer() or float(value) >= 2**53:
        raise ValueError
    return None if float(value) < 0 else int(float(value))


def _share(value: Any) -> float:
    if not 0.01 <= float(value) <= 1:
        raise ValueError
    return float(value)


def _percent(value: Any) -> int:
    if not 1 <= value <= 100:
        raise ValueError
    return value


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
_IMAGE_KEYS = ("height", "width", "channels", "crop", "interpolation", "quality")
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
    "quality": (_percent, "from 1 to 100"),
    "default": (float, "a number"),
    "naStrings": (_words, 'strings in brackets, such as ["NA", "?"]'),
    "schema": (_schema, 'the types of the columns, such as "STRING,FP64"'),
}
DESCRIBING_KEYS = _KEYS.keys() - {"description", "author"}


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


def _implied(path: Path) -> dict[str, Any]:
    suffix = plain_suffix(path)
    return next(({"format": name} for name, each in FORMATS.items() if suffix in each.extensions), {})


def _settings(path: Path, fields: dict[str, Any]) -> Settings:
    settings = Settings(**_implied(path) | fields)
    if settings.sep is None and settings.format == "csv" and plain_suffix(path) == ".tsv":
        return settings._replace(sep="\t")
    return settings


def for_writing(path: Path, options: Mapping[str, Any], data_type: str) -> Settings:
    given = _checked(options)
    settings = _settings(path, given)
    is_writable = FORMATS[settings.format].writable
    if options.get("shapes") is not None and (settings.format != "safetensors" or data_type == "scalar"):
        raise ScriptError("shapes applies only to a matrix or a list that is written as safetensors")
    if "format" not in given:
        require_truthful(path, settings.format, data_type == "scalar")
    elif not is_writable:
        raise ScriptError(f"the format {settings.format} can only be read")
    if settings.format == "image" and data_type != "matrix":
        raise ScriptError(f"an image is made of a matrix, but this is a {data_type}")
    _refuse_image_keys(settings, given)
    return settings if is_writable else settings._replace(format="text")


def for_reading(path: Path, mtd_keys: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    stored, given = _checked(mtd_keys, " in its .mtd"), _checked(options)
    if stored.get("data_type") == "list" and ("dataset" in given or given.get("data_type") == "matrix"):
        format_ = _settings(path, stored).format
        if "list" in FORMATS[format_].holds:
            stored = {"format": format_}  # the rest speaks of the whole archive, and the call takes one array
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
    _refuse_image_keys(settings, given)
    return settings


def for_images(options: Mapping[str, Any]) -> Settings:
    """For a batch of files, whose .mtd and extensions do not count."""
    return Settings("image", **_checked(options))


def _refuse_image_keys(settings: Settings, given: Mapping[str, Any]) -> None:
    if settings.format != "image" and (stray := [key for key in _IMAGE_KEYS if key in given]):
        raise ScriptError(f"{stray[0]} applies to images, but the format is {settings.format}", 'add format="image"')
