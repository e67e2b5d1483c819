"""PNG and JPEG. An image is a matrix of values from 0 to 255, with the planes of its channels one below the other."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.base.process_state import ignoring_warnings
from dslc.io.cells import dense_bands
from dslc.io.data import Cells, Description
from dslc.io.pixels import Decoder, pillow, wanted_size
from dslc.io.settings import Settings
from dslc.values.matrix import Array

_JPEG = (".jpg", ".jpeg")
_LONGEST_JPEG_SIDE = 65_500
_DEFAULT_QUALITY = 95
_BYTES_PER_CELL = 8  # that writing holds at once


def describe(path: Path, settings: Settings) -> Description:
    if (size := wanted_size(settings)) is None:
        with ignoring_warnings(), Decoder(settings).opened(path) as image:
            size = image.height, image.width
    return Description("matrix", settings.channels * size[0], size[1])


def read(path: Path, settings: Settings) -> Cells:
    with ignoring_warnings():
        planes = Decoder(settings).planes(path)
    _, height, width = planes.shape
    require_memory(8 * planes.size, f"{height}x{width} pixels")
    return np.ascontiguousarray(planes, float).reshape(-1, width)


def write(cells: Cells, path: Path, settings: Settings) -> None:
    channels, height, width = _layout(cells.shape, settings)
    is_jpeg = path.suffix.lower() in _JPEG
    if is_jpeg and max(height, width) > _LONGEST_JPEG_SIDE:
        raise ScriptError(f"{height}x{width} pixels are too many for JPEG", "end the name with .png")
    if settings.quality and not is_jpeg:
        raise ScriptError("quality applies to JPEG, and PNG loses nothing", "leave it out, or end the name with .jpg")
    require_memory(_BYTES_PER_CELL * channels * height * width, f"{height}x{width} pixels")
    planes = np.concatenate([_as_bytes(band) for band in dense_bands(cells)]).reshape(channels, height, width)
    image = pillow("writing an image").fromarray(planes[0] if channels == 1 else planes.transpose(1, 2, 0))
    if is_jpeg:
        image.save(path, "JPEG", quality=settings.quality or _DEFAULT_QUALITY)
    else:
        image.save(path, "PNG")


def _layout(shape: tuple[int, int], settings: Settings) -> tuple[int, int, int]:
    """The channels, height and width. The matrix is as `read` gives it, or with a stated size it may be one row."""
    rows, cols = shape
    if not rows * cols:
        raise ScriptError(f"a {rows}x{cols} matrix has no pixels")
    if (settings.height, settings.width) == (None, None):
        if rows % settings.channels:
            problem = f"{plural(rows, 'row')} cannot be a red, a green and a blue plane, one below the other"
            raise ScriptError(problem, "add channels=1 for grey, or height= and width= for an image in one row")
        return settings.channels, rows // settings.channels, cols
    if not (settings.height and settings.width):
        raise ScriptError("height and width go together, and must be at least 1")
    height, width = settings.height, settings.width
    for channels in (1, settings.channels):
        if (rows, cols) in ((1, channels * height * width), (channels * height, width)):
            return channels, height, width
    kind = "a grey image" if settings.channels == 1 else "an image"
    hint = "write one row of a batch at a time" if rows > 1 and cols % (height * width) == 0 else None
    raise ScriptError(f"a {rows}x{cols} matrix is not {kind} of {height}x{width} pixels", hint)


def _as_bytes(band: Array) -> Array:
    rounded = np.floor(band + 0.5)
    if not (fits := (rounded >= 0) & (rounded <= 255)).all():
        stray = band[~fits][0]
        hint = "replace(...) fills in NaN" if np.isnan(stray) else "scale the cells, or clip: min(max(X, 0), 255)"
        raise ScriptError(f"pixels are from 0 to 255, but a cell is {stray:g}", hint)
    return rounded.astype(np.uint8)
