"""Columns whose stored numbers or bytes stand for something else, as the text or numbers that they mean."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa

from dslc.base.errors import ScriptError
from dslc.values.matrix import Array

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FREQUENCY = re.compile(r"[0-9]*([A-Za-z]+)(?:-([A-Z]{3}))?")  # of pandas, such as 2M or W-SUN
# NumPy's unit for each frequency that counts as it does. The capitals of the clock are those of pandas before 2.2.
_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# What Arrow prints for the largest count, by which databases mean a date that never comes.
_ENDLESS = r"^<value out of range: (-?)(?:214748364|922337203685477580)[78]>$"


class Meaning(NamedTuple):
    type: Any  # Arrow's, of what `decode` gives
    decode: Callable[[Any], Any]


def meaning_of(field: Any, logical_type: str) -> Meaning:
    """`logical_type` is Parquet's own word for the column, which Arrow does not always pass on."""
    if isinstance(field.type, pa.BaseExtensionType):  # which a type is only if its library has been imported
        metadata = {b"ARROW:extension:name": field.type.extension_name.encode()}
        if isinstance(field.type, pa.ExtensionType):
            metadata[b"ARROW:extension:metadata"] = field.type.__arrow_ext_serialize__()
        inner = meaning_of(pa.field(field.name, field.type.storage_type, metadata=metadata), logical_type)
        return Meaning(inner.type, lambda stored: inner.decode(stored.storage))
    if pa.types.is_dictionary(field.type):
        inner = meaning_of(field.with_type(field.type.value_type), logical_type)
        return Meaning(inner.type, lambda stored: inner.decode(stored.dictionary_decode()))
    if pa.types.is_nested(field.type) or logical_type == "Interval":
        kind = "an interval of months, days and milliseconds" if logical_type == "Interval" else f"a {field.type}"
        raise ScriptError(f"column {field.name} is {kind}, but a cell holds one value")
    extension = (field.metadata or {}).get(b"ARROW:extension:name")
    if extension == b"pandas.period":
        return Meaning(pa.string(), partial(_periods, *_frequency(field)))
    if field.type == pa.binary(16) and (extension == b"arrow.uuid" or logical_type == "UUID"):
        return Meaning(pa.string(), _uuids)
    if pa.types.is_duration(field.type):
        return Meaning(pa.float64(), _seconds)
    return Meaning(field.type, lambda stored: stored)


def _counts(stored: Any) -> Array:
    return stored.cast(pa.int64()).fill_null(0).to_numpy()


def _gaps(stored: Any) -> Array:
    return stored.is_null().to_numpy(zero_copy_only=False)


def _uuids(stored: Any) -> Any:
    return pa.array([cell and str(UUID(bytes=cell)) for cell in stored.to_pylist()], pa.string())


def _seconds(stored: Any) -> Any:
    return pa.array(_counts(stored) / _PER_SECOND[stored.type.unit], mask=_gaps(stored))


def _frequency(field: Any) -> tuple[str, str]:
    """The span of a period, and the day on which it ends if it is a week."""
    try:
        span, end = _FREQUENCY.findall(json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"])[0]
    except (ValueError, LookupError, TypeError):
        span = end = ""
    if span not in (*_UNITS, "Q", "B") and not (span == "W" and end in _WEEKDAYS):
        raise ScriptError(f"column {field.name} holds periods of an unknown length", "store them as text or as dates")
    return span, end


def _periods(span: str, end: str, stored: Any) -> Any:
    """As pandas prints them. It stores how many have passed since 1970."""
    counts = _counts(stored)
    if span == "Q":
        words = [f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts.tolist()]
    elif span == "W":
        last_days = (7 * counts - 4 + _WEEKDAYS.index(end)).astype("M8[D]")
        words = [f"{last - 6}/{last}" for last in last_days]
    elif span == "B":
        weeks, days = np.divmod(counts + 3, 5)  # 1970 began on a Thursday
        words = list(map(str, (7 * weeks + days - 3).astype("M8[D]")))
    else:
        moments = counts.astype(f"M8[{_UNITS[span]}]")
        words = [str(each).replace("T", " ") for each in (moments.astype("M8[m]") if span in "hH" else moments)]
    return pa.array(words, pa.string(), mask=_gaps(stored))


def as_text(stored: Any) -> Any:
    text = stored.cast(pa.string())
    if not pa.types.is_temporal(stored.type):
        return text
    import pyarrow.compute as pc

    return pc.replace_substring_regex(text, _ENDLESS, r"\1infinity")


def int96_text(micros: Any, nanos: Any) -> Any:
    """Timestamps of 96 bits, read in both units: a count of nanoseconds wraps round outside the years 1678 to 2261."""
    import pyarrow.compute as pc

    last_digits = pa.array(_counts(nanos) - _counts(micros) * 1000).cast(pa.string())  # the product wraps alike
    # A time zone may follow the fraction of a second.
    halves = pc.extract_regex(micros.cast(pa.string()), r"(?P<time>.*\.[0-9]{6})(?P<zone>.*)").flatten()
    return pc.binary_join_element_wise(halves[0], pc.utf8_lpad(last_digits, 3, "0"), halves[1], "")
