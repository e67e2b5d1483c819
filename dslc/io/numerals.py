"""Writes many doubles as text, as Java does: with the fewest digits that give the same double back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array
from dslc.values.scalars import double_text

NUMBER_CHARACTERS = "0123456789.-ENaInfity"  # all that a written number may have


def numerals(values: Array, whole: Array, ends: Sequence[str], end_of: Array, zero: str = "0") -> bytes:
    """Each of the values, followed by `ends[end_of]`.

    Where the mask `whole` is set, the value is an index, which has no ".0". `whole` and `end_of` are broadcast.
    """
    whole, end_of = (np.broadcast_to(each, values.shape).ravel() for each in (whole, end_of))
    values = values.ravel()
    if len(values) >= THRESHOLDS.arrow_formatting_numbers and not (np.abs(values[whole]) >= 1e10).any():
        return characters_of(arrow_numerals(values, whole, ends, end_of, zero))
    unusual, spelled = _unusual(values, whole, "NaN")
    words = np.full((len(values), 2), zero, object)
    usual = ~whole & ~unusual & (values != 0)
    words[usual, 0] = list(map(repr, values[usual].tolist()))
    words[whole, 0] = list(map(str, values[whole].astype(np.int64).tolist()))
    words[unusual, 0] = spelled
    words[:, 1] = np.array(ends, object)[end_of]
    return "".join(words.ravel().tolist()).encode()


def double_words(values: Array) -> list[str]:
    return numerals(values, np.False_, ["\n"], np.array(0), "0.0").decode().split()


def _unusual(values: Array, whole: Array, nan: str) -> tuple[Array, list[str]]:
    """A mask and their words. Python and Arrow spell the others as Java does, except that Arrow omits ".0"."""
    size = np.abs(values)
    unusual = ~whole & ~((size >= 1e-3) & (size < 1e7)) & (values != 0)
    return unusual, [double_text(each) if each == each else nan for each in values[unusual].tolist()]


def arrow_numerals(values: Array, whole: Array, ends: Sequence[str], end_of: Array, zero: str, nan: str = "NaN") -> Any:
    """As `numerals`, for a vector, but as an array of Arrow's."""
    import pyarrow as pa
    import pyarrow.compute as pc

    (unusual, spelled), is_zero = _unusual(values, whole, nan), (values == 0) & ~whole
    words = pa.array(values).cast(pa.string())
    if spelled:
        words = pc.replace_with_mask(words, pa.array(unusual), pa.array(spelled, pa.string()))
    if is_zero.any():
        words = pc.if_else(pa.array(is_zero), zero, words)
    lacks_point = (values == np.floor(values)) & ~(whole | unusual | is_zero)
    endings = pa.array([*ends, *(f".0{end}" for end in ends)]).take(end_of + len(ends) * lacks_point)
    return pc.binary_join_element_wise(words, endings, "")


def characters_of(words: Any) -> bytes:
    """Of a new array of Arrow's strings, end to end."""
    _, offsets, text = words.cast("large_string").buffers()
    return text[: np.frombuffer(offsets, np.int64)[len(words)]].to_pybytes()
