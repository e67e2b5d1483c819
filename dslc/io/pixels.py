"""From an image file of any kind to upright, opaque pixels of eight bits, in the size that a call asks for."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.memory import require_memory
from dslc.io.settings import Settings
from dslc.values.matrix import Array

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP")  # told by content, as downloads often have the wrong extension
_BYTES_PER_PIXEL = 4  # in Pillow
_TALLEST_SCALED_ACROSS = 1.51  # height by width. Pillow scales much taller images down first, which rounds otherwise
_ORIENTATION = 0x0112  # the tag in EXIF
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_DAMAGE = (SyntaxError, ValueError, IndexError, TypeError, struct.error)  # what Pillow raises beside OSError


def pillow(user: str = "reading an image") -> Any:
    module = optional_module("PIL.Image", "images", user)
    module.preinit()  # or opening a file loads the plugins of all formats
    return module


def wanted_size(settings: Settings) -> tuple[int, int] | None:
    """The height and width that the call asks for."""
    if settings.height and settings.width:
        return settings.height, settings.width
    if (settings.height, settings.width, settings.crop) != (None, None, None):
        raise ScriptError("resizing needs both a height and a width above 0", "add, say, height=224, width=224")
    return None


class Decoder:
    """Any number of threads may share one. The caller silences Pillow's warnings."""

    def __init__(self, settings: Settings) -> None:
        self.size, self._settings, self._pillow = wanted_size(settings), settings, pillow()

    def planes(self, path: Path) -> Array:
        """Channels x height x width bytes, as a view."""
        with self.opened(path) as stored:
            image = self._opaque(stored)
            mode = "L" if self._settings.channels == 1 or image.mode in ("1", "L") else "RGB"
            image = image if image.mode == mode else image.convert(mode)
            cells = self._fitted(image, *self.size) if self.size else np.asarray(image)
        if mode == "L":
            return np.broadcast_to(cells, (self._settings.channels, *cells.shape))
        return cells.transpose(2, 0, 1)

    @contextmanager
    def opened(self, path: Path) -> Iterator[Any]:
        """The image, turned upright as its camera noted."""
        try:
            with self._pillow.open(path, formats=_FORMATS) as image:
                _require_room(2 * image.height, image.width)
                image.load()
                turn = _turn_of(image)
                yield image.transpose(self._pillow.Transpose[turn]) if turn else image
        except self._pillow.UnidentifiedImageError:
            problem = "it is not a PNG, JPEG, BMP, GIF or WebP image" if path.stat().st_size else "it is empty"
            raise ScriptError(problem) from None
        except (*_DAMAGE, self._pillow.DecompressionBombError) as error:
            raise ScriptError(f"Pillow reports: {error}") from None

    def _opaque(self, image: Any) -> Any:
        """In eight bits a channel, and on white where it is transparent."""
        if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey
            deep = np.asarray(image)
            is_clear = deep == image.info.get("transparency", -1)
            return self._pillow.fromarray(np.where(is_clear, 255, deep >> 8).astype(np.uint8))
        if image.has_transparency_data:
            return self._pillow.alpha_composite(self._pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image

    def _fitted(self, image: Any, height: int, width: int) -> Array:
        """Scales it until it just covers the size divided by `crop`, and cuts out the middle, as torchvision does."""
        tall, wide = (math.floor(side / (self._settings.crop or 1)) for side in (height, width))
        tall, wide = max(tall, wide * image.height // image.width), max(wide, tall * image.width // image.height)
        top, left = round((tall - height) / 2), round((wide - width) / 2)
        _require_room(max(tall, image.height), wide)
        filter_ = self._pillow.Resampling[self._settings.interpolation.upper()]
        if wide > width and image.height <= _TALLEST_SCALED_ACROSS * image.width:
            # Pillow scales across and then down. A cut between the two changes no pixel, and shortens the second.
            image = image if image.width == wide else image.resize((wide, image.height), filter_)
            image, wide, left = image.crop((left, 0, left + width, image.height)), width, 0
        image = image if image.size == (wide, tall) else image.resize((wide, tall), filter_)
        return np.asarray(image)[top : top + height, left : left + width]


def _require_room(height: int, width: int) -> None:
    require_memory(_BYTES_PER_PIXEL * height * width, "its pixels")


def _turn_of(image: Any) -> str | None:
    """As in a viewer, a camera's note that cannot be read leaves the pixels as they are."""
    try:
        return _TURNS.get(image.getexif().get(_ORIENTATION))
    except _DAMAGE:
        return None
