"""A value that only a run could tell, with what is known of its kind and its size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix, Pending

Size: TypeAlias = int | None


@dataclass(frozen=True)
class Unknown:
    kind: type | None = None  # `float` stands for any number or boolean
    rows: Size = None
    cols: Size = None


def unknown_of(kind: type | None) -> Unknown:
    return Unknown(float if kind in (int, bool, Pending) else kind)


def kind_of(value: Lazy) -> type | None:
    return value.kind if isinstance(value, Unknown) else unknown_of(type(value)).kind


def sizes_of(value: Lazy) -> tuple[Size, Size]:
    if isinstance(value, Unknown):
        return value.rows, value.cols
    return value.shape if isinstance(value, Matrix | Frame) else (None, None)
