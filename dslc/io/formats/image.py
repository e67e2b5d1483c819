"""PNG and JPEG. An image is a matrix of values from 0 to 255, with the planes of its channels one below the other."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.memory import require_memory
from dslc.base.process_state import ignoring_warnings
from dslc.io.data import Cells, Description
from dslc.io.settings import Settings

_BYTES_PER_PIXEL = 4  # in Pillow


def _pillow(module: str = "Image") -> Any:
    return optional_module(f"PIL.{module}", "images", "reading an image")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The image, turned upright as its camera noted."""
    try:
        with ignoring_warnings(), _pillow().open(path, formats=("PNG", "JPEG")) as image:
            require_memory(2 * _BYTES_PER_PIXEL * image.width * image.height, f"{image.height}x{image.width} pixels")
            yield _pillow("ImageOps").exif_transpose(image)
    except _pillow().UnidentifiedImageError:
        raise ScriptError("it is not a PNG or JPEG image") from None
    except (SyntaxError, ValueError, _pillow().DecompressionBombError) as error:
        raise ScriptError(f"Pillow reports: {error}") from None


def _wanted_size(settings: Settings) -> tuple[int, int] | None:
    """The height and width that the call asks for."""
    if settings.height and settings.width:
        return settings.height, settings.width
    if (settings.height, settings.width, settings.crop) != (None, None, None):
        raise ScriptError("resizing needs both a height and a width above 0", "add, say, height=224, width=224")
    return None


def describe(path: Path, settings: Settings) -> Description:
    if (size := _wanted_size(settings)) is None:
        with _opened(path) as image:
            size = image.height, image.width
    return Description("matrix", settings.channels * size[0], size[1])


def read(path: Path, settings: Settings) -> Cells:
    with _opened(path) as stored:
        image = _opaque(stored).convert("RGB" if settings.channels == 3 else "L")
        if size := _wanted_size(settings):
            image = _fitted(image, *size, settings)
    require_memory(8 * settings.channels * image.height * image.width, f"{image.height}x{image.width} pixels")
    planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return np.ascontiguousarray(planes, float).reshape(-1, image.width)


def _opaque(image: Any) -> Any:
    """In eight bits a channel, and on white where it is transparent."""
    if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey
        return _pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return _pillow().alpha_composite(_pillow().new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _fitted(image: Any, height: int, width: int, settings: Settings) -> Any:
    """Scale it until it just covers the size divided by `crop`, and cut out the middle. Rounds as torchvision does."""
    tall, wide = (math.floor(side / (settings.crop or 1)) for side in (height, width))
    tall, wide = max(tall, wide * image.height // image.width), max(wide, tall * image.width // image.height)
    require_memory(_BYTES_PER_PIXEL * tall * wide, f"{tall}x{wide} pixels")
    scaled = image.resize((wide, tall), _pillow().Resampling[settings.interpolation.upper()])
    top, left = round((tall - height) / 2), round((wide - width) / 2)
    return scaled.crop((left, top, left + width, top + height))
